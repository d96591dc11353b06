"""Reads what explains an alert: the reasons of dead letters, and the labels behind a rise in errors."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing

from stream_nb.classifier.caution import CLEAR_ODDS
from stream_nb.errors import StreamNBError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.partition import PartitionReader
from stream_nb.kafka.sampling import latest_records
from stream_nb.kafka.topics import Topics
from stream_nb.metrics.quality import Served
from stream_nb.monitor.blame import Given, find_cause
from stream_nb.monitor.floods import LASTS_SECONDS, Flood
from stream_nb.monitor.watch import Watch
from stream_nb.records.wire import Incoming, Partition
from stream_nb.stage.learn_log import LEARN, LoggedLesson

AGAIN_SECONDS = 10
DEAD_LETTERS_READ, REASONS_SHOWN, REASON_LENGTH = 20, 3, 200
# On each side of an alert, the learn log is read until one of these is reached.
LABELS_READ, BYTES_READ, READ_SECONDS = 5_000, 32 << 20, 3
# A flood goes on after it is noticed. Its labels are counted for this long.
FOLLOWED_SECONDS = 60

log = logging.getLogger(__name__)


class Probe:
    """It reads only while an alert lasts. Where it cannot, the alert goes without its explanation."""

    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection, self._topics = connection, topics
        self._sampled = 0.0

    def explain(self, watch: Watch) -> None:
        now = time.time()
        if not watch.refusals.lasting:
            self._sampled = 0.0
        elif now - self._sampled >= AGAIN_SECONDS:
            self._sampled = now
            watch.refusals.reasons = self._reasons() or watch.refusals.reasons
        for flood in watch.floods.kept:
            if _is_due(flood, now):
                flood.examined = now
                flood.finding = find_cause(self._labels_around(flood), flood.alert.time) or flood.finding

    def _reasons(self) -> list[str]:
        try:
            records = latest_records(self._connection, self._topics.dead_letters, DEAD_LETTERS_READ)
            reasons = [reason for record in records if (reason := _reason(record))]
        except StreamNBError as error:
            log.debug("The dead letters' reasons are unknown: %s", error)
            return []
        return list(dict.fromkeys(reversed(reasons)))[:REASONS_SHOWN]

    def _labels_around(self, flood: Flood) -> list[Given]:
        connection, partition = self._connection, Partition(self._topics.learn, 0)
        try:
            with (
                closing(Consumer(connection)) as consumer,
                connection.explained(f"read {partition.topic}"),
                PartitionReader(connection, partition.topic) as reader,
            ):
                span = reader.span()
                noticed, end = (
                    min(consumer.offsets_at([partition], when).get(partition, span.stop), span.stop)
                    for when in (flood.alert.time, flood.latest + FOLLOWED_SECONDS)
                )
                earlier = list(_bounded(_backwards(reader, range(span.start, noticed))))
                later = _bounded(map(_labels_in, reader.read(range(noticed, end))))
                return [given for part in [*reversed(earlier), *later] for given in part]
        except StreamNBError as error:
            log.debug("The cause of the rise in errors is unknown: %s", error)
            return []


def _is_due(flood: Flood, now: float) -> bool:
    unfinished = flood.examined < flood.latest + FOLLOWED_SECONDS or flood.finding is None
    lasts = flood.taken_back() is None and now - flood.latest < LASTS_SECONDS
    # The pause grows with the flood's age, since what is not found at first is seldom found later.
    return lasts and unfinished and now - flood.examined >= max(AGAIN_SECONDS, flood.examined - flood.latest)


def _reason(record: Incoming) -> str:
    """The stage's header comes after any of the same name that the record brought along."""
    reason = dict(record.headers).get("stream-nb-reason") or b""
    return " ".join(reason[: 4 * REASON_LENGTH].decode(errors="replace").split())[:REASON_LENGTH]


_Part = tuple[list[Given], int]
"""Some labels, and the bytes that were read for them."""


def _labels_in(record: Incoming) -> _Part:
    when = record.timestamp / 1000
    labels = [
        Given(
            when, entry.user, entry.label, served.label, entry.source.topic, entry.frozen, _doubtful(served)
        )
        for entry in LEARN.unpack(record)
        if isinstance(entry, LoggedLesson) and entry.label and (served := entry.served) and served.label
    ]
    return labels, len(record.value or b"")


def _doubtful(served: Served) -> bool:
    first, second, *_ = *sorted(served.probabilities.values(), reverse=True), 0.0, 0.0
    return served.unsure or first < CLEAR_ODDS * second


def _backwards(reader: PartitionReader, offsets: range) -> Iterator[_Part]:
    """Stretches of the log, the last first. Each is twice as long as the one before, while they are light."""
    stop, length = offsets.stop, 16
    while stop > offsets.start:
        start = max(stop - length, offsets.start)
        parts = [_labels_in(record) for record in reader.read(range(start, stop))]
        size = sum(size for _, size in parts)
        yield [given for labels, _ in parts for given in labels], size
        stop, length = start, min(2 * length, 4096) if size < BYTES_READ // 8 else length


def _bounded(parts: Iterator[_Part]) -> Iterator[list[Given]]:
    count = total = 0
    deadline = time.monotonic() + READ_SECONDS
    for labels, size in parts:
        yield labels
        count, total = count + len(labels), total + size
        if count >= LABELS_READ or total >= BYTES_READ or time.monotonic() > deadline:
            return
