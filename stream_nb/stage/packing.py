"""The envelope of the internal topics: a signature, a format version and a list of entries in MessagePack.

Entries are packed because the client's cost is per record, not per byte.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from stream_nb.errors import LaterVersionError
from stream_nb.records.wire import Incoming

log = logging.getLogger(__name__)

E = TypeVar("E")

MAX_ENTRIES = 1 << 10  # in one record, so that an offset and an index make one number
_SIGNATURE = b"snb"
_TARGET_BYTES = 1 << 19
_FIRST_TEXT_BYTE = ord("\t")  # from here on, the byte after the signature may be somebody's text
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Entry(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """The base of what is packed. A field that a later release adds makes a reader stop, as it must."""

    later_fields: ClassVar[int] = 0
    """How many fields at the end are unknown to the first release. Empty ones at the end are not written."""


def encode_entry(entry: object) -> bytes:
    return msgspec.msgpack.encode(_shortened(entry) if isinstance(entry, Entry) else entry)


def uses_later_fields(entry: Entry) -> bool:
    """Whether the entry, or one inside it, holds something that the first release cannot read."""
    values = msgspec.structs.astuple(entry)
    if any(values[len(values) - entry.later_fields :]):
        return True
    return any(uses_later_fields(value) for value in values if isinstance(value, Entry))


def _shortened(entry: Entry) -> list[object]:
    values = [
        _shortened(value) if isinstance(value, Entry) else value for value in msgspec.structs.astuple(entry)
    ]
    for _ in range(entry.later_fields):
        if values[-1]:
            break
        values.pop()
    return [entry.__struct_config__.tag, *values]


class Format(Generic[E]):
    """`types` gives, for each version, the entries that it can hold. `needs` gives an entry's lowest version.

    A record is written in the lowest version that can hold its entries, so that the workers of an older
    release go on for as long as they would understand the log, and no longer.
    """

    def __init__(self, types: Mapping[int, Any], needs: Callable[[E], int] = lambda _: 1) -> None:
        self._decoders = {version: _list_decoder(each) for version, each in types.items()}
        self._needs = needs

    def pack(self, entries: Iterable[E], most: int = MAX_ENTRIES) -> Iterator[bytes]:
        """Record values of about half a megabyte at most, holding the entries in order."""
        pending: list[msgspec.Raw] = []
        size = version = 0
        for entry in entries:
            pending.append(msgspec.Raw(encode_entry(entry)))
            size += len(pending[-1])
            version = max(version, self._needs(entry))
            if size >= _TARGET_BYTES or len(pending) == most:
                yield _envelope(version, pending)
                pending, size, version = [], 0, 0
        if pending:
            yield _envelope(version, pending)

    def unpack(self, record: Incoming) -> list[E]:
        """The record's entries. What no worker wrote has none, so that every reader skips it alike.

        Raises LaterVersionError at a later format, and at entries or settings that this release lacks.
        """
        value = record.value or b""
        if value.startswith(_SIGNATURE) and len(value) > len(_SIGNATURE):
            version, body = value[len(_SIGNATURE)], memoryview(value)[len(_SIGNATURE) + 1 :]
            if version in self._decoders:
                with suppress(*_UNREADABLE):
                    return self._decoders[version].decode(body)[:MAX_ENTRIES]
            if max(self._decoders) < version < _FIRST_TEXT_BYTE or _holds_entries(body):
                raise LaterVersionError(f"offset {record.offset} of {record.topic}")
        log.warning("Skipping offset %d of %s, which stream-nb did not write", record.offset, record.topic)
        return []


def _list_decoder(entry: Any) -> msgspec.msgpack.Decoder[list[Any]]:
    return msgspec.msgpack.Decoder(list[entry])


def _envelope(version: int, entries: list[msgspec.Raw]) -> bytes:
    return _SIGNATURE + bytes([version]) + msgspec.msgpack.encode(entries)


def _holds_entries(body: memoryview) -> bool:
    """Whether this is a well-formed list of entries, of whatever kind. Stray bytes never are."""
    try:
        return bool(msgspec.msgpack.decode(body, type=list[list[Any] | dict[str, Any]]))
    except (*_UNREADABLE, TypeError):
        return False
