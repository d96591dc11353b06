"""Lessons, their outcomes, and the ledger that remembers what each message was learned as."""

import bisect
import functools
import hashlib
import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from stream_nb.model.features import Features
from stream_nb.model.people.likeness import SenderCode

Key = tuple[str, str]
"""A message's id and digest."""


class Lesson(msgspec.Struct):
    features: Features
    label: str | None
    """None withdraws the message's label."""
    key: Key | None = None
    """Without it the lesson is not ledgered, so it cannot be corrected."""
    by: Literal["person", "machine"] = "machine"
    time: float | None = None
    """Unix seconds. It matters only to a model with a half-life."""
    alias: Key | None = None
    """A second name, by which the message is found if the ledger does not have its key."""
    user: str | None = None
    """Whose label it is. Without one it is common to all, and never held."""
    sender: SenderCode | None = None
    """It matters only with a user."""
    given_at: float | None = None
    """The true time of a user's label, in Unix seconds, if that is not `time`. An undo goes by it."""
    imported: bool = False
    """A user's label that comes from whole folders at once. However surprising those are, they are no burst."""
    weight: float = 1.0
    """For how many records it counts. A mail and a user's label take only 0 and 1."""


class Outcome(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    outcome: Literal["learned", "duplicate", "corrected", "withdrawn", "overruled", "rejected", "frozen"]
    reason: str | None = None
    previous: str | None = None
    """The label that this one replaced."""
    shared: bool = False
    """Whether the shared model took it."""
    alert: str | None = None
    """Says that this label's user is held altogether from now on."""
    key: int | None = None
    """The code of the ledger row that the label is about."""


class LedgerRow(NamedTuple):
    key: int
    label: int = 0
    """The label's `label_code`."""
    mail_weight: int = 0
    """The weight with which the mail likelihood counted the mail, and so must take it out again."""
    step: int = 0
    """The fading step at which it was learned."""
    by_person: bool = False
    weight: float = 1.0
    """The lesson's."""


_ENTRY = struct.Struct("<QQQq?")
_PIECE = _ENTRY.size * 100_000
"""Bytes stored in one piece."""
_UNSORTED = 32_768
"""New keys wait in a dict until there are this many, which spreads the cost of sorting them in."""


def key_code(key: Key) -> int:
    """A cryptographic hash, because a sender chooses the id and must not be able to hit another's entry."""
    text = f"{len(key[0])}:{key[0]}{key[1]}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


@functools.lru_cache(maxsize=4096)
def label_code(label: str | None) -> int:
    return 0 if label is None else xxhash.xxh3_64_intdigest(label.encode()) | 1


def _hash(packed: bytes | bytearray, weight: float) -> int:
    """A row's part in the checksum. Its last byte is `by_person`, which is left out."""
    return xxhash.xxh3_64_intdigest(packed[:-1] if weight == 1.0 else packed[:-1] + struct.pack("<d", weight))


class Ledger:
    """The entries of the latest `size` messages, packed in a ring: 33 bytes each, and 12 for the index.

    Weights take 8 more, in an array beside the ring, once any of them is not 1.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._ring = bytearray()
        self._weights: NDArray[np.float64] | None = None
        """By slot. It may be longer than the ring."""
        self._next = 0
        """The slot that the next new key takes."""
        self._checksum = 0
        # The index may point at a slot that has been reused since, so `_find` checks the slot's key.
        self._recent: dict[int, int] = {}
        self._sorted: tuple[memoryview, memoryview] | None = None

    def __len__(self) -> int:
        return len(self._ring) // _ENTRY.size

    def __iter__(self) -> Iterator[LedgerRow]:
        """Oldest first."""
        return (self._read((self._next + i) % len(self)) for i in range(len(self)))

    @property
    def is_weighted(self) -> bool:
        return self._weights is not None

    def get(self, key: int) -> LedgerRow | None:
        slot = self._find(key)
        return None if slot is None else self._read(slot)

    def replace(self, entry: LedgerRow) -> None:
        """Change the entry of a key that is here."""
        slot = self._find(entry.key)
        assert slot is not None
        self._write(slot, entry)

    def add(self, entry: LedgerRow) -> None:
        """Enter a new key. In a full ledger it takes the place of the oldest."""
        slot, self._next = self._next, (self._next + 1) % self._size
        self._write(slot, entry)
        self._recent[entry.key] = slot
        if len(self._recent) >= _UNSORTED:
            self._sorted, self._recent = None, {}

    def put(self, entry: LedgerRow) -> None:
        """Replace the key's entry if it is here, and else add it."""
        slot = self._find(entry.key)
        if slot is None:
            self.add(entry)
        else:
            self._write(slot, entry)

    def relabel(self, old: str, new: str | None) -> list[int]:
        """Give all rows of one label another, or with None make them blank. Returns their keys."""
        if not self._ring:
            return []
        labels = np.ndarray(len(self), "<u8", self._ring, offset=8, strides=_ENTRY.size)
        code, keys = label_code(new), []
        for slot in np.flatnonzero(labels == np.uint64(label_code(old))).tolist():
            row = self._read(slot)
            self._write(slot, LedgerRow(row.key, code, *row[2:]) if code else LedgerRow(row.key))
            keys.append(row.key)
        return keys

    def checksum(self) -> bytes:
        """Covers which messages are counted as what, but not who said so."""
        return self._checksum.to_bytes(8)

    def dump(self) -> Iterator[bytes | bytearray]:
        yield struct.pack("<QQQ", len(self._ring), self._next, self._checksum)
        for start in range(0, len(self._ring), _PIECE):
            yield self._ring[start : start + _PIECE]
        if self._weights is not None:
            yield self._weights[: len(self)].astype("<f8").tobytes()

    @classmethod
    def load(cls, size: int, pieces: Iterator[bytes], is_weighted: bool = False) -> "Ledger":
        ledger = cls(size)
        length, ledger._next, ledger._checksum = struct.unpack("<QQQ", next(pieces))
        while len(ledger._ring) < length:
            ledger._ring += next(pieces)
        if is_weighted:
            ledger._weights = np.frombuffer(next(pieces), "<f8", len(ledger)).astype(np.float64)
        return ledger

    def _read(self, slot: int) -> LedgerRow:
        weight = 1.0 if self._weights is None else self._weights.item(slot)
        return LedgerRow._make((*_ENTRY.unpack_from(self._ring, slot * _ENTRY.size), weight))

    def _write(self, slot: int, entry: LedgerRow) -> None:
        place = slice(slot * _ENTRY.size, (slot + 1) * _ENTRY.size)
        packed = _ENTRY.pack(*entry[:-1])
        if (old_packed := self._ring[place]) and (old := self._read(slot)).label:
            self._checksum ^= _hash(old_packed, old.weight)
        if entry.label:
            self._checksum ^= _hash(packed, entry.weight)
        self._ring[place] = packed
        if entry.weight != 1.0 or self._weights is not None:
            self._write_weight(slot, entry.weight)

    def _write_weight(self, slot: int, weight: float) -> None:
        if self._weights is None:
            self._weights = np.ones(len(self))
        elif slot == len(self._weights):
            self._weights = np.concatenate([self._weights, np.ones(min(slot, self._size - slot))])
        self._weights[slot] = weight

    def _find(self, key: int) -> int | None:
        slot = self._recent.get(key)
        if slot is None:
            keys, slots = self._sorted or self._sort()
            position = bisect.bisect_left(keys, key)
            if position == len(keys) or keys[position] != key:
                return None
            slot = slots[position]
        return slot if self._read(slot).key == key else None

    def _sort(self) -> tuple[memoryview, memoryview]:
        """Done on first use, so that a model that only predicts never pays for it."""
        keys = np.ndarray(len(self), "<u8", self._ring, strides=_ENTRY.size).astype(np.uint64)
        slots = keys.argsort().astype(np.uint32)
        self._sorted = keys[slots].data, slots.data
        return self._sorted
