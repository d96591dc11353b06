"""The clock of a half-life. Evidence fades in small steps, so that nothing is rescaled between them."""

import math

STEPS = 8
"""In one half-life. A weight is never more than 9 % from its smooth value."""
_STEP_FACTOR = math.sqrt(math.sqrt(math.sqrt(0.5)))
"""2 ** (-1 / 8) by `sqrt`, which unlike `pow` gives the same bits everywhere."""


def step_at(time: float, half_life: float) -> int:
    return math.floor(time * STEPS / half_life)


def faded(steps: int) -> float:
    """What is left of a weight of 1.

    >>> faded(0), faded(16)
    (1.0, 0.25)
    """
    halvings, rest = divmod(steps, STEPS)
    return math.ldexp(math.prod([_STEP_FACTOR] * rest), -halvings)
