"""Where a new stage begins to read its input. That is fixed once, by the first record of NAME.settings.

A worker with `--from` writes its offsets there before it writes the stage's description. Then every worker
reads the first record. If that is a description, the stage was started without the option, at the beginning.
So workers that start together agree, and so does one that starts after Kafka has forgotten the group's offsets.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Literal

import msgspec

from stream_nb.errors import BrokerError
from stream_nb.kafka import description
from stream_nb.kafka.client.admin import TopicInfo, administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.kafka.partition import PartitionReader
from stream_nb.kafka.provisioning import partition_counts
from stream_nb.kafka.topics import Topics
from stream_nb.records.wire import Partition
from stream_nb.text import utc

log = logging.getLogger(__name__)

From = Literal["earliest", "now"] | float
"""A number is a Unix time."""

FORMAT = 1
KEY = b"start"
LARGE_BACKLOG = 10_000  # records; scoring fewer by mistake does little harm
_COORDINATOR_SECONDS = 30
_OFFSETS_READ = 100  # the record is the first, unless another program wrote to the topic


class TopicStart(msgspec.Struct):
    id: str | None
    """The offsets mean nothing in a topic that was deleted and created again, which has another id."""
    offsets: list[int]
    """By partition."""


class Start(msgspec.Struct):
    format: int
    time: float
    """What --from meant. Only the offsets count."""
    topics: dict[str, TopicStart]

    def offsets(self, ids: Mapping[str, str | None]) -> dict[Partition, int]:
        """`ids` are those that the topics have now. A partition that is left out starts at its beginning."""
        return {
            Partition(name, index): offset
            for name, topic in self.topics.items()
            if name in ids and ids[name] == topic.id
            for index, offset in enumerate(topic.offsets)
        }


def propose_start(
    connection: Connection, topics: Topics, from_: From, replication: int | None
) -> Start | None:
    """Writes the offsets that `from_` stands for, unless the stage has read anything. Another may be first."""
    if from_ == "earliest":
        return None
    with administer(connection, "find where --from is") as admin:
        if admin.committed(topics.group, _COORDINATOR_SECONDS):
            return None
        moment = time.time() if from_ == "now" else from_
        start = Start(FORMAT, moment, {})
        for name, topic in admin.topics(_with_history(topics)).items():
            partitions = _partitions(name, topic)
            # The ends come first, so that a record which arrives between the two questions is not left out.
            offsets = admin.readable_ends(partitions)
            if from_ != "now":
                with closing(Consumer(connection)) as consumer:
                    offsets |= consumer.offsets_at(partitions, moment)
            start.topics[name] = TopicStart(topic.id, [offsets[partition] for partition in partitions])
    try:
        description.write_setting(connection, topics, KEY, msgspec.json.encode(start), replication)
    except BrokerError as error:
        raise BrokerError(
            f"--from must be kept in {description.settings_topic(topics.name)}: {error}"
        ) from error
    return start


def _read_start(connection: Connection, name: str) -> Start | None:
    """None if the stage starts at the beginning."""
    topic = description.settings_topic(name)
    if not partition_counts(connection, [topic]):
        return None
    with connection.explained(f"read {topic}"), PartitionReader(connection, topic) as reader:
        records = reader.read(reader.span()[:_OFFSETS_READ])
        first = next((record for record in records if record.key in (KEY, description.KEY)), None)
    if first is None or first.key != KEY:
        return None
    return description.decode_setting(first.value or b"", Start, FORMAT, f"the stage's start in {topic}")


def settle_start(connection: Connection, topics: Topics, from_: From, proposed: Start | None) -> Start | None:
    """Reads the stage's start, and logs what came of this worker's option."""
    try:
        start = _read_start(connection, topics.name)
    except BrokerError as error:
        if proposed is not None or acl_refusal(error) is None:
            raise
        start = None  # A stage without --from needs no access to the topic.
    if start is not None and start == proposed:
        log.info("This new stage leaves out the records from before %s", utc(start.time))
    elif from_ != "earliest":
        where = "has run before" if start is None else f"was started from {utc(start.time)}"
        log.warning("--from has no effect: the stage %s %s, and goes on where it is", topics.name, where)
    return start


def warn_of_backlog(connection: Connection, topics: Topics, fixed: Mapping[Partition, int]) -> None:
    """Says so if a large topic is about to be read from its beginning. `fixed` are the start's offsets."""
    started = {partition.topic for partition in fixed}
    # This is only advice. If Kafka fails here, the worker's next step says why.
    with suppress(BrokerError), administer(connection, "look up the topics") as admin:
        for name, topic in admin.topics(_with_history(topics)).items():
            # Too high for a topic that is compacted, or written in transactions.
            size = sum(map(len, admin.spans(_partitions(name, topic)).values()))
            if size < LARGE_BACKLOG or name in started:
                continue
            if all(read.topic != name for read in admin.committed(topics.group, _COORDINATOR_SECONDS)):
                log.warning(
                    "%s already holds about %s records, and the stage is about to %s them all. To leave them out,"
                    " start a stage of another --name with --from now, or with a time such as --from 7d",
                    name,
                    f"{size:,}",
                    "score" if name == topics.input else "read",
                )


def _with_history(topics: Topics) -> list[str]:
    """The topics that --from is for.

    Another program's old labels are about the messages that are left out, and would all end as unmatched.
    What is in NAME.labels was sent to this very stage.
    """
    return sorted({topics.input, *topics.foreign} - {f"{topics.name}.labels"})


def _partitions(name: str, topic: TopicInfo) -> list[Partition]:
    return [Partition(name, index) for index in range(topic.partitions)]
