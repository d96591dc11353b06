"""Records of one JSON Schema. They are JSON already, so the schema only tells which values are Kafka Connect's.

Records are not validated, and a `$ref` is looked up among the registry's references, never fetched.
"""

from typing import Any
from urllib.parse import unquote

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry import connect
from stream_nb.records.registry.api import Schema
from stream_nb.records.registry.connect import Plan
from stream_nb.records.registry.limits import too_deep

_ALTERNATIVES = ("oneOf", "anyOf", "allOf")
_OWN = ""
"""The name of the schema itself, among those that it refers to."""


class _AnyObject(msgspec.Struct):
    pass


class JsonSchemaCodec:
    def __init__(self, schema: Schema, referenced: dict[str, Schema]) -> None:
        self._documents = {name: msgspec.json.decode(other.text) for name, other in referenced.items()}
        self._documents[_OWN] = msgspec.json.decode(schema.text)
        self._plans: dict[tuple[int, int], Plan | None] = {}
        self._plan = self._plan_of(self._documents[_OWN], _OWN, 1)

    def to_json(self, body: bytes) -> bytes:
        try:
            msgspec.json.decode(body, type=_AnyObject)
        except msgspec.ValidationError:
            raise InputError("the JSON value is no object, so it has no fields", "bad-record") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"the record is not valid JSON: {error}", "bad-json") from None
        except RecursionError:
            raise too_deep() from None
        return connect.apply_plan(self._plan, body)

    def _plan_of(self, node: Any, document: str, depth: int) -> Plan | None:
        """`depth` ends a recursive schema. An optional field takes up to three steps of it."""
        if not isinstance(node, dict) or depth > 3 * MAX_NESTING:
            return None
        key = (id(node), depth)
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
