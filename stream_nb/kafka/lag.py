"""How many records wait for a stage, by the broker's offsets. It needs no worker."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from stream_nb.errors import BrokerError
from stream_nb.kafka.client import memory
from stream_nb.kafka.client.admin import Admin
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.inspector import Inspector, Refused
from stream_nb.kafka.hanging import group_partitions
from stream_nb.kafka.sampling import light_consumer
from stream_nb.kafka.topics import Topics
from stream_nb.records.wire import Partition

# A partition with a longer backlog is not read, and each of its offsets counts as a record.
MOST_COUNTED = 10_000

log = logging.getLogger(__name__)


@dataclass
class _Count:
    """The records that were found between two offsets of a partition."""

    start: int
    stop: int
    records: int = 0


class LagMeter:
    """Transaction markers and aborted records take offsets too, and only reading tells them from records.

    So each measurement reads the backlog for up to `seconds`, and the next goes on from there if the stage
    has not moved. Offsets that were not read count as records, so the lag is never too low.
    """

    def __init__(self, connection: Connection, topics: Topics, seconds: float) -> None:
        self._connection, self._topics, self._seconds = connection, topics, seconds
        self._consumer: Consumer | None = None
        self._counts: dict[Partition, _Count] = {}

    def measure(self, admin: Admin) -> dict[str, int]:
        """The records that the group has yet to commit, for `in`, `labels` and `events`."""
        waiting = self._waiting(admin)
        for partition, offsets in waiting.items():
            count = self._counts.get(partition)
            if count is None or count.start != offsets.start or count.stop > offsets.stop:
                self._counts[partition] = _Count(offsets.start, offsets.start)
        short = [partition for partition, offsets in waiting.items() if 0 < len(offsets) <= MOST_COUNTED]
        try:
            self._count({p: min(end, waiting[p].stop) for p, end in admin.readable_ends(short).items()})
        except BrokerError as error:  # The ACLs may allow a topic to be described, but not read.
            log.debug("Counting offsets in place of records: %s", error)
            self.close()
        lag = dict.fromkeys(self._topics.roles.values(), 0)
        for partition, offsets in waiting.items():
            count = self._counts[partition]
            lag[self._topics.roles[partition.topic]] += count.records + max(0, offsets.stop - count.stop)
        return lag

    def close(self) -> None:
        close_quietly(self._consumer)
        self._consumer = None

    def _waiting(self, admin: Admin) -> dict[Partition, range]:
        found = admin.topics(self._topics.roles)
        partitions = [Partition(name, n) for name, topic in found.items() for n in range(topic.partitions)]
        committed = admin.committed(self._topics.group) if _has_had_a_group(admin, self._topics) else {}
        return {
            partition: range(max(span.start, committed.get(partition, 0)), span.stop)
            for partition, span in admin.spans(partitions).items()
        }

    def _count(self, ends: Mapping[Partition, int]) -> None:
        counts = {p: self._counts[p] for p, end in ends.items() if self._counts[p].stop < end}
        if not counts:
            return
        consumer = self._consumer = self._consumer or light_consumer(self._connection)
        consumer.assign(counts)
        for partition, count in counts.items():
            consumer.seek(partition, count.stop)
        deadline = time.monotonic() + self._seconds
        while any(count.stop < ends[p] for p, count in counts.items()) and time.monotonic() < deadline:
            batches = consumer.poll(0.02)
            for partition, count in counts.items():
                count.records += sum(record.offset < ends[partition] for record in batches.get(partition, ()))
                count.stop = min(consumer.position(partition), ends[partition])
        if any(count.stop < ends[partition] for partition, count in counts.items()):
            # At a huge record the client tries again without end, and each try leaves its bytes behind.
            self.close()
            memory.release()


def _has_had_a_group(admin: Admin, topics: Topics) -> bool:
    """Until a cluster has, it has no coordinator to ask for a group's offsets."""
    try:
        return bool(group_partitions(Inspector(admin), topics))
    except Refused:
        return True
