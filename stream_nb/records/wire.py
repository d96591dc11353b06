"""Topic records as the steps see them, free of any Kafka client."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes]]

MAX_ENVELOPE_BYTES = 1 << 19  # key and headers together, so that a copy of the record fits its topic


class TopicNames(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def input(self) -> str: ...
    @property
    def labels(self) -> str: ...
    @property
    def their_labels(self) -> str | None: ...
    @property
    def enriched(self) -> str: ...
    @property
    def predictions(self) -> str: ...
    @property
    def label_results(self) -> str: ...
    @property
    def metrics(self) -> str: ...
    @property
    def dead_letters(self) -> str: ...
    @property
    def events(self) -> str: ...
    @property
    def learn(self) -> str: ...


class Incoming(NamedTuple):
    """The fields that the steps read of a consumed record. Its timestamp is in milliseconds."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Outgoing(NamedTuple):
    """A record to publish. Without a partition, its key chooses one."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()
    partition: int | None = None


class Partition(NamedTuple):
    topic: str
    partition: int

    @classmethod
    def of(cls, record: Incoming) -> "Partition":
        return cls(record.topic, record.partition)


class Location(NamedTuple):
    """Where a record stands in Kafka."""

    topic: str
    partition: int
    offset: int

    @classmethod
    def of(cls, record: Incoming) -> "Location":
        return cls(record.topic, record.partition, record.offset)


def envelope_bytes(record: Incoming | Outgoing) -> int:
    headers = sum(len(name) + len(value or b"") + 8 for name, value in record.headers)
    return len(record.key or b"") + headers


def sendable_headers(record: Incoming) -> list[tuple[str, bytes]]:
    """The record's headers, with null values as empty ones: the client can read a null but not send it."""
    return [(name, value or b"") for name, value in record.headers]
