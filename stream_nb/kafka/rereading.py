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
        span = self._span(partition)
        wanted = deque(offset for offset in offsets if offset in span)
        while wanted:
            records, met_huge = self._poll(partition, wanted)
            yield from records
            if met_huge:
                # The client would keep its copy of the record while it fetches the next.
                self.close()
                del records
                memory.release()

    def _poll(self, partition: Partition, wanted: deque[int]) -> tuple[list[Incoming], bool]:
        """Gets at least one offset further, and takes those that it passed off `wanted`.

        Returns their records, and whether any that it read was huge.
        """
        consumer = self._connected()
        if self._assigned != partition:
            consumer.assign([partition])
        if self._assigned != partition or not 0 <= wanted[0] - consumer.position(partition) <= _READ_PAST:
            consumer.seek(partition, wanted[0])
        self._assigned = partition
        start, deadline = consumer.position(partition), time.monotonic() + _STALLED_SECONDS
        while time.monotonic() < deadline:
            records = consumer.poll(0.5, min(wanted[-1] + 1 - start, _POLLED_RECORDS)).get(partition, [])
            position, passed = consumer.position(partition), set()
            while wanted and wanted[0] < position:
                passed.add(wanted.popleft())
            if position > start:
                return [record for record in records if record.offset in passed], memory.any_huge(records)
        raise ClientError(f"nothing came past offset {start}")

    def _span(self, partition: Partition) -> range:
        consumer = self._connected()
        if partition not in consumer.known_partitions(partition.topic):
            counts = partition_counts(self._connection, [partition.topic])
            if partition.partition >= counts.get(partition.topic, 0):
                return range(0)  # The client would wait in vain for a partition that was deleted.
        return range(consumer.starts([partition])[partition], consumer.ends([partition])[partition])

    def _connected(self) -> Consumer:
        if self._consumer is None:
            self._consumer = Consumer(self._connection, fetch_max_wait_ms=10)
            self._consumer.never_fetch_ahead()
        return self._consumer
