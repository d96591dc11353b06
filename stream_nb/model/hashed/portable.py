"""Logarithms and exponentials that are the same to the last bit on every machine.

Those of numpy and of the C library vary with the processor. These use only the four
basic operations, which IEEE 754 fixes.
"""

import math

import numpy as np
from numpy.typing import NDArray

LN2 = 0.6931471805599453


def log_of_fractions(steps: int) -> NDArray[np.float64]:
    """log(1 + i / steps) for each i below `steps`.

    >>> log_of_fractions(2).round(9).tolist()
    [0.0, 0.405465108]
    """
    fractions = np.arange(steps) / steps
    z = fractions / (fractions + 2)  # log(1 + x) = 2 (z + z^3 / 3 + z^5 / 5 ...)
    series = np.zeros_like(z)
    for power in range(21, 0, -2):
        series = series * z * z + 1 / power
    return 2 * z * series


def ordered_sum(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum over the last axis, from left to right. `sum` leaves the order to the processor."""
    return np.add.accumulate(values, axis=-1)[..., -1]


def exp(x: float) -> float:
    """e^x for x <= 0, to six digits."""
    octaves, rest = divmod(max(x, -700.0) + LN2 / 2, LN2)
    r = rest - LN2 / 2
    return math.ldexp(
        1 + r * (1 + r / 2 * (1 + r / 3 * (1 + r / 4 * (1 + r / 5 * (1 + r / 6))))), int(octaves)
    )


def softmax(scores: list[float]) -> list[float]:
    """Scores as probabilities."""
    best = max(scores)
    odds = [1.0 if score == best else exp(score - best) for score in scores]
    total = math.fsum(odds)
    return [each / total for each in odds]
