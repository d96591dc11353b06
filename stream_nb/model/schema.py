"""A schema names the likelihood of some features, or ignores them. The preset chooses for the rest."""

import itertools
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stream_nb.errors import SettingsError
from stream_nb.model.limits import MAX_MAGNITUDE
from stream_nb.model.times import Order
from stream_nb.model.values import plain

Rule = str | tuple[float, ...]
"""A likelihood's name, a kind of time, "text", "ignore", or the edges of bins."""

OTHERS = "*"
"""The name that stands for every feature without a rule of its own."""
IGNORE = "ignore"
TOKEN_RULES = ("multinomial", "bernoulli", "complement")
TEXT = "text"
"""A string as the preset takes any other, even if it is a date."""
DATE_ORDERS: dict[str, Order] = {"time-day-first": "day", "time-month-first": "month"}
EPOCH_UNITS = {
    "time-days": 1 / 86_400,
    "time-seconds": 1,
    "time-milliseconds": 10**3,
    "time-microseconds": 10**6,
    "time-nanoseconds": 10**9,
}
"""The rules for a count since 1970, each with its units in a second."""
TIME_RULES = ("time", *DATE_ORDERS, *EPOCH_UNITS)
RULES = ("gaussian", "lognormal", "poisson", "binned", "categorical", *TOKEN_RULES, TEXT, *TIME_RULES, IGNORE)


def read_schema(source: Mapping[str, Any] | str | os.PathLike[str]) -> dict[str, Rule]:
    """Check a mapping, or the TOML file at a path. Nested names are joined with dots, as features are.

    >>> read_schema({"id": "ignore", "user": {"age": [18, 65]}})
    {'id': 'ignore', 'user.age': (18.0, 65.0)}
    """
    if isinstance(source, str | os.PathLike):
        try:
            source = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot read the schema {source}: {error}") from None
    if not isinstance(source, Mapping):
        raise SettingsError("a schema is a mapping from feature to likelihood, or the path of a TOML file")
    return dict(sorted(_rules(source, ""), key=lambda item: item[0]))


def _rules(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Rule]]:
    for key, given in table.items():
        name, rule = f"{prefix}{key}", plain(given)
        if isinstance(rule, Mapping):
            yield from _rules(rule, f"{name}.")
        elif isinstance(rule, list | tuple):
            yield name, _edges(name, list(map(plain, rule)))
        elif isinstance(rule, str) and rule.strip().lower() in RULES:
            yield name, rule.strip().lower()
        else:
            choices = ", ".join(RULES)
            raise SettingsError(f"the schema gives {name!r} {rule!r}; use {choices}, or a list of bin edges")


def _edges(name: str, edges: list[Any]) -> tuple[float, ...]:
    numbers = all(isinstance(edge, int | float) and abs(edge) <= MAX_MAGNITUDE for edge in edges)
    if not (edges and numbers and all(a < b for a, b in itertools.pairwise(edges))):
        raise SettingsError(f"the bin edges of {name!r} in the schema must be rising numbers")
    return tuple(map(float, edges))
