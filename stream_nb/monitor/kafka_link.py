"""A stage on Kafka, seen through its topics alone."""

import logging
import time
from collections.abc import Iterator

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.description import read_description
from stream_nb.kafka.rereading import Rereader
from stream_nb.kafka.sampling import Sampler
from stream_nb.kafka.topics import Topics
from stream_nb.monitor import messages
from stream_nb.monitor.board import Board
from stream_nb.monitor.gauge import LagGauge
from stream_nb.monitor.link import Link
from stream_nb.monitor.probe import Probe
from stream_nb.monitor.rows import Row
from stream_nb.records.layout import STANDARD, Layout
from stream_nb.records.registry.registry import Registry
from stream_nb.records.wire import Incoming

# Offsets read in a round, which bounds the monitor's work. The figures come whole, from the metrics topic.
SAMPLED_OFFSETS = 2_000
# Enough of the metrics topic to fill the charts at the start.
METRICS_OFFSETS = 3_000
# Huge mails must not hold up the figures. Rows whose turn has not come by then show their ids.
LOOKUP_SECONDS = 3
LOOKUP_PAUSE_SECONDS = 30
# Subjects are looked up every second, so the stage's layout is kept for this long.
LAYOUT_SECONDS = 10

log = logging.getLogger(__name__)


class KafkaLink(Link):
    def __init__(
        self, connection: Connection, topics: Topics, registry: Registry | None = None, watched: bool = True
    ) -> None:
        """`watched` says that the first rows will be read, so that their subjects are looked up at once."""
        super().__init__(Board(topics, labels_trail=True, bootstrap_servers=connection.bootstrap_servers))
        if not watched:
            self.board.look_away()
        self._connection, self._topics = connection, topics
        self._gauge, self._probe = LagGauge(connection, topics), Probe(connection, topics)
        self._registry = registry
        self._sampler: Sampler | None = None
        self._rereader = Rereader(connection)
        self._lookup_paused_until = 0.0
        self._layout, self._layout_kept_until = STANDARD, 0.0

    def _refresh(self) -> None:
        topics = self._topics
        if self._sampler is None:
            budgets = dict.fromkeys([topics.predictions, topics.label_results], SAMPLED_OFFSETS)
            self._sampler = Sampler(self._connection, {topics.metrics: METRICS_OFFSETS, **budgets})
        try:
            self.board.take(self._sampler.round(), self._describe)
            self._gauge.update(self.board)
            self._probe.explain(self.board.watch)
        except Exception:
            close_quietly(self._sampler, self._rereader, self._gauge)
            self._sampler = None
            raise

    def _describe(self, rows: list[Row]) -> None:
        messages.describe(rows, self._inputs(rows), self._input_layout(), self._registry)

    def _input_layout(self) -> Layout:
        if time.monotonic() >= self._layout_kept_until:
            self._layout_kept_until = time.monotonic() + LAYOUT_SECONDS
            try:
                description = read_description(self._connection, self._topics.name)
            except BrokerError as error:
                log.debug("Reading subjects by the layout last known: %s", error)
            else:
                self._layout = STANDARD if description is None else description.layout
        return self._layout

    def _inputs(self, rows: list[Row]) -> Iterator[Incoming]:
        """A monitor that may not read the input topic shows ids in place of subjects."""
        if time.monotonic() < self._lookup_paused_until:
            return
        deadline = time.monotonic() + LOOKUP_SECONDS
        try:
            for record in self._rereader.read(
                [row.source for row in rows if row.source.topic == self._topics.input]
            ):
                yield record
                del record  # It may be huge, and must not stay while the next is fetched.
                if time.monotonic() > deadline:
                    return
        except BrokerError as error:
            level = logging.DEBUG if self._lookup_paused_until else logging.WARNING
            log.log(level, "Showing ids in place of subjects: %s", error)
            self._lookup_paused_until = time.monotonic() + LOOKUP_PAUSE_SECONDS

    def _close(self) -> None:
        close_quietly(self._sampler, self._rereader, self._gauge)
