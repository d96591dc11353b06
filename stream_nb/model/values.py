"""Checks a feature's value and gives it the form that a likelihood works on: number, category or bag.

The messages continue the sentence "feature NAME ...", and never quote the value.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import xxhash

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_COUNT, MAX_MAGNITUDE, MAX_TEXT_LENGTH, MAX_TOKENS

Bag = Mapping[str, float]
"""Tokens with their counts."""

NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"})
"""In lower case: what stands for a missing value among numbers or dates."""

_KEPT_LENGTH = 100
"""A longer category or token is kept as its start and a hash, so that each takes bounded memory."""
_FROM_NUMPY = (np.generic, np.ndarray)
_CJK = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+|[$£€¥%!?]")
"""Chinese and Japanese have no spaces, so each of their characters is a word."""


def plain(value: object) -> object:
    """A numpy scalar or array as Python's own kind of value, and anything else as it is."""
    return value.tolist() if isinstance(value, _FROM_NUMPY) else value


def is_number(value: object) -> bool:
    """To Python a bool is a number, but as a feature it is a category."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: object) -> float:
    if isinstance(value, float):
        if abs(value) <= MAX_MAGNITUDE:
            return value if type(value) is float else float(value)  # numpy's float is a subclass
        if not math.isfinite(value):
            raise InputError("is NaN or infinite; leave it out or use null for a missing value")
        raise InputError(f"is beyond ±{MAX_MAGNITUDE:g}", "limit")
    if isinstance(value, int):
        if -(2**63) <= value < 2**64:
            return float(value)
        raise InputError("is an integer of more than 64 bits; give it as a string", "limit")
    if isinstance(value, str):
        raise InputError("is text where the model has a number; if it is a category, say so in the schema")
    raise InputError(f"is a {type(value).__name__} where the model has a number")


def as_text(value: str) -> str:
    if len(value) > MAX_TEXT_LENGTH:
        raise InputError(f"is longer than {MAX_TEXT_LENGTH:,} characters", "limit")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InputError("is not valid Unicode") from None
    return str.__str__(value)  # a subclass, such as numpy's, could not be saved


def as_category(value: object) -> str:
    """One spelling for a category, whether it came from CSV or from JSON.

    >>> [as_category(value) for value in (3, 3.0, "3", True)]
    ['3', '3', '3', 'true']
    """
    if isinstance(value, str):
        return _shortened(as_text(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        number = as_number(value)
        return str(int(value)) if number.is_integer() else repr(number)
    raise InputError(f"is a {type(value).__name__} where the model has a category")


def words_of(text: str) -> list[str]:
    words: list[str] = _WORD.findall(as_text(text).casefold())
    return words if len(text) <= _KEPT_LENGTH else list(map(_shortened, words))


def as_bag(value: object) -> Bag:
    """The tokens of free text, of a list, or of a mapping from token to count.

    >>> dict(as_bag("Free, free entry!"))
    {'free': 2, 'entry': 1, '!': 1}
    """
    if isinstance(value, str):
        return Counter(words_of(value))
    if not isinstance(value, list | tuple | Mapping):
        return {as_category(value): 1}
    if len(value) > MAX_TOKENS:
        raise InputError(f"has more than {MAX_TOKENS:,} tokens", "limit")
    if not isinstance(value, Mapping):
        return Counter(map(as_category, value))
    return {as_category(token): as_count(count) for token, count in value.items()}


def as_count(value: object) -> float:
    count = as_number(value)
    if count < 0:
        raise InputError("is negative where the model has a count")
    if count > MAX_COUNT:
        raise InputError(f"is a count above {MAX_COUNT:g}", "limit")
    return count


def _shortened(text: str) -> str:
    if len(text) <= _KEPT_LENGTH:
        return text
    return f"{text[:_KEPT_LENGTH]}…{xxhash.xxh3_64_hexdigest(text.encode())}"
