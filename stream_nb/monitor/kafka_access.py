"""A stage on Kafka, for the history and the desk."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from stream_nb.classifier.message import Message
from stream_nb.errors import BrokerError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.description import Description, read_description
from stream_nb.kafka.feedback import label_and_wait
from stream_nb.kafka.ordering import LiveStage
from stream_nb.kafka.replica import Replica
from stream_nb.kafka.rereading import Rereader
from stream_nb.kafka.topics import Topics
from stream_nb.monitor.access import Access, Inputs
from stream_nb.records.outputs import ResultRecord
from stream_nb.records.registry.registry import Registry
from stream_nb.stage.apply import Effect
from stream_nb.stage.learn_log import Order, Switch
from stream_nb.stage.orders import Report
from stream_nb.stage.state import State

LABEL_SECONDS = 20
DESCRIPTION_SECONDS = 10
LOG_CHECK_SECONDS = 15


class KafkaAccess(Access):
    topics: Topics

    def __init__(self, connection: Connection, topics: Topics, registry: Registry | None = None) -> None:
        super().__init__(topics, registry)
        self.connection = connection
        self._log = _Log(connection, topics, self)
        self._turn = threading.Lock()
        self._state: State | None = None
        self._description: Description | None = None
        self._described_until = self._log_checked_until = 0.0

    @property
    def state(self) -> State | None:
        return self._state

    def catch_up(self) -> None:
        with self._reading_log():
            replica = self._log.replica
            if time.monotonic() >= self._log_checked_until:  # The stage may have been deleted and made again.
                replica.check_log()
                replica.orphan, self._log_checked_until = None, time.monotonic() + LOG_CHECK_SECONDS
            replica.catch_up()

    def submit(self, order: Order) -> Report:
        with self._reading_log():
            return self._log.submit(order)

    def description(self, anew: bool = False) -> Description | None:
        if anew or time.monotonic() >= self._described_until:
            self._description = read_description(self.connection, self.topics.name)
            self._described_until = time.monotonic() + DESCRIPTION_SECONDS
        return self._description

    def inputs(self) -> AbstractContextManager[Inputs]:
        return closing(Rereader(self.connection))

    def label(self, id: str, digest: str, label: str | None, message: Message | None = None) -> ResultRecord:
        result = label_and_wait(
            self.connection, self.topics, id, label, digest, message=message, timeout=LABEL_SECONDS
        )
        if result is None:
            raise BrokerError(
                f"the label is published, but the stage has not answered within {LABEL_SECONDS} s"
            )
        return result

    def close(self) -> None:
        self._log.close()

    @contextmanager
    def _reading_log(self) -> Iterator[None]:
        with self._turn:
            try:
                yield
            except BrokerError:
                self._log.close()  # The next use connects anew.
                raise
            if self._state is not self._log.replica.state:  # It was restored from a snapshot.
                self._state = self._log.replica.state
                self.upheavals += 1


class _Log(LiveStage):
    """The learn log, read under the access's lock so that other threads can use the model meanwhile."""

    def __init__(self, connection: Connection, topics: Topics, access: Access) -> None:
        super().__init__(connection, topics)
        self.replica = self._replica = Replica(connection, topics, self, access.lock)
        self._access = access

    def applied(self, offset: int, effects: list[Effect], state: State) -> None:
        super().applied(offset, effects, state)
        self._access.upheavals += any(isinstance(effect, Switch | Report) for effect in effects)
