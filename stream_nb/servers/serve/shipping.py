"""Takes what the spool holds to Kafka, exactly once.

A batch is one transaction. Before its commit, the spool notes where Kafka wrote the batch's first record. If the
commit's answer is lost, or the process is killed, that place tells: a reader sees the record only if it was committed.
"""

import logging
import uuid
from collections.abc import Sequence

import msgspec
import xxhash

from stream_nb.classifier.message import Message, own_id
from stream_nb.errors import InputError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.errors import OffsetGone
from stream_nb.kafka.client.transactions import Transactor
from stream_nb.kafka.partition import PartitionReader
from stream_nb.kafka.provisioning import record_limit
from stream_nb.kafka.topics import NOTES_BYTES, Topics, require_topics
from stream_nb.mail.digest import lasting_digest
from stream_nb.mail.parse import parse_mail
from stream_nb.records.in_layout import encode_in_layout
from stream_nb.records.judged import JUDGED_HEADER
from stream_nb.records.layout import Layout
from stream_nb.records.sending import encode_label
from stream_nb.records.wire import Location, Outgoing, envelope_bytes
from stream_nb.servers.outbox import pass_over
from stream_nb.servers.serve.spool import Owed, OwedMail, Spool

log = logging.getLogger(__name__)

BATCH_RECORDS = 500
BATCH_BYTES = 4 << 20
_FRAMING_BYTES = 256  # Kafka's own headers of a batch and a record, rounded up
_IDENTITY, _LAST_BATCH = "identity", "last batch"


class _Batch(msgspec.Struct):
    last_serial: int
    first_record: Location
    value_hash: int
    """Tells that record from one in the same place of a topic that was deleted and made again."""


class Shipper:
    def __init__(self, connection: Connection, spool: Spool) -> None:
        self._connection, self._spool = connection, spool
        self._transactor: Transactor | None = None
        self._limits: dict[str, int] = {}
        self._largest_lesson: int | None = None

    def is_too_large_a_lesson(self, size: int) -> bool:
        """As far as is known. It can be asked from any thread."""
        return self._largest_lesson is not None and size + NOTES_BYTES > self._largest_lesson

    def ship(self, topics: Topics, layout: Layout) -> None:
        """Empties the spool, or nearly. Raises StreamNBError, and must then be closed."""
        if self._transactor is None or self._limits.keys() != {topics.input, topics.labels}:
            self._transactor = self._connect(topics)
        while self._spool.size:
            batch = self._spool.oldest(BATCH_RECORDS, BATCH_BYTES)
            last_serial, size = batch[-1][0], sum(len(owed.raw) for _, owed in batch)
            if records := self._records([owed for _, owed in batch], topics, layout):
                self._commit(self._transactor, records, last_serial)
            self._spool.remove_through(last_serial)
            if len(batch) < BATCH_RECORDS and size < BATCH_BYTES // 2:
                break  # What has come since can wait for more.

    def close(self) -> None:
        if self._transactor is not None:
            self._transactor.close()
            self._transactor = None

    def _connect(self, topics: Topics) -> Transactor:
        self.close()
        require_topics(self._connection, topics.input, topics.labels)
        self._limits = {
            topic: record_limit(self._connection, topic) for topic in (topics.input, topics.labels)
        }
        self._largest_lesson = self._limits[topics.labels]
        identity = self._spool.note(_IDENTITY)
        if identity is None:
            identity = uuid.uuid4().hex[:12].encode()
            self._spool.set_note(_IDENTITY, identity)
        # Making it ends the transaction that was left open, one way or the other.
        self._transactor = Transactor(self._connection, f"{topics.name}.serve-{identity.decode()}")
        self._settle_last_batch()
        return self._transactor

    def _settle_last_batch(self) -> None:
        noted, oldest = self._spool.note(_LAST_BATCH), self._spool.oldest(1, 1)
        if noted is not None and oldest:
            batch = msgspec.msgpack.decode(noted, type=_Batch)
            if oldest[0][0] <= batch.last_serial and self._was_committed(batch):
                self._spool.remove_through(batch.last_serial)

    def _was_committed(self, batch: _Batch) -> bool:
        topic, partition, offset = batch.first_record
        if topic not in self._limits or partition >= require_topics(self._connection, topic)[topic]:
            return False
        with (
            self._connection.explained(f"read {topic}"),
            PartitionReader(self._connection, topic, partition) as reader,
        ):
            try:
                found = list(reader.read(range(offset, offset + 1)))
            except OffsetGone:
                log.warning("%s no longer shows whether it got the last batch, which is sent again", topic)
                return False
        return any(_hash(record.value) == batch.value_hash for record in found)

    def _commit(self, transactor: Transactor, records: list[Outgoing], last_serial: int) -> None:
        def note(written: list[Location]) -> None:
            batch = _Batch(last_serial, written[0], _hash(records[0].value))
            self._spool.set_note(_LAST_BATCH, msgspec.msgpack.encode(batch))

        with self._connection.explained(f"publish to {records[0].topic}"):
            transactor.commit(records, before_end=note)

    def _records(self, batch: Sequence[Owed], topics: Topics, layout: Layout) -> list[Outgoing]:
        """One that its topic would refuse is left out, or it would hold up all that follow it."""
        records = []
        for owed in batch:
            try:
                record = record_of(owed, topics, layout)
                size = len(record.value or b"") + envelope_bytes(record) + _FRAMING_BYTES
                if size > self._limits[record.topic]:
                    raise InputError(f"its {size:,} bytes are over the limit of {record.topic}", "limit")
            except InputError as error:
                pass_over("a mail that was judged" if isinstance(owed, OwedMail) else "a lesson", error)
            else:
                records.append(record)
        return records


def record_of(owed: Owed, topics: Topics, layout: Layout) -> Outgoing:
    if isinstance(owed, OwedMail):
        value, headers = encode_in_layout(Message(owed.raw, owed.id, users=owed.users), layout)
        return Outgoing(topics.input, value, owed.id.encode(), [*headers, (JUDGED_HEADER, owed.judged)])
    mail = parse_mail(owed.raw)
    id = lasting_digest(owed.raw) if own_id(mail) == mail.digest else own_id(mail)
    value, headers = encode_label(id, owed.label, message=Message(owed.raw), user=owed.user)
    return Outgoing(topics.labels, value, id.encode(), headers)


def _hash(value: bytes | None) -> int:
    return xxhash.xxh3_64_intdigest(value or b"")
