import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from stream_nb.metrics.comparison import Answer, Comparison
from stream_nb.metrics.paired import LEVEL, difference_interval, mcnemar
from stream_nb.records.outputs import PredictionRecord, ResultRecord, Source
from stream_nb.records.pairing import Pairing


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 3000), st.integers(1, 3000), st.integers(0, 1000))
def test_the_p_value_is_scipys_and_the_interval_agrees_with_it(only_a, only_b, alike):
    p_value = mcnemar(only_a, only_b)
    assert p_value == pytest.approx(binomtest(only_a, only_a + only_b).pvalue, rel=1e-8, abs=1e-290)
    low, high = difference_interval(only_a, only_b, messages := only_a + only_b + alike)
    assert low <= (only_b - only_a) / messages <= high
    assert (low <= 0 <= high) == (p_value >= LEVEL)


@pytest.mark.parametrize(("messages", "rate"), [(100, 0.03), (1000, 0.02), (1000, 0.2)])
def test_equal_stages_are_seldom_called_different_and_the_interval_holds_the_truth(messages, rate):
    chance = np.random.default_rng(1)
    equal = chance.multinomial(messages, [rate, rate, 1 - 2 * rate], 3000).tolist()
    assert np.mean([mcnemar(a, b) < LEVEL for a, b, _ in equal]) <= LEVEL
    unequal = chance.multinomial(messages, [rate, 2 * rate, 1 - 3 * rate], 3000).tolist()
    intervals = [difference_interval(a, b, messages) for a, b, _ in unequal]
    assert np.mean([low <= rate <= high for low, high in intervals]) > 0.94


def says(label):
    return Answer(label, {"x": 0.25, "y": 0.25, label: 0.75})


@pytest.mark.parametrize(
    ("only_a", "only_b", "verdict"),
    [(0, 0, "too-few"), (5, 0, "too-few"), (6, 0, "b-better"), (12, 8, "within-chance"), (2, 20, "a-better")],
)
def test_the_verdict_follows_the_messages_that_only_one_got_wrong(only_a, only_b, verdict):
    comparison = Comparison()
    for a, b in ["yx"] * only_a + ["xy"] * only_b + ["yy"] * 3:
        comparison.add("x", says(a), says(b))
    comparison.add(None, says("x"), says("x"))
    report = comparison.report()
    assert (report["verdict"], report["agreed"], report["labelled"]) == (verdict, 4, only_a + only_b + 3)
    assert (report["a"]["errors"], report["b"]["errors"]) == (only_a + 3, only_b + 3)
    loss = -(only_a + 3) * math.log(0.25) - only_b * math.log(0.75)
    assert report["a"]["log_loss"] == pytest.approx(loss / report["labelled"])


def test_classes_count_under_their_present_names():
    comparison = Comparison({"x": "y", "y": "y"}.get)
    comparison.add("x", says("x"), says("y"))
    comparison.add("gone", says("x"), says("y"))
    report = comparison.report()
    assert (report["agreed"], report["retired"], report["a"]["errors"], report["b"]["log_loss"]) == (
        1,
        1,
        0,
        0,
    )


def prediction(id, topic, offset, label="x", digest="d"):
    return PredictionRecord(
        id=id, digest=digest, label=label, probabilities={}, unsure=False, source=Source(topic, 0, offset)
    )


def paired(same_input, a, b):
    pairing = Pairing(same_input)
    for side, predictions in enumerate((a, b)):
        for each in predictions:
            pairing.add_prediction(side, each, 1)
    return pairing


def test_on_one_topic_the_same_record_is_matched_and_a_repeated_message_counts_once():
    a = [
        prediction("1", "in", 0, "early"),
        prediction("1", "in", 1, "first"),
        prediction("1", "in", 2, "again"),
    ]
    pairing = paired(True, a, [msgspec.structs.replace(each, id="other field") for each in a[1:]])
    assert [(a.label, b.label) for _, a, b in pairing.pairs()] == [("first", "first")]
    assert pairing.unmatched() == [1, 0]


def test_on_two_topics_id_and_digest_must_match_unless_the_stages_made_the_ids_up():
    a = [prediction("1", "a", 0), prediction("2", "a", 1), prediction("a:0:2", "a", 2, digest="e")]
    b = [
        prediction("b:0:0", "b", 0, digest="e"),
        prediction("1", "b", 1),
        prediction("2", "b", 2, digest="f"),
    ]
    pairing = paired(False, a, b)
    assert (len(list(pairing.pairs())), pairing.unmatched()) == (2, [1, 1])


@pytest.mark.parametrize(
    ("results", "label"),
    [
        ([(1, 10, "x", "learned"), (2, 20, "y", "corrected")], "y"),
        ([(1, 10, "x", "learned"), (2, 20, None, "withdrawn")], None),
        ([(1, 10, "x", "frozen"), (2, 10, "y", "frozen")], "y"),
        ([(1, 10, "x", "learned"), (2, 20, "y", "rejected"), (3, 30, "y", "unmatched")], "x"),
        ([(1, 10, "x", "learned"), (2, 20, "y", "overruled"), (2, 21, "y", "frozen")], "x"),
        ([(1, 10, "x", "frozen", "person"), (2, 20, "y", "frozen", "machine")], "x"),
        # One stage had a correction, and the other answered the first label only afterwards.
        ([(1, 10, "x", "learned"), (2, 20, "y", "corrected"), (1, 30, "x", "frozen")], "y"),
        ([(1, 10, "renamed", "learned"), (2, 20, "y", "corrected"), (1, 30, "x", "frozen")], "y"),
    ],
)
def test_a_message_has_the_latest_label_that_stands(results, label):
    pairing = paired(True, *[[prediction("1", "in", 0)]] * 2)
    for offset, time, said, outcome, *by in results:
        result = ResultRecord(
            id="1", digest="d", label=said, outcome=outcome, source=Source("labels", 0, offset)
        )
        result.by = by[0] if by else msgspec.UNSET
        pairing.add_result(result, time)
    assert [found for found, _, _ in pairing.pairs()] == [label]
