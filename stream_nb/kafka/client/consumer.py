"""Reads committed records. Every method raises ClientError when Kafka fails it."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition

from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.errors import translated
from stream_nb.records.wire import Incoming, Partition

Batches = dict[Partition, list[Incoming]]

# A seek or a resume takes effect only when the fetch before it has returned, so fetches must not wait long.
QUICK_FETCH_MS = 100


class Consumer:
    """It neither commits nor resets an offset by itself, unless `settings`, which are kafka-python's, say so."""

    def __init__(self, connection: Connection, **settings: Any) -> None:
        self._client = connection.consumer(**settings)
        self._least_wait_ms = self._client.config["fetch_max_wait_ms"]

    @translated()
    def assign(self, partitions: Collection[Partition]) -> None:
        self._client.assign(theirs(partitions))

    @translated()
    def subscribe(self, topic: str) -> None:
        self._client.subscribe([topic])

    @translated()
    def poll(self, timeout: float, most: int | None = None) -> Batches:
        """The next records of each partition, or none if `timeout` seconds pass first."""
        batches = self._client.poll(timeout * 1000, most)
        return {Partition(*partition): list(map(_incoming, batch)) for partition, batch in batches.items()}

    def never_fetch_ahead(self) -> None:
        """For a reader that jumps about. What it fetched in vain could be a huge record."""
        self._client._fetcher.fetches_ahead = False

    def let_fetches_wait(self, seconds: float) -> None:
        """Has the broker hold an empty fetch this long. That spares CPU, and new records still come at once."""
        longest_ms = self._client.config["request_timeout_ms"] // 2
        wait_ms = max(self._least_wait_ms, min(round(seconds * 1000), longest_ms))
        self._client._fetcher.config["fetch_max_wait_ms"] = wait_ms

    @translated()
    def seek(self, partition: Partition, offset: int) -> None:
        self._client.seek(TopicPartition(*partition), offset)

    @translated()
    def position(self, partition: Partition) -> int:
        """Past the last record polled, and past the transaction markers that follow it."""
        return self._client.position(TopicPartition(*partition), timeout_ms=0) or 0

    @translated()
    def known_end(self, partition: Partition) -> int:
        """The partition's end as the last fetch told it, open transactions included."""
        return self._client.highwater(TopicPartition(*partition)) or 0

    def known_partitions(self, topic: str) -> list[Partition]:
        """From what the client last heard. Its own `partitions_for_topic` blocks for ever if it knows none."""
        return [Partition(topic, index) for index in self._client._cluster.partitions_for_topic(topic) or ()]

    @translated()
    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return ours(self._client.beginning_offsets(theirs(partitions)))

    @translated()
    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """How far each partition can be read now, which is up to its first open transaction."""
        return ours(self._client.end_offsets(theirs(partitions)))

    @translated()
    def offsets_at(self, partitions: Collection[Partition], time: float) -> dict[Partition, int]:
        """The first offset at or after a Unix time. A partition that has none is left out."""
        found = self._client.offsets_for_times(dict.fromkeys(theirs(partitions), max(0, time * 1000)))
        return {Partition(*partition): at.offset for partition, at in found.items() if at}

    @translated()
    def commit(self, offsets: Mapping[Partition, int], timeout: float) -> None:
        self._client.commit(as_commit(offsets), timeout_ms=timeout * 1000)

    def close(self) -> None:
        close_quietly(self._client)


def theirs(partitions: Collection[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]


def ours(offsets: Mapping[TopicPartition, int]) -> dict[Partition, int]:
    return {Partition(*partition): offset for partition, offset in offsets.items()}


def as_commit(offsets: Mapping[Partition, int]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {TopicPartition(*key): OffsetAndMetadata(offset, "", -1) for key, offset in offsets.items()}


def _incoming(record: Any) -> Incoming:
    return Incoming(
        record.topic,
        record.partition,
        record.offset,
        record.timestamp,
        record.key,
        record.value,
        record.headers,
    )
