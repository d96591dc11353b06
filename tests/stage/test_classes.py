"""Classes that are renamed, merged and retired in the learn log, without a broker."""

import random

import pytest

from stream_nb.metrics.quality import Tally
from stream_nb.model.features import encode_features
from stream_nb.records.changes import row_digest
from stream_nb.records.wire import Location, Outgoing
from stream_nb.stage.learn_log import LEARN, Counted, LoggedLesson, Relabel, Retire, Revive, SetRule
from stream_nb.stage.state import State
from tests.stage.test_users import order, switch
from tests.support.stage import TOPICS, objects

QUEUES = "abcd"


class Desk:
    """Tickets that show their queue, so that every error in the figures is a false one."""

    def __init__(self, bench):
        self.bench, self.state, self._draw, self._sent = bench, bench.stage.state, random.Random(0), 0

    def serve(self, count, queues=QUEUES):
        tickets = {str(self._sent + n): self._draw.choice(queues) for n in range(count)}
        self._sent += count
        values = (f'{{"id": "{id}", "features": {{"topic": "{queue}"}}}}' for id, queue in tickets.items())
        for value in values:
            self.bench.written += self.bench.stage.send([Outgoing(TOPICS.input, value.encode())])
        return tickets

    def label(self, tickets, **names):
        values = (f'{{"id": "{id}", "label": "{names.get(queue, queue)}"}}' for id, queue in tickets.items())
        written = self.bench.stage.send([Outgoing(TOPICS.labels, value.encode()) for value in values])
        self.bench.written += written
        return objects(written, TOPICS.label_results)

    def order(self, *entries):
        for entry in entries:
            effects = order(self.state, entry)
            self.bench.written += [each for each in effects if isinstance(each, Outgoing)]
        return effects

    def alerts(self):
        return [each["alert"] for each in objects(self.bench.written, TOPICS.metrics)]

    def errors(self):
        return self.state.quality.report()["errors"]


@pytest.fixture
def desk(make_bench):
    desk = Desk(make_bench({"preset": "textbook"}))
    desk.label(desk.serve(20))
    desk.label(desk.serve(600))
    assert (desk.errors(), desk.alerts()) == (0, [])
    return desk


@pytest.mark.parametrize(
    ("orders", "names"),
    [
        ([("a", "z")], {"a": "z"}),
        ([("a", "b"), ("c", "b")], {"a": "b", "c": "b"}),
        ([("a", "z"), ("z", "b")], {}),
        ([("a", "z"), ("z", "a")], {"a": "z"}),
        ([("a", "z"), ("b", "a"), ("z", "b")], {"a": "b", "b": "a"}),
        ([("a", "c"), ("b", "a")], {"a": "c", "b": "a"}),
    ],
)
def test_what_was_in_flight_is_no_error_and_no_drift(desk, orders, names):
    waiting = desk.serve(200)
    desk.order(*(Relabel(*each) for each in orders), Counted(Tally(dict.fromkeys(QUEUES, 20))))
    results = desk.label(waiting, **names)
    desk.label(desk.serve(600), **names)
    assert {each["label"] for each in results} == set(desk.state.model.classes)
    assert (desk.errors(), desk.alerts()) == (0, [])


def test_a_retired_class_is_rejected_and_its_verdicts_are_not_scored(desk):
    late = desk.serve(100, "a")
    desk.bench.written.clear()  # Those were a real drift.
    (report,) = desk.order(Retire("a"))
    assert report.relabelled.messages > 100
    assert all("is retired" in each["reason"] for each in desk.label(late))
    assert {each["outcome"] for each in desk.label(late, a="b")} == {"learned"}
    desk.label(desk.serve(600, "bcd"))
    assert (desk.errors(), desk.alerts()) == (0, [])
    desk.order(Revive("a"))
    assert [each["outcome"] for each in desk.label(desk.serve(1, "a"))] == ["learned"]


def lesson(label, topic, **fields):
    features = encode_features({"topic": topic})
    return LoggedLesson(
        "row", row_digest("row"), label, "person", Location("t", 0, 0), features, None, **fields
    )


def test_edited_rows_and_frozen_labels_follow_the_names(desk):
    desk.order(lesson("a", "old"), Relabel("a", "b"), Retire("c"))
    before = desk.state.model.describe()["classes"]
    entries = (
        lesson("a", "new", replaces=encode_features({"topic": "old"})),
        lesson("a", "new", frozen=True),
        lesson("c", "new", frozen=True),
    )
    results = [objects(desk.order(entry), TOPICS.label_results)[0] for entry in entries]
    assert [(each["outcome"], each["label"]) for each in results] == [
        ("corrected", "b"),
        ("frozen", "b"),
        ("rejected", "c"),
    ]
    described = desk.state.model.describe()
    assert described["classes"] == before
    assert described["features"]["topic"]["classes"]["b"]["commonest"].keys() == {"a", "b", "new"}


def test_a_rollback_of_a_rename_is_a_rename_back(desk):
    earlier = desk.state.to_bytes()
    desk.order(Relabel("a", "z"), SetRule("example.org", "z", None))
    waiting = desk.serve(200)
    switch(desk.state, earlier)
    desk.label(waiting | desk.serve(600), a="z")
    assert sorted(desk.state.model.classes) == list(QUEUES)
    assert [rule.label for rule in desk.state.model.rules()] == ["a"]
    assert (desk.errors(), desk.alerts()) == (0, [])


def test_a_rollback_parts_merged_classes_again_and_can_be_rolled_back(desk):
    parted = desk.state.to_bytes()
    desk.order(SetRule("example.org", "d", None), Relabel("a", "b"), Relabel("c", "b"))
    desk.label(desk.serve(600))
    desk.order(Retire("d"))
    desk.serve(600, "abc")
    merged = desk.state.to_bytes()
    switch(desk.state, parted)
    desk.label(desk.serve(600))
    assert sorted(desk.state.model.classes) == list(QUEUES)
    desk.order(SetRule("example.org", "a", None), SetRule("example.net", "d", None))
    waiting = desk.serve(100)
    switch(desk.state, merged)
    desk.label(waiting | desk.serve(600, "abc"))
    assert [rule.label for rule in desk.state.model.rules()] == ["b"]
    assert (desk.errors(), desk.alerts()) == (0, [])


def test_an_import_that_lacks_a_former_name_does_not_revive_it(desk, make_bench):
    desk.order(Relabel("a", "b"), Retire("c"))
    switch(desk.state, make_bench({"preset": "textbook", "edition": 1}).stage.state.to_bytes())
    desk.label(desk.serve(30))
    assert sorted(desk.state.model.classes) == ["b", "d"]


def test_a_worker_that_restores_a_snapshot_goes_on_alike(desk):
    waiting = desk.serve(50)
    desk.order(Relabel("a", "b"), Retire("c"))
    restored = State.from_bytes(desk.state.to_bytes())
    desk.bench.written.clear()
    desk.label(waiting)
    for record in desk.bench.written:
        for entry in LEARN.unpack(record) if record.topic == TOPICS.learn else ():
            order(restored, entry)
    assert restored.model.checksum() == desk.state.model.checksum()
    assert restored.quality.report() == desk.state.quality.report()
