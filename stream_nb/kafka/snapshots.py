"""Snapshots in Kafka: chunks in partition 0 of the snapshots topic, and then a manifest in partition 1."""

import hashlib
import io
import logging
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from stream_nb.errors import LaterVersionError, ModelFileError
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.errors import OffsetGone
from stream_nb.kafka.client.producer import Producer
from stream_nb.kafka.partition import PartitionReader
from stream_nb.kafka.provisioning import partition_counts
from stream_nb.kafka.topics import Topics, require_topics
from stream_nb.records.wire import Outgoing, Partition
from stream_nb.stage.learn_log import MANIFESTS, LogEntry, Manifest, to_log
from stream_nb.stage.state import State

log = logging.getLogger(__name__)

CHUNK_BYTES = 500_000
_CHUNKS, _INDEX = 0, 1
_SEND_SECONDS = 30
_IMPORT_SECONDS = 600  # an import's switch record follows its chunks within this time


@dataclass(frozen=True)
class Capture:
    """A state frozen as bytes, so that it can be uploaded while the model goes on learning."""

    data: bytes
    offset: int | None
    version: int
    checksum: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, state: State, offset: int | None, **more: str) -> "Capture":
        return cls(state.to_bytes(), offset, state.model.version, state.model.checksum(), **more)


class Snapshots:
    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection = connection
        self._topics = topics

    def write(self, capture: Capture) -> Manifest:
        """Upload the chunks, read them back, and only then publish the manifest."""
        topic, key, data = self._topics.snapshots, capture.id.encode(), capture.data
        chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
        offsets = self._send(Outgoing(topic, chunk, key, partition=_CHUNKS) for chunk in chunks)
        manifest = Manifest(
            id=capture.id,
            time=time.time(),
            offset=capture.offset,
            version=capture.version,
            checksum=capture.checksum,
            first_chunk=offsets[0],
            last_chunk=offsets[-1],
            sha256=hashlib.sha256(data).hexdigest(),
        )
        for _ in self._chunks(manifest):
            pass
        self._send(Outgoing(topic, value, key, partition=_INDEX) for value in MANIFESTS.pack([manifest]))
        return manifest

    def announce(self, entry: LogEntry) -> int:
        """Append to the learn log, outside any transaction. Returns the entry's offset."""
        return self._send(to_log(self._topics.learn, [entry]))[0]

    def read(self, manifest: Manifest) -> State:
        """Raises ModelFileError if the snapshot is incomplete or damaged."""
        data = io.BytesIO()
        data.writelines(self._chunks(manifest))
        return State.from_bytes(data.getvalue())

    def named_by_log(self, manifest: Manifest) -> State:
        """Unlike a restore point it has no substitute: a worker that passed it over would differ from the rest."""
        try:
            return self.read(manifest)
        except LaterVersionError:
            raise
        except ModelFileError as error:
            raise ModelFileError(
                f"an imported or rolled back model cannot be read: {error}. Take an earlier one with"
                " `stream-nb model export --at VERSION`, or a backup, and import it under a new --name."
            ) from error

    def restore_points(self) -> list[Manifest]:
        """Newest first."""
        return _restore_points(self.manifests().values())

    def restore(self, log_span: range, usable: Iterable[Manifest]) -> State | None:
        """The first sound snapshot from which the log goes on, or None if the whole log must be replayed."""
        state = self.first_sound(
            each for each in usable if log_span.start <= (each.offset or 0) <= log_span.stop
        )
        if state is None and log_span.start > 0:
            raise ModelFileError(
                f"{self._topics.learn} starts at offset {log_span.start}, and {self._topics.snapshots} holds no"
                " sound snapshot to go on from. A worker that still runs writes one. If none does, start a stage"
                " under a new --name from an exported model."
            )
        return state

    def first_sound(self, manifests: Iterable[Manifest]) -> State | None:
        for manifest in manifests:
            try:
                return self.read(manifest)
            except LaterVersionError:
                raise
            except ModelFileError as error:
                log.warning("Passing over the snapshot of version %d: %s", manifest.version, error)
        return None

    def forget_before(self, index_offset: int) -> None:
        """Drop the manifests before this offset. Their chunks go at the next trim."""
        with administer(self._connection, f"trim {self._topics.snapshots}") as admin:
            admin.trim({Partition(self._topics.snapshots, _INDEX): index_offset})

    def trim(self, oldest: float) -> None:
        """Drop what is not needed to go back to this time. Two restore points always stay."""
        manifests = self.manifests()
        old = [point for point in _restore_points(manifests.values())[1:] if point.time <= oldest]
        if not old:
            return
        base = old[0]
        kept = {
            offset: manifest
            for offset, manifest in manifests.items()
            if manifest.time >= base.time - (_IMPORT_SECONDS if manifest.offset is None else 0)
            or (manifest.offset or 0) >= (base.offset or 0)
        }
        starts = {
            Partition(self._topics.learn, 0): base.offset or 0,
            Partition(self._topics.snapshots, _INDEX): min(kept),
            Partition(self._topics.snapshots, _CHUNKS): min(each.first_chunk for each in kept.values()),
        }
        with administer(self._connection, "trim the learn log and the snapshots") as admin:
            admin.trim(starts)

    def manifests(self) -> dict[int, Manifest]:
        """By their offsets, oldest first. A topic that is missing, or came back with one partition, has none."""
        if (
            partition_counts(self._connection, [self._topics.snapshots]).get(self._topics.snapshots, 0)
            <= _INDEX
        ):
            return {}
        with self._connection.explained(f"read {self._topics.snapshots}"), self._reader(_INDEX) as reader:
            records = reader.read_all()
        return {record.offset: manifest for record in records for manifest in MANIFESTS.unpack(record)}

    def _chunks(self, manifest: Manifest) -> Iterator[bytes]:
        """Raises after the last chunk if they do not add up. Two writers' chunks may be interleaved."""
        digest = hashlib.sha256()
        require_topics(self._connection, self._topics.snapshots)
        with self._connection.explained(f"read {self._topics.snapshots}"), self._reader(_CHUNKS) as reader:
            try:
                for record in reader.read(
                    range(manifest.first_chunk, min(manifest.last_chunk + 1, reader.span().stop))
                ):
                    if record.key == manifest.id.encode() and record.value:
                        digest.update(record.value)
                        yield record.value
            except OffsetGone:
                raise ModelFileError("the snapshot's chunks have been deleted") from None
        if digest.hexdigest() != manifest.sha256:
            raise ModelFileError("the snapshot's chunks are missing, or do not match their checksum")

    def _reader(self, partition: int) -> PartitionReader:
        return PartitionReader(self._connection, self._topics.snapshots, partition)

    def _send(self, records: Iterable[Outgoing]) -> list[int]:
        """One record at a time, so that the client never holds a second copy of the snapshot."""
        action = f"write to the topics of {self._topics.name}"
        with closing(Producer(self._connection)) as producer, self._connection.explained(action):
            return [producer.send(record).wait(_SEND_SECONDS).offset for record in records]


def _restore_points(manifests: Iterable[Manifest]) -> list[Manifest]:
    points = [manifest for manifest in manifests if manifest.offset is not None]
    return sorted(points, key=lambda manifest: manifest.offset or 0, reverse=True)
