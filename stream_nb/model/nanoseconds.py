"""To edition 1, numpy's times and durations in nanoseconds were numbers. An upgraded model may still hold those.

Nothing in a model tells where its numbers came from, so the change is noticed when the next such value comes.
"""

import math

import numpy as np

from stream_nb.model.feature_warnings import warn_once
from stream_nb.model.likelihoods.binned import Binned
from stream_nb.model.likelihoods.choice import AnyLikelihood
from stream_nb.model.likelihoods.gaussian import Gaussian, pooled
from stream_nb.model.likelihoods.lognormal import LogNormal
from stream_nb.model.likelihoods.poisson import Poisson

_FAR_ABOVE = 1e8
"""A feature whose numbers are this many times a duration's seconds has not learned seconds."""


def warn_of_nanoseconds(name: str, value: np.datetime64 | np.timedelta64, known: AnyLikelihood) -> None:
    count = value.tolist()  # An integer only in units that are too fine for Python's own kinds.
    if not isinstance(count, int):
        return
    seconds = abs(count) / 1e9
    if 0 < seconds * (1 if isinstance(value, np.datetime64) else _FAR_ABOVE) < _size(known):
        warn_once(
            name,
            "has learned numpy's times or durations as nanoseconds, as edition 1 read them, and now gets them as "
            "times or seconds, which do not match. Give int(value) to go on as before, or start a new model",
        )


def _size(known: AnyLikelihood) -> float:
    """Roughly how large a feature's numbers are, or 0 if it has none."""
    if isinstance(known, LogNormal):
        return math.exp(pooled(known.stats).mean)
    if isinstance(known, Gaussian | Poisson):
        return abs(pooled(known.stats).mean)
    return max(map(abs, known.edges), default=0.0) if isinstance(known, Binned) else 0.0
