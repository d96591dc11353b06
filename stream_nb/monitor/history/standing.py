"""The labels that a message has at present.

The model's ledger is the truth, because a rollback, an import, an undo and a renamed class all change it
without a label result. The results only tell when a label was given, and stand in where the ledger has no say.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal

import msgspec

from stream_nb.model.model import Model
from stream_nb.model.people.labels import COMMON, Labels
from stream_nb.monitor.access import Access
from stream_nb.monitor.history.entries import LabelEvent
from stream_nb.monitor.history.search import Search

KEPT_EVENTS = 20
"""How many of a message's label results are looked at."""
TOOK_EFFECT = ("learned", "duplicate", "corrected", "withdrawn", "frozen")
_OLDEST_ROWS = 50

Events = Mapping[int, Sequence[LabelEvent]]
Status = Literal["counted", "aside", "frozen", "reported"]


class Standing(msgspec.Struct):
    label: str
    user: str | None
    """None for the label that was given without a user."""
    by: str | None
    status: Status
    """`aside` is a label that the shared model does not count: it is held, or another one goes before it.

    `frozen` was given to a stage that does not learn. `reported` is known from its label result alone.
    """
    time: float | None = None


def present_labels(
    access: Access, search: Search, messages: Sequence[int], events: Events
) -> dict[int, list[Standing]]:
    """For each message, the label without a user and then the users'."""
    state = access.state
    if state is None:
        return {message: _with_events([], events.get(message, ()), math.inf) for message in messages}
    with access.lock:
        model = state.model
        codes = {message: _code_in(model, message) for message in messages}
        ledgered = {
            message: [] if code is None else list(_ledgered(model, code)) for message, code in codes.items()
        }
        renamed = {message: [_renamed(event, model) for event in each] for message, each in events.items()}
        unknown = {message for message, code in codes.items() if code is None}
        is_full = len(model.ledger) >= model.settings.ledger_size
        oldest = [row.key for row in islice(model.ledger, _OLDEST_ROWS)] if is_full and unknown else []
    # A full ledger drops its oldest rows. Their labels still count, though it no longer tells of them.
    known = search.events(oldest, KEPT_EVENTS) if oldest else {}
    dropped_before = min((each[0].time for each in known.values()), default=-math.inf)
    return {
        message: _with_events(
            labels, renamed.get(message, ()), dropped_before if message in unknown else -math.inf
        )
        for message, labels in ledgered.items()
    }


def _renamed(event: LabelEvent, model: Model) -> LabelEvent:
    """With the name that its class has now. A label of a retired class is as good as withdrawn."""
    label = event.label and model.names.current(event.label)
    return event if label == event.label else msgspec.structs.replace(event, label=label)


def _code_in(model: Model, message: int) -> int | None:
    """A mail that `serve` judged may have been learned from a folder, under the digest that it has there."""
    for code in (message, model.aliases.key_of(message)):
        if code is None:
            continue
        if model.ledger.get(code) or (model.people and model.people.chain.key_of(code) is not None):
            return code
    return None


def _ledgered(model: Model, code: int) -> Iterator[Standing]:
    people = model.people
    if people is None:
        row = model.ledger.get(code)
        if row and (label := model.label_of(row)) is not None:
            yield Standing(label, None, _by(row.by_person), "counted")
        return
    labels = Labels(model, people, code, {})
    for user in (COMMON, *labels.users()):
        said, known = labels.said(user), people.users.get(user)
        if said.label is not None and (known or user == COMMON):
            status: Status = "counted" if labels.aside(user).label is None else "aside"
            yield Standing(said.label, known.name if known else None, _by(said.by_person), status)


def _with_events(
    labels: list[Standing], events: Sequence[LabelEvent], reported_until: float
) -> list[Standing]:
    if not events:
        return sorted(labels, key=_by_user)
    by_user = {standing.user: standing for standing in labels}
    last = {}
    for event in events:
        if event.outcome not in TOOK_EFFECT:
            continue
        last[event.user] = event
        standing = by_user.get(event.user)
        if standing and standing.label == event.label and event.by in (None, standing.by):
            standing.time = event.time
    for user, event in last.items():
        if event.outcome == "frozen" or event.time <= reported_until:
            by_user.pop(user, None)
            if event.label is not None:
                status: Status = "frozen" if event.outcome == "frozen" else "reported"
                by_user[user] = Standing(event.label, user, event.by, status, event.time)
    return sorted(by_user.values(), key=_by_user)


def _by_user(standing: Standing) -> str:
    return standing.user or ""


def _by(by_person: bool) -> str:
    return "person" if by_person else "machine"
