"""What every likelihood offers: it keeps one statistic for each class, and supplies log terms."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.model.counts import Counts

Floats = NDArray[np.float64]

IMPOSSIBLE = -1e4
"""Stands for log 0. It gives probability 0, yet leaves a verdict when every class is ruled out."""


class Statistic(Protocol):
    def merge(self, other: Self) -> None: ...
    def fade(self, factor: float) -> None: ...


S = TypeVar("S", bound=Statistic)
V = TypeVar("V")


class Likelihood(msgspec.Struct, Generic[S, V], kw_only=True, dict=True):
    """P(value | class) for one feature, with statistics of type S and parsed values of type V.

    The fields are the state: they are saved as they stand, and checksummed. Every worker must reach the
    same bits, so only the four basic operations and `sqrt` may feed them. Other attributes are caches,
    built by `refresh`. Classes are known by their position.
    """

    kind: ClassVar[str]
    """Its name in a schema and in a model file."""

    alpha: float = 1.0
    river: bool = False
    """Whether to follow river's conventions."""
    edition: int = 1
    """The model's, whose rules it follows."""
    records: int = 0
    """How many of the learned records had this feature."""
    stats: list[S] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        """Rebuild what is derived from `stats`, after they have changed all at once."""

    def parts(self) -> Sequence["Likelihood[Any, Any]"]:
        """The likelihoods among its fields, which have the same classes and fade and merge with it."""
        return ()

    def follow(self, edition: int) -> None:
        """Take on the rules of the model's edition, on joining the model and at an upgrade."""
        self.edition = edition
        for part in self.parts():
            part.follow(edition)

    def empty(self) -> S:
        """The statistic of a class that has seen nothing."""
        raise NotImplementedError

    def parse(self, value: object) -> V:
        """Check a value and convert it, or raise InputError. Nothing after this step may fail."""
        raise NotImplementedError

    def log_terms(self, value: V) -> Sequence[float]:
        """log P(value | class) for each class: finite, and up to a constant that all classes share."""
        raise NotImplementedError

    def log_terms_many(self, values: Sequence[V]) -> Floats:
        """`log_terms` by value and class. Override it only to apply the same formula to a whole column."""
        return np.array([self.log_terms(value) for value in values])

    def update(self, value: V, c: int, weight: float) -> None:
        """Count a value `weight` times."""
        raise NotImplementedError

    def portions(self, weight: float, c: int) -> Iterable[float]:
        """A weight in the parts that `update` must get in turn, to do what repeating the value would."""
        return (weight,)

    def revert(self, value: V, c: int, weight: float) -> None:
        """Take out a value. `weight` is what fading has left of the one that it was counted with."""
        raise NotImplementedError

    def describe(self, c: int) -> dict[str, Any]:
        raise NotImplementedError

    def merge(self, other: Self, positions: Sequence[int]) -> None:
        """Add another's statistics. Its class i is this one's class `positions[i]`."""
        for c, stat in zip(positions, other.stats, strict=True):
            self.stats[c].merge(stat)
        for own, theirs in zip(self.parts(), other.parts(), strict=True):
            own.merge(theirs, positions)
        self.refresh()

    def fade(self, factor: float) -> None:
        for stat in self.stats:
            stat.fade(factor)
        for part in self.parts():
            part.fade(factor)
        self.refresh()

    def add_classes(self, number: int) -> None:
        self.stats += [self.empty() for _ in range(number)]
        for part in self.parts():
            part.add_classes(number)
        self.refresh()

    def remove_class(self, c: int) -> None:
        del self.stats[c]
        for part in self.parts():
            part.remove_class(c)
        self.refresh()

    def pour_class(self, c: int, into: int) -> None:
        """Add one class's statistics to another's. `remove_class` must follow."""
        self.stats[into].merge(self.stats[c])
        for part in self.parts():
            part.pour_class(c, into)

    def discard_class(self, c: int) -> None:
        """Take a class's records out of what all classes share. `remove_class` must follow."""
        for part in self.parts():
            part.discard_class(c)

    def evidence(self, name: str, value: V) -> Iterable[tuple[str, Sequence[float]]]:
        """The log terms, split into parts that a person can read."""
        return [(name, self.log_terms(value))]

    def chosen(self) -> str:
        """What it models the feature as at present."""
        return self.kind

    def outline(self) -> list[Any]:
        """The fields for a checksum, which is taken every few seconds: `Counts` are cut to their outline."""
        # The settings tell the edition, and the checksums of the first were taken without it.
        return [_outline(getattr(self, name)) for name in self.__struct_fields__ if name != "edition"]


def _outline(field: object) -> object:
    if isinstance(field, list) and field and isinstance(field[0], Counts):
        return [counts.outline() for counts in field]
    return field.outline() if isinstance(field, Counts | Likelihood) else field


def log_ratio(numerator: float, denominator: float) -> float:
    return math.log(numerator) - math.log(denominator) if numerator > 0 else IMPOSSIBLE
