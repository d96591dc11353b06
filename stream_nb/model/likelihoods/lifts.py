"""Categories or tokens under the auto preset, believed as far as they have foretold the class."""

import math
from collections.abc import Sequence
from typing import Self

from stream_nb.model.likelihoods.counting import Counting
from stream_nb.model.values import Bag

_CREDIT = 2.0
"""A feature starts as if it had promised and delivered this much, so with full trust."""
_GRAIN = 2**20
"""Test results are rounded to this part of 1, so that taking the latest out again is exact."""


def lifts(counts: Sequence[float], totals: Sequence[float], smoothing: float) -> list[float]:
    """For each class, observed / expected of a value, where chance would share it out like `totals`.

    Smoothing pulls the ratio toward 1. Laplace's pulls toward a uniform spread of values instead, which
    favours small classes for every rare value and punishes them for every common one.

    >>> lifts([99, 1], [990, 10], 1.0)
    [1.0, 1.0]
    """
    rate = math.fsum(counts) / (math.fsum(totals) or 1.0)
    return [(n + smoothing) / (rate * total + smoothing) for n, total in zip(counts, totals)]  # noqa: B905


class Lifts(Counting, kw_only=True):
    """A key that is unknown, or that every record has, favours no class.

    Each record first tests the lifts of its keys. Those of noise, such as the parts of a timestamp, promise
    much and deliver nothing, and the feature's log terms are scaled down by that ratio.
    """

    promised: float = 0.0
    """By how much the true classes' lifts would have led the average, had the lifts been right."""
    delivered: float = 0.0
    """By how much they did."""

    def update(self, value: Bag, c: int) -> None:
        self._test(value, c, 1.0)
        super().update(value, c)

    def revert(self, value: Bag, c: int, weight: float) -> None:
        super().revert(value, c, weight)
        self._test(value, c, -weight)

    def merge(self, other: Self, positions: Sequence[int]) -> None:
        self.promised += other.promised
        self.delivered += other.delivered
        super().merge(other, positions)

    def fade(self, factor: float) -> None:
        self.promised *= factor
        self.delivered *= factor
        super().fade(factor)

    def log_terms(self, value: Bag) -> Sequence[float]:
        totals, trust = [own.total for own in self.stats], self._trust()
        terms = [0.0] * len(totals)
        for key, count in self.known(value).items():
            each = zip(terms, self._lifts(key, totals), strict=True)
            terms = [term + trust * count * math.log(lift) for term, lift in each]
        return terms

    def _trust(self) -> float:
        return min(max((self.delivered + _CREDIT) / (max(self.promised, 0.0) + _CREDIT), 0.0), 1.0)

    def _lifts(self, key: str, totals: Sequence[float]) -> list[float]:
        return lifts([own.of.get(key, 0.0) for own in self.stats], totals, self.alpha)

    def _test(self, value: Bag, c: int, weight: float) -> None:
        totals = [own.total for own in self.stats]
        if not (everything := math.fsum(totals)):
            return
        for key, count in self.known(value).items():
            each = self._lifts(key, totals)
            first = second = 0.0
            for lift, total in zip(each, totals):  # noqa: B905
                first += lift * total
                second += lift * lift * total
            mean = first / everything
            self.delivered += weight * round(count * (each[c] - mean) * _GRAIN) / _GRAIN
            self.promised += weight * round(count * (second / everything - mean * mean) * _GRAIN) / _GRAIN
