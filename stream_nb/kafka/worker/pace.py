"""Keeps a worker from scoring a backlog faster than its young model learns from it."""

import time
from collections import deque
from collections.abc import Mapping

from stream_nb.records.wire import Partition
from stream_nb.stage.score import BATCH_RECORDS, labels_ahead
from stream_nb.stage.state import State

_PATIENCE_SECONDS = 2  # past this the log is held up, by a dead worker perhaps, and mail must not wait for it


class Pace:
    """Keeps a worker from scoring far ahead of the inline labels that it has sent to the learn log."""

    def __init__(self) -> None:
        self._unapplied: deque[tuple[int, int, float]] = deque()
        """For each commit: its offset in the log, how many labels it held, and when it was made."""
        self._labels = 0

    def sent(self, offset: int, labels: int) -> None:
        self._unapplied.append((offset, labels, time.monotonic()))
        self._labels += labels

    def room(self, state: State) -> int:
        """How many labelled messages the next batch may hold; 0 says to wait for the log."""
        while self._unapplied and self._unapplied[0][0] < state.offset:
            self._labels -= self._unapplied.popleft()[1]
        if self._unapplied and time.monotonic() - self._unapplied[0][2] > _PATIENCE_SECONDS:
            return BATCH_RECORDS
        allowed = labels_ahead(state.model)
        room = allowed - self._labels
        return room if room >= min(allowed // 2, BATCH_RECORDS) else 0


class RowPace:
    """The same for the labels of database rows, which reach the learn log through the join.

    A worker sees only its own partitions of the join. They stand for the rest.
    """

    def __init__(self) -> None:
        self._unjoined: dict[Partition, int] = {}
        """The offset of the last record that was sent to each partition."""
        self._labels = 0

    @property
    def waiting(self) -> bool:
        return bool(self._unjoined)

    def room(self, state: State) -> int:
        """Most updates may repeat their row's label and teach nothing, so the room grows with the traffic too."""
        return 0 if self.waiting else max(labels_ahead(state.model), self._labels // 20)

    def sent(self, labels: int, room: int, offsets: Mapping[Partition, int]) -> None:
        self._labels += labels
        if labels >= room:
            self._unjoined = dict(offsets)

    def joined(self, committed: Mapping[Partition, int]) -> None:
        """`committed` has the partitions that this worker is joining now."""
        self._unjoined = {
            partition: offset
            for partition, offset in self._unjoined.items()
            if partition in committed and committed[partition] <= offset
        }
