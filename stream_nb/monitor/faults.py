"""Finds the end of the states that the stage announces only when they begin: a worker's fault, a user's hold."""

import re
from collections.abc import Iterator
from datetime import datetime

from stream_nb.model.people.burst import burst_alert
from stream_nb.monitor.alerts import Episode
from stream_nb.monitor.remedies import Remedies
from stream_nb.records.metrics import MAX_HELD_NAMED, AlertRecord, QualityRecord, WorkerRecord

PAST_FAULTS = {
    "learning-stalled": "Learning had stopped.",
    "worker-failing": "Kafka kept failing a worker.",
    "state-directory": "A worker could not use its state directory.",
    "snapshot-failed": "Snapshots failed.",
    "registry-away": "A worker waited for the schema registry.",
}
# A worker lists its fault among its problems for as long as it lasts. The cause, at the end, may change.
_SAME_OPENING = 20

_HELD = re.compile(r"Many labels from (.+) contradict the model, .* --since (\S+Z)( -- .+)?`\.")


class Faults:
    def __init__(self, remedies: Remedies) -> None:
        self._remedies = remedies
        self._faults: dict[str, AlertRecord] = {}
        self._lasting: set[str] = set()
        self._holds: dict[str, tuple[float, float]] = {}
        """For each user: when the hold began, and when the burst did."""

    def take(self, alert: AlertRecord) -> Episode | None:
        """The episode that the alert begins. None if it is of another kind."""
        if alert.alert in PAST_FAULTS:
            if alert.alert not in self._lasting:  # Else another worker has the same fault.
                self._faults[alert.alert] = alert
            return _fault(self._faults[alert.alert], alert.message)
        if alert.alert == "user-held" and (held := _held(alert.message)):
            user, since = held
            self._holds.pop(user, None)
            self._holds[user] = alert.time, since
            if len(self._holds) > MAX_HELD_NAMED:
                del self._holds[next(iter(self._holds))]
            return self._hold(user)
        return None

    def episodes(self, workers: list[WorkerRecord], quality: QualityRecord) -> list[Episode]:
        problems = [problem for worker in workers for problem in worker.problems]
        faults = list(self._among(problems))
        self._lasting = {episode.kind for episode in faults}
        held = [u for u, (start, _) in self._holds.items() if u in quality.held_users or quality.time < start]
        return faults + [self._hold(user) for user in held]

    def _among(self, problems: list[str]) -> Iterator[Episode]:
        for alert in self._faults.values():
            if same := [each for each in problems if each.startswith(alert.message[:_SAME_OPENING])]:
                yield _fault(alert, same[0])

    def _hold(self, user: str) -> Episode:
        start, since = self._holds[user]
        return Episode(
            "user-held",
            start,
            f"Many labels from {user} contradict the model, so that user's labels now hold only for their"
            " own mail. If they were a mistake, this takes them out:",
            f"Many labels from {user} contradicted the model, and that user was held.",
            subject=user,
            users=[user],
            commands=[self._remedies.undo(user, since)],
        )


def _fault(alert: AlertRecord, problem: str) -> Episode:
    return Episode(alert.alert, alert.time, problem, PAST_FAULTS[alert.alert])


def _held(message: str) -> tuple[str, float] | None:
    """The user, and the start of their burst. A name can hold any words, so the reading is checked."""
    if match := _HELD.fullmatch(message):
        try:
            user, since = match[1], datetime.fromisoformat(match[2]).timestamp()
        except ValueError:
            return None
        if burst_alert(user, since) == message:
            return user, since
    return None
