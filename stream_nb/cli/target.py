"""The model that an administrator's orders work on: a file's, or a stage's."""

import functools
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import click

from stream_nb.cli.kafka_options import kafka_options
from stream_nb.cli.options import FILE, Command
from stream_nb.errors import StreamNBError

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection
    from stream_nb.kafka.topics import Topics
    from stream_nb.model.model import Model
    from stream_nb.stage.learn_log import Order
    from stream_nb.stage.orders import Report


class Target(Protocol):
    def model(self) -> "Model": ...

    def submit(self, order: "Order") -> "Report":
        """Raises StreamNBError if the order is refused."""

    def remains(self) -> list[str]:
        """What is left of a user who was forgotten just now."""


def target_options(command: Command) -> Command:
    """Gives the command `target`."""

    @functools.wraps(command)
    def with_target(*, path: Path | None, connection: "Connection", topics: "Topics", **others: Any) -> Any:
        if path is not None:
            return command(target=_File(path), **others)
        with closing(_Stage(connection, topics)) as stage:
            return command(target=stage, **others)

    model_option = click.option("--model", "path", type=FILE, help="A model file, in place of the stage.")
    return model_option(kafka_options(with_target))


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path

    def model(self) -> "Model":
        from stream_nb.model.file import load_model

        model = load_model(self._path)
        model.check_takes_users()
        return model

    def submit(self, order: "Order") -> "Report":
        from stream_nb.model.file import only_writer, save_model
        from stream_nb.stage.orders import carry_out

        with only_writer(self._path):
            model = self.model()
            report = _accepted(carry_out(order, model))
            save_model(model, self._path)
        return report

    def remains(self) -> list[str]:
        return [f"Copies of {self._path} that were made before now"]


class _Stage:
    def __init__(self, connection: "Connection", topics: "Topics") -> None:
        from stream_nb.kafka.ordering import LiveStage

        self._connection, self._topics = connection, topics
        self._stage = LiveStage(connection, topics)

    def model(self) -> "Model":
        model = self._stage.state().model
        model.check_takes_users()
        return model

    def submit(self, order: "Order") -> "Report":
        self.model()  # A stage of edition 1 may have workers of the first release, which an order would stop.
        return _accepted(self._stage.submit(order))

    def remains(self) -> list[str]:
        from stream_nb.kafka.remains import remains

        model = self.model()
        labels = [*model.classes, *model.names.former]  # Former names may have route topics too.
        places = remains(self._connection, self._topics, labels, time.time())
        return [
            *places,
            "Each `stream-nb serve`: mail that it owes Kafka, and its copy of the model, until it has caught up",
            "Each history of `stream-nb monitor --web` or `find`: subjects, senders and labels, until that command"
            " next runs (at once, if it is running)",
            "Models that were exported before now",
        ]

    def close(self) -> None:
        self._stage.close()


def _accepted(report: "Report") -> "Report":
    if report.refusal is not None:
        raise StreamNBError(report.refusal)
    return report
