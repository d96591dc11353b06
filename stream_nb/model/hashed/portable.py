"""Logarithms and exponentials that are the same to the last bit on every machine.

Those of numpy and of the C library vary with the processor. These use only tables, integers and the
four basic operations, which IEEE 754 fixes.
"""

import math

import numpy as np
from numpy.typing import NDArray

LOG_UNIT = 1 << 16  # Logarithms are integers in this unit, so that their sum has no order.

_LN2 = 0.6931471805599453
_KEPT_BITS = 10  # Of a float32's 23 fraction bits: a logarithm is off by less than 0.001.
_DROPPED_BITS = 23 - _KEPT_BITS
_ONE = 127 << _KEPT_BITS
_OCTAVES = 48


def _log_table() -> NDArray[np.int32]:
    steps = np.arange(1 << _KEPT_BITS) / (1 << _KEPT_BITS)
    z = steps / (steps + 2)  # log(1 + x) = 2 (z + z^3 / 3 + z^5 / 5 ...)
    series = np.zeros_like(z)
    for power in range(21, 0, -2):
        series = series * z * z + 1 / power
    logs = np.add.outer(np.arange(_OCTAVES) * _LN2, 2 * z * series).ravel()
    table = np.zeros(_ONE + len(logs), np.int32)
    table[_ONE:] = np.rint(logs * LOG_UNIT)
    return table


_LOGS = _log_table()


def fixed_log(values: NDArray[np.float32]) -> NDArray[np.int32]:
    """The logarithms of values from 1 to 2^48, in `LOG_UNIT`.

    >>> (fixed_log(np.array([1, 10], np.float32)) / LOG_UNIT).round(3).tolist()
    [0.0, 2.303]
    """
    return _LOGS.take(values.view(np.int32) >> _DROPPED_BITS, mode="clip")


def exp(x: float) -> float:
    """e^x for x <= 0, to six digits."""
    octaves, rest = divmod(max(x, -700.0) + _LN2 / 2, _LN2)
    r = rest - _LN2 / 2
    return math.ldexp(
        1 + r * (1 + r / 2 * (1 + r / 3 * (1 + r / 4 * (1 + r / 5 * (1 + r / 6))))), int(octaves)
    )


def softmax(scores: list[float]) -> list[float]:
    """Scores as probabilities."""
    best = max(scores)
    odds = [1.0 if score == best else exp(score - best) for score in scores]
    total = math.fsum(odds)
    return [each / total for each in odds]
