import random
import tomllib

import pytest
from sklearn import datasets

from stream_nb.metrics.leaks import MAX_WARNINGS, LeakWatch, leak_warnings
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings

MIXES = {
    "even": {"approved": 1, "declined": 1},
    "rare": {"approved": 95, "declined": 5},
    "many": {"approved": 5, "declined": 3, "on-hold": 2, "on-appeal": 1},
}
CODES = {"approved": 12, "declined": 40, "on-hold": 25, "on-appeal": 90}
WORDS = ["the", "order", "was", "sent", "to", "a", "new", "address", "by", "post", "on", "monday"]


def text(chance):
    return " ".join(chance.choices(WORDS, k=30))


LEAKS = {
    "copy": lambda label, chance: label,
    "copy that is sometimes missing": lambda label, chance: label if chance.random() < 0.9 else None,
    "codes": lambda label, chance: f"T{CODES[label]}{chance.choice('ab')}",
    "number": lambda label, chance: CODES[label],
    "range": lambda label, chance: CODES[label] + chance.random(),
    "present": lambda label, chance: chance.random() if label == "declined" else None,
    "present text": lambda label, chance: text(chance) if label == "declined" else None,
    "quoted": lambda label, chance: f"{text(chance)} Status: {label.upper()}.",
    "tag": lambda label, chance: [chance.choice(WORDS), label],
}
HONEST = {
    "unique text id": lambda label, chance: f"{chance.getrandbits(64):x}",
    "unique number": lambda label, chance: chance.getrandbits(40),
    "constant": lambda label, chance: "same",
    "strong category": lambda label, chance: label if chance.random() < 0.9 else chance.choice(list(CODES)),
    "strong number": lambda label, chance: chance.gauss(CODES[label], 9),
    "often absent": lambda label, chance: (
        1 if chance.random() < (0.9 if label == "declined" else 0.1) else None
    ),
    "telling word": lambda label, chance: f"{text(chance)} {label if chance.random() < 0.6 else ''}",
}


def taught(rows, **settings):
    model = Model(Settings.create(**settings))
    for features, label in rows:
        assert model.teach(Lesson(features, label)).outcome == "learned"
    return model


def stream(makers, mix, count):
    chance = random.Random(1)
    for label in chance.choices(list(mix), list(mix.values()), k=count):
        yield {name: make(label, chance) for name, make in makers.items()}, label


@pytest.mark.parametrize("mix", MIXES)
def test_each_kind_of_leak_is_named_and_nothing_else(mix):
    for name, make in LEAKS.items():
        (warning,) = leak_warnings(taught(stream({name: make}, MIXES[mix], 600))) or [name]
        assert warning.startswith(f'The feature "{name}" gives the label away')
        assert not any(label in warning for label in CODES)
    assert leak_warnings(taught(stream(HONEST, MIXES[mix], 600))) == []


@pytest.mark.parametrize("preset", ["textbook", "river"])
def test_the_plain_likelihoods_show_leaks_too(preset):
    makers = {name: LEAKS[name] for name in ("copy", "number", "range", "present", "tag")}
    warnings = leak_warnings(taught(stream(makers | HONEST, MIXES["many"], 300), preset=preset))
    assert [warning.split('"')[1] for warning in warnings] == sorted(makers)


def test_a_small_sample_proves_nothing():
    assert leak_warnings(taught(stream(LEAKS, MIXES["even"], 30))) == []
    assert leak_warnings(taught(stream(LEAKS, {"approved": 1}, 100))) == []


@pytest.mark.parametrize(
    ("load", "rows"), [("iris", 150), ("iris", 100), ("wine", 178), ("breast_cancer", 569)]
)
def test_classes_that_measurements_tell_apart_are_no_leak(load, rows):
    table, labels = getattr(datasets, f"load_{load}")(return_X_y=True)
    pairs = [(dict(enumerate(row)), str(label)) for row, label in zip(table.tolist(), labels, strict=True)]
    assert leak_warnings(taught(pairs[:rows])) == []


def test_the_advice_is_a_schema_that_ends_the_warning():
    rows = list(stream({'after."queue"': LEAKS["copy"]}, MIXES["even"], 100))
    (warning,) = leak_warnings(taught(rows))
    assert leak_warnings(taught(rows, schema=tomllib.loads(warning.partition(" says ")[2]))) == []


def test_a_watch_takes_a_few_features_at_a_time_and_forgets_those_that_are_gone():
    model = taught(stream({f"copy{n}": LEAKS["copy"] for n in range(8)}, MIXES["even"], 100))
    watch = LeakWatch(counts_per_call=8)
    assert [len(watch.warnings(model)) for _ in range(4)] == [2, 4, MAX_WARNINGS + 1, MAX_WARNINGS + 1]
    assert watch.warnings(model) == leak_warnings(model)
    assert watch.warnings(taught([])) == []


def test_a_date_that_gives_the_label_away_is_named_once_and_as_a_whole():
    model = Model(Settings.create())
    for n in range(100):
        model.teach(Lesson({"refund": f"2026-12-{n % 28 + 1:02}"} if n % 2 else {}, "ab"[n % 2]))
    (warning,) = leak_warnings(model)
    assert '"refund" = "ignore"' in warning
