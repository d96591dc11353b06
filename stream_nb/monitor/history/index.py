"""Writes the index. It knows no Kafka."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from stream_nb.model.people.names import name_code
from stream_nb.monitor.history import terms
from stream_nb.monitor.history.copies import subject_code
from stream_nb.monitor.history.database import Database
from stream_nb.monitor.history.entries import Entry, LabelEvent, first_key_at, key_of, signed, unsigned
from stream_nb.monitor.history.search import Progress, read_progress
from stream_nb.records.outputs import PredictionRecord, ResultRecord, decode_record
from stream_nb.records.wire import Incoming, Partition, TopicNames

AT_ONCE = 5_000
"""Rows that one call expires or checks, so that it never holds up the rest for long."""

_decode_entry = msgspec.json.Decoder(Entry).decode


class Position(NamedTuple):
    topic_id: str | None
    offset: int


class Ready(NamedTuple):
    """An entry that has its subject."""

    entry: Entry
    is_doubtful: bool
    sketch: int | None = None


class Index:
    """A prediction comes in two steps: `take` has it wait for its input, and `complete` makes it searchable."""

    def __init__(self, database: Database, topics: TopicNames) -> None:
        self._database, self._topics = database, topics

    def positions(self) -> dict[Partition, Position]:
        with self._database.writing() as connection:
            rows = connection.execute("SELECT topic, partition, topic_id, offset FROM offsets")
            return {Partition(*row[:2]): Position(*row[2:]) for row in rows}

    def take(self, records: Iterable[Incoming], positions: Mapping[Partition, Position]) -> None:
        """Store predictions and label results, in one transaction with the positions after them."""
        entries: list[Entry] = []
        events: dict[int, LabelEvent] = {}
        for record in records:
            if record.topic == self._topics.predictions:
                prediction = decode_record(record.value, PredictionRecord)
                if prediction and (entry := Entry.of(prediction, record)):
                    entries.append(entry)
            elif record.topic == self._topics.label_results:
                result = decode_record(record.value, ResultRecord)
                if result and (event := LabelEvent.of(result, record.timestamp / 1000)):
                    events[key_of(record.timestamp, record.partition, record.offset)] = event
        with self._database.writing() as connection:
            _add_waiting(connection, entries)
            _add_events(connection, events)
            connection.executemany(
                "INSERT OR REPLACE INTO offsets VALUES (?, ?, ?, ?)",
                [(*partition, *position) for partition, position in positions.items()],
            )

    def waiting(self, most: int) -> list[Entry]:
        """The first of those that wait, in the order of their inputs."""
        with self._database.writing() as connection:
            rows = connection.execute("SELECT entry FROM waiting ORDER BY partition, offset LIMIT ?", [most])
            return [_decode_entry(text) for [text] in rows]

    def count_waiting(self) -> int:
        with self._database.writing() as connection:
            return int(connection.execute("SELECT count(*) FROM waiting").fetchone()[0])

    def complete(self, batch: Sequence[Ready]) -> None:
        """The batch is all that `waiting` gave."""
        if not batch:
            return
        with self._database.writing() as connection:
            last = max(_place(ready.entry) for ready in batch)
            connection.execute("DELETE FROM waiting WHERE (partition, offset, key) <= (?, ?, ?)", last)
            # SQLite writes its terms out each time that a key is lower than the one before.
            in_order = sorted(batch, key=lambda ready: ready.entry.key)
            kept = [ready for ready in in_order if _drop_forgotten_users(connection, ready.entry)]
            _store(connection, [ready.entry for ready in kept])
            _enqueue(connection, [ready for ready in kept if ready.is_doubtful])

    def forget(self, forgotten: Mapping[int, float]) -> None:
        """Erase what came before each user was forgotten. The mapping is the stage's `forgotten`."""
        with self._database.writing() as connection:
            done = {unsigned(user): time for user, time in connection.execute("SELECT * FROM forgotten")}
            new = {user: time for user, time in forgotten.items() if done.get(user) != time}
            for user, time in new.items():
                _erase(connection, user, time)
            if new:
                _erase_waiting(connection)
                # A deleted term stays in the file until its segment is merged.
                connection.execute("INSERT INTO terms (terms) VALUES ('optimize')")
        if new:
            with self._database.writing() as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def expire(self, before: float) -> bool:
        """Returns whether there is more to expire."""
        with self._database.writing() as connection:
            oldest = "SELECT key FROM {} WHERE key < ? ORDER BY key LIMIT ?"
            limits = first_key_at(before), AT_ONCE
            keys = connection.execute(oldest.format("predictions"), limits).fetchall()
            _delete(connection, keys)
            labels = connection.execute(
                f"DELETE FROM labels WHERE key IN ({oldest.format('labels')})", limits
            )
            return AT_ONCE in (len(keys), labels.rowcount)

    def doubt_labels(self) -> None:
        """Have the whole queue checked again: a rollback or an undo changes labels without any label result."""
        with self._database.writing() as connection:
            connection.execute("UPDATE queue SET stale = 1 WHERE NOT stale")

    def check_labels(self, labelled_among: Callable[[list[int]], set[int]]) -> bool:
        """Ask which of the queue's stale messages have a label. Returns whether there are more to check."""
        with self._database.writing() as connection:
            rows = connection.execute("SELECT key, message FROM queue WHERE stale LIMIT ?", [AT_ONCE])
            messages = {key: unsigned(message) for key, message in rows}
        if not messages:
            return False
        labelled = labelled_among(list(messages.values()))
        with self._database.writing() as connection:
            connection.executemany(
                "UPDATE queue SET stale = 0, labelled = ? WHERE key = ?",
                [(message in labelled, key) for key, message in messages.items()],
            )
        return len(messages) == AT_ONCE

    def note(self, **changes: object) -> Progress:
        """Change some fields of the progress."""
        with self._database.writing() as connection:
            progress = msgspec.structs.replace(read_progress(connection), **changes)
            connection.execute("UPDATE progress SET record = ?", [_json(progress)])
        return progress


def _add_waiting(connection: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    """A forgotten name must not be written even for a moment, since it would stay in SQLite's log."""
    rows = [(*_place(entry), _json(entry)) for entry in entries if _drop_forgotten_users(connection, entry)]
    connection.executemany("INSERT OR IGNORE INTO waiting VALUES (?, ?, ?, ?)", rows)


def _erase_waiting(connection: sqlite3.Connection) -> None:
    entries = (_decode_entry(text) for [text] in connection.execute("SELECT entry FROM waiting"))
    theirs = [
        entry for entry in entries if any(_is_forgotten(connection, user, entry.time) for user in entry.users)
    ]
    connection.executemany(
        "DELETE FROM waiting WHERE (partition, offset, key) = (?, ?, ?)", map(_place, theirs)
    )
    _add_waiting(connection, theirs)


def _add_events(connection: sqlite3.Connection, events: Mapping[int, LabelEvent]) -> None:
    rows = [
        (key, signed(event.message), event.user and signed(name_code(event.user)), _json(event))
        for key, event in events.items()
        if not (event.user and _is_forgotten(connection, event.user, event.time))
    ]
    connection.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?)", rows)
    messages = _json([signed(event.message) for event in events.values()])
    connection.execute(
        "UPDATE queue SET stale = 1 WHERE message IN (SELECT value FROM json_each(?))", [messages]
    )


def _store(connection: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    connection.executemany(
        "INSERT OR REPLACE INTO predictions VALUES (?, ?)", [(entry.key, _json(entry)) for entry in entries]
    )
    connection.executemany(
        "INSERT OR REPLACE INTO terms (rowid, text) VALUES (?, ?)",
        [(entry.key, terms.terms_of(entry)) for entry in entries],
    )


def _enqueue(connection: sqlite3.Connection, batch: Sequence[Ready]) -> None:
    """The first mail of its kind stands for it. The later ones are copies."""
    insert = """
        INSERT OR IGNORE INTO queue (key, message, subject, sketch, margin, is_copy, labelled, stale)
        SELECT ?1, ?2, ?3, ?4, ?5,
            EXISTS (SELECT * FROM queue WHERE subject = ?3 AND NOT is_copy)
                OR EXISTS (SELECT * FROM queue WHERE sketch = ?4 AND NOT is_copy),
            EXISTS (SELECT * FROM labels WHERE message = ?2), 1
    """
    rows = [
        (entry.key, signed(entry.message), subject_code(entry), sketch, entry.margin)
        for entry, _, sketch in batch
    ]
    connection.executemany(insert, rows)


def _erase(connection: sqlite3.Connection, user: int, time: float) -> None:
    connection.execute("INSERT OR REPLACE INTO forgotten VALUES (?, ?)", (signed(user), time))
    end = first_key_at(time + 0.001)
    connection.execute("DELETE FROM labels WHERE user = ? AND key < ?", (signed(user), end))
    theirs = "SELECT rowid FROM terms WHERE terms MATCH ? AND rowid < ? ORDER BY rowid"
    keys = connection.execute(theirs, (terms.user_term(user), end)).fetchall()
    for key in keys:
        entry = _decode_entry(
            connection.execute("SELECT entry FROM predictions WHERE key = ?", key).fetchone()[0]
        )
        if _drop_forgotten_users(connection, entry):
            _store(connection, [entry])
        else:
            _delete(connection, [key])


def _drop_forgotten_users(connection: sqlite3.Connection, entry: Entry) -> bool:
    """Returns whether the entry stays, which it does unless all of its users are forgotten."""
    if not entry.users:
        return True
    entry.users = [user for user in entry.users if not _is_forgotten(connection, user, entry.time)]
    entry.personal = {user: own for user, own in entry.personal.items() if user in entry.users}
    return bool(entry.users)


def _is_forgotten(connection: sqlite3.Connection, user: str, since: float) -> bool:
    select = "SELECT 1 FROM forgotten WHERE user = ? AND time >= ?"
    return connection.execute(select, (signed(name_code(user)), since)).fetchone() is not None


def _delete(connection: sqlite3.Connection, keys: Sequence[tuple[int]]) -> None:
    for table in ("predictions", "terms", "queue"):
        connection.executemany(f"DELETE FROM {table} WHERE rowid = ?", keys)


def _place(entry: Entry) -> tuple[int, int, int]:
    return entry.source.partition, entry.source.offset, entry.key


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
