"""Predictions and label results as Avro.

They are read with the schemas in this package, so that no reader needs the registry. That holds across
releases as long as a schema only gains fields at the end of its outermost record: a reader stops early.
"""

from functools import cache
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.avro_reader import AvroReader
from stream_nb.records.registry.avro_types import Types
from stream_nb.records.registry.codec import SCHEMAS


class OwnSchema:
    def __init__(self, file: str) -> None:
        text = (SCHEMAS / file).read_text()
        self.schema = Schema(text)
        self._parsed = fastavro.parse_schema(msgspec.json.decode(text))
        types = Types(text)
        self._reader = AvroReader(types, types.root)

    def write(self, record: dict[str, Any]) -> bytes:
        body = BytesIO()
        fastavro.schemaless_writer(body, self._parsed, record)
        return body.getvalue()

    def read(self, body: bytes) -> dict[str, Any]:
        record: dict[str, Any] = self._reader.read(body)[0]
        return record


@cache
def own_schema(file: str) -> OwnSchema:
    return OwnSchema(file)
