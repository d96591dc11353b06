"""Gives the values of Python, numpy and pandas the form that they would have in JSON.

A model reads that form, and it is the one that is stored. So a record means the same before and after.
"""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from stream_nb.errors import InputError

TIMES = (date, time, np.datetime64)

_AS_IN_JSON = frozenset({str, int, float, bool, type(None)})
_MISSING_TO_PANDAS = ("NAType", "NaTType")  # By name, since pandas need not be installed.
_WHOLE_DAYS = ("Y", "M", "W", "D")


def builtin(value: object) -> object:
    """A time as ISO 8601, a duration as seconds, a Decimal as a number, and NaT and NA as None.

    The items of a list are converted too, but nothing deeper.

    >>> builtin([date(2026, 12, 29), timedelta(minutes=2), Decimal("1.50"), np.datetime64("NaT")])
    ['2026-12-29', 120.0, 1.5, None]
    """
    if type(value) in _AS_IN_JSON or type(value) is dict:
        return value
    if isinstance(value, np.ndarray):
        value = (list(value) if value.ndim else value[()]) if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, list | tuple):
        return value if _AS_IN_JSON.issuperset(map(type, value)) else list(map(_scalar, value))
    return _scalar(value)


def builtin_throughout(value: Any) -> Any:
    """`builtin` at every depth."""
    if type(value) is dict and _AS_IN_JSON.issuperset(map(type, value.values())):
        return value
    value = builtin(value)
    if isinstance(value, Mapping):
        return {name: builtin_throughout(item) for name, item in value.items()}
    if isinstance(value, list) and not _AS_IN_JSON.issuperset(map(type, value)):
        return list(map(builtin_throughout, value))
    return value


def _scalar(value: Any) -> object:
    if isinstance(value, np.generic):
        value = _from_numpy(value)
    kind = type(value).__name__
    if kind in _MISSING_TO_PANDAS:
        return None
    if kind == "Period" and hasattr(value, "start_time"):
        value = value.start_time
    if isinstance(value, datetime | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return _from_decimal(value)
    return value


def _from_numpy(value: np.generic) -> object:
    """numpy's own conversion makes a bare integer of a time in nanoseconds."""
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] not in _WHOLE_DAYS:
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64) and not np.isnat(value):
        if np.datetime_data(value.dtype)[0] in ("Y", "M"):
            raise InputError("is a duration in months or years, which have no fixed length")
        return float(value / np.timedelta64(1, "s"))
    return value.tolist()


def _from_decimal(value: Decimal) -> float:
    if value.is_nan():
        return float("nan")
    is_whole = value.adjusted() < 18 and value.is_finite() and value == value.to_integral_value()
    return int(value) if is_whole else float(value)
