"""Records of one Protobuf schema. Each starts with the indexes that pick its message out of the file."""

from collections.abc import Iterable
from functools import lru_cache

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.proto_files import ProtoFiles
from stream_nb.records.registry.protobuf_reader import ProtobufReader, read_varint
from stream_nb.records.registry.values import encode_json

_OWN_NAME = "stream-nb/schema.proto"
_MAX_READERS = 64

Indexes = tuple[int, ...]


class ProtobufCodec:
    def __init__(self, schema: Schema, referenced: dict[str, Schema]) -> None:
        self._files = ProtoFiles()
        for name, other in referenced.items():
            self._files.add(name, other.text)
        self._file = self._files.add(_OWN_NAME, schema.text)
        self._pool = _pool(self._files.files.values())
        self._reader = lru_cache(_MAX_READERS)(self._new_reader)

    def to_json(self, body: bytes) -> bytes:
        indexes, start = _read_indexes(body)
        value = self._reader(indexes).read(body[start:])
        if not isinstance(value, dict):
            raise InputError(
                "the Protobuf message stands for a single value, so it has no fields", "bad-record"
            )
        return encode_json(value)

    def _new_reader(self, indexes: Indexes) -> ProtobufReader:
        full_name, _ = _find(self._file, indexes)
        try:
            return ProtobufReader(GetMessageClass(self._pool.FindMessageTypeByName(full_name)))
        except ValueError as error:
            raise InputError(f"the message {full_name} cannot be used: {error}", "bad-record") from None


def _pool(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    """Each schema has its own, as two versions use the same names. Extensions stay unparsed."""
    pool = DescriptorPool()
    for file in files:
        plain = FileDescriptorProto.FromString(file.SerializeToString())
        plain.ClearField("extension")
        messages = list(plain.message_type)
        for message in messages:  # grows while it is read
            message.ClearField("extension")
            messages += message.nested_type
        pool.Add(plain)
    return pool


def _read_indexes(body: bytes) -> tuple[Indexes, int]:
    """A count and that many indexes, each doubled. A count of 0 stands for the first message."""
    try:
        count, at = read_varint(body, 0)
        if count % 2 or count // 2 > MAX_NESTING:
            raise IndexError
        indexes = []
        for _ in range(count // 2):
            index, at = read_varint(body, at)
            if index % 2:
                raise IndexError
            indexes.append(index // 2)
    except IndexError:
        raise InputError("the Protobuf record does not start with message indexes", "bad-record") from None
    return tuple(indexes) or (0,), at


def _find(file: FileDescriptorProto, indexes: Indexes) -> tuple[str, DescriptorProto]:
    """The message that the indexes lead to, and its full name."""
    names, messages = [file.package] if file.package else [], file.message_type
    for index in indexes:
        if index >= len(messages):
            raise InputError("the Protobuf record names a message that its schema lacks", "bad-record")
        message = messages[index]
        names.append(message.name)
        messages = message.nested_type
    return ".".join(names), message
