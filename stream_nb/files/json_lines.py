"""JSON Lines: flat or nested records, or records as the stage's input topic takes them."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from stream_nb.classifier.examples import MAIL_FIELDS
from stream_nb.classifier.message import Message
from stream_nb.errors import InputError, StreamNBError
from stream_nb.files.columns import Names, TableOptions, listing, require_column
from stream_nb.files.parts import Item, Known, Unusable
from stream_nb.model.schema import OTHERS
from stream_nb.model.values import as_category, is_number

# The records of the input topic: a mail, or features with or without one.
_MAIL_RECORD = {"id", "label", *MAIL_FIELDS}
_WRAPPED_RECORD = {"id", "label", "by", "features"}
_REMEMBERED_NAMES = 4096
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")

log = logging.getLogger(__name__)


def read_json_lines(lines: Iterable[str], name: str, options: TableOptions, known: Known) -> Iterator[Item]:
    names = Names([*known, *filter(None, (options.target, options.id))])
    spelled = lru_cache(_REMEMBERED_NAMES)(lambda key: names.find(key) or key)
    wrapper = _Wrapper(name, options, known)
    keys: dict[str, None] = {}
    unseen = {path for path in (options.target, options.id) if path}
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        origin = f"{name}, line {number}"
        if not keys and (line.lstrip().startswith("[") or line.strip() == "{"):
            raise StreamNBError(
                f"{name} is one JSON document, not a record on each line; `jq -c '.[]'` turns an array into lines"
            )
        try:
            record = _decode(line)
            record = {key if spelled(key) in record else spelled(key): value for key, value in record.items()}
            if not keys:
                _warn_of_quoted_numbers(record, options, known, origin)
                keys |= dict.fromkeys(_inner_names(record))
            if len(keys) < _REMEMBERED_NAMES:
                keys |= dict.fromkeys(record)
            if unseen:
                unseen = {path for path in unseen if not _locate(record, path)}
            yield _message(record, wrapper, options, origin)
        except InputError as error:
            yield Unusable(origin, error)
    # Any one record may lack them, so only the end of the file shows a misspelled option.
    for option, wanted in (("--target", options.needs_target and options.target), ("--id", options.id)):
        if wanted and wanted in unseen and keys:
            require_column(option, wanted, list(keys), name)


def _decode(line: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except msgspec.DecodeError as error:
        hint = "; write a missing number as null" if "NaN" in line or "Infinity" in line else ""
        raise InputError(f"not a JSON object: {error}{hint}", "bad-json") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply", "limit") from None


def _warn_of_quoted_numbers(record: dict[str, Any], options: TableOptions, known: Known, origin: str) -> None:
    """JSON has types, so "1.5" stays text, as on the stage. That is seldom what its writer meant."""
    meant = {"id", options.id, options.target, *options.text, *known}
    if isinstance(features := record.get("features"), dict):
        record = {key: value for key, value in record.items() if key not in _MAIL_RECORD} | features
    quoted = [key for key, value in record.items() if isinstance(value, str) and _DECIMAL.fullmatch(value)]
    if OTHERS not in known and (quoted := [key for key in quoted if key not in meant]):
        log.warning("%s: a number in quotes is learned as text, not as a number: %s", origin, listing(quoted))


class _Wrapper:
    """Tells a record of the input topic from a flat one that happens to have an object called `features`."""

    def __init__(self, name: str, options: TableOptions, known: Known) -> None:
        self._name, self._options, self._known = name, options, known
        inner = (each.removeprefix("features.") for each in known if each.startswith("features."))
        self._is_learned = any(each.partition(".")[0] not in MAIL_FIELDS for each in inner)
        """The first release read `features` beside a mail as a nested object. A model that it taught goes on so."""
        self._has_warned = False

    def wraps(self, record: dict[str, Any]) -> bool:
        if record.keys() <= _WRAPPED_RECORD:
            return True
        if self._is_learned:
            return False
        if not (others := record.keys() - _WRAPPED_RECORD - MAIL_FIELDS.keys()):
            return True
        is_meant = "label" in record or not self._known.keys().isdisjoint(record.get("features", ()))
        if self._options.target or not is_meant:
            return False
        if not self._has_warned:
            log.warning("%s: as on the stage, these are no features: %s", self._name, listing(sorted(others)))
            self._has_warned = True
        return True


def _message(record: dict[str, Any], wrapper: _Wrapper, options: TableOptions, origin: str) -> Message:
    is_mail, has_features = record.keys() <= _MAIL_RECORD, isinstance(record.get("features"), dict)
    label, id = _take(record, options.target), _take(record, options.id)
    is_wrapped = has_features and wrapper.wraps(record)
    if is_wrapped or is_mail:
        label = label if options.target else _take(record, "label")
        id = id if options.id else _take(record, "id")
    features = _unwrapped(record) if is_wrapped else record
    for column in options.text:
        if path := _locate(features, Names(features).find(column) or column):
            fields, key = path[-1]
            fields[key] = as_category(fields[key]) if is_number(fields[key]) else fields[key]
    return Message(features, id, label, origin)


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """The features and the parts of a mail beside them, as the stage joins them."""
    parts = {name: record[name] for name in MAIL_FIELDS if record.get(name) is not None}
    if parts.keys() == {"from"}:  # Without any words, it is hardly a mail's sender.
        parts = {}
    features = record.get("features", {}).items()
    return {f"features.{name}" if name in parts else name: value for name, value in features} | parts


def _locate(fields: dict[str, Any], name: str) -> list[tuple[dict[str, Any], str]]:
    """The objects and keys that lead to a field, whose name may have dots. Empty if there is no such field."""
    if name in fields:
        return [(fields, name)]
    first, dot, rest = name.partition(".")
    key = Names(fields).find(first) if dot and first not in fields else first
    if not (dot and key and isinstance(inner := fields[key], dict)):
        return []
    path = _locate(inner, rest if rest in inner else Names(inner).find(rest) or rest)
    return [(fields, key), *path] if path else []


def _take(record: dict[str, Any], name: str | None) -> str | None:
    """Take the label or the id out of a record, with any object that held nothing else."""
    if name and name.startswith(
        "after."
    ):  # A change event has the row twice, and mostly with the same label.
        _remove(_locate(record, "before." + name.removeprefix("after.")))
    if not name or not (path := _locate(record, name)):
        return None
    fields, key = path[-1]
    value = fields[key]
    _remove(path)
    return _name(value, name)


def _remove(path: list[tuple[dict[str, Any], str]]) -> None:
    for fields, key in reversed(path):
        del fields[key]
        if fields:
            break


def _inner_names(record: dict[str, Any]) -> Iterator[str]:
    for key, value in record.items():
        yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]


def _name(value: object, field: str) -> str | None:
    """A label or an id as the stage reads it: `1` and `true` are "1" and "true"."""
    if isinstance(value, dict | list):
        raise InputError(f"{field} must be a text, a number or a boolean", "bad-label")
    if isinstance(value, str):
        return value.strip() or None
    return None if value is None else msgspec.json.encode(value).decode()
