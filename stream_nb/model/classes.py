"""The classes of a model: their labels, in order of appearance, and their prior."""

import math

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.counts import ROUNDING
from stream_nb.model.limits import MAX_LABEL_LENGTH
from stream_nb.model.values import as_category, as_text, plain


def as_label(label: object) -> str:
    """A label as the model and the wire spell it.

    >>> as_label(1), as_label(True)
    ('1', 'true')
    """
    if not isinstance(label, str):
        try:
            return as_category(plain(label))
        except InputError:
            raise InputError("a label must be a string, a number or a bool", "bad-label") from None
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"the label is longer than {MAX_LABEL_LENGTH} characters", "bad-label")
    if not (label.strip() and label.isprintable()):
        raise InputError("the label is empty or holds a character that cannot be printed", "bad-label")
    return as_text(label)


class Classes(msgspec.Struct):
    """Three parallel lists. A class exists while it has a message."""

    labels: list[str] = msgspec.field(default_factory=list)
    messages: list[int] = msgspec.field(default_factory=list)
    weights: list[float] = msgspec.field(default_factory=list)
    """The messages, faded."""

    def add(self, label: str) -> None:
        self.labels.append(label)
        self.messages.append(0)
        self.weights.append(0.0)

    def remove(self, c: int) -> None:
        del self.labels[c], self.messages[c], self.weights[c]

    def update(self, c: int, messages: int = 1, weight: float = 1.0) -> None:
        self.messages[c] += messages
        self.weights[c] += weight

    def revert(self, c: int, weight: float) -> None:
        self.messages[c] -= 1
        self.weights[c] = max(self.weights[c] - weight, 0.0)

    def fade(self, factor: float) -> None:
        self.weights = [weight * factor for weight in self.weights]

    def log_prior(self) -> list[float]:
        """Up to a constant. A class that has faded away stays possible."""
        return [math.log(weight if weight > ROUNDING else ROUNDING) for weight in self.weights]
