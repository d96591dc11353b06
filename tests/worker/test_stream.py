import json

import pytest
from kafka import KafkaProducer
from river import datasets, naive_bayes

from stream_nb import NaiveBayes
from tests.support.brokers import own_broker
from tests.support.kafka import wait_for
from tests.support.shared import corpus_mails
from tests.support.stage import mail
from tests.worker.running import Running

SPAM = [("stream-nb-label", b"spam")]


def test_corpus_sent_all_at_once_gets_one_good_prediction_each(stage):
    mails = corpus_mails("shuffled")
    stage.start("a")
    producer = KafkaProducer(bootstrap_servers=stage.bootstrap)
    for n, (label, path) in enumerate(mails):
        headers = [("stream-nb-id", str(n).encode()), ("stream-nb-label", label.encode())]
        producer.send(f"{stage.name}.in", path.read_bytes(), headers=headers)
    producer.close()

    quality = stage.metric("quality", lambda record: sum(record["outcomes"].values()) == len(mails))
    predictions = stage.read("predictions", len(mails))
    assert sorted(int(prediction["id"]) for prediction in predictions) == list(range(6046))
    errors = sum(prediction["label"] != mails[int(prediction["id"])][0] for prediction in predictions)
    assert errors <= 100
    assert stage.records("dead-letters") == []
    assert len(stage.read("label-results", len(mails))) == quality["predictions"] == 6046
    assert quality["errors"] == errors - sum(prediction["label"] is None for prediction in predictions)


def test_phishing_with_the_worker_killed_midway_leaves_rivers_model(stage):
    rows, reference = list(datasets.Phishing()), naive_bayes.GaussianNB()
    for x, y in rows:
        reference.learn_one(x, y)
    records = [{"features": x, "label": y} for x, y in rows]
    process = stage.start("a", "--preset", "river")
    stage.send(records[:900])
    stage.read("predictions", 100)
    process.kill()
    process.wait()
    stage.send(records[900:])
    stage.start("a")

    assert {result["outcome"] for result in stage.read("label-results", len(rows))} == {"learned"}
    assert len(stage.read("predictions")) == len(rows)
    stage.cli("model", "export", stage.directory / "live.model")
    model = NaiveBayes.load(stage.directory / "live.model")
    described = model.describe()
    for label, count in reference.class_counts.items():
        assert described["classes"][json.dumps(label)] == count
        for feature, gaussian in reference.gaussians[label].items():
            ours = described["features"][feature]["classes"][json.dumps(label)]
            assert ours["count"] == gaussian.n_samples
            assert (ours["mean"], ours["deviation"]) == pytest.approx((gaussian.mu, gaussian.sigma), abs=1e-9)
    for x, _ in rows[:100]:
        assert model.predict_proba_one(x)["true"] == pytest.approx(
            reference.predict_proba_one(x)[True], abs=1e-9
        )


def test_worker_stops_on_sigterm_and_comes_back_with_its_model_and_window(stage):
    process = stage.start("a", "--labels", "ham,spam")
    stage.send([mail("pills", "s")], headers=SPAM)
    stage.send([mail("minutes", "h")])
    stage.read("predictions", 2)
    stage.read("label-results", 1)
    second = stage.cli("run", "--state-dir", stage.directory / "a", expect=1)
    assert "another worker is using" in second.stderr
    process.terminate()
    assert process.wait(30) == 0
    down = stage.cli("status", expect=1)
    assert "No worker is running" in down.stdout

    contradiction = stage.cli("run", "--state-dir", stage.directory / "a", "--preset", "river", expect=2)
    assert "preset 'mail'" in contradiction.stderr
    stage.start("a")
    assert "learned" in stage.cli("label", "h", "ham", "--wait").stdout
    stage.send([mail("minutes", "next")])
    (prediction,) = [each for each in stage.read("predictions", 3) if each["id"] == "next"]
    assert (prediction["label"], prediction["model_version"]) == ("ham", 2)
    stage.metric("quality", lambda record: record["predictions"] == 3)
    wait_for(lambda: stage.cli("status", expect=None).returncode == 0, "a healthy status")
    status = json.loads(stage.cli("status", "--json").stdout)
    assert [worker["model"]["version"] for worker in status["workers"]] == [2]
    assert status["last_learned"] is not None


def test_bad_records_on_any_topic_do_not_stop_the_stage(stage):
    stage.start("a", "--route", "--window", "2s")
    stage.metric("worker")
    for internal in ("events", "learn"):
        stage.send([b"junk", b"snb\x01\xc1"], internal, partition=0)
    stage.send([b"{bad", b""])
    producer = KafkaProducer(bootstrap_servers=stage.bootstrap, compression_type="lz4")
    producer.send(f"{stage.name}.in", None, b"tombstone")
    binary_mail = b"Subject: a\n\n" + b"\x00\xff" * 500
    producer.send(f"{stage.name}.in", binary_mail, b"binary", [("trace", b"1")])
    producer.close()
    stage.send([{"id": "nobody", "label": "spam"}], "labels")

    letters = stage.records("dead-letters", 3)
    assert sorted(dict(letter.headers)["stream-nb-reason-code"] for letter in letters) == [
        b"bad-json",
        b"empty",
        b"empty",
    ]
    (copy,) = stage.records("unsure", 1)
    assert (copy.key, copy.value, copy.headers[0]) == (b"binary", binary_mail, ("trace", b"1"))
    assert [result["outcome"] for result in stage.read("label-results", 1)] == ["unmatched"]


def test_mails_of_25_mb_are_classified_and_routed_and_larger_ones_refused(stage):
    stage.start("a", "--route")
    line = b"zebra crossing and other words that fill a very long mail\n"
    big = mail("") + line * (25_000_000 // len(line))
    stage.send([big] * 2, headers=SPAM)
    stage.send([b"x" * (33 << 20)])
    assert [record.value == big for record in stage.records("unsure", 2)] == [True] * 2
    (letter,) = stage.records("dead-letters", 1)
    assert (len(letter.value), dict(letter.headers)["stream-nb-reason-code"]) == (33 << 20, b"limit")


def test_unreachable_broker_gives_one_message(stage):
    failed = stage.cli(
        "run", "--state-dir", stage.directory / "a", "--bootstrap-servers", "127.0.0.1:1", expect=1
    )
    (message,) = failed.stderr.splitlines()
    assert "127.0.0.1:1" in message


@pytest.mark.timeout(600)
def test_a_first_batch_for_a_thousand_new_routes_is_committed(name, tmp_path):
    model = NaiveBayes("textbook", alpha=0.001)
    for n in range(1000):
        model.learn_one({"queue": f"q{n}"}, f"q{n}")
    model.save(tmp_path / "queues.nb")
    # It gets a broker of its own, since a thousand topics would slow every later test.
    with own_broker(tmp_path / "broker") as broker, Running(broker.bootstrap, name, tmp_path) as stage:
        stage.cli("model", "import", tmp_path / "queues.nb", "--partitions", 1)
        stage.send([{"features": {"queue": f"q{n}"}} for n in range(1000)])
        stage.start("a", "--route", "--partitions", 1)
        assert len({each["label"] for each in stage.read("predictions", 1000)}) == 1000
        assert [len(stage.records(f"route.q{n}", 1)) for n in (0, 499, 999)] == [1, 1, 1]
