"""`NaiveBayes` as a river classifier, for its pipelines and its progressive validation."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from river import base

from stream_nb.classifier.naive_bayes import Label, NaiveBayes, Time
from stream_nb.classifier.program_batch import is_frame


class NaiveBayesClassifier(base.MiniBatchClassifier):
    """The parameters are those of `NaiveBayes`, and `model` is the one that it wraps.

    >>> from river import datasets, evaluate, metrics
    >>> accuracy = evaluate.progressive_val_score(datasets.Phishing(), NaiveBayesClassifier(), metrics.Accuracy())
    >>> accuracy.get() > 0.9
    True
    """

    # What a pickle of the first release lacks.
    half_life: float | timedelta | None = None
    ledger_size: int | None = None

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
        self.model = NaiveBayes(
            preset, alpha=alpha, schema=schema, labels=labels, half_life=half_life, ledger_size=ledger_size
        )

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(
        self, x: dict[Any, Any], y: Any, w: float = 1.0, *, id: str | None = None, time: Time | None = None
    ) -> None:
        self.model.learn_one(x, y, w, id=id, time=time)

    def learn_many(
        self,
        X: Any,
        y: Any,
        w: Iterable[float] | float = 1.0,
        *,
        ids: Iterable[str | None] | None = None,
        times: Iterable[Time] | Time | None = None,
    ) -> None:
        self.model.learn_many(X, y, w, ids=ids, times=times)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x)

    def predict_proba_many(self, X: Any) -> Any:
        """A pandas frame with a column for each class."""
        import pandas  # Only batches need it, as in river.

        return pandas.DataFrame(self.model.predict_proba_many(X), index=X.index if is_frame(X) else None)
