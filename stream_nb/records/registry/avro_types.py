"""An Avro schema and those that it refers to, as one table of named types."""

from collections.abc import Iterable
from typing import Any

import msgspec

PRIMITIVES = frozenset({"null", "boolean", "int", "long", "float", "double", "bytes", "string"})
RECORDS = ("record", "error")
_NAMED = (*RECORDS, "enum", "fixed")
_INNER = {"array": ["items"], "map": ["values"]}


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

    def reachable(self, nodes: Iterable[Any]) -> set[str]:
        """The named types that these types use, at any depth."""
        found: set[str] = set()
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if isinstance(node, list):
                waiting += node
            elif isinstance(node, dict):
                waiting += [node[inner] for inner in _INNER.get(node["type"], ())]
            elif node in self.named and node not in found:
                found.add(node)
                waiting += [field["type"] for field in self.named[node].get("fields", ())]
        return found

    def standalone(self, node: Any, defined: set[str], namespace: str = "") -> Any:
        """A type as a schema that needs no other: each named type is defined where it is first used."""
        if isinstance(node, list):
            return [self.standalone(branch, defined, namespace) for branch in node]
        if isinstance(node, dict):
            inners = _INNER.get(node["type"], ())
            return node | {inner: self.standalone(node[inner], defined, namespace) for inner in inners}
        if node in PRIMITIVES or node in defined:
            return node
        defined.add(node)
        definition = dict(self.named[node])
        if definition["type"] in RECORDS:
            definition["fields"] = [
                field | {"type": self.standalone(field["type"], defined, definition["namespace"])}
                for field in definition["fields"]
            ]
        if definition["namespace"] == namespace:
            del definition["namespace"]
        return definition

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
