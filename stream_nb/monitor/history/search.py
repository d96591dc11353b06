"""Reads the index."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import msgspec

from stream_nb.errors import InputError
from stream_nb.monitor.history import terms
from stream_nb.monitor.history.database import Database
from stream_nb.monitor.history.entries import LAST_KEY, Entry, LabelEvent, first_key_at, signed
from stream_nb.text import utc

MAX_QUERY_CHARS = 1000  # of one field: as long as an id may be
MAX_QUERY_WORDS = 50
BEHIND_SECONDS = 10
DEFAULT_WINDOW = 7 * 86_400.0

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Query:
    """A prediction must meet every part that is given."""

    words: str = ""
    """Each is a word of the subject or the sender, or a user, or an id."""
    sender: str = ""
    user: str = ""
    id: str = ""
    verdict: str = ""
    unsure: bool = False
    since: float = 0.0
    until: float = math.inf

    def expression(self) -> str | None:
        """The full-text query, or None if only the time is limited."""
        if max(map(len, (self.words, self.sender, self.user, self.id, self.verdict))) > MAX_QUERY_CHARS:
            raise InputError(f"a field of a search takes at most {MAX_QUERY_CHARS:,} characters", "limit")
        if not self.since <= self.until:
            raise InputError("the period of a search ends before it begins")
        words = self.words.split()
        if len(words) > MAX_QUERY_WORDS:
            raise InputError(f"a search takes at most {MAX_QUERY_WORDS} words", "limit")
        # A dash or an emoji in a pasted subject is no word, and must not keep the subject from being found.
        parts = [terms.matching_anywhere(word) for word in list(filter(terms.words_of, words)) or words]
        fields = [
            (self.sender, terms.matching_sender),
            (self.user, terms.matching_user),
            (self.id, terms.id_term),
            (self.verdict, terms.verdict_term),
        ]
        parts += [matching(text.strip()) for text, matching in fields if text.strip()]
        if self.unsure:
            parts.append(terms.UNSURE)
        return terms.all_of(parts) if parts else None


class Progress(msgspec.Struct):
    """How much of the topics the index holds."""

    window: float = DEFAULT_WINDOW
    complete_at: float | None = None
    """It has every prediction that was published before this time."""
    left: int = 0
    """About how many records are still to be read."""
    gap_before: float | None = None
    """When it was last found that Kafka had dropped records before they were read."""
    lacked_registry: bool = False
    """Whether it has been written without the schema registry that the stage's records need."""

    def notes(self, now: float) -> list[str]:
        """Why a search may miss something."""
        notes = []
        left = f" About {self.left:,} records are left to read." if self.left else ""
        if self.complete_at is None:
            notes.append(f"The history is being built from the topics, and is not complete yet.{left}")
        elif now - self.complete_at > BEHIND_SECONDS:
            notes.append(f"The history is complete only up to {utc(self.complete_at)}.{left}")
        if self.gap_before is not None and self.gap_before > now - self.window:
            notes.append(
                f"Some predictions or labels from before {utc(self.gap_before)} are missing:"
                " Kafka dropped them before they were read."
            )
        if self.lacked_registry:
            notes.append(
                "Subjects are missing: this stage's records need its registry, so give --schema-registry."
            )
        return notes


class Doubtful(NamedTuple):
    entry: Entry
    is_copy: bool


class Search:
    """Any thread may use it. Each method raises NotBuilt while there is no index."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database, self._clock = database, clock

    def find(self, query: Query, most: int, before: int = LAST_KEY) -> list[Entry]:
        """The newest predictions whose key is under `before`."""
        expression = query.expression()
        with self._database.reading() as connection:
            first = max(first_key_at(query.since), self._first_key(connection))
            bounds = first, min(first_key_at(query.until), before), most
            if expression is None:
                keys = "SELECT key FROM predictions WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT ?"
                return _entries(connection, keys, bounds)
            keys = (
                "SELECT rowid FROM terms WHERE terms MATCH ? AND rowid >= ? AND rowid < ?"
                " ORDER BY rowid DESC LIMIT ?"
            )
            return _entries(connection, keys, (expression, *bounds))

    def entry(self, key: int) -> Entry | None:
        with self._database.reading() as connection:
            found = _entries(connection, "SELECT ?", [key]) if key >= self._first_key(connection) else []
        return found[0] if found else None

    def entries_of(self, messages: Sequence[int]) -> dict[int, Entry]:
        """The latest prediction for each of these messages that has one."""
        latest = "SELECT rowid FROM terms WHERE terms MATCH value ORDER BY rowid DESC LIMIT 1"
        wanted = _json(map(terms.message_term, messages))
        with self._database.reading() as connection:
            found = _entries(connection, f"SELECT ({latest}) FROM json_each(?)", [wanted])
        return {entry.message: entry for entry in found}

    def events(self, messages: Iterable[int], most: int) -> dict[int, list[LabelEvent]]:
        """The last labels that each message was given, the oldest first."""
        latest = "SELECT key FROM labels WHERE message = value ORDER BY key DESC LIMIT ?"
        select = f"SELECT event AS line FROM json_each(?), labels WHERE labels.key IN ({latest}) ORDER BY labels.key"
        by_message: dict[int, list[LabelEvent]] = {}
        with self._database.reading() as connection:
            for event in _all(connection, select, (_json({*map(signed, messages)}), most), LabelEvent):
                by_message.setdefault(event.message, []).append(event)
        return by_message

    def queue(self, most: int, after: int | None = None) -> tuple[list[Doubtful], int]:
        """The doubtful predictions without a label that follow the key `after`, and how many there are in all."""
        select = """
            SELECT '[' || entry || iif(is_copy, ',true]', ',false]') AS line
            FROM queue INDEXED BY queue_in_order JOIN predictions USING (key)
            WHERE NOT labelled AND key >= ?1
                AND (is_copy, margin) >= (?2, ?3) AND ((is_copy, margin) > (?2, ?3) OR key < ?4)
            ORDER BY is_copy, margin, key DESC LIMIT ?5
        """
        count = "SELECT count(*) FROM queue INDEXED BY queue_in_order WHERE NOT labelled AND key >= ?"
        with self._database.reading() as connection:
            first = self._first_key(connection)
            place = connection.execute("SELECT is_copy, margin, key FROM queue WHERE key = ?", [after])
            found = _all(connection, select, (first, *(place.fetchone() or (-1, 0, 0)), most), Doubtful)
            return found, connection.execute(count, [first]).fetchone()[0]

    def progress(self) -> Progress:
        with self._database.reading() as connection:
            return read_progress(connection)

    def _first_key(self, connection: sqlite3.Connection) -> int:
        """What has expired is not shown, even if nobody has deleted it yet."""
        return first_key_at(self._clock() - read_progress(connection).window)


def read_progress(connection: sqlite3.Connection) -> Progress:
    return msgspec.json.decode(connection.execute("SELECT record FROM progress").fetchone()[0], type=Progress)


def _entries(connection: sqlite3.Connection, keys: str, values: Sequence[object]) -> list[Entry]:
    select = f"SELECT entry AS line FROM predictions WHERE key IN ({keys}) ORDER BY key DESC"
    return _all(connection, select, values, Entry)


def _all(
    connection: sqlite3.Connection, select: str, values: Sequence[object], kind: type[_Row]
) -> list[_Row]:
    """The JSON in the column `line`, fetched as one text. After each row, Python would let busy threads go first."""
    [lines] = connection.execute(f"SELECT group_concat(line, char(10)) FROM ({select})", values).fetchone()
    return msgspec.json.Decoder(kind).decode_lines(lines or "")


def _json(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()
