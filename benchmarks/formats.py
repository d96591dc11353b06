"""What a helpdesk's change event costs the stage as Avro, beside the same event as JSON.

The schema is one that Debezium registered. The JSON holds the values that the Avro is read as, with no schema
in it, so both teach the same model. There is no broker: its work would be added to both, and hide the difference.
"""

import argparse
import itertools
import json
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import fastavro

from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker.output_format import OutputFormat
from stream_nb.model.settings import Settings
from stream_nb.records.layout import Layout
from stream_nb.records.registry.framing import framed
from stream_nb.records.registry.registry import Registry
from stream_nb.records.wire import Outgoing
from stream_nb.stage.local import LocalStage
from stream_nb.stage.options import ScoreOptions
from tests.support.registry import stand_in

TARGET = 1.5
QUEUES = 20
BATCH = 50
TOPICS = Topics("desk")
LAYOUT = Layout(label="queue", features="after", subject="title", text=("body",)).of_changes()

ANSWERS = json.loads((Path(__file__).parents[1] / "tests/fixtures/debezium/avro-schemas.json").read_text())
SCHEMA_ID = 3
TIMES = {"ts_ms": 1_772 * 10**9, "ts_us": 1_772 * 10**12, "ts_ns": 1_772 * 10**15}
SOURCE = {
    "version": "3.6.1.Final",
    "connector": "postgresql",
    "name": "desk",
    "db": "desk",
    "snapshot": "false",
    "sequence": '["48149872","48149872"]',
    "schema": "public",
    "table": "tickets",
    "txId": 812,
    "lsn": 48_149_872,
    **TIMES,
}


def answer(request):
    """The registry is asked only once for each schema, so a stand-in does."""
    return 200, ANSWERS.get(request.path.partition("?")[0], {"id": 9})


def ticket(id, chance):
    """A row of tests/fixtures/debezium/table.sql with some 45 words, and the queue that it belongs in."""
    queue = chance.randrange(QUEUES)
    words = [f"word{int(chance.paretovariate(0.4)) % 5000}" for _ in range(40)]
    words += [f"topic{queue}x{chance.randrange(30)}" for _ in range(5)]
    chance.shuffle(words)
    opened = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(minutes=17 * id)
    row = {
        "id": id,
        "title": " ".join(words[:5]),
        "body": " ".join(words[5:]),
        "queue": None,
        "priority": chance.randrange(1, 5),
        "amount": Decimal(chance.randrange(100_000)) / 100,
        "hours": {"scale": 2, "value": chance.randrange(1, 127).to_bytes()},
        "opened_at": opened.isoformat(),
        "replied_at": int(opened.timestamp() + 3600) * 10**6,
        "due_on": int(opened.timestamp()) // 86_400 + 7,
        "updated_at": opened.isoformat(),
    }
    return row, f"queue{queue}"


def workloads(count):
    """Avro values: a snapshot of sorted tickets, new tickets, and the updates by which agents sort those."""
    named = {}
    for path in ("/subjects/io.debezium.connector.postgresql.Source/versions/1", f"/schemas/ids/{SCHEMA_ID}"):
        schema = fastavro.parse_schema(json.loads(ANSWERS[path]["schema"]), named)

    def event(op, before, after):
        body = BytesIO()
        fastavro.schemaless_writer(
            body, schema, {"op": op, "before": before, "after": after, "source": SOURCE, **TIMES}
        )
        return framed(SCHEMA_ID, body.getvalue())

    chance = random.Random(1)
    tickets = [ticket(id, chance) for id in range(2 * count)]
    return {
        "A snapshot's row, learned": [event("r", None, row | {"queue": q}) for row, q in tickets[:count]],
        "A new ticket, scored": [event("c", None, row) for row, _ in tickets[count:]],
        "An agent's move, learned": [event("u", row, row | {"queue": q}) for row, q in tickets[count:]],
    }


class Stage:
    """What a worker does between reading and publishing."""

    def __init__(self, folder, options):
        self.local = LocalStage(TOPICS, Settings.create(), Path(folder), options, lambda: 1e9)
        self._format = OutputFormat(TOPICS, options)

    def send(self, records):
        return self._format.apply(self.local.send(records))


def microseconds(stages, values):
    """Each stage's CPU time for a record, in its median batch: a full garbage collection hits just one.

    The stages take turns by the batch, so that a busy moment favours none.
    """
    costs = [[] for _ in stages]
    for start, place in itertools.product(range(0, len(values[0]), BATCH), range(len(stages))):
        batch = [Outgoing(TOPICS.input, value) for value in values[place][start : start + BATCH]]
        began = time.process_time()
        written = stages[place].send(batch)
        costs[place].append((time.process_time() - began) / len(batch) * 1e6)
        assert not any(record.topic == TOPICS.dead_letters for record in written)
    return [statistics.median(each) for each in costs]


def compare(registry, count, title, as_json, as_avro):
    """Prints a row for each workload, and returns the highest ratio."""
    ratios = []
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        stages = [
            Stage(folder, ScoreOptions(LAYOUT, **options))
            for folder, options in ((first, as_json), (second, as_avro | {"registry": registry}))
        ]
        for name, values in workloads(count).items():
            json_cost, avro_cost = microseconds(stages, [list(map(registry.to_json, values)), values])
            ratios.append(avro_cost / json_cost)
            print(f"| {name} | {title} | {json_cost:.0f} | {avro_cost:.0f} | {ratios[-1]:.2f} |", flush=True)
        assert [stage.local.state.model.learned for stage in stages] == [2 * count] * 2
        assert len({stage.local.state.model.checksum() for stage in stages}) == 1
        for stage in stages:
            stage.local.close()
    return max(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="300 events of each kind, in place of 3,000")
    count = 300 if parser.parse_args().quick else 3000
    print("| Event | Outputs | JSON, CPU µs | Avro, CPU µs | Ratio |\n| --- | --- | --- | --- | --- |")
    with stand_in(answer) as url:
        registry = Registry(url)
        plain = compare(registry, count, "JSON", {}, {})
        enriched = compare(
            registry,
            count,
            "Enriched, and in the input's format",
            {"enrich": True},
            {"enrich": True, "avro": True},
        )
    print(f"\nAvro costs at most {max(plain, enriched):.2f} times as much. The target is {TARGET}.")


if __name__ == "__main__":
    main()
