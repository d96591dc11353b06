"""The figures of a test-then-train run, in bounded memory."""

from array import array
from collections import Counter
from statistics import fmean
from typing import Any

import numpy as np

from stream_nb.metrics.calibration import Calibration
from stream_nb.metrics.confusion import Confusion, share
from stream_nb.metrics.ranking import log_loss, log_odds, missed_at, roc_error
from stream_nb.metrics.thresholds import Thresholds, default_positive
from stream_nb.model.decision import Prediction

MAX_SCORES = 4_000_000  # 32 MB: every score of two million messages in two classes.
CURVE_POINTS = 200  # The learning curve has up to this many.
LOST_SHARES = (0.001, 0.01)


class Evaluation:
    def __init__(self) -> None:
        self.messages = self.errors = self.unsure = self.sure_errors = 0
        self._loss = 0.0
        self._confusion, self._calibration, self._ranking = Confusion(), Calibration(), _Ranking()
        self._thresholds = Thresholds()
        self._sizes: Counter[str] = Counter()
        self._curve: list[tuple[int, int]] = []
        self._curve_step = 1

    def add(self, true: str, prediction: Prediction) -> None:
        """Score one prediction. Giving no label, as an empty model does, counts as an error."""
        label, probabilities = prediction.label, prediction.probabilities
        self.messages += 1
        self.errors += label != true
        self.unsure += prediction.unsure
        self.sure_errors += label != true and not prediction.unsure
        self._loss += log_loss(probabilities, true)
        self._ranking.add(true, probabilities)
        self._sizes[true] += 1
        if label is not None:
            self._thresholds.add(true, self._thresholds.levels(probabilities))
            self._confusion.add(true, label)
            self._calibration.add(probabilities[label], label == true)
        if self.messages % self._curve_step == 0:
            self._curve.append((self.messages, self.errors))
            if len(self._curve) == CURVE_POINTS:
                self._curve, self._curve_step = self._curve[1::2], self._curve_step * 2

    def report(self, positive: str | None = None) -> dict[str, Any]:
        """`positive` is the class to be caught: by default spam, or else the rarest."""
        confusion, classes = self._confusion, sorted(self._ranking.classes)
        positive = positive or default_positive({label: self._sizes[label] for label in classes})
        rows: dict[str, dict[str, int]] = {label: {} for label in classes}
        for true, predicted, count in confusion.cells():
            rows[true][predicted] = count
        return {
            "messages": self.messages,
            "errors": self.errors,
            "accuracy": share(self.messages - self.errors, self.messages),
            "unanswered": self.messages - confusion.total,
            "unsure": self.unsure,
            "sure_errors": self.sure_errors,
            "log_loss": share(self._loss, self.messages),
            **self._ranking.report(positive),
            "thresholds": self._thresholds.report(positive),
            "precision": {label: confusion.precision(label) for label in classes},
            "recall": {label: confusion.recall(label) for label in classes},
            "confusion": rows,
            "calibration": self._calibration.bins(),
            "learning_curve": list(dict.fromkeys([*self._curve, (self.messages, self.errors)])),
        }


class _Ranking:
    """Each class's score for each message. Past MAX_SCORES, an evenly spaced sample of the messages."""

    def __init__(self) -> None:
        self.classes: dict[str, int] = {}
        self._scores: list[array[float]] = []
        self._true = array("I")
        self._unseen = array("d")  # The score of a class that has yet to appear.
        self._messages, self._step = 0, 1

    def add(self, true: str, probabilities: dict[str, float]) -> None:
        for label in (true, *probabilities):
            if label not in self.classes:
                self.classes[label] = len(self.classes)
                self._scores.append(self._unseen[:])
        if self._messages % self._step == 0:
            self._true.append(self.classes[true])
            self._unseen.append(-np.inf if probabilities else 0.0)
            for label, scores in zip(self.classes, self._scores, strict=True):
                scores.append(log_odds(probabilities, label))
            if len(self._true) * len(self.classes) > MAX_SCORES:
                self._thin()
        self._messages += 1

    def _thin(self) -> None:
        del self._true[1::2]
        for column in (self._unseen, *self._scores):
            del column[1::2]
        self._step *= 2

    def report(self, positive: str | None) -> dict[str, Any]:
        true = np.asarray(self._true)
        sides = {label: (self._scores[at], true == at) for label, at in self.classes.items()}
        errors = [error for side in sides.values() if (error := roc_error(*side)) is not None]
        missed = (
            {f"{100 * lost:g}": missed_at(*sides[positive], lost) for lost in LOST_SHARES}
            if positive in sides
            else {}
        )
        return {
            "roc_error_percent": 100 * fmean(errors) if errors else None,
            "positive": positive,
            "missed_percent": {lost: None if part is None else 100 * part for lost, part in missed.items()},
        }
