import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_nb.classifier.message import Message
from stream_nb.errors import SettingsError
from stream_nb.records.inputs import decode_input, decode_label
from stream_nb.records.layout import Layout
from stream_nb.records.routing import route_topic
from stream_nb.records.sending import encode_label, encode_message
from stream_nb.records.wire import Incoming, Outgoing
from tests.support.stage import TOPICS, mail, objects, on, outcomes

SPAM, HAM = [("stream-nb-label", b"spam")], [("stream-nb-label", b"ham")]


def teach(bench):
    for n in range(10):
        bench.send(mail(f"cheap pills offer {n}", f"s{n}@example.org"), headers=SPAM)
        bench.send(mail(f"minutes of the meeting {n}", f"h{n}@example.org"), headers=HAM)


def test_first_prediction_has_no_label_and_every_field_of_the_record(bench):
    (record,) = on(bench.send(mail("hello")), TOPICS.predictions)
    prediction = json.loads(record.value)
    assert len(prediction.pop("digest")) == 32
    assert prediction == {
        "v": 1,
        "id": "one@example.org",
        "label": None,
        "probabilities": {},
        "unsure": True,
        "actionable": False,
        "decided_by": "model",
        "model_version": 0,
        "source": {"topic": "t.in", "partition": 0, "offset": 0},
    }
    assert record.key == b"one@example.org"


def test_inline_labels_teach_the_next_prediction(bench):
    teach(bench)
    prediction = bench.predict(mail("pills on offer"))
    assert (prediction["label"], prediction["unsure"], prediction["model_version"]) == ("spam", False, 20)
    assert "evidence" not in prediction


def test_json_mail_is_read_like_raw_mail(bench):
    teach(bench)
    assert bench.predict({"subject": "note", "html": "<p>cheap pills</p>"})["label"] == "spam"
    assert bench.predict({"subject": "note", "text": "meeting minutes"})["label"] == "ham"


def test_explain_quotes_words_only_on_request(make_bench):
    bench = make_bench(explain=3)
    teach(bench)
    evidence = bench.predict(mail("pills"))["evidence"]
    assert any("pills" in item["feature"] for item in evidence)


def test_id_is_the_given_one_else_message_id_else_digest_else_position(bench):
    assert bench.predict(mail("a"), headers=[("stream-nb-id", b"given")])["id"] == "given"
    assert bench.predict({"id": 7, "text": "a"})["id"] == "7"
    for nameless in (b"Subject: a\n\nb", {"text": "a"}):
        prediction = bench.predict(nameless)
        assert prediction["id"] == prediction["digest"]
    assert bench.predict({"features": {"x": 1}})["id"] == "t.in:0:4"


def test_equal_rows_are_separate_evidence_and_equal_mails_are_not(bench):
    for _ in range(2):
        assert outcomes(bench.send({"features": {"x": 1}, "label": "a"})) == ["learned"]
    assert [outcomes(bench.send(mail("a"), headers=SPAM)) for _ in range(2)] == [["learned"], ["duplicate"]]


def test_numbers_and_booleans_are_labels_as_spelled(bench):
    for label in (1, True, 0):
        bench.send({"features": {"x": 1}, "label": label})
    assert bench.model.classes == ["1", "true", "0"]


@pytest.mark.parametrize(
    ("value", "code", "cause"),
    [
        (b'{"features": {"x": 1', "bad-json", "not valid JSON"),
        (b'{"features": {"x": NaN}}', "bad-json", "NaN"),
        (b'{"features": {"x": 1e999}}', "bad-record", "out of range"),
        (b'{"text": "\xff"}', "bad-json", "not valid JSON"),
        (None, "empty", "null"),
        (b" \n", "empty", "empty"),
        (b'{"features": {"x": "tall"}}', "bad-value", "'x'"),
        (b'{"features": [1]}', "bad-record", "the features"),
        (b'{"body": "hello"}', "bad-record", "none of the fields"),
        (b'{"text": "a", "label": ["spam"]}', "bad-record", "'label'"),
        (b'{"text": "a", "id": "' + b"x" * 1001 + b'"}', "limit", "id is longer"),
        (b'{"features": {"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}", "limit", "nested"),
        (b'{"features": {"x": [' + b"1," * 600_000 + b"1]}}", "limit", "bytes"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_unusable_record_becomes_a_dead_letter_and_the_stream_goes_on(make_bench, value, code, cause):
    bench = make_bench({"preset": "textbook"}, record_bytes={TOPICS.dead_letters: 36 << 20})
    bench.send({"features": {"x": 1.5}, "label": "a"})
    written = bench.send(value, key=b"k", headers=[("trace", None)])
    (letter,) = on(written, TOPICS.dead_letters)
    headers = dict(letter.headers)
    assert (letter.key, letter.value, headers["trace"]) == (b"k", value, b"")
    assert headers["stream-nb-reason-code"].decode() == code
    assert cause in headers["stream-nb-reason"].decode()
    assert headers["stream-nb-source-offset"] == b"1"
    assert not on(written, TOPICS.predictions)
    assert bench.predict({"features": {"x": 2}})["label"] == "a"
    assert bench.stage.state.quality.report()["dead_letters"] == {code: 1}


def test_label_of_a_refused_record_is_answered(bench):
    (result,) = objects(bench.send({"id": "a", "label": "spam", "features": 3}), TOPICS.label_results)
    assert (result["id"], result["label"], result["outcome"]) == ("a", "spam", "rejected")


def test_dead_letter_is_cut_to_fit_its_topic(make_bench):
    (letter,) = on(make_bench().send(b"{" + b"x" * (1 << 20)), TOPICS.dead_letters)
    assert len(letter.value) < 1 << 20
    assert dict(letter.headers)["stream-nb-truncated"] == b"true"


def test_failing_feature_function_costs_one_record_and_quotes_no_mail(make_bench):
    bench = make_bench({"preset": "auto"}, extractor=lambda raw: {"n": int(raw)})
    (letter,) = on(bench.send(b"secret"), TOPICS.dead_letters)
    assert dict(letter.headers)["stream-nb-reason"] == b"the program's feature function raised ValueError"
    assert outcomes(bench.send(b"12", headers=SPAM)) == ["learned"]


@pytest.mark.parametrize(
    "wrap", [lambda row: row, lambda row: {"schema": {"type": "struct"}, "payload": row}]
)
def test_connector_records_are_read_by_the_named_fields(make_bench, wrap):
    layout = Layout(id="after.no", label="after.queue", text=("after.title", "after.body"))
    bench = make_bench(layout=layout)
    for n, (queue, body) in enumerate([("billing", "refund my invoice"), ("support", "the server crashed")]):
        bench.send(wrap({"by": 3, "after": {"no": n, "queue": queue, "title": "help", "body": body}}))
    prediction = bench.predict(wrap({"after": {"no": 9, "queue": None, "body": "an invoice"}}))
    assert (prediction["id"], prediction["label"]) == ("9", "billing")


def test_whole_record_as_features_leaves_out_the_id_and_the_label(make_bench):
    bench = make_bench({"preset": "textbook"}, layout=Layout(label="species", features="."))
    bench.send({"id": "r1", "species": "gull", "wing": 3.5})
    assert list(bench.model.describe()["features"]) == ["wing"]


def test_route_copies_the_input_and_replaces_forged_verdicts(make_bench):
    bench = make_bench(route=True)
    assert on(bench.send(mail("too early")), "t.unsure")
    teach(bench)
    headers = [("trace", b"1"), ("stream-nb-verdict", b"ham")]
    (copy,) = on(bench.send(mail("cheap pills"), key=b"k", headers=headers), "t.route.spam")
    assert (copy.key, copy.value, copy.headers[0]) == (b"k", mail("cheap pills"), ("trace", b"1"))
    assert [value for name, value in copy.headers if name == "stream-nb-verdict"] == [b"spam"]
    assert decode_input(copy, Layout()).label is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True))
def test_labels_get_distinct_legal_topics_under_the_route_prefix(labels):
    first, second = (route_topic("t", label).removeprefix("t.route.") for label in labels)
    assert first != second
    assert set(first) <= set("abcdefghijklmnopqrstuvwxyz0123456789-")
    assert len(first) < 60


@pytest.mark.parametrize(
    "content", [mail("é"), {"x": 1.5, "kind": "a"}, b'{"label": "ham", "text": "forged"}']
)
def test_encoded_messages_and_feedback_read_back_the_same(content):
    value, headers = encode_message(Message(content, "id é", None))
    read = decode_input(Incoming("t", 0, 0, 0, None, value, headers), Layout())
    assert (read.content, read.id, read.label, read.by) == (content, "id é", None, "machine")
    for label in ("spam", None):
        value, headers = encode_label(None, label, by="machine", message=Message(content))
        read = decode_label(Incoming("t", 0, 0, 0, None, value, headers))
        assert (read.error, read.content, read.label, read.by) == (None, content, label, "machine")


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
_NAMES = "id label by digest features subject from text html mail schema payload".split()  # noqa: SIM905
_RECORDS = st.dictionaries(st.sampled_from(_NAMES), _JSON, max_size=4).map(lambda r: json.dumps(r).encode())
_HEADERS = st.lists(
    st.tuples(
        st.sampled_from(["stream-nb-id", "stream-nb-label", "stream-nb-by"]),
        st.none() | st.binary(max_size=5),
    )
)


@settings(derandomize=True, deadline=None, max_examples=400, suppress_health_check=list(HealthCheck))
@given(_RECORDS | st.binary() | _RECORDS.map(lambda r: r[:-3]), _HEADERS)
def test_any_record_gets_exactly_one_prediction_or_dead_letter(bench, caplog, value, headers):
    written = bench.send(value, headers=headers)
    assert len(on(written, TOPICS.predictions) + on(written, TOPICS.dead_letters)) == 1
    assert not on(bench.send(value, headers=headers, topic=TOPICS.labels), TOPICS.predictions)
    assert not caplog.records


def test_prediction_too_large_for_its_topic_becomes_a_dead_letter(make_bench):
    bench = make_bench(record_bytes={TOPICS.predictions: 2000})
    written = bench.send(mail("hello"), key=b"k" * 2000, headers=SPAM)
    assert b"too large" in dict(on(written, TOPICS.dead_letters)[0].headers)["stream-nb-reason"]
    assert (outcomes(written), on(written, TOPICS.predictions)) == (["rejected"], [])


def test_features_that_cannot_be_stored_cost_one_record(make_bench):
    bench = make_bench({"preset": "textbook", "schema": {"*": "multinomial"}})
    assert on(bench.send({"features": {"a.b": 10**30, "a": {"b": 1}}}), TOPICS.dead_letters)


@pytest.mark.parametrize("label", [["spam"], "x" * 1001])
def test_inline_label_that_cannot_be_read_is_still_answered(bench, label):
    assert outcomes(bench.send({"text": "a", "label": label})) == ["rejected"]


def test_fields_that_nobody_named_may_hold_anything(make_bench):
    bench = make_bench(layout=Layout(text=("body",)))
    row = {
        "body": "hello",
        "label": "a",
        "from": {"email": "x"},
        "html": False,
        "features": {"x": 1},
        "subject": 3,
    }
    assert outcomes(bench.send(row)) == ["learned"]
    assert bench.model.describe()["features"] == {}
    with pytest.raises(SettingsError, match="cannot name"):
        Layout(id='a"b')


@pytest.mark.parametrize(
    "large", [{"value": mail("x" * 5000)}, {"value": mail("x"), "headers": [("h", b"x" * 5000)]}]
)
def test_copy_too_large_for_its_route_becomes_a_dead_letter(make_bench, large):
    bench = make_bench(route=True, record_bytes={"t.unsure": 5000})
    (letter,) = on(bench.send(**large), TOPICS.dead_letters)
    assert dict(letter.headers)["stream-nb-reason-code"] == b"limit"
    assert on(bench.written, "t.unsure") + on(bench.written, TOPICS.predictions) == []
    assert on(bench.send(mail("small")), "t.unsure")


def test_inputs_and_feedback_in_one_batch_each_get_their_own_answer(bench):
    records = [
        Outgoing(TOPICS.labels, mail("old", "a"), headers=SPAM),
        Outgoing(TOPICS.input, b""),
        Outgoing(TOPICS.input, mail("new", "b")),
        Outgoing(TOPICS.labels, b'{"id": "b", "label": "ham"}'),
        Outgoing(TOPICS.input, mail("newer", "c")),
    ]
    written = bench.stage.send(records)
    assert [prediction["id"] for prediction in objects(written, TOPICS.predictions)] == ["b", "c"]
    results = objects(written, TOPICS.label_results)
    assert [(result["id"], result["label"]) for result in results] == [("a", "spam"), ("b", "ham")]
    assert len(on(written, TOPICS.dead_letters)) == 1
