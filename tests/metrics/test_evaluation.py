import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from stream_nb.metrics import evaluation
from stream_nb.metrics.evaluation import Evaluation
from stream_nb.metrics.ranking import missed_at, roc_error
from stream_nb.model.decision import Decision, softmax


def evaluated(stream):
    figures = Evaluation()
    for true, probabilities in stream:
        figures.add(true, Decision().decide(probabilities))
    return figures.report()


def noisy_stream(classes, length):
    chance = random.Random(0)
    for true in chance.choices(classes, k=length):
        yield true, softmax(classes, [chance.gauss(2 * (label == true), 1) for label in classes])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans())), st.sampled_from([0, 0.1, 0.25, 0.5, 1]))
def test_ranking_figures_equal_scikit_learns_also_with_ties(pairs, lost):
    scores, positive = zip((3, True), (4, False), *pairs, strict=True)
    assert roc_error(scores, positive) == pytest.approx(
        1 - metrics.roc_auc_score(positive, scores), abs=1e-12
    )
    false, true, _ = metrics.roc_curve(positive, scores, drop_intermediate=False)
    assert missed_at(scores, positive, lost) == pytest.approx(1 - true[false <= lost].max(), abs=1e-12)


@pytest.mark.parametrize("classes", [["ham", "spam"], ["a", "b", "c", "d"]])
def test_the_report_equals_scikit_learns_for_any_number_of_classes(classes):
    stream = list(noisy_stream(classes, 500))
    true, table = [label for label, _ in stream], [list(p.values()) for _, p in stream]
    predicted = [max(p, key=p.get) for _, p in stream]
    report = evaluated(stream)
    area = metrics.roc_auc_score(
        true, table if len(classes) > 2 else [row[1] for row in table], multi_class="ovr"
    )
    assert report["roc_error_percent"] == pytest.approx(100 * (1 - area))
    assert report["log_loss"] == pytest.approx(metrics.log_loss(true, table))
    matrix = [[report["confusion"][row].get(column, 0) for column in classes] for row in classes]
    assert matrix == metrics.confusion_matrix(true, predicted).tolist()
    assert report["positive"] == ("spam" if "spam" in classes else min(classes, key=true.count))
    assert report["learning_curve"][-1] == (500, report["errors"])
    assert sum(b["messages"] * b["right"] for b in report["calibration"]) == pytest.approx(
        500 - report["errors"]
    )


def test_probabilities_that_round_to_one_still_rank():
    stream = [
        (true, softmax(["ham", "spam"], [0, odds]))
        for true, odds in [("ham", 50), ("spam", 60), ("spam", 900)]
    ]
    assert all(probabilities["spam"] == 1.0 for _, probabilities in stream)
    assert evaluated(stream)["roc_error_percent"] == 0


def test_no_answer_is_an_error_at_even_odds_and_a_lone_class_is_taken_at_its_word():
    report = evaluated([("spam", {}), ("ham", {"spam": 1.0})])
    assert (report["errors"], report["unanswered"], report["roc_error_percent"]) == (2, 1, 100)
    assert report["log_loss"] == pytest.approx((math.log(2) - math.log(1e-15)) / 2)


def test_one_class_has_no_ranking():
    report = evaluated([("spam", {"spam": 1.0})])
    assert (report["roc_error_percent"], report["missed_percent"], report["accuracy"]) == (None, {}, 1)


def test_a_long_run_ranks_a_sample_and_still_counts_every_error(monkeypatch):
    stream = list(noisy_stream(["ham", "spam"], 8000))
    exact = evaluated(stream)
    monkeypatch.setattr(evaluation, "MAX_SCORES", 5000)
    sampled = evaluated(stream)
    assert sampled["roc_error_percent"] == pytest.approx(evaluated(stream[::4])["roc_error_percent"])
    assert sampled["roc_error_percent"] != exact["roc_error_percent"] and sampled["errors"] == exact["errors"]
    assert len(sampled["learning_curve"]) <= evaluation.CURVE_POINTS
