"""Writes the generated part of docs/commands.md from the commands themselves: python -m tests.support.reference"""

import inspect
import re
from collections import defaultdict

import click

from stream_nb.cli.main import cli
from tests.support.shared import ROOT

PAGE = ROOT / "docs/commands.md"
MARK = "<!-- The rest is written by `python -m tests.support.reference`. -->\n"
SHARED_BY = 3  # An option of this many commands is described once, for all.


def commands(ctx):
    """The context of every command that runs something, in the order of --help."""
    for name in ctx.command.list_commands(ctx):
        child = click.Context(ctx.command.get_command(ctx, name), ctx, name)
        yield from commands(child) if isinstance(child.command, click.Group) else [child]


def options(ctx):
    records = (param.get_help_record(ctx) for param in ctx.command.params if isinstance(param, click.Option))
    return [record for record in records if record]


def text(words):
    return re.sub(r"(?<![`\w-])(--[a-z-]+|STREAM_NB_\w+)", r"`\1`", " ".join(words.split()))


def table(records):
    rows = (
        " | ".join(cell.replace("|", r"\|") for cell in (f"`{usage}`", text(help))) for usage, help in records
    )
    return (
        ["| Option | Meaning |\n| --- | --- |\n" + "\n".join(f"| {row} |" for row in rows)] if records else []
    )


def section(ctx, shared):
    usage = " ".join([ctx.command_path, *ctx.command.collect_usage_pieces(ctx)])
    blocks = [f"### {name_of(ctx)}", f"`{usage}`"]
    for paragraph in inspect.cleandoc(ctx.command.help or "").split("\n\n"):
        example = paragraph.startswith("\b")
        blocks.append(f"```text\n{inspect.cleandoc(paragraph[1:])}\n```" if example else text(paragraph))
    return blocks + table([record for record in options(ctx) if record not in shared])


def name_of(ctx):
    return ctx.command_path.removeprefix("stream-nb ")


def reference():
    contexts = list(commands(click.Context(cli, info_name="stream-nb")))
    users = defaultdict(list)
    for ctx in contexts:
        for record in options(ctx):
            users[record].append(f"`{name_of(ctx)}`")
    shared = {record: tuple(names) for record, names in users.items() if len(names) >= SHARED_BY}
    blocks = [
        "## Commands",
        *(block for ctx in contexts for block in section(ctx, shared)),
        "## Shared options",
    ]
    for names in dict.fromkeys(shared.values()):
        blocks.append("For every command:" if len(names) == len(contexts) else f"For {', '.join(names)}:")
        blocks += table([record for record in shared if shared[record] == names])
    return "\n" + "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + reference())
