"""Decides whether a table's column holds numbers or text, and reads its cells."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from stream_nb.files.numbers import readings
from stream_nb.model.values import NO_VALUE

Cell = float | str | None
Reader = Callable[[str], Cell]
"""Reads one stripped cell. None is a missing value; ValueError says what is wrong with a bad one."""

MISSING = frozenset({"", "NA", "#N/A"})
"""Missing in any column: as R and as a spreadsheet write it. "None" or "n/a" may well be a category."""

WORD_SHARE = 0.1  # Among numbers, a smaller share of words is taken for mistakes.
FEW = 10  # Up to this many distinct numbers may be codes, as in 2, 3, 4, 5more. More are measurements.
MAX_QUOTED = 40  # How much of a cell a message shows.
_REMEDY = "mend it, or train with --text COLUMN if it is no mistake"

log = logging.getLogger(__name__)


def column_reader(sample: Sequence[str], marks: str, expected: type | None, where: str) -> Reader:
    """How to read a column: as the `expected` type if there is one, and else as its first cells suggest."""
    if expected in (str, datetime):
        return _read_text
    cells = Counter(cell for cell in sample if cell.lower() not in NO_VALUE)
    if not cells and expected is None:
        return _FirstCellDecides(marks, where)
    units = {cell: unit for cell in cells for _, unit in readings(cell, marks)}
    words = Counter({cell: count for cell, count in cells.items() if cell not in units})
    if expected is None and _is_text(cells, words, set(units.values())):
        if 0 < 2 * words.total() <= cells.total():
            log.info(
                "%s is read as text, since it holds %r among its numbers", where, min(words)[:MAX_QUOTED]
            )
        return _read_text
    return _number_reader(marks, max(sorted(set(units.values())), key=list(units.values()).count, default=""))


def type_read(reader: Reader) -> type | None:
    """What a reader gives, if that is settled."""
    return str if reader is _read_text else None if isinstance(reader, _FirstCellDecides) else float


def _is_text(cells: Counter[str], words: Counter[str], units: set[str]) -> bool:
    if len(units - {""}) > 2:  # As in "12 Elm", "7 Oak", "3 Ash": these are no units.
        return True
    if len(cells) - len(words) > FEW >= len(words):  # Measurements, among which a word like "unknown" recurs.
        return False
    share = words.total() / cells.total()
    return share >= 0.5 or (share >= WORD_SHARE and words.total() > 1)


def _read_text(cell: str) -> Cell:
    if cell in MISSING:
        return None
    # A spreadsheet writes these two in capitals, whatever was typed.
    return cell.lower() if cell in ("TRUE", "FALSE", "True", "False") else cell


def _number_reader(marks: str, unit: str) -> Reader:
    def read(cell: str) -> Cell:
        try:
            value = float(cell) if (marks == "." or "." not in cell) and "_" not in cell else math.nan
        except ValueError:
            value = math.nan
        if math.isnan(value):
            if cell.lower() in NO_VALUE:
                return None
            value = _read_formatted(cell, marks, unit)
        if math.isinf(value):
            raise ValueError(f"{cell[:MAX_QUOTED]!r} is not a finite number")
        # 12 and 12.0 are one value, also in a record's digest.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    return read


def _read_formatted(cell: str, marks: str, unit: str) -> float:
    found = readings(cell, marks)
    if len(found) > 1:
        raise ValueError(f"{cell!r} reads two ways; give --decimal point or --decimal comma")
    if not found and readings(cell, ".,"):
        raise ValueError(f"{cell!r} does not have the column's decimal mark, {marks!r}")
    if not found:
        raise ValueError(f"{cell[:MAX_QUOTED]!r} is not a number; {_REMEDY}")
    value, written = found.pop()
    if written not in ("", unit):
        raise ValueError(f"{cell!r} does not have the unit of the rest of the column; {_REMEDY}")
    return value


class _FirstCellDecides:
    """Reads a column that was empty throughout the sample."""

    def __init__(self, marks: str, where: str) -> None:
        self._marks, self._where = marks, where
        self._reader: Reader | None = None

    def __call__(self, cell: str) -> Cell:
        if self._reader is None:
            if cell.lower() in NO_VALUE:
                return None
            self._reader = column_reader([cell], self._marks, None, self._where)
        return self._reader(cell)
