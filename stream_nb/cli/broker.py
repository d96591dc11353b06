"""stream-nb broker"""

import signal
from contextlib import suppress
from pathlib import Path

import click


@click.command("broker")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9092, help="0 picks a free port.  [default: 9092]"
)
@click.option(
    "--dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the topics are kept.  [default: the user's data folder]",
)
def command(port: int, dir: Path | None) -> None:
    """Run Apache Kafka on loopback, until Ctrl-C or SIGTERM.

    Prints its address once it is ready. Needs Java 17, and Maven the first time.
    """
    from platformdirs import user_data_path

    from stream_nb.kafka.broker import LocalBroker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = dir or user_data_path("stream-nb") / "broker"
    with suppress(KeyboardInterrupt), LocalBroker(directory, port) as broker:
        click.echo(broker.bootstrap)
        broker.wait()
