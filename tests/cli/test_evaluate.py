import json
import random

import pytest

from tests.support.shared import corpus_index, run_cli


def figures(*arguments, **options):
    return json.loads(run_cli("evaluate", "--json", *arguments, **options).stdout)


def saved(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_figures_agree_with_the_saved_predictions_and_are_drawn(tmp_path, mail):
    report = figures("--index", mail / "index", "--predictions", tmp_path / "p", "--plot", tmp_path / "p.png")
    predictions = saved(tmp_path / "p")
    assert [p["true_label"] for p in predictions] == (mail / "index").read_text().split()[::2]
    assert [p["model_version"] for p in predictions] == list(range(300))
    assert 1 < report["errors"] == sum(p["label"] != p["true_label"] for p in predictions) < 45
    assert report["roc_error_percent"] < 10 and report["missed_percent"].keys() == {"0.1", "1"}
    assert report["messages_per_cpu_second"] > 0 and 10 < report["peak_memory_mb"] < 10_000
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_late_label_is_not_used_before_it_comes(tmp_path, mail):
    figures("--index", mail / "index", "--delay", 20, "--predictions", tmp_path / "p")
    assert [p["model_version"] for p in saved(tmp_path / "p")] == [max(0, n - 20) for n in range(300)]


def test_sparse_labels_still_score_every_message(mail):
    report = figures("spam=spam", "ham=ham", "--label-rate", 0.2, cwd=mail)
    assert report["messages"] == 300 and 40 < report["learned"] < 80


def test_a_half_life_follows_labels_that_swap():
    rows = "x,y\n" + "u,a\nv,b\n" * 150 + "u,b\nv,a\n" * 150
    lasting, fading = (
        figures("-", "--target", "y", *o, input=rows)
        for o in ([], ["--half-life", "20m", "--interval", "1m"])
    )
    assert fading["errors"] < 60 < 250 < lasting["errors"]


def test_rows_that_are_bad_or_unlabelled_are_counted_and_keep_their_lines(tmp_path):
    rows = "x,y\n1,a\n2,\noops,a\n3,b\n4,typo\n"
    options = ["--skip-bad", "--labels", "a,b", "--predictions", tmp_path / "p"]
    report = figures("-", "--target", "y", *options, input=rows)
    assert [report[key] for key in ("messages", "unlabelled", "passed_over", "learned")] == [2, 1, 2, 2]
    assert ["error" in p for p in saved(tmp_path / "p")] == [False, False, True, False, True]


@pytest.mark.parametrize(
    ("classes", "heading"), [(1, "as c0"), (2, "c1 missed at 1 % of c0 lost"), (12, "most often taken for")]
)
def test_the_text_suits_the_number_of_classes(classes, heading):
    rows = "x,y\n" + "".join(f"v{n % classes},c{n % classes}\n" for n in range(60))
    text = run_cli("evaluate", "-", "--target", "y", input=rows).stdout
    assert heading in text and max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--plot", "p.txt"], 2, ".png"),
        (["--predictions", "t.csv"], 2, "overwrite the input"),
        (["--label-rate", "nan"], 2, "from 0 to 1"),
        ([], 1, "no message"),
    ],
)
def test_a_run_that_cannot_succeed_says_why(tmp_path, options, code, cause):
    (tmp_path / "t.csv").write_text("x,y\n")
    assert cause in run_cli("evaluate", "t.csv", "--target", "y", *options, cwd=tmp_path, expect=code).stderr
    assert (tmp_path / "t.csv").read_text() == "x,y\n"


@pytest.mark.parametrize("order", ["arrival", "shuffled"])
def test_the_corpus_is_learned_with_few_errors(order):
    report = figures("--index", corpus_index(order))
    assert report["messages"] == 6046 and report["errors"] <= 70


def payments(classes):
    chance = random.Random(1)
    labels = chance.choices(classes, [20, 1, 8][: len(classes)], k=600)
    return "amount,y\n" + "".join(f"{chance.gauss(classes.index(y), 0.6):.2f},{y}\n" for y in labels)


@pytest.mark.parametrize("classes", [["ok", "fraud"], ["ok", "fraud", "refund"]])
def test_the_cost_of_a_threshold_gives_its_precision_and_recall_for_the_rarest_class(classes):
    report = figures("-", "--target", "y", input=payments(classes))
    row = report["thresholds"][4]
    assert report["positive"] == "fraud" and row["recall"] > report["recall"]["fraud"]
    again = figures("-", "--target", "y", "--cost", f"fraud={row['cost']}", input=payments(classes))
    assert (again["precision"]["fraud"], again["recall"]["fraud"]) == (row["precision"], row["recall"])


def test_the_positive_class_can_be_named_and_a_slip_is_pointed_out():
    rows = payments(["all right", "fraud"])
    text = run_cli("evaluate", "-", "--target", "y", "--positive", "all right", input=rows).stdout
    assert "--cost 'all right=9'" in text and "all right missed at 1 % of fraud lost" in text
    assert (
        "has no figures"
        in run_cli("evaluate", "-", "--target", "y", "--positive", "Fraud", input=rows).stderr
    )


def test_a_copy_of_the_label_is_warned_of():
    result = run_cli("evaluate", "-", "--target", "y", "--json", input="team,y\n" + "t1,a\nt2,b\n" * 40)
    (warning,) = json.loads(result.stdout)["warnings"]
    assert '"team" gives the label away' in warning and warning in result.stderr
