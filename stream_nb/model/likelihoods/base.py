"""What every likelihood offers: it keeps one statistic for each class, and supplies log terms."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import msgspec

IMPOSSIBLE = -1e4
"""Stands for log 0. It gives probability 0, yet leaves a verdict when every class is ruled out."""


class Statistic(Protocol):
    def merge(self, other: Self) -> None: ...
    def fade(self, factor: float) -> None: ...


S = TypeVar("S", bound=Statistic)
V = TypeVar("V")


class Likelihood(msgspec.Struct, Generic[S, V], kw_only=True, dict=True):
    """P(value | class) for one feature, with statistics of type S and parsed values of type V.

    The fields are the state: they are saved and checksummed as they stand. Every worker must reach the
    same bits, so only the four basic operations and `sqrt` may feed them. Other attributes are caches,
    built by `__post_init__`. Classes are known by their position.
    """

    kind: ClassVar[str]
    """Its name in a schema and in a model file."""

    alpha: float = 1.0
    river: bool = False
    """Whether to follow river's conventions."""
    records: int = 0
    """How many of the learned records had this feature."""
    stats: list[S] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        """Rebuild the caches."""

    def empty(self) -> S:
        """The statistic of a class that has seen nothing."""
        raise NotImplementedError

    def parse(self, value: object) -> V:
        """Check a value and convert it, or raise InputError. Nothing after this step may fail."""
        raise NotImplementedError

    def log_terms(self, value: V) -> Sequence[float]:
        """log P(value | class) for each class: finite, and up to a constant that all classes share."""
        raise NotImplementedError

    def update(self, value: V, c: int) -> None:
        raise NotImplementedError

    def revert(self, value: V, c: int, weight: float) -> None:
        """Take out a value whose weight has faded from 1 to `weight`."""
        raise NotImplementedError

    def describe(self, c: int) -> dict[str, Any]:
        raise NotImplementedError

    def merge(self, other: Self, positions: Sequence[int]) -> None:
        """Add another's statistics. Its class i is this one's class `positions[i]`."""
        for c, stat in zip(positions, other.stats, strict=True):
            self.stats[c].merge(stat)
        self.__post_init__()

    def fade(self, factor: float) -> None:
        for stat in self.stats:
            stat.fade(factor)
        self.__post_init__()

    def blank(self) -> Self:
        """One like this that has seen nothing."""
        return type(self)(alpha=self.alpha, river=self.river)

    def add_classes(self, number: int) -> None:
        self.stats += [self.empty() for _ in range(number)]
        self.__post_init__()

    def remove_class(self, c: int) -> None:
        del self.stats[c]
        self.__post_init__()

    def evidence(self, name: str, value: V) -> Iterable[tuple[str, Sequence[float]]]:
        """The log terms, split into parts that a person can read."""
        return [(name, self.log_terms(value))]

    def chosen(self) -> str:
        """What it models the feature as at present."""
        return self.kind


def log_ratio(numerator: float, denominator: float) -> float:
    return math.log(numerator) - math.log(denominator) if numerator > 0 else IMPOSSIBLE
