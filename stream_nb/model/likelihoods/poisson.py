"""Counts of events: links in a page, logins in an hour."""

from collections.abc import Sequence
from typing import Any

from stream_nb.model.likelihoods.base import Likelihood, log_ratio
from stream_nb.model.likelihoods.gaussian import describe_moments, pooled
from stream_nb.model.moments import Moments
from stream_nb.model.values import as_count


class Poisson(Likelihood[Moments, float]):
    """A class's rate is its mean, as if it also had `alpha` records at the mean of all classes."""

    kind = "poisson"

    def empty(self) -> Moments:
        return Moments()

    def parse(self, value: object) -> float:
        return as_count(value)

    def update(self, value: float, c: int, weight: float) -> None:
        self.stats[c].update(value, weight)

    def revert(self, value: float, c: int, weight: float) -> None:
        self.stats[c].revert(value, weight, first_edition=self.edition == 1)

    def log_terms(self, value: float) -> Sequence[float]:
        overall = pooled(self.stats).mean
        rates = (
            (own.total * own.mean + self.alpha * overall) / (own.total + self.alpha) if own.total else overall
            for own in self.stats
        )
        return [value * log_ratio(rate, 1.0) - rate for rate in rates]

    def describe(self, c: int) -> dict[str, Any]:
        return describe_moments(self.stats[c])
