"""Alerts with a start and an end. One that is over is told in the past tense, and gives no advice."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from stream_nb.monitor.workers import age
from stream_nb.records.metrics import AlertRecord

KEPT = 20
"""How many alerts that are over are kept. Those that last are never dropped."""
RECENT_SECONDS = 600
"""An alert that is over is worth a mention for this long."""

ROLLBACK, UNDO = "model-replaced", "labels-undone"
REMEDIES = (ROLLBACK, UNDO)
"""These tell of what an administrator did, so they are no cause for alarm."""


class Alert(AlertRecord, kw_only=True):
    """`time` is when it began."""

    ended: float | None = None
    """None while it lasts."""
    event: bool = False
    """Whether it tells of one moment, and not of a state."""
    users: list[str] = msgspec.field(default_factory=list)
    commands: list[str] = msgspec.field(default_factory=list)
    """Lines for a shell that put it right."""

    @property
    def alarms(self) -> bool:
        """A state that is over needs nobody's attention."""
        return self.alert not in REMEDIES if self.event else self.ended is None

    def is_recent(self, now: float) -> bool:
        return self.ended is None or age(self.time, self.ended, now) < RECENT_SECONDS


@dataclass
class Episode:
    """A state that calls for an alert, with the words for while it lasts and for afterwards."""

    kind: str
    start: float
    present: str
    past: str
    subject: str = ""
    """Tells apart two of one kind that began together."""
    users: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    ended: float | None = None

    def alert(self) -> Alert:
        alert = Alert(time=self.start, alert=self.kind, message=self.past, ended=self.ended, users=self.users)
        if self.ended is None:
            alert.message, alert.commands = self.present, self.commands
        return alert


_Key = tuple[str, float, str]


class AlertLog:
    def __init__(self) -> None:
        self._lasting: dict[str, dict[_Key, Episode]] = {}
        """By the source that follows them."""
        self._over: dict[_Key, Alert] = {}

    def note(self, record: AlertRecord, stamped: float) -> None:
        """An event, which is over as soon as it is told."""
        event = Alert(**msgspec.structs.asdict(record), ended=stamped, event=True)
        self._keep((record.alert, record.time, record.message), event)

    def follow(self, source: str, episodes: Iterable[Episode], now: float) -> None:
        """Take the episodes that a source sees at present. Those that it no longer names have ended."""
        named = {(episode.kind, episode.start, episode.subject): episode for episode in episodes}
        for key, episode in self._lasting.get(source, {}).items():
            if key not in named:
                episode.ended = max(now, episode.start)
                self._keep(key, episode.alert())
        self._lasting[source] = {}
        for key, episode in named.items():
            if episode.ended is None:
                self._over.pop(key, None)
                self._lasting[source][key] = episode
            else:
                self._keep(key, episode.alert())

    def alerts(self) -> list[Alert]:
        """Those that last, and then the others. The newest come first in each part."""
        lasting = [episode.alert() for episodes in self._lasting.values() for episode in episodes.values()]
        return sorted([*lasting, *self._over.values()], key=lambda a: (a.ended is not None, -a.time))

    def _keep(self, key: _Key, alert: Alert) -> None:
        self._over[key] = alert
        if len(self._over) > KEPT:
            del self._over[min(self._over, key=lambda key: self._over[key].ended or 0)]


def notices(alerts: list[Alert], problems: list[str], now: float) -> list[Alert]:
    """What belongs at the top, beside the problems: each alert that lasts, and the latest recent event.

    Those with a command come first, and a user is named once.
    """
    shown: list[Alert] = []
    lasting = [alert for alert in alerts if alert.ended is None]
    for alert in sorted(lasting, key=lambda alert: (not alert.commands, alert.alert == "user-held")):
        named = {user for earlier in shown for user in earlier.users}
        repeats = alert.alert == "user-held" and named.issuperset(alert.users)
        if not repeats and not any(problem.endswith(alert.message) for problem in problems):
            shown.append(alert)
    events = [a for a in alerts if a.event and a.alarms and a.is_recent(now)]
    return shown + events[:1]
