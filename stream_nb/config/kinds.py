"""The kinds of value that an option takes. Each reads typed text, a TOML value and a Python object alike."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from stream_nb.errors import SettingsError
from stream_nb.text import utc

COLLECTIONS = (list, tuple, set, frozenset)

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_557_600}
_STARTS = ("now", "earliest")
_YES = ("1", "true", "t", "yes", "y", "on")
_NO = ("0", "false", "f", "no", "n", "off", "")


@dataclass(frozen=True)
class Kind:
    placeholder: str
    """What stands for the value in --help."""
    read: Callable[[Any], Any]
    """Returns the typed value, or raises SettingsError."""
    choices: tuple[str, ...] = ()
    limits: str = ""


def one_text(value: Any) -> str:
    """A single value, as it would be typed. A list of one item stands for that item."""
    if isinstance(value, COLLECTIONS) and len(value) == 1:
        [value] = value
    if isinstance(value, COLLECTIONS):
        raise SettingsError("it takes one value, not a list")
    if isinstance(value, Mapping):
        raise SettingsError("it takes one value, not a mapping")
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def _comma_list(value: Any) -> str:
    """
    >>> _comma_list(["ham", "spam"]), _comma_list({"ham": 9, "news": 2}), _comma_list(9)
    ('ham,spam', 'ham=9,news=2', '9')
    """
    if isinstance(value, Mapping):
        return ",".join(f"{key}={one_text(item)}" for key, item in value.items())
    if isinstance(value, COLLECTIONS):
        return ",".join(one_text(item) for item in value)
    return one_text(value)


def _flag(value: Any) -> bool:
    if isinstance(value, int):
        return bool(value)
    word = one_text(value).strip().lower()
    if word not in _YES + _NO:
        raise SettingsError(f"{value!r} is neither true nor false")
    return word in _YES


def _number(value: Any) -> float:
    text = one_text(value)
    try:
        return float(text)
    except ValueError:
        raise SettingsError(f"{text!r} is not a valid float") from None


def _seconds(value: Any) -> float:
    """
    >>> _seconds("1.5h"), _seconds(0), _seconds(timedelta(minutes=2))
    (5400.0, 0.0, 120.0)
    """
    text = f"{value.total_seconds():f}" if isinstance(value, timedelta) else one_text(value)
    found = re.fullmatch(r"(\d{1,12}(?:\.\d*)?|\.\d+) ?([a-z]*)", text.strip())
    if not found or found[2] not in _SECONDS:
        raise SettingsError(f"{text!r} is not a duration such as 500ms, 30s, 5m, 12h, 7d, 2w or 1y")
    return float(found[1]) * _SECONDS[found[2]]


def _moment(value: Any) -> float:
    """Unix seconds, from a time in ISO 8601 or from how long ago it was. A time without a zone is in UTC.

    >>> _moment("1970-01-02"), _moment("1970-01-02 01:00 +01:00"), _moment("1970-01-02 00:00 UTC")
    (86400.0, 86400.0, 86400.0)
    """
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else one_text(value).strip()
    ago = text.removesuffix("ago").strip()
    if ago[-1:].isalpha():  # A bare number may be meant as a date, such as 20250301.
        with suppress(SettingsError):
            return max(0.0, time.time() - _seconds(ago))
    if not re.fullmatch(r"\d{9,}(\.\d*)?", text):  # A Unix time could be misread as a date and an hour.
        with suppress(ValueError):
            moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "", text.upper()))
            return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    raise SettingsError(f"{text!r} is no duration such as 2h, and no time such as 2025-03-01T09:30:00Z")


def _start(value: Any) -> str | float:
    word = one_text(value).strip().lower()
    if word in _STARTS:
        return word
    try:
        moment = _moment(value)
    except SettingsError as error:
        raise SettingsError(f"it takes now, earliest or a time; {error}") from None
    if moment > time.time():
        raise SettingsError(f"{utc(moment)} is in the future; it is now {utc(time.time())}")
    return moment


def _file(value: Any) -> Path:
    path = Path(one_text(value))
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it may not look
        raise SettingsError(f"{str(path)!r} is a directory")
    return path


def _readable_file(value: Any) -> Path:
    path = _file(value)
    if not os.access(path, os.R_OK):
        raise SettingsError(f"{str(path)!r} does not exist, or is not readable")
    return path


def _file_or_mapping(value: Any) -> Path | Mapping[str, Any]:
    return value if isinstance(value, Mapping) else _file(value)


def _directory(value: Any) -> Path:
    path = Path(one_text(value))
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where it may not look
        raise SettingsError(f"{str(path)!r} is a file")
    return path


def _setting(value: Any) -> tuple[str, Any]:
    """KEY=VALUE, or an item of a mapping. A text is read as JSON if it is JSON. It may be a secret."""
    if isinstance(value, tuple) and len(value) == 2:
        key, setting = value
    else:
        key, equals, setting = one_text(value).partition("=")
        if not equals:
            raise SettingsError("it takes KEY=VALUE")
    if isinstance(setting, str | os.PathLike):
        setting = one_text(setting).strip()
        with suppress(ValueError):
            setting = json.loads(setting)
    return str(key).strip(), setting


def _header_name(value: Any) -> str:
    from stream_nb.mail.ignored import header_patterns

    return header_patterns(one_text(value))[0]


def integer(least: int | None = None, most: int | None = None) -> Kind:
    """`most` needs `least`."""
    limits = "" if least is None else f"x>={least}" if most is None else f"{least}<=x<={most}"

    def read(value: Any) -> int:
        text = one_text(value)
        try:
            number = int(text)
        except ValueError:
            raise SettingsError(f"{text!r} is not a valid integer") from None
        if (least is not None and number < least) or (most is not None and number > most):
            raise SettingsError(f"{number} is not in the range {limits}")
        return number

    return Kind("INTEGER", read, limits=limits)


def one_of(*choices: str) -> Kind:
    """Capitals do not matter."""
    by_lower_case = {choice.lower(): choice for choice in choices}

    def read(value: Any) -> str:
        text = one_text(value)
        if text.lower() not in by_lower_case:
            raise SettingsError(f"{text!r} is not one of {', '.join(by_lower_case)}")
        return by_lower_case[text.lower()]

    return Kind(f"[{'|'.join(by_lower_case)}]", read, choices=tuple(by_lower_case))


TEXT = Kind("TEXT", one_text)
COMMA_LIST = Kind("A,B,...", _comma_list)
FLAG = Kind("", _flag)
NUMBER = Kind("FLOAT", _number)
DURATION = Kind("DURATION", _seconds)
MOMENT = Kind("WHEN", _moment)
START = Kind("[now|earliest|TIME]", _start, choices=_STARTS)
READABLE_FILE = Kind("FILE", _readable_file)
FILE_OR_MAPPING = Kind("FILE", _file_or_mapping)
DIRECTORY = Kind("DIRECTORY", _directory)
HEADER_NAME = Kind("NAME", _header_name)
SETTING = Kind("KEY=VALUE", _setting)
