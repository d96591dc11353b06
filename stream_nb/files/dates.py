"""Settles, by the other rows of its column, a date that cannot be read alone: 01/02/2026, or 1.2.26.

Such a cell is written anew as ISO 8601. Every other stays as it is, for the model reads dates itself.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time
from itertools import islice
from typing import Any

from stream_nb.classifier.message import Message
from stream_nb.errors import StreamNBError
from stream_nb.files.parts import Known, Stored
from stream_nb.model.limits import MAX_NESTING
from stream_nb.model.times import Order, Spelling, may_be_time, spelling_of
from stream_nb.model.values import NO_VALUE

ROWS_AHEAD = 2000
"""How many rows have a say. A file, unlike a pipe, is searched on until one shows the order of day and month."""
ENOUGH_SPREAD = 7
"""Cells that can all be times, with this many different days or hours above 12, are no versions or codes."""
MAX_COLUMNS = 100
"""Each takes a search of its own. In any further column, a date stands alone."""

Fields = dict[str, Any]

log = logging.getLogger(__name__)


def settle_dates(
    entries: Iterator[Stored],
    again: Callable[[], Iterator[Stored]] | None,
    known: Known,
    may_hold_times: Callable[[str], bool],
) -> Iterator[Stored]:
    """The entries of one table. `again` reads it anew, and is None for a pipe."""
    columns: dict[str, _Column] = {}
    while (entry := next(entries, None)) is not None:
        if isinstance(entry, Message) and isinstance(entry.content, dict):
            for name, fields, key in _texts(entry.content, may_be_time):
                spelling = spelling_of(fields[key]) if may_hold_times(name) else None
                if spelling is None or (spelling.is_certain and None in spelling.readings):
                    continue
                if name not in columns and len(columns) < MAX_COLUMNS:
                    if again is None:
                        entries, ahead = _peek(entries)
                        columns[name] = _Column(name, [entry, *ahead], known)
                    else:
                        columns[name] = _Column(name, again(), known)
                if name in columns:
                    fields[key] = columns[name].settled(fields[key], spelling, entry.origin)
        yield entry


class _Column:
    """What the rows of a table show of one column."""

    def __init__(self, name: str, rows: Iterable[Stored], known: Known) -> None:
        self._name = name
        self._orders: set[Order | None] = set()
        """Those that a cell has shown, since it reads in no other."""
        self._needs_order = False
        self._certain = self._others = 0
        """How many cells can be nothing but a time, and how many can be none."""
        self._spread: set[int] = set()
        with _quietly():
            self._survey(rows)
        is_spread = not self._others and len(self._spread - set(range(13))) >= ENOUGH_SPREAD
        self._holds_times = known.get(name) is datetime or self._certain > self._others or is_spread
        """Whether even a form that versions and codes have too is a time here."""

    def _survey(self, rows: Iterable[Stored]) -> None:
        cells = (
            fields[key]
            for row in rows
            if isinstance(row, Message) and isinstance(row.content, dict)
            for name, fields, key in _texts(row.content, str.strip)
            if name == self._name
        )
        for cell in islice(cells, ROWS_AHEAD):
            self._note(cell)
        while self._needs_order and not self._orders and (cell := next(cells, "")):
            self._note(cell)

    def _note(self, cell: str) -> None:
        spelling = spelling_of(cell)
        if spelling is None:
            self._others += cell.strip().lower() not in NO_VALUE
            return
        self._certain += spelling.is_certain
        if len(spelling.readings) == 1:
            [moment] = spelling.readings.values()
            self._spread.add(moment.hour if isinstance(moment, time) else moment.day)
            self._orders |= spelling.readings.keys() - {None}
        elif spelling.moment() is None:
            self._needs_order = True

    def settled(self, cell: str, spelling: Spelling, origin: str) -> str:
        """The cell in a spelling that the model reads as the column means it."""
        if not (spelling.is_certain or self._holds_times):
            return cell
        if len(self._orders) == 1 and spelling.moment(*self._orders) is None:
            log.warning(
                "%s, column %s: this date has day and month the other way round than those before it, "
                "so later ones that read both ways are not settled",
                origin,
                self._name,
            )
        self._note(cell)
        moment = spelling.moment(*self._orders) if len(self._orders) == 1 else spelling.moment()
        if moment is None or (spelling.is_certain and moment == spelling.moment()):
            return cell
        return moment.isoformat()


def _texts(
    fields: Fields, is_wanted: Callable[[str], object], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, Fields, str]]:
    """The feature's name and the place of each wanted string."""
    for key, value in fields.items():
        if type(value) is str:
            if is_wanted(value):
                yield prefix + key, fields, key
        elif type(value) is dict and depth < MAX_NESTING:
            yield from _texts(value, is_wanted, f"{prefix}{key}.", depth + 1)


def _peek(entries: Iterator[Stored]) -> tuple[Iterator[Stored], list[Stored]]:
    """The same entries, and the first of them. A fault among those is raised when its turn comes."""
    ahead: list[Stored] = []
    fault: StreamNBError | None = None
    try:
        for entry in islice(entries, ROWS_AHEAD):
            ahead.append(entry)
    except StreamNBError as error:
        fault = error

    def replay() -> Iterator[Stored]:
        yield from ahead
        if fault:
            raise fault
        yield from entries

    return replay(), ahead


@contextmanager
def _quietly() -> Iterator[None]:
    """What a reader has to say of a table, the main reading says."""
    readers = logging.getLogger(__package__)
    level = readers.level
    readers.setLevel(logging.ERROR)
    try:
        with suppress(StreamNBError):
            yield
    finally:
        readers.setLevel(level)
