"""Records of one Protobuf schema. Each starts with the indexes that pick its message out of the file."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.codec import VERDICT_FIELD
from stream_nb.records.registry.proto_files import ProtoFiles, bundled_file
from stream_nb.records.registry.protobuf_reader import ProtobufReader, read_varint
from stream_nb.records.registry.values import encode_json

_OWN_NAME = "stream-nb/schema.proto"
_MAX_MESSAGES = 64
_VERDICT_NUMBER = 18_999  # The same in every version of a schema, and far from the numbers that people give.

Indexes = tuple[int, ...]


class ProtobufCodec:
    def __init__(self, schema: Schema, referenced: dict[str, Schema]) -> None:
        self._files = ProtoFiles()
        for name, other in referenced.items():
            self._files.add(name, other.text)
        self._file = self._files.add(_OWN_NAME, schema.text)
        self._pool = _pool(self._files.files.values())
        self._references = schema.references or ()
        self._reader = lru_cache(_MAX_MESSAGES)(self._new_reader)
        self._enricher = lru_cache(_MAX_MESSAGES)(self._new_enricher)

    def to_json(self, body: bytes) -> bytes:
        indexes, start = _read_indexes(body)
        try:
            value = self._reader(indexes).read(body[start:])
            text = encode_json(value)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            # Such as a file that gives one of Google's names to a message with other fields.
            cause = str(error)[:300]
            raise InputError(f"the Protobuf message cannot be used: {cause}", "bad-record") from None
        if not isinstance(value, dict):
            raise InputError(
                "the Protobuf message stands for a single value, so it has no fields", "bad-record"
            )
        return text

    def enricher(self, body: bytes) -> "ProtobufEnricher":
        return self._enricher(_read_indexes(body)[0])

    def _new_enricher(self, indexes: Indexes) -> "ProtobufEnricher":
        file = _with_verdict_field(self._file, indexes)
        pool = _pool((self._files.files | {_OWN_NAME: file}).values())
        full_name, message = _find(self._file, indexes)
        has_verdict = any(field.name == VERDICT_FIELD for field in message.field)
        return ProtobufEnricher(
            Schema(base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF", self._references),
            ProtobufReader(GetMessageClass(pool.FindMessageTypeByName(full_name))),
            self._reader(indexes) if has_verdict else None,
        )

    def _new_reader(self, indexes: Indexes) -> ProtobufReader:
        full_name, _ = _find(self._file, indexes)
        return ProtobufReader(GetMessageClass(self._pool.FindMessageTypeByName(full_name)))


@dataclass
class ProtobufEnricher:
    schema: Schema
    enriched: ProtobufReader
    earlier: ProtobufReader | None
    """The writer's own message, if that has a verdict already."""

    def with_verdict(self, body: bytes, verdict: dict[str, Any]) -> bytes:
        _, start = _read_indexes(body)
        fields = body[start:]
        if self.earlier:
            original = self.earlier.parse(fields)
            original.ClearField(VERDICT_FIELD)
            fields = original.SerializePartialToString()
        # Appending would not do: Protobuf would merge the verdict with one that came along as an unknown field.
        message = self.enriched.parse(fields)
        field = getattr(message, VERDICT_FIELD)
        field.CopyFrom(type(field)(**verdict))
        return body[:start] + message.SerializePartialToString(deterministic=True)


def _with_verdict_field(original: FileDescriptorProto, indexes: Indexes) -> FileDescriptorProto:
    """The verdict's message goes last in the file, so that the indexes of the others hold."""
    file = FileDescriptorProto.FromString(original.SerializeToString())
    package = f".{file.package}" if file.package else ""
    (bundled,) = bundled_file("verdict.proto").message_type
    verdict = next((known for known in file.message_type if known.name == bundled.name), None)
    verdict = verdict or file.message_type.add()
    verdict.CopyFrom(bundled)
    for field in verdict.field:
        if field.type_name:
            field.type_name = package + field.type_name
    _, message = _find(file, indexes)
    _remove_verdict_field(message)
    message.field.add(
        name=VERDICT_FIELD,
        number=_free_number(message),
        label=FieldDescriptorProto.LABEL_OPTIONAL,
        type=FieldDescriptorProto.TYPE_MESSAGE,
        type_name=f"{package}.{verdict.name}",
    )
    return file


def _remove_verdict_field(message: DescriptorProto) -> None:
    earlier = next((field for field in message.field if field.name == VERDICT_FIELD), None)
    if earlier is None:
        return
    oneof = earlier.oneof_index if earlier.HasField("oneof_index") else None
    message.field.remove(earlier)
    members = [field for field in message.field if field.HasField("oneof_index")]
    if oneof is not None and all(field.oneof_index != oneof for field in members):
        del message.oneof_decl[oneof]  # A oneof must not be empty.
        for field in members:
            field.oneof_index -= field.oneof_index > oneof


def _free_number(message: DescriptorProto) -> int:
    used = {field.number for field in message.field}
    spans = [range(span.start, span.end) for span in message.reserved_range]
    spans += [range(span.start, span.end) for span in message.extension_range]
    number = _VERDICT_NUMBER
    while number > 0:
        span = next((span for span in spans if number in span), None)
        if span is None and number not in used:
            return number
        number = (span.start if span else number) - 1
    raise ValueError(f"{message.name} has no free field number")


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
