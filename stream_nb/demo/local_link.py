"""A stage inside this process, for a demo without a broker."""

import time
from collections.abc import Sequence
from pathlib import Path

from stream_nb.classifier.message import Message
from stream_nb.demo.local_access import LocalAccess
from stream_nb.model.settings import Settings
from stream_nb.monitor import messages
from stream_nb.monitor.board import Board
from stream_nb.monitor.desk.desk import Desk
from stream_nb.monitor.link import Link
from stream_nb.records.metrics import ModelState, QualityRecord, WorkerRecord, metrics_record
from stream_nb.records.sending import encode_message
from stream_nb.records.wire import Incoming, Outgoing, TopicNames
from stream_nb.stage.options import ScoreOptions


class LocalLink(Link):
    def __init__(
        self, topics: TopicNames, settings: Settings, directory: Path, options: ScoreOptions | None = None
    ) -> None:
        super().__init__(Board(topics))
        self.board.take_lag({})  # Nothing waits: a record is scored as it is sent.
        self._topics = topics
        self._options = options or ScoreOptions()
        self.access = LocalAccess(topics, settings, directory, self._options, self._show)
        self.desk = Desk(self.access, self.access)
        self._sent = 0
        self._reported = time.monotonic(), 0

    def send(self, batch: Sequence[Message]) -> None:
        self.access.send(
            [
                Outgoing(self._topics.input, value, None, headers)
                for value, headers in map(encode_message, batch)
            ]
        )
        self._sent += len(batch)

    def _refresh(self) -> None:
        with self.access.lock:
            self._report()

    def _close(self) -> None:
        self.access.close()

    def _show(self, written: list[Incoming], inputs: list[Incoming]) -> None:
        self.board.take(written, lambda rows: messages.describe(rows, inputs, self._options.layout))

    def _report(self) -> None:
        state, (then, sent) = self.access.state, self._reported
        self._reported = time.monotonic(), self._sent
        rate = (self._sent - sent) / (self._reported[0] - then or 1)
        now, model = time.time(), ModelState.of(state.model)
        worker = WorkerRecord(time=now, worker="in-process", leader=True, model=model, rate=rate)
        quality = QualityRecord.of(state.quality, now, model, last_snapshot=None)
        records = [metrics_record(self._topics, worker), metrics_record(self._topics, quality)]
        self.board.take(Incoming(each.topic, 0, 0, 0, None, each.value) for each in records)
