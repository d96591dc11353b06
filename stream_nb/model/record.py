"""Reads a record: flattens it, applies the schema and has every value checked. It changes no state."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_nb.errors import InputError
from stream_nb.model.feature_warnings import warn_once
from stream_nb.model.features import Features, encode_features
from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.likelihoods.auto_text import AutoText
from stream_nb.model.likelihoods.categorical import Categorical
from stream_nb.model.likelihoods.choice import AnyLikelihood, choose, make
from stream_nb.model.limits import MAX_FEATURES, MAX_NAME_LENGTH, MAX_NESTING
from stream_nb.model.nanoseconds import warn_of_nanoseconds
from stream_nb.model.python_values import TIMES, builtin
from stream_nb.model.schema import IGNORE, OTHERS, TEXT, TIME_RULES, TOKEN_RULES
from stream_nb.model.settings import Settings
from stream_nb.model.time_features import (
    Parts,
    declared_parts,
    finds_times,
    found_parts,
    keeps_dates,
    part_name,
    wants_part,
)
from stream_nb.model.times import may_be_time
from stream_nb.model.values import as_category, as_text, plain

_NUMBERS = (float, int)
_NUMPY_TIMES = (np.datetime64, np.timedelta64)


class Record:
    """Which features a record has depends on the settings alone, so it reads the same when it is reverted.

    The one exception lasts as long as its feature: see `dates_as_text.py`.

    >>> Record({"user": {"age": 30, "town": None}, "at": [1.5, 2]}, Settings(), {}).values
    {'user.age': 30.0, 'at.0': 1.5, 'at.1': 2.0}
    """

    __slots__ = ("_counts", "_known", "_settings", "mail", "new", "values")

    def __init__(self, x: Features, settings: Settings, known: Mapping[str, AnyLikelihood]) -> None:
        self.values: dict[str, Any] = {}
        """Each value as its likelihood parsed it."""
        self.new: dict[str, AnyLikelihood] = {}
        """Empty likelihoods for the features that the model does not have yet."""
        self.mail: HashedTokens | None = None
        self._settings, self._known = settings, known
        self._counts: dict[str, Any] | None = {} if settings.schema.get(OTHERS) in TOKEN_RULES else None
        """Where the schema makes all other features tokens, their numbers are the counts of one bag."""
        if type(x) is not dict and not isinstance(x, Mapping):
            raise InputError("the features must be a mapping from name to value", "bad-record")
        self._read_mapping(x, "", 1)
        if self._counts is not None:
            self._read_value(OTHERS, self._counts)

    def _read_mapping(self, mapping: Mapping[Any, Any], prefix: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise InputError(f"the record is nested more than {MAX_NESTING} deep", "limit")
        known, values = self._known, self.values
        for key, value in mapping.items():
            name = key if type(key) is str and not prefix else prefix + _name(key)
            simple = type(value) in _NUMBERS or (
                type(value) is str and value != "" and (value.isalpha() or not may_be_time(value))
            )
            if simple and name in known and name not in values and name != OTHERS:
                try:  # the common case, which needs no sorting out
                    values[name] = known[name].parse(value)
                except InputError as error:
                    raise _about(name, error) from None
            else:
                name = _name(name)
                self._read_item(name, self._builtin(name, value), depth)

    def _builtin(self, name: str, value: object) -> object:
        settings = self._settings
        if settings.edition == 1:
            return plain(value)
        if isinstance(value, TIMES) and not finds_times(settings) and settings.rule(name) is None:
            warn_once(name, f'has times, which are categories to {settings.preset}; say "time" in the schema')
        if isinstance(value, _NUMPY_TIMES) and name in self._known:
            warn_of_nanoseconds(name, value, self._known[name])
        try:
            return builtin(value)
        except InputError as error:
            raise _about(name, error) from None

    def _read_item(self, name: str, value: object, depth: int) -> None:
        rule = None if name == OTHERS else self._settings.schema.get(name)
        if value is None or (isinstance(value, str) and not value):
            return
        if rule == IGNORE:
            _check_ignored(value, depth)
        elif isinstance(value, HashedTokens):
            if self.mail is not None:
                raise InputError("a record can hold only one mail", "limit")
            self.mail = value
        elif rule in TOKEN_RULES:
            self._read_value(name, value)
        elif isinstance(value, Mapping):
            self._read_mapping(value, f"{name}.", depth + 1)
        elif isinstance(value, list | tuple) and not all(isinstance(item, str) for item in value):
            self._check_size(len(value))
            self._read_mapping(dict(enumerate(value)), f"{name}.", depth + 1)
        elif self._settings.rule(name) == IGNORE:
            _check_ignored(value, depth)
        elif self._counts is not None and rule is None and isinstance(value, _NUMBERS):
            _check_single(name, self._counts)
            self._counts[name] = value
        elif (parts := self._time_parts(name, value)) is not None:
            for part, category in parts.items():
                if wants_part(self._settings, name, part):
                    self._read_value(part_name(name, part), category, as_string=True)
        else:
            self._read_value(name, value, as_string=self._settings.rule(name) == TEXT)

    def _time_parts(self, name: str, value: object) -> Parts | None:
        """None if the value is not read as a time."""
        rule = self._settings.rule(name)
        if isinstance(rule, str) and rule in TIME_RULES:
            try:
                return declared_parts(name, value, rule)
            except InputError as error:
                raise _about(name, error) from None
        if rule is None and isinstance(value, str) and finds_times(self._settings):
            return None if keeps_dates(self._known.get(name)) else found_parts(name, value)
        return None

    def _read_value(self, name: str, value: object, as_string: bool = False) -> None:
        _check_single(name, self.values)
        likelihood = self._known.get(name)
        if likelihood is None:
            self._check_size(len(self.values) + 1)
            likelihood = self.new[name] = self._new_likelihood(name, value, as_string)
        try:
            self.values[name] = likelihood.parse(value)
        except InputError as error:
            raise _about(name, error) from None

    def _new_likelihood(self, name: str, value: object, as_string: bool) -> AnyLikelihood:
        settings = self._settings
        if not as_string:
            return make(choose(settings, name, value), settings, name)
        kind = AutoText if settings.traits.adaptive_likelihoods else Categorical
        return kind(alpha=settings.alpha, river=settings.traits.follows_river)

    def _check_size(self, features: int) -> None:
        if features > MAX_FEATURES:
            raise InputError(f"the record has more than {MAX_FEATURES:,} features", "limit")


def _about(name: str, error: InputError) -> InputError:
    return InputError(f"feature {name!r} {error}", error.code)


def _check_single(name: str, taken: Mapping[str, Any]) -> None:
    if name in taken:
        raise InputError(f"two of the record's features have the name {name!r}", "bad-record")


def _name(key: object) -> str:
    """river numbers the features of its generators, and names an n-gram by a tuple.

    >>> _name(3), _name(("free", "entry"))
    ('3', 'free entry')
    """
    name = key if isinstance(key, str) else " ".join(map(_part, key if isinstance(key, tuple) else [key]))
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a feature's name is longer than {MAX_NAME_LENGTH:,} characters", "limit")
    try:
        return as_text(name)
    except InputError as error:
        raise InputError(f"a feature's name {error}", "bad-record") from None


def _part(key: object) -> str:
    try:
        return as_category(plain(key))
    except InputError:
        raise InputError(
            "a feature's name must be a string, a number or a tuple of them", "bad-record"
        ) from None


def _check_ignored(value: object, depth: int) -> None:
    """An ignored value still travels with its record, so it has to fit the same encoding."""
    if depth > MAX_NESTING:
        raise InputError(f"the record is nested more than {MAX_NESTING} deep", "limit")
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            _check_ignored(item, depth + 1)
    else:
        encode_features({"": value})
