"""The index's SQLite file: its format, who may write it, and what happens when it is damaged."""

import fcntl
import logging
import os
import sqlite3
import stat
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from stream_nb.errors import LaterVersionError, StreamNBError

log = logging.getLogger(__name__)

FORMAT = 1
_SCHEMA = f"""
BEGIN;
-- Entries whose input has not been read yet. They move on to `predictions`, with their subject.
CREATE TABLE waiting (
    partition INTEGER, offset INTEGER, key INTEGER, entry TEXT NOT NULL, PRIMARY KEY (partition, offset, key)
) WITHOUT ROWID;
CREATE TABLE predictions (key INTEGER PRIMARY KEY, entry TEXT NOT NULL);
-- A row's id is its prediction's key.
CREATE VIRTUAL TABLE terms USING fts5(text, tokenize=ascii, detail=none, columnsize=0);

CREATE TABLE labels (key INTEGER PRIMARY KEY, message INTEGER NOT NULL, user INTEGER, event TEXT NOT NULL);
CREATE INDEX labels_by_message ON labels (message);

-- The doubtful predictions. `labelled` repeats the model's word, and `stale` says that it must be asked again.
CREATE TABLE queue (
    key INTEGER PRIMARY KEY, message INTEGER NOT NULL, subject INTEGER, sketch INTEGER,
    is_copy INTEGER NOT NULL, margin REAL NOT NULL, labelled INTEGER NOT NULL, stale INTEGER NOT NULL
);
CREATE INDEX queue_in_order ON queue (is_copy, margin, key DESC) WHERE NOT labelled;
CREATE INDEX queue_to_check ON queue (key) WHERE stale;
CREATE INDEX queue_by_message ON queue (message);
CREATE INDEX queue_by_subject ON queue (subject) WHERE NOT is_copy AND subject IS NOT NULL;
CREATE INDEX queue_by_sketch ON queue (sketch) WHERE NOT is_copy;

CREATE TABLE forgotten (user INTEGER PRIMARY KEY, time REAL NOT NULL);
CREATE TABLE offsets (
    topic TEXT, partition INTEGER, topic_id TEXT, offset INTEGER NOT NULL, PRIMARY KEY (topic, partition)
);
CREATE TABLE progress (record TEXT NOT NULL);
INSERT INTO progress VALUES ('{{}}');
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_WRITER_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA journal_size_limit = 16000000;
PRAGMA cache_size = -8000;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class NotBuilt(StreamNBError):
    def __init__(self) -> None:
        super().__init__("the history is being built from the topics: try again in a moment")


class Database:
    """Any thread of any process may read. The one process that has claimed the file writes, in one thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._damage_note = path.with_suffix(".damaged")
        """By this file a reader tells the writer, which may be another process."""
        self._lock: BinaryIO | None = None
        self._writer: sqlite3.Connection | None = None

    def claim(self) -> bool:
        """Whether this process is the writer. It stays so until `close`, or until the file is lost."""
        if self._writer is not None and self.path.exists() and self.path.stat().st_size == 0:
            self._damage_note.touch(0o600)  # To SQLite an emptied file is a new one, and not damaged.
        if self._writer is not None and (self._damage_note.exists() or not self.path.exists()):
            self.close()
        if self._writer is None:
            private_directory(self.path.parent)
            self._lock = self._lock or _locked(self.path)
            if self._lock is not None:
                self._open()
        return self._writer is not None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            raise NotBuilt
        with self._explained(), closing(self._connect()) as connection:
            if self._format(connection) != FORMAT:
                raise NotBuilt
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        assert self._writer is not None
        with self._explained(), self._writer:
            yield self._writer

    def discard(self) -> None:
        """For the writer. The next claim starts an empty index."""
        _delete(self.path)

    def close(self) -> None:
        for each in (self._writer, self._lock):
            if each is not None:
                each.close()
        self._writer = self._lock = None

    def _open(self) -> None:
        if self._damage_note.exists():
            log.warning("%s is damaged: building it anew from the topics", self.path)
        if self._damage_note.exists() or not self.path.exists():
            _delete(self.path)
        self.path.touch(0o600)  # SQLite gives the files beside it the same mode.
        with self._explained():
            connection = self._connect()
            try:
                is_new = self._format(connection) == 0
                connection.executescript(_WRITER_SETTINGS + (_SCHEMA if is_new else ""))
            except BaseException:
                connection.close()
                raise
        self._writer = connection
        delete_unused(self.path.parent)  # A stage that was deleted and made again has left its subjects here.

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=rw", uri=True, check_same_thread=False)

    def _format(self, connection: sqlite3.Connection) -> int:
        format: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if format > FORMAT:
            raise LaterVersionError(str(self.path))
        return format

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError, msgspec.DecodeError) as error:
            if not _is_damage(error):
                raise StreamNBError(f"cannot use the history in {self.path}: {error}") from error
            self._damage_note.touch(0o600)
            raise NotBuilt from error


class InMemory(Database):
    """For a monitor that keeps nothing on disk. Any thread may read or write."""

    def __init__(self) -> None:
        self._turn = threading.RLock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        self._connection.executescript(_SCHEMA)

    def claim(self) -> bool:
        return True

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._turn:
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._turn, self._connection:
            yield self._connection

    def close(self) -> None:
        with self._turn:
            self._connection.close()


def private_directory(path: Path) -> None:
    """Raises OSError unless the directory can be this user's alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    if stat.S_IMODE(path.stat().st_mode) != 0o700:
        path.chmod(0o700)


def delete_unused(directory: Path) -> None:
    """Delete each index in a stage's directory that no process keeps."""
    for path in directory.glob("*.sqlite"):
        if lock := _locked(path):
            with lock:
                _delete(path)


def _is_damage(error: Exception) -> bool:
    """SQLite notices a broken page. A broken value shows only when it is decoded, as text or as JSON."""
    if hasattr(error, "sqlite_errorcode"):
        return error.sqlite_errorcode & 0xFF in _DAMAGE
    # Python's sqlite3 raises an OperationalError of its own, with no code, for text that is not UTF-8.
    return isinstance(error, sqlite3.OperationalError | UnicodeDecodeError | msgspec.DecodeError)


def _locked(path: Path) -> BinaryIO | None:
    """None if anybody holds the file's lock."""
    lock = os.fdopen(os.open(path.with_suffix(".lock"), os.O_WRONLY | os.O_CREAT, 0o600), "wb")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _delete(path: Path) -> None:
    for suffix in (".sqlite", ".sqlite-wal", ".sqlite-shm", ".damaged"):
        path.with_suffix(suffix).unlink(missing_ok=True)
