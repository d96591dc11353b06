"""`NaiveBayes` with what users of river, numpy and pandas bring."""

import math
from datetime import datetime, timedelta

import numpy as np
import pytest
from river import feature_extraction
from river.datasets import synth

from benchmarks.tables import accuracy
from stream_nb import InputError, NaiveBayes
from tests.support.records import trained


def test_features_may_be_numbered_as_by_rivers_generators():
    assert accuracy(list(synth.SEA(seed=0).take(300)), "auto") > 0.8


def test_word_counts_may_hold_n_grams_and_the_schemas_own_star():
    counts = feature_extraction.BagOfWords(ngram_range=(1, 2), tokenizer=str.split).transform_one
    model = trained([(counts("free entry *"), "spam"), (counts("entry"), "ham")], schema={"*": "multinomial"})
    assert {"*:free entry", "*:*"} <= dict(model.explain(counts("free entry *"))).keys()


def test_settings_may_come_from_numpy_and_datetime():
    plain = NaiveBayes(alpha=0.5, labels=[0, 1], schema={"a": [1, 2]}, half_life=60, ledger_size=9)
    dressed = NaiveBayes(
        alpha=np.float64(0.5),
        labels=np.arange(2),
        schema={"a": np.array([1, 2])},
        half_life=timedelta(minutes=1),
        ledger_size=np.int64(9),
    )
    assert dressed.checksum() == plain.checksum()


def test_labels_that_python_holds_equal_are_one_class():
    model = trained([({}, True), ({}, 1), ({}, 1.0), ({}, False)])
    assert model.predict_proba_one({}) == pytest.approx({True: 0.75, False: 0.25})


def test_a_class_that_has_gone_leaves_no_trace_of_its_type():
    model = trained([({}, 7)])
    model.unlearn_one({}, 7)
    model.learn_one({}, "7")
    assert model.classes == ["7"]


def test_a_message_is_the_same_in_any_order_and_spelling():
    model = NaiveBayes()
    model.learn_one({"user": {"age": 30, "town": "Oslo"}, 0: 1, "none": None}, "a", id="1")
    model.learn_one({0: 1.0, "user": {"town": "Oslo", "age": np.int64(30)}}, "b", id="1")
    assert model.classes == ["b"]


def test_without_a_time_evidence_fades_by_the_present():
    model = NaiveBayes(half_life=timedelta(days=1))
    model.learn_one({}, "old", time=0)
    model.learn_one({}, "new")
    assert model.predict_proba_one({})["old"] < 1e-6
    with pytest.raises(InputError, match="Unix seconds"):
        model.learn_one({}, "new", time=datetime.now())


class Frame:
    """The part of a pandas frame that is used."""

    iloc, columns = None, ("a", "b")

    def to_dict(self, orient):
        return {"records": [{"a": 1.0, "b": math.nan}, {"a": 2.0, "b": "x"}]}[orient]


def test_a_frame_is_a_batch_in_which_nan_is_missing():
    model = NaiveBayes()
    model.learn_many(Frame(), np.arange(2))
    assert model.checksum() == trained([({"a": 1.0}, 0), ({"a": 2.0, "b": "x"}, 1)]).checksum()
    assert model.predict_many(Frame()) == [0, 1]


def test_one_record_is_no_batch():
    with pytest.raises(InputError, match="_one"):
        NaiveBayes().predict_many({"a": 1})


def test_classes_can_be_renamed_merged_and_retired_and_come_back_as_given():
    model = NaiveBayes()
    model.learn_many([{"x": "a"}, {"x": "b"}, {"x": "c"}], [1, 2, 3])
    model.relabel(1, 10)
    model.relabel(2, 10)
    model.retire(3)
    model.learn_one({"x": "a"}, 1)
    assert (model.classes, model.describe()["classes"]) == ([10], {"10": 3})
    with pytest.raises(InputError, match="retired"):
        model.learn_one({"x": "c"}, 3)
    model.revive(3)
    model.learn_one({"x": "c"}, 3, w=3)
    assert model.predict_many([{"x": "b"}, {"x": "c"}]) == [10, 3]
