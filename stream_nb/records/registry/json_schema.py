"""Records of one JSON Schema. They are JSON already, so the schema only tells which values are Kafka Connect's.

Records are not validated, and a `$ref` is looked up among the registry's references, never fetched.
"""

import re
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry import connect, json_text
from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.codec import SCHEMAS, VERDICT_FIELD
from stream_nb.records.registry.connect import Plan
from stream_nb.records.registry.limits import MAX_VALUES

_ALTERNATIVES = ("oneOf", "anyOf", "allOf")
_ANCHORED = ("$id", "$schema", "$anchor", "definitions", "$defs")  # These stay with the original of a copy.
_CONNECT_WORDS = re.compile(r"connect\.|io\.debezium\.")
_MAX_COPIES = 200
_OWN = ""
"""The name of the schema itself, among those that it refers to."""


class _Copies(NamedTuple):
    names: dict[int, str]
    """By the `id` of the original."""
    definitions: dict[str, Any]


class JsonSchemaCodec:
    def __init__(self, schema: Schema, referenced: dict[str, Schema]) -> None:
        self._documents = {name: msgspec.json.decode(other.text) for name, other in referenced.items()}
        self._documents[_OWN] = msgspec.json.decode(schema.text)
        self._references = schema.references or ()
        self._plans: dict[tuple[int, int], Plan | None] = {}
        is_connects = any(_CONNECT_WORDS.search(one.text) for one in (schema, *referenced.values()))
        self._plan = self._plan_of(self._documents[_OWN], _OWN, 1) if is_connects else None

    def to_json(self, body: bytes) -> bytes:
        json_text.outline(body)
        return connect.apply_plan(self._plan, body)

    def enricher(self, body: bytes) -> "JsonSchemaEnricher":
        return self._enricher

    @cached_property
    def _enricher(self) -> "JsonSchemaEnricher":
        verdict = msgspec.json.decode((SCHEMAS / "verdict.schema.json").read_bytes())
        own = self._documents[_OWN] if isinstance(self._documents[_OWN], dict) else {}
        copies = _Copies({}, dict(own.get("definitions", {})))
        enriched = self._extended(own, verdict, copies)
        if copies.names:
            enriched["definitions"] = copies.definitions
        return JsonSchemaEnricher(Schema(msgspec.json.encode(enriched).decode(), "JSON", self._references))

    def _extended(self, node: Any, verdict: Any, copies: _Copies) -> Any:
        """Every schema that describes the whole record must list the field, as it may forbid others."""
        if not isinstance(node, dict):
            return node
        extended = node | {"properties": node.get("properties", {}) | {VERDICT_FIELD: verdict}}
        for word in _ALTERNATIVES:
            if word in node:
                extended[word] = [self._extended(one, verdict, copies) for one in node[word]]
        if "$ref" in node:
            target, home = self._resolve(node["$ref"], _OWN)
            # Other places may use the target too, so a copy is changed, and stands in for it from then on.
            if isinstance(target, dict):
                extended["$ref"] = f"#/definitions/{self._copy(target, home, verdict, copies)}"
        return extended

    def _copy(self, target: dict[str, Any], home: str, verdict: Any, copies: _Copies) -> str:
        """Enters the target with the verdict's field, once, and returns its name."""
        if id(target) not in copies.names:
            if len(copies.names) >= _MAX_COPIES:
                raise InputError(f"the record may be one of more than {_MAX_COPIES} schemas", "limit")
            own = {word: part for word, part in target.items() if word not in _ANCHORED}
            name = f"{VERDICT_FIELD}_{len(copies.names)}"
            while name in copies.definitions:
                name += "_"
            copies.names[id(target)] = name
            copies.definitions[name] = self._extended(_moved(own, home), verdict, copies)
        return copies.names[id(target)]

    def _plan_of(self, node: Any, document: str, depth: int) -> Plan | None:
        """`depth` ends a recursive schema. An optional field takes up to three steps of it."""
        if not isinstance(node, dict) or depth > 3 * MAX_NESTING:
            return None
        key = (id(node), depth)
        if len(self._plans) > MAX_VALUES:
            raise InputError(f"it unfolds into more than {MAX_VALUES:,} types", "limit")
        if key not in self._plans:
            self._plans[key] = self._new_plan(node, document, depth + 1)
        return self._plans[key]

    def _new_plan(self, node: dict[str, Any], document: str, depth: int) -> Plan | None:
        if plan := connect.named_plan(node.get("title"), node.get("connect.parameters")):
            return plan
        if node.get("connect.type") == "bytes":
            return connect.binary_plan
        if "$ref" in node:
            return self._plan_of(*self._resolve(node["$ref"], document), depth)
        fields = {
            name: self._plan_of(field, document, depth) for name, field in node.get("properties", {}).items()
        }
        others = self._plan_of(node.get("additionalProperties"), document, depth)
        items = self._plan_of(node.get("items"), document, depth)
        plan = connect.object_plan(fields, others) or connect.array_plan(items)
        # Kafka Connect writes an optional type as one of it and null. Among several, the value's type is unknown.
        choices = [one for word in _ALTERNATIVES for one in node.get(word, ()) if one != {"type": "null"}]
        return plan or (self._plan_of(choices[0], document, depth) if len(choices) == 1 else None)

    def _resolve(self, reference: str, document: str) -> tuple[Any, str]:
        """What a `$ref` points at, or None if that is not at hand, and the document that it is in."""
        name, _, pointer = reference.partition("#")
        document = name or document
        node = self._documents.get(document)
        if pointer and not pointer.startswith("/"):  # an anchor
            return None, document
        for step in pointer.split("/")[1:]:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            node = node.get(step) if isinstance(node, dict) else None
        return node, document


class JsonSchemaEnricher:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def with_verdict(self, body: bytes, verdict: dict[str, Any]) -> bytes:
        return json_text.with_verdict(body, verdict)


def _moved(node: Any, home: str) -> Any:
    """A part of the document `home`, with its own references spelled so that they hold in another."""
    if isinstance(node, list):
        return [_moved(item, home) for item in node]
    if not isinstance(node, dict):
        return node
    moved = {word: _moved(part, home) for word, part in node.items()}
    if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = home + reference
    return moved
