"""A stage's topics: their names and the settings they need."""

import logging
import re
from collections.abc import Mapping, Sequence

from stream_nb.errors import BrokerError, SettingsError
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.settings import MAX_RECORD_BYTES
from stream_nb.kafka.provisioning import (
    FOREVER,
    RECORD_BYTES,
    TopicPlan,
    partition_counts,
    provision,
    record_limit,
)

log = logging.getLogger(__name__)

DAY = 86_400.0
DEFAULT_PARTITIONS = 4  # the most workers that can share the work; each partition adds to a commit's cost
MAX_NAME_LENGTH = 150  # leaves room, within Kafka's 249, for a suffix or a routed label
INTERNAL_RECORD_BYTES = 8 << 20  # one message's features, at the limits of the model
NOTES_BYTES = 16 << 10  # the headers that the stage adds to a copy of a record
RENAMEABLE = ("input", "labels", "predictions", "label_results", "metrics", "dead_letters")
THEIR_LABELS = "their_labels"

_LARGE = {RECORD_BYTES: MAX_RECORD_BYTES}
_INTERNAL: dict[str, int | str] = {**_LARGE, "cleanup.policy": "delete", "retention.bytes": FOREVER}
_KEPT = {**_INTERNAL, "retention.ms": FOREVER}
_BROKER_CLOCK = {"message.timestamp.type": "LogAppendTime"}


class Topics:
    """`name` is the prefix of every topic and the consumer group. `overrides` renames any of RENAMEABLE.

    It may also name THEIR_LABELS: a topic of labels in another program's own format. The stage reads that beside
    NAME.labels, so that our commands have somewhere to write which that program's consumers do not read.
    """

    def __init__(self, name: str = "mail", overrides: Mapping[str, str | None] | None = None) -> None:
        self.name = self.group = _valid(name, MAX_NAME_LENGTH)
        renamed = {role: _valid(topic, 249) for role, topic in (overrides or {}).items() if topic is not None}
        if unknown := renamed.keys() - {*RENAMEABLE, THEIR_LABELS}:
            raise SettingsError(
                f"only these topics can be renamed: {', '.join(RENAMEABLE)}; not {unknown.pop()}"
            )
        self.overrides = renamed
        self.input = renamed.get("input", f"{name}.in")
        self.labels = renamed.get("labels", f"{name}.labels")
        self.their_labels = renamed.get(THEIR_LABELS)
        self.predictions = renamed.get("predictions", f"{name}.predictions")
        self.label_results = renamed.get("label_results", f"{name}.label-results")
        self.metrics = renamed.get("metrics", f"{name}.metrics")
        self.dead_letters = renamed.get("dead_letters", f"{name}.dead-letters")
        self.enriched = f"{name}.enriched"
        self.events = f"{name}.events"
        self.learn = f"{name}.learn"
        self.snapshots = f"{name}.snapshots"
        self.all: list[str] = [getattr(self, role) for role in (*RENAMEABLE, "events", "learn", "snapshots")]
        self.roles = {self.input: "in", self.labels: "labels", self.events: "events"}
        """What the reports of lag call each topic that the workers read as a group."""
        if self.their_labels is not None:
            self.all.append(self.their_labels)
            self.roles[self.their_labels] = "labels"
        self.shared_out = list(self.roles)
        """The topics whose partitions the workers share out."""
        self.outputs = [self.predictions, self.label_results, self.dead_letters]
        self.renamed = frozenset(renamed.values())
        self.foreign = self.renamed & (self.roles.keys() - {self.events})
        """Other programs' topics, which are never altered."""
        for topic in self.renamed:
            if self.all.count(topic) > 1:
                raise SettingsError(f"the topic {topic} is named for two purposes")

    def with_labels_apart(self) -> "Topics":
        """The renamed labels topic, if there is one, as THEIR_LABELS."""
        if self.labels == Topics(self.name).labels:
            return self
        return Topics(self.name, {**self.overrides, "labels": None, THEIR_LABELS: self.labels})


def ensure_topics(
    connection: Connection,
    topics: Topics,
    partitions: int | None = None,
    replication: int | None = None,
    window: float = 7 * DAY,
) -> dict[str, int]:
    """Creates missing topics and corrects the settings of the others. Returns each one's partition count."""
    shared = partitions or DEFAULT_PARTITIONS
    # A day more than the window, so that the stage expires a message before Kafka drops it.
    events = {**_INTERNAL, **_BROKER_CLOCK, "retention.ms": round((window + DAY) * 1000)}
    plans = [
        TopicPlan(topics.input, shared, _LARGE),
        TopicPlan(topics.labels, 1, _LARGE),  # one partition keeps a person's corrections in order
        TopicPlan(topics.predictions, shared, {}),
        TopicPlan(topics.label_results, 1, {}),
        # A confusion matrix of many classes passes 1 MiB. The broker's stamp shows up a worker's wrong clock.
        TopicPlan(topics.metrics, 1, {**_LARGE, **_BROKER_CLOCK}, optional=_BROKER_CLOCK),
        TopicPlan(topics.dead_letters, 1, _LARGE, _copy_bytes(connection, topics)),
        TopicPlan(topics.events, shared, events, INTERNAL_RECORD_BYTES),
        TopicPlan(topics.learn, 1, {**_KEPT, **_BROKER_CLOCK}, INTERNAL_RECORD_BYTES),
        TopicPlan(topics.snapshots, 2, _KEPT, 1 << 20),
    ]
    if topics.their_labels is not None:
        plans.append(TopicPlan(topics.their_labels, 1, {}))
    counts = provision(connection, plans, replication, leave_alone=topics.foreign)
    if counts[topics.learn] != 1:
        raise BrokerError(
            f"{topics.learn} must have exactly one partition, and has {counts[topics.learn]}."
            " If Kafka created it by itself, delete it."
        )
    if counts[topics.snapshots] < 2:
        widen(connection, topics.snapshots, 2)
    for topic in (topics.input, topics.events):
        if partitions and counts[topic] != partitions:
            log.warning("--partitions is for new topics: %s keeps its %d", topic, counts[topic])
    return counts


def widen(connection: Connection, topic: str, partitions: int) -> None:
    with administer(connection, f"add partitions to {topic}") as admin:
        if not admin.widen(topic, partitions):
            raise BrokerError(
                f"{topic} needs {partitions} partitions, and Kafka would not add any. This is needed:\n"
                f"  kafka-topics.sh --bootstrap-server {connection.bootstrap_servers} --alter --topic {topic}"
                f" --partitions {partitions}"
            )
    log.info("%s now has %d partitions", topic, partitions)


def output_limits(connection: Connection, names: Sequence[str]) -> dict[str, int]:
    """The largest record that each output takes. Refuses one that a record without a key would block."""
    with administer(connection, "look up the topics") as admin:
        settings = admin.settings(names)
    for topic, each in settings.items():
        if "compact" in each.get("cleanup.policy", ""):
            raise BrokerError(
                f"{topic} is compacted, so takes no record without a key: set cleanup.policy=delete"
            )
    return {
        topic: min(int(each[RECORD_BYTES]), MAX_RECORD_BYTES)
        for topic, each in settings.items()
        if RECORD_BYTES in each
    }


def ensure_route_topics(
    connection: Connection,
    names: Sequence[str],
    partitions: int | None = None,
    replication: int | None = None,
) -> None:
    """Creates topics that take whole mails."""
    plans = [TopicPlan(_valid(name, 249), partitions or DEFAULT_PARTITIONS, _LARGE) for name in names]
    provision(connection, plans, replication)


def ensure_input_topic(connection: Connection, topics: Topics) -> None:
    """Lets a sender start before the first worker does."""
    if not partition_counts(connection, [topics.input]):
        ensure_route_topics(connection, [topics.input])
        log.warning("Created %s. Its messages wait for `stream-nb run --name %s`", topics.input, topics.name)


def require_topics(connection: Connection, *names: str) -> dict[str, int]:
    """Each topic's partition count."""
    counts = partition_counts(connection, names)
    if missing := [name for name in names if name not in counts]:
        raise missing_topics(connection, missing)
    return counts


def missing_topics(connection: Connection, names: Sequence[str]) -> BrokerError:
    return BrokerError(
        f"Kafka at {connection.bootstrap_servers} has no topic {', '.join(names)}:"
        " check --name, or start `stream-nb run`, which creates the topics"
    )


def _copy_bytes(connection: Connection, topics: Topics) -> int:
    """The least that the dead letters must take. A larger record is cut short there."""
    read = [topic for topic in topics.shared_out if topic != topics.events]
    return min(record_limit(connection, *read) + NOTES_BYTES, INTERNAL_RECORD_BYTES)


def _valid(name: str, longest: int) -> str:
    if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{longest}}}", name) or name in (".", ".."):
        raise SettingsError(
            f"{name!r} cannot name a topic: use up to {longest} of A-Z, a-z, 0-9, dot, dash and underscore"
        )
    return name
