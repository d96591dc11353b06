"""Running counts by key. Whole counts are exact in a float, so reverting them is exact too."""

import math
from typing import Generic, TypeVar

import msgspec
import xxhash

ROUNDING = 1e-9
"""Less than this is what rounding leaves of a faded or fractional count that was taken out."""
FORGOTTEN = 2.0**-10
"""A count that has faded below this, as one message does in ten half-lives, is dropped."""

_MODULUS = 2**61 - 1
"""A prime, so that no count multiplies a hash away."""
_GRAIN = 2**20
"""A fingerprint sees counts to this part of 1."""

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
        self.of = {key: left for key, count in self.of.items() if (left := count * factor) >= FORGOTTEN}
        self.total = math.fsum(self.of.values())

    def outline(self) -> tuple[float, ...]:
        """What a checksum takes of the counts, in constant time."""
        return len(self.of), self.total


class TokenCounts(Counts[str]):
    """Counts of strings with a running hash, which spares a checksum the walk over a vocabulary."""

    fingerprint: int = 0
    """The sum of each key's hash times its count. Fading leaves it alone."""

    def update(self, key: str, amount: float = 1.0) -> None:
        Counts.update(self, key, amount)
        self._mark(key, amount)

    def revert(self, key: str, amount: float = 1.0) -> None:
        Counts.revert(self, key, amount)
        self._mark(key, -amount)

    def outline(self) -> tuple[float, ...]:
        return *super().outline(), self.fingerprint

    def _mark(self, key: str, amount: float) -> None:
        change = xxhash.xxh3_64_intdigest(key.encode()) * int(amount * _GRAIN)
        self.fingerprint = (self.fingerprint + change) % _MODULUS
