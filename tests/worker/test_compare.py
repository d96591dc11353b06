"""`stream-nb compare` on a stage and its shadow."""

import json
import time

from stream_nb.cli.compare import comparison_text
from stream_nb.text import utc
from tests.support.kafka import produce, read_topic
from tests.worker.running import Running


def messages(numbers):
    return [{"id": n, "features": {"kind": "ab"[n % 2]}} for n in numbers]


def labels(numbers):
    return [{"id": n, "label": "ab"[n % 2]} for n in numbers]


def test_a_stage_that_learns_beats_its_frozen_shadow_on_the_labels_that_stand(stage, tmp_path):
    name, other = stage.name, f"{stage.name}-shadow"
    verdicts = f"{other}-verdicts"
    stage.start("own", "--preset", "auto")
    with Running(stage.bootstrap, other, tmp_path) as shadow:
        topics = ["--input-topic", f"{name}.in", "--labels-topic", f"{name}.labels"]
        shadow.start("shadow", "--preset", "auto", "--no-learn", "--predictions-topic", verdicts, *topics)
        stage.send(messages(range(10)))
        stage.send(labels(range(10)), "labels")
        stage.read("label-results", 10)
        read_topic(stage.bootstrap, verdicts, 10)
        time.sleep(1)  # A time on the command line is given to the second.
        middle = utc(time.time())

        stage.send(messages([*range(10, 40), 10]))
        stage.read("predictions", 41)
        read_topic(stage.bootstrap, verdicts, 41)
        stage.cli("model", "relabel", "a", "z")
        stage.send([*labels(range(10, 30)), {"id": 10, "label": "b"}, {"id": 11, "label": None}], "labels")
        stage.read("label-results", 32)
        assert {result["outcome"] for result in shadow.read("label-results", 32)} == {"frozen"}
    produce(stage.bootstrap, verdicts, [b"junk"])

    report = json.loads(stage.cli("compare", name, other, "--since", middle, "--json").stdout)
    counts = [report[key] for key in ("matched_by", "messages", "labelled", "unreadable", "verdict")]
    assert counts == ["input-record", 30, 19, 1, "a-better"]
    assert [(report[side]["errors"], report[side]["repeats"]) for side in "ab"] == [(1, 1), (19, 1)]
    assert f"{name} makes fewer errors, by more than chance (p < 0.001" in comparison_text(report)
    assert "10, matched by input record" in stage.cli("compare", other, name, "--until", middle).stdout
    assert "no stage called nowhere" in stage.cli("compare", name, "nowhere", expect=1).stderr
