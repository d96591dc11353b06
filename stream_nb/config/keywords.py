"""Builds a group of options from a program's keywords, with the environment and a file behind them."""

import logging
import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from stream_nb.config.commands import COMMANDS
from stream_nb.config.groups import RunOptions
from stream_nb.config.kinds import COLLECTIONS, READABLE_FILE
from stream_nb.config.option import Option, key_of, options_of
from stream_nb.config.sources import (
    FILE_VARIABLE,
    Table,
    check_keys,
    explained,
    look_up,
    read_file,
    section_of,
)
from stream_nb.errors import SettingsError

log = logging.getLogger(__name__)

Group = TypeVar("Group")

_MISSPELLED = 0.8  # how like an option's name a key must be, from 0 to 1, to be taken for a slip


def from_keywords(group: type[Group], command: str, keywords: Mapping[str, Any]) -> Group:
    """`command` names the variables and the section that are meant for this program alone."""
    declared = options_of(group)
    names = {key_of(name): name for name in declared}
    given = {names.get(keyword, keyword.replace("-", "_")): value for keyword, value in keywords.items()}
    table = _settings_file(given.pop("config", None))
    for keyword in given:
        if keyword not in declared:
            raise SettingsError(f"there is no option {keyword!r}")
    values = {}
    for name, option in declared.items():
        key = key_of(name)
        value = given.get(name)
        if _is_unset(value, option):
            value = look_up(key, [command], table, option.repeatable)
        if value is not None:
            with explained(f"invalid value for {name} (--{key})"):
                values[name] = option.read(value)
        elif option.required:
            raise SettingsError(f"the option {name} (--{key}) is missing")
    return group(**values)


def _is_unset(value: Any, option: Option) -> bool:
    is_empty = isinstance(value, (*COLLECTIONS, Mapping)) and not value
    return value is None or (option.repeatable and is_empty)


def _settings_file(given: Any) -> Table:
    named = given or os.environ.get(FILE_VARIABLE)
    if not named:
        return {}
    with explained("invalid value for config (--config)"):
        path = READABLE_FILE.read(named)
    table = read_file(path)
    with explained(path):
        _check_file(table, path)
    return table


def _check_file(table: Table, path: Path) -> None:
    """Only the commands know all of their options. Here, a key at the top may be one of those, or a mistake."""
    keys = [*map(key_of, options_of(RunOptions)), "log-level", "log-format"]
    others = [key for key, value in table.items() if not isinstance(value, dict) and _may_be_other(key, keys)]
    check_keys(table, [*keys, *others], COMMANDS, scope=[])
    check_keys(section_of(table, ["run"]), keys, sections=[], scope=["run"])
    if others:
        log.warning(
            "%s: the stage has no setting %s. A setting for another command can go in that command's section",
            path,
            ", ".join(others),
        )


def _may_be_other(key: str, keys: Collection[str]) -> bool:
    """`windw` is a slip for `window`. But `label` and `password-file`, which are parts of names, are options."""
    if key in keys:
        return False
    return all(key in near for near in get_close_matches(key, keys, 1, _MISSPELLED))
