"""The running counts: for each class, the weight that each row of tokens was seen with."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.hashed.tokens import ROW_BITS, Ids

# As classes come, the rows are folded in half to stay within 128 MiB. Below 2^20 rows that costs
# accuracy, so from there the table may grow to 512 MiB first.
_USUAL_CELLS, _ENOUGH_ROWS, _MAX_CELLS = 1 << 25, 1 << 20, 1 << 27
_BLOCK_ROWS = 1 << 18  # Whole-table work goes block by block, to need little memory of its own.
_WRAP = (1 << 64) - 1
_SPREAD, _SHIFT, _ODD = np.array([0x9E3779B97F4A7C15, 29, 1], np.uint64)

Counts = NDArray[np.int32]
Rows = NDArray[np.intp]


class Table:
    """Integer counts by class and row. Adding a negative weight is the exact revert."""

    def __init__(self, rows: int = 1 << ROW_BITS) -> None:
        self.rows = rows
        self.columns: list[Counts] = []
        self.fingerprints: list[int] = []  # Of each column: linear in its counts, so cheap to keep current.
        # The columns are views of these. Two classes share a row, so one read from memory serves both.
        self._pairs: list[Counts] = []

    def add_class(self) -> None:
        while not fits(self.rows, len(self.columns) + 1):
            self._fold()
        if len(self.columns) % 2 == 0:
            self._pairs.append(np.zeros((self.rows, 2), np.int32))
        self.columns.append(self._pairs[-1][:, len(self.columns) % 2])
        self.fingerprints.append(0)

    def remove_class(self, c: int) -> None:
        for column, following in pairwise(self.columns[c:]):
            column[:] = following
        self.columns.pop().fill(0)
        del self.fingerprints[c], self._pairs[(len(self.columns) + 1) // 2 :]

    def pour_class(self, c: int, into: int) -> None:
        self.columns[into] += self.columns[c]
        self.fingerprints[into] = (self.fingerprints[into] + self.fingerprints[c]) & _WRAP

    def rows_of(self, ids: Ids) -> Rows:
        return np.bitwise_and(ids, self.rows - 1, dtype=np.intp)

    def counts(self, rows: Rows) -> Counts:
        """The counts by class, then by row."""
        counts = np.empty((len(self._pairs), len(rows), 2), np.int32)
        for at, pair in enumerate(self._pairs):
            pair.take(rows, 0, counts[at], "clip")
        by_class = np.ascontiguousarray(counts.transpose(0, 2, 1))
        return by_class.reshape(-1, len(rows))[: len(self.columns)]

    def add(self, rows: Rows, c: int, weight: int) -> None:
        """Add `weight` to each of the rows, once for each time it is listed. No count goes below 0."""
        column = self.columns[c]
        np.add.at(column, rows, np.int32(weight))
        self.fingerprints[c] = (self.fingerprints[c] + weight * int(_spread(rows).sum())) & _WRAP
        if weight < 0 and len(short := rows[column[rows] < 0]):
            short = np.unique(short)
            self.fingerprints[c] = (self.fingerprints[c] - _fingerprint(short, column[short])) & _WRAP
            column[short] = 0

    def merge(self, other: "Table", positions: list[int], halvings: int) -> None:
        """Add the other's counts, divided by 2^halvings, to the classes at `positions`."""
        while self.rows > other.rows:
            self._fold()
        for column, c in zip(other.columns, positions, strict=True):
            self.columns[c] += column.reshape(-1, self.rows).sum(axis=0, dtype=np.int32) >> halvings
            self._refresh(c)

    def halve(self, times: int) -> None:
        """Divide every count by 2^times, rounding down, so that faint rows empty."""
        for c, column in enumerate(self.columns):
            for rows in _used_rows(column):
                column[rows] >>= times
            self._refresh(c)

    def rows_used(self, c: int) -> int:
        return int(np.count_nonzero(self.columns[c]))

    def dump(self) -> Iterator[bytes]:
        """For each class and block, a bitmap of the rows in use, and then their counts."""
        for column in self.columns:
            for start in range(0, self.rows, _BLOCK_ROWS):
                block = column[start : start + _BLOCK_ROWS]
                used = block != 0
                yield np.packbits(used).tobytes() + block[used.nonzero()[0]].astype("<i4").tobytes()

    def load_class(self, pieces: Iterator[bytes]) -> None:
        """Append the next class of a dump."""
        self.add_class()
        column, fingerprint = self.columns[-1], 0
        size = min(self.rows, _BLOCK_ROWS)
        for start in range(0, self.rows, size):
            piece = next(pieces, b"")
            rows = (
                np.unpackbits(np.frombuffer(piece, np.uint8, size // 8)).view(np.bool_).nonzero()[0] + start
            )
            counts = np.frombuffer(piece, "<i4", offset=size // 8)
            if len(counts) != len(rows):
                raise ValueError("the token counts are damaged")
            column[rows] = counts
            fingerprint += _fingerprint(rows, counts)
        self.fingerprints[-1] = fingerprint & _WRAP

    def _fold(self) -> None:
        """Halve the rows. The counts are what a table of that size would have held from the start."""
        self.rows //= 2
        classes, self.columns = len(self.columns), []
        for at, pair in enumerate(self._pairs):
            self._pairs[at] = pair[: self.rows] + pair[self.rows :]
        self.columns = [self._pairs[c // 2][:, c % 2] for c in range(classes)]
        for c in range(classes):
            self._refresh(c)

    def _refresh(self, c: int) -> None:
        column = self.columns[c]
        self.fingerprints[c] = sum(_fingerprint(rows, column[rows]) for rows in _used_rows(column)) & _WRAP


def fits(rows: int, classes: int) -> bool:
    """Whether a table of this shape is within the budget of memory."""
    return rows * classes <= (_USUAL_CELLS if rows > _ENOUGH_ROWS else _MAX_CELLS)


def _used_rows(column: Counts) -> Iterator[Rows]:
    for start in range(0, len(column), _BLOCK_ROWS):
        yield (column[start : start + _BLOCK_ROWS] != 0).nonzero()[0] + start


def _spread(rows: Rows) -> NDArray[np.uint64]:
    """An odd number for each row, with no linear relation between them."""
    spread = rows.astype(np.uint64)
    spread *= _SPREAD
    spread ^= spread >> _SHIFT
    spread |= _ODD
    return spread


def _fingerprint(rows: Rows, counts: Counts) -> int:
    return int((_spread(rows) * counts.astype(np.uint64)).sum())
