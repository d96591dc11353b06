"""Change events: a database row is one message for its whole life."""

import json
import random

import pytest

from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.records.changes import row_digest
from stream_nb.records.inputs import decode_input
from stream_nb.records.layout import Layout, Skip
from stream_nb.records.wire import Incoming
from stream_nb.stage.join import Joiner
from stream_nb.stage.row_lessons import INEXACT
from stream_nb.stage.state import State
from stream_nb.stage.store import Store
from tests.support.stage import TOPICS, objects, on, outcomes

UNAVAILABLE = "__debezium_unavailable_value"
LAYOUT = Layout(label="after.queue", features="after").of_changes()
SETTINGS = {"preset": "textbook", "schema": {"body": "multinomial"}}
DAY = 86_400


class Table:
    """Writes the events that Debezium gives, with the old row in them if `full` is set."""

    def __init__(self, bench, full):
        self.bench, self.full, self.rows = bench, full, {}

    def insert(self, id, body, queue=None, op="c"):
        self.rows[id] = {"id": id, "body": body, "queue": queue}
        return self._send(op, None, self.rows[id])

    def update(self, id, toasted=False, **columns):
        before, self.rows[id] = self.rows[id], self.rows[id] | columns
        hidden = {"body": UNAVAILABLE} if toasted and not self.full else {}
        return self._send("u", before if self.full else None, self.rows[id] | hidden)

    def delete(self, id):
        before = self.rows.pop(id)
        written = self._send("d", before if self.full else {"id": id, "body": "", "queue": None}, None)
        return written + self.bench.send(None, key=json.dumps({"id": id}).encode())

    def _send(self, op, before, after):
        return self.bench.send({"before": before, "after": after, "source": {"table": "tickets"}, "op": op})


@pytest.fixture(params=[False, True], ids=["default", "full"])
def table(request, make_bench):
    return Table(make_bench(SETTINGS, layout=LAYOUT, route=True), request.param)


def words(model):
    """For each class its messages, and the count of each word."""
    body = model.evidence.likelihoods.get("body")
    classes = model.evidence.classes
    return {
        label: (classes.messages[c], dict(body.stats[c].of) if body else {})
        for c, label in enumerate(classes.labels)
    }


def test_row_is_scored_and_routed_once_and_counted_once(table):
    assert outcomes(table.insert(1, "printer jam")) == []
    assert outcomes(table.update(1, queue="hardware")) == ["learned"]
    assert outcomes(table.update(1, body="printer jam again")) == []
    assert outcomes(table.update(1, queue="billing", body="wrong invoice")) == ["corrected"]
    written = table.bench.written
    assert len(on(written, TOPICS.predictions)) == len(on(written, "t.unsure")) == 1
    assert words(table.bench.model) == {"billing": (1, {"wrong": 1, "invoice": 1})}


def test_moved_row_is_scored_against_the_verdict_that_it_got(table):
    table.insert(1, "printer", "hardware")
    table.insert(2, "invoice")
    table.update(2, queue="hardware")
    assert outcomes(table.update(2, queue="billing", body="an invoice")) == ["corrected"]
    assert table.bench.stage.state.quality.report()["confusion"] == {"billing": {"hardware": 1}}


@pytest.mark.parametrize("end", [lambda table: table.update(1, queue=None), lambda table: table.delete(1)])
def test_null_label_or_delete_withdraws_what_was_learned(table, end):
    table.insert(1, "printer jam", "hardware")
    table.insert(2, "printer", "hardware")
    table.update(1, body="edited")
    assert outcomes(end(table)) == ["withdrawn"]
    assert words(table.bench.model) == {"hardware": (1, {"printer": 1})}
    assert not on(table.bench.written, TOPICS.dead_letters)


def test_events_about_no_row_are_passed_over(table):
    for value in b"null", {"schema": None, "payload": None}, {"op": "t", "before": None, "after": None}:
        assert table.bench.send(value) == []


def test_unavailable_value_is_never_text(table):
    table.insert(1, "long story")
    assert outcomes(table.update(1, queue="hardware", toasted=True)) == ["learned"]
    assert words(table.bench.model) == {"hardware": (1, {"long": 1, "story": 1})}


def test_row_that_only_quotes_the_placeholder_keeps_its_text(table):
    table.insert(1, f'why "{UNAVAILABLE}"', "data")
    assert "why" in words(table.bench.model)["data"][1]


def test_snapshot_is_learned_and_only_its_open_rows_are_scored(table):
    for _ in range(2):
        table.insert(1, "printer", "hardware", op="r")
    assert not on(table.bench.written, TOPICS.predictions)
    assert objects(table.insert(2, "printer", op="r"), TOPICS.predictions)[0]["label"] == "hardware"
    assert words(table.bench.model) == {"hardware": (1, {"printer": 1})}


def test_row_stays_for_a_whole_window_after_its_latest_change(table):
    table.insert(1, "printer", "hardware")
    table.insert(2, "cable", "hardware")
    for n in range(3):
        table.bench.wait(5 * DAY)
        table.update(1, body=f"edit {n}")
    table.update(1, queue="billing")
    assert words(table.bench.model)["hardware"] == (1, {"cable": 1})


def test_row_past_the_window_is_still_counted_once(table):
    table.insert(1, "printer", "hardware")
    table.insert(2, "cable", "hardware")
    table.bench.wait(8 * DAY)
    assert outcomes(table.update(1, queue="billing", body="invoice")) == ["corrected"]
    # Without the old row, the words that were edited away cannot be taken out.
    left = {"cable": 1} if table.full else {"cable": 1, "printer": 1}
    assert words(table.bench.model) == {"hardware": (1, left), "billing": (1, {"invoice": 1})}
    (result,) = objects(table.delete(2), TOPICS.label_results)
    assert result["outcome"] == ("withdrawn" if table.full else "unmatched")


def test_label_from_the_labels_topic_lasts_until_the_column_changes(table):
    assert table.bench.label("1", "billing") == []
    assert outcomes(table.insert(1, "printer")) == ["learned"]
    assert outcomes(table.update(1, body="printer jam")) == []
    assert outcomes(table.update(1, queue="hardware")) == ["corrected"]
    assert table.bench.label("1", "billing", by="machine") == ["overruled"]
    assert words(table.bench.model) == {"hardware": (1, {"printer": 1, "jam": 1})}


def test_id_is_the_primary_key_where_no_column_is_named(make_bench):
    bench = make_bench(layout=Layout(text=("body",)).of_changes(id_is_key=True))
    key = json.dumps({"schema": {"type": "struct"}, "payload": {"shop": "north", "no": 7}}).encode()
    event = {"op": "c", "after": {"shop": "north", "no": 7, "body": "hello"}}
    assert bench.predict(event, key=key)["id"] == "north,7"
    (letter,) = on(bench.send(event), TOPICS.dead_letters)
    assert b"no column 'id'" in dict(letter.headers)["stream-nb-reason"]


def test_rows_of_two_tenants_are_two_messages_and_their_key_is_no_feature(make_bench):
    bench = make_bench(SETTINGS, layout=Layout(label="queue", features=".").of_changes(id_is_key=True))
    for tenant in "ab":
        key = {"tenant": tenant, "id": 1}
        bench.send({"op": "c", "after": {**key, "body": "x", "queue": tenant}}, key=json.dumps(key).encode())
    assert words(bench.model) == {"a": (1, {"x": 1}), "b": (1, {"x": 1})}
    assert list(bench.model.describe()["features"]) == ["body"]


def test_delete_that_lacks_the_id_column_says_so(make_bench):
    bench = make_bench(layout=Layout(id="no", text=("body",)).of_changes())
    (letter,) = on(
        bench.send({"op": "d", "before": {"pk": 3, "no": 0, "body": ""}}, key=b'{"pk": 3}'),
        TOPICS.dead_letters,
    )
    assert b"REPLICA IDENTITY FULL" in dict(letter.headers)["stream-nb-reason"]


def test_update_without_the_label_column_withdraws_nothing_and_gives_advice(table):
    table.insert(1, "printer", "hardware")
    renamed = {"op": "u", "after": {"id": 1, "body": "printer", "team": "hardware"}}
    assert table.bench.send(renamed) == []
    assert (
        "--label-field"
        in decode_input(Incoming("t", 0, 0, 0, None, json.dumps(renamed).encode()), LAYOUT).advice
    )


def test_mail_is_no_change_event(table):
    assert on(table.bench.send(b"Subject: a\n\nb"), TOPICS.dead_letters)


def amounts(bench, *changes):
    for op, id, amount, queue in changes:
        written = bench.send({"op": op, "after": {"id": id, "amount": amount, "queue": queue}})
    return objects(written, TOPICS.label_results)[0]


@pytest.mark.parametrize("interruption", ["rollback", "window"])
def test_numbers_that_were_never_learned_are_never_taken_out(make_bench, interruption):
    bench = make_bench({"preset": "textbook"}, layout=LAYOUT)
    amounts(bench, *(("c", id, 20 + id, "a") for id in range(3)), ("c", 3, 50, "b"))
    if interruption == "rollback":
        kept = State.from_bytes(bench.stage.state.to_bytes()).model
        amounts(bench, ("u", 1, 900, "b"))
        bench.stage.state.model = kept
    else:
        bench.wait(8 * DAY)
    result = amounts(bench, ("u", 1, 900, "c"))
    assert (result["outcome"], result["reason"]) == ("corrected", INEXACT)
    described = bench.model.describe()
    assert described["classes"] == {"a": 2, "b": 1, "c": 1}
    assert described["features"]["amount"]["classes"]["a"]["mean"] == 21


def test_rejected_label_leaves_the_earlier_one(make_bench):
    bench = make_bench({"preset": "textbook", "labels": "a,b"}, layout=LAYOUT)
    assert amounts(bench, ("c", 1, 20, "a"), ("u", 1, 30, "nowhere"))["outcome"] == "rejected"
    assert bench.model.classes == ["a"]


def test_new_snapshot_teaches_what_the_model_has_lost_but_overrules_nobody(table):
    table.insert(1, "printer", "hardware")
    table.insert(2, "invoice", "hardware")
    table.bench.stage.state.model = Model(table.bench.model.settings)
    table.bench.label("2", "billing")
    assert outcomes(table.insert(1, "printer", "hardware", op="r")) == ["learned"]
    assert outcomes(table.insert(2, "invoice", "hardware", op="r")) == ["overruled"]


def test_filters_name_columns_or_the_event_and_a_delete_has_no_columns(make_bench):
    skips = Skip("source.table", ("tickets",), unless=True), Skip("after.body", ("real",), unless=True)
    table = Table(
        make_bench(SETTINGS, layout=Layout(label="queue", features=".", skip=skips).of_changes()), False
    )
    assert table.insert(1, "draft", "a") == []
    assert outcomes(table.insert(2, "real", "a")) == ["learned"]
    assert table.bench.send({"op": "d", "before": {"id": 2}, "source": {"table": "audit"}}) == []
    assert outcomes(table.delete(2)) == ["withdrawn"]


def live(table, seed):
    """Random changes. Returns the body and label that each row had when its label last changed."""
    chance, taught = random.Random(seed), {}
    for _ in range(150):
        id, queue = chance.randrange(8), chance.choice(["a", "b", "c", None])
        body = " ".join(chance.choices("uvwxyz", k=3))
        before = table.rows.get(id, {}).get("queue")
        if id not in table.rows:
            table.insert(id, body, queue)
        elif chance.random() < 0.15:
            table.delete(id)
        else:
            table.update(
                id, **chance.choice([{"body": body}, {"queue": queue}, {"body": body, "queue": queue}])
            )
        row = table.rows.get(id, {})
        if row.get("queue") != before:
            taught[id] = row
    return [(row["body"], row["queue"]) for row in taught.values() if row.get("queue")]


@pytest.mark.parametrize("seed", range(5))
def test_any_history_gives_the_counts_of_the_rows_that_are_labelled_now(table, seed):
    offline = Model(table.bench.model.settings)
    for body, queue in live(table, seed):
        offline.teach(Lesson({"body": body}, queue))
    assert words(table.bench.model) == words(offline)


@pytest.mark.parametrize("trimmed", [0, 60])
def test_window_that_is_restored_holds_the_same_rows(table, tmp_path, trimmed):
    live(table, 7)
    records = on(table.bench.written, TOPICS.events)
    restored = Joiner(TOPICS, 0, Store(tmp_path / "restored", "local"), 7 * DAY, lambda: table.bench.now)
    for record in records[trimmed:]:
        restored.replay(record, committed=records[-1].offset + 1)
    original = table.bench.stage._joiner.store
    for id in map(str, range(8)):
        found = [store.find_message(id, row_digest(id), 0) for store in (original, restored.store)]
        assert found[0] == found[1] is not None
    restored.store.close()
