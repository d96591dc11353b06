"""CSV and TSV as spreadsheets, R and people save them, streamed row by row."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import TypeVar

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError, StreamNBError
from stream_nb.files.cells import MISSING, Reader, column_reader, type_read
from stream_nb.files.columns import Names, TableOptions, require_column
from stream_nb.files.csv_header import check_header, numbered_header
from stream_nb.files.csv_layout import Row, find_delimiter, find_header, has_row_names, read_rows
from stream_nb.files.numbers import readings, shown_mark, usual_marks
from stream_nb.files.parts import Item, Known, Unusable
from stream_nb.model.schema import OTHERS

# The first rows decide the layout and each column's type. They are all that is ever held in memory.
SAMPLE_ROWS = 2000
SAMPLE_CHARACTERS = 4 << 20
MAX_COLUMNS = 100_000  # Ten times what a model takes, as a schema may ignore most.
_UNNAMED = re.compile(r"|Unnamed: \d+")  # pandas gives row names this name when it saves a table again.
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

T = TypeVar("T")
log = logging.getLogger(__name__)


def read_csv(lines: Iterator[str], name: str, options: TableOptions, known: Known) -> Iterator[Item]:
    first_lines = _sample(lines, len)
    delimiter = find_delimiter(first_lines)
    rows = read_rows(chain(first_lines, lines), delimiter, name)
    sample = _sample(rows, lambda row: sum(map(len, row.cells)) + len(row.cells))
    if not sample:
        return
    if (width := max(len(row.cells) for row in sample)) > MAX_COLUMNS:
        raise StreamNBError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    wanted = Names([*known, *filter(None, (options.target, options.id))])
    header, sample = _split_header(sample, wanted, options, name)
    # Where files were joined, the header comes again. Under a header of numbers, an equal row is a record.
    repeated = None if all(readings(cell, ".,") for cell in header.cells if cell) else header.cells
    sample = [row for row in sample if row.cells != repeated]
    if row_names := has_row_names(header, sample):
        log.info("%s: rows are one cell longer than the header; the first is left out as a row name", name)
    elif options.header is None:
        check_header(header, sample, wanted, name)
    table = _Table(name, header, row_names, options)
    table.choose_readers(sample, delimiter, known)
    row = header
    for row in chain(sample, rows):
        if row.cells != repeated:
            yield table.entry(row)
    if row is not header and _TOTAL.fullmatch(next(filter(None, row.cells))):
        log.warning("%s, line %d was read as a record; if it is a row of totals, remove it", name, row.line)


def _split_header(rows: list[Row], wanted: Names, options: TableOptions, name: str) -> tuple[Row, list[Row]]:
    if options.header is False:
        return numbered_header(rows), rows
    at = find_header(rows, wanted)
    if at:
        log.info("%s: the column names are taken from line %d", name, rows[at].line)
    return rows[at], rows[at + 1 :]


def _sample(items: Iterable[T], size: Callable[[T], int]) -> list[T]:
    sample, total = [], 0
    for item in items:
        sample.append(item)
        total += size(item)
        if len(sample) == SAMPLE_ROWS or (total > SAMPLE_CHARACTERS and len(sample) > 2):
            break
    return sample


class _Table:
    def __init__(self, name: str, header: Row, row_names: bool, options: TableOptions) -> None:
        self.name, self.options, self.header = name, options, f"{name}, line {header.line}"
        self.columns = [""] * row_names + ["" if _UNNAMED.fullmatch(cell) else cell for cell in header.cells]
        self.width = max((n + 1 for n, column in enumerate(self.columns) if column), default=0)
        if twice := [column for column, count in Counter(self.columns).items() if column and count > 1]:
            raise StreamNBError(
                f"{self.header}: two columns are named {twice[0]!r}; if there is no header, give --no-header"
            )
        has_target = options.needs_target or Names(self.columns).find(options.target or "")
        self.target = self._position("--target", options.target) if has_target else None
        self.id = self._position("--id", options.id)
        self.readers: list[tuple[int, str, Reader]] = []

    def _position(self, option: str, wanted: str | None) -> int | None:
        return (
            self.columns.index(require_column(option, wanted, self.columns, self.header)) if wanted else None
        )

    def choose_readers(self, sample: Sequence[Row], delimiter: str, known: Known) -> None:
        rows = [row.cells for row in sample if self._fits(row.cells)]
        cells = {n: [row[n] for row in rows] for n in range(self.width) if n not in (self.target, self.id)}
        for n in [n for n in cells if not self.columns[n]]:
            if any(cells.pop(n)) and n:
                log.warning("%s: column %d has no name, and is left out", self.header, n + 1)
        shown = {n: self.options.decimal or shown_mark(column) for n, column in cells.items()}
        usual = _commonest(shown.values()) or usual_marks(chain(*cells.values()), delimiter)
        text = {self._position("--text", column) for column in self.options.text}
        features, present = Names(known), set(self.columns)
        for n, column in cells.items():
            name = self.columns[n]
            feature = name if (spelled := features.find(name)) is None or spelled in present else spelled
            expected = str if n in text else known.get(feature, known.get(OTHERS))
            reader = column_reader(column, shown[n] or usual, expected, f"{self.name}, column {name}")
            known[feature] = datetime if expected is datetime else type_read(reader)
            self.readers.append((n, feature, reader))

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and not any(cells[len(self.columns) :])

    def entry(self, row: Row) -> Item:
        origin, cells = f"{self.name}, line {row.line}", row.cells
        if not self._fits(cells):
            reason = f"the header has {self.width} columns, and this row {len(cells)}"
            return Unusable(origin, InputError(reason, "bad-record"))
        features = {}
        for n, feature, read in self.readers:
            try:
                features[feature] = read(cells[n])
            except ValueError as error:
                return Unusable(f"{origin}, column {self.columns[n]}", InputError(str(error)))
        label = None if self.target is None or cells[self.target] in MISSING else cells[self.target]
        return Message(features, None if self.id is None else cells[self.id] or None, label, origin)


def _commonest(marks: Iterable[str | None]) -> str | None:
    return next((mark for mark, _ in Counter(marks).most_common() if mark), None)
