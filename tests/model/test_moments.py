import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.model.moments import Moments

samples = st.lists(st.integers(-1000, 1000).map(lambda n: n / 8), min_size=2, max_size=30)


def moments_of(values):
    moments = Moments()
    for value in values:
        moments.update(value)
    return moments


def assert_describes(moments, values):
    assert moments.total == len(values)
    assert moments.mean == pytest.approx(statistics.mean(values), abs=1e-8)
    assert moments.variance() == pytest.approx(statistics.variance(values), rel=1e-6, abs=1e-8)


@settings(derandomize=True)
@given(samples, samples)
def test_update_revert_and_merge_agree_with_the_definition(kept, other):
    merged = moments_of(kept)
    merged.merge(moments_of(other))
    assert_describes(merged, kept + other)
    reverted = moments_of(other + kept)
    assert_describes(reverted, kept + other)
    for value in other:
        reverted.revert(value)
    assert_describes(reverted, kept)


def test_the_variance_stays_right_near_a_billion():
    values = [1e9 + i % 7 for i in range(10_000)]
    assert moments_of(values).variance() == pytest.approx(statistics.variance(values), rel=1e-7)


@pytest.mark.parametrize("wild", [[1e9], [1e100], [1e15, -1e30, 1e15]])
def test_reverting_wild_values_leaves_no_trace(wild):
    values = [i % 7 / 3 for i in range(40)]
    moments = moments_of(values[:20] + wild + values[20:])
    for value in wild:
        moments.revert(value)
    assert moments == moments_of(values)


def test_equal_values_have_no_variance_once_the_other_is_reverted():
    moments = moments_of([0.1, 0.1, 0.7, 0.1])
    moments.revert(0.7)
    assert moments.variance() == 0


@pytest.mark.parametrize("start", [[1e99], [1e99, 1e99], [0.0, 0.0, 1e99], [3.0, 1e99]])
def test_a_wild_value_among_the_first_is_reverted_without_a_trace(start):
    moments, values = Moments(), [*start, 1.0, 2.0, 4.0]
    for x in values:
        moments.update(x)
    for _ in range(start.count(1e99)):
        moments.revert(1e99)
        values.remove(1e99)
    assert (moments.mean, moments.variance()) == pytest.approx((np.mean(values), np.var(values, ddof=1)))


def test_reverting_a_wild_value_that_was_dropped_by_fading_changes_nothing():
    moments = Moments()
    moments.update(1e99)
    moments.fade(2**-11)
    for x in (1.0, 3.0):
        moments.update(x)
    moments.revert(1e99, 2**-11)
    assert (moments.total, moments.mean, moments.variance()) == (2, 2, 2)


def test_a_weight_that_lies_partly_among_the_far_values_comes_out_whole():
    moments = Moments()
    moments.update(5000.0, 1)
    moments.update(0.0, 1)
    moments.revert(0.0, 1)
    moments.update(5000.0, 2)
    moments.revert(5000.0, 2)
    assert (moments.total, moments.mean) == (1, 5000)
