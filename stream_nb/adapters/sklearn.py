"""`NaiveBayes` as a scikit-learn classifier with `partial_fit`."""

import os
import time as clock
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from stream_nb.adapters.matrices import Columns, matrix_records, schema_for_counts, vocabulary
from stream_nb.classifier.naive_bayes import Label, NaiveBayes
from stream_nb.classifier.program_batch import is_frame, one_for_each, records_of
from stream_nb.errors import InputError
from stream_nb.model.features import Features
from stream_nb.model.schema import OTHERS
from stream_nb.model.settings import Settings

_BATCH = 256
"""Rows that are scored together, and all that a sparse matrix has as records at one time."""
_ROWS_TO_REFRESH = 20
"""After fewer, cutting the bins anew would cost much more than the learning did."""


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes an array, a sparse matrix, or a frame with columns of any kind. NaN is a missing value.

    The parameters are those of `NaiveBayes`, and `model_` is the one that it wraps. A schema names the
    columns as the data frame does, or else as x0, x1, ...

    >>> NaiveBayesClassifier().fit([[1.0], [1.2], [5.0], [5.2]], [0, 0, 1, 1]).predict([[4.0]]).tolist()
    [1]
    """

    classes_: NDArray[Any]

    # What a pickle of the first release lacks.
    labels: Iterable[Label] | None = None
    half_life: float | timedelta | None = None
    ledger_size: int | None = None
    _numbers_only = True

    def __init__(
        self,
        preset: str = "auto",
        alpha: float | None = None,
        schema: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        labels: Iterable[Label] | None = None,
        half_life: float | timedelta | None = None,
        ledger_size: int | None = None,
    ) -> None:
        self.preset = preset
        self.alpha = alpha
        self.schema = schema
        self.labels = labels
        self.half_life = half_life
        self.ledger_size = ledger_size

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """`times` drive the half-life, as in `NaiveBayes.learn_many`."""
        self._learn(X, y, None, _as_counts(sample_weight), times, anew=True)
        self.model_._model.evidence.refresh()  # so that the order of the rows does not matter
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """`classes` is optional: a class that appears later gets its column then."""
        if (
            self._learn(X, y, classes, sample_weight, times, anew=not hasattr(self, "model_"))
            >= _ROWS_TO_REFRESH
        ):
            self.model_._model.evidence.refresh()
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        table, _ = self._table(X, anew=False)
        records, labels, rows = self._records(table), self.classes_.tolist(), []
        while batch := list(islice(records, _BATCH)):
            rows += [
                [row.get(label, 0.0) for label in labels] for row in self.model_.predict_proba_many(batch)
            ]
        return np.array(rows)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _learn(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        times: ArrayLike | None,
        anew: bool,
    ) -> int:
        """Returns the number of rows."""
        table, numbers_only = self._table(X, anew)
        if y is None:
            raise InputError("fitting requires y to be passed, but the target y is None", "bad-label")
        labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        rows = range(table.shape[0])
        check_classification_targets(labels)
        ys = one_for_each(labels.tolist(), rows, "labels")
        weights = one_for_each(_weights(sample_weight, anew), rows, "weights")
        moments = one_for_each(clock.time() if times is None else times, rows, "times")
        if classes is not None and not np.isin(labels, classes).all():
            raise InputError("y holds a label that is not in classes", "bad-label")
        present = labels if classes is None else classes
        self.classes_ = unique_labels(present) if anew else unique_labels(present, self.classes_)
        self._numbers_only = numbers_only
        if anew:
            self.model_ = self._new_model(table)
        model = self.model_._model
        is_first = not model.learned
        zeros = vocabulary(table, self._columns(), model.settings.schema) if is_first else {}
        for row, x, label, weight, time in zip(rows, self._records(table), ys, weights, moments, strict=True):
            try:
                self.model_.learn_one({**zeros, **x} if zeros and weight else x, label, weight, time=time)
            except InputError as error:
                raise InputError(f"record {row}: {error}", error.code) from None
            zeros = {} if weight else zeros
        return len(rows)

    def _new_model(self, table: Any) -> NaiveBayes:
        options = {
            name: getattr(self, name) for name in ("alpha", "schema", "labels", "half_life", "ledger_size")
        }
        settings = Settings.create(preset=self.preset, schema=self.schema)
        if self._numbers_only and settings.traits.adaptive_likelihoods and OTHERS not in settings.schema:
            options["schema"] = schema_for_counts(table, self._columns()) | settings.schema
        return NaiveBayes(self.preset, **options)

    def _table(self, X: Any, anew: bool) -> tuple[Any, bool]:
        """The checked input, and whether it and all before it are only numbers."""
        if (anew or self._numbers_only or sparse.issparse(X)) and _is_numbers(X):
            table = validate_data(self, X, reset=anew, accept_sparse="csr", ensure_all_finite="allow-nan")
            if sparse.issparse(table) and not table.has_canonical_format:
                table = table.copy()
                table.sum_duplicates()
            return table, anew or self._numbers_only
        if is_frame(X) and not X.empty:
            validate_data(self, X, reset=anew, skip_check_array=True)
            return X.set_axis(list(self._columns()), axis="columns"), False
        kind = (
            None if isinstance(X, np.ndarray) else object
        )  # numpy would make text of the numbers beside text
        return validate_data(self, X, reset=anew, dtype=kind, ensure_all_finite=False), False

    def _columns(self) -> Columns:
        return Columns(self.n_features_in_, getattr(self, "feature_names_in_", None))

    def _records(self, table: Any) -> Iterator[Features]:
        model = self.model_._model
        if is_frame(table):
            return iter(records_of(model, table))
        return matrix_records(table, self._columns(), model.settings.schema)


def _is_numbers(X: Any) -> bool:
    """Whether scikit-learn can make a matrix of numbers of it, without turning categories or dates into such."""
    if sparse.issparse(X):
        return True
    if is_frame(X):
        others = [kind.kind not in "biufc" for kind in X.dtypes]
        X = X.loc[:, others]
        if any(kind.name not in ("object", "str", "string") for kind in X.dtypes):
            return False
        X = X.astype(object)
    array = np.asarray(X)
    if array.dtype.kind != "O":
        return array.dtype.kind in "biufc"
    try:
        array.astype(float)
    except (TypeError, ValueError):
        return False
    return True


def _as_counts(sample_weight: ArrayLike | None) -> ArrayLike | None:
    """Weights that sum to 1, as boosting gives them, would make all the rows count as a single one."""
    if sample_weight is None:
        return None
    given = np.asarray(sample_weight, dtype=float)
    return given * np.count_nonzero(given) if np.isclose(given.sum(), 1) else given


def _weights(sample_weight: ArrayLike | None, anew: bool) -> list[float] | float:
    if sample_weight is None:
        return 1.0
    given = np.asarray(sample_weight, dtype=float)
    if given.ndim > 1 or not (np.isfinite(given) & (given >= 0)).all():
        raise InputError("sample_weight must have one number, 0 or above, for each row", "bad-record")
    if anew and not given.any():
        raise InputError("every sample weight is zero, so there is nothing to learn", "bad-record")
    weights: list[float] | float = given.tolist()
    return weights
