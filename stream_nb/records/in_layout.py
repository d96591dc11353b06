"""Writes a message for a stage that was told to find its JSON fields in other places."""

from collections.abc import Mapping
from typing import Any

import msgspec

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError
from stream_nb.records.inputs import ID_HEADER, LABEL_HEADER, checked_users, decode_input
from stream_nb.records.layout import STANDARD, WHOLE_RECORD, Layout
from stream_nb.records.sending import encode_message, user_headers
from stream_nb.records.wire import Headers, Incoming


def encode_in_layout(message: Message, layout: Layout) -> tuple[bytes, Headers]:
    """The value and headers of an input record. Raises InputError if the stage would read another message."""
    if layout.is_standard:
        return encode_message(message)
    # The stage reads the id, the label and the users from the headers, whatever its layout.
    named = {ID_HEADER: message.id, LABEL_HEADER: message.label}
    headers = [(name, text.encode()) for name, text in named.items() if text is not None]
    headers += user_headers(message.users)
    value = _value(message.content, layout)
    read = decode_input(Incoming("", 0, 0, 0, None, value, headers), layout)
    if not isinstance(message.content, bytes) and layout.text != STANDARD.text and read.is_mail:
        raise InputError("the stage reads JSON as mail, by its --text-field, and this is a row", "bad-record")
    if read.error is not None:
        raise InputError(f"the stage would refuse it: {read.error}", read.error.code)
    if (read.id, read.label) != (message.id or None, message.label or None):
        raise InputError(
            f"the stage would take a feature for its --id-field {layout.id} or --label-field {layout.label}",
            "bad-record",
        )
    if read.users != checked_users(message.users):
        raise InputError(f"the stage would take a feature for its --user-field {layout.user}", "bad-record")
    if read.content is not value and _json(read.content) != _json(message.content):
        raise InputError(
            f"the stage would misread it, with its --features-field {layout.features}", "bad-record"
        )
    return value, headers


def _value(content: bytes | Mapping[str, Any], layout: Layout) -> bytes:
    if isinstance(content, bytes):
        return content
    return _json(content if layout.features == WHOLE_RECORD else {layout.features: content})


def _json(content: object) -> bytes:
    return msgspec.json.encode(content)
