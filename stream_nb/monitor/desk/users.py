"""What each user has taught, what is held, and the orders that change that."""

import time
from typing import Any

import msgspec

from stream_nb.errors import InputError, StreamNBError
from stream_nb.model.model import Model
from stream_nb.model.people.names import name_code
from stream_nb.model.people.reports import GivenLabel, UserSummary
from stream_nb.model.people.rules import Rule
from stream_nb.monitor.access import Access
from stream_nb.monitor.desk.shelves import Shelf
from stream_nb.monitor.history.database import NotBuilt
from stream_nb.monitor.history.entries import Entry
from stream_nb.stage.learn_log import Order
from stream_nb.stage.orders import Report

PAGE = 50
SHOWN_RULES = 500


class Users:
    def __init__(self, access: Access, shelf: Shelf) -> None:
        self._access, self._shelf = access, shelf

    def listing(self, text: str, start: int) -> dict[str, Any]:
        """The users whose name has this text. Those who need attention come first."""
        self._access.catch_up()
        now = time.time()
        with self._access.lock:
            model = self._model()
            users = [user for user in model.users() if text.strip().casefold() in user.user]
            rules = model.people.rules.of(None) if model.people else []
        users.sort(key=lambda user: (not user.is_held(now), -user.held, -user.shared))
        return {
            "users": [_summary(user, now) for user in users[start : start + PAGE]],
            "count": len(users),
            "next": start + PAGE if start + PAGE < len(users) else None,
            "rules": rules[:SHOWN_RULES],
            "rule_count": len(rules),
        }

    def one(self, name: str, start: int) -> dict[str, Any]:
        """A user, their rules, and a page of the labels that can be undone, each with its message if that is known."""
        self._access.catch_up()
        with self._access.lock:
            model = self._model()
            summary, labels = model.user(name)
            rules = model.people.rules.of(summary.user) if model.people else []
        page, code = labels[start : start + PAGE], name_code(summary.user)
        try:
            entries = self._shelf.search().entries_of([label.key ^ code for label in page])
        except NotBuilt:
            entries = {}
        return {
            **_summary(summary, time.time()),
            "now": time.time(),
            "labels": [_given(label, entries.get(label.key ^ code)) for label in page],
            "next": start + PAGE if start + PAGE < len(labels) else None,
            "rules": rules[:SHOWN_RULES],
            "rule_count": len(rules),
        }

    def rules_on(self, address: str, users: list[str]) -> list[Rule]:
        with self._access.lock:
            people = self._access.state and self._access.state.model.people
            owners = [*users, None]
            return (
                [rule for owner in owners for rule in people.rules.matching(address, owner)] if people else []
            )

    def order(self, order: Order) -> Report:
        self._access.catch_up()
        self._model()  # A stage of edition 1 may have workers of the first release, which an order would stop.
        report = self._access.submit(order)
        if report.refusal is not None:
            raise InputError(report.refusal)
        return report

    def _model(self) -> Model:
        if self._access.state is None:
            raise StreamNBError("the stage has no model yet")
        model = self._access.state.model
        model.check_takes_users()
        return model


def _summary(user: UserSummary, now: float) -> dict[str, Any]:
    return {**msgspec.structs.asdict(user), "held_altogether": user.is_held(now)}


def _given(label: GivenLabel, entry: Entry | None) -> dict[str, Any]:
    about = {} if entry is None else {"key": str(entry.key), "subject": entry.subject or entry.id}
    return {
        "time": label.time,
        "label": label.label,
        "shared": label.shared,
        "by_person": label.by_person,
        **about,
    }
