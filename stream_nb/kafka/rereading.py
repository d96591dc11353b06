"""Reads the records that other records point to."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby

from stream_nb.errors import BrokerError
from stream_nb.kafka.client import memory
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.errors import ClientError
from stream_nb.kafka.provisioning import partition_counts
from stream_nb.records.wire import Incoming, Location, Partition

_READ_PAST = 500
"""A gap of up to this many offsets is read, which is quicker than a new fetch."""
_POLLED_RECORDS = 1000
_STALLED_SECONDS = 15


class Rereader:
    """It connects on first use, and again after a failure. Places that follow each other share their fetches."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._consumer: Consumer | None = None
        self._assigned: Partition | None = None

    def read(self, sources: Sequence[Location]) -> Iterator[Incoming]:
        """The records at these places, in the order of the places. Those that Kafka no longer has are left out."""
        for partition, places in groupby(sorted(set(sources)), lambda source: Partition(*source[:2])):
            try:
                with self._connection.explained(f"read {partition.topic}"):
                    yield from self._read(partition, [place.offset for place in places])
            except BrokerError:
                self.close()
                raise

    def close(self) -> None:
        close_quietly(self._consumer)
        self._consumer = self._assigned = None

    def _read(self, partition: Partition, offsets: list[int]) -> Iterator[Incoming]:
        consumer = self._consumer = self._consumer or Consumer(self._connection, fetch_max_wait_ms=10)
        if not self._exists(consumer, partition):
            return
        span = range(consumer.starts([partition])[partition], consumer.ends([partition])[partition])
        wanted = deque(offset for offset in offsets if offset in span)
        if wanted and self._assigned != partition:
            consumer.assign([partition])
            consumer.seek(partition, wanted[0])
            self._assigned = partition
        deadline = time.monotonic() + _STALLED_SECONDS
        while wanted:
            if not 0 <= wanted[0] - consumer.position(partition) <= _READ_PAST:
                consumer.seek(partition, wanted[0])
            start = consumer.position(partition)
            records = consumer.poll(0.5, min(wanted[-1] + 1 - start, _POLLED_RECORDS)).get(partition, [])
            passed = set()
            while wanted and wanted[0] < consumer.position(partition):
                passed.add(wanted.popleft())
            yield from (record for record in records if record.offset in passed)
            if memory.any_huge(records):
                del records
                memory.release()
            if consumer.position(partition) > start:
                deadline = time.monotonic() + _STALLED_SECONDS
            elif time.monotonic() > deadline:
                raise ClientError(f"nothing came past offset {start}")

    def _exists(self, consumer: Consumer, partition: Partition) -> bool:
        """The client would wait in vain for a partition that was deleted."""
        if partition in consumer.known_partitions(partition.topic):
            return True
        counts = partition_counts(self._connection, [partition.topic])
        return partition.partition < counts.get(partition.topic, 0)
