"""The worked example of docs/pipelines.md, on a real broker and registry, with confluent-kafka as the company."""

import json
import random
import re
import tomllib
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from threading import Event

from confluent_kafka import Producer

from stream_nb.kafka.tail import Tail
from stream_nb.kafka.topics import Topics, ensure_route_topics
from stream_nb.model.features import decode_features
from stream_nb.model.ledger import Lesson, key_code
from stream_nb.model.model import Model
from stream_nb.records.routing import is_route_topic
from stream_nb.stage.learn_log import LEARN, Begin, LoggedLesson, Relabel
from stream_nb.stage.orders import carry_out
from tests.support.kafka import PATIENCE, plain_admin, produce, read_topic, wait_for
from tests.support.registry import avro_reader, avro_writer, forwarded, record, stand_in

GUIDE = Path(__file__).parents[2] / "docs" / "pipelines.md"
QUEUES = ["printers", "hardware", *(f"team-{n}" for n in range(18))]
TICKETS = 900


def envelope(*added):
    row = record(
        "Value",
        id="int",
        title="string",
        body="string",
        queue=["null", "string"],
        plan="string",
        amount={"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
        opened_at={"type": "long", "logicalType": "timestamp-micros"},
    )
    row["fields"] += [{"name": name, "type": ["null", "string"], "default": None} for name in added]
    return record("Envelope", before=["null", row], after=["null", "Value"], op="string")


class Helpdesk:
    """The table, and the events that Debezium would give for it."""

    def __init__(self, bootstrap, registry_url, topic):
        self.rows, self.right = {}, {}
        self._chance, self._registry_url, self._topic = random.Random(14), registry_url, topic
        self._settings = {"bootstrap.servers": bootstrap, "enable.idempotence": True}
        self._key = avro_writer(registry_url, f"{topic}-key", record("Key", id="int"))
        self._value = avro_writer(registry_url, topic, envelope())

    def add_column(self, name):
        self._value = avro_writer(self._registry_url, self._topic, envelope(name))

    def work(self, ids):
        """Tickets come in and are given a queue. Some are edited, moved again or deleted."""
        chance, self._producer = self._chance, Producer(self._settings)
        for id in ids:
            queue = self.right[id] = chance.choice(QUEUES)
            self._change(id, "c", self._ticket(id, queue))
            if chance.random() < 0.15:
                self._change(id, "u", self.rows[id] | {"queue": chance.choice(QUEUES)})
                self._change(id, "u", self.rows[id] | {"body": f"{self.rows[id]['body']} any news"})
            self._change(id, "u", self.rows[id] | {"queue": queue, "title": self._words(queue, 2)})
            if chance.random() < 0.03:
                self._change(id, "d", None)
        assert self._producer.flush(PATIENCE) == 0
        self._producer.close()

    def _ticket(self, id, queue):
        """Two queues share their words, so only the customer's plan tells them apart."""
        return {
            "id": id,
            "title": "help",
            "body": self._words(queue, 12),
            "queue": None,
            "plan": ["free", "gold"][QUEUES.index(queue) % 2],
            "amount": Decimal(self._chance.randrange(10_000)) / 100,
            "opened_at": datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=37 * id),
        }

    def _words(self, queue, count):
        own = [f"topic{QUEUES.index(queue) // 2}word{n}" for n in range(8)]
        return " ".join(self._chance.choices([*own, "please", "urgent", "thanks", "today"], k=count))

    def _change(self, id, op, row):
        key = self._key({"id": id})
        self._producer.produce(self._topic, self._value({"before": None, "after": row, "op": op}), key)
        if row is None:
            del self.rows[id]
            self._producer.produce(self._topic, None, key)
        else:
            self.rows[id] = row


def merged(queue):
    return "hardware" if queue == "printers" else queue


def has_label(model, key):
    row = model.ledger.get(key_code(key))
    return row is not None and model.label_of(row) is not None


def trained_offline(records):
    for entry in (entry for each in records for entry in LEARN.unpack(each)):
        match entry:
            case Begin():
                model = Model(entry.settings)
            case Relabel():
                carry_out(entry, model)
            case LoggedLesson():
                key = entry.id, entry.digest
                if entry.label is None and not model.knows(key):
                    continue
                if entry.replaces is not None and has_label(model, key):
                    model.teach(Lesson(decode_features(entry.replaces), None, key, entry.by))
                model.teach(Lesson(decode_features(entry.features), entry.label, key, entry.by))
    return model


def test_tickets_are_routed_once_and_the_agents_moves_are_learned(stage, connection, registry_url, tmp_path):
    settings, topic = tmp_path / "helpdesk.toml", f"{stage.name}-tickets"
    settings.write_text(re.search(r"```toml\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    assert tomllib.loads(settings.read_text())["run"]["changes"] == "debezium"
    options = ["--config", settings, "--input-topic", topic, "--schema-registry", registry_url]
    ensure_route_topics(connection, [topic], partitions=3)
    helpdesk, enriched = Helpdesk(stage.bootstrap, registry_url, topic), Topics(stage.name).enriched

    helpdesk.work(range(400))
    worker = stage.start("a", *options, "--partitions", 2)
    stage.metric("quality", lambda quality: quality["outcomes"].get("learned") == 400)
    stage.cli("model", "relabel", "printers", "hardware")
    helpdesk.add_column("channel")
    helpdesk.work(range(400, 800))
    read_topic(stage.bootstrap, enriched, 401)
    worker.kill()
    helpdesk.work(range(800, TICKETS))
    stage.start("a", "--schema-registry", registry_url)  # The stage tells it the rest.
    read_topic(stage.bootstrap, enriched, TICKETS)
    expected = Counter(merged(row["queue"]) for row in helpdesk.rows.values())
    stage.metric(
        "quality", lambda quality: quality["outcomes"].get("withdrawn") == TICKETS - expected.total()
    )
    assert wait_for(lambda: stage.inspect()["classes"] == expected)

    events = list(
        map(avro_reader(registry_url, enriched), (r.value for r in read_topic(stage.bootstrap, enriched)))
    )
    assert sorted(event["after"]["id"] for event in events) == list(range(TICKETS))
    unsure = [event for event in events if event["stream_nb"]["unsure"]]
    assert len(unsure) < 300  # The first 400 were a backlog, from which the model learned as it went.
    late = [event for event in events if event["after"]["id"] >= 800]
    assert all(
        isinstance(event["after"]["amount"], Decimal) and "channel" in event["after"] for event in late
    )
    right = [event["stream_nb"]["label"] == merged(helpdesk.right[event["after"]["id"]]) for event in late]
    assert sum(right) >= 0.9 * len(right)

    with plain_admin(connection) as admin:
        routes = [name for name in admin.list_topics() if is_route_topic(stage.name, name)]
    assert {f"{stage.name}.route.{queue}" for queue in QUEUES} <= set(routes)
    with Tail(connection, routes, "beginning") as tail:
        keys = []
        while not tail.caught_up:
            keys += [copy.key for copy in tail.poll(0.1)]
    assert len(keys) == len(set(keys)) == TICKETS

    offline = trained_offline(stage.records("learn"))
    assert stage.models(offline.version, workers=1) == [offline.checksum()]
    assert not stage.records("dead-letters")
    assert not [each for each in stage.read("metrics") if each.get("alert") == "error-drift"]


def test_records_wait_for_the_registry_and_the_company_s_labels_topic_is_only_read(
    stage, connection, registry_url
):
    """Payments and disputes in Avro, with Avro outputs."""
    payments, disputes = f"{stage.name}-payments", f"{stage.name}-disputes"
    ensure_route_topics(connection, [payments, disputes], partitions=1)
    payment = avro_writer(registry_url, payments, record("Payment", id="int", amount="double"))
    dispute = avro_writer(registry_url, disputes, record("Dispute", payment="int", type="string"))
    is_away = Event()
    with stand_in(lambda request: (503, {}) if is_away.is_set() else forwarded(registry_url, request)) as url:
        stage.start(
            "a",
            *("--preset", "auto", "--features-field", ".", "--input-topic", payments, "--partitions", 1),
            *("--labels-topic", disputes, "--labels-id-field", "payment", "--labels-label-field", "type"),
            *("--labels-skip", "type=NOTE", "--label-map", "CHARGEBACK=fraud"),
            *("--schema-registry", url, "--output-format", "avro"),
        )
        stage.metric("worker", lambda worker: worker["state"] == "running")
        is_away.set()
        produce(stage.bootstrap, payments, [payment({"id": id, "amount": 9.5 * id}) for id in range(3)])
        produce(
            stage.bootstrap,
            disputes,
            [dispute({"payment": 1, "type": each}) for each in ("NOTE", "CHARGEBACK")],
        )
        waiting = stage.metric("worker", lambda worker: worker["problems"])
        assert "schema registry" in waiting["problems"][0]
        assert not stage.records("predictions")
        is_away.clear()
        read = avro_reader(registry_url, f"{stage.name}.predictions")
        assert [read(each.value)["id"] for each in stage.records("predictions", 3)] == ["0", "1", "2"]
        stage.metric("worker", lambda worker: worker["time"] > waiting["time"] and not worker["problems"])

        answer = stage.cli("label", "2", "ok", "--wait", "--labels-topic", disputes)
        assert json.loads(answer.stdout)["outcome"] == "learned"
    read = avro_reader(registry_url, f"{stage.name}.label-results")
    assert sorted(read(each.value)["label"] for each in stage.records("label-results", 2)) == ["fraud", "ok"]
    assert len(read_topic(stage.bootstrap, disputes)) == 2
    assert not stage.records("dead-letters")
    refusal = stage.cli("run", "--state-dir", stage.directory / "b", expect=2)
    assert "give --schema-registry" in refusal.stderr
