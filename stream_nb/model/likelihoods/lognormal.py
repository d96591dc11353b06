"""Positive numbers whose logarithm is on a bell curve: sizes, prices, durations."""

import math

from stream_nb.errors import InputError
from stream_nb.model.hashed.portable import LN2
from stream_nb.model.likelihoods.gaussian import Gaussian
from stream_nb.model.values import as_number


class LogNormal(Gaussian):
    """The density's factor 1/x is the same for every class, so it is left out."""

    kind = "lognormal"

    @staticmethod
    def parse(value: object) -> float:
        number = as_number(value)
        if number <= 0:
            raise InputError("is not above 0, which a log-normal needs; `binned` takes any number")
        return portable_log(number)


def portable_log(x: float) -> float:
    """The natural logarithm by basic operations, because `math.log` differs between machines in its last bit.

    >>> abs(portable_log(10.0) - math.log(10.0)) < 1e-15
    True
    """
    fraction, exponent = math.frexp(x)
    if fraction < 0.7:
        fraction, exponent = fraction * 2, exponent - 1
    z = (fraction - 1) / (fraction + 1)  # log(fraction) = 2 (z + z³/3 + z⁵/5 + ...), and |z| < 0.18
    series = 0.0
    for power in range(21, 0, -2):
        series = series * z * z + 1 / power
    return 2 * z * series + exponent * LN2
