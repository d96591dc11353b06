"""Lets every option of every command come from the environment or a TOML file. The command line wins."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from stream_nb.cli.kind_type import KindType
from stream_nb.config.kinds import one_text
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


def add_shared_options(command: click.Command, shared: Sequence[click.Option]) -> None:
    """Adds them to `command` and to its subcommands."""
    command.params.extend(shared)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_shared_options(subcommand, shared)


def _options(command: click.Command) -> dict[str, click.Option]:
    """A command's options by their key, but for those that only the command line takes."""
    return {
        max(option.opts, key=len).lstrip("-"): option
        for option in command.params
        if isinstance(option, click.Option) and option.name not in ("config", "version")
    }


def _set_defaults(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Runs before the other options are read, whether or not there is a file."""
    if ctx.resilient_parsing:
        return
    typed = ctx.get_parameter_source("config") is click.core.ParameterSource.COMMANDLINE
    if path is not None and (typed or "config" not in ctx.meta):
        ctx.meta["config"] = _checked_file(path, ctx.find_root())
    scope = ctx.command_path.split()[1:]
    ctx.default_map = {}
    for key, option in _options(ctx.command).items():
        value = look_up(key, scope, ctx.meta.get("config", {}), option.multiple)
        if value is not None:
            ctx.default_map[option.name] = _as_typed(value, option, ctx)


def _as_typed(value: Any, option: click.Option, ctx: click.Context) -> Any:
    """click's own types are given text, as from the command line, so that both get the same checks."""
    try:
        if option.multiple:
            return [one_text(item) for item in (value if isinstance(value, list) else [value])]
        return value if isinstance(option.type, KindType) else one_text(value)
    except SettingsError as error:
        raise click.BadParameter(str(error), ctx, option) from None


def _checked_file(path: Path, root: click.Context) -> Table:
    try:
        table = read_file(path)
        with explained(path):
            _check_sections(table, root.command, root, scope=[])
    except SettingsError as error:
        raise click.UsageError(str(error)) from None
    return table


def _check_sections(table: Table, command: click.Command, ctx: click.Context, scope: Sequence[str]) -> None:
    """A section may hold the options of its command, and of the commands below that."""
    subcommands = dict(_subcommands(command, ctx))
    check_keys(section_of(table, scope), set(_keys_below(command, ctx)), subcommands, scope)
    for name, subcommand in subcommands.items():
        _check_sections(table, subcommand, ctx, [*scope, name])


def _subcommands(command: click.Command, ctx: click.Context) -> Iterator[tuple[str, click.Command]]:
    if isinstance(command, click.Group):
        for name in command.list_commands(ctx):
            if subcommand := command.get_command(ctx, name):
                yield name, subcommand


def _keys_below(command: click.Command, ctx: click.Context) -> Iterator[str]:
    yield from _options(command)
    for _, subcommand in _subcommands(command, ctx):
        yield from _keys_below(subcommand, ctx)


CONFIG_OPTION = click.Option(
    ["--config"],
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar=FILE_VARIABLE,
    is_eager=True,
    expose_value=False,
    callback=_set_defaults,
    help="A TOML file of options.",
)
