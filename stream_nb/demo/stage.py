"""A throwaway stage for the demo: a broker and a worker, or else the same steps in this process."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream_nb.classifier.message import Message
from stream_nb.demo.local_link import LocalLink
from stream_nb.errors import BrokerError
from stream_nb.kafka.broker import LocalBroker
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.publisher import Publisher
from stream_nb.kafka.topics import Topics, ensure_topics
from stream_nb.kafka.worker.worker import Worker, WorkerOptions
from stream_nb.model.settings import Settings
from stream_nb.monitor.desk.desk import Desk, kafka_desk
from stream_nb.monitor.kafka_access import KafkaAccess
from stream_nb.monitor.kafka_link import KafkaLink
from stream_nb.monitor.link import Link

START_SECONDS = 120
STOP_SECONDS = 15


@dataclass
class DemoStage:
    link: Link
    desk: Desk
    send: Callable[[Sequence[Message]], None]
    where: str
    """Where it runs and, if that is not on Kafka, why."""
    check: Callable[[], None] = lambda: None
    """Raises what stopped the worker, if anything did."""


class Task:
    """A function on a thread of its own, which does not keep the process alive."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._outcome: Future[None] = Future()
        self.thread = threading.Thread(target=self._run, args=(function,), daemon=True)
        self.thread.start()

    def _run(self, function: Callable[[], None]) -> None:
        try:
            function()
        except Exception as error:
            self._outcome.set_exception(error)

    def check(self) -> None:
        """Raises what the function raised."""
        if self._outcome.done():
            self._outcome.result()


@contextmanager
def demo_stage(directory: Path, model: Mapping[str, Any]) -> Iterator[DemoStage]:
    topics, settings = Topics("demo"), Settings.create(**model)
    with ExitStack() as stack:
        try:
            broker = stack.enter_context(LocalBroker(directory / "broker"))
        except BrokerError as error:
            link = stack.enter_context(LocalLink(topics, settings, directory))
            stage = DemoStage(
                link, link.desk, link.send, f"No Kafka, so the same steps run in this one process: {error}."
            )
        else:
            options = WorkerOptions(directory / "worker", model)
            stage = _on_kafka(stack, Connection(broker.bootstrap), topics, options, directory / "history")
        yield stage


def _on_kafka(
    stack: ExitStack, connection: Connection, topics: Topics, options: WorkerOptions, history: Path
) -> DemoStage:
    # One partition keeps the stream's order, so that a run can be repeated.
    ensure_topics(connection, topics, partitions=1)
    worker = Worker(connection, topics, options)
    task = Task(worker.run)
    stack.callback(task.thread.join, STOP_SECONDS)
    stack.callback(worker.stop)
    link = stack.enter_context(KafkaLink(connection, topics))
    desk = stack.enter_context(kafka_desk(KafkaAccess(connection, topics), link.board, history))
    publisher = stack.enter_context(Publisher(connection, topics))

    def send(batch: Sequence[Message]) -> None:
        for receipt in list(map(publisher.message, batch)):
            receipt.result()

    deadline = time.monotonic() + START_SECONDS
    while problems := link.board.view().problems:
        task.check()
        if time.monotonic() > deadline:
            raise BrokerError(f"the worker did not start within {START_SECONDS} s: {problems[0]}")
        time.sleep(0.1)
    return DemoStage(
        link, desk, send, f"Apache Kafka and one worker run at {connection.bootstrap_servers}.", task.check
    )
