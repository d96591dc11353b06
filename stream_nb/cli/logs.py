"""Logs on stderr, as text or as JSON. In both, a file name or a label can only ever be text."""

import json
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from types import TracebackType

import click

from stream_nb.config.sources import look_up
from stream_nb.text import printable

log = logging.getLogger("stream_nb")


class _Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)  # It escapes all but printable ASCII.


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, because a progress bar replaces it to keep lines above itself.
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


_HANDLER = _Handler()


def start_logging() -> None:
    """Until the options are read, the environment decides, so that a broken settings file is logged too."""
    _use_format(look_up("log-format", [], {}, repeatable=False) or "text")


@contextmanager
def failure_logged() -> Iterator[None]:
    """In a JSON log, the error that ends a command is a line like any other."""
    try:
        yield
    except click.ClickException as error:
        if not isinstance(_HANDLER.formatter, _Json) or isinstance(error, click.exceptions.NoArgsIsHelpError):
            raise
        log.error("%s", error.format_message())
        raise click.exceptions.Exit(error.exit_code) from error


def _use_format(name: str) -> None:
    as_json = name.lower() == "json"
    _HANDLER.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(
        handlers=[_HANDLER], level=logging.WARNING
    )  # Below, libraries log passwords and mail.
    logging.captureWarnings(as_json)
    if as_json:  # Python itself would print these as several lines of text.
        sys.excepthook = _log_crash
        threading.excepthook = lambda crash: _log_crash(*crash[:3])
        sys.unraisablehook = lambda crash: _log_crash(crash.exc_type, crash.exc_value, crash.exc_traceback)


def _log_crash(
    kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None
) -> None:
    if kind is not SystemExit:
        log.critical("Unexpected %s", kind.__name__, exc_info=(kind, error or kind(), traceback))


def _chosen(ctx: click.Context, name: str, value: str | None) -> str | None:
    """An option that was typed before the subcommand still wins over the environment."""
    if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
        ctx.meta[name] = value
    return ctx.meta.get(name) or value


def _set_format(ctx: click.Context, _: click.Parameter, name: str | None) -> None:
    _use_format(_chosen(ctx, "log_format", name) or "text")


def _set_level(ctx: click.Context, _: click.Parameter, level: str | None) -> None:
    level = _chosen(ctx, "log_level", level) or "info"
    log.setLevel(level.upper())
    # The Kafka client logs every retry; the failures that matter come back as errors, with their cause.
    logging.getLogger("kafka").setLevel(logging.WARNING if level == "debug" else logging.CRITICAL)


LOG_OPTIONS = (
    click.Option(
        ["--log-level"],
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        expose_value=False,
        callback=_set_level,
        help="How much to log on stderr.  [default: info]",
    ),
    click.Option(
        ["--log-format"],
        type=click.Choice(["text", "json"], case_sensitive=False),
        is_eager=True,  # so that a mistake in another option is logged in this format
        expose_value=False,
        callback=_set_format,
        help="With json, each line on stderr is one object.  [default: text]",
    ),
)
