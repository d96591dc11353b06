"""A worker, `classify`, `--passthrough` and the page give one verdict, on real Kafka."""

import json
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes

import pytest

from stream_nb import Stage
from stream_nb.errors import StreamNBError
from stream_nb.kafka.publisher import Publisher
from stream_nb.kafka.topics import Topics
from stream_nb.monitor import kafka_access
from stream_nb.monitor.desk.desk import kafka_desk
from stream_nb.monitor.kafka_access import KafkaAccess
from stream_nb.monitor.kafka_link import KafkaLink
from tests.support.kafka import produce, read_json, wait_for, wait_for_topic, worker
from tests.support.monitor import fetch, mail, web_monitor
from tests.support.shared import run_cli

DECISION = ["--cost", "9", "--unsure", "ham=0.6,spam=0.95"]
# Equal but for a word or two. "offer" is four times as common in spam, too little for a cost of 9.
BODIES = {"spam": ["offer"] * 32 + ["lottery"] * 8, "ham": ["offer"] * 8 + ["agenda"] * 32}
TRIED = [mail(f"tried-{word}", "Note", word) for word in ("offer", "agenda", "lottery")]


def teach(bootstrap, connection, topics):
    with Publisher(connection, topics) as publisher:
        for n in range(40):
            for label, bodies in BODIES.items():
                publisher.message(mail(f"{label}{n}", "Note", bodies[n * 7 % 40], label))
    read_json(bootstrap, topics.label_results, 80)


def stage_says(bootstrap, topics, value):
    (sent,) = produce(bootstrap, topics.input, [value])

    def about_it(predictions):
        place = {"topic": topics.input, "partition": sent.partition, "offset": sent.offset}
        return [prediction for prediction in predictions if prediction["source"] == place]

    return about_it(read_json(bootstrap, topics.predictions, until=about_it))[0]


def page_says(monitor, value):
    status, text, _ = fetch(monitor.url + "api/classify", value, Content_Type="application/octet-stream")
    assert status == 200, text
    return json.loads(text)


def gist(prediction):
    rounded = {label: round(p, 9) for label, p in prediction["probabilities"].items()}
    return prediction["digest"], prediction["label"], prediction["unsure"], rounded


def test_every_path_gives_the_stages_verdict(bootstrap, connection, name, tmp_path):
    topics, model, path = Topics(name), tmp_path / "model.nb", tmp_path / "mail.eml"
    options = [*DECISION, "--text-field", "body", "--subject-field", "title"]
    row = json.dumps({"title": "Renamed fields", "body": "offer", "text": "agenda"}).encode()
    with worker(bootstrap, name, tmp_path / "state", *options):
        teach(bootstrap, connection, topics)
    with web_monitor(bootstrap, name) as monitor:
        with worker(bootstrap, name, tmp_path / "state", *options):
            run_cli("model", "export", model, "--bootstrap-servers", bootstrap, "--name", name)
            said = [stage_says(bootstrap, topics, message.content) for message in TRIED]
            assert gist(page_says(monitor, row)) == gist(stage_says(bootstrap, topics, row))
        doubtful = said[0]
        assert doubtful["probabilities"]["spam"] > 0.5
        assert (doubtful["label"], doubtful["unsure"]) == ("ham", True)

        for message, prediction in zip(TRIED, said, strict=True):
            path.write_bytes(message.content)
            classify = ["classify", path, "--model", model, *DECISION]
            assert gist(page_says(monitor, message.content)) == gist(prediction)
            assert gist(json.loads(run_cli(*classify).stdout)) == gist(prediction)
            headers = message_from_bytes(run_cli(*classify, "--passthrough", text=False).stdout)
            assert headers["X-Stream-NB-Label"] == prediction["label"]
            assert headers["X-Stream-NB-Unsure"] == ("yes" if prediction["unsure"] else "no")
        wait_for(lambda: "Renamed fields" in fetch(monitor.url + "api/state")[1], "the row's subject")

        with worker(bootstrap, name, tmp_path / "state"):
            without_costs = stage_says(bootstrap, topics, TRIED[0].content)
            assert without_costs["label"] == "spam"
            assert gist(page_says(monitor, TRIED[0].content)) == gist(without_costs)


def test_the_page_says_when_it_cannot_know_the_stages_verdict(
    bootstrap, connection, name, tmp_path, monkeypatch
):
    topics = Topics(name)
    stage = Stage(
        features=lambda raw: {"size": len(raw)}, bootstrap_servers=bootstrap, name=name, state_dir=tmp_path
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(stage.run)
        try:
            wait_for_topic(bootstrap, topics.predictions)
            stage_says(bootstrap, topics, TRIED[0].content)
        finally:
            stage.stop()
        running.result()
    with (
        KafkaLink(connection, topics) as link,
        kafka_desk(KafkaAccess(connection, topics), link.board, None) as desk,
    ):
        with pytest.raises(StreamNBError, match="own feature function"):
            desk.classify(TRIED[0].content)
        monkeypatch.setattr(kafka_access, "read_description", lambda connection, name: None)
        assert "settings are unknown" in desk.classify(TRIED[0].content)["warning"]
