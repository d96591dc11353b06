"""Step one: a prediction or a dead letter for each input, and each label sent on towards the learn log."""

import logging
from collections import Counter, deque
from dataclasses import dataclass, field

from stream_nb.errors import InputError
from stream_nb.metrics.quality import Served, Tally
from stream_nb.model.decision import Decision, Prediction
from stream_nb.model.features import encode_features
from stream_nb.model.model import Model
from stream_nb.stage import events, outputs
from stream_nb.stage.events import Feedback, Seen
from stream_nb.stage.examples import Example, Extractor, prepare
from stream_nb.stage.inputs import Submission, decode_input, decode_label
from stream_nb.stage.layout import Layout
from stream_nb.stage.learn_log import Counted, Entry, Label, to_log
from stream_nb.stage.message import Message
from stream_nb.stage.records import Incoming, Outgoing, Source, TopicNames
from stream_nb.stage.routing import routed

log = logging.getLogger(__name__)

# A batch is one transaction. These keep it far inside the transaction time-out, and its memory small.
BATCH_RECORDS = 500
BATCH_BYTES = 4 << 20

Read = tuple[Incoming, Submission]
Verdict = tuple[Example, Prediction]


@dataclass(frozen=True)
class ScoreOptions:
    """What may differ from one run to the next, because the model does not depend on it."""

    layout: Layout = field(default_factory=Layout)
    decision: Decision = field(default_factory=Decision)
    explain: int = 0
    route: bool = False
    window: float = 7 * 86400
    """Seconds for which a message waits for its label, and a label for its message."""
    extractor: Extractor | None = None
    largest_dead_letter: int = 36 << 20


@dataclass
class Scored:
    consumed: list[Incoming]
    records: list[Outgoing] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    events: list[Seen | Feedback] = field(default_factory=list)
    predicted: Counter[str | None] = field(default_factory=Counter)
    """By label; None counts the unsure."""
    dead_letters: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)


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

    def score(self, queue: deque[Incoming], model: Model, most_labels: int = BATCH_RECORDS) -> Scored:
        """Take one batch off the front of a queue of input and label records."""
        batch = self._take(queue, most_labels)
        scored = Scored([record for record, _ in batch])
        verdicts = iter(self._judge([read for read in batch if _has_message(read[1])], model))
        for record, submission in batch:
            verdict = next(verdicts) if _has_message(submission) else submission.error
            if isinstance(verdict, InputError):
                self._refuse(record, submission, verdict, scored)
            elif verdict is None or record.topic == self._topics.labels:
                self._forward(record, submission, verdict[0] if verdict else None, scored)
            else:
                self._serve(record, submission, verdict, model, scored)
        entries: list[Entry] = [*_counted(scored), *scored.labels]
        scored.records += events.by_id(self._topics.events, self._partitions, scored.events)
        scored.records += to_log(self._topics.learn, entries)
        return scored

    def _take(self, queue: deque[Incoming], most_labels: int) -> list[Read]:
        batch: list[Read] = []
        size = labels = 0
        while queue and len(batch) < BATCH_RECORDS and size < BATCH_BYTES and labels < most_labels:
            record = queue.popleft()
            size += len(record.value or b"")
            if record.topic == self._topics.labels:
                batch.append((record, decode_label(record)))
            else:
                batch.append((record, decode_input(record, self._options.layout)))
                labels += batch[-1][1].label is not None
        return batch

    def _judge(self, batch: list[Read], model: Model) -> list[Verdict | InputError]:
        """Features and a prediction for each message. A fault of ours costs one record, not the stream."""
        try:
            return self._predict(batch, model)
        except Exception as error:
            if len(batch) > 1:
                return [verdict for read in batch for verdict in self._judge([read], model)]
            log.error("%s on %s; it goes to the dead letters", type(error).__name__, Source.of(batch[0][0]))
            return [InputError(f"stream-nb failed on this record with {type(error).__name__}", "bad-record")]

    def _predict(self, batch: list[Read], model: Model) -> list[Verdict | InputError]:
        messages = [
            Message(each.content, each.id, each.label) for _, each in batch if each.content is not None
        ]
        examples = prepare(messages, model.settings.preset, self._options.extractor)
        usable = [example.features for example in examples if isinstance(example, Example)]
        predictions = iter(model.predict(usable, self._options.decision))
        verdicts: list[Verdict | InputError] = []
        for example in examples:
            if isinstance(example, InputError):
                verdicts.append(example)
            else:
                prediction = next(predictions)
                verdicts.append(prediction if isinstance(prediction, InputError) else (example, prediction))
        return verdicts

    def _serve(
        self, record: Incoming, submission: Submission, verdict: Verdict, model: Model, scored: Scored
    ) -> None:
        example, prediction = verdict
        example.id = id = _id(record, submission, example)
        fields = outputs.prediction_fields(example, prediction, model, self._options.explain)
        scored.records.append(outputs.prediction_record(self._topics, record, fields))
        scored.predicted[None if prediction.unsure else prediction.label] += 1
        if self._options.route:
            scored.records.append(routed(self._topics, record, id, prediction))
        if submission.label is None and not self._options.window:
            return
        served = Served(prediction.label, prediction.probabilities, prediction.unsure)
        seen = Seen(id, example.digest, encode_features(example.features), served)
        if self._options.window:
            scored.events.append(seen)
        if submission.label is not None:
            scored.labels.append(Label.of(seen, submission.label, submission.by, Source.of(record)))

    def _forward(
        self, record: Incoming, submission: Submission, example: Example | None, scored: Scored
    ) -> None:
        label, by, source = submission.label, submission.by, Source.of(record)
        if example is not None:
            seen = Seen(
                _id(record, submission, example), example.digest, encode_features(example.features), None
            )
            if self._options.window:
                scored.events.append(Feedback(seen.id, seen.digest, label, by, source, seen))
            else:
                scored.labels.append(Label.of(seen, label, by, source))
        elif self._options.window and submission.id is not None:
            scored.events.append(Feedback(submission.id, submission.digest, label, by, source))
        else:
            self._answer(
                record, submission, "unmatched", "the stage keeps no messages: its window is 0", scored
            )

    def _refuse(self, record: Incoming, submission: Submission, error: InputError, scored: Scored) -> None:
        scored.records.append(
            outputs.dead_letter(self._topics, record, error, self._options.largest_dead_letter)
        )
        scored.dead_letters[error.code] += 1
        if submission.label is not None or record.topic == self._topics.labels:
            self._answer(record, submission, "rejected", str(error), scored)

    def _answer(self, record: Incoming, about: Submission, outcome: str, reason: str, scored: Scored) -> None:
        source = Source.of(record)
        scored.records.append(
            outputs.label_result(self._topics, about.id, about.digest, about.label, source, outcome, reason)
        )
        scored.outcomes[outcome] += 1


def _has_message(submission: Submission) -> bool:
    return submission.error is None and submission.content is not None


def _id(record: Incoming, submission: Submission, example: Example) -> str:
    """Equal mails are one message, but equal rows are separate evidence."""
    if example.id is not None:
        return example.id
    return example.digest if submission.is_mail else f"{record.topic}:{record.partition}:{record.offset}"


def _counted(scored: Scored) -> list[Counted]:
    if not (scored.predicted or scored.dead_letters or scored.outcomes):
        return []
    sure = {label: count for label, count in scored.predicted.items() if label is not None}
    return [Counted(Tally(sure, scored.predicted[None], dict(scored.dead_letters), dict(scored.outcomes)))]
