"""Keeps a worker's topics in being: sets them up, notices when one is deleted, and adds those of the routes."""

import time
from collections.abc import Callable, Mapping, Sequence

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.admin import Admin, TopicInfo
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.settings import BATCH_BYTES
from stream_nb.kafka.provisioning import look_up
from stream_nb.kafka.topics import Topics, ensure_route_topics, ensure_topics, output_limits, widen
from stream_nb.records.wire import Outgoing
from stream_nb.stage.publishing import fits_topic

_CHECK_SECONDS = 5
_ROUTES_AT_ONCE = 50  # a broker creates this many well within a request's time-out


class TopicKeeper:
    """`partitions` and `replication` are for the topics that it creates, and `window` is in seconds."""

    def __init__(
        self,
        connection: Connection,
        topics: Topics,
        partitions: int | None,
        replication: int | None,
        window: float,
    ) -> None:
        self.ids: dict[str, str | None] = {}
        """Kafka's id for each of the stage's topics, as of the last `set_up`."""
        self.events_partitions = 0
        self.record_bytes: dict[str, int] = {}
        """The largest record that each output takes, as far as that is known."""
        self._connection, self._topics = connection, topics
        self._partitions, self._replication, self._window = partitions, replication, window
        self._ready: set[str] = set()
        self._route_ids: dict[str, str | None] = {}
        self._checked_at = 0.0

    @property
    def batch_bytes(self) -> int:
        """For the producer, which cannot flush a batch that a topic has refused as too large."""
        return min([BATCH_BYTES, *(limit // 2 for limit in self.record_bytes.values())])

    def set_up(self) -> list[str]:
        """Create what is missing. Returns the topics that are new since the last call, or else were missing."""
        connection, topics = self._connection, self._topics
        before = look_up(connection, topics.all)
        if self.ids and (gone := sorted(topics.foreign - before.keys())):
            raise BrokerError(
                f"{gone[0]} was deleted. It is another program's topic: create it again, and the stage goes on."
            )
        present = _ids(before)
        if present != self.ids or not self.ids:
            counts = ensure_topics(connection, topics, self._partitions, self._replication, self._window)
            self.events_partitions = counts[topics.events]
            present = _ids(look_up(connection, topics.all))
            if unlisted := set(topics.all) - present.keys():
                raise BrokerError(f"Kafka does not list {min(unlisted)} yet")
        self.record_bytes.update(output_limits(connection, topics.outputs))
        new = [name for name, id in present.items() if name not in before or id != self.ids.get(name, id)]
        self.ids, self._ready = present, set(topics.all)
        return new

    def require_events_partitions(self, partitions: int) -> None:
        """The log fixes how many are in use, and a topic that was created again may have fewer."""
        if self.events_partitions < partitions:
            widen(self._connection, self._topics.events, partitions)
            self.events_partitions = partitions

    def check(self, admin: Admin, now: bool = False) -> None:
        """Raises BrokerError if a topic was deleted. The clients would wait for it without a word."""
        if not now and time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at = time.monotonic()
        present = _ids(admin.topics(self._topics.all))
        if gone := sorted(name for name, _ in self.ids.items() - present.items()):
            raise BrokerError(f"Kafka no longer has the topic {', '.join(gone)} that this worker was using")

    def add_routes(self, records: Sequence[Outgoing], between: Callable[[list[str]], None]) -> None:
        """Create the route topics that these records need.

        That can take long, so `between` is called often. It is told the topics that had been deleted.
        """
        needed = sorted({record.topic for record in records} - self._ready)
        if not needed:
            return
        batch_bytes = self.batch_bytes
        for start in range(0, len(needed), _ROUTES_AT_ONCE):
            names = needed[start : start + _ROUTES_AT_ONCE]
            ensure_route_topics(self._connection, names, self._partitions, self._replication)
            self.record_bytes.update(output_limits(self._connection, names))
            self._ready.update(names)
            ids = _ids(look_up(self._connection, names))
            deleted = [name for name, id in ids.items() if self._route_ids.get(name, id) != id]
            self._route_ids |= ids
            between(deleted)
        copies = (record for record in records if record.topic in needed)
        if self.batch_bytes < batch_bytes or not all(fits_topic(copy, self.record_bytes) for copy in copies):
            raise BrokerError("a route topic takes smaller records than this batch allowed for")


def _ids(topics: Mapping[str, TopicInfo]) -> dict[str, str | None]:
    return {name: topic.id for name, topic in topics.items()}
