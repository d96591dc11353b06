"""How much each field is trusted, and each class's bias. Both follow the log loss, by AdaGrad."""

import math
import operator

import msgspec
import numpy as np

from stream_nb.model.hashed.evidence import Floats
from stream_nb.model.hashed.portable import ordered_sum
from stream_nb.model.hashed.tokens import FIELDS, Field

# About where they settle on mail. Fields that repeat the words of another start low.
_FIRST_WEIGHTS = {
    Field.SUBJECT: 0.55,
    Field.SENDER: 0.4,
    Field.RECEIVED: 1.0,
    Field.HEADERS: 0.8,
    Field.WORDS: 1.8,
    Field.PAIRS: 1.1,
    Field.MARKUP: 1.0,
    Field.SPELLING: 0.55,
    Field.OPENING: 0.4,
    Field.SHAPES: 0.8,
    Field.SIZE: 0.8,
    Field.HEADER_SPELLING: 1.2,
}
# A step is at most this part of the weight, which so stays positive. A third of this is a little better
# on clean labels, but takes too long to lower its confidence when some labels are wrong.
_WEIGHT_RATE = 0.45
_LEAST_WEIGHT, _MOST_WEIGHT = 0.02, 100.0  # From within these a weight can come back.
_MAX_SLOPE = 4.0  # So that one wrong label cannot discredit a field.
_BIAS_RATE = 0.6
# Where the sums of squared slopes start, so that the first few mails take small steps.
_FIRST_FIELD_SQUARES, _FIRST_BIAS_SQUARES = 1.5, 11.0
_MEMORY = 2000  # Those sums fade over this many errors, so that an old model still adapts.
_SETTLED = 1e-3  # A smaller error has no slope worth the time.


class Step(msgspec.Struct, array_like=True):
    """A change of the weights: a factor for each field's weight, and a difference for all the rest."""

    fields: list[float]
    field_squares: list[float]
    biases: list[float]
    bias_squares: list[float]

    def fits(self, classes: int) -> bool:
        return (
            len(self.fields) == len(self.field_squares) == FIELDS
            and len(self.biases) == len(self.bias_squares) <= classes
            and min(self.fields) > 0
        )

    def remove_class(self, c: int) -> None:
        """A class that came after the step has no place in it."""
        del self.biases[c : c + 1], self.bias_squares[c : c + 1]

    def pour_class(self, c: int, into: int, share: float) -> None:
        for changes in self.biases, self.bias_squares:
            changes += [0.0] * (max(c, into) + 1 - len(changes))
            _blend(changes, c, into, share)


class Weights(msgspec.Struct, array_like=True):
    """These few numbers are not counts. To revert a change of them, keep its `Step`."""

    fields: list[float] = msgspec.field(default_factory=lambda: [_FIRST_WEIGHTS[field] for field in Field])
    field_squares: list[float] = msgspec.field(default_factory=lambda: [_FIRST_FIELD_SQUARES] * FIELDS)
    biases: list[float] = []
    bias_squares: list[float] = []

    def add_class(self) -> None:
        self.biases.append(0.0)
        self.bias_squares.append(_FIRST_BIAS_SQUARES)

    def remove_class(self, c: int) -> None:
        del self.biases[c], self.bias_squares[c]

    def pour_class(self, c: int, into: int, share: float) -> None:
        """`share` is the part that class c has in the merged one."""
        _blend(self.biases, c, into, share)
        _blend(self.bias_squares, c, into, share)

    def fits(self, classes: int) -> bool:
        """Whether these could be the weights of a model with that many classes."""
        positive = [*self.fields, *self.field_squares, *self.bias_squares]
        return (
            len(self.fields) == len(self.field_squares) == FIELDS
            and len(self.biases) == len(self.bias_squares) == classes
            and all(abs(value) < 1e12 for value in positive + self.biases)
            and min(positive) > 0
        )

    def scores(self, lags: Floats) -> list[list[float]]:
        """By mail and class, from lags by class, mail and field."""
        scores: list[list[float]] = (ordered_sum(lags * self.fields).T + self.biases).tolist()
        return scores

    def update(self, lags: Floats, probabilities: list[float], c: int) -> None:
        """One step toward class c, from one mail's lags by class and field."""
        errors = [-p for p in probabilities]
        errors[c] += 1
        if errors[c] < _SETTLED:
            return
        kept = 1 - errors[c] / _MEMORY
        slopes = ordered_sum(lags.T * np.array(errors)).clip(-_MAX_SLOPE, _MAX_SLOPE).tolist()
        for f, slope in enumerate(slopes):
            self.field_squares[f] = squares = max(
                _FIRST_FIELD_SQUARES, self.field_squares[f] * kept + slope * slope
            )
            weight = self.fields[f] * (1 + _WEIGHT_RATE * slope / math.sqrt(squares))
            self.fields[f] = min(max(weight, _LEAST_WEIGHT), _MOST_WEIGHT)
        for k, error in enumerate(errors):
            self.bias_squares[k] = squares = max(
                _FIRST_BIAS_SQUARES, self.bias_squares[k] * kept + error * error
            )
            self.biases[k] += _BIAS_RATE * error / math.sqrt(squares)

    def copy(self) -> "Weights":
        return Weights(self.fields[:], self.field_squares[:], self.biases[:], self.bias_squares[:])

    def step_since(self, before: "Weights") -> Step | None:
        if self == before:
            return None
        return Step(
            list(map(operator.truediv, self.fields, before.fields)),
            list(map(operator.sub, self.field_squares, before.field_squares)),
            list(map(operator.sub, self.biases, before.biases)),
            list(map(operator.sub, self.bias_squares, before.bias_squares)),
        )

    def revert(self, step: Step) -> None:
        """Take back one step, and leave those that came after it."""
        for f in range(FIELDS):
            self.fields[f] = min(max(self.fields[f] / step.fields[f], _LEAST_WEIGHT), _MOST_WEIGHT)
            self.field_squares[f] = max(_FIRST_FIELD_SQUARES, self.field_squares[f] - step.field_squares[f])
        for k in range(len(step.biases)):
            self.biases[k] -= step.biases[k]
            self.bias_squares[k] = max(_FIRST_BIAS_SQUARES, self.bias_squares[k] - step.bias_squares[k])

    def merge(self, other: "Weights", positions: list[int], share: float) -> None:
        """Take `share` of the other's values and the rest of one's own."""
        for f in range(FIELDS):
            self.fields[f] += share * (other.fields[f] - self.fields[f])
            self.field_squares[f] = max(self.field_squares[f], other.field_squares[f])
        self.biases = [bias * (1 - share) for bias in self.biases]
        for bias, c in zip(other.biases, positions, strict=True):
            self.biases[c] += share * bias


def _blend(values: list[float], c: int, into: int, share: float) -> None:
    values[into] += share * (values[c] - values[into])
