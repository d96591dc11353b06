"""Reads a Protobuf message into values that are ready for JSON.

Protobuf's own JSON does not serve: it has 64-bit numbers as strings, and raises at NaN in a Struct.
"""

from collections.abc import Callable
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_NESTING
from stream_nb.records.registry import values
from stream_nb.records.registry.limits import Budget, cost_of_name, too_deep
from stream_nb.records.registry.values import NANOS

_Read = Callable[[Any, Budget, int], Any]
"""Takes a value, the record's budget, and the value's depth."""

_MAX_DEPTH = 3 * MAX_NESTING  # A level of a Struct is three messages.
_SAFE_FIELDS = 4_000_000  # some 50 MB, once parsed
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5  # wire types


class ProtobufReader:
    def __init__(self, message_class: type[Message]) -> None:
        self._class = message_class
        self._plans: dict[str, list[tuple[str, bool, _Read | None]]] = {}
        self._costs: dict[str, int] = {}
        self._prepare(message_class.DESCRIPTOR)
        self._widest = max(self._costs.values())

    def parse(self, body: bytes) -> Message:
        try:
            # The parser takes memory for every field of a message, and two bytes are enough for a message.
            if len(body) * self._widest > _SAFE_FIELDS:
                self._count(body, 0, len(body), self._class.DESCRIPTOR, Budget(len(body)), 1)
            return self._class.FromString(body)
        except (DecodeError, IndexError):
            raise InputError(
                "the Protobuf record is damaged, or does not fit its schema", "bad-record"
            ) from None

    def read(self, body: bytes) -> Any:
        return self._message(self.parse(body), Budget(len(body)), 1)

    def _prepare(self, root: Any) -> None:
        waiting = [root]
        while waiting:
            descriptor = waiting.pop()
            if descriptor.full_name in self._plans:
                continue
            fields = descriptor.fields
            self._costs[descriptor.full_name] = sum(cost_of_name(field.name) for field in fields) or 1
            self._plans[descriptor.full_name] = [
                (field.name, field.has_presence and not field.has_default_value, self._field_reader(field))
                for field in fields
            ]
            waiting += [field.message_type for field in fields if field.message_type]

    def _field_reader(self, field: Any) -> _Read | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            return _map_reader(self._value_reader(field.message_type.fields_by_name["value"]))
        read = self._value_reader(field)
        return _list_reader(read) if field.is_repeated else read

    def _value_reader(self, field: Any) -> _Read | None:
        match field.type:
            case FieldDescriptor.TYPE_GROUP:
                raise ValueError(f"{field.name!r} is a group, which is not read")
            case FieldDescriptor.TYPE_MESSAGE:
                return self._message
            case FieldDescriptor.TYPE_ENUM:
                return _enum_reader(field.enum_type)
            case FieldDescriptor.TYPE_BYTES:
                return lambda data, _budget, _depth: values.binary(data)
            case FieldDescriptor.TYPE_FLOAT:
                return lambda number, _budget, _depth: values.single_precision(number)
        return None

    def _message(self, message: Any, budget: Budget, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise too_deep()
        descriptor = message.DESCRIPTOR
        name = descriptor.full_name
        budget.spend(self._costs[name])
        if known := _KNOWN_TYPES.get(name):
            return known(message)
        record: dict[str, Any] = {}
        for field, may_be_unset, read in self._plans[name]:
            if may_be_unset and not message.HasField(field):
                record[field] = None
            else:
                value = getattr(message, field)
                record[field] = read(value, budget, depth + 1) if read else value
        if name in _WRAPPERS:
            return next((value for value in record.values() if value is not None), None)
        if descriptor.name == "VariableScaleDecimal" and record.keys() == {"scale", "value"}:
            return values.decimal(message.value, message.scale)
        return record

    def _count(self, body: bytes, at: int, end: int, descriptor: Any, budget: Budget, depth: int) -> None:
        """Spends what the message between `at` and `end` will take, without building it."""
        if depth > _MAX_DEPTH:
            raise too_deep()
        budget.spend(self._costs[descriptor.full_name])
        met = set()
        while at < end:
            tag, at = read_varint(body, at)
            budget.spend(tag in met)
            met.add(tag)
            field, wire_type = descriptor.fields_by_number.get(tag >> 3 & 0x1FFFFFFF), tag & 7
            if field is None:
                budget.spend(1)
            if wire_type == _VARINT:
                _, at = read_varint(body, at)
            elif wire_type in (_FIXED_64, _FIXED_32):
                at += 8 if wire_type == _FIXED_64 else 4
            elif wire_type == _DELIMITED:
                size, at = read_varint(body, at)
                if field and field.message_type:
                    self._count(body, at, at + size, field.message_type, budget, depth + 1)
                elif field and field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
                    budget.spend(size // 10)  # packed numbers, of ten bytes at most
                at += size
            else:
                raise DecodeError


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. Raises IndexError if it does not end."""
    number = 0
    for place in range(10):
        byte = data[at + place]
        number |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return number, at + place + 1
    raise IndexError


def _list_reader(read: _Read | None) -> _Read:
    def read_list(items: Any, budget: Budget, depth: int) -> list[Any]:
        budget.spend(len(items))
        return [read(item, budget, depth) for item in items] if read else list(items)

    return read_list


def _map_reader(read: _Read | None) -> _Read:
    def read_map(items: Any, budget: Budget, depth: int) -> dict[str, Any]:
        """A parsed map has no order, and the same record must give the same JSON on every worker."""
        budget.spend(len(items))
        return {
            str(key).lower() if isinstance(key, bool) else str(key): read(item, budget, depth)
            if read
            else item
            for key, item in sorted(items.items(), key=lambda pair: pair[0])
        }

    return read_map


def _enum_reader(enum: Any) -> _Read:
    if enum.full_name == "google.protobuf.NullValue":
        return lambda _number, _budget, _depth: None
    symbols = {value.number: value.name for value in reversed(enum.values)}  # Of aliases, the first counts.

    def read_enum(number: int, budget: Budget, _depth: int) -> str:
        symbol: str = symbols.get(number) or str(number)
        budget.spend(cost_of_name(symbol) - 1)
        return symbol

    return read_enum


def _date(message: Any) -> str | None:
    """None for a part of a date, such as a birthday without a year."""
    try:
        return date(message.year, message.month, message.day).isoformat()
    except ValueError:
        return None


def _time(message: Any) -> str | None:
    seconds = (message.hours * 60 + message.minutes) * 60 + message.seconds
    return values.time_of_day(seconds * NANOS + message.nanos, NANOS)


def _date_and_time(message: Any) -> str | None:
    """A zone that is given by its name is left out, so the local time remains."""
    day, time = _date(message), _time(message)
    if day is None or time is None:
        return None
    if not message.HasField("utc_offset"):
        return f"{day}T{time}"
    offset = message.utc_offset.seconds
    return f"{day}T{time}{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}"


def _decimal_text(message: Any) -> Decimal | None:
    try:
        number = Decimal(message.value or 0)
    except InvalidOperation:
        raise InputError("the record has a google.type.Decimal that is no number", "bad-record") from None
    return number if number.is_finite() else None


_KNOWN_TYPES: dict[str, values.Convert] = {
    "google.protobuf.Timestamp": lambda m: values.timestamp(m.seconds * NANOS + m.nanos, NANOS),
    "google.protobuf.Duration": lambda m: m.seconds + m.nanos / NANOS,
    "google.type.Date": _date,
    "google.type.TimeOfDay": _time,
    "google.type.DateTime": _date_and_time,
    "google.type.Decimal": _decimal_text,
    "google.type.Money": lambda m: {"currency_code": m.currency_code, "amount": m.units + m.nanos / NANOS},
    "confluent.type.Decimal": lambda m: values.decimal(m.value, m.scale),
}
_WRAPPERS = frozenset(
    f"google.protobuf.{name}"
    for name in (
        *("DoubleValue", "FloatValue", "Int64Value", "UInt64Value", "Int32Value", "UInt32Value"),
        *("BoolValue", "StringValue", "BytesValue", "Struct", "Value", "ListValue"),
    )
)
"""The messages that stand for the one field of theirs that is set."""
