"""Follows a rise in the error rate, from the stage's alert until its labels are taken back."""

from collections import deque
from dataclasses import dataclass, field

from stream_nb.monitor.alerts import REMEDIES, ROLLBACK, Episode
from stream_nb.monitor.blame import Finding
from stream_nb.monitor.remedies import Remedies
from stream_nb.records.metrics import AlertRecord
from stream_nb.text import utc

KIND = "error-drift"
# A new kind of mail raises the same alert, and needs no undoing. So it ends by itself after this long.
LASTS_SECONDS = 3600
KEPT = 5


@dataclass
class Flood:
    alert: AlertRecord
    """The first of the stage's alerts."""
    latest: float
    """When the stage last raised one."""
    remedies: list[AlertRecord] = field(default_factory=list)
    """The rollbacks and undos since it began."""
    finding: Finding | None = None
    examined: float = 0.0
    """When the finding was made."""

    @property
    def users(self) -> list[str]:
        """Those whose labels alone explain it."""
        suspects = self.finding.suspects if self.finding else {}
        return [] if None in suspects else [user for user in suspects if user is not None]

    def undone(self, user: str) -> float | None:
        opening = f"The labels that {user} gave since "
        return next((each.time for each in self.remedies if each.message.startswith(opening)), None)

    def taken_back(self) -> float | None:
        times = [each.time for each in self.remedies if each.alert == ROLLBACK]
        undos = [time for user in self.users if (time := self.undone(user))]
        if undos and len(undos) == len(self.users):
            times.append(max(undos))
        return min(times, default=None)


class Floods:
    def __init__(self, remedies: Remedies) -> None:
        self.kept: deque[Flood] = deque(maxlen=KEPT)
        self._remedies = remedies

    def take(self, alert: AlertRecord) -> None:
        if alert.alert in REMEDIES:
            for flood in self.kept:
                if alert.time - flood.latest < LASTS_SECONDS:
                    flood.remedies.append(alert)
        elif alert.alert == KIND:
            last = self.kept[-1] if self.kept else None
            if last and not last.remedies and alert.time - last.latest < LASTS_SECONDS:
                last.latest = alert.time
            else:
                self.kept.append(Flood(alert, alert.time))

    def episodes(self, now: float) -> list[Episode]:
        return [self._episode(flood, now) for flood in self.kept]

    def _episode(self, flood: Flood, now: float) -> Episode:
        told = flood.alert.message
        episode = Episode(
            KIND, flood.alert.time, f"{told} Wrong labels do that, or a new kind of mail.", told
        )
        if finding := flood.finding:
            advice, episode.commands = self._advice(flood, finding)
            episode.past = f"{told} {_facts(finding)}"
            episode.present = f"{told} Likely cause: {_cause(flood, finding)}. {_facts(finding)} {advice}"
            episode.users = [user for user in finding.suspects if user is not None]
        if (undone := flood.taken_back()) is not None:
            episode.ended, episode.past = undone, f"{episode.past} Labels were then taken back."
        elif now - flood.latest > LASTS_SECONDS:
            episode.ended = flood.latest + LASTS_SECONDS
        return episode

    def _advice(self, flood: Flood, finding: Finding) -> tuple[str, list[str]]:
        if finding.typical.frozen:
            return "The model is frozen, so there is nothing to undo.", []
        if finding.is_review:
            return "They seldom contradicted a sure verdict, so there is nothing to undo.", []
        if users := [user for user in flood.users if flood.undone(user) is None]:
            commands = [self._remedies.undo(user, finding.suspects[user].first) for user in users]
            return "If they are wrong, this undoes them:", commands
        first = min(share.first for share in [finding.whole, *finding.suspects.values()])
        return "If they are wrong, this takes back all labels since then:", [self._remedies.rollback(first)]


def _cause(flood: Flood, finding: Finding) -> str:
    if flood.users:
        return f"wrong labels from {' and '.join(flood.users)}"
    if finding.is_review:
        return "a review of doubtful mail, whose verdicts are often wrong"
    if finding.suspects:
        return f"wrong labels in {finding.typical.topic}, or a new kind of mail"
    return "a new kind of mail, as many users' labels share in it"


def _facts(finding: Finding) -> str:
    shares = {
        "without a user" if user is None else f"from {user}": share
        for user, share in finding.suspects.items()
    }
    counts = " and ".join(
        f"{share.errors:,} of {share.labels:,} labels {whose}"
        for whose, share in (shares or {"from all users": finding.whole}).items()
    )
    first = min(share.first for share in shares.values() or [finding.whole])
    since, label = utc(first), finding.typical.label
    return f"Since {since}, {counts} contradicted the verdict, most often by saying “{label}”."
