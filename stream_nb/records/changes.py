"""Reads Debezium's change events: what happened to a database row, and the row before and after."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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

# Debezium writes this for a large value that an update did not touch: as text, bytes, an array or an hstore.
_UNAVAILABLE = b"__debezium_unavailable_value"
_PLACEHOLDERS = (
    b'"%s"' % _UNAVAILABLE,
    b'"%s"' % base64.b64encode(_UNAVAILABLE),
    msgspec.json.encode(list(_UNAVAILABLE)),
    rb'"{\"%s\":' % _UNAVAILABLE,
)


@dataclass(slots=True)
class Change:
    """What a change event says, besides the row as it is now."""

    operation: Operation
    partial: bool
    """Whether the event lacks some of the row's values."""
    knows_before: bool = False
    """Whether it holds the whole row as it was."""
    label_before: str | None = None
    content_before: Mapping[str, Any] | None = None
    """Set only if the row had a label, and has another now."""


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
            if self.partial and holder is self.after and not in_row:
                continue  # It may be the column that is unavailable.
            if holder is not None and skip.applies_to(holder.name(skip.field)):
                return True
        return False

    def change(self, label: str | None, layout: Layout, id_columns: Iterable[str]) -> Change:
        """`label` is the one that the row has now."""
        change = Change(self.operation, self.partial)
        if self.before is None:
            return change
        label_before = layout.class_of(self.before.name(layout.label)) or None
        if label_before not in (None, label) or self.operation == "delete":
            content, _ = self.before.content(id_columns)
            if content is None or (self.operation == "delete" and _is_made_up(content)):
                return change
            change.content_before = None if label_before is None else content
        change.knows_before, change.label_before = True, label_before
        return change

    def row_id(self, key: Mapping[str, str], change: Change, layout: Layout) -> str:
        if layout.id_is_key and key:
            return ",".join(key.values())
        if self.after is None and key and not (layout.id in key or "" in key or change.knows_before):
            raise InputError(
                f"the delete holds the row's key, but not its {layout.id!r}: give the table REPLICA IDENTITY FULL",
                "bad-record",
            )
        row = self.after or self.before
        if not (id := row and row.name(layout.id)):
            also = ", and its record no key" if layout.id_is_key else ""
            raise InputError(f"the row has no column {layout.id!r}{also}", "bad-record")
        return id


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


def _is_made_up(old_row: Mapping[str, Any]) -> bool:
    """Whether a deleted row is no more than its key, which PostgreSQL sends unless the table is told otherwise.

    Debezium then fills the other columns with null, 0, an empty text or the year 1970, and does not say so.
    """
    blanks = sum(not value or str(value).startswith("1970-01-01") for value in old_row.values())
    return 2 * blanks >= len(old_row)


def key_columns(key: JsonRecord) -> dict[str, str]:
    """A row's primary key, from the record's key.

    >>> key_columns(JsonRecord(b'{"shop": "north", "no": 7}', Layout()))
    {'shop': 'north', 'no': '7'}
    """
    return {name: name_in(value, name) or "" for name, value in columns_of(bytes(key.data)).items()}


def row_digest(id: str) -> str:
    """A row is one message however it is edited, so its digest depends on its id alone."""
    return record_digest({"row": id})
