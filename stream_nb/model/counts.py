"""Running counts by key. Whole counts are exact in a float, so reverting them is exact too."""

from typing import Generic, TypeVar

import msgspec

ROUNDING = 1e-9
"""Less than this is what rounding leaves of a faded or fractional count that was taken out."""
FORGOTTEN = 2.0**-10
"""A count that has faded below this, as one message does in ten half-lives, is dropped."""

K = TypeVar("K")


class Counts(msgspec.Struct, Generic[K], array_like=True):
    """
    >>> counts = Counts()
    >>> counts.update("free", 2)
    >>> counts.revert("free", 2)
    >>> counts == Counts()
    True
    """

    of: dict[K, float] = msgspec.field(default_factory=dict)
    """Only positive counts are kept."""
    total: float = 0.0

    def update(self, key: K, amount: float = 1.0) -> None:
        if amount:
            self.of[key] = self.of.get(key, 0.0) + amount
            self.total += amount

    def revert(self, key: K, amount: float = 1.0) -> None:
        count = self.of.get(key, 0.0)
        if count - amount > ROUNDING:
            self.of[key] = count - amount
        else:
            amount = self.of.pop(key, 0.0)
        self.total = max(self.total - amount, ROUNDING) if self.of else 0.0

    def merge(self, other: "Counts[K]") -> None:
        for key, count in other.of.items():
            self.update(key, count)

    def fade(self, factor: float) -> None:
        old, self.of, self.total = self.of, {}, 0.0
        for key, count in old.items():
            if count * factor >= FORGOTTEN:
                self.update(key, count * factor)
