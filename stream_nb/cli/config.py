"""Gives every option its form in the environment and in a TOML file.

The command line wins over the environment, and that over the file. In both, a setting for one command
(STREAM_NB_MONITOR_PORT, or `port` under `[monitor]`) wins over a setting for all.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from stream_nb.errors import SettingsError

Table = Mapping[str, Any]


def make_configurable(command: click.Command, path: tuple[str, ...], shared: Sequence[click.Option]) -> None:
    """Name the environment variables of `command` and its subcommands, and add the `shared` options."""
    for key, option in _options(command).items():
        own = [option.envvar] if isinstance(option.envvar, str) else list(option.envvar or ())
        scopes = (path[:depth] for depth in range(len(path), -1, -1))
        names = ("_".join(("stream_nb", *scope, key)).upper().replace("-", "_") for scope in scopes)
        option.envvar = list(dict.fromkeys([*names, *own]))
    command.params.extend(shared)
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            make_configurable(subcommand, (*path, name), shared)


def _options(command: click.Command) -> dict[str, click.Option]:
    """A command's options by their key, which is the long name without its dashes."""
    return {
        max(option.opts, key=len).lstrip("-"): option
        for option in command.params
        if isinstance(option, click.Option) and option is not CONFIG_OPTION
    }


def _apply_file(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    typed = ctx.get_parameter_source("config") is click.core.ParameterSource.COMMANDLINE
    if path is not None and (typed or "config" not in ctx.meta) and not ctx.resilient_parsing:
        ctx.meta["config"] = _read(path, ctx.find_root())
    settings = _settings_for(ctx, ctx.meta.get("config", {}))
    ctx.default_map = {
        option.name: _as_typed(settings[key], option)
        for key, option in _options(ctx.command).items()
        if key in settings and option.name
    }


def _read(path: Path, root: click.Context) -> Table:
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_keys(table, root.command, root)
    except UnicodeDecodeError:
        raise click.UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, SettingsError, RecursionError) as error:
        raise click.UsageError(f"{path}: {error}") from None
    return table


def _key(written: str) -> str:
    return written.strip().lower().replace("_", "-")


def _subcommands(command: click.Command, ctx: click.Context) -> Iterator[tuple[str, click.Command]]:
    if isinstance(command, click.Group):
        for name in command.list_commands(ctx):
            if subcommand := command.get_command(ctx, name):
                yield name, subcommand


def _keys_below(command: click.Command, ctx: click.Context) -> Iterator[str]:
    yield from _options(command)
    for _, subcommand in _subcommands(command, ctx):
        yield from _keys_below(subcommand, ctx)


def _check_keys(table: Table, command: click.Command, ctx: click.Context, section: str = "") -> None:
    """Refuse a key that is no option of `command` or of a command below it: it would do nothing."""
    subcommands, keys = dict(_subcommands(command, ctx)), set(_keys_below(command, ctx))
    for written, value in table.items():
        key = _key(written)
        if key in subcommands and isinstance(value, dict):
            _check_keys(value, subcommands[key], ctx, f"{section}{key}.")
        elif key in keys and isinstance(value, dict):
            raise SettingsError(f"{section + written!r} takes a value or a list, not a table")
        elif key not in keys:
            from difflib import get_close_matches

            hint = "".join(
                f"; did you mean {near}?" for near in get_close_matches(key, [*keys, *subcommands], 1)
            )
            raise SettingsError(f"there is no setting {section + written!r}{hint}")


def _settings_for(ctx: click.Context, table: Table) -> dict[str, Any]:
    """The file's top-level settings, overlaid with those of each section on the way to this command."""
    settings: dict[str, Any] = {}
    for name in [*ctx.command_path.split()[1:], None]:
        table = {_key(written): value for written, value in table.items()}
        settings |= {key: value for key, value in table.items() if not isinstance(value, dict)}
        section = table.get(name) if name else None
        table = section if isinstance(section, dict) else {}
    return settings


def _as_typed(value: Any, option: click.Option) -> str | list[str]:
    """A TOML value as it would be typed on the command line, so that both get the same checks."""
    values = value if isinstance(value, list) else [value]
    words = [str(item).lower() if isinstance(item, bool) else str(item) for item in values]
    return words if option.multiple or option.nargs > 1 else ",".join(words)


CONFIG_OPTION = click.Option(
    ["--config"],
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="STREAM_NB_CONFIG",
    is_eager=True,
    expose_value=False,
    callback=_apply_file,
    help="A TOML file of options.",
)
