"""Reads a stage's predictions and label results from where an index has got to."""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.consumer import QUICK_FETCH_MS, Consumer
from stream_nb.kafka.client.errors import ClientError
from stream_nb.kafka.provisioning import look_up
from stream_nb.kafka.topics import Topics, missing_topics
from stream_nb.monitor.history.index import Position
from stream_nb.records.wire import Incoming, Partition

BATCH_RECORDS = 2_000
_FETCH_BYTES = 2 << 20
_LOOK_UP_SECONDS = 15
_STALLED_SECONDS = 30


class Batch(NamedTuple):
    records: list[Incoming]
    positions: dict[Partition, Position]
    """Where the next batch starts."""
    left: int
    follows_gap: bool
    """Whether Kafka has dropped records that were not read."""


class Outputs:
    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection = connection
        self._names = [topics.predictions, topics.label_results]
        self._consumer = Consumer(connection, fetch_max_wait_ms=QUICK_FETCH_MS, fetch_max_bytes=_FETCH_BYTES)
        self._topic_ids: dict[Partition, str | None] = {}
        self._looked_up_until = 0.0
        self._given: dict[Partition, Position] = {}
        """Where the consumer stands. A needless seek would drop what it has fetched ahead."""

    def batches(self, positions: Mapping[Partition, Position], since: float) -> Iterator[Batch]:
        """All that is committed by now. A partition without a position is read from the time `since`."""
        consumer = self._consumer
        with self._connection.explained(f"read {' and '.join(self._names)}"):
            self._look_up()
            ends = consumer.ends(self._topic_ids)
            if all(positions.get(each) == Position(self._topic_ids[each], end) for each, end in ends.items()):
                return
            gap = self._seek(positions, ends, since)
            deadline = time.monotonic() + _STALLED_SECONDS
            before = None
            while before != 0:
                records = self._poll() if self._left(ends) else []
                left = self._left(ends)
                if left != before:
                    deadline = time.monotonic() + _STALLED_SECONDS
                elif time.monotonic() > deadline:
                    raise ClientError(f"nothing came for {_STALLED_SECONDS} s")
                self._given = {
                    each: Position(id, consumer.position(each)) for each, id in self._topic_ids.items()
                }
                yield Batch(records, self._given, left, gap)
                before, gap = left, False

    def close(self) -> None:
        close_quietly(self._consumer)

    def _look_up(self) -> None:
        """Notices added partitions, and a topic that was deleted and made again."""
        if time.monotonic() < self._looked_up_until:
            return
        found = look_up(self._connection, self._names)
        if missing := [name for name in self._names if name not in found]:
            raise missing_topics(self._connection, missing)
        ids = {Partition(name, n): topic.id for name, topic in found.items() for n in range(topic.partitions)}
        if ids != self._topic_ids:
            self._consumer.assign(ids)
            self._given = {}
        self._topic_ids, self._looked_up_until = ids, time.monotonic() + _LOOK_UP_SECONDS

    def _holds(self, partition: Partition, positions: Mapping[Partition, Position]) -> bool:
        return partition in positions and positions[partition].topic_id == self._topic_ids[partition]

    def _seek(
        self, positions: Mapping[Partition, Position], ends: dict[Partition, int], since: float
    ) -> bool:
        """Returns whether a position has been dropped by Kafka."""
        consumer = self._consumer
        starts = consumer.starts(ends)
        offsets = {
            partition: positions[partition].offset
            for partition, end in ends.items()
            if self._holds(partition, positions) and starts[partition] <= positions[partition].offset <= end
        }
        gap = False
        if others := ends.keys() - offsets.keys():
            found = consumer.offsets_at(others, since)
            offsets |= {each: min(found.get(each, ends[each]), ends[each]) for each in others}
            gap = any(each in positions and offsets[each] == starts[each] for each in others)
        for partition, offset in offsets.items():
            if self._given.get(partition) != Position(self._topic_ids[partition], offset):
                consumer.seek(partition, offset)
        return gap

    def _poll(self) -> list[Incoming]:
        return [record for batch in self._consumer.poll(0.2, BATCH_RECORDS).values() for record in batch]

    def _left(self, ends: dict[Partition, int]) -> int:
        return sum(max(0, end - self._consumer.position(partition)) for partition, end in ends.items())
