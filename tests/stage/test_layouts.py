"""Records that were not made for the stage."""

import gzip
import json
import random

import numpy as np
import pytest

from stream_nb.config.groups import RunOptions
from stream_nb.config.keywords import from_keywords
from stream_nb.errors import SettingsError
from stream_nb.records.inputs import decode_input
from stream_nb.records.layout import Layout, Skip
from stream_nb.records.sending import encode_label
from stream_nb.records.wire import Incoming
from tests.support.stage import TOPICS, mail, objects, on, outcomes


def content(record, **layout):
    read = decode_input(Incoming("t", 0, 0, 0, None, json.dumps(record).encode()), Layout(**layout))
    assert read.error is None
    return read.content


def reason(written):
    (letter,) = on(written, TOPICS.dead_letters)
    assert not on(written, TOPICS.predictions)
    return dict(letter.headers)["stream-nb-reason"].decode()


def test_random_labels_inside_the_features_field_cannot_be_predicted(make_bench):
    layout = Layout(id="after.no", label="after.queue", user="after.meta.agent", features="after")
    bench, chance = make_bench({"preset": "auto"}, layout=layout), random.Random(1)
    for no in range(300):
        row = {
            "no": no,
            "queue": chance.choice("ab"),
            "size": chance.random(),
            "meta": {"agent": None, "n": 1},
        }
        bench.send({"after": row})
    assert sorted(bench.model.describe()["features"]) == ["meta.n", "size"]
    assert bench.stage.state.quality.report()["accuracy"] < 0.6


@pytest.mark.parametrize("preset", ["mail", "auto"])
def test_text_and_features_both_decide(make_bench, preset):
    bench, chance = make_bench({"preset": preset}), random.Random(2)
    for n in range(600):
        word, tier = chance.choice(["refund", "crash"]), chance.choice(["gold", "free"])
        text = f"about the {word} of order {n}"
        bench.send({"subject": "help", "text": text, "features": {"tier": tier}, "label": f"{word}-{tier}"})
    for word, tier in ("refund", "gold"), ("refund", "free"), ("crash", "gold"), ("crash", "free"):
        record = {"subject": "help", "text": f"about the {word}", "features": {"tier": tier}}
        assert bench.predict(record)["label"] == f"{word}-{tier}"


def test_named_text_is_not_also_a_feature():
    record = {"row": {"title": "Hi", "body": "words", "size": 3, "text": 7}}
    read = content(record, features="row", subject="row.title", text=("row.body",))
    assert read == {"size": 3, "features.text": 7, "subject": "Hi", "text": "words"}


def test_an_earlier_stage_s_verdict_is_no_feature():
    assert content({"x": 1, "stream_nb": {"label": "a"}}, features=".") == {"x": 1}


@pytest.mark.parametrize("stray", [{"text": 3}, {"subject": ["a"]}, {"from": "sensor-3"}])
def test_stray_field_beside_features_is_no_mail(stray):
    assert content({"features": {"x": 1}, **stray}) == {"x": 1}
    assert content({"x": 1, **stray}, features=".") == {"x": 1, **stray}


@pytest.mark.parametrize(
    ("value", "seems"),
    [
        (b"\0\0\0\0\x07\x0eprinter", "Confluent's framing; give the stage --schema-registry"),
        (b"\x02\x0eprinter\x00\x10is jammed", "Avro or Protobuf without"),
        (b"\n\x07printer\x12\tis jammed", "Avro or Protobuf without"),
        (
            b"H0f8fad5b-d9cb-469f-a165-70867728950e:my printer is jammed once more\x02",
            "Avro or Protobuf without",
        ),
        (b"\x81\xa4text\xa2hi", "MessagePack"),
        (b"Obj\x01\x04", "Avro container"),
        (gzip.compress(b"{}", mtime=0), "gzip"),
        ('{"text": "a"}'.encode("utf-16"), "UTF-16"),
        (b'[{"text": "a"}]', "JSON array"),
        (json.dumps('{"text": "a"}').encode(), "encoded twice"),
        (b"null", "null"),
        (b'<?xml version="1.0"?><ticket/>', "XML"),
        (b'{"op": "c", "source": {}, "after": {"body": "a"}}', "--changes debezium"),
    ],
)
def test_another_format_is_a_dead_letter_that_says_what_it_seems_to_be(bench, value, seems):
    assert seems in reason(bench.send(value))


@pytest.mark.parametrize(
    "value",
    [
        b"just words",
        b"[urgent] words",
        b"Subject: a\n\n\0\1\2",
        b"\1junk\nFrom: a@example.org\n\nb",
        b"\x1b$B$3\x1b(B",
    ],
)
def test_odd_mail_still_gets_a_verdict(bench, value):
    assert bench.predict(value)["unsure"]


def test_plain_text_is_refused_where_the_stage_reads_fields(make_bench):
    assert "CSV" in reason(make_bench(layout=Layout(text=("body",))).send(b"7,NZ,12.5"))
    bench = make_bench({"preset": "auto"})
    bench.send({"features": {"x": 1}, "label": "a"})
    assert "CSV" in reason(bench.send(b"7,NZ,12.5"))


def test_change_events_that_are_read_as_plain_records_give_advice():
    event = json.dumps({"op": "u", "source": {}, "after": {"x": 1}}).encode()
    assert "--changes" in decode_input(Incoming("t", 0, 0, 0, None, event), Layout(features="after")).advice


def test_own_feature_function_gets_any_bytes(make_bench):
    bench = make_bench({"preset": "auto"}, extractor=lambda raw: {"n": len(raw)})
    assert outcomes(bench.send(b"\0\0\0\0\7\1", headers=[("stream-nb-label", b"a")])) == ["learned"]


def options(tmp_path, **given):
    return from_keywords(RunOptions, "run", {"state_dir": tmp_path, **given}).worker_options().score


@pytest.fixture
def disputes(make_bench, tmp_path):
    given = options(
        tmp_path,
        labels_id_field="payment.no",
        labels_label_field="type",
        labels_skip="type!=CHARGEBACK,CLEARED,REVERSED",
        label_map=["CHARGEBACK=fraud", "CLEARED=ok", "REVERSED="],
        skip=["test=true", "kind="],
    )
    bench = make_bench({"preset": "auto"}, layout=given.layout, labels_layout=given.labels_layout)
    bench.send({"id": 7, "kind": "card", "features": {"amount": 5}})
    return bench


def dispute(bench, type, no=7):
    return bench.send({"id": "d1", "payment": {"no": no}, "type": type, "text": "why"}, topic=TOPICS.labels)


def test_labels_are_read_by_their_own_fields_and_values(disputes):
    (result,) = objects(dispute(disputes, "CHARGEBACK"), TOPICS.label_results)
    assert (result["id"], result["label"], result["outcome"]) == ("7", "fraud", "learned")
    assert list(disputes.model.describe()["features"]) == ["amount"]
    assert outcomes(dispute(disputes, "CLEARED")) == ["corrected"]
    assert outcomes(dispute(disputes, "REVERSED")) == ["withdrawn"]
    assert "'payment.no'" in reason(dispute(disputes, "CLEARED", no=None))


def test_filtered_records_leave_no_trace(disputes):
    assert dispute(disputes, "COMMENT") == disputes.send(None, key=b"k", topic=TOPICS.labels) == []
    assert disputes.send({"kind": "card", "test": True, "features": {"amount": "no number"}}) == []
    assert disputes.send({"kind": None, "features": {"amount": 1}}) == []


def test_inline_labels_are_mapped_too(disputes):
    disputes.send({"kind": "card", "label": "CHARGEBACK", "features": {"amount": 9}})
    assert outcomes(disputes.send({"kind": "card", "label": "REVERSED", "features": {"amount": 9}})) == []
    assert disputes.model.classes == ["fraud"]


def test_our_own_commands_can_still_label(disputes):
    value, headers = encode_label("7", "fraud")
    assert outcomes(disputes.send(value, headers=headers, topic=TOPICS.labels)) == ["learned"]


def test_options_as_a_settings_file_gives_them(tmp_path):
    layout = options(tmp_path, label_map={True: "fraud", 0: "ok"}, skip="a.b == 1, 2").layout
    assert (layout.label_map, layout.skip) == ((("true", "fraud"), ("0", "ok")), (Skip("a.b", ("1", "2")),))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"skip": "draft"}, "FIELD=VALUE"),
        ({"label_map": "A=a,B=b"}, "repeat the option"),
        ({"output_format": "avro"}, "needs --schema-registry"),
        ({"changes": "debezium", "window": 0}, "needs a --window"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, given, cause):
    with pytest.raises(SettingsError, match=cause):
        options(tmp_path, **given)


def test_frozen_model_is_measured_and_not_taught(make_bench):
    taught, bench = make_bench(), make_bench(frozen=True)
    for n in range(10):
        taught.send({"text": f"cheap pills {n}", "label": "spam"})
        taught.send({"text": f"meeting notes {n}", "label": "ham"})
    bench.stage.state.model = taught.model
    before = bench.model.checksum(), bench.model.version
    assert outcomes(bench.send({"id": "a", "text": "cheap pills", "label": "spam"})) == ["frozen"]
    bench.send(mail("meeting notes", "b"))
    assert bench.label("b", "spam") == bench.label("b", "spam") == ["frozen"]
    figures = bench.stage.state.quality.report()
    assert (figures["labelled"], figures["errors"], figures["last_learned"]) == (2, 1, None)
    bench.label("b", "ham")
    assert bench.stage.state.quality.report()["errors"] == 0
    assert (bench.model.checksum(), bench.model.version) == before


def test_first_edition_goes_on_learning_numpy_s_times_as_numbers(make_bench):
    bench = make_bench(
        {"preset": "textbook", "edition": 1}, extractor=lambda _: {"at": np.datetime64(5, "ns")}
    )
    assert outcomes(bench.send({"text": "a", "label": "a"})) == ["learned"]
    assert bench.model.describe()["features"]["at"]["likelihood"] == "gaussian"


def test_column_that_differs_from_a_mail_s_part_only_in_case_is_read_too(make_bench):
    bench = make_bench(explain=20)
    for n in range(3):
        bench.send({"text": f"one {n}", "features": {"Text": "zebra"}, "label": "a"})
        bench.send({"text": f"one {n}", "features": {"Text": "heron"}, "label": "b"})
    evidence = bench.predict({"text": "one", "features": {"Text": "zebra"}})["evidence"]
    assert any("zebra" in item["feature"] for item in evidence)


def test_frozen_stage_rejects_the_labels_that_a_learning_one_would(make_bench):
    bench = make_bench({"preset": "mail", "labels": "ham,spam"}, frozen=True)
    assert outcomes(bench.send({"text": "a", "label": "free text"})) == ["rejected"]
