"""Publishes a worker's own figures, the stage's when it leads, and alerts about the worker's surroundings."""

import logging
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.errors import ClientError
from stream_nb.kafka.client.producer import Producer
from stream_nb.kafka.replica import Replica
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker.vitals import Vitals
from stream_nb.model.model import Model
from stream_nb.model.settings import NEWEST_EDITION
from stream_nb.records.metrics import (
    MAX_HELD_NAMED,
    ModelState,
    QualityRecord,
    WorkerRecord,
    alert_record,
    metrics_record,
)
from stream_nb.records.wire import Outgoing
from stream_nb.stage.score import ScoredBatch

log = logging.getLogger(__name__)

REPORT_SECONDS = 2.0
STALL_SECONDS = 30  # a dead worker's transaction is aborted well before this
_FAILURES_TO_ALERT = 3  # within STALL_SECONDS; one or two come with any rebalance
_RECOVERED_SECONDS = 10  # of work without a failure
_STOPPING_WORK = ("registry-away", "state-directory", "worker-failing")  # the problems that end readiness
_ALERTS_HELD = 100  # while Kafka is away
_USERS_IGNORED = (
    "Records name users, who are ignored because the model is of edition 1: every label teaches everybody."
    " Run `stream-nb model upgrade`."
)
NO_LAG = {"in": 0, "labels": 0, "events": 0}


class Reporter:
    """Reports go outside the transactions, so they also come while a worker restores or is stuck."""

    def __init__(
        self,
        connection: Connection,
        topics: Topics,
        worker: str,
        replica: Replica,
        vitals: Vitals,
        positive: str | None = None,
        options: Sequence[str] = (),
    ) -> None:
        self.is_in_group: Callable[[], bool] = lambda: False
        """Each session brings its own."""
        self._connection, self._topics, self._worker, self._replica = connection, topics, worker, replica
        self._vitals, self._positive, self._options = vitals, positive, list(options)
        self._producer: Producer | None = None
        self._totals = {"predictions": 0, "dead_letters": 0, "passed_over": 0}
        self._process = f"{os.getpid()}@{socket.gethostname()}"
        self._latencies: list[float] = []
        self._last = time.monotonic() - REPORT_SECONDS
        self._failures: deque[tuple[float, str]] = deque(maxlen=_FAILURES_TO_ALERT)
        self._problems: dict[str, str] = {}
        self._alerts: deque[Outgoing] = deque(maxlen=_ALERTS_HELD)
        self._learned_to = (0, time.monotonic())
        self._catching_up_to = (0, time.monotonic())
        """The learn log's end as it once was, and when that was."""
        self._ignored_users = False

    @property
    def due(self) -> bool:
        return time.monotonic() - self._last >= REPORT_SECONDS

    def committed(self, scored: ScoredBatch) -> None:
        self._totals["predictions"] += scored.predicted.total()
        self._totals["dead_letters"] += scored.dead_letters.total()
        self._totals["passed_over"] += scored.passed_over
        if scored.ignored_users and not self._ignored_users:
            log.warning(_USERS_IGNORED)
            self._ignored_users = True
        now, topic = time.time() * 1000, self._topics.input
        self._latencies += [now - record.timestamp for record in scored.consumed if record.topic == topic]

    def failed(self, error: Exception) -> None:
        """Note a failure, and drop the connection. A long outage is logged once, not at every attempt."""
        now, cause = time.monotonic(), str(error)
        if not any(cause == earlier and now - when < STALL_SECONDS for when, earlier in self._failures):
            log.warning("Reconnecting, to resume from the committed offsets: %s", cause)
        self._failures.append((now, cause))
        self._vitals.note([f"The worker is reconnecting to Kafka: {cause}"])
        self.close()
        if self._failing():  # A worker that never gets as far as a turn would else only fall silent.
            with suppress(BrokerError):
                self.report("restoring")

    def alert(self, alert: str, message: str) -> None:
        log.warning("%s", message)
        self._alerts.append(alert_record(self._topics, time.time(), alert, message))
        with suppress(BrokerError):  # It then goes with the next report.
            self._send([])

    def report(
        self,
        state: str,
        leader: bool = False,
        lag: Mapping[str, int] = NO_LAG,
        problems: Mapping[str, str | None] | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        """`problems` are by the alert that each raises when it appears."""
        replica, now = self._replica, time.time()
        if (
            state == "running"
            and self._failures
            and time.monotonic() - self._failures[-1][0] > _RECOVERED_SECONDS
        ):
            self._failures.clear()
        own = {"learning-stalled": self._stall() if leader else None, "worker-failing": self._failing()}
        present = {alert: message for alert, message in {**(problems or {}), **own}.items() if message}
        self._vitals.note(self._obstacles(state, present))
        self._note(present)
        if replica.diverged_at is not None:
            message = f"Worker {self._worker} differed from the leader at version {replica.diverged_at}."
            self.alert("workers-disagree", f"{message} It loads the leader's snapshot.")
            replica.diverged_at = None
        held = replica.state or replica.orphan
        model = None if held is None else ModelState.of(held.model)
        if self._ignored_users and held is not None and held.model.settings.edition == 1:
            warnings = [*warnings, _USERS_IGNORED]
        rate, latency_ms = self._load()
        worker = WorkerRecord(
            time=now,
            worker=self._worker,
            state=state,
            leader=leader,
            model=model,
            rate=rate,
            latency_ms=latency_ms,
            lag={**lag, "learn": replica.lag},
            totals=self._totals,
            problems=list(self._problems.values()),
            edition=NEWEST_EDITION,
            process=self._process,
            warnings=list(warnings),
            options=self._options,
        )
        records = [metrics_record(self._topics, worker)] if model or self._problems else []
        if leader and replica.state is not None:
            saved = None if replica.last_snapshot is None else replica.last_snapshot.time
            quality = QualityRecord.of(replica.state.quality, now, model, saved, self._positive)
            quality.held_users = _held_users(replica.state.model, now)
            records.append(metrics_record(self._topics, quality))
        self._send(records)

    def close(self) -> None:
        if self._producer is not None:
            with suppress(ClientError):
                self._producer.flush(1)
            self._producer.close()
            self._producer = None

    def _load(self) -> tuple[float, dict[str, float] | None]:
        """Messages a second since the last report, and the percentiles of their latencies."""
        latencies, self._latencies = self._latencies, []
        now = time.monotonic()
        elapsed, self._last = now - self._last, now
        if not latencies:
            return 0.0, None
        percentiles = np.percentile(latencies, (50, 95, 99)).clip(0).round(1).tolist()
        rate = round(len(latencies) / elapsed, 1)
        return rate, dict(zip(("p50", "p95", "p99"), percentiles, strict=True))

    def _obstacles(self, state: str, problems: Mapping[str, str]) -> list[str]:
        """Why the worker is not ready."""
        obstacles = [problems[alert] for alert in _STOPPING_WORK if alert in problems]
        if state == "stopped":
            obstacles.append("The worker is stopping.")
        elif self._replica.state is None:
            obstacles.append("The worker has no model yet.")
        elif state == "running":
            if not self.is_in_group():
                obstacles.append("Kafka does not answer the worker's heartbeats, so it has lost its group.")
            if self._trails_the_log():
                obstacles.append(f"The worker's model is over {STALL_SECONDS} s behind {self._topics.learn}.")
        elif not obstacles:
            obstacles.append("The worker is catching up with the learn log, or waiting to join its group.")
        return obstacles

    def _trails_the_log(self) -> bool:
        """A busy stage always has some lag, so this asks how long ago the worker's position was the end."""
        position, lag, now = self._replica.position, self._replica.lag, time.monotonic()
        if not lag or position >= self._catching_up_to[0]:
            self._catching_up_to = (position + lag, now)
        return now - self._catching_up_to[1] > STALL_SECONDS

    def _note(self, present: dict[str, str]) -> None:
        for alert in present.keys() - self._problems.keys():
            self.alert(alert, present[alert])
        self._problems = present

    def _failing(self) -> str | None:
        if (
            len(self._failures) < _FAILURES_TO_ALERT
            or time.monotonic() - self._failures[0][0] > STALL_SECONDS
        ):
            return None
        return f"Kafka keeps failing this worker: {self._failures[-1][1]}"

    def _stall(self) -> str | None:
        position, now = self._replica.position, time.monotonic()
        if position != self._learned_to[0] or not self._replica.lag:
            self._learned_to = (position, now)
        if now - self._learned_to[1] < STALL_SECONDS:
            return None
        return f"Learning has stopped at offset {position} of {self._topics.learn}. Run `stream-nb status`."

    def _send(self, records: Sequence[Outgoing]) -> None:
        self._producer = self._producer or Producer(self._connection)
        while self._alerts:
            self._producer.send(self._alerts[0])
            self._alerts.popleft()
        for record in records:
            self._producer.send(record)


def _held_users(model: Model, now: float) -> list[str]:
    users = model.people.users.values() if model.people else ()
    return sorted(user.name for user in users if user.burst.holds_at(now))[:MAX_HELD_NAMED]
