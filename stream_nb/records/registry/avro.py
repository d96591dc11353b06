"""Records of one Avro schema."""

import copy
from functools import cached_property
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from stream_nb.errors import InputError
from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.avro_reader import AvroReader
from stream_nb.records.registry.avro_types import RECORDS, Types
from stream_nb.records.registry.codec import VERDICT_FIELD
from stream_nb.records.registry.own_records import own_schema
from stream_nb.records.registry.values import encode_json

_SECOND_BRANCH = b"\x02"  # of the verdict's union with null
_SCRATCH = " "  # a name that no type has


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

    def enricher(self, body: bytes) -> "AvroEnricher":
        return self._enricher

    @cached_property
    def _enricher(self) -> "AvroEnricher":
        return AvroEnricher(copy.deepcopy(self._types))


class AvroEnricher:
    """A record is its fields one after another, so the verdict is appended to the bytes that came.

    A topic with several kinds of event has a union of records. Each of them gains the field.
    """

    def __init__(self, types: Types) -> None:
        self._types = types
        self._verdict = own_schema("verdict.avsc")
        self._is_union = isinstance(types.root, list)
        branches = types.root if self._is_union else [types.root]
        self._records = {
            place: types.named[branch]
            for place, branch in enumerate(branches)
            if isinstance(branch, str) and types.named.get(branch, {}).get("type") in RECORDS
        }
        self._earlier = {
            place: self._readers_around_verdict(record)
            for place, record in self._records.items()
            if _other_fields(record) != record["fields"]
        }
        enriched = self._enriched(branches)
        schema = types.standalone(enriched if self._is_union else enriched[0], set())
        self.schema = Schema(msgspec.json.encode(schema).decode())

    def with_verdict(self, body: bytes, verdict: dict[str, Any]) -> bytes:
        stream = BytesIO(body)
        place: Any = fastavro.schemaless_reader(stream, "long") if self._is_union else 0
        if place not in self._records:
            raise InputError("the Avro value is no record, so it cannot take a verdict", "bad-record")
        if place in self._earlier:
            start = stream.tell()
            before, after = (start + reader.read(body[start:])[1] for reader in self._earlier[place])
            body = body[:before] + body[after:]
        return b"".join((body, _SECOND_BRANCH, self._verdict.write(verdict)))

    def _readers_around_verdict(self, record: dict[str, Any]) -> list[AvroReader]:
        """One that stops before an earlier verdict, and one that stops after it."""
        place = [field["name"] for field in record["fields"]].index(VERDICT_FIELD)
        readers = []
        for end in (place, place + 1):
            self._types.named[_SCRATCH] = {"type": "record", "fields": record["fields"][:end]}
            readers.append(AvroReader(self._types, _SCRATCH))
        return readers

    def _enriched(self, branches: list[Any]) -> list[Any]:
        """Enters a copy of each record that has the verdict's field, and returns the branches with those."""
        types = self._types
        kept = [field["type"] for record in self._records.values() for field in _other_fields(record)]
        kept += [branch for place, branch in enumerate(branches) if place not in self._records]
        taken = types.reachable(kept)
        verdict = msgspec.json.decode(self._verdict.schema.text)
        while any(name.startswith(verdict["namespace"] + ".") for name in taken | {*map(str, branches)}):
            verdict["namespace"] += "_"
        field = {"name": VERDICT_FIELD, "type": ["null", types.add(verdict)], "default": None}
        enriched = list(branches)
        for place, record in self._records.items():
            extended: dict[str, Any] = record | {"fields": [*_other_fields(record), field]}
            # Where the record also occurs inside, as in a thread of replies, it stays as it is and keeps its name.
            while enriched[place] in taken:
                enriched[place] += "Enriched"
                extended |= {"name": extended["name"] + "Enriched", "aliases": []}
            types.named[enriched[place]] = extended
        return enriched


def _other_fields(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [field for field in record["fields"] if field["name"] != VERDICT_FIELD]
