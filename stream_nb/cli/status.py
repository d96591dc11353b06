"""stream-nb status"""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from stream_nb.cli.kafka_options import kafka_options
from stream_nb.cli.options import json_option
from stream_nb.text import duration, printable

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection
    from stream_nb.kafka.topics import Topics
    from stream_nb.monitor.alerts import Alert
    from stream_nb.monitor.status import Status


@click.command("status")
@json_option
@kafka_options
def command(as_json: bool, connection: "Connection", topics: "Topics") -> None:
    """Show the workers, their models and the lag. Exits 1 if something is wrong, and names the remedy."""
    import msgspec

    from stream_nb.kafka.description import stage_topics
    from stream_nb.monitor.status import read_status

    status = read_status(connection, stage_topics(connection, topics))
    click.echo(msgspec.json.encode(status) if as_json else "\n".join(map(printable, _lines(status))))
    if not status.healthy:
        raise SystemExit(1)


def _lines(status: "Status") -> Iterator[str]:
    row = "{:<14}{:<18}{:>10}  {:<18}{:>10}  {}".format
    if status.workers:
        yield row("worker", "state", "version", "checksum", "a second", "reported")
    for worker in status.workers:
        state = worker.state + (", leader" if worker.leader and worker.state == "running" else "")
        version, checksum = (worker.model.version, worker.model.checksum) if worker.model else (None, None)
        rate = f"{worker.rate:,.0f}" if worker.state in ("running", "restoring") else "-"
        yield row(worker.worker, state, str(version), str(checksum)[:16], rate, _ago(worker.time))
    yield "Lag:                " + (
        ", ".join(f"{role} {lag:,}" for role, lag in status.lag.items()) or "not known"
    )
    yield f"Predictions:        {status.predictions:,}"
    yield f"Last label learned: {_ago(status.last_learned)}"
    yield f"Last snapshot:      {_ago(status.last_snapshot)}"
    yield from (f"Warning: {warning}" for warning in status.warnings)
    for alert in status.alerts:
        yield f"Alert, {_period(alert)}: {alert.message}"
        yield from (f"  {command}" for command in alert.commands)
    if status.held_users:
        yield (
            f"Held altogether: {', '.join(status.held_users)}. Their labels hold only for their own mail."
            " See `stream-nb user show NAME`, and take out a mistake with `stream-nb user undo`."
        )
    yield from (f"Problem: {problem}" for problem in status.problems)
    if status.healthy:
        alarming = status.held_users or any(alert.alarms for alert in status.alerts)
        yield "The stage runs, but see the alerts above." if alarming else "All is well."


def _period(alert: "Alert") -> str:
    if alert.event:
        return _ago(alert.time)
    if alert.ended is None:
        return f"since {_ago(alert.time)}"
    return f"over, from {_ago(alert.time)} until {_ago(alert.ended)}"


def _ago(when: float | None) -> str:
    return "never" if when is None else f"{duration(max(0.0, time.time() - when))} ago"
