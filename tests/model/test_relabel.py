"""Classes that are renamed, merged, retired and revived."""

import random

import pytest

from stream_nb import InputError, NaiveBayes, SettingsError
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.model.test_users import answers, counts, random_lessons, record, reloaded, stored, table_model
from tests.support.records import SCHEMA, records

UNBINNED = SCHEMA | {"level": "gaussian"}  # The edges of bins depend on when they were cut.


def lessons(seed, names=None, mail=False, count=90):
    pairs = records(count, seed, mail)
    return [Lesson(x, (names or {}).get(y, y), (str(i), ""), time=i) for i, (x, y) in enumerate(pairs)]


def taught(lessons, **options):
    model = Model(Settings.create(**options))
    for lesson in lessons:
        model.teach_or_raise(lesson)
    return model


def three(**options):
    return taught([Lesson({"x": name}, name, (name, "")) for name in "abc"], preset="textbook", **options)


def assert_alike(one, other, mail=False):
    assert one.describe()["classes"] == other.describe()["classes"]
    xs = [x for x, _ in records(30, 99, mail)]
    for own, theirs in zip(one.predict(xs), other.predict(xs), strict=True):
        assert own.probabilities == pytest.approx(theirs.probabilities, abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("preset", ["textbook", "river"])
def test_a_merged_model_equals_one_that_was_taught_the_merged_labels(preset, seed):
    draw = random.Random(seed)
    old, new = draw.sample(["ham", "spam", "news"], 2)
    options = {"preset": preset, "schema": UNBINNED, "half_life": 500 if seed % 2 else None}
    mail = seed == 0
    model, given = taught(lessons(seed, mail=mail), **options), lessons(seed, {old: new}, mail)
    other = taught(given, **options)
    model.relabel(old, new)
    assert_alike(model, other, mail)
    assert model.ledger.checksum() == other.ledger.checksum()
    model = reloaded(model)
    for lesson in draw.sample(given, 40):
        label = draw.choice([None, "ham", "spam", "news"])
        own = model.teach(Lesson(lesson.features, label, lesson.key, time=99))
        assert own == other.teach(
            Lesson(lesson.features, new if label == old else label, lesson.key, time=99)
        )
    assert_alike(model, other, mail)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("preset", ["textbook", "river"])
def test_a_model_without_a_retired_class_equals_one_that_never_had_it(preset, seed):
    gone, given = ["ham", "spam", "news"][seed], lessons(seed)
    model = taught(given, preset=preset, schema=UNBINNED)
    model.retire(gone)
    assert_alike(
        model, taught([each for each in given if each.label != gone], preset=preset, schema=UNBINNED)
    )


def test_a_rename_changes_no_probability(options):
    model, other = (taught(lessons(1, names, mail=True), **options) for names in ({}, {"ham": "good"}))
    model.relabel("ham", "good")
    assert_alike(model, other, mail=True)


def test_auto_merges_its_counts_and_stays_near_a_model_that_was_taught_so():
    model, other = (taught(lessons(1, names, count=400)) for names in ({}, {"news": "spam"}))
    model.relabel("news", "spam")
    assert model.describe()["features"]["seen"] == other.describe()["features"]["seen"]
    xs = [x for x, _ in records(200, 99, mail=False)]
    assert sum(p.label != q.label for p, q in zip(model.predict(xs), other.predict(xs), strict=True)) <= 2


@pytest.mark.parametrize(("old", "new"), [("ham", "news"), ("news", "ham"), ("spam", None)])
def test_a_mail_model_gives_back_every_count_after_a_merge_or_a_retirement(old, new):
    given = sorted(
        lessons(2, mail=True, count=150), key=lambda each: (each.time > 40, each.label)
    )  # rehearses
    model = taught(given, preset="mail", schema={"*": "ignore"})
    for label in "ham", "spam", "news":  # A class goes with its last message, and so would any count left.
        model.teach(Lesson({}, label))
    model.relabel(old, new) if new else model.retire(old)
    model = reloaded(model)
    for lesson in given:
        if lesson.label == old:
            assert model.teach(lesson).outcome == ("duplicate" if new else "rejected")
    for lesson in given:
        model.teach_or_raise(Lesson(lesson.features, None, lesson.key))
    assert model.describe()["mail"]["rows_used"] == [0, 0]


def test_a_merged_mail_model_is_about_as_good_as_one_that_was_taught_so():
    given, fresh = (lessons(seed, mail=True, count=400) for seed in (3, 4))
    options = {"preset": "mail", "schema": {"*": "ignore"}}
    model, other = taught(given, **options), taught(lessons(3, {"news": "spam"}, True, 400), **options)
    model.relabel("news", "spam")

    def errors(one):
        predictions = one.predict(each.features for each in fresh)
        return sum(
            (p.label == "ham") != (each.label == "ham") for p, each in zip(predictions, fresh, strict=True)
        )

    assert errors(model) <= 1.25 * errors(other) < len(fresh) / 4


def test_a_former_name_counts_as_the_present_one_through_a_chain():
    model = three()
    model.relabel("a", "b")
    model.relabel("b", "d")
    model = reloaded(model)
    assert model.teach(Lesson({"x": "a"}, "a", ("a", ""))).outcome == "duplicate"
    model.teach(Lesson({"x": "new"}, "a"))
    model.unlearn(Lesson({"x": "b"}, "b", ("b", "")))
    assert model.describe()["classes"] == {"d": 2, "c": 1}
    assert model.add_rule("example.org", "a").label == "d"
    assert model.describe()["former_names"] == {"a": "d", "b": "d"}


def test_a_name_can_be_given_back_or_swapped():
    model = three()
    for old, new in ("a", "x"), ("x", "a"), ("b", "x"), ("c", "b"), ("x", "c"):
        model.relabel(old, new)
    assert [each.label for each in model.predict({"x": name} for name in "abc")] == ["a", "c", "b"]
    assert model.names.former == {"x": "c"}
    assert [model.names.followed(name, 0) for name in "abc"] == ["a", "c", "b"]


def test_a_retired_label_is_rejected_until_it_is_revived():
    model = three()
    model.teach(Lesson({"x": "b"}, "b", ("b", ""), "person"))
    model.relabel("a", "b")
    model.retire("b")
    assert "'b' is retired" in model.teach(Lesson({"x": "c"}, "b", ("c", ""))).reason
    assert "'a' stands for 'b', which is retired" in model.teach(Lesson({"x": "c"}, "a")).reason
    assert model.teach(Lesson({"x": "b"}, "c", ("b", ""))).outcome == "learned"
    model.revive("b")
    assert model.teach(Lesson({"x": "a"}, "a", ("a", ""))).outcome == "learned"
    assert model.describe()["classes"] == {"c": 2, "b": 1}


def test_the_last_class_can_be_retired():
    model = three()
    for label in "abc":
        model.retire(label)
    assert model.predict([{"x": 1.5}])[0].label is None
    assert reloaded(model).teach(Lesson({"x": 1.5}, "d")).outcome == "learned"


@pytest.mark.parametrize(
    ("order", "names", "reason"),
    [
        ("relabel", ["B", "c"], "no class 'B'; it has 'b', 'c'"),
        ("relabel", ["a", "c"], "counts as 'b' already"),
        ("relabel", ["b", "b"], "the same"),
        ("relabel", ["b", " "], "empty"),
        ("retire", ["z"], "no class 'z'"),
        ("revive", ["b"], "these were: 'a'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(order, names, reason):
    model = three()
    model.relabel("a", "b")
    before = stored(model)
    with pytest.raises(InputError, match=reason):
        getattr(model, order)(*names)
    assert stored(model) == before


def test_edition_1_asks_for_an_upgrade():
    with pytest.raises(InputError, match="model upgrade"):
        three(edition=1).relabel("a", "b")


def test_the_allowed_labels_follow_and_each_earlier_list_still_fits():
    model = three(labels="a,b,c,d")
    lists = [model.settings.labels]
    for order, *names in (
        ["relabel", "a", "e"],
        ["relabel", "b", "a"],
        ["retire", "d"],
        ["relabel", "c", "e"],
        ["revive", "d"],
    ):
        getattr(model, order)(*names)
        lists.append(model.settings.labels)
        for labels in lists:
            reloaded(model).check_options(labels=labels)
    assert model.settings.labels == ("a", "d", "e")
    for wrong in "a,z", "a", "a,d,e,z":
        with pytest.raises(SettingsError, match="cannot change"):
            model.check_options(labels=wrong)


def test_python_keeps_getting_numbers(tmp_path):
    model = NaiveBayes()
    model.learn_many([{"x": "u"}, {"x": "v"}, {"x": "w"}], [1, 2, 3])
    for old, new in ("1", "7"), ("2", "two"), ("3", "7"):
        model._model.relabel(old, new)
    model.learn_one({"x": "u"}, 1)
    assert model.classes == [7, "two"]


def test_models_merge_only_if_neither_would_bring_back_a_name():
    model, other = three(), three()
    model.relabel("a", "b")
    for one, two in (model, other), (other, model):
        with pytest.raises(SettingsError, match="do the same to both"):
            one.merge(two)
    fresh = taught([Lesson({"x": "c"}, "c")], preset="textbook")
    fresh.merge(model)
    fresh.teach(Lesson({"x": "a"}, "a"))
    assert fresh.describe()["classes"] == {"c": 2, "b": 3}


def with_users(seed, names=None):
    model = Model(Settings.create(preset="textbook"))
    background = (Lesson(record(number), "abc"[number % 3]) for number in range(100, 280))
    for lesson in (*background, *random_lessons(seed, 120, 0, [None, "ann", "bob"])):
        lesson.label = (names or {}).get(lesson.label, lesson.label)
        model.teach(lesson)
    return model


@pytest.mark.parametrize("seed", range(8))
def test_a_rename_reaches_all_that_is_kept_of_users(seed):
    model, other = with_users(seed), with_users(seed, {"a": "z"})
    model.add_rule("example.org", "a", "ann")
    other.add_rule("example.org", "z", "ann")
    model.relabel("a", "z")
    assert list(model.people.dump()) == list(other.people.dump())
    assert model.people.checksum() == other.people.checksum() == reloaded(model).people.checksum()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("new", ["b", None])
def test_users_can_be_released_and_forgotten_after_a_merge_or_a_retirement(seed, new):
    model, alone = table_model(180), table_model(180)
    for lesson in random_lessons(seed, 120, 0, [None, "ann", "bob"]):
        if model.teach(lesson).outcome != "overruled" and lesson.user is None:
            alone.teach(lesson)
    for each in model, alone:
        each.relabel("a", new) if new else each.retire("a")
    model = reloaded(model)
    for user in "ann", "bob":
        summary, labels = model.user(user)
        assert "a" not in {*answers(model, user), *(each.label for each in labels)}
        assert summary.held == sum(not each.shared for each in labels)
        if seed % 2:
            model.release(user)
    for user in "ann", "bob":
        assert model.forget(user).remaining == 0
    for each in model, alone:  # What is left of a retired class's words would show in the smoothing.
        each.teach(Lesson({"words": [f"{c}{n}" for c in "abc" for n in range(5)]}, "c"))
    assert counts(model) == counts(alone)
