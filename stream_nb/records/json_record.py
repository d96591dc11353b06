"""Reads a JSON record's fields, wherever the producer put them.

Fields are picked out as undecoded slices, so what the stage does not use is never built in memory.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from stream_nb.errors import InputError
from stream_nb.records.layout import STANDARD, WHOLE_RECORD, Layout
from stream_nb.records.registry.codec import VERDICT_FIELD

MAX_FEATURES_BYTES = 1 << 20  # decoded, a megabyte of small values already takes some 30 MB
MAX_COLUMNS = 100_000  # of a row, nested ones included; a table has a few thousand at most

JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")
"""What may stand before the brace of a value that is a JSON object."""

_ABSENT = Raw(b"null")
_USERS = str | int | list[str | int] | None


class JsonRecord:
    """A JSON object."""

    def __init__(self, data: bytes | Raw, layout: Layout) -> None:
        self.data = data
        self._layout = layout
        self._fields = pick(data, layout.top_names)

    def envelope(self) -> tuple[Raw, Raw] | None:
        """The schema and the payload, if this is Kafka Connect's envelope."""
        fields = self._fields
        return (fields["schema"], fields["payload"]) if "schema" in fields and "payload" in fields else None

    def seems_a_change_event(self) -> bool:
        return "op" in self._fields and "source" in self._fields and "after" in self._fields

    def has(self, path: str) -> bool:
        """Whether the field is there, even as null."""
        return self._find(path) is not _ABSENT

    def is_set(self, path: str) -> bool:
        return self._find(path) not in (_ABSENT, Raw(b'""'))

    def text(self, path: str, strict: bool = True) -> str | None:
        """A value of another kind is an error if `strict` is set, and else no text."""
        raw = self._find(path)
        if not strict and memoryview(raw)[0] != ord('"'):
            return None
        value: str | None = _decode(raw, str | None, f"the field {path!r}")
        return value

    def name(self, path: str) -> str | None:
        """An id or a label. Numbers and booleans are read as they are spelled."""
        return name_in(self._find(path), path)

    def users(self) -> list[str]:
        """A name or a list of names. A `user` of another kind is an error only if the layout names the field."""
        path = self._layout.user
        if path is None and not self._layout.is_standard:
            return []
        try:
            value = _decode(self._find(path or "user"), _USERS, f"the field {path!r}")
        except InputError:
            if path is not None:
                raise
            return []
        if value is None:
            return []
        return [str(name) for name in value] if isinstance(value, list) else [str(value)]

    def content(self, key_columns: Iterable[str] = ()) -> tuple[dict[str, Any] | None, bool]:
        """The features together with the parts of a mail, and whether it is only the latter."""
        features = self._features()
        layout = self._layout
        has_parts = not layout.top_mail_names.isdisjoint(self._fields)
        parts = self._mail_parts(beside_features=features is not None) if has_parts else {}
        if features is None:
            return parts or None, True
        if (
            not layout.is_standard or layout.user
        ):  # In the standard shapes, none of these lies among the features.
            self._discard(features, [layout.id, layout.label, layout.user, VERDICT_FIELD, *key_columns])
        if parts.keys() <= {"from"}:  # Without any words, it is hardly a mail's sender.
            return features, False
        sources = {"subject": [layout.subject], "text": layout.text}
        for name in parts:
            self._discard(features, list(sources.get(name, [name])))
            if name in features:
                features[f"features.{name}"] = features.pop(name)
        return features | parts, False

    def _features(self) -> dict[str, Any] | None:
        layout = self._layout
        if layout.text != STANDARD.text and layout.features == STANDARD.features:
            return None
        raw = self.data if layout.features == WHOLE_RECORD else self._find(layout.features)
        if len(raw) > MAX_FEATURES_BYTES:
            raise InputError(f"the features take more than {MAX_FEATURES_BYTES:,} bytes", "limit")
        features: dict[str, Any] | None = _decode(raw, dict[str, Any] | None, "the features")
        return features

    def _mail_parts(self, beside_features: bool) -> dict[str, str]:
        """Those of subject, from, text and html that are there.

        A field that no option names may hold anything, unless the record is a mail in the standard shape.
        """
        layout = self._layout
        strict = layout.is_standard and not beside_features
        strict_text = not beside_features or layout.text != STANDARD.text
        texts = [text for path in layout.text if (text := self.text(path, strict_text)) is not None]
        parts = {
            "subject": self.text(layout.subject, strict or layout.subject != STANDARD.subject),
            "from": self.text("from", strict),
            "text": "\n".join(texts) if texts else None,
            "html": self.text("html", strict),
        }
        return {name: part for name, part in parts.items() if part is not None}

    def _discard(self, features: dict[str, Any], paths: list[str | None]) -> None:
        """Take out of the features the fields that lie among them, but have another purpose."""
        place = self._layout.features
        prefix = "" if place == WHOLE_RECORD else f"{place}."
        for path in paths:
            if path is not None and path.startswith(prefix):
                _remove(features, path.removeprefix(prefix))

    def _find(self, path: str) -> Raw:
        if path in self._fields or "." not in path:
            return self._fields.get(path, _ABSENT)
        first, *rest = path.split(".")
        raw = self._fields.get(first, _ABSENT)
        for name in rest:
            raw = pick(raw, (name,)).get(name, _ABSENT)
        return raw


def pick(data: bytes | Raw, names: tuple[str, ...]) -> dict[str, Raw]:
    """Those of these fields that the object has. Null has none."""
    picked = _decode(data, _picker(names), "the record")
    values = msgspec.structs.astuple(picked) if picked else ()
    return {name: raw for name, raw in zip(names, values, strict=False) if raw is not _ABSENT}


def columns_of(row: bytes) -> dict[str, Raw]:
    if row.count(b'":') > MAX_COLUMNS:
        raise InputError(f"the row has more than {MAX_COLUMNS:,} fields", "limit")
    columns: dict[str, Raw] = _decode(row, dict[str, Raw], "the row")
    return columns


def name_in(raw: Raw, path: str) -> str | None:
    value = _decode(raw, str | int | float | bool | None, f"the field {path!r}")
    return value if value is None or isinstance(value, str) else bytes(raw).decode()


@cache
def _picker(names: tuple[str, ...]) -> Any:
    rename = {f"f{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Picked", [(field, Raw, _ABSENT) for field in rename], rename=rename) | None


def _decode(data: bytes | Raw, expected: Any, what: str) -> Any:
    try:
        return _decoder(expected).decode(data)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} cannot be used: {error}", "bad-record") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = " (NaN and Infinity are not JSON)" if _has_non_finite(bytes(data)) else ""
        raise InputError(f"{what} is not valid JSON: {error}{hint}", "bad-json") from None
    except RecursionError:
        raise InputError(f"{what} is nested too deeply", "limit") from None


@cache
def _decoder(expected: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(expected)


def _has_non_finite(data: bytes) -> bool:
    return b"NaN" in data or b"Infinity" in data


def _remove(record: Any, path: str) -> None:
    if isinstance(record, dict) and record.pop(path, _ABSENT) is _ABSENT and "." in path:
        first, _, rest = path.partition(".")
        _remove(record.get(first), rest)
