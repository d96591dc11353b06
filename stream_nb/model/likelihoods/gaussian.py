"""Numbers on a bell curve."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from stream_nb.model.likelihoods.base import Floats, Likelihood
from stream_nb.model.moments import Moments
from stream_nb.model.values import as_number

_CONSTANT_VARIANCE = 1e-6
"""What R's e1071 gives a class whose values are all equal."""
_LEAST_VARIANCE = 1e-100
"""Keeps the squared distance of the largest value allowed finite."""
_RIVER_FLOOR = 1e-9
"""river adds this to every density."""

_X = TypeVar("_X", float, Floats)

Curve = tuple[float, float, float]
"""The log density is `peak - (x - mean)² * steepness`; in the order mean, steepness, peak."""


def usable_variance(variance: float) -> float:
    if variance >= _LEAST_VARIANCE:
        return variance
    return _LEAST_VARIANCE if variance else _CONSTANT_VARIANCE


def curve(mean: float, variance: float) -> Curve:
    variance = usable_variance(variance)
    return mean, 0.5 / variance, -0.5 * math.log(math.tau * variance)


def pooled(stats: Sequence[Moments]) -> Moments:
    everything = Moments()
    for moments in stats:
        everything.merge(moments)
    return everything


def describe_moments(moments: Moments, ddof: int = 1) -> dict[str, Any]:
    variance = moments.variance(ddof)
    return {"count": moments.total, "mean": moments.mean, "variance": variance, "deviation": variance**0.5}


class Gaussian(Likelihood[Moments, float]):
    """The sample variance, as in the textbooks; or river's population variance and density floor."""

    kind = "gaussian"

    def refresh(self) -> None:
        self._curves: list[Curve] = [(0.0, 0.0, 0.0)] * len(self.stats)
        self._stale = set(range(len(self.stats)))

    def empty(self) -> Moments:
        return Moments()

    parse = staticmethod(as_number)

    def update(self, value: float, c: int, weight: float) -> None:
        self.stats[c].update(value, weight)
        self._stale.add(c)

    def revert(self, value: float, c: int, weight: float) -> None:
        self.stats[c].revert(value, weight, first_edition=self.edition == 1)
        self._stale.add(c)

    def log_terms(self, value: float) -> Sequence[float]:
        terms = self._log_densities(value)
        return [math.log(_RIVER_FLOOR + math.exp(term)) for term in terms] if self.river else terms

    def log_terms_many(self, values: Sequence[float]) -> Floats:
        terms = np.array(self._log_densities(np.array(values))).T
        return np.logaddexp(math.log(_RIVER_FLOOR), terms) if self.river else terms

    def describe(self, c: int) -> dict[str, Any]:
        return describe_moments(self.stats[c], ddof=0 if self.river else 1)

    def _log_densities(self, x: _X) -> list[_X]:
        if self._stale:
            self._refit()
        return [peak - (x - mean) * (x - mean) * steepness for mean, steepness, peak in self._curves]

    def _refit(self) -> None:
        borrowing = set()
        for c in self._stale:
            own = self.stats[c]
            if self.river:
                self._curves[c] = curve(own.mean, own.variance(0)) if own.squares else (0.0, 0.0, -math.inf)
            elif own.total >= 2:
                self._curves[c] = curve(own.mean, own.squares / (own.total - 1))
            else:
                borrowing.add(c)
        if borrowing:  # too few values for a variance, so they follow that of all classes
            everything = pooled(self.stats)
            for c in borrowing:
                mean = self.stats[c].mean if self.stats[c].total else everything.mean
                self._curves[c] = curve(mean, everything.variance())
        self._stale = borrowing
