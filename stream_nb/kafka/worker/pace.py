"""Keeps a worker from scoring far ahead of the inline labels that it has sent to the learn log."""

import time
from collections import deque

from stream_nb.stage.score import BATCH_RECORDS, labels_ahead
from stream_nb.stage.state import State

_PATIENCE_SECONDS = 2  # past this the log is held up, by a dead worker perhaps, and mail must not wait for it


class Pace:
    def __init__(self) -> None:
        self._unapplied: deque[tuple[int, int, float]] = deque()
        self._labels = 0

    def sent(self, offset: int, labels: int) -> None:
        if labels:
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
