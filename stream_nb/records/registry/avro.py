"""Records of one Avro schema."""

from stream_nb.errors import InputError
from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.avro_reader import AvroReader
from stream_nb.records.registry.avro_types import Types
from stream_nb.records.registry.values import encode_json


class AvroCodec:
    def __init__(self, schema: Schema, referenced: dict[str, Schema]) -> None:
        self._types = Types(schema.text, (other.text for other in referenced.values()))
        self._reader = AvroReader(self._types, self._types.root)

    def to_json(self, body: bytes) -> bytes:
        value, end = self._reader.read(body)
        if end < len(body):
            raise InputError("the Avro record is longer than its schema says", "bad-record")
        if not isinstance(value, dict):
            raise InputError("the Avro value is no record, so it has no fields", "bad-record")
        return encode_json(value)
