"""A stage inside this process, with its history, as the desk uses it."""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NoReturn

import msgspec

from stream_nb.classifier.message import Message
from stream_nb.errors import StreamNBError
from stream_nb.kafka.description import Description
from stream_nb.model.settings import Settings
from stream_nb.monitor.access import Access, Inputs
from stream_nb.monitor.history.database import Database
from stream_nb.monitor.history.keeper import Keeper
from stream_nb.monitor.history.search import Search
from stream_nb.records.outputs import ResultRecord, decode_record
from stream_nb.records.sending import encode_label
from stream_nb.records.wire import Incoming, Location, Outgoing, TopicNames
from stream_nb.stage.apply import Applier
from stream_nb.stage.learn_log import Manifest, Order, to_log
from stream_nb.stage.local import LocalStage
from stream_nb.stage.options import ScoreOptions
from stream_nb.stage.orders import Report
from stream_nb.stage.state import State


class LocalAccess(Access):
    """It is the desk's shelf too. `show` is given what the stage wrote, and the inputs that led to it."""

    def __init__(
        self,
        topics: TopicNames,
        settings: Settings,
        directory: Path,
        options: ScoreOptions,
        show: Callable[[list[Incoming], list[Incoming]], None],
    ) -> None:
        super().__init__(topics)
        self._show = show
        self._description = Description(
            layout=options.layout, decision=options.decision, window=options.window
        )
        # The stage's SQLite connection belongs to one thread, so all the work is done there.
        self._worker = ThreadPoolExecutor(1, "stage")
        self._stage = self._worker.submit(LocalStage, topics, settings, directory, options).result()
        self._inputs = _InputFile(directory / "inputs")
        self.database = Database(directory / "history" / "local.sqlite")
        self.database.claim()
        self._keeper = Keeper(self.database, self)

    @property
    def state(self) -> State:
        return self._stage.state

    def send(self, records: list[Outgoing]) -> list[Incoming]:
        """Run input and label records through the stage, and return what it wrote."""
        return self._worker.submit(self._run, records).result()

    def catch_up(self) -> None:
        """The model is the stage's own, so it is never behind."""

    def description(self, anew: bool = False) -> Description:
        return self._description

    def inputs(self) -> AbstractContextManager[Inputs]:
        return nullcontext(self._inputs)

    def label(self, id: str, digest: str, label: str | None, message: Message | None = None) -> ResultRecord:
        value, headers = encode_label(id, label, digest, message=message)
        for record in self.send([Outgoing(self.topics.labels, value, None, headers)]):
            if record.topic == self.topics.label_results and (
                result := decode_record(record.value, ResultRecord)
            ):
                return result
        raise StreamNBError("the label is waiting for its message, which the stage has not seen")

    def submit(self, order: Order) -> Report:
        return self._worker.submit(self._obey, order).result()

    def search(self) -> Search:
        return Search(self.database)

    def notes(self) -> list[str]:
        return []

    def close(self) -> None:
        self._worker.submit(self._stage.close)
        self._worker.shutdown()
        self.database.close()

    def _run(self, records: list[Outgoing]) -> list[Incoming]:
        inputs = [self._inputs.append(record) for record in records if record.topic == self.topics.input]
        with self.lock:
            written = self._stage.send(records)
        self._show(written, inputs)
        self._index(written)
        return written

    def _obey(self, order: Order) -> Report:
        [logged] = to_log(self.topics.learn, [order])
        record = Incoming(logged.topic, 0, self.state.offset, int(1000 * time.time()), None, logged.value)
        effects = Applier(self.topics, _no_snapshot, self.state, self.lock).apply(record)
        self.upheavals += 1
        self._index([])
        return next(effect for effect in effects if isinstance(effect, Report))

    def _index(self, written: list[Incoming]) -> None:
        keeper = self._keeper
        keeper.forget()
        keeper.index.take(written, {})
        while keeper.read_subjects(self._inputs) or keeper.check_queue() or keeper.expire():
            pass


def _no_snapshot(manifest: Manifest) -> NoReturn:
    raise StreamNBError("an order names no snapshot")


class _InputFile:
    """Stands in for the input topic. The mail is on disk, since a source may be larger than the memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._ends = array("Q", [0])
        path.touch(0o600)

    def append(self, sent: Outgoing) -> Incoming:
        record = Incoming(sent.topic, 0, len(self._ends) - 1, 0, sent.key, sent.value, sent.headers)
        with self._path.open("ab") as file:
            file.write(msgspec.msgpack.encode(record))
            end = file.tell()
        self._ends.append(end)
        return record

    def read(self, sources: Sequence[Location]) -> Iterator[Incoming]:
        with self._path.open("rb") as file:
            for source in sources:
                start, end = self._ends[source.offset : source.offset + 2]
                file.seek(start)
                yield msgspec.msgpack.decode(file.read(end - start), type=Incoming)
