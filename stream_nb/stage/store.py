"""The label window of one events partition, on disk: its messages and its waiting labels.

It is a cache of the partition. `offset` is committed with the rows, after Kafka, so the file can only lag.
If the topic is deleted and created again, the messages stay, and those of the new topic are placed after them.
"""

import sqlite3
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from stream_nb.classifier.message import bare_id
from stream_nb.errors import LaterVersionError
from stream_nb.stage.events import StoredMessage, Waiting, id_hash
from stream_nb.stage.packing import encode_entry

_MESSAGES_EXPIRED_AT_ONCE = 5000  # bounds the write-ahead log after a long stop
_LARGEST_CHECKED_BYTES = 64 << 20  # scoring waits for the check, up to a second at this size
_COPIES_SEARCHED = 1000  # for a user's own copy, so that an id that never changes cannot slow every label

_FORMAT_1 = """
CREATE TABLE IF NOT EXISTS progress (stage TEXT NOT NULL, next_offset INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS messages (
    position INTEGER PRIMARY KEY, time INTEGER NOT NULL, id INTEGER NOT NULL, digest INTEGER NOT NULL,
    body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS messages_by_id ON messages (id);
CREATE INDEX IF NOT EXISTS messages_by_digest ON messages (digest);
CREATE TABLE IF NOT EXISTS waiting (
    position INTEGER PRIMARY KEY, time INTEGER NOT NULL, id INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS waiting_by_id ON waiting (id);
"""

_FORMAT_2 = """
ALTER TABLE progress ADD COLUMN topic TEXT;
ALTER TABLE progress ADD COLUMN base INTEGER NOT NULL DEFAULT 0;
"""
_MIGRATIONS = {1: _FORMAT_1, 2: _FORMAT_2}
"""What brings a file to each format from the one before."""

Row = TypeVar("Row", StoredMessage, Waiting)


class Store:
    """Raises `sqlite3.OperationalError` if the disk fails, and another `DatabaseError` if the file is damaged."""

    def __init__(self, path: Path, stage: str, topic_id: str | None = None, *, check: bool = True) -> None:
        self._db = sqlite3.connect(path)
        # Damage can mark a message as text, and the error for bad UTF-8 would quote it in the log.
        self._db.text_factory = partial(str, errors="replace")
        try:
            # Before any query, or SQLite sizes a new file's cache for smaller pages and takes four times the memory.
            self._db.execute("PRAGMA page_size = 16384")
            if check:
                self._check()
            self._migrate(path)
            self._claim(stage, topic_id)
            self.offset: int = self._one("SELECT next_offset FROM progress")
            self._base: int = self._one("SELECT base FROM progress")
            """Added to a position in the present topic, it gives the position of a message's row."""
            self.latest_time: int = max(self._last("time", table) for table in ("messages", "waiting"))
            """It rises with every time that is written or read, so one that damage has put ahead is rewound too."""
        except BaseException:
            self._db.close()
            raise

    def _check(self) -> None:
        """A lookup in a damaged index finds nothing and raises nothing, so the whole file is checked.

        This comes before the format is read, since a damaged header may claim a later one.
        """
        try:
            size = self._one("PRAGMA page_count") * self._one("PRAGMA page_size")
        except UnicodeDecodeError:  # SQLite's complaint quotes the damaged bytes.
            raise sqlite3.DatabaseError("the list of its tables is damaged") from None
        if size <= _LARGEST_CHECKED_BYTES:
            (finding,) = self._db.execute("PRAGMA integrity_check(1)").fetchone()
            if finding != "ok":
                raise sqlite3.DatabaseError(f"it fails SQLite's check: {finding!r}")

    def _migrate(self, path: Path) -> None:
        found = self._one("PRAGMA user_version")
        if found > max(_MIGRATIONS):
            raise LaterVersionError(str(path))
        # A power cut may undo the last commits in this mode, but it leaves the file whole.
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;"
        )
        for format, script in _MIGRATIONS.items():
            if format > found:
                self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {format}; COMMIT;")

    def _claim(self, stage: str, topic_id: str | None) -> None:
        progress = self._db.execute("SELECT stage, topic FROM progress").fetchone()
        with self._db:
            if progress is None:
                self._db.execute("INSERT INTO progress VALUES (?, 0, ?, 0)", (stage, topic_id))
            elif progress[0] != stage:
                raise sqlite3.DatabaseError("it belongs to topics that no longer exist")
            elif topic_id not in (None, progress[1]):
                self._db.execute("UPDATE progress SET topic = ?", (topic_id,))
                if progress[1] is not None:
                    # This file may be out of date, and the notes that settled its labels went with the topic.
                    self._db.execute("DELETE FROM waiting")
                    base = 1 + self._last("position", "messages")
                    self._db.execute("UPDATE progress SET next_offset = 0, base = ?", (base,))

    def _one(self, query: str) -> int:
        return _number(self._db.execute(query).fetchone()[0])

    def _last(self, column: str, table: str) -> int:
        return self._one(f"SELECT coalesce((SELECT {column} FROM {table} ORDER BY position DESC LIMIT 1), 0)")

    def _note_time(self, time: int) -> int:
        self.latest_time = max(self.latest_time, time)
        return time

    def add_message(self, position: int, time: int, message: StoredMessage) -> None:
        hashes = id_hash(message.id), _digest_hash(message.id, message.digest)
        row = (self._base + position, time, *hashes, _seal(message))
        self._db.execute("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?)", row)
        self._note_time(time)

    def rewind(self, time: int) -> None:
        """Give this time to the latest rows and to the oldest, as far as they claim a later one."""
        for table in ("messages", "waiting"):
            sound = f"SELECT position FROM {table} WHERE time <= :time ORDER BY position"
            first_sound, last_sound = f"({sound} LIMIT 1)", f"({sound} DESC LIMIT 1)"
            update = f"UPDATE {table} SET time = :time"
            self._db.execute(f"{update} WHERE position > coalesce({last_sound}, -1)", {"time": time})
            self._db.execute(f"{update} WHERE position < {first_sound}", {"time": time})
        self.latest_time = time

    def find_message(
        self, id: str, digest: str | None, since: int, user: str | None = None
    ) -> StoredMessage | None:
        """The latest message with this id, and with this digest if one is given.

        A mail may have come once for each of several users. Then this user's copy is preferred.
        """
        latest = None
        for message in islice(self._messages(id, digest, since), _COPIES_SEARCHED):
            if user is None or user in message.users:
                return message
            latest = latest or message
        return latest

    def _messages(self, id: str, digest: str | None, since: int) -> Iterator[StoredMessage]:
        """The latest first."""
        column, key = ("id", id_hash(id)) if digest is None else ("digest", _digest_hash(id, digest))
        query = f"SELECT time, body FROM messages WHERE {column} = ? ORDER BY position DESC"
        for time, body in self._db.execute(query, (key,)):
            if self._note_time(_number(time)) < since:
                break
            message = _unseal(body, StoredMessage)
            if bare_id(message.id) == bare_id(id) and digest in (None, message.digest):
                yield message

    def expire_messages(self, before: int) -> bool:
        """Drop the oldest messages, and return whether more are due."""
        due = 0
        oldest = self._db.execute(
            "SELECT time FROM messages ORDER BY position LIMIT ?", (_MESSAGES_EXPIRED_AT_ONCE,)
        )
        while (row := oldest.fetchone()) is not None and self._note_time(_number(row[0])) < before:
            due += 1
        oldest.close()
        if due:
            self._db.execute(
                "DELETE FROM messages WHERE position IN (SELECT position FROM messages ORDER BY position LIMIT ?)",
                (due,),
            )
        return due == _MESSAGES_EXPIRED_AT_ONCE

    def add_waiting(self, waiting: Waiting) -> None:
        row = (waiting.position, waiting.time, id_hash(waiting.feedback.id), _seal(waiting))
        self._db.execute("INSERT OR REPLACE INTO waiting VALUES (?, ?, ?, ?)", row)
        self._note_time(waiting.time)

    def remove_waiting(self, position: int) -> None:
        self._db.execute("DELETE FROM waiting WHERE position = ?", (position,))

    def waiting_for(self, id: str) -> list[Waiting]:
        found = self._waiting("WHERE id = ? ORDER BY position", id_hash(id))
        return [waiting for waiting in found if bare_id(waiting.feedback.id) == bare_id(id)]

    def oldest_waiting(self) -> Waiting | None:
        return next(iter(self._waiting("ORDER BY position LIMIT 1")), None)

    def _waiting(self, clause: str, *values: int) -> list[Waiting]:
        """The time is the row's, which `rewind` may have changed."""
        rows = self._db.execute(f"SELECT position, time, body FROM waiting {clause}", values)
        return [
            Waiting(position, self._note_time(_number(time)), _unseal(body, Waiting).feedback)
            for position, time, body in rows
        ]

    def is_empty(self) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM messages) OR EXISTS (SELECT 1 FROM waiting)"
        return not self._db.execute(query).fetchone()[0]

    def commit(self, offset: int) -> None:
        self._db.execute("UPDATE progress SET next_offset = ?", (offset,))
        self._db.commit()
        self.offset = offset

    def close(self) -> None:
        """What was not committed is dropped."""
        self._db.close()


def delete_store(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _digest_hash(id: str, digest: str) -> int:
    return id_hash(f"{bare_id(id)} {digest}")


def _number(value: object) -> int:
    """Each row says of what types its values are, so damage can turn a number into bytes."""
    if not isinstance(value, int):
        raise sqlite3.DatabaseError("a row holds something else in place of a number")
    return value


def _seal(row: StoredMessage | Waiting) -> bytes:
    """SQLite does not notice a changed byte inside a value, and a changed feature would be learned."""
    body = encode_entry(row)
    return xxhash.xxh3_64_digest(body) + body


def _unseal(sealed: bytes, kind: type[Row]) -> Row:
    if not isinstance(sealed, bytes) or xxhash.xxh3_64_digest(sealed[8:]) != sealed[:8]:
        raise sqlite3.DatabaseError("a row does not match its checksum")
    return msgspec.msgpack.decode(sealed[8:], type=kind)
