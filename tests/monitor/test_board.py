import json

import msgspec
import pytest

from stream_nb.monitor import messages, workers
from stream_nb.monitor.board import WATCHED_SECONDS, Board
from stream_nb.monitor.charts import POINTS
from stream_nb.monitor.rows import SHOWN
from stream_nb.records.layout import STANDARD
from stream_nb.records.metrics import WorkerRecord
from stream_nb.records.wire import Incoming
from tests.support.monitor import NOW, TOPICS, metrics, prediction, record, worker_report


def view_of(*records):
    board = Board(TOPICS, lambda: NOW)
    board.take(records)
    return board.view()


def result(id, label, outcome):
    fields = {"id": id, "digest": "d", "label": label, "outcome": outcome}
    source = {"topic": TOPICS.labels, "partition": 0, "offset": 0}
    return record(TOPICS.label_results, {**fields, "source": source})


def test_the_load_adds_up_the_live_workers_and_does_not_take_their_word_for_the_lag():
    view = view_of(
        worker_report("a", rate=10, lag={"in": 5, "events": 1, "learn": 3}, latency_ms={"p99": 20}),
        worker_report("b", rate=30, lag={"in": 7, "learn": 2}, latency_ms={"p99": 50}),
        worker_report("killed", rate=99, lag={"in": 99}, time=NOW - 60),
        worker_report("left", rate=99, state="stopped"),
        worker_report("long-gone", state="stopped", time=NOW - 3600),
    )
    assert (view.load.rate, view.load.lag, view.load.latency_ms) == (40, None, {"p99": 50})
    assert [worker.state for worker in view.workers] == ["running", "running", "silent", "stopped"]
    assert view.problems == []


@pytest.mark.parametrize(
    ("reports", "problem"),
    [
        ([], "No worker"),
        ([worker_report(time=NOW - 60)], "No worker"),
        ([worker_report(state="restoring")], "restoring"),
        ([worker_report(problems=["Learning has stopped."])], "a: Learning has stopped."),
        ([worker_report("a"), worker_report("b", checksum="other")], "different models"),
    ],
)
def test_each_fault_is_named(reports, problem):
    (found,) = view_of(*reports).problems
    assert problem in found


def test_a_worker_that_is_a_few_labels_behind_does_not_disagree():
    assert view_of(worker_report("a", 7, "abc"), worker_report("b", 5, "def")).problems == []


@pytest.mark.parametrize("value", [None, b"", b"\xff", b"[]", b'{"type": "new"}', b'{"a":' + b"[" * 100_000])
def test_a_record_that_is_not_understood_is_passed_over(value):
    topics = [TOPICS.metrics, TOPICS.predictions, TOPICS.label_results]
    view = view_of(*(Incoming(topic, 0, 0, 0, None, value) for topic in topics), prediction(1))
    assert [row.id for row in view.recent] == ["m1"]


def test_an_unsure_prediction_stays_in_its_list_after_newer_ones_pass():
    view = view_of(prediction(0, unsure=True), *map(prediction, range(1, 100)))
    assert [row.source.offset for row in view.recent] == list(range(99, 99 - SHOWN, -1))
    assert [row.id for row in view.unsure] == ["m0"]


def test_a_row_shows_the_label_that_took_effect_whichever_record_came_first():
    view = view_of(
        result("m1", "ham", "learned"),
        *map(prediction, (1, 2, 3)),
        result("m1", "spam", "overruled"),
        result("m2", "ham", "learned"),
        result("m2", None, "withdrawn"),
        result("m3", "ham", "learned"),
        result("m3", "spam", "corrected"),
    )
    assert {row.id: row.given for row in view.recent} == {"m1": "ham", "m2": None, "m3": "spam"}


def test_on_a_labelled_stream_a_row_waits_one_round_for_its_label():
    board = Board(TOPICS, lambda: NOW, labels_trail=True)
    board.take([prediction(1), prediction(2, time=NOW + 1), result("m1", "ham", "learned")])
    assert [row.id for row in board.view().recent] == ["m1"]
    board.take([])
    assert [row.id for row in board.view().recent] == ["m2", "m1"]


def test_records_read_again_after_a_reconnection_show_once():
    records = [prediction(1), metrics("alert", alert="input-lost", message="gone"), worker_report()]
    view = view_of(*records, *records)
    assert (len(view.recent), len(view.alerts), len(view.history)) == (1, 1, 1)


def test_the_board_stops_growing():
    now, sizes = NOW, []
    board = Board(TOPICS, lambda: now)
    for n in range(3 * POINTS):
        now += 2
        alert = metrics("alert", time=now, alert=f"kind{n}", message="")
        board.take([worker_report(f"w{n}", time=now), alert, prediction(n, unsure=True, time=now)])
        if n + 1 in (2 * POINTS, 3 * POINTS):
            sizes.append(len(msgspec.json.encode(board.view())))
    assert sizes[0] == sizes[1]


def test_subjects_are_looked_up_only_while_somebody_watches():
    now, asked = NOW, []
    board = Board(TOPICS, lambda: now)
    now += 2 * WATCHED_SECONDS
    board.view()
    board.take([prediction(1)], asked.extend)
    assert asked == []
    board.view(watching=True)
    board.take([], asked.extend)
    assert [row.id for row in asked] == ["m1"]


@pytest.mark.parametrize(
    ("value", "subject", "sender"),
    [
        (
            b"From: a@example.org\nSubject: =?utf-8?q?caf=C3=A9?=\n  au lait\n\nhi",
            "café au lait",
            "a@example.org",
        ),
        (b"Subject: " + b"x" * 900 + b"\n\n" + b"y" * 1_000_000, "x" * messages.LINE_CHARS, ""),
        (b'{"subject": "Hello", "from": "b@example.org", "text": "hi"}', "Hello", "b@example.org"),
        (b'{"features": {"height": 1.8, "team": "red", "age": null}}', "height 1.8, team red", ""),
        (b'{"broken', "", ""),
        (None, "", ""),
    ],
    ids=["mail", "long", "json-mail", "record", "broken", "null"],
)
def test_any_input_record_gives_one_short_line(value, subject, sender):
    (row,) = view_of(prediction(3)).recent
    messages.describe([row], [Incoming(TOPICS.input, 0, 3, 0, None, value)], STANDARD)
    assert (row.subject, row.sender) == (subject, sender)


def test_a_row_is_judged_by_its_own_users_label_and_its_buttons_show_no_users():
    def for_users(record, **fields):
        return record._replace(value=json.dumps(json.loads(record.value) | fields).encode())

    view = view_of(
        for_users(prediction(1), users=["ann"]),
        for_users(prediction(2), id="m1", users=["bob"]),
        for_users(prediction(3), id="m1", users=["ann", "bob"]),
        result("m1", "spam", "learned"),
        for_users(result("m1", "ham", "learned"), user="ann"),
    )
    assert [(row.given, row.truth) for row in view.recent] == [
        ("spam", "spam"),
        ("spam", "spam"),
        ("spam", "ham"),
    ]


def test_workers_with_different_outputs_are_a_warning():
    def running(*options):
        return [WorkerRecord(time=0, worker=str(n), options=each) for n, each in enumerate(options)]

    (warning,) = workers.warnings(running(["--enrich", "--route"], ["--route"]))
    assert "--enrich" in warning
    assert workers.warnings(running(["--route"], ["--route"], None)) == []
