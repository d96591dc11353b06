"""Weights, ids and times in the batches that a program gives."""

from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from stream_nb import InputError, NaiveBayes
from stream_nb.model.feature_warnings import warn_once

XS = [
    {"size": 1.0, "town": "Oslo"},
    {"size": 2.5, "town": "Rome"},
    {"size": 4.0, "town": "Oslo"},
    {"size": 3.0},
]
YS = ["a", "b", "a", "b"]


def test_a_weight_counts_as_that_many_records_and_comes_out_again():
    weighted, repeated = NaiveBayes("textbook"), NaiveBayes("textbook")
    weighted.learn_many(XS, YS, np.array([3, 1, 1, 2]))
    weighted.learn_one({"size": 9.0}, 1, w=0)
    weighted.learn_one(XS[1], "a", 2.5)
    weighted.unlearn_one(XS[1], "a", 2.5)
    for n in (0, 0, 0, 1, 2, 3, 3):
        repeated.learn_one(XS[n], YS[n])
    assert weighted.predict_proba_one(XS[1]) == pytest.approx(repeated.predict_proba_one(XS[1]))
    weighted.learn_one(XS[0], "1")
    assert weighted.classes == ["a", "b", "1"]


@pytest.mark.parametrize(
    "times",
    [
        [0, 10, 20, 30],
        [datetime.fromtimestamp(n, UTC) for n in (0, 10, 20, 30)],
        pd.Series(pd.to_datetime([0, 10, 20, 30], unit="s")),
        pd.to_datetime([0, 10, 20, 30], unit="s", utc=True).tz_convert("Asia/Tokyo"),
    ],
    ids=["seconds", "datetimes", "pandas", "pandas-with-zone"],
)
def test_a_batch_with_ids_and_times_equals_its_records_one_by_one(times):
    many, one = NaiveBayes(half_life=10), NaiveBayes(half_life=10)
    many.learn_many(pd.DataFrame(XS), YS, 2, ids=pd.Series([1, 2, None, 4], dtype="Int64"), times=times)
    for n, id in enumerate(["1", "2", None, "4"]):
        one.learn_one(XS[n], YS[n], 2, id=id, time=10 * n)
    assert many.checksum() == one.checksum()
    many.learn_many(XS[:1], ["b"], ids=["1"], times=30)
    assert many.describe()["classes"] == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"w": [1, 2]}, "4 records but 2 weights"),
        ({"w": [-1] * 4}, "record 0: a weight"),
        ({"w": {"a": 2, "b": 1, "c": 1, "d": 1}}, "must be a list"),
        ({"ids": "abcd"}, "must be a list"),
        ({"ids": range(5)}, "5 ids"),
        ({"times": pd.Series([pd.NaT] * 4)}, "record 0: the time"),
        ({"times": datetime(2026, 1, 1)}, "with a zone"),
    ],
)
def test_what_does_not_fit_the_records_is_refused(options, cause):
    model = NaiveBayes()
    with pytest.raises(InputError, match=cause):
        model.learn_many(XS, YS, **options)
    assert model.classes == []


def test_a_frame_may_have_columns_of_any_kind():
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 7, np.nan], [0, 5, 10]),
            "code": pd.Categorical([3, 4, None]),
            "price": [Decimal("1.5"), Decimal("NaN"), None],
            "on": pd.to_datetime(["2026-12-29 14:05", None, None]),
            "tags": [["x", "y"], [], None],
        }
    )
    many, one = NaiveBayes(), NaiveBayes()
    many.learn_many(frame, "abb")
    first = {"band": "(0, 5]", "code": 3, "price": 1.5, "on": "2026-12-29T14:05", "tags": ["x", "y"]}
    one.learn_many([first, {"band": "(5, 10]", "code": 4, "tags": []}, {}], "abb")
    assert many.checksum() == one.checksum()
    assert many.predict_many(frame.iloc[:0]) == []
    with pytest.raises(InputError, match="two columns are named 'code'"):
        many.predict_many(frame[["code", "code"]])


@pytest.mark.parametrize(
    ("ordered", "schema", "is_named"),
    [(False, None, True), (True, None, False), (False, {"n": "categorical"}, False)],
)
def test_numbers_in_a_category_column_are_numbers_and_possible_codes_are_named(
    ordered, schema, is_named, caplog
):
    warn_once.cache_clear()
    framed, listed, values = NaiveBayes(schema=schema), NaiveBayes(schema=schema), [21, 25, 58, 63]
    framed.learn_many(pd.DataFrame({"n": pd.Categorical(values, ordered=ordered)}), "aabb")
    listed.learn_many([{"n": n} for n in values], "aabb")
    assert framed.checksum() == listed.checksum()
    assert ('say "categorical"' in caplog.text) == is_named
