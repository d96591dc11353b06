"""What the history and the desk need of a stage: its model, its inputs, and a way to change it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError
from stream_nb.kafka.description import Description
from stream_nb.monitor import messages
from stream_nb.records.formats import Formats
from stream_nb.records.outputs import ResultRecord
from stream_nb.records.registry.registry import Registry, is_framed
from stream_nb.records.wire import Incoming, Location, TopicNames
from stream_nb.stage.learn_log import Order
from stream_nb.stage.orders import Report
from stream_nb.stage.state import State

NEEDS_REGISTRY = "this stage's records need its schema registry: give --schema-registry"


class Access(ABC):
    """Any thread may use it."""

    def __init__(self, topics: TopicNames, registry: Registry | None = None) -> None:
        self.topics, self.registry = topics, registry
        self.lock = threading.RLock()
        """Held while the model changes, and by whoever reads it."""
        self.upheavals = 0
        """Goes up at each rollback, import or order. These change labels without any label result."""

    @property
    @abstractmethod
    def state(self) -> State | None:
        """As far as the learn log has been read. None until it has once been read to its end."""

    @abstractmethod
    def catch_up(self) -> None:
        """Read the learn log to its end."""

    @abstractmethod
    def description(self, anew: bool = False) -> Description | None:
        """None if the stage has none. It may be some seconds old, unless it is read `anew`."""

    @abstractmethod
    def inputs(self) -> AbstractContextManager["Inputs"]:
        """A reader of the input topic, for one thread."""

    @abstractmethod
    def label(self, id: str, digest: str, label: str | None, message: Message | None = None) -> ResultRecord:
        """Give a message a person's label, and wait for the outcome. With `message`, the stage need not know it."""

    @abstractmethod
    def submit(self, order: Order) -> Report:
        """Put an order into the learn log, and wait for what it did."""

    def reader(self) -> Callable[[Incoming], Message]:
        """Reads input records as a worker does now. That raises InputError where one would refuse, and RegistryAway."""
        description = self.description() or Description()
        lacks_registry = description.registry and self.registry is None
        formats = Formats(self.registry, any_bytes=description.own_features)
        if self.state is not None:
            formats = Formats.for_model(self.state.model, self.registry, description.own_features)

        def read(record: Incoming) -> Message:
            if lacks_registry and is_framed(record.value or b""):
                raise InputError(NEEDS_REGISTRY, "bad-record")
            return messages.read_message(record, description.layout, formats)

        return read


class Inputs(Protocol):
    def read(self, sources: Sequence[Location]) -> Iterator[Incoming]:
        """The records at these places, but for those that are gone."""
