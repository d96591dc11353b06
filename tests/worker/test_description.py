"""A stage tells the other commands its topics and settings, so that its name is enough."""

import json
import smtplib
from contextlib import closing

import pytest

from stream_nb import Subscription
from stream_nb.errors import BrokerError, LaterVersionError
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.description import KEY, Description, publish_description, read_description, stage_topics
from stream_nb.kafka.provisioning import partition_counts
from stream_nb.kafka.topics import Topics, ensure_topics
from stream_nb.kafka.worker.adoption import Adoption
from stream_nb.model.decision import Decision
from stream_nb.records.layout import Layout
from stream_nb.stage.options import ScoreOptions
from tests.support.dovecot import deliver
from tests.support.ingest import mail, new_maildir, port_of, source
from tests.support.kafka import read_topic, wait_for


def describe(connection, name, **renamed):
    topics = Topics(name, renamed)
    ensure_topics(connection, topics, partitions=1)
    publish_description(connection, topics, Description(renamed))


def test_the_newest_description_wins_and_never_expires(connection, stage):
    assert read_description(connection, stage.name) is None
    assert not partition_counts(connection, [f"{stage.name}.settings"])
    newest = Description(
        {"input": "raw"}, Layout(text=("a", "b")), Decision({"ham": 0.8}, {"ham": 9}), own_features=True
    )
    for description in (Description(decision=Decision(unsure=0.9)), newest):
        publish_description(connection, Topics(stage.name), description)
        assert read_description(connection, stage.name) == description
    stage.send([b"another program's"], "settings")
    assert read_description(connection, stage.name) == newest
    with administer(connection, "look") as admin:
        [settings] = admin.settings([f"{stage.name}.settings"]).values()
    assert (settings["retention.ms"], settings["retention.bytes"]) == ("-1", "-1")


def test_format_1_is_read_and_a_later_or_damaged_one_is_refused(connection, stage):
    publish_description(connection, Topics(stage.name), Description())
    first = {
        "format": 1,
        "topics": {"label_results": "answers"},
        "layout": {"id": "key", "label": "label", "features": ".", "subject": "subject", "text": ["text"]},
        "decision": {"unsure": 0.9, "cost": None},
        "own_features": False,
    }
    stage.send([first], "settings", key=KEY)
    assert read_description(connection, stage.name) == Description(
        {"label_results": "answers"}, Layout(id="key", features="."), Decision(0.9)
    )
    stage.send([{"format": 2, "topics": []}], "settings", key=KEY)
    with pytest.raises(LaterVersionError):
        read_description(connection, stage.name)
    assert "later version" in stage.cli("run", "--state-dir", stage.directory, expect=1).stderr
    for damaged in (b"\xff", {**first, "decision": {"unsure": 7}}, {**first, "layout": []}):
        stage.send([damaged], "settings", key=KEY)
        with pytest.raises(BrokerError, match="damaged"):
            read_description(connection, stage.name)


def test_a_topic_that_is_given_wins(connection, name):
    publish_description(connection, Topics(name), Description({"input": "raw", "labels": "notes"}))
    topics = stage_topics(connection, Topics(name, {"input": f"{name}.in", "metrics": "figures"}))
    assert (topics.input, topics.labels, topics.metrics) == (f"{name}.in", "notes", "figures")


def test_a_worker_that_names_its_input_keeps_its_own_layout_and_says_what_changes(connection, name, caplog):
    publish_description(connection, Topics(name), Description({"input": "raw"}, Layout(id="key")))
    Adoption(connection, Topics(name, {"input": f"{name}.in"}), ScoreOptions(), keep=60).publish(None)
    described = read_description(connection, name)
    assert (described.topics, described.layout) == ({}, Layout())
    assert "changes the stage's topics" in caplog.text and "changes the stage's layout" in caplog.text


def test_the_name_is_enough_for_every_command_and_a_second_worker(connection, stage):
    name = stage.name
    roles = ("input", "labels", "predictions", "label-results", "metrics", "dead-letters")
    renaming = [f"--{role}-topic={name}.my-{role}" for role in roles]
    first = stage.start(
        "a", *renaming, "--preset=auto", "--features-field=.", "--label-field=class", "--cost=9"
    )
    wait_for(lambda: read_description(connection, name), "the description")
    assert read_description(connection, name).decision == Decision(cost={"ham": 9})
    first.terminate()
    first.wait(30)
    second = stage.start("a", "--preset=auto", "--cost=9")

    (stage.directory / "t.csv").write_text("n,size,y\nr1,1,ham\nr2,9,spam\n")
    stage.cli("send", stage.directory / "t.csv", "--target=y", "--id=n")
    assert [result["outcome"] for result in stage.read("my-label-results", 2)] == ["learned"] * 2
    assert json.loads(stage.cli("label", "r1", "spam", "--wait").stdout)["outcome"] == "corrected"
    assert list(stage.inspect()["features"]) == ["size"]
    with Subscription("predictions", group="g", bootstrap_servers=stage.bootstrap, name=name) as predictions:
        assert next(iter(predictions))["id"] in ("r1", "r2")
    assert json.loads(stage.cli("status", "--json", expect=None).stdout)["predictions"] == 2
    stage.cli("model", "export", stage.directory / "m.nb")
    stage.cli("model", "import", stage.directory / "m.nb")

    (stage.directory / "clash.csv").write_text("class,y\nfirst,ham\n")
    assert (
        "--label-field class"
        in stage.cli("send", stage.directory / "clash.csv", "--target=y", expect=1).stderr
    )
    assert f"Taking the stage's --input-topic {name}.my-input" in second.log.read_text()
    assert len(stage.records("settings")) == 1
    assert not partition_counts(connection, Topics(name).all[: len(roles)])


def test_a_source_that_starts_while_kafka_is_away_finds_the_renamed_input(relayed, name, tmp_path):
    connection, maildir = Connection(relayed.bootstrap), new_maildir(tmp_path)
    describe(connection, name, input=f"{name}.raw")
    relayed.relay.refusing = True
    kafka = ["--bootstrap-servers", relayed.relay.address, "--name", name]
    with source(tmp_path / "log", "maildir", maildir, "--state-dir", tmp_path, *kafka) as process:
        deliver(maildir, sent := mail())
        wait_for(lambda: "WARNING" in process.log.read_text(), "the source to tell")
        relayed.relay.mend()
        assert [record.value for record in read_topic(relayed.bootstrap, f"{name}.raw", 1)] == [sent]
    assert not partition_counts(connection, [f"{name}.in"])


def test_a_source_that_starts_before_the_first_worker_moves_to_its_input(connection, stage):
    kafka = ["--bootstrap-servers", stage.bootstrap, "--name", stage.name]
    with source(stage.directory / "log", "smtp", "--port=0", *kafka) as receiver:
        describe(connection, stage.name, input=f"{stage.name}.raw")
        wait_for(lambda: f"no worker reads {stage.name}.in" in receiver.log.read_text(), "the source to tell")
        with closing(smtplib.SMTP("127.0.0.1", port_of(receiver), "client")) as client:
            client.sendmail("ann@example.org", "copy@example.org", sent := mail())
    assert [record.value for record in stage.records("raw", 1)] == [sent]


@pytest.mark.parametrize("named", [(True, False), (False, True)])
def test_a_source_keeps_its_state_with_and_without_the_inputs_name(connection, stage, named):
    describe(connection, stage.name, input=f"{stage.name}.raw")
    maildir, sent = new_maildir(stage.directory), []
    command = ["maildir", maildir, "--state-dir", stage.directory / "state"]
    command += ["--bootstrap-servers", stage.bootstrap, "--name", stage.name]
    for is_named in named:
        sent.append(mail())
        deliver(maildir, sent[-1])
        with source(stage.directory / "log", *command, *[f"--input-topic={stage.name}.raw"] * is_named):
            read_topic(
                stage.bootstrap, f"{stage.name}.raw", until=lambda got: got and got[-1].value == sent[-1]
            )
    assert [record.value for record in stage.records("raw")] == sent
