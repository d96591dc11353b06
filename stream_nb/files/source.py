"""SOURCE, as the commands take it: paths with or without labels, an index, or tables."""

import heapq
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Literal

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError, SettingsError, StreamNBError
from stream_nb.files.columns import Names, TableOptions
from stream_nb.files.dates import settle_dates
from stream_nb.files.index import index_part
from stream_nb.files.mail_files import mail_part
from stream_nb.files.parts import Item, Known, Part, Stored, Unusable
from stream_nb.files.streams import STDIN, display_name, suffix
from stream_nb.files.tables import TABLE_SUFFIXES, table_part
from stream_nb.files.teaching import settle

Order = Literal["given", "interleaved", "scrambled"]
"""Interleaved: paths with different labels are mixed in proportion. Scrambled: so are the files of each folder,
whose names often sort by sender or topic; the mail model learns less from such runs."""

log = logging.getLogger(__name__)


@dataclass
class Source:
    kind: Literal["mail", "table"]
    parts: Sequence[Part]
    unlabelled: Sequence[str] = ()
    """The paths of mail that was given without a label, and brings none."""
    teaches: bool = True
    """False where labels are of no use. No mail is left out then."""
    from_gmail: Sequence[Part] = ()
    """The parts that take their labels from Gmail's."""
    verbatim: Sequence[str] = ()
    """The columns whose dates are not settled."""

    @cached_property
    def _counts(self) -> list[int | None]:
        return [part.size() for part in self.parts]

    @property
    def total(self) -> int | None:
        """About how many messages there are, if that can be known. Counting reads an mbox or a table once."""
        return None if None in self._counts else sum(filter(None, self._counts))

    def __iter__(self) -> Iterator[Message]:
        """The messages, up to the first that cannot be used: that one raises InputError."""
        for entry in self.read():
            if isinstance(entry, Unusable):
                raise InputError(str(entry), entry.error.code)
            yield entry

    def read(
        self,
        known: Known | None = None,
        order: Order = "interleaved",
        may_hold_times: Callable[[str], bool] = lambda name: True,
    ) -> Iterator[Item]:
        """Every message, or what stands in for it. A table's columns are matched to the `known` features.

        Dates that read two ways are settled in the columns where the model looks for times by itself.
        """
        return filter(None, self._read(dict(known or {}), order, may_hold_times))

    def _entries(
        self, part: Part, known: Known, order: Order, may_hold_times: Callable[[str], bool]
    ) -> Iterator[Stored]:
        entries = part.read(known, order == "scrambled")
        if self.kind == "mail":
            return entries
        is_file = part.path != STDIN and Path(part.path).is_file()
        again = (lambda: part.read(dict(known), False)) if is_file else None
        verbatim = Names(self.verbatim)
        return settle_dates(
            entries,
            again,
            known,
            lambda name: may_hold_times(name) and not (self.verbatim and verbatim.find(name)),
        )

    def _read(
        self, known: Known, order: Order, may_hold_times: Callable[[str], bool]
    ) -> Iterator[Item | None]:
        """A mail that is left out takes its turn as None, since the counts include it."""
        for part in self.from_gmail:
            log.info("%s: the labels ham and spam are taken from X-Gmail-Labels", part.path)
        streams = [
            settle(
                self._entries(part, known, order, may_hold_times),
                display_name(part.path),
                self.teaches,
                gmail_labels=part in self.from_gmail,
            )
            for part in self.parts
        ]
        if order == "given" or len({part.label for part in self.parts}) < 2:
            yield from chain.from_iterable(streams)
            return
        for _, _, last, n in heapq.merge(*self._schedules()):
            yield from streams[n] if last else islice(streams[n], 1)

    def _schedules(self) -> Iterator[Iterator[tuple[float, int, bool, int]]]:
        """Spread each path evenly over the whole, in an order that the order of the paths cannot change."""
        guess = max(filter(None, self._counts), default=1)  # for a pipe
        named = sorted((part.label or "", part.path, n) for n, part in enumerate(self.parts))
        for rank, (_, group) in enumerate(groupby(named, key=itemgetter(0))):
            members = [n for _, _, n in group]
            for place, n in enumerate(members):
                # The paths of one label take turns, or single mails would all come at the same point.
                yield _schedule(self._counts[n] or guess, (place + 0.5) / len(members), rank, n)


def _schedule(count: int, phase: float, rank: int, n: int) -> Iterator[tuple[float, int, bool, int]]:
    """When each message of part `n` is due, from 0 to 1. The last turn takes whatever the count missed."""
    return (((turn + phase) / count, rank, turn == count - 1, n) for turn in range(count))


def open_source(
    arguments: Sequence[str] = (),
    index: str | None = None,
    options: TableOptions | None = None,
    table: bool = False,
) -> Source:
    """The source that `[LABEL=]PATH` arguments or an index name. `table` forbids reading them as mail."""
    options = options or TableOptions()
    table = table or bool(options.target or options.id) or options.header is not None
    if index is not None:
        if arguments or table:
            raise SettingsError(
                "--index names all the mail and its labels; it takes no PATH and no table option"
            )
        return Source("mail", [index_part(_existing(index), options.encoding)], teaches=options.needs_target)
    if not arguments:
        raise SettingsError("name the messages: [LABEL=]PATH, a table, - for standard input, or --index FILE")
    paths = [_split(argument) for argument in arguments]
    if sum(path == STDIN for path, _ in paths) > 1:
        raise SettingsError("standard input (-) can be read only once")
    tables = [
        path for path, _ in paths if table or (suffix(path) in TABLE_SUFFIXES and not Path(path).is_dir())
    ]
    if not tables:
        return _mail_source(paths, teaches=options.needs_target)
    if len(tables) < len(paths):
        raise SettingsError(f"{tables[0]} is a table, and cannot be read together with mail")
    if options.target and any(label for _, label in paths):
        raise SettingsError("labels come from --target or from LABEL=, not from both")
    return Source("table", [table_part(path, label, options) for path, label in paths], verbatim=options.text)


def _mail_source(paths: Sequence[tuple[str, str | None]], teaches: bool) -> Source:
    rivals = {
        label: [path for path, other in paths if label and other not in (None, label) and path != STDIN]
        for label in {label for _, label in paths}
    }
    parts = [mail_part(path, label, rivals[label]) for path, label in paths]
    unlabelled, from_gmail = [], []
    for part in parts:
        if part.label is None and teaches and part.is_from_gmail():
            from_gmail.append(part)
        elif part.label is None:
            unlabelled.append(part.path)
    return Source("mail", parts, unlabelled, teaches, from_gmail)


def _split(argument: str) -> tuple[str, str | None]:
    """The path and the label of `[LABEL=]PATH`. An existing path wins, as Maildir names hold `=`."""
    label, equals, path = argument.partition("=")
    if not equals or Path(argument).exists():
        return _existing(argument), None
    if not label.strip() or not path:
        raise SettingsError(f"{argument!r} is no file, and not of the form LABEL=PATH")
    # A shell leaves the ~ in spam=~/Junk alone.
    return _existing(str(Path(path).expanduser()) if path.startswith("~/") else path), label.strip()


def _existing(path: str) -> str:
    if path != STDIN and not (path and Path(path).exists()):
        raise StreamNBError(f"{path}: no such file or folder")
    return path
