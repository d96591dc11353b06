"""stream-nb demo"""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.options import model_options, optional_source_options
from stream_nb.errors import StreamNBError

if TYPE_CHECKING:
    from stream_nb.files.parts import Item
    from stream_nb.files.source import Source

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GENERATED_MAILS = 5_000  # About as many as the corpus has.

log = logging.getLogger(__name__)


@click.command("demo")
@optional_source_options
@model_options
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Send at most this many messages.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The page's port.  [default: a free one]"
)
def command(source: "Source | None", model_options: dict[str, Any], limit: int | None, port: int) -> None:
    """Start Kafka and a worker, stream labelled messages through them, and watch the model learn.

    Without a SOURCE, streams the SpamAssassin public corpus, which is downloaded once. In a terminal it runs
    until Ctrl-C. Elsewhere it runs to the end of the stream and prints a summary. It keeps no data.
    """
    from tempfile import TemporaryDirectory

    from stream_nb.demo.show import Demo
    from stream_nb.demo.stage import demo_stage
    from stream_nb.monitor.web import WebServer

    for ending in ENDINGS:
        signal.signal(ending, _interrupt_once)
    if not log.isEnabledFor(logging.DEBUG):  # The view says what the worker does.
        logging.getLogger("stream_nb.kafka.worker").setLevel(logging.WARNING)
    model = {"preset": "auto" if source and source.kind == "table" else "mail", **model_options}
    with (
        suppress(KeyboardInterrupt),
        WebServer("127.0.0.1", port) as server,
        TemporaryDirectory(prefix="stream-nb-demo-") as directory,
    ):
        entries, what = _stream(source)
        # A wrong column shows at the first read, which should not wait for the broker.
        entries = chain([*islice(entries, 1)], entries)
        log.info("Starting Kafka and a worker")
        with demo_stage(Path(directory), model) as stage:
            server.serve(stage.link, stage.desk)
            demo = Demo(stage, islice(entries, limit), [stage.where, what, f"The page is at {server.url}"])
            with suppress(KeyboardInterrupt):
                demo.watch() if sys.stdout.isatty() else demo.run_to_end()
            demo.print_summary()


def _interrupt_once(*_: object) -> None:
    """A second signal, such as the one that make passes on, must not cut the clearing up short."""
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


def _stream(source: "Source | None") -> tuple[Iterator["Item"], str]:
    """The messages, and a sentence that says what they are."""
    from stream_nb.demo.corpus import corpus_index
    from stream_nb.demo.generated import generated_mail
    from stream_nb.files.source import open_source

    if source is not None:
        return source.read(), f"Streaming your {source.kind}."
    try:
        corpus = open_source(index=str(corpus_index("shuffled")))
    except StreamNBError as error:
        return generated_mail(GENERATED_MAILS), f"No corpus, so the mail is generated: {error}."
    return corpus.read(), "Streaming the SpamAssassin public corpus, shuffled, with its labels."
