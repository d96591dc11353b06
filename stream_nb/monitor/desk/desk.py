"""The desk's views of predictions: a search, the review queue, one message, and one that a person tries."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.classifier.message import Message
from stream_nb.errors import BrokerError, InputError, StreamNBError
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.model.people.names import name_code
from stream_nb.monitor.access import Access
from stream_nb.monitor.board import Board, View
from stream_nb.monitor.desk import judging
from stream_nb.monitor.desk.labelling import Labelled, Labelling
from stream_nb.monitor.desk.shelves import KafkaShelf, Shelf
from stream_nb.monitor.desk.users import Users
from stream_nb.monitor.history.database import NotBuilt
from stream_nb.monitor.history.entries import LAST_KEY, Entry, message_code
from stream_nb.monitor.history.keeper import GONE, REPLACED, belongs_to
from stream_nb.monitor.history.search import Query, Search
from stream_nb.monitor.kafka_access import KafkaAccess
from stream_nb.monitor.messages import heading_of
from stream_nb.monitor.rows import Row
from stream_nb.records.outputs import ResultRecord
from stream_nb.records.wire import Incoming

PAGE = 50
QUEUE_PAGE = 25
MOST_PASSED_OVER = 2_000
MAIL_CLASSES = ["ham", "spam"]

Json = dict[str, Any]


class NotFound(StreamNBError):
    def __init__(self) -> None:
        super().__init__(
            "The history does not have this prediction. It may have expired, or its user is forgotten."
        )


class Desk:
    """Any thread may use it. Its answers are for JSON, in which a key is text: a script's numbers are too short."""

    def __init__(self, access: Access, shelf: Shelf) -> None:
        self.labelling = Labelling(access, shelf)
        self.users = Users(access, shelf)
        self._access, self._shelf = access, shelf
        self._opening = threading.Lock()
        """One message is read at a time, since it may take 150 MB."""

    def find(self, query: Query, before: int = LAST_KEY) -> Json:
        try:
            search = self._shelf.search()
            entries = search.find(query, PAGE + 1, before)
            rows = self._rows(entries[:PAGE], search)
        except NotBuilt:
            entries, rows = [], []
        return {"rows": rows, "more": len(entries) > PAGE, **self._context()}

    def queue(self, after: int | None = None) -> Json:
        """The index learns of a label a moment after the model, so the model has the last word."""
        rows: list[Json] = []
        count = labelled = 0
        with suppress(NotBuilt):
            search = self._shelf.search()
            while len(rows) <= QUEUE_PAGE and labelled < MOST_PASSED_OVER:
                found, count = search.queue(2 * QUEUE_PAGE, after)
                made = zip(self._rows([each.entry for each in found], search), found, strict=True)
                open_rows = [{**row, "is_copy": each.is_copy} for row, each in made if not row["labels"]]
                rows += open_rows
                labelled += len(found) - len(open_rows)
                if len(found) < 2 * QUEUE_PAGE:
                    break
                after = found[-1].entry.key
        more = len(rows) > QUEUE_PAGE
        return {"rows": rows[:QUEUE_PAGE], "more": more, "count": count - labelled, **self._context()}

    def row(self, key: int) -> Json:
        """One prediction with its labels, which is quick to tell."""
        search = self._shelf.search()
        entry = self._entry(search, key)
        labelled = self.labelling.of([entry.message], search)[entry.message]
        return {**self._row(entry, labelled), **self.labels_json(labelled), **self._context()}

    def message(self, key: int) -> Json:
        """A prediction's message, read from the input topic, and what the model says of it now."""
        entry = self._entry(self._shelf.search(), key)
        with self._opening:
            try:
                message = self._read(entry)
            except StreamNBError as error:
                if isinstance(error, BrokerError) and acl_refusal(error) is None:
                    raise  # This may pass, and the page asks again after a failed request.
                return {"unread": str(error)}
            weights: dict[str, float] = {}
            judged: Json
            try:
                self._access.catch_up()
                answer, weights = judging.judge(self._access, message, self._access.description())
                judged = {"now": answer}
            except StreamNBError as error:
                judged = {"unjudged": str(error)}
            shown = judging.show(message, weights)
        rules = self.users.rules_on(shown.address, entry.users) if shown.address else []
        return {"shown": shown, "rules": rules, **judged}

    def classify(self, value: bytes) -> Json:
        """What a worker would say of this input record. Nothing is published or learned."""
        # Read anew for each try, since the workers may have been restarted with other options.
        description = self._access.description(anew=True)
        self._access.catch_up()
        message = self._tried(value)
        answer, weights = judging.judge(self._access, message, description)
        code = message_code(answer.id or answer.digest, answer.digest)
        return {
            **msgspec.to_builtins(answer),
            **self.labels_json(self.labelling.of([code])[code]),
            **self._classes(),
            "shown": judging.show(message, weights),
        }

    def teach(self, value: bytes, label: str | None, seen: str) -> tuple[ResultRecord, int]:
        """Label a message that was tried. Returns the outcome and the message's code."""
        message, description = self._tried(value), self._access.description()
        answer, _ = judging.judge(self._access, message, description)
        # A row without an id goes by its digest, so that its label can be corrected.
        id = answer.id or answer.digest
        # A database row is learned as the stage has it now, which an old change event may not be.
        whole = None if description and description.layout.changes else message
        return self.labelling.give(id, answer.digest, label, seen, whole), message_code(id, answer.digest)

    def drop_forgotten(self, view: View) -> None:
        """Take the mail of those who have been forgotten since out of the board's rows."""
        log_is_read = True
        try:
            if any(row.user for row in view.recent + view.unsure):
                self._access.catch_up()
        except BrokerError:  # Only the learn log tells who is forgotten.
            log_is_read = False
        forgotten = self._access.state.forgotten if self._access.state else {}

        def stays(row: Row) -> bool:
            return not row.user or (log_is_read and forgotten.get(name_code(row.user), 0.0) < row.time)

        view.recent = list(filter(stays, view.recent))
        view.unsure = list(filter(stays, view.unsure))

    def labels_json(self, labelled: Labelled) -> Json:
        events = [
            {
                **{
                    name: getattr(event, name)
                    for name in ("time", "label", "outcome", "reason", "user", "by")
                },
                "came_with_message": event.source.topic == self._access.topics.input,
            }
            for event in labelled.events
        ]
        return {"labels": labelled.labels, "stamp": labelled.stamp, "events": events}

    def _tried(self, value: bytes) -> Message:
        return self._access.reader()(Incoming(self._access.topics.input, 0, 0, 0, None, value))

    def _entry(self, search: Search, key: int) -> Entry:
        if (entry := search.entry(key)) is None:
            raise NotFound
        return entry

    def _read(self, entry: Entry) -> Message:
        """Anybody may write a prediction, so one must not lead to any topic but the input."""
        wanted = [entry.source] if entry.source.topic == self._access.topics.input else []
        with self._access.inputs() as inputs:
            records = list(inputs.read(wanted))
        if not records:
            raise InputError(GONE)
        message = self._access.reader()(records[0])
        if not belongs_to(entry, message, heading_of(message)):
            raise InputError(REPLACED)
        message.users = tuple(entry.users)  # Those who are forgotten stay so.
        return message

    def _rows(self, entries: Sequence[Entry], search: Search) -> list[Json]:
        messages = [entry.message for entry in entries]
        labelled = self.labelling.of(messages, search)
        return [self._row(entry, labelled[message]) for entry, message in zip(entries, messages, strict=True)]

    def _row(self, entry: Entry, labelled: Labelled) -> Json:
        """`label_now` is the name that the verdict's class has now, by which it is compared with a label."""
        label, state = entry.label, self._access.state
        return {
            **msgspec.structs.asdict(entry),
            "key": str(entry.key),
            "time": entry.time,
            "label_now": state.model.names.current(label) if state and label is not None else label,
            "labels": labelled.labels,
            "stamp": labelled.stamp,
        }

    def _context(self) -> Json:
        return {"notes": self._shelf.notes(), **self._classes()}

    def _classes(self) -> Json:
        """The classes to offer, and whether a person may name another."""
        state = self._access.state
        if state is None:
            return {"classes": [], "takes_new_classes": False}
        with self._access.lock:
            settings, classes = state.model.settings, sorted(state.model.classes)
        if settings.reads_mail and set(classes) <= set(MAIL_CLASSES):
            classes = MAIL_CLASSES  # A new mail filter begins with these.
        present = map(state.model.names.current, settings.labels or classes)
        return {
            "classes": [name for name in dict.fromkeys(present) if name is not None],
            "takes_new_classes": not settings.labels,
        }


@contextmanager
def kafka_desk(access: KafkaAccess, board: Board, directory: Path | None) -> Iterator[Desk]:
    """`directory` is the history's. Without one there is no history."""
    shelf = KafkaShelf(access, board, directory)
    with shelf.running():
        yield Desk(access, shelf)
