"""Keeps an index in step with its stage: subjects, forgotten users, expiry, and which mails still need a label."""

import time
from collections import defaultdict
from collections.abc import Callable

from stream_nb.classifier.classifier import refusal
from stream_nb.classifier.message import Message, bare_id, own_id
from stream_nb.errors import BrokerError
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.mail.parse import parse_mail
from stream_nb.monitor.access import NEEDS_REGISTRY, Access, Inputs
from stream_nb.monitor.history.copies import body_sketch
from stream_nb.monitor.history.database import Database
from stream_nb.monitor.history.entries import Entry
from stream_nb.monitor.history.index import Index, Ready
from stream_nb.monitor.history.search import DEFAULT_WINDOW, Search
from stream_nb.monitor.history.standing import KEPT_EVENTS, present_labels
from stream_nb.monitor.messages import Heading, heading_of
from stream_nb.records.registry.api import RegistryAway
from stream_nb.records.wire import Incoming, Location

BATCH = 2_000
WITHOUT_WINDOW = 3600.0
"""Seconds of history for a stage that keeps no messages for their labels."""

GONE = "Kafka no longer has this message."
REPLACED = "Kafka no longer has this message: another record stands in its place."


class Keeper:
    """It works for the process that has claimed the database."""

    def __init__(self, database: Database, access: Access, clock: Callable[[], float] = time.time) -> None:
        self.index = Index(database, access.topics)
        self._search = Search(database, clock)
        self._access, self._clock = access, clock
        self._upheavals: int | None = None

    @property
    def window(self) -> float:
        description = self._access.description()
        return DEFAULT_WINDOW if description is None else description.window or WITHOUT_WINDOW

    def forget(self) -> None:
        if state := self._access.state:
            with self._access.lock:
                forgotten = dict(state.forgotten)
            self.index.forget(forgotten)

    def expire(self) -> bool:
        """Returns whether there is more to expire."""
        return self.index.expire(self._clock() - self.window)

    def read_subjects(self, inputs: Inputs) -> int:
        """Complete some of the predictions that wait for their input. Returns how many."""
        entries = self.index.waiting(BATCH)
        waiting: defaultdict[Location, list[Entry]] = defaultdict(list)
        for entry in entries:
            entry.unread = GONE
            waiting[entry.source].append(entry)
        description = self._access.description()
        has_band = description is not None and description.decision.unsure is not None
        doubtful = {entry.key for entry in entries if entry.is_doubtful(has_band)}
        read, sketches = self._access.reader(), {}
        try:
            for record in inputs.read([each for each in waiting if each.topic == self._access.topics.input]):
                for entry in waiting[Location.of(record)]:
                    sketches[entry.key] = _describe(entry, record, read, entry.key in doubtful)
                del record  # It may be huge, and must not stay while the next is fetched.
        except BrokerError as error:
            if acl_refusal(error) is None:
                raise
            for entry in entries:
                entry.unread = entry.unread and "Kafka's ACLs did not let the monitor read this message."
        if any(NEEDS_REGISTRY in (entry.unread or "") for entry in entries):
            self.index.note(lacked_registry=True)
        self.index.complete([Ready(each, each.key in doubtful, sketches.get(each.key)) for each in entries])
        return len(entries)

    def check_queue(self) -> bool:
        """Returns whether there is more to check."""
        if self._upheavals != (upheavals := self._access.upheavals):
            self.index.doubt_labels()
            self._upheavals = upheavals
        return self.index.check_labels(self._labelled_among)

    def _labelled_among(self, messages: list[int]) -> set[int]:
        events = self._search.events(messages, KEPT_EVENTS)
        self._access.catch_up()  # so that the model has all that those label results tell of
        labels = present_labels(self._access, self._search, messages, events)
        return {message for message in messages if labels[message]}


def _describe(
    entry: Entry, record: Incoming, read: Callable[[Incoming], Message], to_sketch: bool
) -> int | None:
    """Give an entry its subject and sender, or the reason why it has none. Returns its sketch."""
    try:
        message = read(record)
        heading = heading_of(message)
        sketch = body_sketch(message.content) if to_sketch else None
    except RegistryAway:
        raise
    except Exception as error:  # No one message may stop the history.
        entry.unread = f"The message could not be read: {refusal(error)}."
        return None
    if not belongs_to(entry, message, heading):
        entry.unread = REPLACED
        return None
    entry.subject, entry.sender, entry.unread = heading.subject, heading.sender, None
    return sketch


def belongs_to(entry: Entry, message: Message, heading: Heading) -> bool:
    """An input topic that was deleted and made again has other records at the old offsets."""
    if heading.id is None or bare_id(heading.id) == bare_id(entry.id):
        return True
    if message.id is not None or not isinstance(message.content, bytes):
        return False
    # The whole mail may give another id than its first headers do, as SpamAssassin's wrapper does.
    return own_id(parse_mail(message.content)) == entry.id
