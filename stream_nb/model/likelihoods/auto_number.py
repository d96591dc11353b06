"""Numbers under the auto preset: a bell curve while the data fits one, and bins once it does not."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.model.likelihoods.base import Floats
from stream_nb.model.likelihoods.binned import Binned
from stream_nb.model.likelihoods.gaussian import Gaussian, curve, pooled, usable_variance
from stream_nb.model.likelihoods.lifts import lifts
from stream_nb.model.limits import MAX_MAGNITUDE
from stream_nb.model.moments import Moments

_BORROWED = 3.0
"""Each class's variance includes this many values at the variance within classes, for the sake of rare ones."""
_NARROWER = 150.0
"""With f degrees of freedom, chance rarely makes a variance 1 + this / f² times too small. A class that is
narrower still is really so, and borrows no more than that."""
_MISFIT = 2.0
"""Bins take over when their counts stray from the curves this many times more than chance would have them."""
_FLAG_DOUBT = 0.25
"""A test on two or three bins often misses a weak flag, so only this much of its doubt counts."""
_LEAST_VALUES = 10
"""Fewer cannot show a misfit."""
_SPAN_FROM = 100
"""Fewer values do not show their range."""
_ANY = (-MAX_MAGNITUDE, MAX_MAGNITUDE)
_SMOOTHING = 0.1
"""Times alpha. Bins are cut to hold several values, so they need little."""


class AutoNumber(Gaussian, kw_only=True):
    """Keeps both, and chooses again whenever the bins are cut."""

    kind = "auto-number"

    bins: Binned = msgspec.field(default_factory=Binned)
    binned: bool = False
    trust: float = 1.0
    """The factor on the bins' log terms: the part of their differences that is not chance."""
    span: tuple[float, float] = _ANY
    """The curves are not followed beyond the values seen, where chance differences between them grow
    without bound. That is where every new row number and timestamp lies."""
    within: float = 0.0
    """The variance within classes at the last choice. It starts from that of all values."""

    def __post_init__(self) -> None:
        super().refresh()

    def refresh(self) -> None:
        super().refresh()
        everything = pooled(self.stats)
        total, freedom = everything.total, math.fsum(max(own.total - 1, 0.0) for own in self.stats)
        self.within = (math.fsum(own.squares for own in self.stats) + everything.variance()) / (freedom + 1)
        middles, counts = self.bins.cut()
        self.binned = total >= _LEAST_VALUES and (self.bins.few or self._misfit(middles, counts) > _MISFIT)
        chance = _chance(np.array(self.bins.rows)) if self.binned else 0.0
        self.trust = 1 - (_FLAG_DOUBT * chance if self.bins.few else chance)
        self.span = (float(middles[0]), float(middles[-1])) if total >= _SPAN_FROM and len(middles) else _ANY

    def parts(self) -> Sequence[Binned]:
        return (self.bins,)

    def add_classes(self, number: int) -> None:
        """Empty classes change no choice, so only the curves are rebuilt."""
        self.stats += [self.empty() for _ in range(number)]
        self.bins.add_classes(number)
        super().refresh()

    def update(self, value: float, c: int, weight: float) -> None:
        own = self.stats[c]
        squares = own.squares
        own.update(value, weight)
        self._stale.add(c)
        self.bins.count(value, c, weight)
        wild = not self.binned and own.squares > 2 * squares and own.total > _LEAST_VALUES and weight <= 1
        if wild or self.bins.wait <= 0:
            self.refresh()  # a wild value spoils a curve but not the bins, so it cannot wait

    def portions(self, weight: float, c: int) -> Iterable[float]:
        """The first portion is at most 1, and only that one can be wild."""
        return self.bins.portions(weight, c)

    def revert(self, value: float, c: int, weight: float) -> None:
        squares = self.stats[c].squares
        super().revert(value, c, weight)
        self.bins.revert(value, c, weight)
        if squares > 2 * self.stats[c].squares:
            self.refresh()

    def log_terms(self, value: float) -> Sequence[float]:
        if not self.binned:
            low, high = self.span
            return self._log_densities(low if value < low else high if value > high else value)
        each = lifts(self.bins.row(value), [own.total for own in self.stats], _SMOOTHING * self.alpha)
        return [self.trust * math.log(lift) for lift in each]

    def log_terms_many(self, values: Sequence[float]) -> Floats:
        if not self.binned:
            return super().log_terms_many(np.clip(values, *self.span).tolist())
        rows, totals = np.array(self.bins.rows), np.array([own.total for own in self.stats])
        expected = np.outer(rows.sum(axis=1) / (totals.sum() or 1.0), totals)
        smoothing = _SMOOTHING * self.alpha
        terms: Floats = self.trust * np.log((rows + smoothing) / (expected + smoothing))
        return terms[np.searchsorted(self.bins.edges, values, side="right")]

    def chosen(self) -> str:
        return Binned.kind if self.binned else Gaussian.kind

    def describe(self, c: int) -> dict[str, Any]:
        return super().describe(c) | (self.bins.describe(c) if self.binned else {})

    def _refit(self) -> None:
        for c, shape in zip(self._stale, self._shapes([self.stats[c] for c in self._stale]), strict=True):
            self._curves[c] = curve(*shape)
        self._stale = {c for c in self._stale if not self.stats[c].total}

    def _shapes(self, classes: Sequence[Moments]) -> Iterator[tuple[float, float]]:
        """Their means and variances. A class without values takes those of all values."""
        everything = None
        for own in classes:
            if own.total:
                borrowed, freedom = self.within, own.total - 1
                if own.squares and freedom > 0:
                    borrowed = min(borrowed, own.squares / freedom * (1 + _NARROWER / (freedom * freedom)))
                variance = (own.squares + _BORROWED * borrowed) / (own.total + _BORROWED)
                yield own.mean, usable_variance(variance)
            else:
                everything = everything or pooled(self.stats)
                yield everything.mean, usable_variance(everything.variance())

    def _misfit(self, middles: Floats, counts: Floats) -> float:
        """Pearson's chi-squared of the classes in each bin against what the curves expect; 1 by chance."""
        means, variances = np.array(list(self._shapes(self.stats))).T
        totals = counts.sum(axis=0)
        distances = np.where(totals, np.square(middles[:, None] - means) / (2 * variances), 1e303)
        odds = _portable_decay(distances - distances.min(axis=1, keepdims=True)) * totals / np.sqrt(variances)
        shares = odds / odds.sum(axis=1, keepdims=True)
        expected = self.bins.by_bin(middles, shares * counts.sum(axis=1, keepdims=True))
        noise = expected * (1 - expected / np.maximum(expected.sum(axis=1, keepdims=True), 1e-9))
        scale = expected + 0.5  # keeps one stray value in an unlikely bin from deciding
        strays = np.square(np.array(self.bins.rows) - expected) / scale
        return math.fsum(strays.ravel().tolist()) / max(math.fsum((noise / scale).ravel().tolist()), 1.0)


def _chance(rows: Floats) -> float:
    """The part of the bins' differences that chance explains, by which James and Stein shrink them."""
    by_chance = (len(rows) - 1) * (int(rows.any(axis=0).sum()) - 1)
    if by_chance <= 0:
        return 0.0  # there is nothing to compare yet
    expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / math.fsum(rows.ravel().tolist())
    chi_squared = math.fsum((np.square(rows - expected) / (expected + 1e-9)).ravel().tolist())
    return by_chance / max(chi_squared, by_chance)


def _portable_decay(t: Floats) -> Floats:
    """About exp(-t), as (1 - t/256)²⁵⁶: numpy's `exp` varies with the processor, and the choice is state."""
    decay = np.maximum(1 - t / 256, 0.5)
    for _ in range(8):
        decay *= decay
    return decay
