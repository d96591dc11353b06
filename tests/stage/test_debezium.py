"""The events that real Debezium gave for the statements in tests/fixtures/debezium/."""

import json
from pathlib import Path

import pytest

from stream_nb.records.layout import Layout
from stream_nb.stage.learn_log import LEARN
from tests.support.stage import TOPICS, objects, on

RECORDED = Path(__file__).parents[1] / "fixtures" / "debezium"
TEXT = Layout(label="queue", subject="title", text=("body",)).of_changes(id_is_key=True)
ROW = Layout(label="queue", features=".").of_changes(id_is_key=True)


def replay(bench, name):
    for line in (RECORDED / f"{name}.jsonl").read_text().splitlines():
        record = json.loads(line)
        key = record["key"] and json.dumps(record["key"]).encode()
        bench.send(b"null" if record.get("value_is_the_text_null") else record["value"], key=key)
    return bench.written


def results(written):
    return [(each["id"], each["outcome"], each["label"]) for each in objects(written, TOPICS.label_results)]


@pytest.mark.parametrize(("layout", "preset"), [(TEXT, "mail"), (ROW, "auto")])
@pytest.mark.parametrize("name", ["identity-default", "identity-full", "flattened-rewrite"])
def test_each_ticket_is_scored_once_and_counted_by_its_last_queue(make_bench, name, layout, preset):
    bench = make_bench({"preset": preset}, layout=layout)
    written = replay(bench, name)
    assert not on(written, TOPICS.dead_letters)
    assert [prediction["id"] for prediction in objects(written, TOPICS.predictions)] == [
        "2",
        "3",
        "4",
        "5",
        "30",
    ]
    assert results(written) == [
        ("1", "learned", "billing"),
        ("3", "learned", "accounts"),
        ("4", "learned", "shipping"),
        ("4", "corrected", "billing"),
        ("4", "corrected", "returns"),
        ("4", "withdrawn", None),
        ("5", "learned", "technical"),
        ("3", "withdrawn", None),
        ("30", "learned", "accounts"),
        ("1", "withdrawn", None),
    ]
    assert bench.model.describe()["classes"] == {"technical": 1, "accounts": 1}
    lessons = [entry for record in on(written, TOPICS.learn) for entry in LEARN.unpack(record)]
    assert not any(b"unavailable" in getattr(lesson, "features", b"") for lesson in lessons)


def test_body_that_an_update_left_out_is_learned_from_the_insert(make_bench):
    bench = make_bench({"preset": "auto"}, layout=ROW)
    replay(bench, "identity-default")
    assert "cache" in bench.model.evidence.likelihoods["body"].words.vocabulary.of


def test_connect_s_schemas_make_decimals_numbers(make_bench):
    bench = make_bench({"preset": "textbook"}, layout=ROW)
    assert not on(replay(bench, "with-schemas"), TOPICS.dead_letters)
    assert bench.model.describe()["features"]["amount"]["classes"]["billing"]["mean"] == pytest.approx(
        -1234.56
    )


def test_flattened_events_without_their_operation_say_what_to_add(make_bench):
    written = replay(make_bench(layout=TEXT), "flattened")
    reasons = {dict(letter.headers)["stream-nb-reason"] for letter in on(written, TOPICS.dead_letters)}
    assert len(reasons) == 1 and b"add.fields=op" in reasons.pop()
    assert not on(written, TOPICS.predictions)


@pytest.mark.parametrize(
    ("name", "outcome"), [("identity-default", "unmatched"), ("identity-full", "withdrawn")]
)
def test_delete_past_the_window_withdraws_only_if_it_holds_the_row(make_bench, name, outcome):
    bench = make_bench({"preset": "auto"}, layout=ROW)
    events = [json.loads(line)["value"] for line in (RECORDED / f"{name}.jsonl").read_text().splitlines()]
    bench.send(events[0])
    bench.wait(8 * 86_400)
    [delete] = [event for event in events if event and event["op"] == "d" and event["before"]["id"] == 1]
    delete["before"]["queue"] = "billing"  # as a column that is NOT NULL and has this default would
    assert results(bench.send(delete)) == [("1", outcome, None)]
