"""Remembers how each message was scored, so that a later label can take exactly that score back.

The model's ledger cannot serve for this: a rollback takes it back in time, while the figures go on.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import zstandard

from stream_nb.metrics.scores import Scored
from stream_nb.metrics.thresholds import Levels
from stream_nb.model.ledger import Ledger, LedgerRow

REMEMBERED_MESSAGES = 1_000_000  # as many as a model's ledger holds by default
REMEMBERED_LEVELS = 5
ROUNDS = 2**16

# A row of the ledger has three numbers of 64 bits, which hold the fields of a score instead: the numbers of the
# true and the predicted class, the loss, the round, and for each level its class in 12 bits and itself in 4.
_NUMBERS = struct.Struct("<QQq")
_FIELDS = struct.Struct(f"<IIIH{REMEMBERED_LEVELS}H")


class Booked(NamedTuple):
    scored: Scored
    levels: Levels
    """The book keeps the highest few."""
    round: int
    """Which count of thresholds the levels belong to. A new one begins when classes are merged or retired."""


class Scorebook:
    """By the code of a message's ledger key. It is kept in a `Ledger`, because that is compact and bounded."""

    def __init__(self, rows: Ledger | None = None, classes: Iterable[str | None] = (None,)) -> None:
        self._rows = Ledger(REMEMBERED_MESSAGES) if rows is None else rows
        self._classes = list(classes)
        """By number. None stands for no label, at 0, and for a class that was retired."""
        self._numbers = {label: number for number, label in enumerate(self._classes)}

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, key: int) -> bool:
        return self._rows.get(key) is not None

    def get(self, key: int) -> Booked | None:
        """None if the message is unknown, or counts in no figure at present."""
        row = self._rows.get(key)
        if row is None:
            return None
        true, predicted, loss, round, *marks = _FIELDS.unpack(_NUMBERS.pack(*row[1:4]))
        true, predicted = self._classes[true], self._classes[predicted]
        if true is None or predicted is None:
            return None
        return Booked((true, predicted, loss), {mark >> 4: mark & 15 for mark in marks if mark}, round)

    def set(self, key: int, booked: Booked | None) -> None:
        if booked is None:
            self._rows.put(LedgerRow(key))
            return
        (true, predicted, loss), levels, round = booked
        highest = sorted(levels, key=levels.__getitem__, reverse=True)[:REMEMBERED_LEVELS]
        marks = [number << 4 | levels[number] for number in highest]
        marks += [0] * (REMEMBERED_LEVELS - len(marks))
        fields = _FIELDS.pack(self._number(true), self._number(predicted), loss, round, *marks)
        self._rows.put(LedgerRow(key, *_NUMBERS.unpack(fields)))

    def rename(self, old: str, new: str | None) -> None:
        """None takes out the messages that have the class as their label or as their verdict."""
        self._classes = [new if label == old else label for label in self._classes]
        self._numbers = {label: number for number, label in enumerate(self._classes)}

    def dump(self) -> tuple[list[bytes], list[str | None]]:
        return [zstandard.compress(piece, level=1) for piece in self._rows.dump()], self._classes

    @classmethod
    def load(cls, pieces: list[bytes], classes: list[str | None]) -> "Scorebook":
        return cls(Ledger.load(REMEMBERED_MESSAGES, map(zstandard.decompress, pieces)), classes)

    def _number(self, label: str) -> int:
        if label not in self._numbers:
            self._numbers[label] = len(self._classes)
            self._classes.append(label)
        return self._numbers[label]
