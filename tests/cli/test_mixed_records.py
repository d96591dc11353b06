"""A record with a mail's parts and fields is judged by both."""

import json
import random

import pytest

from stream_nb.model.file import load_model
from tests.support.shared import run_cli
from tests.support.stage import Bench

FILLER = ["please", "help", "with", "my", "our", "new", "old", "urgent", "again", "today"]


@pytest.mark.parametrize("preset", ["mail", "auto"])
def test_evaluate_uses_the_text_and_the_fields_of_a_record(tmp_path, preset):
    """The text tells the topic and a field the tier, so either alone is right half of the time."""
    rng, lines = random.Random(1), []
    for n in range(500):
        topic, tier = rng.choice(["invoice", "password"]), rng.choice(["gold", "free"])
        text = " ".join(
            [
                topic,
                *rng.sample(FILLER, 5),
            ]
        )
        fields = {"tier": tier, "amount": rng.random()}
        lines.append(
            {"id": n, "label": f"{topic}-{tier}", "subject": topic, "text": text, "features": fields}
        )
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, lines)))
    report = json.loads(run_cli("evaluate", "t.jsonl", "--preset", preset, "--json", cwd=tmp_path).stdout)
    assert report["accuracy"] > 0.9


def test_train_and_the_stage_make_the_same_model_of_the_same_lines(tmp_path):
    lines = [
        {
            "id": n,
            "label": "ab"[n % 2],
            "subject": f"about {n % 3}",
            "from": "ann@example.org",
            "features": {"subject": n, "opened": {"at": f"2026-12-{n + 1:02}T23:30:00-05:00"}},
        }
        for n in range(20)
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, lines)))
    run_cli("train", "t.jsonl", "--preset", "mail", "--model", "m", cwd=tmp_path)
    bench = Bench(tmp_path)
    for line in lines:
        bench.send(line)
    assert {"features.subject", "opened.at:hour"} < bench.model.describe()["features"].keys()
    assert bench.model.checksum() == load_model(tmp_path / "m").checksum()
