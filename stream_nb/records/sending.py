"""Writes the records of the input and labels topics, in the standard shapes."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from stream_nb.classifier.message import Message
from stream_nb.records.inputs import FORWARD_HEADER, USER_HEADER, checked_users
from stream_nb.records.json_record import JSON_START
from stream_nb.records.wire import Headers


def encode_message(message: Message) -> tuple[bytes, Headers]:
    """The value and headers of a record for the input topic."""
    named = {"id": message.id, "label": message.label}
    value, headers = _encode(
        message.content, {name: text for name, text in named.items() if text is not None}
    )
    return value, [*headers, *user_headers(message.users)]


def user_headers(users: Iterable[str]) -> Headers:
    """Raises InputError at users that a stage would refuse."""
    return [(USER_HEADER, user.encode()) for user in checked_users(users)]


def encode_label(
    id: str | None,
    label: str | None,
    digest: str | None = None,
    by: str = "person",
    message: Message | None = None,
    user: str | None = None,
) -> tuple[bytes, Headers]:
    """The value and headers of a record for the labels topic. A label of None withdraws."""
    whose = user_headers([user or ""])
    if message is None:
        return msgspec.json.encode({"id": id, "label": label, "digest": digest, "by": by}), whose
    value, headers = _encode(message.content, {"id": id or message.id, "label": label, "by": by})
    return value, [*headers, *whose]


def encode_empty_forward(label: str | None, by: str, user: str) -> tuple[bytes, Headers]:
    """Stands for a forward with no attached mail. It has no id and no message, so any worker rejects it."""
    value, headers = encode_label(None, label, by=by, user=user)
    return value, [*headers, (FORWARD_HEADER, b"1")]


def _encode(content: bytes | Mapping[str, Any], fields: Mapping[str, str | None]) -> tuple[bytes, Headers]:
    if not isinstance(content, bytes):
        return msgspec.json.encode({**fields, "features": content}), ()
    if JSON_START.match(content):
        # A malformed mail that opens with a brace must not be read as a record that brings its own label.
        return msgspec.json.encode({**fields, "mail": content.decode(errors="replace")}), ()
    return content, [(f"stream-nb-{name}", (value or "").encode()) for name, value in fields.items()]
