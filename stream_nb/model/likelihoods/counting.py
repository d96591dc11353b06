"""What the likelihoods that count categories or tokens have in common."""

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import msgspec

from stream_nb.model.counts import Counts, TokenCounts
from stream_nb.model.likelihoods.base import Likelihood
from stream_nb.model.limits import MAX_VOCABULARY
from stream_nb.model.values import Bag, as_bag

_SHOWN = 10
"""How many of a class's commonest keys are described."""


class Counting(Likelihood[TokenCounts, Bag], kw_only=True):
    capacity: ClassVar[int] = MAX_VOCABULARY
    separator: ClassVar[str] = ":"
    """Stands between the feature's name and a key in an explanation."""

    vocabulary: Counts[str] = msgspec.field(default_factory=Counts)
    """For each key, the records of any class that named it."""

    def empty(self) -> TokenCounts:
        return TokenCounts()

    def parse(self, value: object) -> Bag:
        return as_bag(value)

    def update(self, value: Bag, c: int, weight: float) -> None:
        known, counts = self.vocabulary.of, self.stats[c]
        for key, count in value.items():
            if key in known or len(known) < self.capacity:
                self.vocabulary.update(key, weight)
                counts.update(key, count * weight)

    def revert(self, value: Bag, c: int, weight: float) -> None:
        for key, count in value.items():
            self.vocabulary.revert(key, weight)
            self.stats[c].revert(key, count * weight)

    def merge(self, other: Self, positions: Sequence[int]) -> None:
        self.vocabulary.merge(other.vocabulary)
        super().merge(other, positions)

    def fade(self, factor: float) -> None:
        self.vocabulary.fade(factor)
        super().fade(factor)

    def discard_class(self, c: int) -> None:
        """Where records named a key more than once, their number is not known, and only matters if it is 0."""
        others = Counts[str]()
        for counts in self.stats[:c] + self.stats[c + 1 :]:
            others.merge(counts)
        for key, count in self.stats[c].of.items():
            records = self.vocabulary.of.get(key, 0.0)
            if key not in others.of:
                self.vocabulary.revert(key, records)
            elif math.isclose(records, count + others.of[key]):
                self.vocabulary.revert(key, count)

    def known(self, value: Bag) -> Bag:
        """The keys that count as evidence. One that was never learned is none, except to river."""
        if self.river and self.vocabulary.of:
            return value
        return {key: count for key, count in value.items() if key in self.vocabulary.of}

    def evidence(self, name: str, value: Bag) -> Iterable[tuple[str, Sequence[float]]]:
        without = self.log_terms({})
        for key, count in self.known(value).items():
            terms = self.log_terms({key: count})
            yield f"{name}{self.separator}{key}", [a - b for a, b in zip(terms, without, strict=True)]

    def describe(self, c: int) -> dict[str, Any]:
        counts = self.stats[c]
        commonest = heapq.nlargest(_SHOWN, counts.of.items(), key=lambda item: item[1])
        return {"count": counts.total, "distinct": len(counts.of), "commonest": dict(commonest)}
