"""Figures by threshold, and the window of the labelled share."""

import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.metrics.quality import Quality, Served, Tally
from stream_nb.metrics.thresholds import COSTS
from stream_nb.model.decision import Decision
from stream_nb.model.ledger import Outcome
from stream_nb.records.metrics import QualityRecord


def served(weights):
    probabilities = {f"c{n}": weight / sum(weights) for n, weight in enumerate(weights)}
    return Served(Decision().decide(probabilities).label, probabilities, False)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.sampled_from([2, 3, 9]), st.booleans())
def test_each_row_is_what_its_cost_gives_on_the_final_labels(data, classes, keyed):
    weights = st.lists(st.sampled_from([0, 1, 2, 9, 99, 5000]), min_size=classes, max_size=classes).filter(
        any
    )
    messages = [served(each) for each in data.draw(st.lists(weights, min_size=6, max_size=6))]
    steps = st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["c0", "c1", None])), max_size=25)
    quality, labels = Quality(), {}
    for n, label in [(0, "c1"), *data.draw(steps)]:
        if label != (previous := labels.get(n)):
            outcome = Outcome("corrected" if label else "withdrawn", previous=previous)
            quality.answered(outcome, label, messages[n], 1.0, n + 1 if keyed else None)
        labels[n] = label
        quality = Quality.from_bytes(quality.to_bytes())
    for cost, row in zip(COSTS, QualityRecord.of(quality, 1.0, None, None, "c1").thresholds, strict=True):
        decide = Decision(cost={"c1": cost}).decide
        picked = [
            true for n, true in labels.items() if true and decide(messages[n].probabilities).label == "c1"
        ]
        wanted = list(labels.values()).count("c1")
        assert (row.cost, row.given) == (cost, len(picked))
        assert row.precision == (picked.count("c1") / len(picked) if picked else None)
        assert row.recall == (picked.count("c1") / wanted if wanted else None)


def test_an_undo_takes_a_message_out_of_the_thresholds_without_its_prediction():
    quality = Quality()
    for key, label in enumerate(["c0", "c0", "c1", "c2"], 1):
        quality.answered(Outcome("learned"), label, served([5, 3, 2]), 1.0, key)
    quality.relabelled([(1, None), (4, "c1")])
    assert quality.report()["positive"] == "c0"
    row = quality.report("c1")["thresholds"][0]
    assert (row["given"], row["precision"], row["recall"]) == (3, 2 / 3, 1)


def test_hundreds_of_classes_add_little_to_a_snapshot_that_the_first_release_can_read():
    quality = Quality()
    for n in range(300):
        quality.answered(Outcome("learned"), f"c{n}", served([1] * 300), 1.0)
    version, state = msgspec.msgpack.decode(quality.to_bytes())
    assert version == 1 and len(msgspec.msgpack.encode(state[8:])) < 20_000
    # That release writes the first eight fields only.
    earlier = Quality.from_bytes(msgspec.msgpack.encode((1, state[:8])))
    assert (earlier.report()["labelled"], earlier.report()["thresholds"]) == (300, [])


def label(quality, count, errors):
    for n in range(count):
        quality.answered(
            Outcome("learned"), "c1" if n * errors % count < errors else "c0", served([9, 1]), 1.0
        )


def predict(quality, count):
    for _ in range(count // 100):
        quality.tallied(Tally({"c0": 100}), 1.0)


@pytest.mark.parametrize(("batch", "meanwhile"), [(1000, 0), (1000, 100), (4000, 100), (4000, 1000)])
def test_a_batch_of_late_labels_is_set_against_the_predictions_that_it_is_about(batch, meanwhile):
    quality = Quality()
    for _ in range(4):
        predict(quality, 25 * batch)
        for _ in range(batch // 500):
            label(quality, 500, errors=25)
            predict(quality, meanwhile)
        for later in 0, 1500:
            predict(quality, later)
            recent = quality.report()["recent"]
            assert recent["corrections_per_thousand"] == pytest.approx(2, rel=0.15)
            assert recent["labelled_share"] == pytest.approx(0.04, rel=0.15)
    assert recent["coverage"]["labelled"] <= 2 * batch


def test_with_prompt_labels_the_window_moves_on_and_shows_a_rise():
    quality, chance = Quality(), random.Random(1)
    for errors in [1] * 100 + [20] * 30:
        predict(quality, chance.choice([100, 200]))
        label(quality, 100, errors)
    recent = quality.report()["recent"]
    assert recent["coverage"]["labelled"] == 1100
    assert recent["corrections_per_thousand"] == 1000 * 220 / recent["coverage"]["predictions"]
