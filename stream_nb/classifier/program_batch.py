"""Reads the batches that a program gives `NaiveBayes`: lists or pandas frames, with a value for each record."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np

from stream_nb.errors import InputError
from stream_nb.model.feature_warnings import warn_once
from stream_nb.model.features import Features
from stream_nb.model.model import Model
from stream_nb.model.python_values import builtin
from stream_nb.model.schema import OTHERS, TOKEN_RULES
from stream_nb.model.values import is_number, plain


def is_frame(xs: object) -> bool:
    """Told by its attributes, since pandas need not be installed."""
    return hasattr(xs, "iloc") and hasattr(xs, "columns")


def records_of(model: Model, xs: Any) -> list[Features]:
    if type(xs) is list:
        return xs
    if is_frame(xs):
        return _rows(model, xs)
    if isinstance(xs, Mapping):
        raise InputError("a batch is a list of records; for one record use the _one form", "bad-record")
    return list(xs)


def one_for_each(values: Any, records: Sized, what: str) -> Iterable[Any]:
    """A value for each record, in their order. A single value stands for all."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return repeat(values, len(records))
    if isinstance(values, Mapping | set):
        raise InputError(f"the {what} must be a list, in the order of the records", "bad-record")
    # pandas would give times without a zone as datetimes, while numpy's are in UTC.
    listed = list(
        np.asarray(values) if getattr(getattr(values, "dtype", None), "kind", "") == "M" else values
    )
    if len(listed) != len(records):
        raise InputError(f"there are {len(records)} records but {len(listed)} {what}", "bad-record")
    return listed


def is_missing(value: object) -> bool:
    """None, or one of the ways in which a column marks a gap."""
    value = value if type(value) is float else builtin(value)
    return value is None or value != value


def unix_seconds(time: Any) -> float:
    if isinstance(time, np.datetime64) and not np.isnat(time):
        return float((time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(time, datetime) and time.tzinfo is not None:
        return time.timestamp()
    if not is_number(plain(time)):
        raise InputError("the time is not in Unix seconds, and no datetime with a zone")
    return float(time)


def _rows(model: Model, frame: Any) -> list[Features]:
    if twice := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise InputError(f"two columns are named {twice[0]!r}", "bad-record")
    kinds = dict(getattr(frame, "dtypes", {}).items())
    counts = [name for name, kind in kinds.items() if _is_sparse_count(model, name, kind)]
    dense = frame.drop(columns=counts) if counts else frame
    cells = dense.to_dict("records") or [{}] * len(frame)  # Without columns, pandas gives no rows.
    rows = [{name: value for name, value in row.items() if not is_missing(value)} for row in cells]
    for name in counts:
        column = frame[name].array
        for position, count in zip(column.sp_index.indices.tolist(), column.sp_values.tolist(), strict=True):
            if not is_missing(count):
                rows[position][name] = count
    for name in (name for name, kind in kinds.items() if kind.name == "category"):
        # Where a cell is missing, the cells have become floats, but the categories have not.
        categories = list(map(_category, frame[name].cat.categories.tolist()))
        if not kinds[name].ordered:
            _warn_of_codes(model, str(name), categories)
        for row, code in zip(rows, frame[name].cat.codes.tolist(), strict=True):
            if name in row:
                row[name] = categories[code]
    return list(rows)


def _is_sparse_count(model: Model, name: Any, kind: Any) -> bool:
    """As river's `BagOfWords` gives them. The cells that such a column does not store say nothing."""
    schema = model.settings.schema
    if schema.get(OTHERS) not in TOKEN_RULES or name in schema or not hasattr(kind, "fill_value"):
        return False
    return is_missing(kind.fill_value) or bool(kind.fill_value == 0)


def _warn_of_codes(model: Model, name: str, categories: list[object]) -> None:
    """Such a column may hold ages as well as postcodes, and models that have it as numbers must still merge."""
    is_new = name not in model.evidence.likelihoods and not model.settings.rule(name)
    if is_new and sum(map(is_number, categories)) > 2:
        warn_once(
            name,
            "is a category column of numbers, which are read by their size; "
            'if they are codes, say "categorical" for it in the schema, or make them strings',
        )


def _category(value: object) -> object:
    return str(value) if type(value).__name__ == "Interval" else value  # from `pandas.cut`
