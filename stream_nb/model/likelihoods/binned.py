"""Numbers in bins of about equal frequency, which need no range in advance; or in the user's own bins.

Values are counted in fine cells: a value's cell is the value cut down to a few significant bits. Cells are
thus as narrow as the data needs at any scale, and a value always finds its cell again to be reverted. The
bins are runs of cells, and are cut anew as the data grows.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.model.counts import Counts
from stream_nb.model.likelihoods.base import Floats, Likelihood, log_ratio
from stream_nb.model.limits import MAX_MAGNITUDE
from stream_nb.model.values import as_number

_MAX_CELLS = 256
"""Past this many, cells lose a bit of precision. This is what bounds the memory."""
_BINS_PER_ROOT = 0.7
"""n values make this times √n bins, so that both their number and their counts grow."""
_MAX_BINS = 64
_FEW = 3
"""So few distinct values are a flag or a rating, and no curve."""
_REPEATS = 8
"""Values that come this often on average are codes or levels, and each gets a bin."""
_SELDOM = 1.2
"""Values that come less often on average are measurements. A bin for each would look like pure chance."""
_MIN_WAIT, _MAX_WAIT = 2, 2_000
"""Bins are cut anew when the values have doubled, within these bounds."""
_MAX_PORTIONS = 12
"""So that a huge weight takes bounded time. Past these, the rest of it is counted at once."""


class Binned(Likelihood[Counts[float], float], kw_only=True):
    """P(bin | class) with the Laplace correction. `stats` counts cells, each named by its lower bound."""

    kind = "binned"

    edges: list[float] = msgspec.field(default_factory=list)
    """An edge belongs to the bin above it."""
    fixed: bool = False
    """Whether the edges are the user's. Then the cells are the bins."""
    width: float = 1.0
    """Of a cell, in units of a float's last bit. At 1 each distinct value is a cell, at 2⁵² each octave."""
    rows: list[list[float]] = msgspec.field(default_factory=list)
    """The count for each bin and class."""
    few: bool = True
    """Whether there are at most `_FEW` cells. Then each is a bin, and a new one gets its own at once."""
    wait: int = 0
    """Updates until the next cut."""
    due: list[float] = msgspec.field(default_factory=list)
    """The count at which each class brings the cut forward, since classes may come one after another."""

    def __post_init__(self) -> None:
        """There is nothing to rebuild: the edges depend on when they were cut, so they are state."""

    def empty(self) -> Counts[float]:
        return Counts()

    parse = staticmethod(as_number)

    def update(self, value: float, c: int, weight: float) -> None:
        self.count(value, c, weight)
        if self.wait <= 0:
            self.refresh()

    def portions(self, weight: float, c: int) -> Iterator[float]:
        """Each ends where a cut is due, so the next is worked out only once this one has been counted."""
        portion = 1.0
        for _ in range(_MAX_PORTIONS):
            if weight <= portion:
                break
            yield portion
            weight -= portion
            portion = float(max(1, min(self.wait, math.ceil(self.due[c] - self.stats[c].total) + 1)))
        yield weight

    def count(self, value: float, c: int, weight: float) -> None:
        cell, own = self._cell(value), self.stats[c]
        is_due = own.total + (weight - 1.0) >= self.due[c]
        if is_due or (self.few and not any(cell in each.of for each in self.stats)):
            self.wait = 0
        own.update(cell, weight)
        self.rows[bisect.bisect(self.edges, value)][c] += weight
        self.wait -= 1 if weight <= 1.0 else math.ceil(weight)

    def revert(self, value: float, c: int, weight: float) -> None:
        self.stats[c].revert(self._cell(value), weight)
        row = self.row(value)
        row[c] = max(row[c] - weight, 0.0)

    def merge(self, other: "Binned", positions: Sequence[int]) -> None:
        self.width = max(self.width, other.width)
        for c, counts in zip(positions, other.stats, strict=True):
            self.stats[c].merge(counts)
        self._round_cells()
        self.refresh()

    def add_classes(self, number: int) -> None:
        """Empty classes move no edge, so nothing is cut anew."""
        self.stats += [self.empty() for _ in range(number)]
        self.due += [float(len(self.stats))] * number
        self.rows = [row + [0.0] * number for row in self.rows or [[]] * (len(self.edges) + 1)]

    def row(self, value: float) -> list[float]:
        return self.rows[bisect.bisect(self.edges, value)]

    def log_terms(self, value: float) -> Sequence[float]:
        alpha, bins = self.alpha, len(self.rows)
        return [
            log_ratio(count + alpha, own.total + alpha * bins) if own.total else -math.log(bins)
            for count, own in zip(self.row(value), self.stats, strict=True)
        ]

    def describe(self, c: int) -> dict[str, Any]:
        return {
            "count": self.stats[c].total,
            "edges": list(self.edges),
            "bins": [row[c] for row in self.rows],
        }

    def refresh(self) -> None:
        self.cut()

    def cut(self) -> tuple[Floats, Floats]:
        """Choose the edges and recount the bins. Returns the cells' middles, and counts by cell and class."""
        cells = self._cells()
        if len(cells) > _MAX_CELLS and not self.fixed:
            self.width = max(self.width, _fitting_width(np.array(cells)))
            self._round_cells()
            cells = self._cells()
        counts = np.array([list(map(own.of.get, cells, itertools.repeat(0.0))) for own in self.stats])
        counts = counts.reshape(len(self.stats), len(cells)).T
        total = math.fsum(own.total for own in self.stats)
        self.few = len(cells) <= _FEW and not self.fixed
        if not self.fixed:
            self.edges = self._even_edges(cells, counts.sum(axis=1).tolist(), total)
        lows = np.array(cells)
        self.rows = self.by_bin(lows, counts).tolist()
        self.due = [4 * own.total + len(self.stats) for own in self.stats]
        self.wait = min(max(int(total), _MIN_WAIT), _MAX_WAIT)
        return lows + np.spacing(abs(lows)) * (self.width - 1) / 2, counts

    def by_bin(self, values: Floats, amounts: Floats) -> Floats:
        """Add up rows of amounts by the bins of their values."""
        sums = np.zeros((len(self.edges) + 1, len(self.stats)))
        np.add.at(sums, np.searchsorted(self.edges, values, side="right"), amounts)
        return sums

    def _cell(self, value: float) -> float:
        if self.fixed:
            below = bisect.bisect(self.edges, value)
            return self.edges[below - 1] if below else -2 * MAX_MAGNITUDE
        return value - value % (math.ulp(value) * self.width)

    def _cells(self) -> list[float]:
        return sorted(set[float]().union(*(own.of for own in self.stats)))

    def _round_cells(self) -> None:
        for c, fine in enumerate(self.stats):
            coarse: dict[float, float] = {}
            for cell, count in zip(map(self._cell, fine.of), fine.of.values(), strict=True):
                coarse[cell] = coarse.get(cell, 0.0) + count
            self.stats[c] = Counts(coarse, fine.total)

    def _even_edges(self, cells: list[float], sizes: list[float], total: float) -> list[float]:
        """Edges lie midway between cells, and on a cell's bound, so that no cell is ever split."""
        target = total / min(max(_BINS_PER_ROOT * math.sqrt(total), 2), _MAX_BINS)
        if self.few:
            target = 0.0
        elif self.width == 1 and total >= _REPEATS * len(cells):
            target = min(target, _REPEATS) if self.edition > 1 and _are_amounts(cells, sizes, total) else 0.0
        edges, filled = [], 0.0
        for i in range(1, len(cells)):
            filled += sizes[i - 1]
            if filled + sizes[i] / 2 >= target:
                middle = self._cell((cells[i - 1] + cells[i]) / 2)
                edges.append(middle if middle > cells[i - 1] else cells[i])
                filled = 0.0
        return edges


def _are_amounts(cells: list[float], sizes: list[float], total: float) -> bool:
    """Whether one value, such as 0, makes nearly all the repeats. Whole numbers may still be rare codes."""
    return total - max(sizes) < _SELDOM * (len(cells) - 1) and not all(cell % 1 == 0 for cell in cells)


def _fitting_width(cells: Floats) -> float:
    """The least width at which these sorted cells fall into `_MAX_CELLS`, or else that of octaves."""
    last_bits = np.spacing(abs(cells))

    def fits(dropped_bits: int) -> bool:
        widths = last_bits * (1 << dropped_bits)
        rounded = np.floor(cells / widths) * widths
        return bool(np.count_nonzero(rounded[1:] != rounded[:-1]) < _MAX_CELLS)

    return float(1 << bisect.bisect_left(range(52), True, key=fits))
