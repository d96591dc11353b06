"""The rows of a matrix as records, and the choice between counts and measurements for its columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from stream_nb.classifier.program_batch import is_missing
from stream_nb.errors import InputError
from stream_nb.model.feature_warnings import warn_once
from stream_nb.model.features import Features
from stream_nb.model.limits import MAX_FEATURES, MAX_TOKENS
from stream_nb.model.schema import IGNORE, OTHERS, TOKEN_RULES, Rule

_MANY_COLUMNS = 100
_MOSTLY_ZERO = 0.1
"""More than that many columns, with at most this share of their cells filled, are words or one-hot codes."""
_LARGEST_COUNT = 100
"""A column with a larger value, such as a price, would drown the other counts of a bag."""
_ROWS_TO_TELL = 20
"""Fewer rows do not show that a column is mostly filled."""


class Columns:
    """Their names: those of a frame, or else x0, x1 and so on, which are made only as needed."""

    def __init__(self, count: int, names: Sequence[str] | None) -> None:
        self.count, self._names = count, names

    def __getitem__(self, position: int) -> str:
        return f"x{position}" if self._names is None else self._names[position]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(self.count))

    def __contains__(self, name: str) -> bool:
        if self._names is not None:
            return name in self._names
        return name[1:].isdecimal() and int(name[1:]) < self.count and name == self[int(name[1:])]


def schema_for_counts(matrix: Any, columns: Columns) -> dict[str, Rule]:
    """One bag for the columns of a sparse matrix that looks like word counts, and nothing for any other matrix.

    A column that is mostly filled, or has large values, stays a measurement. So do all columns of a dense
    matrix: a bag is blind to how much a row holds in all, and among flags or amounts that may be what tells.
    """
    if not sparse.issparse(matrix) or columns.count <= _MANY_COLUMNS:
        return {}
    rows, values = matrix.shape[0], matrix.data
    is_no_count = (values < 0) | ((values > 1) & (values % 1 > 0))  # Shares up to 1 are what tf-idf gives.
    filled, large, no_counts = (
        np.bincount(matrix.indices[cells], minlength=columns.count)
        for cells in (values != 0, values > _LARGEST_COUNT, is_no_count)
    )
    measured = (large > 0) | (filled > max(rows, _ROWS_TO_TELL) / 2)
    counts = int((~measured).sum())
    if (
        counts <= _MANY_COLUMNS
        or no_counts[~measured].any()
        or filled[~measured].sum() > _MOSTLY_ZERO * rows * counts
    ):
        return {}
    warn_once(
        OTHERS,
        "is one bag of a sparse matrix's columns, which look like word counts or one-hot codes. "
        'Say so with schema={"*": "multinomial"}; for flags or amounts, give {"*": "binned"}',
    )
    return {OTHERS: "multinomial", **{columns[n]: "binned" for n in np.flatnonzero(measured).tolist()}}


def matrix_records(matrix: Any, columns: Columns, schema: Mapping[str, Rule]) -> Iterator[Features]:
    """One row at a time. A sparse row gets those of its zeros that are evidence, so it says what a dense one does."""
    if not sparse.issparse(matrix):
        names = list(columns)
        for row in matrix:
            cells = zip(names, row.tolist() if matrix.dtype.kind not in "mM" else row, strict=True)
            if matrix.dtype.kind in "OmM":
                yield {name: value for name, value in cells if not is_missing(value)}
            else:
                yield {name: value for name, value in cells if value == value}
        return
    zeros = dict.fromkeys(_measured(columns, schema), matrix.dtype.type(0).item())
    for start, end in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        record = zeros.copy()
        for position, value in zip(
            matrix.indices[start:end].tolist(), matrix.data[start:end].tolist(), strict=True
        ):
            record[columns[position]] = value
            if value != value:
                del record[columns[position]]
        yield record


def vocabulary(matrix: Any, columns: Columns, schema: Mapping[str, Rule]) -> dict[str, int]:
    """The zeros that the first sparse record needs besides, if its columns are the counts of a bag.

    A word that never occurs still shares in the smoothing, in a dense matrix as in scikit-learn's own models.
    """
    if not sparse.issparse(matrix) or schema.get(OTHERS) not in TOKEN_RULES or columns.count > MAX_TOKENS:
        return {}
    return {name: 0 for name in columns if name not in schema}


def _measured(columns: Columns, schema: Mapping[str, Rule]) -> list[str]:
    if schema.get(OTHERS) in (IGNORE, *TOKEN_RULES):
        return [name for name, rule in schema.items() if name in columns and rule != IGNORE]
    if columns.count > MAX_FEATURES + len(schema):
        raise InputError(
            f"the matrix has more than {MAX_FEATURES:,} columns of measurements; if they are counts, "
            'none may be negative, and the schema must be {"*": "multinomial"}',
            "limit",
        )
    return list(columns)
