"""Step one: a prediction or a dead letter for each input, and each label sent on towards the learn log."""

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from stream_nb.classifier.classifier import Classifier, Verdict, refusal
from stream_nb.classifier.message import Message
from stream_nb.errors import InputError
from stream_nb.mail.digest import lasting_digest
from stream_nb.metrics.quality import Served, Tally
from stream_nb.model.features import encode_features
from stream_nb.model.model import Model
from stream_nb.model.people.likeness import SenderCode
from stream_nb.records import outputs
from stream_nb.records.changes import Change, row_digest
from stream_nb.records.formats import Formats
from stream_nb.records.inputs import Inbound, decode_input, decode_label, is_own_label
from stream_nb.records.judged import Judged
from stream_nb.records.layout import STANDARD, Layout
from stream_nb.records.registry.registry import RegistryAway
from stream_nb.records.wire import Incoming, Location, Outgoing, TopicNames
from stream_nb.stage import events
from stream_nb.stage.events import Feedback, RowChange, StoredMessage
from stream_nb.stage.learn_log import Counted, LogEntry, LoggedLesson, to_log
from stream_nb.stage.options import ScoreOptions
from stream_nb.stage.publishing import published

# A batch is one transaction. These keep it far inside the transaction time-out, and its memory small.
BATCH_RECORDS = 500
BATCH_BYTES = 4 << 20

_Read = tuple[Incoming, Inbound]
"""A record, and what it says."""


@dataclass
class ScoredBatch:
    consumed: list[Incoming]
    records: list[Outgoing] = field(default_factory=list)
    labels: list[LoggedLesson] = field(default_factory=list)
    events: list[StoredMessage | Feedback | RowChange] = field(default_factory=list)
    predicted: Counter[str | None] = field(default_factory=Counter)
    """By label; None counts the unsure."""
    dead_letters: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    row_labels: int = 0
    """How many change events came with a label."""
    passed_over: int = 0
    advice: str | None = None
    """What seems wrong with the stage's options, by one of the records."""
    ignored_users: bool = False
    """Whether a record named users, whom the model's edition does not have."""


def labels_ahead(model: Model) -> int:
    """How many inline labels may be scored before the model has learned them.

    A young model changes with every label, so a worker that outran its own labels would score a
    backlog with next to no knowledge. A twentieth of what is known costs few errors and soon no speed.
    """
    return max(4, model.learned // 20)


class Scorer:
    def __init__(self, topics: TopicNames, partitions: int, options: ScoreOptions) -> None:
        self._topics = topics
        self._partitions = partitions
        self._options = options
        self._classifier = Classifier(
            options.decision, options.explain, options.extractor, options.ignored_headers
        )
        # A message that comes with feedback is classified only to find out whether the model can use it.
        self._feedback_classifier = replace(self._classifier, explain=0)

    @property
    def reads_changes(self) -> bool:
        return self._options.layout.changes

    def score(self, queue: deque[Incoming], model: Model, most_labels: int = BATCH_RECORDS) -> ScoredBatch:
        """Take one batch off the front of a queue of input and label records.

        After RegistryAway, the batch is neither scored nor in the queue, and must be read again.
        """
        batch = self._take(queue, most_labels, model)
        scored = ScoredBatch([record for record, _ in batch])
        scored.ignored_users = any(inbound.users_ignored for _, inbound in batch)
        scored.advice = next((inbound.advice for _, inbound in batch if inbound.advice), None)
        for (record, inbound), verdict in zip(batch, self._classify(batch, model), strict=True):
            if inbound.passed_over:
                scored.passed_over += 1
            elif isinstance(verdict, InputError):
                self._refuse(record, inbound, verdict, scored)
            elif inbound.change is not None:
                self._change_row(record, inbound, inbound.change, verdict, model, scored)
            elif verdict is None:
                self._forward(record, inbound, scored)
            elif message := self._serve(record, inbound, verdict, model, scored):
                self._send_on(record, inbound, message, scored)
        for lesson in scored.labels:
            lesson.frozen = self._options.frozen
        entries: list[LogEntry] = [*_counted(scored), *scored.labels]
        scored.records += events.by_id(self._topics.events, self._partitions, scored.events)
        scored.records += to_log(self._topics.learn, entries)
        return scored

    def _take(self, queue: deque[Incoming], most_labels: int, model: Model) -> list[_Read]:
        options, with_users = self._options, model.settings.edition > 1
        formats = Formats.for_model(model, options.registry, any_bytes=options.extractor is not None)
        batch: list[_Read] = []
        size = labels = 0
        while queue and len(batch) < BATCH_RECORDS and size < BATCH_BYTES and labels < most_labels:
            record = queue.popleft()
            size += len(record.value or b"")
            if self._is_feedback(record):
                inbound = decode_label(record, with_users, self._labels_layout(record), formats)
            else:
                inbound = decode_input(record, options.layout, with_users, self._topics.name, formats)
                labels += inbound.label is not None
            batch.append((record, inbound))
        return batch

    def _is_feedback(self, record: Incoming) -> bool:
        return record.topic != self._topics.input

    def _labels_layout(self, record: Incoming) -> Layout:
        """`stream-nb label`, the page and the mail sources write the standard shape, whatever others write."""
        layout = self._options.labels_layout
        if (layout.is_standard and not layout.skip) or record.topic == self._topics.their_labels:
            return layout
        return STANDARD if self._topics.their_labels or is_own_label(record) else layout

    def _classify(self, batch: Sequence[_Read], model: Model) -> list[Verdict | InputError | None]:
        """For each record a verdict, or why it has none. None is for a record that brings no message."""
        results: list[Verdict | InputError | None] = [inbound.error for _, inbound in batch]
        inputs: dict[int, Message] = {}
        feedback: dict[int, Message] = {}
        judged: dict[int, Message] = {}
        for place, (record, inbound) in enumerate(batch):
            if inbound.error is None and inbound.content is not None:
                messages = inputs if self._gets_verdict(record, inbound) else feedback
                messages = judged if inbound.judged else messages
                messages[place] = Message(inbound.content, inbound.id, users=inbound.users)
        for classifier, messages in (self._classifier, inputs), (self._feedback_classifier, feedback):
            verdicts = classifier.classify(list(messages.values()), model)
            for place, verdict in zip(messages, verdicts, strict=True):
                results[place] = verdict
        for place, example in zip(
            judged, self._classifier.prepare(list(judged.values()), model), strict=True
        ):
            given = cast(Judged, batch[place][1].judged)
            results[place] = example if isinstance(example, InputError) else given.verdict_on(example)
        return results

    def _gets_verdict(self, record: Incoming, inbound: Inbound) -> bool:
        """A row is scored when it appears. One that a snapshot brings with its label needs no verdict any more."""
        if inbound.change is None:
            return not self._is_feedback(record)
        operation = inbound.change.operation
        return operation == "insert" or (operation == "snapshot" and inbound.label is None)

    def _serve(
        self, record: Incoming, inbound: Inbound, verdict: Verdict, model: Model, scored: ScoredBatch
    ) -> StoredMessage | None:
        """Publish the verdict, if the record is due one. Returns its message, or None if it was refused."""
        example, gets_verdict = verdict.example, self._gets_verdict(record, inbound)
        id = example.id or _own_id(record, inbound, example.digest)
        try:  # All that can fail comes before the first change to `scored`.
            features = encode_features(example.features, first_edition=model.settings.edition == 1)
            message = StoredMessage(id, example.digest, features, None)
            if model.settings.edition > 1:  # A user may label it later, even if it names none.
                message.sender = SenderCode.of(example.sender)
                _note_lasting_digest(message, inbound, self._is_feedback(record))
            records = published(self._topics, self._options, record, id, verdict) if gets_verdict else []
        except RegistryAway:
            raise
        except Exception as error:
            self._refuse(record, inbound, refusal(error), scored)
            return None
        if gets_verdict:
            scored.records += records
            scored.predicted[None if verdict.unsure else verdict.label] += 1
            _note_served(message, verdict)
            message.naming = len(model.names.changes)
        return message

    def _change_row(
        self,
        record: Incoming,
        inbound: Inbound,
        change: Change,
        verdict: Verdict | None,
        model: Model,
        scored: ScoredBatch,
    ) -> None:
        """All of a row's labels go through the join, even an insert's, so that none overtakes another."""
        id, after = cast(str, inbound.id), None
        if verdict is not None:
            verdict.example.digest = row_digest(id)
            after = self._serve(record, inbound, verdict, model, scored)
            if after is None:
                return
            after.row_label = inbound.label
        withdraws = change.operation == "delete" or (change.operation == "update" and not change.knows_before)
        before = self._row_before(id, change, model)
        source, in_snapshot = Location.of(record), change.operation == "snapshot"
        scored.row_labels += inbound.label is not None
        scored.events.append(
            RowChange(id, inbound.label, source, after, change.partial, before, withdraws, in_snapshot)
        )

    def _row_before(self, id: str, change: Change, model: Model) -> StoredMessage | None:
        if change.content_before is None:
            return None
        [example] = self._classifier.prepare([Message(change.content_before, id)], model)
        if isinstance(example, InputError):  # Then it was never learned either.
            return None
        with suppress(InputError):
            features = encode_features(example.features)
            return StoredMessage(id, row_digest(id), features, None, row_label=change.label_before)
        return None

    def _send_on(
        self, record: Incoming, inbound: Inbound, message: StoredMessage, scored: ScoredBatch
    ) -> None:
        label, by, source = inbound.label, inbound.by, Location.of(record)
        is_feedback = self._is_feedback(record)
        if self._options.window and is_feedback:
            id = inbound.id or message.id
            scored.events.append(Feedback(id, message.digest, label, by, source, message, inbound.user))
            return
        if self._options.window:
            scored.events.append(message)
        if label is not None or is_feedback:
            scored.labels.append(LoggedLesson.of(message, label, by, source, inbound.user))

    def _forward(self, record: Incoming, feedback: Inbound, scored: ScoredBatch) -> None:
        if self._options.window and feedback.id is not None:
            scored.events.append(
                Feedback(
                    feedback.id,
                    feedback.digest,
                    feedback.label,
                    feedback.by,
                    Location.of(record),
                    user=feedback.user,
                )
            )
        else:
            self._answer(
                record, feedback, "unmatched", "the stage keeps no messages: its window is 0", scored
            )

    def _refuse(self, record: Incoming, inbound: Inbound, error: InputError, scored: ScoredBatch) -> None:
        scored.records.append(
            outputs.dead_letter(self._topics, record, error, self._options.largest(self._topics.dead_letters))
        )
        scored.dead_letters[error.code] += 1
        if inbound.labelled or self._is_feedback(record):
            self._answer(record, inbound, "rejected", str(error), scored)

    def _answer(
        self, record: Incoming, about: Inbound, outcome: str, reason: str, scored: ScoredBatch
    ) -> None:
        source = Location.of(record)
        scored.records.append(
            outputs.label_result(
                self._topics, about.id, about.digest, about.label, source, outcome, reason, about.user
            )
        )
        scored.outcomes[outcome] += 1


def _note_served(message: StoredMessage, verdict: Verdict) -> None:
    message.served = Served(verdict.label, verdict.probabilities, verdict.unsure)
    message.users = verdict.example.users
    if verdict.personal:
        message.personal = {
            user: Served(own.label, own.probabilities, own.unsure) for user, own in verdict.personal.items()
        }


def _note_lasting_digest(message: StoredMessage, inbound: Inbound, is_feedback: bool) -> None:
    """Lets a label that brings a delivered mail find the verdict that `serve` gave before the delivery."""
    if inbound.judged:
        message.lasting_digest = message.digest
    elif is_feedback and isinstance(inbound.content, bytes):
        message.lasting_digest = lasting_digest(inbound.content)
        if message.id == message.lasting_digest:
            # `serve` names a mail without a Message-ID so. The ledger may know it from a folder, by its digest.
            message.id = message.digest


def _own_id(record: Incoming, inbound: Inbound, digest: str) -> str:
    """Equal mails are one message, but equal rows are separate evidence."""
    return digest if inbound.is_mail else f"{record.topic}:{record.partition}:{record.offset}"


def _counted(scored: ScoredBatch) -> list[Counted]:
    if not (scored.predicted or scored.dead_letters or scored.outcomes):
        return []
    sure = {label: count for label, count in scored.predicted.items() if label is not None}
    return [Counted(Tally(sure, scored.predicted[None], dict(scored.dead_letters), dict(scored.outcomes)))]
