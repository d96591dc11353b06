"""Step two: brings each label together with its message. It never reads the model."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from stream_nb.metrics.quality import Tally
from stream_nb.records.changes import row_digest
from stream_nb.records.outputs import label_result
from stream_nb.records.wire import Incoming, Outgoing, TopicNames
from stream_nb.stage import events, rows
from stream_nb.stage.events import (
    EVENTS,
    Event,
    Feedback,
    RowChange,
    RowKept,
    Settled,
    StoredMessage,
    Tick,
    Waiting,
)
from stream_nb.stage.learn_log import Counted, LogEntry, LoggedLesson, to_log
from stream_nb.stage.packing import MAX_ENTRIES
from stream_nb.stage.store import Store

MAX_WAITING_PER_ID = 16  # their message would bring them all into one transaction
_LABELS_EXPIRED_AT_ONCE = 500
_CLOCKS_DIFFER_MS = 60_000  # more than this is a wrong clock
_ROW_UNKNOWN = (
    "the row is not in the label window, and the event does not hold its values, so the model is unchanged"
)


@dataclass
class _Decided:
    labels: list[LoggedLesson] = field(default_factory=list)
    notes: list[Event] = field(default_factory=list)
    results: list[Outgoing] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)


class Joiner:
    """Folds one events partition into its store. The caller commits the store, after Kafka."""

    def __init__(
        self,
        topics: TopicNames,
        partition: int,
        store: Store,
        window: float,
        clock: Callable[[], float] = time.time,
        frozen: bool = False,
    ) -> None:
        """`frozen` says that labels only score the predictions, and teach nothing."""
        self._frozen = frozen
        self.store = store
        self._topics = topics
        self._partition = partition
        self._window_ms = int(window * 1000)
        self._clock = clock

    def join(self, record: Incoming) -> list[Outgoing]:
        """Decide on a record that no worker has committed yet."""
        decided = _Decided()
        now = record.timestamp
        self._rewind(now)
        self._expire(self._window_start(now), decided)
        for position, event in _positioned(record):
            if isinstance(event, StoredMessage):
                self._arrive(position, now, event, decided)
            elif isinstance(event, Feedback):
                self._look_up(position, now, event, decided)
            elif isinstance(event, RowChange):
                self._follow_row(position, now, event, decided)
        for lesson in decided.labels:
            lesson.frozen = self._frozen
        entries: list[LogEntry] = [*decided.labels]
        if decided.outcomes:
            entries.append(Counted(Tally({}, 0, {}, dict(decided.outcomes))))
        notes = events.to_partition(self._topics.events, self._partition, decided.notes)
        return decided.results + notes + to_log(self._topics.learn, entries)

    def replay(self, record: Incoming, committed: int) -> None:
        """Restore what was decided up to the committed offset, and decide nothing again.

        A note stands later in the partition than the event it is about, so notes count past that
        offset too, and the replay has to run to the partition's end.
        """
        if record.offset < committed:
            self._rewind(record.timestamp)
            self.store.expire_messages(self._window_start(record.timestamp))
        for position, event in _positioned(record):
            match event:
                case Waiting():
                    self.store.add_waiting(event)
                case Settled():
                    self.store.remove_waiting(event.position)
                case StoredMessage() if record.offset < committed:
                    self.store.add_message(position, record.timestamp, event)
                case RowChange(after=StoredMessage() as message) if record.offset < committed:
                    self.store.add_message(position, record.timestamp, message)
                case RowKept():
                    self.store.add_message(event.position, event.time, event.message)
                case Feedback(message=StoredMessage() as message) if record.offset < committed:
                    if self._find(event, record.timestamp) is None:
                        self.store.add_message(position, record.timestamp, message)

    def tick(self) -> list[Outgoing]:
        """A record that lets an idle partition expire, if it holds anything that could."""
        if self.store.is_empty():
            return []
        return events.to_partition(self._topics.events, self._partition, [Tick()])

    def _arrive(self, position: int, now: int, message: StoredMessage, decided: _Decided) -> None:
        self.store.add_message(position, now, message)
        for waiting in self.store.waiting_for(message.id):
            if waiting.feedback.digest in (None, message.digest):
                self._settle(waiting, decided)
                decided.labels.append(_label(waiting.feedback, message))

    def _look_up(self, position: int, now: int, feedback: Feedback, decided: _Decided) -> None:
        message = self._find(feedback, now)
        if message is None and feedback.message is not None:
            message = feedback.message
            self._arrive(position, now, message, decided)
        if message is not None:
            decided.labels.append(_label(feedback, message))
        elif len(self.store.waiting_for(feedback.id)) >= MAX_WAITING_PER_ID:
            self._answer(
                feedback, "rejected", f"{MAX_WAITING_PER_ID} labels already wait for this id", decided
            )
        else:
            waiting = Waiting(position, now, feedback)
            self.store.add_waiting(waiting)
            decided.notes.append(waiting)

    def _follow_row(self, position: int, now: int, change: RowChange, decided: _Decided) -> None:
        """Each change stores the row again, so that it stays for a whole window after its latest one."""
        digest = row_digest(change.id)
        kept, lesson = rows.follow(
            change, self.store.find_message(change.id, digest, self._window_start(now))
        )
        if lesson is not None:
            decided.labels.append(lesson)
        if kept is not None:
            self._arrive(position, now, kept, decided)
            if kept != change.after:
                decided.notes.append(RowKept(position, now, kept))
        elif change.label is not None or change.withdraws:
            about = Feedback(change.id, digest, change.label, "person", change.source)
            self._answer(about, "unmatched", _ROW_UNKNOWN, decided)

    def _find(self, feedback: Feedback, now: int) -> StoredMessage | None:
        """A delivered mail has more headers than `serve` saw, so a whole mail is also sought by its lasting digest."""
        since = self._window_start(now)
        found = self.store.find_message(feedback.id, feedback.digest, since, feedback.user)
        if found is None and feedback.message is not None and feedback.message.lasting_digest is not None:
            return self.store.find_message(feedback.id, feedback.message.lasting_digest, since, feedback.user)
        return found

    def _window_start(self, now: int) -> int:
        """Nothing expires unless this machine's clock agrees, or one leap of the broker's would empty the window."""
        return min(now, int(self._clock() * 1000) + _CLOCKS_DIFFER_MS) - self._window_ms

    def _rewind(self, now: int) -> None:
        """What was stamped during a leap of the broker's clock would hold up the expiry of all that follows."""
        if self.store.latest_time > now + _CLOCKS_DIFFER_MS:
            self.store.rewind(now)

    def _expire(self, before: int, decided: _Decided) -> None:
        more = self.store.expire_messages(before)
        for _ in range(_LABELS_EXPIRED_AT_ONCE):
            waiting = self.store.oldest_waiting()
            if waiting is None or waiting.time >= before:
                break
            self._settle(waiting, decided)
            self._answer(waiting.feedback, "unmatched", None, decided)
        else:
            more = True
        if more:
            decided.notes.append(Tick())

    def _settle(self, waiting: Waiting, decided: _Decided) -> None:
        self.store.remove_waiting(waiting.position)
        decided.notes.append(Settled(waiting.position))

    def _answer(self, about: Feedback, outcome: str, reason: str | None, decided: _Decided) -> None:
        decided.results.append(
            label_result(
                self._topics, about.id, about.digest, about.label, about.source, outcome, reason, about.user
            )
        )
        decided.outcomes[outcome] += 1


def _positioned(record: Incoming) -> "enumerate[Event]":
    return enumerate(EVENTS.unpack(record), start=record.offset * MAX_ENTRIES)


def _label(feedback: Feedback, message: StoredMessage) -> LoggedLesson:
    if message.sender is None and feedback.message is not None:  # It was stored before an upgrade.
        message = msgspec.structs.replace(message, sender=feedback.message.sender)
    return LoggedLesson.of(message, feedback.label, feedback.by, feedback.source, feedback.user)
