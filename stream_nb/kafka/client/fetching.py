"""kafka-python's consumer, with a bound on what a poll decompresses.

kafka-python inflates every batch whole, and limits a poll only by its number of records. This consumer
keeps the fetched bytes as they came, and reads on from where the last poll stopped. All that differs is
in subclasses, so a program's own kafka-python clients are not affected.
"""

from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaError
from kafka.protocol.consumer import IsolationLevel

from stream_nb.kafka.client.batches import Batch, OldBatch, batches_in
from stream_nb.kafka.client.memory import any_huge
from stream_nb.records.wire import Incoming

POLL_BYTES = 8 << 20
"""A poll ends with the record that takes it past this many decompressed bytes."""


class Consumer(KafkaConsumer):  # type: ignore[misc]
    """Its polls return `Incoming` records. It always checks CRCs, takes no deserializers and is no iterator."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._fetcher = _Fetcher(self._client, self._subscription, **self.config)

    def poll(self, timeout_ms: float = 0, max_records: int | None = None, update_offsets: bool = True) -> Any:
        """Finishes a join that an earlier poll began.

        When a change of partitions causes the join and the poll ends halfway, the client forgets it:
        it then reads nothing and sends no heartbeat, ever.
        """
        if self._coordinator.rejoining:
            self._coordinator.request_rejoin()
        return super().poll(timeout_ms, max_records, update_offsets)


class FetchedRecords:
    """What one fetch brought of one partition. It stands in for kafka-python's `PartitionRecords`.

    The names of the arguments and attributes are kafka-python's, but for `room`.
    """

    def __init__(
        self,
        fetch_offset: int,
        topic_partition: TopicPartition,
        records: Any,
        isolation_level: IsolationLevel,
        aborted_transactions: list[Any] | None,
        on_drain: Callable[["FetchedRecords"], None],
        **_: Any,
    ) -> None:
        self.topic_partition = topic_partition
        self.next_fetch_offset = fetch_offset
        self.leader_epoch = -1
        self.bytes_read = 0
        self.room = POLL_BYTES
        """How many more bytes the present poll may read."""
        self._on_drain = on_drain
        self._drained = False
        self._batches = batches_in(records._buffer, topic_partition)
        self._batch: Batch | OldBatch | None = None
        aborted = aborted_transactions if isolation_level == IsolationLevel.READ_COMMITTED else None
        self._aborted_ahead = deque(sorted(aborted or [], key=attrgetter("first_offset")))
        self._aborting: set[int] = set()
        """The producers whose transaction at this point of the log ends in an abort."""

    def __bool__(self) -> bool:
        return not self._drained

    def drain(self) -> None:
        if not self._drained:
            self._drained = True
            self._batch, self._batches = None, iter(())
            self._on_drain(self)

    def take(self, most: int) -> list[Incoming]:
        """The next records. Those before `next_fetch_offset` use up room too, so there may be none yet."""
        records: list[Incoming] = []
        try:
            while (batch := self._unfinished_batch()) and len(records) < most and self.room > 0:
                record, cost = batch.read(self.next_fetch_offset)
                self.room -= cost
                self.bytes_read += cost
                if record is not None:
                    records.append(record)
                    self.next_fetch_offset = record.offset + 1
        except KafkaError:
            self.drain()
            if not records:  # otherwise the next fetch meets the fault again, with nothing before it
                raise
        return records

    def follow_seek(self, position: int) -> None:
        """Reads on if `position` is further in the open batch. A new fetch would inflate it from its start."""
        if self._batch is not None and self.next_fetch_offset < position < self._batch.next_offset:
            self.next_fetch_offset = position

    def _unfinished_batch(self) -> Batch | OldBatch | None:
        """Moves the position past finished batches, aborted ones and transaction markers."""
        if self._batch is not None:
            if self._batch.unread > 0:
                return self._batch
            self._pass(self._batch)
        for batch in self._batches:
            self.leader_epoch = batch.leader_epoch
            if self._is_visible(batch) and batch.unread > 0 and batch.next_offset > self.next_fetch_offset:
                self._batch = batch
                return batch
            self._pass(batch)
        self.drain()
        return None

    def _pass(self, batch: Batch | OldBatch) -> None:
        self.next_fetch_offset = max(self.next_fetch_offset, batch.next_offset)

    def _is_visible(self, batch: Batch | OldBatch) -> bool:
        """Must see every batch, in order, because it follows the aborted transactions as they begin and end."""
        while self._aborted_ahead and self._aborted_ahead[0].first_offset < batch.next_offset:
            self._aborting.add(self._aborted_ahead.popleft().producer_id)
        if batch.is_abort_marker():
            self._aborting.discard(batch.producer)
        is_aborted = batch.is_transactional and batch.producer in self._aborting
        return not (batch.is_control or is_aborted)


class _Fetcher(Fetcher):  # type: ignore[misc]
    PartitionRecords = FetchedRecords
    _room = POLL_BYTES
    fetches_ahead = True

    def fetch_records(self, max_records: int, update_offsets: bool, timeout_ms: float) -> tuple[Any, bool]:
        """Does not wait for the broker while it is still skipping to an offset deep in a batch."""
        if self._next_partition_records:
            timeout_ms = 0
        records, idle = super().fetch_records(max_records, update_offsets, timeout_ms)
        return records, idle and not self._next_partition_records

    def fetched_records(self, max_records: int, update_offsets: bool) -> tuple[Any, bool]:
        """The second result stops the client from fetching ahead, which it must not do beside a huge record."""
        self._room = POLL_BYTES
        records, more_waiting = super().fetched_records(max_records, update_offsets)
        holds_back = bool(records) and not self.fetches_ahead
        return records, more_waiting or holds_back or any(map(any_huge, records.values()))

    def _append(self, drained: Any, part: FetchedRecords, max_records: int, update_offsets: bool) -> int:
        """Adds records of `part` to the poll, and returns their number. Returning `max_records` ends the poll."""
        if self._subscriptions.is_fetchable(part.topic_partition):
            part.follow_seek(self._subscriptions.position(part.topic_partition).offset)
        part.room = self._room
        count: int = super()._append(drained, part, max_records, update_offsets)
        self._room = part.room
        if self._room <= 0 or self._has_resumed_part():
            return max_records
        return count

    def _has_resumed_part(self) -> bool:
        """A half-read batch holds its decompressor's memory, so the next poll finishes it before opening others."""
        return any(not self._subscriptions.is_paused(each) for each in self._paused_partition_records)
