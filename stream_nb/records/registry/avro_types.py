"""An Avro schema and those that it refers to, as one table of named types."""

from collections.abc import Iterable
from typing import Any

import msgspec

PRIMITIVES = frozenset({"null", "boolean", "int", "long", "float", "double", "bytes", "string"})
RECORDS = ("record", "error")
_NAMED = (*RECORDS, "enum", "fixed")


class Types:
    """In `root` and `named`, a named type is always given by its full name, never by its definition."""

    def __init__(self, text: str, referenced: Iterable[str] = ()) -> None:
        self.named: dict[str, dict[str, Any]] = {}
        for other in referenced:
            self.add(msgspec.json.decode(other))
        self.root = self.add(msgspec.json.decode(text))

    def add(self, node: Any, namespace: str = "") -> Any:
        """Enter the types that a schema defines, and return it with their names in their places."""
        if isinstance(node, list):
            branches = [self.add(branch, namespace) for branch in node]
            if any(isinstance(branch, list) for branch in branches):
                raise ValueError("a union holds a union")
            return branches
        if isinstance(node, str):
            return self._full_name(node, namespace)
        kind = node["type"]
        if kind == "array":
            return node | {"items": self.add(node["items"], namespace)}
        if kind == "map":
            return node | {"values": self.add(node["values"], namespace)}
        if kind in _NAMED:
            return self._define(node, namespace)
        return node if isinstance(kind, str) and kind in PRIMITIVES else self.add(kind, namespace)

    def _define(self, node: dict[str, Any], namespace: str) -> str:
        given, _, name = node["name"].rpartition(".")
        namespace = given or node.get("namespace", namespace) or ""
        full_name = f"{namespace}.{name}" if namespace else name
        definition = self.named[full_name] = node | {"name": name, "namespace": namespace}
        if node["type"] in RECORDS:
            definition["fields"] = [
                field | {"type": self.add(field["type"], namespace)} for field in node["fields"]
            ]
        return full_name

    def _full_name(self, name: str, namespace: str) -> str:
        if name in PRIMITIVES:
            return name
        for candidate in (f"{namespace}.{name}", name):
            if candidate in self.named:
                return candidate
        raise ValueError(f"the type {name!r} is not defined")
