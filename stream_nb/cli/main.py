"""The `stream-nb` command. It loads one subcommand and turns its failure into one message."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from typing import Any

import click

from stream_nb.cli.config import CONFIG_OPTION, add_shared_options
from stream_nb.cli.logs import LOG_OPTIONS, failure_logged, start_logging
from stream_nb.config.commands import COMMANDS
from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.text import printable

INTERRUPTED = 130  # What a shell reports for a process that SIGINT ended.


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            command = import_module(f"stream_nb.cli.{cmd_name}").command
            command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
            add_shared_options(command, [CONFIG_OPTION, *LOG_OPTIONS])
            self.add_command(command)
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx) from None

    @failure_logged()
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        start_logging()
        return super().parse_args(ctx, args)

    @failure_logged()
    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()  # Here a full disk or a closed pipe can still be reported.
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of the output has left.
        except (StreamNBError, OSError) as error:
            logging.getLogger("stream_nb").debug("The failure arose here", exc_info=True)
            raise _failure(error) from error
        return result


def _failure(error: StreamNBError | OSError) -> click.ClickException:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = "\n".join(map(printable, message.split("\n")))
    return click.UsageError(message) if isinstance(error, SettingsError) else click.ClickException(message)


@click.group(
    "stream-nb",
    cls=Commands,
    params=[CONFIG_OPTION, *LOG_OPTIONS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="stream-nb", message="%(prog)s %(version)s")
def cli() -> None:
    """Incremental naive Bayes for mail and other record streams.

    Every option can also come from a TOML file (--config) or from the environment: --state-dir is
    state-dir in the file, and STREAM_NB_STATE_DIR.
    """


def main() -> None:
    # Nothing here multiplies large matrices, and an idle BLAS thread spins on a core of its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python's last collection would visit every module, which takes a sixth of a short command's time.
    atexit.register(gc.freeze)
    try:
        cli(prog_name="stream-nb")
    except SystemExit as stop:
        if stop.code == click.UsageError.exit_code and "--passthrough" in sys.argv:
            import_module("stream_nb.cli.passthrough").return_unread_mail()
        raise
