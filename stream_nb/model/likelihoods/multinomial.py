"""Tokens, each occurrence a draw from its class's vocabulary (McCallum and Nigam 1998)."""

from collections.abc import Sequence

from stream_nb.model.counts import Counts
from stream_nb.model.likelihoods.base import log_ratio
from stream_nb.model.likelihoods.counting import Counting
from stream_nb.model.values import Bag


class Multinomial(Counting):
    """P(token | class) = (count + alpha) / (class total + alpha * vocabulary)."""

    kind = "multinomial"

    def log_terms(self, value: Bag) -> Sequence[float]:
        tokens = self.known(value)
        return [self._log_term(tokens, counts) for counts in self.stats]

    def _log_term(self, tokens: Bag, counts: Counts[str]) -> float:
        alpha = self.alpha if counts.total else 1.0  # a class without tokens is uniform at any alpha
        total = counts.total + alpha * len(self.vocabulary.of)
        return sum(n * log_ratio(counts.of.get(token, 0.0) + alpha, total) for token, n in tokens.items())
