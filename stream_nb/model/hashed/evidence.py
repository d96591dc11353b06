"""From counts to what each token, and each field of a mail, says for each class.

A token seen with weight n in a class, and N in all classes, has the evidence e + 0.3 e^2 for it, where

    e = log(1 + n / (share * alpha * (1 + 0.35 N)))

and `share` is the class's part of all that was learned. An unknown token favours no class.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.hashed.portable import LN2, log_of_fractions
from stream_nb.model.hashed.table import Counts
from stream_nb.model.hashed.tokens import FIELDS, HashedTokens

Floats = NDArray[np.float64]

EVIDENCE_UNIT = 1 << 16  # Evidence is an integer in this unit, so that its sum has no order.

# The smoothing grows with N (Jelinek-Mercer), so that a common word missing from a class says little.
_GROWTH = 0.35
_EMPHASIS = 0.3  # One telling token outweighs several faint ones.
# The furthest a class can trail in one field, so that padding one field cannot outvote the others.
_MAX_LAG = 7.5

# Evidence is looked up by the leading bits of the float32 under the logarithm, to a part in a thousand.
_KEPT_BITS = 10
_DROPPED_BITS = 23 - _KEPT_BITS
_OCTAVES = 48
_LARGEST_FIELD = 1 << 16  # Tokens; more than the text that is read can give.


def _evidence_table() -> NDArray[np.int32]:
    logs = np.add.outer(np.arange(_OCTAVES) * LN2, log_of_fractions(1 << _KEPT_BITS)).ravel()
    one = 127 << _KEPT_BITS  # The leading bits of 1.0.
    table = np.zeros(one + len(logs), np.int32)
    table[one:] = np.rint((logs + _EMPHASIS * logs * logs) * EVIDENCE_UNIT)
    return table


def _factor_table() -> Floats:
    """The tokens of a field repeat one another, so its sum is divided by (tokens + 1)^0.75."""
    roots = np.sqrt(np.arange(1, _LARGEST_FIELD + 1))
    factors: Floats = 1 / (roots * np.sqrt(roots) * EVIDENCE_UNIT)
    factors[0] = 0  # `reduceat` gives an empty field the next token for its sum.
    return factors


_EVIDENCE = _evidence_table()
_FACTORS = _factor_table()


def token_evidence(counts: Counts, totals: Sequence[int], unit: float, alpha: float) -> NDArray[np.int32]:
    """By class and token. `unit` is the weight of one mail in `counts` and in the classes' `totals`."""
    whole = sum(totals) + unit * max(2, len(totals))
    scales = np.array([whole / ((total + unit) * alpha * _GROWTH) for total in totals], np.float32)
    smoothing = np.add.reduce(counts, axis=0, dtype=np.int32).astype(np.float32)
    smoothing += np.float32(unit / _GROWTH)
    ratios = counts.astype(np.float32)
    ratios /= smoothing
    ratios *= scales[:, None]
    ratios += np.float32(1)
    return _EVIDENCE.take(np.right_shift(ratios.view(np.int32), _DROPPED_BITS, dtype=np.intp), mode="clip")


def field_sums(evidence: NDArray[np.int32], mails: Sequence[HashedTokens]) -> tuple[Floats, Floats]:
    """The evidence by class, mail and field, and the factor that each field's sum was given.

    `evidence` has the mails' tokens in turn and one more column, where an empty last field can start.
    """
    bounds = np.array([mail.field_bounds() for mail in mails])
    if len(mails) > 1:
        bounds[1:] += bounds[:-1, -1].cumsum()[:, None]
    factors = _FACTORS.take(bounds[:, 1:] - bounds[:, :-1], mode="clip")
    sums = np.add.reduceat(evidence, bounds.ravel(), axis=1, dtype=np.int64)
    return sums.reshape(len(evidence), len(mails), FIELDS + 1)[..., :-1] * factors, factors


def lags(sums: Floats) -> Floats:
    """How far each class trails the best one in each field: between 0 and -`_MAX_LAG`."""
    behind: Floats = sums - np.maximum.reduce(sums, axis=0)
    behind /= 1 - behind / _MAX_LAG
    return behind
