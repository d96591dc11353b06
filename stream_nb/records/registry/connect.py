"""Spells the typed values of Kafka Connect's JSON as every other format's: no Base64 decimals, no epoch times.

A schema is compiled into a plan: a function from a value's JSON to its new JSON, or None where nothing changes.
Only the values that change are decoded.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec import Raw

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry import json_text, values
from stream_nb.records.registry.limits import Budget, too_deep

Plan = Callable[[Raw, Budget], Any]

MAX_SCHEMA_BYTES = 1 << 20

_OPEN_OBJECT, _OPEN_ARRAY, _QUOTE = b'{["'
_NUMBER_STARTS = b"-0123456789"


class _VariableScale(msgspec.Struct):
    scale: int
    value: bytes


def converted(schema_json: bytes | Raw, payload_json: bytes | Raw) -> bytes:
    """The payload of a `schema` and `payload` envelope, with its typed values converted.

    >>> converted(b'{"type": "struct", "fields": [{"field": "due", "name": "io.debezium.time.Date"}]}',
    ...           b'{"id": 7, "due": 19783}')
    b'{"id":7,"due":"2024-03-01"}'
    """
    if len(schema_json) > MAX_SCHEMA_BYTES:
        raise InputError(f"the record's schema is larger than {MAX_SCHEMA_BYTES:,} bytes", "limit")
    return apply_plan(_compiled(bytes(schema_json)), payload_json)


def apply_plan(plan: Plan | None, payload: bytes | Raw) -> bytes:
    if plan is None:
        return bytes(payload)
    try:
        return values.encode_json(plan(msgspec.json.decode(payload, type=Raw), Budget(len(payload))))
    except InputError:
        raise
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"the record does not fit its schema: {error}", "bad-record") from None
    except RecursionError:
        raise too_deep() from None


@lru_cache(maxsize=64)
def _compiled(schema_json: bytes) -> Plan | None:
    try:
        return _plan(msgspec.json.decode(schema_json), 1)
    except InputError:
        raise
    except RecursionError:
        raise too_deep() from None
    except (msgspec.DecodeError, ValueError, TypeError, KeyError, AttributeError):
        raise InputError("the record's schema is not one of Kafka Connect", "bad-record") from None


def _plan(schema: Any, depth: int) -> Plan | None:
    if not isinstance(schema, dict):
        return None
    if depth > MAX_NESTING + 1:
        raise too_deep()
    if plan := named_plan(schema.get("name"), schema.get("parameters")):
        return plan
    match schema.get("type"):
        case "bytes":
            return binary_plan
        case "struct":
            return object_plan({field["field"]: _plan(field, depth + 1) for field in schema["fields"]})
        case "array":
            return array_plan(_plan(schema["items"], depth + 1))
        case "map":
            return _map_plan(_plan(schema["keys"], depth + 1), _plan(schema["values"], depth + 1))
    return None


def named_plan(name: object, parameters: dict[str, Any] | None) -> Plan | None:
    """The plan for a type that Kafka Connect or Debezium has a name for."""
    if name == values.CONNECT_DECIMAL:
        return partial(_decimal, int((parameters or {}).get("scale", 0)))
    if name == values.VARIABLE_SCALE_DECIMAL:
        return _variable_scale
    if isinstance(name, str) and name in values.CONNECT_TIMES:
        return partial(_time, values.CONNECT_TIMES[name])
    return None


def object_plan(fields: dict[str, Plan | None], others: Plan | None = None) -> Plan | None:
    """`others` is for the fields that are not listed."""
    if others is None:
        fields = {name: plan for name, plan in fields.items() if plan}
    return partial(_object, fields, others) if fields or others else None


def array_plan(item: Plan | None) -> Plan | None:
    return partial(_array, item) if item else None


def _map_plan(key: Plan | None, value: Plan | None) -> Plan | None:
    return partial(_map, key, value) if key or value else None


# Each plan leaves a value of another JSON type as it is: a null, or what the producer has converted itself.


def _object(fields: dict[str, Plan | None], others: Plan | None, raw: Raw, budget: Budget) -> Any:
    if _first(raw) != _OPEN_OBJECT:
        return raw
    record: dict[str, Any] = json_text.fields(raw)
    budget.spend(len(record))
    for name, value in record.items():
        if plan := fields.get(name, others):
            record[name] = plan(value, budget)
    return record


def _array(item: Plan, raw: Raw, budget: Budget) -> Any:
    return [item(value, budget) for value in _items(raw, budget)] if _first(raw) == _OPEN_ARRAY else raw


def _map(key: Plan | None, value: Plan | None, raw: Raw, budget: Budget) -> Any:
    """A map is an object if its keys are strings, and otherwise an array of pairs."""
    if _first(raw) != _OPEN_ARRAY:
        return _object({}, value, raw, budget)
    pairs = (zip((key, value), _items(pair, budget), strict=True) for pair in _items(raw, budget))
    return [[plan(part, budget) if plan else part for plan, part in pair] for pair in pairs]


def _items(raw: Raw, budget: Budget) -> list[Raw]:
    items = json_text.items(raw)
    budget.spend(len(items))
    return items


def _time(convert: values.Convert, raw: Raw, _: Budget) -> Any:
    return convert(msgspec.json.decode(raw, type=int)) if _first(raw) in _NUMBER_STARTS else raw


def _decimal(scale: int, raw: Raw, _: Budget) -> Any:
    return values.decimal(msgspec.json.decode(raw, type=bytes), scale) if _first(raw) == _QUOTE else raw


def _variable_scale(raw: Raw, _: Budget) -> Any:
    if _first(raw) != _OPEN_OBJECT:
        return raw
    number = msgspec.json.decode(raw, type=_VariableScale)
    return values.decimal(number.value, number.scale)


def binary_plan(raw: Raw, _: Budget) -> Any:
    return values.binary(msgspec.json.decode(raw, type=bytes)) if _first(raw) == _QUOTE else raw


def _first(raw: Raw) -> int:
    return memoryview(raw)[0]
