"""Drives the scoring of the input and label partitions that a worker owns."""

import heapq
import time
from collections import deque
from collections.abc import Iterable
from operator import attrgetter

from stream_nb.kafka.client.member import Member
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker.checkpoint import Checkpoint
from stream_nb.kafka.worker.pace import Pace, RowPace
from stream_nb.kafka.worker.reporter import Reporter
from stream_nb.records.registry.registry import RegistryAway
from stream_nb.records.wire import Incoming, Partition
from stream_nb.stage.score import Scorer
from stream_nb.stage.state import State

REGISTRY_RETRY_SECONDS = 2
_MANY_PASSED_OVER = 1000


class Scoring:
    def __init__(self, member: Member, topics: Topics, scorer: Scorer, reporter: Reporter) -> None:
        self.queue: deque[Incoming] = deque()
        """Records that were polled, and are not scored yet."""
        self.committed: dict[Partition, int] = {}
        self.pace = Pace()
        self.rows = RowPace()
        self.problem: str | None = None
        """Why records are waiting for the schema registry."""
        self._retry_at = 0.0
        self._advice: str | None = None
        self._passed_over = 0
        """How many records in a row were passed over."""
        self._member, self._topics, self._scorer, self._reporter = member, topics, scorer, reporter

    @property
    def has_work(self) -> bool:
        """While it waits for the join, the worker must poll."""
        return bool(self.queue) and not self.rows.waiting

    def own(self, partition: Partition, committed: int) -> None:
        self.committed[partition] = committed
        self._member.seek(partition, committed)

    def release(self) -> None:
        self.queue.clear()
        self.committed = {}
        self.problem, self._retry_at = None, 0.0

    def take(self, batches: Iterable[list[Incoming]]) -> None:
        self.queue.extend(heapq.merge(*batches, key=attrgetter("timestamp")))

    @property
    def warning(self) -> str | None:
        if self._advice or self._passed_over < _MANY_PASSED_OVER:
            return self._advice
        return f"The last {self._passed_over:,} records were all passed over. Check --skip and --labels-skip."

    def pause_input(self, paused: bool) -> None:
        """Call it after each poll. While the registry is away, the labels are paused too."""
        waiting = time.monotonic() < self._retry_at
        for partition in self.committed:
            self._member.pause(partition, waiting or (paused and partition.topic == self._topics.input))

    def add_to(self, checkpoint: Checkpoint, state: State, pass_markers: bool) -> None:
        """Score one batch from the front of the queue."""
        room = self.rows.room(state) if self._scorer.reads_changes else self.pace.room(state)
        try:
            scored = self._scorer.score(self.queue, state.model, room)
        except RegistryAway as error:
            self._wait_for_registry(error)
            return
        if scored.consumed:
            self.problem = None
        if any(record.topic == self._topics.input for record in scored.consumed):
            self._advice = scored.advice
        offsets = {Partition.of(record): record.offset + 1 for record in scored.consumed}
        if pass_markers and not self.queue:
            for partition, committed in self.committed.items():
                if (position := self._member.position(partition)) > committed:
                    offsets[partition] = position

        def afterwards() -> None:
            self.committed |= offsets
            if scored.labels:
                self.pace.sent(checkpoint.last_written[Partition(self._topics.learn, 0)], len(scored.labels))
            if scored.row_labels:
                self.rows.sent(scored.row_labels, room, checkpoint.last_written)
            if scored.consumed:
                is_all = scored.passed_over == len(scored.consumed)
                self._passed_over = self._passed_over + scored.passed_over if is_all else 0
            self._reporter.committed(scored)

        if offsets:
            checkpoint.add(scored.records, offsets, afterwards)

    def _wait_for_registry(self, error: RegistryAway) -> None:
        """The records stay in Kafka, so that the worker can go on polling, and keeps its place in the group."""
        self.problem = registry_problem(error)
        self._retry_at = time.monotonic() + REGISTRY_RETRY_SECONDS
        self.queue.clear()
        for partition, committed in self.committed.items():
            self._member.seek(partition, committed)
        self.pause_input(True)


def registry_problem(error: RegistryAway) -> str:
    return f"Records wait in Kafka for the schema registry: {error}"
