"""What Kafka itself says about a stage: how far behind its group is, and what blocks its topics."""

import time
from contextlib import closing
from dataclasses import dataclass, field

from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.inspector import Inspector, Refused
from stream_nb.kafka.hanging import (
    group_partitions,
    in_progress,
    of_another_group,
    place,
    stage_partitions,
    still_open,
)
from stream_nb.kafka.lag import LagMeter
from stream_nb.kafka.topics import Topics, require_topics
from stream_nb.records.wire import Partition

HANGING_SECONDS = 30  # Kafka aborts a dead worker's transaction within 20 s
COUNTING_SECONDS = 3
WATCH_PAUSE_SECONDS = 0.2
# The highest `metadata.version` that Kafka 4.3 and 4.4 support. A client is told no more of a broker's release.
LEVELS_LOSING_MARKERS = range(30, 34)

_REMEDY = "Stop the workers and run `stream-nb repair`."


@dataclass
class Health:
    lag: dict[str, int]
    """Records that the group has yet to commit, for `in`, `labels` and `events`."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Risks, and what could not be checked. The stage may be well all the same."""


def check(connection: Connection, topics: Topics) -> Health:
    require_topics(connection, *topics.all)
    meter = LagMeter(connection, topics, COUNTING_SECONDS)
    with administer(connection, "check the stage") as admin, closing(meter):
        inspector = Inspector(admin)
        health = Health(meter.measure(admin))
        _check_release(inspector, health)
        _check_transactions(inspector, topics, health)
    return health


def _check_release(inspector: Inspector, health: Health) -> None:
    if inspector.metadata_level() in LEVELS_LOSING_MARKERS:
        health.warnings.append(
            "This cluster seems to run Kafka 4.3 or 4.4. These can lose a transaction's markers while a partition"
            " has no leader (KAFKA-20734), which hangs the stage, or loses or doubles records. Stop the workers"
            " before you stop a broker that holds the only replica of a partition."
        )


def _check_transactions(inspector: Inspector, topics: Topics, health: Health) -> None:
    partitions = stage_partitions(inspector, topics)
    try:
        partitions += group_partitions(inspector, topics)
    except Refused as reason:
        health.warnings.append(f"The group's offsets were not checked for hanging transactions: {reason}.")

    # Only the blocked partitions are asked about, because that takes the right to read them.
    blocked = inspector.blocked(partitions)
    doubts = {}
    for partition in sorted(blocked):
        try:
            _check_partition(inspector, topics, partition, health)
        except Refused as reason:
            doubts[partition] = reason

    for partition in _still_blocked(inspector, {partition: blocked[partition] for partition in doubts}):
        where = place(partition, blocked[partition])
        health.problems.append(
            f"A transaction at {where} has stayed open for the {HANGING_SECONDS} s that it was watched."
            f" Whether it is still in progress could not be checked: {doubts[partition]}. {_REMEDY}"
        )


def _check_partition(inspector: Inspector, topics: Topics, partition: Partition, health: Health) -> None:
    """Raises Refused if Kafka will not say whether a transaction there is in progress."""
    for transaction in inspector.open_transactions(partition):
        producer = inspector.producer(transaction.producer_id)
        if producer is None:
            raise Refused("its transactional id has expired, or this user lacks the ACL Describe on it")
        if of_another_group(transaction, producer, topics):
            continue
        where = place(partition, transaction.offset)
        if not in_progress(transaction, producer):
            if still_open(inspector, transaction):
                health.problems.append(f"A transaction hangs at {where}, and blocks its readers. {_REMEDY}")
        elif time.time() > producer.deadline + HANGING_SECONDS:
            health.warnings.append(
                f"By this machine's clock, the transaction at {where} is past its time-out."
                " Its coordinator has not ended it yet, and may be waiting for a broker."
            )


def _still_blocked(inspector: Inspector, blocked: dict[Partition, int]) -> list[Partition]:
    """Watches the partitions until each has moved on. A record's own time would be by its producer's clock."""
    deadline = time.monotonic() + HANGING_SECONDS
    while blocked and time.monotonic() < deadline:
        time.sleep(WATCH_PAUSE_SECONDS)
        now = inspector.blocked(blocked)
        blocked = {partition: offset for partition, offset in blocked.items() if now.get(partition) == offset}
    return list(blocked)
