"""The three steps in one process, with queues in place of topics: for tests, and for a demo without a broker."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from stream_nb.errors import StreamNBError
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from stream_nb.records.wire import Incoming, Outgoing, TopicNames
from stream_nb.stage.apply import Applier
from stream_nb.stage.join import Joiner
from stream_nb.stage.learn_log import Manifest
from stream_nb.stage.options import ScoreOptions
from stream_nb.stage.score import Scorer, labels_ahead
from stream_nb.stage.state import State
from stream_nb.stage.store import Store


class LocalStage:
    def __init__(
        self,
        topics: TopicNames,
        settings: Settings,
        directory: Path,
        options: ScoreOptions | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        options = options or ScoreOptions()
        self.state = State("local", 1, Model(settings))
        self._topics = topics
        self._clock = clock
        self._offsets: Counter[str] = Counter()
        self._scorer = Scorer(topics, 1, options)
        store = Store(directory / "events.sqlite", "local")
        self._joiner = Joiner(topics, 0, store, options.window, clock, options.frozen)
        self._applier = Applier(topics, _no_snapshots, self.state)

    def send(self, records: Iterable[Outgoing]) -> list[Incoming]:
        """Run input and label records through the stage, and return every record that it wrote."""
        queue = deque(map(self._append, records))
        written: list[Incoming] = []
        while queue:
            model = self.state.model
            written += self._deliver(self._scorer.score(queue, model, labels_ahead(model)).records)
        return written

    def tick(self) -> list[Incoming]:
        return self._deliver(self._joiner.tick())

    def close(self) -> None:
        self._joiner.store.close()

    def _deliver(self, records: list[Outgoing]) -> list[Incoming]:
        written = [self._append(record) for record in records]
        for record in written:  # grows while it is read, as a log does
            if record.topic == self._topics.events:
                written += map(self._append, self._joiner.join(record))
            elif record.topic == self._topics.learn:
                effects = self._applier.apply(record)
                written += [self._append(effect) for effect in effects if isinstance(effect, Outgoing)]
        self._joiner.store.commit(self._offsets[self._topics.events])
        return written

    def _append(self, record: Outgoing) -> Incoming:
        offset = self._offsets[record.topic]
        self._offsets[record.topic] += 1
        now = int(self._clock() * 1000)
        return Incoming(record.topic, 0, offset, now, record.key, record.value, record.headers)


def _no_snapshots(manifest: Manifest) -> NoReturn:
    raise StreamNBError("a stage without a broker has no snapshots")
