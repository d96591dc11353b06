"""The history and the desk on real Kafka. The tests share one stage, and each has mail of its own."""

import json
import uuid
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from stream_nb import NaiveBayes
from stream_nb.kafka import history
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.description import Description
from stream_nb.kafka.feedback import label_and_wait
from stream_nb.kafka.ordering import LiveStage
from stream_nb.kafka.publisher import Publisher
from stream_nb.kafka.topics import Topics
from stream_nb.monitor import kafka_access
from stream_nb.monitor.desk.desk import kafka_desk
from stream_nb.monitor.history.following import History, discard_history, history_directory
from stream_nb.monitor.history.keeper import GONE
from stream_nb.monitor.history.search import Query
from stream_nb.monitor.kafka_access import KafkaAccess
from stream_nb.monitor.kafka_link import KafkaLink
from stream_nb.monitor.web import WebServer
from stream_nb.records.registry.registry import Registry
from stream_nb.records.wire import Partition
from stream_nb.stage.learn_log import Forget
from tests.support.browser import LAPTOP, PHONE, chromium, open_page
from tests.support.desk import DeskPage, labels_of, letter
from tests.support.kafka import produce, read_json, wait_for, worker
from tests.support.monitor import lessons
from tests.support.registry import avro_writer, record
from tests.support.shared import run_cli


class Stage:
    def __init__(self, bootstrap, name, registry=None):
        self.connection, self.topics, self.registry = Connection(bootstrap), Topics(name), registry
        self.options = ["--bootstrap-servers", bootstrap, "--name", name]
        self.live = LiveStage(self.connection, self.topics)
        self.sent = 0

    def send(self, *messages):
        """Returns their places, once they are scored."""
        with Publisher(self.connection, self.topics) as publisher:
            places = [future.result() for future in list(map(publisher.message, messages))]
        self.sent += len(messages)
        read_json(self.connection.bootstrap_servers, self.topics.predictions, self.sent)
        return places

    def label(self, id, label, user=None):
        assert (
            label_and_wait(self.connection, self.topics, id, label, user=user, timeout=90).outcome
            == "learned"
        )

    def trim(self, topic):
        partitions = [Partition(topic, n) for n in range(2)]
        with administer(self.connection, "trim a topic") as admin:
            admin.trim({partition: span.stop for partition, span in admin.spans(partitions).items()})

    @contextmanager
    def monitor(self, directory):
        with (
            KafkaLink(self.connection, self.topics, self.registry) as link,
            kafka_desk(
                KafkaAccess(self.connection, self.topics, self.registry), link.board, directory
            ) as desk,
            WebServer("127.0.0.1", 0) as server,
        ):
            server.serve(link, desk)
            yield SimpleNamespace(
                desk=desk, url=server.url, rows=lambda **query: desk.find(Query(**query))["rows"]
            )


@pytest.fixture(scope="module")
def stage(bootstrap, tmp_path_factory):
    stage = Stage(bootstrap, f"t{uuid.uuid4().hex[:10]}")
    with worker(
        bootstrap, stage.topics.name, tmp_path_factory.mktemp("history") / "worker", "--partitions", 2
    ):
        stage.send(*lessons(12))
        yield stage
    stage.live.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_ticks_are_true_after_a_restart_and_a_rollback(stage, browser, tmp_path):
    stage.send(letter("tick", "Raffle", "claim your prize " * 300_000))  # 5 MB
    wait_for(lambda: stage.live.state().model.learned == 24)
    before = history.model_at(stage.connection, stage.topics, 24, float("inf"))
    with stage.monitor(tmp_path / "index") as monitor, open_page(browser, monitor.url, **LAPTOP) as page:
        desk = DeskPage(page)
        desk.open("Raffle")
        desk.label("spam")
        expect(desk.outcome).to_have_text("spam learned")
        address = page.url.partition("#")[2]
    # The address holds for an index that is built anew, too.
    with (
        stage.monitor(tmp_path / "other") as monitor,
        open_page(browser, f"{monitor.url}#{address}") as page,
    ):
        desk = DeskPage(page)
        expect(desk.ticked).to_contain_text("spam")
        expect(desk.pane.locator(".present")).to_contain_text("spam by a person, at")
        history.switch(stage.connection, stage.topics, before)
        expect(desk.ticked).to_have_count(0)
        expect(page.locator("#found .tick")).to_have_text("")
        desk.follow("Review")
        expect(page.locator("#queue")).to_contain_text("Raffle")


def test_find_works_alone_and_beside_a_monitor_and_shows_no_control_character(stage, tmp_path):
    stage.send(letter("f1", "Okapi \x1b[2J", users=["cy"]), letter("f2", "Okapi photos"))
    stage.label("f1", "ham", "cy")
    find = ["find", "okapi", "--state-dir", tmp_path, *stage.options]
    alone = run_cli(*find, "--for-user", "cy", "--since", "1h").stdout.splitlines()
    assert alone[0].endswith("Okapi \\x1b[2J")
    assert alone[1:] == ["    id f1; from sender@example.org; for cy; labelled ham by cy"]
    with history_directory(tmp_path, stage.topics.name) as directory, stage.monitor(directory) as monitor:
        assert len(wait_for(lambda: monitor.rows(words="okapi"))) == 2
        stage.send(letter("f3", "Okapi again"))
        done = run_cli(*find, "--json", "--limit", 2)
    assert json.loads(done.stdout.splitlines()[0])["id"] == "f3"
    assert (len(done.stdout.splitlines()), done.stderr.count("There are more")) == (2, 1)


def test_forget_reaches_a_running_a_stopped_and_a_rebuilt_history(stage, browser, tmp_path):
    stage.send(*(letter(user, "Tapir", users=[user]) for user in ("ann", "bob", "eve")))
    stage.label("ann", "ham", "ann")
    stage.label("bob", "ham", "bob")
    directory = tmp_path / "index"

    def comes_to(monitor, *users):
        wait_for(lambda: sorted(row["id"] for row in monitor.rows(words="tapir")) == list(users), users)

    with stage.monitor(directory) as monitor, open_page(browser, f"{monitor.url}#history?user=ann") as page:
        comes_to(monitor, "ann", "bob", "eve")
        DeskPage(page).follow("Tapir")
        stage.live.submit(Forget("ann"))
        expect(page.get_by_text("Tapir").filter(visible=True)).to_have_count(0)
        comes_to(monitor, "bob", "eve")
    stage.live.submit(Forget("bob"))
    with stage.monitor(directory) as first, stage.monitor(directory) as second:
        comes_to(first, "eve")
        (index,) = directory.glob("*.sqlite")
        index.unlink()
        stage.send(letter("zed", "Tapir"))
        for monitor in first, second:
            comes_to(monitor, "eve", "zed")


def test_without_a_history_the_newest_are_listed_and_labelled(stage, browser, tmp_path):
    stage.send(letter("off", "Newest", "claim your prize"))
    with history_directory(tmp_path, "mail") as directory:
        (directory / "earlier.sqlite").touch()
    discard_history(tmp_path, "mail")
    with stage.monitor(None) as monitor, open_page(browser, f"{monitor.url}#history", **PHONE) as page:
        desk = DeskPage(page)
        expect(page.locator("#history-notes")).to_contain_text("The history is turned off.")
        desk.open("Newest")
        expect(desk.pane.locator(".text")).to_have_text("claim your prize")
        desk.label("spam")
        expect(desk.outcome).to_have_text("spam learned")
        assert labels_of(monitor.rows(words="newest")[0]) == [("spam", "person")]
    assert list(tmp_path.rglob("*.sqlite")) == []


def test_a_history_that_lacked_the_registry_says_so_and_is_built_anew_with_one(stage, tmp_path, monkeypatch):
    monkeypatch.setattr(kafka_access, "read_description", lambda *_: Description(registry=True))
    monkeypatch.setattr("stream_nb.monitor.access.is_framed", lambda value: True)
    counts, notes = [], []
    for registry in None, Registry("http://127.0.0.1:9"):  # No record is framed, so it is never asked.
        with (
            closing(KafkaAccess(stage.connection, stage.topics, registry)) as access,
            closing(History(access, tmp_path / "index")) as kept,
        ):
            access.catch_up()
            list(kept.update())
            counts.append(len(kept.search.find(Query("minutes"), 99)))
            notes.append(kept.search.progress().notes(0))
    assert counts == [0, 12]
    assert "--schema-registry" in notes[0][0]
    assert notes[1] == []


def test_a_ticket_in_avro_is_found_read_and_corrected(bootstrap, name, registry_url, browser, tmp_path):
    stage = Stage(bootstrap, name, Registry(registry_url))
    row = record("Ticket", id="int", title="string", body="string", queue="string")
    as_avro = avro_writer(registry_url, stage.topics.input, row)
    tickets = [
        {"id": 1, "title": "Paper jam", "body": "the tray is stuck", "queue": "printers"},
        {"id": 2, "title": "Refund", "body": "I was charged twice", "queue": "printers"},
        {"id": 3, "title": "Invoice", "body": "please send it again", "queue": "billing"},
    ]
    options = ["--schema-registry", registry_url, "--output-format", "avro", "--label-field", "queue"]
    options += ["--subject-field", "title", "--text-field", "body", "--partitions", 1]
    with worker(bootstrap, name, tmp_path / "worker", *options):
        produce(bootstrap, stage.topics.input, list(map(as_avro, tickets)))
        with stage.monitor(tmp_path / "index") as monitor, open_page(browser, monitor.url) as page:
            wait_for(lambda: any(each["labels"] for each in monitor.rows(words="Refund")))
            desk = DeskPage(page)
            desk.open("Refund")
            expect(desk.pane).to_contain_text("I was charged twice")
            expect(desk.ticked).to_contain_text("printers")
            desk.label("billing")
            expect(desk.ticked).to_contain_text("billing")
            wait_for(lambda: stage.live.state().model.describe()["classes"] == {"printers": 1, "billing": 2})
    stage.live.close()


def test_the_classes_of_an_imported_model_are_offered(bootstrap, name, tmp_path):
    queues = [f"queue-{n:02}" for n in range(20)]
    model, stage = NaiveBayes("mail"), Stage(bootstrap, name)
    model.learn_many([{"text": f"about {queue}"} for queue in queues], queues)
    model.save(tmp_path / "queues.nb")
    run_cli("model", "import", tmp_path / "queues.nb", *stage.options)
    with stage.monitor(tmp_path / "index") as monitor:
        assert wait_for(lambda: monitor.desk.queue()["classes"]) == queues


def test_a_place_that_cannot_be_written_gives_way_to_a_temporary_one(tmp_path, caplog):
    (tmp_path / "file").touch()
    with history_directory(tmp_path / "file", "mail") as directory:
        assert directory.is_dir()
    assert not directory.exists()
    assert "--state-dir" in caplog.text


def test_the_history_says_what_kafka_no_longer_has(stage, tmp_path):
    """It empties topics of the stage, so it comes last."""
    stage.send(letter("kept", "Kept"))
    with stage.monitor(tmp_path / "index") as monitor:
        (kept,) = wait_for(lambda: monitor.rows(id="kept"))
    stage.send(letter("lost", "Lost"))
    stage.trim(stage.topics.predictions)
    stage.sent = 0
    stage.send(letter("gone", "Gone"))
    stage.trim(stage.topics.input)
    with stage.monitor(tmp_path / "index") as monitor:
        (gone,) = wait_for(lambda: monitor.rows(id="gone"))
        assert (gone["subject"], gone["unread"]) == ("", GONE)
        assert monitor.rows(id="kept")[0]["subject"] == "Kept"
        assert monitor.desk.message(int(kept["key"])) == {"unread": GONE}
        assert "Kafka dropped them before they were read" in " ".join(monitor.desk.queue()["notes"])
