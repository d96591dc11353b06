"""What each of a user's latest labels changed, so that it can be undone."""

from collections.abc import Iterable, Iterator

import msgspec
import xxhash

_OVERHEAD = 48  # Bytes that Python needs to keep one entry, besides its content.


class Said(msgspec.Struct, array_like=True, frozen=True, gc=False):
    label: str | None = None
    """None if there is no label, or if it was withdrawn."""
    by_person: bool = False
    in_burst: bool = False
    """The user was held altogether, so this label does not even overrule a machine's."""


class Step(msgspec.Struct, array_like=True, gc=False):
    """One label of one user, and what was there before it."""

    time: float
    message: int
    counted: Said
    held: Said
    memos: list[bytes]
    """The user's memos that it removed."""
    features: bytes | None
    """None if undoing it needs none. That is so for most mail, which the model knew and did not count."""
    for_release: bytes | None = None
    """The features of a held label, if only a release needs them. They are the first to go for lack of room."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Step).decode


class Journal(msgspec.Struct, array_like=True, gc=False):
    steps: list[bytes] = []
    """Encoded, and the oldest first."""
    size: int = 0
    checksum: int = 0
    lost: int = 0
    """How many steps were dropped for lack of room."""
    lost_until: float = 0.0
    """The time of the latest of those."""

    def __iter__(self) -> Iterator[Step]:
        return map(_decode, self.steps)

    def append(self, step: Step) -> None:
        self.steps.append(_encode(step))
        self._note(self.steps[-1], 1)

    def replace(self, steps: Iterable[Step]) -> None:
        self.steps, self.size, self.checksum = [], 0, 0
        for step in steps:
            self.append(step)

    def trim(self, room: int) -> None:
        """Drop features that are kept for a release, and then steps, the oldest first, until `room` is enough."""
        for at, packed in enumerate(self.steps):
            if self.size <= room:
                break
            if (step := _decode(packed)).for_release:
                self._note(packed, -1)
                self.steps[at] = _encode(msgspec.structs.replace(step, for_release=None))
                self._note(self.steps[at], 1)
        dropped = 0
        while self.size > room:
            self.lost_until = max(self.lost_until, _decode(self.steps[dropped]).time)
            self._note(self.steps[dropped], -1)
            dropped += 1
        del self.steps[:dropped]
        self.lost += dropped

    def _note(self, packed: bytes, sign: int) -> None:
        self.size += sign * (len(packed) + _OVERHEAD)
        self.checksum = (self.checksum + sign * xxhash.xxh3_64_intdigest(packed)) % 2**64


def fair_share(sizes: list[int], room: int) -> int:
    """The most that each may keep so that all fit. Only the largest lose anything.

    >>> fair_share([1, 2, 90], 10)
    7
    """
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)
