"""What holds for every preset and every likelihood."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest

from stream_nb import InputError, NaiveBayes, SettingsError
from stream_nb.model.features import decode_features, encode_features
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.records import LABELS, SCHEMA, largest_difference, records, trained
from tests.support.shared import ROOT

PLAIN = {name: rule for name, rule in SCHEMA.items() if rule != "binned"}
"""Leaves out the one likelihood whose bins depend on the order."""


def test_an_empty_model_predicts_nothing(options, stream):
    model, x = NaiveBayes(**options), stream[0][0]
    assert (model.predict_one(x), model.predict_proba_one(x), model.explain(x)) == (None, {}, [])


def test_each_feature_alone_beats_guessing(options, stream):
    model = trained(stream[:200], **options)
    for name in {name for x, _ in stream for name in x} - {"row"}:
        pairs = [({name: x[name]}, y) for x, y in stream[200:] if name in x]
        assert np.mean([model.predict_one(x) == y for x, y in pairs]) > 0.42, name


def test_predicting_explaining_and_describing_change_nothing(options, stream):
    quiet, asked = NaiveBayes(**options), NaiveBayes(**options)
    for x, y in stream[:60]:
        asked.predict_one(x | {"unknown": 1.0, "words": ["never", "seen"]})
        asked.explain(x)
        asked.describe()
        asked.learn_one(x, y)
        quiet.learn_one(x, y)
    assert asked.checksum() == quiet.checksum()
    assert largest_difference(asked, quiet, stream) == 0


def test_a_batch_gives_the_probabilities_of_single_records(options):
    pairs = records(200, mail=False)
    model = trained(pairs, **options)
    filled = [pairs[0][0] | pairs[1][0] | pairs[2][0] | x for x, _ in pairs[:40]]
    xs = filled + [x for x, _ in pairs[40:60]]
    for x, batched in zip(xs, model.predict_proba_many(xs), strict=True):
        assert batched == pytest.approx(model.predict_proba_one(x), abs=1e-12)


def test_the_checksum_depends_neither_on_batches_nor_on_the_trip_through_bytes(options, stream):
    lessons = [Lesson(x, y, (str(i), "")) for i, (x, y) in enumerate(stream[:120])]
    single, batched = Model(Settings.create(**options)), Model(Settings.create(**options))
    expected = [(single.predict([lesson.features])[0], single.teach(lesson)) for lesson in lessons]
    for lesson in lessons:
        lesson.features = decode_features(encode_features(lesson.features))
    assert batched.test_then_teach(lessons[:7]) + batched.test_then_teach(lessons[7:]) == expected
    assert batched.checksum() == single.checksum()


def test_the_checksum_does_not_depend_on_vector_instructions_or_hash_seeds():
    code = """if True:
        from tests.support.records import SCHEMA, records, trained
        for preset in ("textbook", "auto", "mail"):
            print(trained(records(400), preset=preset, schema=SCHEMA).checksum())
    """
    bare = {
        "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
        "PYTHONHASHSEED": "1",
    }
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=os.environ | env)
        for env in ({}, bare)
    )
    assert first == second
    assert len(set(first.split())) == 3


@pytest.mark.parametrize("preset", ["textbook", "river", "auto"])
def test_unlearning_restores_counts_exactly(preset, stream):
    counted = ("age", "code", "bag", "tags", "note", "seen")
    pairs = [({name: x[name] for name in counted if name in x}, y) for x, y in stream]
    model = trained(pairs[:20], preset=preset, schema=SCHEMA)
    before = model.describe()["features"]
    for x, y in [*pairs[20:], ({"other": "value"}, "typo")]:
        model.learn_one(x, y)
    for x, y in [({"other": "value"}, "typo"), *pairs[20:]]:
        model.unlearn_one(x, y)
    assert model.describe()["features"] == before
    assert sorted(model.classes) == sorted(LABELS)


@pytest.mark.parametrize("preset", ["textbook", "river"])
def test_unlearning_restores_probabilities_within_rounding(preset, stream):
    pairs = [(x | {"level": None}, y) for x, y in stream]
    model = trained(pairs, preset=preset, schema=PLAIN)
    for x, y in pairs[100:]:
        model.unlearn_one(x, y)
    assert largest_difference(model, trained(pairs[:100], preset=preset, schema=PLAIN), pairs) < 1e-9


def test_unlearning_everything_leaves_a_model_that_starts_again(options, stream):
    model = trained(stream[:50], **options)
    for x, y in stream[:50]:
        model.unlearn_one(x, y)
    assert model.describe()["features"] == model.predict_proba_one(stream[0][0]) == {}
    model.learn_one(*stream[0])
    assert model.predict_one(stream[1][0]) == stream[0][1]


@pytest.mark.parametrize("preset", ["textbook", "river"])
def test_merged_halves_equal_the_whole(preset, stream):
    by_label = sorted(stream, key=lambda pair: pair[1])
    first, second, whole = (
        trained(part, preset=preset, schema=PLAIN) for part in (by_label[:150], by_label[150:], stream)
    )
    untouched = second.checksum()
    first.merge(second)
    assert largest_difference(first, whole, stream) < 1e-9
    first.learn_one(*stream[0])
    assert second.checksum() == untouched


def test_merged_halves_are_as_accurate_as_the_whole(options, stream):
    merged = NaiveBayes(**options)
    merged.merge(trained(stream[:100], **options))
    merged.merge(trained(stream[100:200], **options))
    assert np.mean([merged.predict_one(x) == y for x, y in stream[200:]]) > 0.95
    for x, y in stream[100:200]:
        merged.unlearn_one(x, y)
    assert merged.describe()["learned"] == 100


def test_models_that_disagree_are_not_merged():
    numbers = trained([({"a": 1.0}, "x")])
    before = numbers.checksum()
    with pytest.raises(SettingsError, match="same settings"):
        numbers.merge(NaiveBayes("river"))
    with pytest.raises(InputError, match="'a' is auto-number in one model"):
        numbers.merge(trained([({"a": "text"}, "y")]))
    assert numbers.checksum() == before


def test_a_copy_continues_bit_for_bit(options, stream):
    model = NaiveBayes(**options, half_life=100)
    for time, (x, y) in enumerate(stream[:150]):
        model.learn_one(x, y, id=str(time), time=time)
    twin = copy.deepcopy(model)
    assert largest_difference(model, twin, stream) == 0
    for each in (model, twin):
        for time, (x, y) in enumerate(stream[150:], 150):
            each.learn_one(x, y, id=str(time), time=time)
            each.learn_one(stream[time - 150][0], y, id=str(time - 150), time=time)
    assert twin.checksum() == model.checksum()
    assert largest_difference(model, twin, stream) == 0


def test_an_explanation_adds_up_to_the_log_odds_without_the_prior():
    model = trained(
        [({"n": i + 3 * c, "c": str(c + i % 2), "t": ["x", "yz"[c]]}, c) for i in range(4) for c in (0, 1)],
        preset="textbook",
    )
    x = {"n": 4, "c": "2", "t": ["z", "unknown"]}
    parts, p = dict(model.explain(x)), model.predict_proba_one(x)
    assert set(parts) == {"n", "c=2", "t:z"}
    assert sum(parts.values()) == pytest.approx(np.log(p[1] / p[0]))
    assert model.explain(x, 1) == [max(parts.items(), key=lambda part: abs(part[1]))]


def test_labels_come_back_in_the_type_they_were_given(tmp_path):
    trained([({"a": "x"}, True), ({"a": "y"}, np.int64(7)), ({"a": "z"}, "other")]).save(tmp_path / "model")
    assert list(map(repr, NaiveBayes.load(tmp_path / "model").classes)) == ["True", "7", "'other'"]


@pytest.mark.parametrize("preset", ["textbook", "auto"])
def test_the_checksum_sees_which_words_were_counted_and_forgets_the_unlearned(preset):
    start = [({"t": ["a", "b"]}, "x"), ({"t": ["a", "c"]}, "y")]
    one, other = (trained([*start, ({"t": [word]}, "x")], preset=preset) for word in ("new", "other"))
    assert one.checksum() != other.checksum()
    before = one.checksum()
    one.learn_one({"t": ["a", "c", "d"]}, "x")
    one.unlearn_one({"t": ["a", "c", "d"]}, "x")
    assert one.checksum() == before
