"""Changes a JSON object's fields without decoding, and so respelling, their values."""

from typing import Any

import msgspec
from msgspec import Raw

from stream_nb.errors import InputError
from stream_nb.records.registry.codec import VERDICT_FIELD
from stream_nb.records.registry.limits import MAX_VALUES, too_deep

_ABSENT = Raw()
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])


class Outline(msgspec.Struct):
    """The fields of an object that decide where a verdict goes. One that is absent is empty."""

    schema: Raw = _ABSENT
    payload: Raw = _ABSENT
    stream_nb: Raw = _ABSENT


_OUTLINE = msgspec.json.Decoder(Outline)


def outline(text: bytes | Raw) -> Outline:
    """Raises InputError unless the text is a JSON object."""
    try:
        return _OUTLINE.decode(text)
    except msgspec.ValidationError:
        raise InputError("the JSON value is no object, so it has no fields", "bad-record") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"the record is not valid JSON: {error}", "bad-json") from None
    except RecursionError:
        raise too_deep() from None


def with_verdict(text: bytes, verdict: dict[str, Any]) -> bytes:
    """The object with the verdict as its last field. An earlier verdict is taken out.

    >>> with_verdict(b'{"price": 1.50 }', {"label": "ok"})
    b'{"price": 1.50 ,"stream_nb":{"label":"ok"}}'
    >>> with_verdict(b'{"stream_nb": 1, "price": 1.50}', {"label": "ok"})
    b'{"price":1.50,"stream_nb":{"label":"ok"}}'
    """
    if outline(text).stream_nb:
        others = fields(text)
        del others[VERDICT_FIELD]
        text = msgspec.json.encode(others)
    end = text.rindex(b"}")
    comma = b"" if text[:end].rstrip().endswith(b"{") else b","
    added = msgspec.json.encode({VERDICT_FIELD: verdict})[1:-1]
    return b"".join((text[:end], comma, added, text[end:]))


def fields(text: bytes | Raw) -> dict[str, Raw]:
    try:
        return _OBJECT.decode(_not_huge(text, b":"))
    except UnicodeDecodeError:
        raise InputError("the name of a field is not UTF-8", "bad-json") from None


def items(text: bytes | Raw) -> list[Raw]:
    return _ARRAY.decode(_not_huge(text, b","))


def _not_huge(text: bytes | Raw, separator: bytes) -> bytes | Raw:
    """Counting separators tells, before they are built in memory, that there cannot be too many values."""
    most = 4 * MAX_VALUES  # Those in strings are counted too.
    if len(text) > most and bytes(text).count(separator) > most:
        raise InputError(f"the record unfolds into more than {MAX_VALUES:,} values", "limit")
    return text
