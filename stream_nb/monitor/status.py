"""A stage's health at one moment, from its metrics topic and from Kafka itself."""

import time

import msgspec

from stream_nb.kafka import health
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.provisioning import look_up
from stream_nb.kafka.snapshots import Snapshots
from stream_nb.kafka.tail import Tail
from stream_nb.kafka.topics import Topics, missing_topics
from stream_nb.monitor import workers
from stream_nb.monitor.alerts import Alert
from stream_nb.monitor.probe import Probe
from stream_nb.monitor.watch import Watch
from stream_nb.records.metrics import QualityRecord, WorkerRecord

_RECORDS_READ = 1000  # several rounds of reports, even from a hundred workers


class Status(msgspec.Struct):
    healthy: bool
    problems: list[str]
    workers: list[WorkerRecord]
    lag: dict[str, int]
    predictions: int
    last_snapshot: float | None
    last_learned: float | None
    warnings: list[str]
    """Risks, and what could not be checked. They do not make the stage unhealthy."""
    alerts: list[Alert]
    """Those that last, and those of the last minutes; oldest first."""
    held_users: list[str]


def read_status(connection: Connection, topics: Topics) -> Status:
    existing = look_up(connection, topics.all)
    missing = [name for name in topics.all if name not in existing]
    if not existing.keys() - topics.renamed:
        raise missing_topics(connection, missing)
    watch = _read_reports(connection, topics) if topics.metrics in existing else Watch(topics)
    now, quality = time.time(), watch.quality
    if missing:
        kafka = health.Health({}, [_about_missing(name, topics) for name in missing])
    else:
        kafka = health.check(connection, topics)
        kafka.problems += _snapshot_problems(connection, topics, quality)
        Probe(connection, topics).explain(watch)
    watch.review(now)
    present = watch.workers.at(now)
    problems = kafka.problems + workers.problems(present)
    if workers.alive(present) and not problems and not watch.quality_is_current(now):
        problems.append(workers.NO_LEADER)
    alerts = [alert for alert in watch.log.alerts() if alert.is_recent(now)]
    return Status(
        not problems,
        problems,
        present,
        kafka.lag,
        quality.predictions,
        quality.last_snapshot,
        quality.last_learned,
        kafka.warnings + workers.warnings(present),
        sorted(alerts, key=lambda alert: alert.time),
        quality.held_users,
    )


def live_workers(connection: Connection, topics: Topics) -> dict[str, int]:
    """The newest edition that each knows. One that is in the group but has not reported counts as the oldest."""
    present = _read_reports(connection, topics).workers.at(time.time())
    editions = {worker.worker: worker.edition for worker in present}
    with administer(connection, "look up the workers") as admin:
        ids = {*admin.members(topics.group), *(worker.worker for worker in workers.alive(present))}
    return {id: editions.get(id, 1) for id in sorted(ids)}


def _read_reports(connection: Connection, topics: Topics) -> Watch:
    watch = Watch(topics, connection.bootstrap_servers)
    with Tail(connection, [topics.metrics], _RECORDS_READ) as tail:
        while not tail.caught_up:
            for record in tail.poll(0.1):
                watch.take(record)
    return watch


def _about_missing(name: str, topics: Topics) -> str:
    if name in topics.foreign:
        return f"The topic {name} is missing. Create it again, and the stage goes on."
    if name == topics.learn:
        return (
            f"The topic {name} is missing. A worker that still runs restores it from its own model."
            " If none does, `stream-nb model rollback` goes on from the last snapshot."
        )
    return f"The topic {name} is missing. A worker creates it again, within a minute or at its start."


def _snapshot_problems(connection: Connection, topics: Topics, quality: QualityRecord) -> list[str]:
    if quality.last_snapshot is None or Snapshots(connection, topics).manifests():
        return []
    return [
        f"{topics.snapshots} has lost its snapshots, so a worker may be unable to start. Keep a worker running"
        " until it has written a new one, or go on from a backup."
    ]
