"""Tokens, judged by how badly all the other classes explain them (Rennie, Shih, Teevan and Karger 2003)."""

from collections.abc import Sequence

from stream_nb.model.likelihoods.base import log_ratio
from stream_nb.model.likelihoods.counting import Counting
from stream_nb.model.values import Bag


class Complement(Counting):
    """Every class is estimated from about as many tokens, which helps when their sizes differ."""

    kind = "complement"

    def log_terms(self, value: Bag) -> Sequence[float]:
        everything = sum(counts.total for counts in self.stats)
        tokens = [
            (token, n, sum(counts.of.get(token, 0.0) for counts in self.stats))
            for token, n in self.known(value).items()
        ]
        terms = []
        for counts in self.stats:
            others = everything - counts.total
            alpha = self.alpha if others else 1.0
            total, own = others + alpha * len(self.vocabulary.of), counts.of.get
            terms.append(-sum(n * log_ratio(seen - own(t, 0.0) + alpha, total) for t, n, seen in tokens))
        return terms
