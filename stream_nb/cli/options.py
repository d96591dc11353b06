"""Options that several commands share. Each decorator gives the command one value in place of many."""

import codecs
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.kind_type import KindType
from stream_nb.config import kinds
from stream_nb.config.groups import DecisionOptions, ModelOptions, RunOptions
from stream_nb.config.option import key_of, options_of
from stream_nb.errors import InputError

if TYPE_CHECKING:
    from stream_nb.files.source import Source

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


DURATION = KindType(kinds.DURATION)
FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


def bundle(name: str, build: Callable[..., Any], /, **params: Decorator) -> Decorator:
    """A decorator that adds `params`, and hands the command `build(**their values)` as `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call(*args: Any, **values: Any) -> Any:
            own = {key: values.pop(key) for key in params}
            return command(*args, **values, **{name: build(**own)})

        decorated: Command = call
        for param in reversed(params.values()):
            decorated = param(decorated)
        return decorated

    return decorate


def declared_option(group: type[Any], name: str) -> Decorator:
    """The command line's form of one option of a group in `stream_nb.config.groups`."""
    option = options_of(group)[name]
    flag = f"--{key_of(name)}"
    if option.kind is kinds.FLAG:
        return click.option(flag, is_flag=True, help=option.help)
    # To click, even a default of None satisfies a required option.
    default = {} if option.default is None else {"default": option.default}
    return click.option(
        flag,
        name,
        type=KindType(option.kind),
        metavar=option.placeholder,
        multiple=option.repeatable,
        required=option.required,
        show_default=bool(option.default),
        help=f"{option.help}  [{option.kind.limits}]" if option.kind.limits else option.help,
        **default,
    )


def option_group(name: str, group: type[Any], use: Callable[[Any], Any] = lambda built: built) -> Decorator:
    """A decorator that adds all the options of `group`, and hands the command `use(the group)` as `name`."""
    params = {field: declared_option(group, field) for field in options_of(group)}
    return bundle(name, lambda **values: use(group(**values)), **params)


def _text_encoding(ctx: click.Context, param: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"there is no text encoding {name!r}") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _source(
    paths: tuple[str, ...], index: str | None, table: bool, decimal: str | None, **columns: Any
) -> "Source":
    from stream_nb.files.columns import TableOptions
    from stream_nb.files.source import open_source

    mark = {"point": ".", "comma": ",", None: None}[decimal]
    return open_source(paths, index, TableOptions(decimal=mark, **columns), table)


def _optional_source(paths: tuple[str, ...], index: str | None, **rest: Any) -> "Source | None":
    return _source(paths, index, **rest) if paths or index else None


def _unlabelled_source(paths: tuple[str, ...], index: str | None, **rest: Any) -> "Source":
    piped = not (paths or index or sys.stdin.isatty())
    return _source(("-",) if piped else paths, index, needs_target=False, **rest)


_SOURCE_PARAMS = {
    "paths": click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="[LABEL=]PATH..."),
    "index": click.option("--index", metavar="FILE", help="Read the mails that FILE lists as LABEL PATH."),
    "target": click.option("--target", metavar="COLUMN", help="The table's column of labels."),
    "id": click.option("--id", metavar="COLUMN", help="The table's column of ids. It is no feature."),
    "text": click.option(
        "--text",
        metavar="COLUMN",
        multiple=True,
        help="Read this column as text, even its numbers. Repeatable.",
    ),
    "decimal": click.option(
        "--decimal", type=click.Choice(["point", "comma"]), help="The table's decimal mark, if it is unclear."
    ),
    "header": click.option(
        "--header/--no-header",
        default=None,
        help="Whether the table has a header, if it is unclear. Without one: column1, column2 and so on.",
    ),
    "table": click.option("--table", is_flag=True, help="PATH is a table, though its name does not say so."),
    "encoding": click.option(
        "--encoding",
        metavar="NAME",
        default="utf-8",
        show_default=True,
        callback=_text_encoding,
        help="The encoding of a table or an index.",
    ),
}
source_options = bundle("source", _source, **_SOURCE_PARAMS)
optional_source_options = bundle("source", _optional_source, **_SOURCE_PARAMS)
"""For a command that has messages of its own: `source` is None unless one is named."""
unlabelled_source_options = bundle("source", _unlabelled_source, **_SOURCE_PARAMS)
"""For a command that needs no labels: a table may lack --target's column, and a pipe needs no `-`."""

model_options = option_group("model_options", ModelOptions, ModelOptions.model_settings)
decision_options = option_group("decision", DecisionOptions, DecisionOptions.decision)
explain_option = declared_option(RunOptions, "explain")
ignore_header_option = declared_option(RunOptions, "ignore_header")


def user_name(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    from stream_nb.model.people import names

    try:
        return names.user_name(name)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def for_user_option(help: str) -> Decorator:
    return click.option("--for-user", metavar="NAME", callback=user_name, help=help)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
skip_bad_option = click.option(
    "--skip-bad", is_flag=True, help="Name a table's bad rows and go on, as is always done for mail."
)
