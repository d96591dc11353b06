"""Tokens as present or absent, where absence is evidence too (McCallum and Nigam 1998)."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec

from stream_nb.model.likelihoods.base import log_ratio
from stream_nb.model.likelihoods.counting import Counting
from stream_nb.model.values import Bag, as_bag

_RIVER_FLOOR = 1e-9
"""river adds this to every probability."""


class Bernoulli(Counting, kw_only=True):
    """P(token present | class) = (records with it + alpha) / (records + 2 alpha).

    A prediction starts from "every token is absent" and corrects that for those present. Tokens with
    equal counts have equal terms, so the start costs a step for each distinct count, not for each token.
    """

    kind = "bernoulli"

    sizes: list[float] = msgspec.field(default_factory=list)
    """For each class, its records that had this feature."""

    def refresh(self) -> None:
        self._tokens_by_count = [Counter(counts.of.values()) for counts in self.stats]

    def parse(self, value: object) -> Bag:
        return {token: float(count > 0) for token, count in as_bag(value).items()}

    def update(self, value: Bag, c: int, weight: float) -> None:
        self._tally(value, c, -1)
        super().update(value, c, weight)
        self._tally(value, c, +1)
        self.sizes[c] += weight

    def revert(self, value: Bag, c: int, weight: float) -> None:
        self._tally(value, c, -1)
        super().revert(value, c, weight)
        self._tally(value, c, +1)
        self.sizes[c] = max(self.sizes[c] - weight, 0.0)

    def merge(self, other: Self, positions: Sequence[int]) -> None:
        for c, size in zip(positions, other.sizes, strict=True):
            self.sizes[c] += size
        super().merge(other, positions)

    def fade(self, factor: float) -> None:
        self.sizes = [size * factor for size in self.sizes]
        super().fade(factor)

    def add_classes(self, number: int) -> None:
        self.sizes += [0.0] * number
        super().add_classes(number)

    def remove_class(self, c: int) -> None:
        del self.sizes[c]
        super().remove_class(c)

    def pour_class(self, c: int, into: int) -> None:
        self.sizes[into] += self.sizes[c]
        super().pour_class(c, into)

    def log_terms(self, value: Bag) -> Sequence[float]:
        present = [token for token, count in value.items() if count and token in self.vocabulary.of]
        return [self._log_term(present, c) for c in range(len(self.stats))]

    def _log_term(self, present: Sequence[str], c: int) -> float:
        counts, size = self.stats[c].of, self.sizes[c]
        alpha = self.alpha if size else 1.0
        floor = _RIVER_FLOOR if self.river else 0.0

        def log_p(count: float) -> float:
            return log_ratio((count + alpha) / (size + 2 * alpha) + floor, 1.0)

        terms = [tokens * log_p(size - count) for count, tokens in self._tokens_by_count[c].items()]
        terms.append((len(self.vocabulary.of) - len(counts)) * log_p(size))
        for token in present:
            count = counts.get(token, 0.0)
            terms += log_p(count), -log_p(size - count)
        return math.fsum(terms)

    def _tally(self, value: Bag, c: int, change: int) -> None:
        tally = self._tokens_by_count[c]
        for count in filter(None, map(self.stats[c].of.get, value)):
            tally[count] += change
            if not tally[count]:
                del tally[count]
