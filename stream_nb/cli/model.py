"""stream-nb model"""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import classes
from stream_nb.cli.kafka_options import kafka_options, partitions_option, replication_option
from stream_nb.cli.kind_type import KindType
from stream_nb.cli.options import DURATION, FILE, json_option
from stream_nb.config import kinds
from stream_nb.errors import BrokerError, SettingsError, StreamNBError
from stream_nb.text import printable

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection
    from stream_nb.kafka.topics import Topics
    from stream_nb.model.model import Model

log = logging.getLogger(__name__)


@click.group("model")
def command() -> None:
    """Inspect, export, import, roll back or upgrade a model, or change its classes. The workers keep running."""


for _subcommand in classes.relabel, classes.retire, classes.revive:
    command.add_command(_subcommand)


@command.command("inspect")
@click.argument("file", type=FILE, required=False)
@click.option("--model", "model_file", type=FILE, help="The same as FILE.")
@json_option
@kafka_options
def inspect(
    file: Path | None, model_file: Path | None, as_json: bool, connection: "Connection", topics: "Topics"
) -> None:
    """Show the settings, classes and features of FILE, or else of the stage's model, with its snapshots."""
    import msgspec

    from stream_nb.kafka.snapshots import Snapshots
    from stream_nb.model.file import load_model

    if path := file or model_file:
        described = load_model(path).describe()
    else:
        described = _live(connection, topics).describe()
        points = Snapshots(connection, topics).restore_points()
        described["snapshots"] = [{"version": point.version, "time": point.time} for point in points]
    click.echo(msgspec.json.encode(described) if as_json else "\n".join(map(printable, _lines(described))))


@command.command("export")
@click.argument("file", type=FILE)
@click.option("--at", "version", type=click.IntRange(min=0), metavar="VERSION", help="An earlier version.")
@kafka_options
def export(file: Path, version: int | None, connection: "Connection", topics: "Topics") -> None:
    """Save the stage's model as FILE, for a backup or for `classify`."""
    from stream_nb.kafka import history
    from stream_nb.model.file import save_model

    model = (
        _live(connection, topics)
        if version is None
        else history.model_at(connection, topics, version, math.inf)
    )
    save_model(model, file)
    log.info("Saved version %d, checksum %s, as %s", model.version, model.checksum(), file)


@command.command("import")
@click.argument("file", type=FILE)
@partitions_option
@replication_option
@kafka_options
def import_(
    file: Path,
    partitions: int | None,
    replication_factor: int | None,
    connection: "Connection",
    topics: "Topics",
) -> None:
    """Replace the stage's model, settings included, by FILE. A stage that does not exist yet is created.

    The stage keeps its rules, and those of FILE are added. Users whom the stage has forgotten stay so.
    """
    from stream_nb.kafka import history
    from stream_nb.kafka.description import stage_topics
    from stream_nb.kafka.topics import ensure_topics
    from stream_nb.model.file import load_model
    from stream_nb.model.settings import NEWEST_EDITION
    from stream_nb.monitor.status import live_workers

    model = load_model(file)
    topics = stage_topics(connection, topics)
    counts = ensure_topics(connection, topics, partitions, replication_factor, window=0)
    if history.has_begun(connection, topics):
        _require_workers_know(model.settings.edition, connection, topics)
        try:
            classes.warn_of_switch(_live(connection, topics).names, model)
        except StreamNBError:
            if not live_workers(connection, topics):
                raise  # No worker would get as far as the import in a log that cannot be replayed.
    elif history.is_lost(connection, topics):
        history.resume_from_snapshot(connection, topics, counts[topics.events])
    else:
        history.begin(connection, topics, model.settings, counts[topics.events])
    _switch(connection, topics, model)
    if model.people and (rules := model.people.rules.count):
        log.info("Its rules (%d) are added to the stage's: see `stream-nb rule list`", rules)
    if model.settings.edition < NEWEST_EDITION:
        log.info(
            "It is of edition %d. `stream-nb model upgrade` moves it to the newest", model.settings.edition
        )


@command.command("rollback")
@click.option(
    "--to", "version", type=click.IntRange(min=0), metavar="VERSION", help="Go back to this version."
)
@click.option("--ago", type=DURATION, help="Go back this long.")
@click.option(
    "--since",
    type=KindType(kinds.MOMENT),
    help="Take back all since this time, such as 2025-03-01T09:30:00Z.",
)
@kafka_options
def rollback(
    version: int | None, ago: float | None, since: float | None, connection: "Connection", topics: "Topics"
) -> None:
    """Go back to an earlier model: by default, the last snapshot before the present version.

    The labels learned since are taken away, and can be sent again. The version goes on rising, so a
    rollback can itself be rolled back. If the learn topic was deleted, the stage goes on from its last snapshot.
    The rules stay as they are now, and users who were forgotten stay so. Classes that were renamed, merged or
    retired since come back.
    """
    from stream_nb.kafka import history
    from stream_nb.kafka.snapshots import Snapshots
    from stream_nb.stage.orders import drop_rules

    if version is not None and ago is not None:
        raise SettingsError("give --to or --ago, not both")
    if since is not None and (version is not None or ago is not None):
        raise SettingsError("give --since without --to and --ago")
    until = since if ago is None else time.time() - ago
    if history.is_lost(connection, topics):
        if version is not None or until is not None:
            raise history.LogLost(topics)
        _restart_log(connection, topics)
        return
    live = _live(connection, topics)
    present, edition, names = live.version, live.settings.edition, live.names
    del live  # It can be large, and another is about to be built.
    if version is None and until is None:
        earlier = [
            each.version for each in Snapshots(connection, topics).restore_points() if each.version < present
        ]
        if not earlier:
            raise SettingsError("there is no earlier snapshot: give --to VERSION or --ago DURATION")
        version = earlier[0]
    if version is not None and version > present:
        raise SettingsError(f"there is no version {version} yet: the model is at {present}")
    model = history.model_at(
        connection,
        topics,
        math.inf if version is None else version,
        math.inf if until is None else until,
    )
    if model.version == present:
        log.info("There is nothing to take back: the model was already at version %d", present)
        return
    log.info("Going back from version %d to version %d", present, model.version)
    model.upgrade(edition)
    drop_rules(model)  # The stage's present rules take their place.
    classes.warn_of_switch(names, model)
    _switch(connection, topics, model)


@command.command("upgrade")
@click.argument("file", type=FILE, required=False)
@click.option("--model", "model_file", type=FILE, help="The same as FILE.")
@kafka_options
def upgrade(file: Path | None, model_file: Path | None, connection: "Connection", topics: "Topics") -> None:
    """Move FILE, or else the stage's model, to the newest edition's rules.

    The counts, the classes and the ledger stay. Earlier releases cannot read the result, so a stage is
    upgraded only when none of their workers is left.
    """
    from stream_nb.kafka import history
    from stream_nb.kafka.description import stage_topics
    from stream_nb.model.file import load_model, only_writer, save_model
    from stream_nb.model.settings import NEWEST_EDITION

    if path := file or model_file:
        with only_writer(path):
            model = load_model(path)
            edition = model.settings.edition
            if edition < NEWEST_EDITION:
                model.upgrade()
                save_model(model, path)
    else:
        topics = stage_topics(connection, topics)
        edition = _live(connection, topics).settings.edition
        if edition < NEWEST_EDITION:
            _require_workers_know(NEWEST_EDITION, connection, topics)
            history.upgrade(connection, topics, NEWEST_EDITION)
    if edition < NEWEST_EDITION:
        log.info("Upgraded the model from edition %d to edition %d", edition, NEWEST_EDITION)
    else:
        log.info("The model is of edition %d, the newest, already", edition)


def _require_workers_know(edition: int, connection: "Connection", topics: "Topics") -> None:
    from stream_nb.monitor.status import live_workers

    if older := [worker for worker, known in live_workers(connection, topics).items() if known < edition]:
        raise StreamNBError(
            f"these workers do not know edition {edition}, and would stop: {', '.join(older)}."
            " Replace them by this release first, and give those that were killed half a minute to drop out."
        )


def _restart_log(connection: "Connection", topics: "Topics") -> None:
    from stream_nb.kafka import history
    from stream_nb.kafka.description import stage_topics
    from stream_nb.kafka.topics import ensure_topics
    from stream_nb.monitor.status import live_workers

    topics = stage_topics(connection, topics)
    counts = ensure_topics(connection, topics, window=0)
    if running := live_workers(connection, topics):
        raise StreamNBError(
            f"{topics.learn} was deleted, but these workers may still hold a later model than the last snapshot:"
            f" {', '.join(running)}. They restart the log within a minute; if they were killed, try again then."
        )
    model = history.resume_from_snapshot(connection, topics, counts[topics.events])
    log.info("%s was deleted. It begins again from the snapshot of version %d", topics.learn, model.version)


def _live(connection: "Connection", topics: "Topics") -> "Model":
    from stream_nb.kafka import history
    from stream_nb.kafka.replica import Replica

    if history.is_lost(connection, topics):
        model = history.last_saved(connection, topics).model
        log.warning("%s was deleted. This is the last snapshot, of version %d", topics.learn, model.version)
        return model
    with closing(Replica(connection, topics)) as replica:
        replica.catch_up()
    if replica.model is None:
        raise BrokerError(f"the stage {topics.name} has no model yet: start `stream-nb run`")
    return replica.model


def _switch(connection: "Connection", topics: "Topics", model: "Model") -> None:
    from stream_nb.kafka import history

    offset = history.switch(connection, topics, model)
    log.info("Every worker takes the model %s at offset %d of %s", model.checksum(), offset, topics.learn)


def _lines(model: dict[str, Any]) -> Iterator[str]:
    settings = dict(model["settings"])
    edition = settings.pop("feature_version")
    yield f"Version {model['version']}, checksum {model['checksum']}, edition {edition}"
    yield f"Settings: {_pairs(settings)}"
    yield f"Learned {model['learned']:,} messages; {model['ledger']:,} labels can be corrected"
    yield f"Classes: {_pairs(model['classes']) or 'none yet'}"
    for name, now in model.get("former_names", {}).items():
        yield f"Retired: {name}" if now is None else f"Former name: {name} counts as {now}"
    if model["mail"]:
        yield from ("", "Mail")
        for name, value in model["mail"].items():
            by_class = dict(zip(model["classes"], value, strict=True)) if isinstance(value, list) else value
            yield f"  {name}: {_pairs(by_class) if isinstance(by_class, dict) else by_class}"
    for name, feature in model["features"].items():
        yield from ("", f"{name}: {feature['likelihood']}")
        yield from (f"  {label}: {_pairs(figures)}" for label, figures in feature["classes"].items())
    for point in model.get("snapshots", ()):
        yield f"Snapshot of version {point['version']} at {datetime.fromtimestamp(point['time'], UTC):%F %T} UTC"


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {_value(value)}" for name, value in values.items() if value not in (None, {}))


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"({_pairs(value)})"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
