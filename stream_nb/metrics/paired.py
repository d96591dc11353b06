"""Whether two classifiers' errors on the same messages differ by more than chance."""

import math
from statistics import NormalDist

LEVEL = 0.05
"""Equally good classifiers are called different at most this often."""
LEAST_TO_TELL = math.ceil(math.log2(2 / LEVEL))
"""With fewer messages that only one got wrong, no split of them is unlikely enough."""


def mcnemar(only_a: int, only_b: int) -> float:
    """The two-sided p-value of McNemar's exact test, from the messages that only A and only B got wrong.

    If both are equally good, each such message is a toss of a fair coin.

    >>> round(mcnemar(6, 0), 5), mcnemar(3, 3)
    (0.03125, 1.0)
    """
    tosses, fewer = only_a + only_b, min(only_a, only_b)
    if abs(only_a - only_b) <= 1:
        return 1.0
    log_all = math.lgamma(tosses + 1) - tosses * math.log(2)
    tail = (math.exp(log_all - math.lgamma(k + 1) - math.lgamma(tosses - k + 1)) for k in range(fewer + 1))
    return min(1.0, 2 * math.fsum(tail))


def difference_interval(only_a: int, only_b: int, messages: int) -> tuple[float, float]:
    """A 95 % interval for B's error rate less A's: Wald's, with one message added to each kind (Bonett and Price).

    The exact test is a little stricter, so the interval is stretched to 0 wherever the test finds no difference.

    >>> [round(end, 4) for end in difference_interval(30, 10, 1000)]
    [-0.0326, -0.0073]
    """
    a, b = (only_a + 1) / (messages + 2), (only_b + 1) / (messages + 2)
    margin = NormalDist().inv_cdf(1 - LEVEL / 2) * math.sqrt((a + b - (b - a) ** 2) / (messages + 2))
    low, high = max(b - a - margin, -1.0), min(b - a + margin, 1.0)
    return (low, high) if mcnemar(only_a, only_b) < LEVEL else (min(low, 0.0), max(high, 0.0))
