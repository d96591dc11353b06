"""stream-nb monitor"""

import gc
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_nb.cli.find import state_dir_option
from stream_nb.cli.kafka_options import kafka_options
from stream_nb.cli.options import option_group
from stream_nb.config.registry import RegistryOptions
from stream_nb.config.secrets import read_secret

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection
    from stream_nb.kafka.topics import Topics
    from stream_nb.records.registry.registry import Registry


@click.command("monitor")
@click.option(
    "--web", is_flag=True, help="Serve a page, /metrics and /health, in place of the terminal view."
)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, help="0 picks a free one.  [default: 8080]"
)
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The page's password. Or set STREAM_NB_TOKEN.",
)
@click.option("--allow-host", multiple=True, metavar="NAME", help="A host name that the page is reached by.")
@state_dir_option
@click.option(
    "--no-history",
    is_flag=True,
    help="Keep no history on disk, and delete an earlier one.",
)
@option_group("registry", RegistryOptions, RegistryOptions.registry)
@kafka_options
def command(
    web: bool,
    host: str,
    port: int,
    token_file: Path | None,
    allow_host: tuple[str, ...],
    state_dir: Path | None,
    no_history: bool,
    registry: "Registry | None",
    connection: "Connection",
    topics: "Topics",
) -> None:
    """Watch the stage, until Ctrl-C or SIGTERM.

    Where stdout is no terminal, prints a line of figures every 2 s. With --web, prints the page's address.
    """
    from stream_nb.kafka.description import stage_topics
    from stream_nb.monitor.kafka_link import KafkaLink

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if not web:
            from stream_nb.monitor import terminal

            link = stack.enter_context(KafkaLink(connection, stage_topics(connection, topics), registry))
            (terminal.show if sys.stdout.isatty() else terminal.print_lines)(link.board)

        from stream_nb.kafka.client.encoding import decode_huge_responses_in_place
        from stream_nb.kafka.client.memory import share_memory_between_threads
        from stream_nb.monitor.desk.desk import kafka_desk
        from stream_nb.monitor.history.following import discard_history, history_directory
        from stream_nb.monitor.kafka_access import KafkaAccess
        from stream_nb.monitor.web import WebServer

        share_memory_between_threads()
        decode_huge_responses_in_place()
        gc.freeze()  # The history makes many small objects, and each full collection would visit all the modules.
        token = read_secret(token_file, "STREAM_NB_TOKEN")
        server = stack.enter_context(WebServer(host, port, token, allow_host))
        topics = stage_topics(connection, topics)
        link = stack.enter_context(KafkaLink(connection, topics, registry, watched=False))
        if no_history:
            discard_history(state_dir, topics.name)
        directory = None if no_history else stack.enter_context(history_directory(state_dir, topics.name))
        server.serve(
            link,
            stack.enter_context(kafka_desk(KafkaAccess(connection, topics, registry), link.board, directory)),
        )
        click.echo(server.url)
        threading.Event().wait()
