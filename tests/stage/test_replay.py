"""A partition's new owner must decide exactly what the old one would have."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from stream_nb.records.wire import Incoming, Location
from stream_nb.stage.events import Feedback, StoredMessage, Waiting, to_partition
from stream_nb.stage.join import Joiner
from stream_nb.stage.learn_log import LEARN, LoggedLesson
from stream_nb.stage.store import Store
from tests.support.stage import TOPICS, objects, on

WINDOW = 20


class Partition:
    def __init__(self, directory):
        self.log, self.written = [], []
        self.committed = self.now = self.owners = 0
        self.directory = directory
        self.hand_over(start=0)

    def append(self, records):
        for record in records:
            self.log.append(Incoming(record.topic, 0, len(self.log), self.now * 1000, None, record.value))

    def work(self, most):
        for record in self.log[self.committed : self.committed + most]:
            decided = self.joiner.join(record)
            self.append(on(decided, TOPICS.events))
            self.written += decided
            self.committed += 1

    def hand_over(self, start):
        """To an owner with an empty disk, when the log has been trimmed to `start`."""
        if self.owners:
            self.joiner.store.close()
        self.owners += 1
        self.joiner = Joiner(TOPICS, 0, Store(self.directory / f"{self.owners}.sqlite", "stage"), WINDOW)
        for record in self.log[start:]:
            self.joiner.replay(record, self.committed)

    def answers(self):
        entries = [entry for record in on(self.written, TOPICS.learn) for entry in LEARN.unpack(record)]
        learned = [
            (entry.source.offset, entry.digest) for entry in entries if isinstance(entry, LoggedLesson)
        ]
        return learned + [
            (each["source"]["offset"], None) for each in objects(self.written, TOPICS.label_results)
        ]


def run(directory, seed, hand_overs):
    directory.mkdir()
    rng, partition, labels = random.Random(seed), Partition(directory), 0
    for step in range(200):
        partition.now += rng.randrange(3)
        id = str(rng.randrange(25))
        if rng.random() < 0.5:
            event = StoredMessage(id, f"d{step}", b"", None)
        else:
            whole = StoredMessage(id, f"w{step}", b"", None) if rng.random() < 0.1 else None
            event = Feedback(
                id, whole and whole.digest, "spam", "person", Location("t.labels", 0, labels), whole
            )
            labels += 1
        partition.append(to_partition(TOPICS.events, 0, [event]))
        partition.work(rng.choice([0, 0, 1, 6]))
        if rng.random() < 0.08 and hand_overs and partition.committed:
            horizon = partition.log[partition.committed - 1].timestamp - (WINDOW + 1) * 1000
            partition.hand_over(start=sum(record.timestamp < horizon for record in partition.log))
    partition.now += 2 * WINDOW
    partition.work(1000)
    partition.now += 2 * WINDOW
    partition.append(partition.joiner.tick())
    partition.work(1000)
    partition.joiner.store.close()
    return partition.answers(), labels


@pytest.mark.parametrize("seed", range(8))
def test_hand_overs_with_a_trimmed_head_change_no_answer(tmp_path, seed):
    steady, labels = run(tmp_path / "steady", seed, hand_overs=False)
    moved, _ = run(tmp_path / "moved", seed, hand_overs=True)
    assert Counter(offset for offset, _ in moved) == Counter(range(labels))
    assert moved == steady


def test_store_of_an_earlier_stage_with_the_same_name_is_refused(tmp_path):
    Store(tmp_path / "events.sqlite", "earlier").close()
    with pytest.raises(sqlite3.DatabaseError, match="no longer exist"):
        Store(tmp_path / "events.sqlite", "later")


def test_a_store_of_a_deleted_topic_keeps_its_messages_but_no_label_that_may_have_been_answered(tmp_path):
    message = StoredMessage("old", "", b"", None)
    with closing(Store(tmp_path / "store", "s", "first topic")) as store:
        store.add_message(5, 0, message)
        store.add_waiting(Waiting(6, 0, Feedback("other", None, "spam", "person", Location("t", 0, 0))))
        store.commit(7)
    with closing(Store(tmp_path / "store", "s", "second topic")) as store:
        store.add_message(5, 0, StoredMessage("new", "", b"", None))
        assert (store.offset, store.oldest_waiting(), store.find_message("old", None, 0)) == (
            0,
            None,
            message,
        )
