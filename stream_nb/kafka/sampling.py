"""Reads a bounded part of topics that may run far faster than their reader."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.tail import Tail
from stream_nb.kafka.topics import require_topics
from stream_nb.records.wire import Incoming, Partition

LEAST_PER_PARTITION = 40
ROUND_SECONDS = 5.0
LATEST_SECONDS = 2.0
# Kafka sends a record whole, and the client takes four times its size to read it. A larger one is not read.
MAX_READ_BYTES = 4 << 20


class Sampler(Tail):
    """Reads in rounds. Each round skips all but the newest `budgets[topic]` offsets."""

    def __init__(self, connection: Connection, budgets: Mapping[str, int]) -> None:
        super().__init__(connection, list(budgets), "beginning")
        self._budgets = budgets

    def round(self) -> Iterator[Incoming]:
        """What is new since the last round. Unlike `poll`, it raises BrokerError while Kafka is away."""
        with self._connection.explained(self._action):
            self._ends = self._consumer.ends(self._partitions)
            for topic, budget in self._budgets.items():
                ends = {partition: end for partition, end in self._ends.items() if partition.topic == topic}
                each = max(budget // len(ends), LEAST_PER_PARTITION)
                self._seek(
                    {p: end - each for p, end in ends.items() if self._consumer.position(p) < end - each}
                )
        deadline = time.monotonic() + ROUND_SECONDS
        while not self.caught_up and time.monotonic() < deadline:
            yield from self.poll(0.1)


def light_consumer(connection: Connection) -> Consumer:
    """It fetches little at a time, and gets no further at a very large record."""
    return Consumer(
        connection,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=10,
        fetch_max_bytes=MAX_READ_BYTES // 4,
        max_partition_fetch_bytes=MAX_READ_BYTES // 32,
        receive_message_max_bytes=MAX_READ_BYTES,
    )


def latest_records(connection: Connection, topic: str, offsets: int) -> Iterator[Incoming]:
    """Those among each partition's last `offsets` that could be read quickly, without their values."""
    partitions = [Partition(topic, index) for index in range(require_topics(connection, topic)[topic])]
    with connection.explained(f"read {topic}"), closing(light_consumer(connection)) as consumer:
        consumer.assign(partitions)
        starts, ends = consumer.starts(partitions), consumer.ends(partitions)
        for partition, end in ends.items():
            consumer.seek(partition, max(starts[partition], end - offsets))
        deadline = time.monotonic() + LATEST_SECONDS
        while any(consumer.position(p) < end for p, end in ends.items()) and time.monotonic() < deadline:
            for batch in consumer.poll(0.05).values():
                yield from (record._replace(value=None) for record in batch)
