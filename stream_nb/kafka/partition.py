"""Reads one partition of an internal topic by offset."""

import time
from collections.abc import Iterator
from typing import Self

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.consumer import QUICK_FETCH_MS, Consumer
from stream_nb.kafka.client.errors import OffsetGone
from stream_nb.records.wire import Incoming, Partition

_STUCK_SECONDS = 30  # longer than a dead worker's transaction can hold a reader up
_FETCH_BYTES = 4 << 20


class PartitionReader:
    """Raises ClientError, and OffsetGone at a position that was trimmed."""

    def __init__(self, connection: Connection, topic: str, partition: int = 0) -> None:
        self._partition = Partition(topic, partition)
        self._consumer = Consumer(
            connection, max_partition_fetch_bytes=_FETCH_BYTES, fetch_max_wait_ms=QUICK_FETCH_MS
        )
        self._consumer.assign([self._partition])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def span(self) -> range:
        """The offsets that can be read now. The last may hold a transaction's marker and no record."""
        start = self._consumer.starts([self._partition])[self._partition]
        return range(start, self._consumer.ends([self._partition])[self._partition])

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)

    @property
    def position(self) -> int:
        return self._consumer.position(self._partition)

    @property
    def lag(self) -> int:
        """Offsets not yet read, those of open transactions included."""
        return max(0, self._consumer.known_end(self._partition) - self.position)

    def poll(self, timeout: float) -> list[Incoming]:
        return self._consumer.poll(timeout).get(self._partition, [])

    def let_fetches_wait(self, seconds: float) -> None:
        self._consumer.let_fetches_wait(seconds)

    def read(self, offsets: range) -> Iterator[Incoming]:
        return (record for batch in self.batches(offsets) for record in batch if record.offset < offsets.stop)

    def read_all(self) -> list[Incoming]:
        """Starts again if the partition's head is trimmed meanwhile."""
        while True:
            span = self.span()
            try:
                return list(self.read(span))
            except OffsetGone:
                if self.span().start == span.start:
                    raise

    def batches(self, offsets: range) -> Iterator[list[Incoming]]:
        """The records as they are fetched, so the last batch may go past the range."""
        self.seek(offsets.start)
        position, moved = offsets.start, time.monotonic()
        while position < offsets.stop:
            if batch := self.poll(0.1):
                yield batch
            if self.position > position:
                position, moved = self.position, time.monotonic()
            elif time.monotonic() - moved > _STUCK_SECONDS:
                raise BrokerError(f"{self._partition.topic} cannot be read past offset {position}")

    def close(self) -> None:
        self._consumer.close()
