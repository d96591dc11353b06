"""Decides which columns of a table hold numbers, and reads their cells."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

Cell = float | str | None
Reader = Callable[[str], Cell]
"""Reads one stripped cell. None is a missing value; ValueError says what is wrong with a bad one."""

MISSING = frozenset({"", "NA", "#N/A"})
"""Missing in any column: as R and as a spreadsheet write it. "None" or "n/a" may well be a category."""
_MISSING_NUMBER = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"})

# A column with this share of words or more may be meant as text; with fewer, the words are mistakes.
WORD_SHARE = 0.1
# Up to this many distinct numbers are codes ("2", "3", "5more"); more distinct words than this are names.
FEW = 10
MAX_QUOTED = 40  # How much of a bad cell an error shows.

_NUMBER = r"""
    (?P<sign>[-+]?) (?P<before>[$€£¥]?) \s? (?P<inner_sign>-?)
    (?P<digits> (?: [1-9]\d{{0,2}} (?:[{thousands}\x20'’]\d{{3}})+ | \d+ ) (?:[{mark}]\d*)? | [{mark}]\d+ )
    (?P<exponent> (?:[eE][-+]?\d+)? )
    (?P<after> \s?[%$€£¥] | \s[^\W\d]{{1,4}} | )
"""  # noqa: RUF001
_PATTERNS = {
    ".": re.compile(_NUMBER.format(mark=".", thousands=","), re.VERBOSE),
    ",": re.compile(_NUMBER.format(mark=",", thousands="."), re.VERBOSE),
}
_MAX_NUMBER_LENGTH = 64


def parse_number(cell: str, mark: str) -> tuple[float, str] | None:
    """The number in a cell whose decimal mark is `mark`, and the unit written beside it.

    >>> parse_number("1.234,5 €", ","), parse_number("(12.5)", "."), parse_number("35%", ".")
    ((1234.5, '€'), (-12.5, ''), (0.35, ''))
    """
    if len(cell) > _MAX_NUMBER_LENGTH:
        return None
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if cell[:1] + cell[-1:] == "()":
        cell = "-" + cell[1:-1]
    if not (found := _PATTERNS[mark].fullmatch(cell)):
        return None
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(mark, ".")
    sign = "-" if "-" in (found["sign"], found["inner_sign"]) else ""
    unit = found["before"] + found["after"].strip()
    if unit == "%" and not found["exponent"]:
        return float(f"{sign}{digits}e-2"), ""
    return float(sign + digits + found["exponent"]), unit


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The decimal mark that a sample of a table shows, or None if it could be either."""
    votes: Counter[tuple[bool, bool]] = Counter()
    grouped_by_comma = False
    for cell in {cell for cell in cells if "." in cell or "," in cell}:
        reads = (parse_number(cell, ".") is not None, parse_number(cell, ",") is not None)
        votes[reads] += 1
        grouped_by_comma |= all(reads) and "," in cell
    points, commas = votes[True, False], votes[False, True]
    if points or commas:
        return "," if commas > points else "."
    return "." if delimiter == "," or (delimiter != ";" and not grouped_by_comma) else None


def column_reader(sample: Sequence[str], mark: str | None, expected: type | None) -> Reader:
    """How to read a column: as the model has it if `expected` says, and else as its first cells suggest."""
    if expected is str:
        return _read_text
    cells = Counter(cell for cell in sample if cell.lower() not in _MISSING_NUMBER)
    if not cells and expected is None:
        return _FirstCellDecides(mark)
    numbers = {cell: parsed for cell in cells if (parsed := parse_number(cell, mark or "."))}
    if expected is None and _is_text(cells, {cell: unit for cell, (_, unit) in numbers.items()}):
        return _read_text
    units = Counter(unit for _, unit in numbers.values())
    return _number_reader(mark, max(units, key=units.__getitem__, default=""))


def _is_text(cells: Counter[str], units: dict[str, str]) -> bool:
    if len(set(units.values())) > FEW:  # "12 Elm", "7 Oak": the words after the numbers are no unit.
        return True
    words = [count for cell, count in cells.items() if cell not in units]
    share = sum(words) / cells.total()
    if share >= 0.5:
        return True
    return share >= WORD_SHARE and sum(words) > 1 and (len(units) <= FEW or len(words) > FEW)


def _read_text(cell: str) -> Cell:
    if cell in MISSING:
        return None
    # A spreadsheet writes these two in capitals, whatever was typed.
    return cell.lower() if cell in ("TRUE", "FALSE", "True", "False") else cell


def _number_reader(mark: str | None, unit: str) -> Reader:
    def read(cell: str) -> Cell:
        try:
            value = float(cell) if (mark == "." or "." not in cell) and "_" not in cell else math.nan
        except ValueError:
            value = math.nan
        if math.isnan(value):
            if cell.lower() in _MISSING_NUMBER:
                return None
            value = _read_formatted(cell, mark, unit)
        if math.isinf(value):
            raise ValueError(f"{cell[:MAX_QUOTED]!r} is not a finite number")
        # 12 and 12.0 are one value, also to a model that takes it for a category.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    return read


def _read_formatted(cell: str, mark: str | None, unit: str) -> float:
    readings = {parsed for each in mark or ".," if (parsed := parse_number(cell, each))}
    if len(readings) > 1:
        raise ValueError(f"{cell!r} reads two ways; give --decimal point or --decimal comma")
    if not readings:
        other = mark and parse_number(cell, "," if mark == "." else ".")
        if other:
            raise ValueError(f"{cell!r} does not have the table's decimal mark, {mark!r}; see --decimal")
        raise ValueError(
            f"{cell[:MAX_QUOTED]!r} is not a number; mend it, or give --text COLUMN if the column is text"
        )
    value, written = readings.pop()
    if written not in ("", unit):
        raise ValueError(f"{cell!r} has a unit that the rest of the column does not")
    return value


class _FirstCellDecides:
    """Reads a column that was empty throughout the sample."""

    def __init__(self, mark: str | None) -> None:
        self._mark = mark
        self._reader: Reader | None = None

    def __call__(self, cell: str) -> Cell:
        if self._reader is None:
            if cell.lower() in _MISSING_NUMBER:
                return None
            self._reader = column_reader([cell], self._mark, None)
        return self._reader(cell)
