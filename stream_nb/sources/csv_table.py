"""CSV and TSV as spreadsheets, R and people save them, streamed row by row."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from stream_nb.errors import InputError, StreamNBError
from stream_nb.model.schema import OTHERS
from stream_nb.sources.cells import MISSING, column_reader, decimal_mark
from stream_nb.sources.columns import Names, TableOptions, require_column
from stream_nb.sources.csv_layout import Row, find_delimiter, find_header, has_row_names, read_rows
from stream_nb.sources.parts import Entry, Known, Unusable
from stream_nb.stage.message import Message

# The first rows decide the layout and each column's type. They are all that is ever held in memory.
SAMPLE_ROWS = 2000
SAMPLE_CHARACTERS = 4 << 20
MAX_COLUMNS = 100_000
_UNNAMED = re.compile(r"|Unnamed: \d+")  # pandas gives row names this name when it saves a table again.

T = TypeVar("T")
log = logging.getLogger(__name__)


def read_csv(lines: Iterator[str], name: str, options: TableOptions, known: Known) -> Iterator[Entry]:
    first_lines = _sample(lines, len)
    delimiter = find_delimiter(first_lines)
    rows = read_rows(chain(first_lines, lines), delimiter, name)
    sample = _sample(rows, lambda row: sum(map(len, row.cells)) + len(row.cells))
    if not sample:
        return
    if (width := max(len(row.cells) for row in sample)) > MAX_COLUMNS:
        raise StreamNBError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    at = find_header(sample, Names([*known, *filter(None, (options.target, options.id))]))
    header, sample = sample[at], sample[at + 1 :]
    if at:
        log.info("%s: the column names are taken from line %d", name, header.line)
    table = _Table(name, header, sample, delimiter, options, known)
    # Where files were joined, the header comes again.
    yield from (table.entry(row) for row in chain(sample, rows) if row.cells != header.cells)


def _sample(items: Iterable[T], size: Callable[[T], int]) -> list[T]:
    sample, total = [], 0
    for item in items:
        sample.append(item)
        total += size(item)
        if len(sample) == SAMPLE_ROWS or (total > SAMPLE_CHARACTERS and len(sample) > 2):
            break
    return sample


class _Table:
    def __init__(
        self,
        name: str,
        header: Row,
        sample: Sequence[Row],
        delimiter: str,
        options: TableOptions,
        known: Known,
    ) -> None:
        self.name, where = name, f"{name}, line {header.line}"
        names = [""] * has_row_names(header, sample) + header.cells
        self.names = names = ["" if _UNNAMED.fullmatch(cell) else cell for cell in names]
        self.width = max((n + 1 for n, column in enumerate(names) if column), default=0)
        if twice := [column for column, count in Counter(names).items() if column and count > 1]:
            raise StreamNBError(f"{where}: two columns are named {twice[0]!r}; is the header missing?")

        def position(option: str, wanted: str | None) -> int | None:
            return None if wanted is None else names.index(require_column(option, wanted, names, where))

        has_target = options.needs_target or Names(names).find(options.target or "")
        self.target = position("--target", options.target) if has_target else None
        self.id = position("--id", options.id)
        text = {position("--text", column) for column in options.text}
        whole = [row.cells for row in sample if self._misfit(row.cells) is None and row.cells != header.cells]
        features = [n for n, column in enumerate(names) if column and n not in (self.target, self.id)]
        mark = options.decimal or decimal_mark((cells[n] for cells in whole for n in features), delimiter)
        self.readers = []
        spelled, present = Names(known), set(names)
        for n in features:
            feature = spelled.find(names[n])
            feature = names[n] if feature is None or feature in present else feature
            expected = str if n in text else known.get(feature, known.get(OTHERS))
            self.readers.append((n, feature, column_reader([cells[n] for cells in whole], mark, expected)))
        for n, column in enumerate(names[1:], 1):
            if not column and any(cells[n : n + 1] not in ([], [""]) for cells in whole):
                log.warning("%s: column %d has no name, and is left out", where, n + 1)

    def _misfit(self, cells: list[str]) -> str | None:
        if len(cells) < self.width or any(cells[len(self.names) :]):
            return f"the header has {self.width} columns, and this row {len(cells)}"
        return None

    def entry(self, row: Row) -> Entry:
        origin, cells = f"{self.name}, line {row.line}", row.cells
        if len(cells) != self.width and (misfit := self._misfit(cells)):
            return Unusable(origin, InputError(misfit, "bad-record"))
        features = {}
        for n, feature, read in self.readers:
            try:
                features[feature] = read(cells[n])
            except ValueError as error:
                return Unusable(f"{origin}, column {self.names[n]}", InputError(str(error)))
        label = None if self.target is None or cells[self.target] in MISSING else cells[self.target]
        return Message(features, None if self.id is None else cells[self.id] or None, label, origin)
