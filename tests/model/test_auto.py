import csv
import random

import pytest
from river import datasets

from benchmarks.tables import accuracy, sklearn_table
from stream_nb.model.file import load_model, save_model
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.records import trained
from tests.support.shared import shared_path


def bells(n, seed=0, shares=(1, 1)):
    rng = random.Random(seed)
    labels = rng.choices(range(len(shares)), shares, k=n)
    return [({f"x{j}": rng.gauss(1.2 * c, 1) for j in range(3)}, str(c)) for c in labels]


def choices(model):
    return {name: feature["likelihood"] for name, feature in model.describe()["features"].items()}


@pytest.mark.parametrize(("name", "least"), [("ImageSegments", 0.87), ("Phishing", 0.91), ("Bananas", 0.69)])
def test_auto_reaches_its_target_on_rivers_tables(name, least):
    assert accuracy(list(getattr(datasets, name)()), "auto") >= least


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_auto_stays_within_a_point_of_textbook_on_small_tables(name):
    """One record is half a point here, so several orders are averaged."""
    orders = [random.Random(seed).sample(sklearn_table(name), 150) for seed in range(4)]
    assert sum(accuracy(pairs, "auto") - accuracy(pairs, "textbook") for pairs in orders) / 4 >= -0.01


def test_a_table_sorted_by_class_is_learned_as_well():
    rng = random.Random(0)
    pairs = [
        ({"flag": int(rng.random() < p), "x": rng.gauss(3 * p, 1)}, p) for p in [0.1] * 800 + [0.9] * 300
    ]
    auto, textbook = (trained(pairs, preset=preset) for preset in ("auto", "textbook"))
    assert (
        sum(auto.predict_one(x) == y for x, y in pairs)
        >= sum(textbook.predict_one(x) == y for x, y in pairs) - 11
    )


def test_free_text_in_a_column_is_tokenised():
    with shared_path("tables/sms.csv").open(encoding="utf-8") as file:
        pairs = [({"text": row["text"]}, row["label"]) for row in csv.DictReader(file)]
    assert accuracy(pairs, "auto") > 0.98


def test_auto_chooses_for_each_feature_from_the_stream():
    rng, pairs = random.Random(0), []
    for x, y in bells(600):
        ring = rng.gauss(0, 1) if y == "0" else rng.choice([-1, 1]) * rng.uniform(0.9, 1.1)
        text = " ".join(f"w{rng.randrange(50)}" for _ in range(5))
        pairs.append(({"bell": x["x0"], "ring": ring, "town": f"New Town {y}", "note": text}, y))
    assert choices(trained(pairs)) == {
        "bell": "gaussian",
        "ring": "binned",
        "town": "categorical",
        "note": "text",
    }


@pytest.mark.parametrize("spell", [lambda x: x + 1e9, lambda x: x * 1e-12, lambda x: x * 1e40])
def test_bins_need_no_range_in_advance(spell):
    rng = random.Random(0)
    pairs = [({"x": spell(x)}, str(int(x) % 2)) for x in (rng.uniform(0, 4) for _ in range(1500))]
    for options in ({}, {"schema": {"x": "binned"}}):
        model = trained(pairs[:1200], **options)
        assert sum(model.predict_one(x) == y for x, y in pairs[1200:]) > 270


def test_a_column_of_numbers_that_opens_with_a_word_is_still_learned():
    pairs = [({"x": x["x0"] + 3 * int(y)}, y) for x, y in bells(400)] + [({"x": "too high"}, "1")] * 20
    model = trained([({"x": "unknown"}, "0"), *pairs[100:]])
    assert sum(model.predict_one(x) == y for x, y in pairs[:100]) > 93
    assert model.predict_proba_one({"x": "too high"})["1"] > 0.9
    assert choices(model) == {"x": "categorical and gaussian"}


def test_amounts_that_are_mostly_zero_are_learned_also_after_an_upgrade_and_a_load(tmp_path):
    rng = random.Random(0)
    rows = [
        Lesson(
            {f"x{j}": (rng.random() < 0.06) * rng.gauss(20 + 15 * (n % 2), 5) for j in range(40)}, "ab"[n % 2]
        )
        for n in range(800)
    ]
    model = Model(Settings.create(edition=1))
    for n, row in enumerate(rows[:600]):
        model.teach_or_raise(row)
        if n == 100:
            model.upgrade()
            save_model(model, tmp_path / "m")
            model = load_model(tmp_path / "m")
    given = model.predict(row.features for row in rows[600:])
    assert sum(each.label == row.label for each, row in zip(given, rows[600:], strict=True)) > 170


def test_numbers_that_are_codes_are_told_apart():
    rng = random.Random(0)
    label_of = {float(code): rng.choice("abc") for code in range(10_001, 10_041)}
    model = trained([({"zip": code}, label_of[code]) for code in rng.choices(list(label_of), k=1500)])
    assert {code: model.predict_one({"zip": code}) for code in label_of} == label_of


@pytest.mark.parametrize(
    "extra",
    [
        lambda i: {"id": i},
        lambda i: {"id": f"user-{i}"},
        lambda i: {"one": 1.0, "same": "same", "tags": ["same"]},
        lambda i: {"late": i * 7919 % 100} if i > 700 else {},
        lambda i: {"x0": 1e99} if i == 500 else {},
    ],
    ids=["row number", "id", "constants", "late feature", "wild value"],
)
def test_a_useless_column_does_no_harm_even_to_a_rare_class(extra):
    pairs = bells(1500, shares=(50, 50, 0, 0, 1))
    plain = trained(pairs[:1000])
    padded = trained([(x | extra(i), y) for i, (x, y) in enumerate(pairs[:1000])])
    tests = pairs[1000:] + bells(50, seed=1, shares=(0, 0, 0, 0, 1))
    right = sum(padded.predict_one(x | extra(i)) == y for i, (x, y) in enumerate(tests, 1000))
    assert right >= sum(plain.predict_one(x) == y for x, y in tests) - 0.015 * len(tests)


def test_the_size_of_a_model_of_numbers_is_bounded():
    small, large = (len(trained(bells(n)).__getstate__()) for n in (4_100, 16_100))
    assert large < 1.5 * small


def test_a_withdrawn_wild_value_gives_the_bell_curve_back():
    pairs = bells(500)
    model = trained(pairs)
    model.learn_one({"x0": 1e99}, "0")
    model.unlearn_one({"x0": 1e99}, "0")
    assert model.describe()["features"] == trained(pairs).describe()["features"]


def lead_over_textbook(make, classes, n=500):
    rng = random.Random(0)
    pairs = [(make(rng, c), c) for c in rng.choices(range(classes), k=n)]
    return accuracy(pairs, "auto") - accuracy(pairs, "textbook")


def test_a_narrow_class_keeps_its_own_variance_beside_wide_ones():
    def make(rng, c):
        return {f"x{j}": rng.gauss(c % 3, 4.0 ** ((c + j) % 5 - 2)) for j in range(3)}

    assert lead_over_textbook(make, 15) > -0.01


def test_the_words_of_a_timestamp_do_no_harm():
    def make(rng, c):
        return {"at": ":".join(str(rng.randrange(60)) for _ in range(5)), "x": rng.gauss(1.5 * c, 1)}

    assert lead_over_textbook(make, 4) > -0.01


def test_repeats_in_a_list_of_tokens_count():
    def make(rng, c):
        return {"tokens": rng.choices("abc", [2 + c, 2, 3 - c], k=40)}

    assert lead_over_textbook(make, 2) > -0.01


def test_a_code_learned_as_a_string_is_recognised_as_a_number():
    model = trained([({"doors": "2"}, "small"), ({"doors": "5more"}, "large")] * 5)
    assert model.predict_proba_one({"doors": 2}) == model.predict_proba_one({"doors": "2"})
    assert [name for name, _ in model.explain({"doors": 2})] == ["doors=2"]
