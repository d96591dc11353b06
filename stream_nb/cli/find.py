"""stream-nb find"""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.kafka_options import kafka_options
from stream_nb.cli.kind_type import KindType
from stream_nb.cli.options import option_group
from stream_nb.config.kinds import MOMENT
from stream_nb.config.registry import RegistryOptions
from stream_nb.errors import InputError, SettingsError
from stream_nb.text import printable, utc

if TYPE_CHECKING:
    from stream_nb.kafka.client.connection import Connection
    from stream_nb.kafka.topics import Topics
    from stream_nb.monitor.history.entries import Entry
    from stream_nb.monitor.history.following import History
    from stream_nb.monitor.history.search import Query
    from stream_nb.monitor.history.standing import Standing
    from stream_nb.monitor.kafka_access import KafkaAccess
    from stream_nb.records.registry.registry import Registry

log = logging.getLogger(__name__)

_PAGE = 500
_MONITOR_SECONDS = 10
"""How long a monitor that keeps the history is given to bring it up to now."""
_PROGRESS_SECONDS = 5
_STATUS = {"counted": "", "aside": " (not counted)", "frozen": " (not learned)", "reported": " (as reported)"}

state_dir_option = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    help="Where the history is kept.  [default: in the user's state directory]",
)


@click.command("find")
@click.argument("words", nargs=-1)
@click.option(
    "--sender", default="", metavar="TEXT", help="An address, a domain, or words of the sender's name."
)
@click.option("--for-user", default="", metavar="NAME", help="Only this user's mail.")
@click.option("--id", default="", metavar="ID", help="A message's id, such as its Message-ID.")
@click.option("--verdict", default="", metavar="LABEL", help="Only predictions of this class.")
@click.option("--only-unsure", is_flag=True, help="Only unsure predictions.")
@click.option(
    "--since",
    type=KindType(MOMENT),
    metavar="WHEN",
    help="How long ago, such as 2h, or a time such as 2025-03-01T09:30:00Z.",
)
@click.option(
    "--until", type=KindType(MOMENT), metavar="WHEN", help="Likewise. A time without a zone is in UTC."
)
@click.option(
    "--limit", type=click.IntRange(min=0), default=50, metavar="N", help="0 shows all.  [default: 50]"
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each prediction.")
@state_dir_option
@click.option(
    "--no-history", is_flag=True, help="Leave nothing on disk: read the whole label window for this search."
)
@option_group("registry", RegistryOptions, RegistryOptions.registry)
@kafka_options
def command(
    words: tuple[str, ...],
    sender: str,
    for_user: str,
    id: str,
    verdict: str,
    only_unsure: bool,
    since: float | None,
    until: float | None,
    limit: int,
    as_json: bool,
    state_dir: Path | None,
    no_history: bool,
    registry: "Registry | None",
    connection: "Connection",
    topics: "Topics",
) -> None:
    """List the predictions of the label window, the newest first, each with the labels that it has now.

    Each of WORDS must be a word of the subject or the sender, or a user, or an id. It shares the history of
    `stream-nb monitor --web`. Where no monitor runs, it brings the history up to date itself.

    \b
      stream-nb find invoice march
      stream-nb find --sender example.org --verdict spam --since 2h
    """
    from stream_nb.kafka.description import stage_topics
    from stream_nb.monitor.history.following import History, history_directory
    from stream_nb.monitor.history.search import Query
    from stream_nb.monitor.kafka_access import KafkaAccess

    period = since or 0.0, math.inf if until is None else until
    query = Query(" ".join(words), sender, for_user, id, verdict, only_unsure, *period)
    try:
        query.expression()
    except InputError as error:
        raise SettingsError(str(error)) from None
    with ExitStack() as stack:
        access = stack.enter_context(
            closing(KafkaAccess(connection, stage_topics(connection, topics), registry))
        )
        if no_history:
            state_dir = Path(stack.enter_context(TemporaryDirectory(prefix="stream-nb-history-")))
        directory = stack.enter_context(history_directory(state_dir, topics.name))
        history = stack.enter_context(closing(History(access, directory)))
        _show(_found(access, history, query, limit), limit, as_json)


def _found(
    access: "KafkaAccess", history: "History", query: "Query", limit: int
) -> Iterator[tuple["Entry", list["Standing"]]]:
    """One more than the limit, if there are more."""
    from stream_nb.monitor.history.database import NotBuilt
    from stream_nb.monitor.history.standing import KEPT_EVENTS, present_labels

    most = min(limit + 1, _PAGE) if limit else _PAGE
    try:
        _update(access, history)
        entries = history.search.find(query, most)
    except NotBuilt:  # It turned out to be damaged.
        _update(access, history)
        entries = history.search.find(query, most)
    search = history.search
    for note in search.progress().notes(time.time()):
        log.warning("%s", note)
    while entries:
        messages = [entry.message for entry in entries]
        labels = present_labels(access, search, messages, search.events(messages, KEPT_EVENTS))
        yield from ((entry, labels[message]) for entry, message in zip(entries, messages, strict=True))
        entries = search.find(query, _PAGE, entries[-1].key)


def _update(access: "KafkaAccess", history: "History") -> None:
    began = told = time.time()
    while True:
        access.catch_up()
        for _ in history.update():
            if time.time() - told > _PROGRESS_SECONDS:
                told = time.time()
                log.info("Reading the topics: about %s records to go", f"{history.search.progress().left:,}")
        if history.is_complete_at(began) or time.time() - began > _MONITOR_SECONDS:
            return
        time.sleep(0.1)


def _show(found: Iterator[tuple["Entry", list["Standing"]]], limit: int, as_json: bool) -> None:
    count = 0
    for count, (entry, labels) in enumerate(found, 1):
        if count > limit > 0:
            click.echo(f"There are more than these {limit:,}: narrow the search, or raise --limit.", err=True)
            return
        click.echo(_json(entry, labels) if as_json else "\n".join(map(printable, _lines(entry, labels))))
    if not count:
        click.echo("No prediction matches.", err=True)


def _lines(entry: "Entry", labels: list["Standing"]) -> Iterator[str]:
    verdict = "no verdict"
    if entry.label is not None:
        verdict = f"{entry.label}{'?' * entry.unsure} {entry.probabilities.get(entry.label, 0.0):.1%}"
    yield f"{utc(entry.time)}  {verdict:<12}  {entry.subject or entry.unread or '(no subject)'}"
    about = [f"id {entry.id}"]
    if entry.sender:
        about.append(f"from {entry.sender}")
    if entry.users:
        about.append(f"for {', '.join(entry.users)}")
    if entry.decided_by != "model":
        about.append(f"decided by a {entry.decided_by}")
    for each in labels:
        giver = each.user or (f"a {each.by}" if each.by else "somebody")
        about.append(f"labelled {each.label} by {giver}{_STATUS[each.status]}")
    yield "    " + "; ".join(about)


def _json(entry: "Entry", labels: list["Standing"]) -> bytes:
    import msgspec

    fields: dict[str, Any] = {"time": entry.time, **msgspec.structs.asdict(entry), "labels": labels}
    fields["key"] = str(entry.key)
    fields["source"] = entry.source._asdict()
    fields["personal"] = {
        user: {"label": own[0], "decided_by": own[1]} for user, own in entry.personal.items()
    }
    fields["evidence"] = [{"feature": feature, "weight": weight} for feature, weight in entry.evidence]
    return msgspec.json.encode(fields)
