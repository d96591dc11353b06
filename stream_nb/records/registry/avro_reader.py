"""Reads Avro into values that are ready for JSON.

fastavro does the decoding, but it has no limits: five bytes can be an endless array, and a deep record
overflows its stack. So it is given a rewritten schema for the same bytes. There, recursive types are unrolled
to the deepest nesting allowed, and a logical type of our own calls back to count and to convert values.
"""

import struct
import threading
import uuid
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any, NoReturn

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry import values
from stream_nb.records.registry.avro_types import PRIMITIVES, RECORDS, Types
from stream_nb.records.registry.limits import MAX_VALUES, Budget, cost_of_name, too_deep
from stream_nb.records.registry.values import MICROS, MILLIS, NANOS, Convert

_HOOK = "stream-nb"
_TIMES: dict[str, Convert] = {
    "date": values.day,
    "time-millis": partial(values.time_of_day, per_second=MILLIS),
    "time-micros": partial(values.time_of_day, per_second=MICROS),
    "timestamp-millis": partial(values.timestamp, per_second=MILLIS),
    "timestamp-micros": partial(values.timestamp, per_second=MICROS),
    "timestamp-nanos": partial(values.timestamp, per_second=NANOS),
    "local-timestamp-millis": partial(values.timestamp, per_second=MILLIS, zone=""),
    "local-timestamp-micros": partial(values.timestamp, per_second=MICROS, zone=""),
    "local-timestamp-nanos": partial(values.timestamp, per_second=NANOS, zone=""),
}

_reading = threading.local()
"""Holds the `budget` of the record that this thread is reading."""


def _call_back(value: Any, schema: Any, _reader_schema: object) -> Any:
    return schema["convert"](value)


for _kind in (*PRIMITIVES, "record", "fixed"):
    LOGICAL_READERS[f"{_kind}-{_HOOK}"] = _call_back


class AvroReader:
    def __init__(self, types: Types, root: Any) -> None:
        self._schema = fastavro.parse_schema(_record("Root", {"root": _Rewriter(types).rewrite(root, 1)}))

    def read(self, body: bytes) -> tuple[Any, int]:
        """The value at the start of `body`, and where it ends."""
        _reading.budget = Budget(len(body))
        stream = BytesIO(body)
        try:
            read: Any = fastavro.schemaless_reader(stream, self._schema)
        except InputError:
            raise
        except UnicodeDecodeError:
            raise InputError("the Avro record has a string that is not UTF-8", "bad-record") from None
        except (EOFError, LookupError, ValueError, TypeError, OverflowError):
            raise InputError(
                "the Avro record is cut short, or does not fit its schema", "bad-record"
            ) from None
        return read["root"], stream.tell()


class _Rewriter:
    def __init__(self, types: Types) -> None:
        self._types = types
        self._names: dict[tuple[str, int], str] = {}
        self._size = 0

    def rewrite(self, node: Any, depth: int) -> Any:
        self._size += 1
        if self._size > MAX_VALUES:
            raise InputError(f"it unfolds into more than {MAX_VALUES:,} types", "limit")
        if isinstance(node, list):
            return [self.rewrite(branch, depth) for branch in node]
        if isinstance(node, str) and node not in PRIMITIVES:
            return self._named(node, depth)
        node = {"type": node} if isinstance(node, str) else node
        kind = node["type"]
        if kind in PRIMITIVES:
            convert = _conversion(node)
            return _hooked({"type": kind}, convert) if convert else kind
        if depth > MAX_NESTING:
            return _hooked({"type": "null"}, _refuse_depth)
        # A record adds no bytes, so one around each item can count them.
        inner = "items" if kind == "array" else "values"
        item = _record(f"Item{self._size}", {"item": self.rewrite(node[inner], depth + 1)})
        return {"type": kind, inner: _hooked(item, _counted_item)}

    def _named(self, full_name: str, depth: int) -> Any:
        node = self._types.named[full_name]
        if node["type"] == "enum":
            return _hooked({"type": "int"}, partial(_symbol, node["symbols"]))
        if node["type"] in RECORDS and depth > MAX_NESTING:
            return _hooked({"type": "null"}, _refuse_depth)
        if (full_name, depth) in self._names:
            return self._names[full_name, depth]
        name = self._names[full_name, depth] = f"Type{self._size}"
        if node["type"] == "fixed":
            fixed = {"type": "fixed", "name": name, "size": int(node["size"])}
            return _hooked(fixed, _conversion(node) or values.binary)
        is_decimal = values.VARIABLE_SCALE_DECIMAL in (full_name, node.get("connect.name"))
        if is_decimal and _kinds(node) == {"scale": "int", "value": "bytes"}:
            return _hooked(_record(name, _kinds(node)), _variable_scale)
        fields = {field["name"]: self.rewrite(field["type"], depth + 1) for field in node["fields"]}
        if len(fields) < len(node["fields"]):
            raise ValueError(f"two fields of {full_name!r} have one name")
        return _hooked(_record(name, fields), partial(_counted, sum(map(cost_of_name, fields)) or 1))


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def _hooked(node: dict[str, Any], convert: Convert) -> dict[str, Any]:
    return node | {"logicalType": _HOOK, "convert": convert}


def _kinds(record: dict[str, Any]) -> dict[str, Any]:
    """The type of each field, without its annotations."""
    kinds = {field["name"]: field["type"] for field in record["fields"]}
    return {name: kind["type"] if isinstance(kind, dict) else kind for name, kind in kinds.items()}


def _conversion(node: dict[str, Any]) -> Convert | None:
    """As Avro's specification asks, a logical type that does not fit its type is passed over."""
    kind, logical, connect = node["type"], node.get("logicalType", ""), node.get("connect.name", "")
    if kind in ("int", "long"):
        return values.CONNECT_TIMES.get(connect) or _TIMES.get(logical)
    if kind == "float":
        return values.single_precision
    if kind not in ("bytes", "fixed"):
        return None
    if logical == "decimal" or connect == values.CONNECT_DECIMAL:
        scale = node.get("scale", node.get("connect.parameters", {}).get("scale", 0))
        return partial(values.decimal, scale=int(scale))
    if logical == "big-decimal":
        return _big_decimal
    if logical == "uuid" and node.get("size") == 16:
        return lambda data: str(uuid.UUID(bytes=data))
    if logical == "duration" and node.get("size") == 12:
        return _duration
    return values.binary


def _counted(cost: int, record: dict[str, Any]) -> dict[str, Any]:
    _reading.budget.spend(cost)
    return record


def _counted_item(wrapper: dict[str, Any]) -> Any:
    _reading.budget.spend(1)
    return wrapper["item"]


def _symbol(symbols: list[str], index: int) -> str:
    if index < 0:
        raise IndexError
    _reading.budget.spend(cost_of_name(symbols[index]) - 1)
    return symbols[index]


def _refuse_depth(_: None) -> NoReturn:
    raise too_deep()


def _variable_scale(record: dict[str, Any]) -> Decimal:
    _reading.budget.spend(2)
    return values.decimal(record["value"], record["scale"])


def _big_decimal(data: bytes) -> Decimal:
    """Its bytes are Avro again: the digits, then the scale."""
    stream = BytesIO(data)
    parts: list[Any] = [fastavro.schemaless_reader(stream, kind) for kind in ("bytes", "int")]
    return values.decimal(*parts)


def _duration(data: bytes) -> str:
    months, days, millis = struct.unpack("<III", data)
    return f"P{months}M{days}DT{millis // MILLIS}.{millis % MILLIS:03}S"
