"""Reads Debezium's change events: what happened to a database row, and the row before and after."""

import base64
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Raw

from stream_nb.classifier.message import record_digest
from stream_nb.errors import InputError
from stream_nb.records.json_record import JsonRecord, columns_of, name_in, pick
from stream_nb.records.layout import Layout

Operation = Literal["insert", "snapshot", "update", "delete"]

_OPERATIONS: dict[str, Operation] = {"c": "insert", "r": "snapshot", "u": "update", "d": "delete"}
_ABOUT_NO_ROW = ("t", "m")  # a truncated table, and a message that a program wrote to the database's log
_NULL = Raw(b"null")

# Debezium writes this for a large value that an update did not touch: as text, as bytes, or as an array of numbers.
_UNAVAILABLE = b"__debezium_unavailable_value"
_PLACEHOLDERS = (
    b'"%s"' % _UNAVAILABLE,
    b'"%s"' % base64.b64encode(_UNAVAILABLE),
    msgspec.json.encode(list(_UNAVAILABLE)),
)


class Event(NamedTuple):
    operation: Operation
    before: JsonRecord | None
    after: JsonRecord | None
    partial: bool
    """Whether columns were left out of `after`, because the event does not hold their values."""

    def is_skipped(self, whole: JsonRecord, layout: Layout) -> bool:
        """A filter may name a column, or a field of the event such as `source.table`.

        Only the latter can keep a delete from withdrawing its row, as it may not hold the columns.
        """
        for skip in layout.skip:
            in_row = self.after is not None and self.after.has(skip.field)
            holder = whole if whole.has(skip.field) and not in_row else self.after
            if holder is not None and skip.applies_to(holder.name(skip.field)):
                return True
        return False


def read_event(data: bytes | Raw, layout: Layout) -> Event | None:
    """None for an event that is about no one row."""
    if data == _NULL:  # a tombstone in Kafka Connect's envelope
        return None
    event = pick(data, ("op", "__op", "before", "after"))
    is_flat = "__op" in event
    code = name_in(event.get("__op" if is_flat else "op", _NULL), "op")
    if code in _ABOUT_NO_ROW:
        return None
    if code not in _OPERATIONS:
        raise InputError(
            "the record is no change event of Debezium's, as it has no `op`."
            " If the connector flattens its events, give that transform add.fields=op",
            "bad-record",
        )
    operation = _OPERATIONS[code]
    if is_flat:
        flat = {name: value for name, value in columns_of(bytes(data)).items() if not name.startswith("__")}
        row, partial = _row(msgspec.json.encode(flat), layout)
        return Event(operation, row, None, False) if code == "d" else Event(operation, None, row, partial)
    before, _ = _row(event.get("before", _NULL), layout)
    after, partial = _row(event.get("after", _NULL), layout)
    if after is None and operation != "delete":
        raise InputError("the change event has no row in `after`", "bad-record")
    return Event(operation, before, after, partial)


def _row(raw: bytes | Raw, layout: Layout) -> tuple[JsonRecord | None, bool]:
    """The row without its unavailable columns, and whether it had any."""
    data = bytes(raw)
    if data == b"null":
        return None, False
    if not _has_placeholder(data):
        return JsonRecord(data, layout), False
    columns = {name: value for name, value in columns_of(data).items() if not _has_placeholder(bytes(value))}
    return JsonRecord(msgspec.json.encode(columns), layout), True


def _has_placeholder(data: bytes) -> bool:
    return any(placeholder in data for placeholder in _PLACEHOLDERS)


def is_made_up(old_row: Mapping[str, Any]) -> bool:
    """Whether a deleted row is no more than its key, which PostgreSQL sends unless the table is told otherwise.

    Debezium then fills the other columns with null, 0, an empty text or the year 1970, and does not say so.
    """
    blanks = sum(not value or str(value).startswith("1970-01-01") for value in old_row.values())
    return 2 * blanks >= len(old_row)


def id_in_key(key: JsonRecord) -> str | None:
    """A row's primary key, from the record's key. Several columns are joined with commas.

    >>> id_in_key(JsonRecord(b'{"shop": "north", "no": 7}', Layout()))
    'north,7'
    """
    return ",".join(name_in(value, name) or "" for name, value in columns_of(bytes(key.data)).items()) or None


def row_digest(id: str) -> str:
    """A row is one message however it is edited, so its digest depends on its id alone."""
    return record_digest({"row": id})
