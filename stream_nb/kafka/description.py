"""What a stage says of itself in NAME.settings, so that its name is enough for every other command.

The description is optional. A stage of the first release has none, and ACLs may hide it.
"""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from stream_nb.errors import BrokerError, LaterVersionError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.kafka.client.producer import Producer
from stream_nb.kafka.partition import PartitionReader
from stream_nb.kafka.provisioning import FOREVER, TopicPlan, partition_counts, provision
from stream_nb.kafka.topics import RENAMEABLE, THEIR_LABELS, Topics
from stream_nb.model.decision import Decision
from stream_nb.records.layout import Layout
from stream_nb.records.wire import Outgoing

log = logging.getLogger(__name__)

FORMAT = 1
KEY = b"description"

_Setting = TypeVar("_Setting")

_OFFSETS_READ = 100  # the newest description is the last record, unless another program wrote to the topic
_KEPT = {"retention.ms": FOREVER, "retention.bytes": FOREVER}


@dataclass(frozen=True)
class Description:
    topics: Mapping[str, str] = field(default_factory=dict)
    """The renamed topics, by their role."""
    layout: Layout = field(default_factory=Layout)
    decision: Decision = field(default_factory=Decision)
    ignored_headers: tuple[str, ...] = ()
    explain: int = 0
    own_features: bool = False
    """Whether the workers are a program's, with a `features` function that no other command has."""
    window: float = 0.0
    """For how many seconds a message is kept for its label."""
    keep: float | None = None
    """For how many seconds the learn log and the snapshots are kept."""
    labels_layout: Layout = field(default_factory=Layout)
    registry: bool = False
    """Whether its records need a schema registry. The address is not told: a password would be sent there."""
    learns: bool = True
    route: bool = False
    enrich: bool = False
    avro: bool = False

    def complete(self, given: Topics) -> Topics:
        """The stage's topics. One that was given by name wins over the stage's."""
        named = dict(given.overrides)
        if "labels" in named and named["labels"] == self.topics.get(THEIR_LABELS):
            del named["labels"]
        elif "labels" in named:
            return Topics(given.name, {**self.topics, THEIR_LABELS: None, **named})
        return Topics(given.name, {**self.topics, **named})


class _Format(msgspec.Struct):
    format: int


def settings_topic(name: str) -> str:
    return f"{name}.settings"


def renamed_topics(topics: Topics) -> dict[str, str]:
    usual = _by_role(Topics(topics.name))
    return {role: topic for role, topic in _by_role(topics).items() if topic != usual[role]}


def stage_topics(connection: Connection, given: Topics) -> Topics:
    """`given`, with the stage's own names for the topics that were not named."""
    description = read_description(connection, given.name)
    return given if description is None else description.complete(given)


def read_description(connection: Connection, name: str) -> Description | None:
    """None if the stage has none, or if the ACLs hide it. Raises BrokerError while Kafka is away."""
    topic = settings_topic(name)
    try:
        value = _newest(connection, topic)
    except BrokerError as error:
        if acl_refusal(error) is None:
            raise
        log.debug("Going on with the names that were given: %s", error)
        return None
    return (
        None if value is None else decode_setting(value, Description, FORMAT, f"the description in {topic}")
    )


def publish_description(
    connection: Connection, topics: Topics, description: Description, replication: int | None = None
) -> None:
    """A failure is only a warning, since a stage works without its description."""
    value = msgspec.json.encode({"format": FORMAT, **msgspec.to_builtins(description)})
    try:
        write_setting(connection, topics, KEY, value, replication)
    except BrokerError as error:
        log.warning("Other commands cannot learn this worker's topics and settings from Kafka: %s", error)


def write_setting(
    connection: Connection, topics: Topics, key: bytes, value: bytes, replication: int | None
) -> None:
    """Creates NAME.settings if it is missing."""
    topic = settings_topic(topics.name)
    if topic in topics.renamed:
        raise BrokerError(f"{topic} is named for another purpose")
    provision(connection, [TopicPlan(topic, 1, _KEPT)], replication)
    with connection.explained(f"write to {topic}"), closing(Producer(connection)) as producer:
        producer.send(Outgoing(topic, value, key, partition=0)).wait(connection.request_seconds)


def _by_role(topics: Topics) -> dict[str, str]:
    return {role: getattr(topics, role) for role in (*RENAMEABLE, THEIR_LABELS)}


def _newest(connection: Connection, topic: str) -> bytes | None:
    if not partition_counts(connection, [topic]):
        return None
    with connection.explained(f"read {topic}"), PartitionReader(connection, topic) as reader:
        records = list(reader.read(reader.span()[-_OFFSETS_READ:]))
    values = [record.value for record in records if record.key == KEY]
    return values[-1] if values else None


def decode_setting(value: bytes, kind: type[_Setting], newest_format: int, what: str) -> _Setting:
    try:
        if msgspec.json.decode(value, type=_Format).format > newest_format:
            raise LaterVersionError(what)
        return msgspec.json.decode(value, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BrokerError(
            f"{what} is damaged ({error}): delete that topic, and start a worker with all of the stage's options"
        ) from None
