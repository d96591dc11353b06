"""Served predictions scored against their labels: since the start, and over the latest labels."""

import heapq
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from stream_nb.metrics.confusion import Confusion, share

# Losses are summed in whole millionths, so that taking one out again is exact.
LOSS_UNIT = 1_000_000
# The largest cells that are reported. A full matrix of 50 classes fits, and the record stays small.
MAX_REPORTED_CELLS = 2_500

Scored = tuple[str, str, int]
"""The true class, the predicted class, and the log loss in `LOSS_UNIT`s."""


class Scores:
    def __init__(
        self, cells: Sequence[tuple[str, str, int]] = (), loss: int = 0, cell_losses: Sequence[int] = ()
    ) -> None:
        """Without `cell_losses`, which the first release did not store, each message has an equal share."""
        self.confusion = Confusion(cells)
        self.loss = loss
        shares = cell_losses or [loss * count // self.confusion.total for _, _, count in cells]
        self._losses = Counter({cell[:2]: part for cell, part in zip(cells, shares, strict=True)})

    def add(self, scored: Scored) -> None:
        true, predicted, loss = scored
        self.confusion.add(true, predicted)
        self.loss += loss
        self._losses[true, predicted] += loss

    def remove(self, scored: Scored) -> bool:
        true, predicted, loss = scored
        if not self.confusion.remove(true, predicted):
            return False
        self.loss = max(0, self.loss - loss)
        self._losses[true, predicted] = max(0, self._losses[true, predicted] - loss)
        return True

    def cell_losses(self) -> list[int]:
        """In the order of the confusion's cells."""
        return [self._losses[true, predicted] for true, predicted, _ in self.confusion.cells()]

    def rename(self, old: str, new: str | None) -> None:
        """None takes out the class's row and column."""
        cells, losses = self.confusion.cells(), self._losses
        self.confusion, self._losses = Confusion(), Counter()
        for true, predicted, count in cells:
            loss = losses[true, predicted]
            if renamed := _renamed((true, predicted, loss), old, new):
                self.confusion.add(*renamed[:2], count)
                self._losses[renamed[:2]] += loss
            else:
                self.loss = max(0, self.loss - loss)

    def report(self) -> dict[str, Any]:
        confusion = self.confusion
        rows: dict[str, dict[str, int]] = {}
        largest = heapq.nlargest(MAX_REPORTED_CELLS, confusion.cells(), key=lambda cell: cell[2])
        for true, predicted, count in sorted(largest):
            rows.setdefault(true, {})[predicted] = count
        return {
            "labelled": confusion.total,
            "errors": confusion.errors,
            "accuracy": confusion.accuracy,
            "log_loss": share(self.loss / LOSS_UNIT, confusion.total),
            "precision": {label: confusion.precision(label) for label in confusion.classes},
            "recall": {label: confusion.recall(label) for label in confusion.classes},
            "confusion": rows,
        }


class RecentScores:
    """The scores of the last `size` labels."""

    def __init__(self, size: int, window: Sequence[Scored] = (), keys: Sequence[int | None] = ()) -> None:
        self.window = deque(window, maxlen=size)
        self.keys = deque(keys or [None] * len(window), maxlen=size)
        """Which message each score is of, where that is known."""

    def add(self, scored: Scored, key: int | None = None) -> None:
        self.window.append(scored)
        self.keys.append(key)

    def remove(self, scored: Scored, key: int | None = None) -> None:
        for place, found in enumerate(zip(self.window, self.keys, strict=True)):
            if found == (scored, key):
                del self.window[place], self.keys[place]
                return

    def rename(self, old: str, new: str | None) -> None:
        before = list(zip(self.window, self.keys, strict=True))
        self.window.clear()
        self.keys.clear()
        for scored, key in before:
            if renamed := _renamed(scored, old, new):
                self.add(renamed, key)

    def report(self) -> dict[str, Any]:
        scores = Scores()
        for scored in self.window:
            scores.add(scored)
        return scores.report()


def _renamed(scored: Scored, old: str, new: str | None) -> Scored | None:
    true, predicted = (new if label == old else label for label in scored[:2])
    return None if true is None or predicted is None else (true, predicted, scored[2])
