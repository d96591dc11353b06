"""What a record may unfold into. With a schema's help, a few bytes can stand for millions of values."""

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING

MAX_VALUES = 250_000
_FREE_VALUES = 5_000
_VALUES_PER_BYTE = 4
_NAME_CHARACTERS_PER_VALUE = 64


class Budget:
    """The values that one record may still have. A small record gets few, so that many cannot stall a batch."""

    __slots__ = ("_allowed", "_left")

    def __init__(self, record_bytes: int) -> None:
        self._allowed = self._left = min(MAX_VALUES, _FREE_VALUES + _VALUES_PER_BYTE * record_bytes)

    def spend(self, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise InputError(f"the record unfolds into more than {self._allowed:,} values", "limit")


def cost_of_name(name: str) -> int:
    """A field's name or an enum's symbol is written out each time, so a long one counts as several values."""
    return 1 + len(name) // _NAME_CHARACTERS_PER_VALUE


def too_deep() -> InputError:
    return InputError(f"the record is nested more than {MAX_NESTING} deep", "limit")
