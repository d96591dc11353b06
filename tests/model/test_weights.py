"""A lesson's weight: it equals repeating the record, and comes out again exactly."""

import io
import math
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from river import stats
from sklearn import naive_bayes

from stream_nb import InputError, NaiveBayes, mail_features
from stream_nb.model.file import read_model, write_model
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.records import SCHEMA, records

PAIRS = records(120, mail=False)
# `auto` tests a string once, however much it weighs. The others follow a repeat in every step.
NO_STRINGS = SCHEMA | {"user.town": "ignore", "user.new": "ignore", "seen": "ignore"}
UNBINNED = SCHEMA | {"level": "gaussian"}


def taught(lessons, **options):
    model = Model(Settings.create(**options))
    for lesson in lessons:
        model.teach_or_raise(lesson)
    return model


def stored(model):
    file = io.BytesIO()
    write_model(model, file)
    return file.getvalue()


def assert_alike(one, other):
    xs = [x for x, _ in records(40, seed=99, mail=False)]
    for own, theirs in zip(one.predict(xs), other.predict(xs), strict=True):
        assert own.probabilities == pytest.approx(theirs.probabilities, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("preset", "schema"), [("textbook", SCHEMA), ("river", SCHEMA), ("auto", NO_STRINGS)]
)
def test_a_whole_weight_equals_repeating_the_record(preset, schema, seed):
    weights = random.Random(seed).choices([0, 1, 2, 3, 7, 20], k=len(PAIRS))
    weighted = [Lesson(x, y, weight=w) for (x, y), w in zip(PAIRS, weights, strict=True)]
    repeated = [Lesson(each.features, each.label) for each in weighted for _ in range(each.weight)]
    assert_alike(
        taught(weighted, preset=preset, schema=schema), taught(repeated, preset=preset, schema=schema)
    )


def test_after_a_refresh_the_order_of_weighted_numbers_does_not_matter():
    weighted = [Lesson(x, y, weight=1 + i % 4) for i, (x, y) in enumerate(PAIRS)]
    repeated = [Lesson(each.features, each.label) for each in weighted for _ in range(each.weight)]
    models = [taught(lessons, schema=NO_STRINGS) for lessons in (weighted[::-1], repeated)]
    for model in models:
        model.evidence.refresh()
    assert_alike(*models)


def test_a_weight_does_not_make_noise_look_telling():
    draw = random.Random(1)
    noise = [{"text": " ".join(f"w{draw.randrange(3000)}" for _ in range(12))} for _ in range(700)]
    model = taught(Lesson(x, draw.choice("ab"), weight=10) for x in noise[:600])
    assert max(max(each.probabilities.values()) for each in model.predict(noise[600:])) < 0.75


def test_a_constant_stays_constant_under_any_weight():
    model = taught(
        [Lesson({"x": 0.1}, "a", weight=3), Lesson({"x": 0.1}, "a", weight=0.7)], preset="textbook"
    )
    figures = model.describe()["features"]["x"]["classes"]["a"]
    assert (figures["mean"], figures["variance"]) == (0.1, 0)


@pytest.mark.parametrize("rule", ["multinomial", "bernoulli"])
def test_fractions_agree_with_scikit_learn(rule):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(0, 3, (60, 8)), rng.choice(["a", "b", "c"], 60), rng.uniform(0.01, 5, 60)
    xs = [{f"w{j}": n for j, n in enumerate(row)} for row in X.tolist()]
    lessons = [Lesson(x, str(label), weight=w) for x, label, w in zip(xs, y, weights, strict=True)]
    model = taught(lessons, preset="textbook", schema={"*": rule})
    oracle = getattr(naive_bayes, f"{rule.title()}NB")().fit(X, y, sample_weight=weights)
    own = [[each.probabilities[label] for label in "abc"] for each in model.predict(xs)]
    assert own == pytest.approx(oracle.predict_proba(X), abs=1e-7)


def test_weighted_moments_agree_with_river():
    draw, oracle = random.Random(0), stats.Var(ddof=0)
    lessons = [Lesson({"x": draw.gauss(5, 2)}, "a", weight=draw.uniform(0.01, 5)) for _ in range(100)]
    for lesson in lessons:
        oracle.update(lesson.features["x"], lesson.weight)
    figures = taught(lessons, preset="river").describe()["features"]["x"]["classes"]["a"]
    assert (figures["mean"], figures["variance"]) == pytest.approx((oracle.mean.get(), oracle.get()))


@pytest.mark.parametrize("half_life", [None, 400])
def test_corrections_and_withdrawals_take_out_the_weight_that_went_in(half_life):
    draw, options = random.Random(3), {"preset": "textbook", "schema": UNBINNED, "half_life": half_life}
    first = [
        Lesson(x, y, (str(i), ""), time=i, weight=draw.uniform(0.1, 9)) for i, (x, y) in enumerate(PAIRS)
    ]
    model = read_model(io.BytesIO(stored(taught(first, **options))))
    later = []
    for old in first[60:]:
        label, weight = draw.choice([None, old.label, "news"]), draw.choice([1, 2.5])
        later.append(Lesson(old.features, label, old.key, time=200, weight=weight))
        assert model.teach(later[-1]).outcome == ("corrected" if label else "withdrawn")
        assert model.teach(later[-1]).outcome == "duplicate"
    for old in first[:20]:
        model.unlearn(Lesson(old.features, old.label, old.key))
    assert_alike(model, taught([*first[20:60], *(each for each in later if each.label)], **options))


def test_a_record_without_an_id_is_unlearned_with_the_weight_that_is_given():
    base = [Lesson(x, y) for x, y in PAIRS[1:]]
    heavy = Lesson(*PAIRS[0], weight=1234.5)
    model = taught([*base, heavy], preset="textbook", schema=UNBINNED)
    model.unlearn(heavy)
    assert_alike(model, taught(base, preset="textbook", schema=UNBINNED))


def test_a_slot_of_the_ledger_does_not_pass_its_weight_on():
    lessons = [Lesson({"x": "u"}, "a", (str(i), ""), weight=w) for i, w in enumerate([1, 5, 6, 7, 8, 1, 1])]
    model = taught(lessons, preset="textbook", ledger_size=5)
    assert [row.weight for row in model.ledger] == [6, 7, 8, 1, 1]


def test_merged_models_keep_their_weights():
    model, other = (taught([Lesson({"x": "u"}, "a", (id, ""), weight=w)]) for id, w in (("1", 1), ("2", 4)))
    model.merge(other)
    model.unlearn(Lesson({"x": "u"}, "a", ("2", "")))
    assert model.evidence.classes.weights == [1]


@pytest.mark.parametrize("own", ["a", "b"])
def test_a_weighted_label_stands_aside_for_a_users_and_comes_back_whole(own):
    model = taught([Lesson({"x": "u"}, "a", ("1", ""), weight=4)], preset="textbook")
    model.teach_or_raise(Lesson({"x": "u"}, own, ("1", ""), "person", 5.0, user="ann"))
    assert model.evidence.classes.weights == [1]
    model = read_model(io.BytesIO(stored(model)))
    model.undo("ann", 0)
    assert (model.classes, model.evidence.classes.weights) == (["a"], [4])
    assert model.teach(Lesson({"x": "u"}, "a", ("1", ""), weight=4)).outcome == "duplicate"
    assert model.teach(Lesson({"x": "u"}, "a", ("1", ""), weight=2)).outcome == "corrected"
    assert model.evidence.classes.weights == [2]


def test_weight_0_changes_nothing_and_weight_1_is_no_weight():
    plain = taught(Lesson(x, y, (str(i), "")) for i, (x, y) in enumerate(PAIRS))
    model = taught(Lesson(x, y, (str(i), ""), weight=np.int64(1)) for i, (x, y) in enumerate(PAIRS))
    for nothing in (Lesson({"new": 1}, "other", weight=0), Lesson(PAIRS[0][0], "other", ("0", ""), weight=0)):
        model.teach_or_raise(nothing)
        model.unlearn(nothing)
    assert stored(model) == stored(plain)
    assert stored(model).startswith(b"stream-nb model 1\n")


@pytest.mark.parametrize(
    ("lesson", "reason"),
    [
        *(
            (Lesson({"x": 1}, "a", weight=w), "from 0 to")
            for w in (-1, math.nan, math.inf, 2e9, "2", None, [1])
        ),
        (Lesson(mail_features(b"Subject: hello\n\nthere"), "a", weight=2), "a mail takes no weight"),
        (Lesson({"x": 1}, "a", time=1.0, user="ann", weight=2), "a user's label takes no weight"),
    ],
)
def test_a_weight_that_cannot_be_used_is_refused(lesson, reason):
    model = taught([])
    with pytest.raises(InputError, match=reason):
        model.teach_or_raise(lesson)
    assert stored(model) == stored(taught([]))


def test_ids_that_a_gap_has_made_floats_are_still_those_of_their_records():
    model, xs = NaiveBayes(), [{"n": n} for n in range(4)]
    model.learn_many(xs[:3], "aaa", ids=pd.Series([0, None, 2]))
    model.learn_one(xs[3], "a", id="3.0")  # as the first release spelled it
    for n, id in (0, 0), (2, 2.0), (3, 3.0):
        model.learn_one(xs[n], "b", id=id)
    assert model.describe()["classes"] == {"a": 1, "b": 3}


def test_an_undo_takes_a_time_as_learning_does():
    model = NaiveBayes()
    model.learn_one({"n": 1}, "a", time=datetime(2026, 1, 2, tzinfo=UTC), user="ann")
    assert model.undo("ann", np.datetime64("2026-01-03"))["withdrawn"] == 0
    assert model.undo("ann", datetime(2026, 1, 1, tzinfo=UTC))["withdrawn"] == 1
