"""Follows one of the stage's output topics in a consumer group of its own, at least once."""

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.errors import ClientError, NotAllowed, OffsetGone
from stream_nb.kafka.partition import PartitionReader
from stream_nb.kafka.topics import require_topics
from stream_nb.records.outputs import decode_object
from stream_nb.records.wire import Incoming, Location, Partition

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, connection: Connection, topic: str, group: str) -> None:
        require_topics(connection, topic)
        self._connection, self._topic = connection, topic
        self._stopping = threading.Event()
        self._done: dict[Partition, int] = {}
        self._originals: dict[tuple[str, int], _Originals] = {}
        self._consumer = Consumer(
            connection, group_id=group, auto_offset_reset="earliest", session_timeout_ms=10_000
        )
        self._consumer.subscribe(topic)

    def objects(self, kind: type | None = None) -> Iterator[dict[str, Any]]:
        """`kind` is the topic's record, if that may come as Avro."""
        while not self._stopping.is_set():
            with self._connection.explained(f"read {self._topic}"):
                self._commit()
                batches = self._consumer.poll(0.5)
            for partition, records in batches.items():
                for record in records:
                    if self._stopping.is_set():
                        return
                    yield from _as_object(record, kind)
                    self._done[partition] = record.offset + 1

    def value_at(self, source: Location) -> bytes | None:
        place = (source.topic, source.partition)
        if place not in self._originals:
            require_topics(self._connection, source.topic)
            self._originals[place] = _Originals(PartitionReader(self._connection, *place))
        with self._connection.explained(f"read {source.topic}"):
            return self._originals[place].value_at(source.offset)

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        with suppress(ClientError):
            self._commit()
        close_quietly(self._consumer, *(originals.reader for originals in self._originals.values()))

    def _commit(self) -> None:
        done, self._done = self._done, {}
        try:
            if done:
                self._consumer.commit(done, timeout=5)
        except NotAllowed:
            raise
        except ClientError as error:
            log.warning("Some records of %s may come again: %s", self._topic, error)


class _Originals:
    """Predictions ask for their inputs roughly in order, so one fetch answers many."""

    def __init__(self, reader: PartitionReader) -> None:
        self.reader = reader
        self._fetched: list[Incoming] = []

    def value_at(self, offset: int) -> bytes | None:
        if not (self._fetched and self._fetched[0].offset <= offset <= self._fetched[-1].offset):
            try:
                self._fetched = next(self.reader.batches(range(offset, offset + 1)), [])
            except OffsetGone:
                return None
        return next((record.value for record in self._fetched if record.offset == offset), None)


def _as_object(record: Incoming, kind: type | None) -> list[dict[str, Any]]:
    decoded = decode_object(record.value, kind)
    if decoded is None:
        log.warning("Skipping offset %d of %s, which is no JSON object", record.offset, record.topic)
        return []
    return [decoded]
