"""A damaged label window says so, by the error that makes its worker rebuild it."""

import random
import sqlite3
from contextlib import closing

import pytest

from stream_nb.errors import LaterVersionError
from stream_nb.records.wire import Incoming, Location
from stream_nb.stage import store as store_module
from stream_nb.stage.events import EVENTS, Feedback, StoredMessage, Tick, Waiting
from stream_nb.stage.join import Joiner
from stream_nb.stage.store import Store, delete_store
from tests.support.stage import TOPICS, objects

START = 1_790_000_000_000
NUMBERS = range(60)


@pytest.fixture
def path(tmp_path):
    path, chance = tmp_path / "events.sqlite", random.Random(0)
    with closing(Store(path, "stage", "topic")) as store:
        for n in NUMBERS:
            features = b"the features" + chance.randbytes(chance.randrange(100))
            store.add_message(2 * n, START + n, StoredMessage(f"mail {n}", "digest", features, None))
            feedback = Feedback(f"late {n}", None, "spam", "person", Location("t.labels", 0, n))
            store.add_waiting(Waiting(2 * n + 1, START + n, feedback))
        store.commit(len(NUMBERS))
    return path


@pytest.fixture
def too_large_to_check(monkeypatch):
    monkeypatch.setattr(store_module, "_LARGEST_CHECKED_BYTES", 0)


def answers(path):
    with closing(Store(path, "stage", "topic")) as store:
        store.expire_messages(START)
        return (
            (store.offset, store.latest_time, store.oldest_waiting()),
            [store.find_message(f"mail {n}", digest, START) for n in NUMBERS for digest in (None, "digest")],
            [store.waiting_for(f"late {n}") for n in NUMBERS],
        )


def change(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_random_damage_is_noticed_or_changes_no_answer(path):
    sound, expected, chance = path.read_bytes(), answers(path), random.Random(1)
    in_use = [at for at in range(len(sound) - 64) if sound[at]]
    noticed = 0
    for at in [*range(100), *chance.sample(in_use, 400)]:  # The first 100 bytes are SQLite's header.
        delete_store(path)
        path.write_bytes(sound[:at] + chance.randbytes(64) + sound[at + 64 :])
        try:
            assert answers(path) == expected, f"damaged at {at}"
        except sqlite3.DatabaseError:
            noticed += 1
    assert noticed > 450


def test_a_changed_byte_in_a_stored_message_is_noticed(path):
    path.write_bytes(path.read_bytes().replace(b"the features", b"the feathers"))
    with pytest.raises(sqlite3.DatabaseError, match="checksum"):
        answers(path)


@pytest.mark.usefixtures("too_large_to_check")
@pytest.mark.parametrize("value", ["x'00ff'", "'text'", "0.5"])
@pytest.mark.parametrize(
    "update",
    [
        "UPDATE messages SET time = {} WHERE position = 0",
        "UPDATE messages SET time = {} WHERE position = 20",
        "UPDATE messages SET time = {} WHERE position = (SELECT max(position) FROM messages)",
        "UPDATE waiting SET time = {} WHERE position = 1",
        "UPDATE progress SET next_offset = {}",
        "UPDATE progress SET base = {}",
    ],
)
def test_a_number_that_became_something_else_is_noticed_when_it_is_read(path, update, value):
    change(path, update.format(value))
    with pytest.raises(sqlite3.DatabaseError, match="number"):
        answers(path)


def test_a_message_that_became_text_is_not_quoted(path):
    change(path, "UPDATE messages SET body = CAST(body AS TEXT)")
    with pytest.raises(sqlite3.DatabaseError, match=r"^a row does not match its checksum$"):
        answers(path)


@pytest.mark.parametrize("table", ["messages", "waiting"])
def test_a_time_that_leapt_ahead_holds_up_the_rest_for_one_window(path, table):
    change(path, f"UPDATE {table} SET time = time * 2 WHERE position < 4")
    (tick,), window, written = EVENTS.pack([Tick()]), 100, []
    with closing(Store(path, "stage", "topic")) as store:
        joiner = Joiner(TOPICS, 0, store, window, clock=lambda: START / 1000 + window)
        for offset, seconds in enumerate([1, 2, window + 3], start=store.offset):
            written += joiner.join(Incoming(TOPICS.events, 0, offset, START + 1000 * seconds, None, tick))
        assert store.is_empty()
    assert len(objects(written, TOPICS.label_results)) == len(NUMBERS)


@pytest.mark.parametrize("largest_checked", [store_module._LARGEST_CHECKED_BYTES, 0])
def test_damage_to_the_names_of_the_tables_is_noticed(path, monkeypatch, largest_checked):
    monkeypatch.setattr(store_module, "_LARGEST_CHECKED_BYTES", largest_checked)
    path.write_bytes(
        path.read_bytes().replace(b"CREATE TABLE messages", b"CREATE \xff\xfe\xfd\xfc\xfb messages")
    )
    with pytest.raises(sqlite3.DatabaseError, match="tables"):
        answers(path)


def test_the_window_of_a_later_release_is_not_taken_for_damaged(path):
    change(path, "PRAGMA user_version = 99")
    with pytest.raises(LaterVersionError):
        answers(path)
