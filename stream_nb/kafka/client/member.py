"""A worker's place in the consumer group, and its positions in the partitions that it owns."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import NoOffsetForPartitionError

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.admin import Admin
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.consumer import QUICK_FETCH_MS, Batches, Consumer
from stream_nb.kafka.client.errors import ClientError, TimedOut, translated
from stream_nb.records.wire import Partition

SESSION_MS = 10_000  # a dead worker's partitions move after this long
PARTITION_FETCH_BYTES = 1 << 20
_POLL_RECORDS = 2000
_OUTDATED_POLLS = 4  # the client may yet notice by itself
_COMMITTED_MS = 30_000  # a dead worker's pending offsets hold up the answer until its transaction times out


class _Assignment(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's IO thread, so it only sets flags."""

    def __init__(self) -> None:
        self.count = 0
        self.held = False

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.held = False

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.count += 1
        self.held = True


class Member(Consumer):
    """`identity` is fixed, so that a restarted worker takes its own place in the group at once.

    `starts` are the offsets for partitions in which the group has committed none.
    """

    def __init__(
        self,
        connection: Connection,
        group: str,
        topics: Sequence[str],
        identity: str,
        starts: Mapping[Partition, int] | None = None,
    ) -> None:
        self.generation: Any = None
        """The group generation in which the last poll's records were read. A commit must show it."""
        self._group, self._topics, self._identity = group, topics, identity
        self._starts = starts or {}
        self._assignment = _Assignment()
        self._settled: tuple[int, int, str] | None = None
        self._partitions_when_settled = 0
        self._settled_at = time.monotonic()
        self.admin = Admin(connection)
        try:
            super().__init__(
                connection,
                group_id=group,
                group_instance_id=identity,
                session_timeout_ms=SESSION_MS,
                heartbeat_interval_ms=1000,
                partition_assignment_strategy=[RoundRobinPartitionAssignor],
                max_partition_fetch_bytes=PARTITION_FETCH_BYTES,
                fetch_max_wait_ms=QUICK_FETCH_MS,
            )
        except BaseException:
            self.admin.close()
            raise
        self._client.subscribe(list(topics), listener=self._assignment)

    def poll(self, timeout: float, most: int | None = _POLL_RECORDS) -> Batches:
        """The records may be used only if `moved()` is false afterwards."""
        try:
            batches = super().poll(timeout, most)
        except ClientError as error:
            if not isinstance(error.__cause__, NoOffsetForPartitionError):
                raise
            batches, self._settled = {}, None  # a partition that the group never read; `settle` is next
        self.generation = self._client.group_metadata()
        return batches

    def moved(self) -> bool:
        """Whether the group changed since `settle`, or its topics got more partitions.

        Even with the same partitions, another worker may have owned them in between, and the client
        would go on from its old positions. The client leaves it to the group's leader to look for new
        partitions, but a leader that was restarted with its fixed identity is not told that it leads.
        """
        if self._partition_count() > self._partitions_when_settled:
            return True
        return not self._assignment.held or self._membership() != self._settled

    def is_heard(self) -> bool:
        """Whether the group has answered within a session's length. Polls come back empty if it has not."""
        heard_at: float = max(self._client._coordinator.heartbeat.last_receive, self._settled_at)
        session_ms: int = self._client.config["session_timeout_ms"]
        return time.monotonic() - heard_at < session_ms / 1000

    def settle(self, go_on: Callable[[], bool]) -> dict[Partition, int | None] | None:
        """Wait for a stable group, and return the committed offset of each partition that is now owned."""
        # The client starts a join anew if it ends between two polls, so nothing long may happen between them.
        outdated = 0
        while True:
            if self._assignment.held and self.generation.generation_id >= 0:
                self._partitions_when_settled = self._partition_count()
                if self._assignment_is_current():
                    break
                outdated += 1
                if outdated > _OUTDATED_POLLS:
                    self.admin.remove_member(self._group, self._identity)
                    raise ClientError("the group has shared out other partitions than its topics have now")
            if not go_on():
                return None
            self.poll(0.5)
        self._settled, self._settled_at = self._membership(), time.monotonic()
        owned = sorted(Partition(*partition) for partition in self._client.assignment())
        committed = {partition: self.committed(partition) for partition in owned}
        first = {
            each: self._starts[each] for each in owned if committed[each] is None and each in self._starts
        }
        if first:  # Committed at once, or what is left out would read as lag until a record comes.
            self.commit(first, _COMMITTED_MS / 1000)
        return {**committed, **first}

    @translated()
    def committed(self, partition: Partition, timeout_ms: int = _COMMITTED_MS) -> int | None:
        offset: int | None = self._client.committed(TopicPartition(*partition), timeout_ms=timeout_ms)
        return offset

    def committed_if_known(self, partition: Partition) -> int | None:
        """Does not wait for another worker's open transaction."""
        with suppress(TimedOut):
            return self.committed(partition, timeout_ms=50)
        return None

    def seek(self, partition: Partition, offset: int) -> None:
        super().seek(partition, offset)
        self.pause(partition, False)

    @translated()
    def pause(self, partition: Partition, paused: bool = True) -> None:
        change = self._client.pause if paused else self._client.resume
        change(TopicPartition(*partition))

    def close(self, leave: bool = False) -> None:
        """A member with a fixed identity stays in the group when it closes, unless it is removed."""
        super().close()
        close_quietly(_Departure(self.admin, self._group, self._identity) if leave else self.admin)

    def _assignment_is_current(self) -> bool:
        """A member with a fixed identity gets its old partitions back, even if the topics changed meanwhile.

        Nobody would then read the new ones. Only a member's leaving makes the group share them out anew.
        """
        assigned = self.admin.assigned(self._group)
        if assigned is None:  # It is being done at this moment.
            return True
        topics = self.admin.topics(self._topics)
        existing = {Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)}
        return existing == {partition for partition in assigned if partition.topic in self._topics}

    def _partition_count(self) -> int:
        return sum(len(self.known_partitions(topic)) for topic in self._topics)

    def _membership(self) -> tuple[int, int, str]:
        return self._assignment.count, self.generation.generation_id, self.generation.member_id


class _Departure:
    """Leaves the group as part of closing, and so under the same deadline."""

    def __init__(self, admin: Admin, group: str, identity: str) -> None:
        self._admin, self._group, self._identity = admin, group, identity

    def close(self) -> None:
        with suppress(BrokerError):
            self._admin.remove_member(self._group, self._identity)
        self._admin.close()
