"""Classes are renamed, merged and retired while the stream goes on."""

import random

import pytest

from stream_nb.metrics.quality import Quality, Served, Tally
from stream_nb.model.ledger import Outcome


class Stream:
    """Predictions whose labels come at once, of which a share is wrong."""

    def __init__(self):
        self.quality, self.chance, self.key = Quality(), random.Random(1), 0

    def run(self, count, mix, wrong=0.02, names=None):
        """`names` maps a served class to what its labels are now called. None stands for no label."""
        alerts = []
        for said in self.chance.choices(list(mix), list(mix.values()), k=count):
            true = said
            if self.chance.random() < wrong:
                true = self.chance.choice([other for other in mix if other != said])
            served = Served(said, {name: 0.75 if name == said else 0.125 for name in mix}, False)
            self.key += 1
            alerts += self.quality.tallied(Tally({said: 1}), 1.0)
            if label := (names or {}).get(true, true):
                alerts += self.quality.answered(Outcome("learned"), label, served, 1.0, self.key)
        self.quality = Quality.from_bytes(self.quality.to_bytes())
        return {alert.alert for alert in alerts}


BEFORE = {"a": 80, "b": 15, "c": 5}


def test_a_renamed_class_has_the_figures_that_it_would_have_had_under_that_name():
    renamed, always = Stream(), Stream()
    renamed.run(1500, BEFORE)
    renamed.quality.relabel("a", "z")
    renamed.run(300, BEFORE, names={"a": "z"})
    renamed.run(300, {"z": 80, "b": 15, "c": 5})
    always.run(1500, {"z": 80, "b": 15, "c": 5})
    for _ in range(2):
        always.run(300, {"z": 80, "b": 15, "c": 5})
    assert renamed.quality.report("a") == always.quality.report("z")


@pytest.mark.parametrize(
    ("new", "after", "wrong"),
    [
        ("z", {"z": 80, "b": 15, "c": 5}, 0.02),
        ("b", {"b": 95, "c": 5}, 0.01),
        (None, {"b": 30, "c": 70}, 0.1),
    ],
)
def test_a_change_to_the_largest_class_is_no_drift_but_real_drift_is_still_found(new, after, wrong):
    stream = Stream()
    assert not stream.run(2200, BEFORE)
    stream.quality.retire("a") if new is None else stream.quality.relabel("a", new)
    assert not stream.run(1600, BEFORE, names={"a": new})  # served by a worker that lags
    assert not stream.run(2000, after, wrong)
    assert stream.run(1000, dict.fromkeys(after, 1) | {"b": 0.1 if new else 9}, 0.4) == {
        "error-drift",
        "prediction-drift",
    }
    report = stream.quality.report()
    assert report["predictions"] == 6800
    assert "'a'" not in str(report)


def scored(*cells):
    quality = Quality()
    for key, (true, said) in enumerate(cells, 1):
        quality.tallied(Tally({said: 1}), 1.0)
        quality.answered(Outcome("learned"), true, Served(said, {true: 0.25, said: 0.5}, False), 1.0, key)
    return quality


def test_after_a_merge_taking_one_for_the_other_is_no_error_and_corrections_still_work():
    quality = scored("ab", "aa", "ca", "cc")
    quality.relabel("a", "b")
    for figures in quality.report(), quality.report()["recent"]:
        assert figures["confusion"] == {"b": {"b": 2}, "c": {"b": 1, "c": 1}}
        assert (figures["predicted"], figures["corrections_per_thousand"]) == ({"b": 3, "c": 1}, 250)
    quality.relabelled([(1, None), (2, "c")])
    for figures in quality.report(), quality.report()["recent"]:
        assert figures["confusion"] == {"c": {"b": 2, "c": 1}}


def test_a_retired_class_takes_its_row_its_column_and_their_loss_with_it():
    quality, never = scored("bb", "bc", "ab", "aa", "ca"), scored("bb", "bc")
    quality.retire("a")
    quality.relabelled([(3, None), (5, None)])
    for name in "confusion", "log_loss", "recall":
        assert quality.report()[name] == quality.report()["recent"][name] == never.report()[name]


def test_a_name_can_be_used_again():
    quality = scored("aa")
    quality.relabel("a", "b")
    quality.relabel("b", "a")
    quality.tallied(Tally({"a": 1, "b": 1}), 1.0)
    assert quality.report()["predicted"] == {"a": 3}
    quality.revive(["b"])
    quality.tallied(Tally({"b": 1}), 1.0)
    assert quality.report()["predicted"] == {"a": 3, "b": 1}
