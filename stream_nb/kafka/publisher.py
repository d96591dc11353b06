"""Publishes messages and labels for a stage."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Self

from stream_nb.classifier.message import Message
from stream_nb.errors import BrokerError, InputError, StreamNBError
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.errors import ClientError, TimedOut
from stream_nb.kafka.client.producer import Producer
from stream_nb.kafka.provisioning import record_limit
from stream_nb.kafka.topics import Topics, require_topics
from stream_nb.mail.forwarded import attached_mails, forwarder_of
from stream_nb.records.sending import encode_empty_forward, encode_label, encode_message
from stream_nb.records.wire import Headers, Location, Outgoing

MAX_PENDING_BYTES = 8 << 20  # past this, callers wait; a larger record goes alone
FRAMING_BYTES = 256  # Kafka's batch and record headers, rounded up
BOOKKEEPING_BYTES = 2048  # the futures of one pending record


class TooLarge(InputError):
    """A record that is over its topic's limit."""


@dataclass(slots=True)
class _Pending:
    record: Outgoing
    size: int
    queued_at: float
    future: Future[Location] = field(default_factory=Future)


def failed(error: StreamNBError) -> Future[Location]:
    future: Future[Location] = Future()
    future.set_exception(error)
    return future


class Publisher:
    """Safe to share between threads. It connects when first used, and again after any failure.

    Each call returns a future of the record's place, which is done only when Kafka has the record.
    It holds an InputError if the record can never be sent, and a BrokerError (the record may still have
    arrived) once Kafka has confirmed nothing for `timeout` seconds, by default the connection's 10.
    Callbacks must not publish or block.
    """

    def __init__(self, connection: Connection, topics: Topics, timeout: float | None = None) -> None:
        self._connection = connection
        self._topics = topics
        self._timeout = timeout or connection.request_seconds
        self._confirmed_at = 0.0
        self._changed = threading.Condition()
        self._queue: list[_Pending] = []
        self._pending_bytes = 0
        self._closed = False
        self._producer: Producer | None = None
        self._limits: dict[str, int] = {}
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Once Kafka has failed the caller, it is not kept waiting for the rest to fail too."""
        if isinstance(error, BrokerError):
            self._end()
        else:
            self.close()

    def message(self, message: Message) -> Future[Location]:
        return self._publish(self._topics.input, message.id, lambda: encode_message(message))

    def label(
        self,
        id: str | None,
        label: str | None,
        digest: str | None = None,
        by: str = "person",
        message: Message | None = None,
        user: str | None = None,
    ) -> Future[Location]:
        """A label of None withdraws. With `message`, it is learned even if the stage never saw that mail.

        The label is `user`'s, whatever users the message has.
        """
        return self._publish(
            self._topics.labels, id, lambda: encode_label(id, label, digest, by, message, user)
        )

    def forwarded(
        self, forward: bytes, label: str | None, by: str = "person", user: str | None = None
    ) -> list[Future[Location]]:
        """Labels each mail that is attached to `forward`, for `user` or else for the forward's From address.

        The forward itself is never sent. If nothing is attached, a record goes out that the stage answers
        `rejected`. So there is always at least one future.
        """
        try:
            mails = attached_mails(forward)
            forwarder = user or forwarder_of(forward)
        except InputError as error:
            return [failed(error)]
        if not mails:
            return [self._empty_forward(label, by, forwarder)]
        return [self.label(None, label, None, by, Message(mail), forwarder) for mail in mails]

    def _empty_forward(self, label: str | None, by: str, user: str) -> Future[Location]:
        return self._publish(self._topics.labels, None, lambda: encode_empty_forward(label, by, user))

    def flush(self) -> None:
        """Waits until every future is done, whether it failed or not."""
        with self._changed:
            self._changed.wait_for(lambda: not self._pending_bytes)

    def close(self) -> None:
        """Finishes what is pending."""
        self._end()
        self._thread.join()

    def _end(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _publish(
        self, topic: str, id: str | None, encode: Callable[[], tuple[bytes, Headers]]
    ) -> Future[Location]:
        """The id is the key, so that the records of one id share a partition and keep their order."""
        try:
            value, headers = encode()
            key = id.encode() if id else None
        except UnicodeError:
            return failed(InputError("an id, a label, a user or a field is not valid Unicode", "bad-record"))
        except InputError as error:
            return failed(error)
        return self._enqueue(Outgoing(topic, value, key, headers))

    def _enqueue(self, record: Outgoing) -> Future[Location]:
        size = len(record.value or b"") + len(record.key or b"") + FRAMING_BYTES
        size += sum(len(name) + len(value) for name, value in record.headers)
        with self._changed:
            self._changed.wait_for(lambda: self._pending_bytes < MAX_PENDING_BYTES)
            if self._closed:
                raise BrokerError("this publisher is closed")
            pending = _Pending(record, size, time.monotonic())
            pending.future.set_running_or_notify_cancel()
            self._queue.append(pending)
            self._pending_bytes += size + BOOKKEEPING_BYTES
            self._changed.notify_all()
        return pending.future

    def _run(self) -> None:
        """Sends whatever queued up while the last group was on its way."""
        while group := self._take():
            try:
                with self._connection.explained(f"publish to {group[0].record.topic}"):
                    self._deliver(group)
            except Exception as error:
                self._disconnect()  # a producer that failed once may refuse or hold everything after
                self._fail(group, error)
            with self._changed:
                self._pending_bytes -= sum(pending.size + BOOKKEEPING_BYTES for pending in group)
                self._changed.notify_all()
        self._disconnect()

    def _take(self) -> list[_Pending]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
            group, self._queue = self._queue, []
        return group

    def _deliver(self, group: Sequence[_Pending]) -> None:
        if self._producer is None:
            self._producer = Producer(self._connection)
        sent = []
        for pending in group:
            topic = pending.record.topic
            if pending.size > (limit := self._limit(topic)):
                refusal = f"a record of {pending.size:,} bytes is over the limit of {topic}, {limit:,} bytes"
                pending.future.set_exception(TooLarge(refusal, "limit"))
            else:
                sent.append((pending, self._producer.send(pending.record)))
        for pending, answer in sent:
            deadline = max(pending.queued_at, self._confirmed_at) + self._timeout  # a slow line is no outage
            try:
                location = answer.wait(max(0.0, deadline - time.monotonic()))
            except TimedOut:
                raise ClientError(f"no confirmation within {self._timeout:g} s") from None
            self._confirmed_at = time.monotonic()
            pending.future.set_result(location)

    def _limit(self, topic: str) -> int:
        """Asked beforehand, because one record that the broker refuses fails those around it."""
        if topic not in self._limits:
            require_topics(self._connection, topic)
            self._limits[topic] = record_limit(self._connection, topic)
        return self._limits[topic]

    def _fail(self, group: Sequence[_Pending], error: Exception) -> None:
        failure = error if isinstance(error, StreamNBError) else BrokerError(f"cannot publish: {error!r}")
        for pending in group:
            if not pending.future.done():
                pending.future.set_exception(failure)

    def _disconnect(self) -> None:
        close_quietly(self._producer)
        self._producer = None
        self._limits.clear()
