"""Everything that the monitor shows, folded from the stage's public records in bounded memory."""

import math
import threading
import time
from collections.abc import Callable, Iterable

import msgspec

from stream_nb.monitor import workers
from stream_nb.monitor.alerts import Alert, Episode, notices
from stream_nb.monitor.charts import POINT_SECONDS, Charts, Point
from stream_nb.monitor.rows import GivenLabels, Row, newest
from stream_nb.monitor.watch import Watch
from stream_nb.records.metrics import QualityRecord, WorkerRecord
from stream_nb.records.outputs import PredictionRecord, ResultRecord, decode_record
from stream_nb.records.wire import Incoming, TopicNames
from stream_nb.text import duration

# The topics are read every second. This long without a reading, the figures are old; and then that is a problem.
OLD_SECONDS = 12
UNREAD_SECONDS = 30
# How long after the last look the subjects are still looked up.
WATCHED_SECONDS = 10


class View(msgspec.Struct):
    """The board at one moment."""

    name: str
    now: float
    connected: bool
    old_since: float | None
    """Set while the topics cannot be read. All else is then as it was at this time, and the load is unknown."""
    problems: list[str]
    notices: list[Alert]
    """The alerts to show beside the problems."""
    warnings: list[str]
    """What an administrator should know, though it is no fault."""
    load: workers.Load
    lag: dict[str, int] | None
    workers: list[WorkerRecord]
    quality: QualityRecord
    quality_is_old: bool
    alerts: list[Alert]
    """Those that last, and then the others; newest first."""
    last_alerts: dict[str, float]
    """When each kind of alert was last raised."""
    history: list[Point]
    recent: list[Row]
    unsure: list[Row]

    def health(self) -> dict[str, object]:
        """For the health route. A stage with warnings still does its work."""
        lasting = [" ".join([each.message, *each.commands]) for each in self.notices if each.ended is None]
        warnings = lasting + self.warnings
        return {
            "healthy": not self.problems,
            "problems": self.problems,
            "warnings": warnings,
            "lag": self.lag,
        }


class Board:
    """One thread calls `take`; any thread may call the rest."""

    def __init__(
        self,
        topics: TopicNames,
        clock: Callable[[], float] = time.time,
        labels_trail: bool = False,
        bootstrap_servers: str | None = None,
    ) -> None:
        """`labels_trail` says that a label's result may come a round after its prediction."""
        self.watch = Watch(topics, bootstrap_servers)
        """For the thread that calls `take`."""
        self._topics, self._clock = topics, clock
        self._lock = threading.Lock()
        self._trouble: str | None = None
        self._read_at = clock()
        self._lag: dict[str, int] | None = None
        self._why_no_lag: str | None = None
        self._charts = Charts()
        self._given = GivenLabels()
        self._labels_trail = labels_trail
        self._held: list[Row] = []
        self._recent: list[Row] = []
        self._unsure: list[Row] = []
        self._watched_at = clock()

    @property
    def trouble(self) -> str | None:
        """Why the topics cannot be read at present."""
        return self._trouble

    @trouble.setter
    def trouble(self, cause: str | None) -> None:
        with self._lock:
            self._trouble, self._lag = cause, None if cause else self._lag
            outage = (
                [Episode("kafka-away", self._read_at, cause, "Kafka could not be read.")] if cause else []
            )
            self.watch.log.follow("outage", outage, self._clock())

    def take_lag(self, lag: dict[str, int] | None, why_not: str | None = None) -> None:
        with self._lock:
            self._lag, self._why_no_lag = lag, why_not

    def take(self, batch: Iterable[Incoming], describe: Callable[[list[Row]], None] | None = None) -> None:
        """Fold in some records. `describe` gives rows their subjects, before anybody sees them."""
        began = self._clock()
        rows: list[Row] = []
        for record in batch:
            self._take(record, rows)
        self._review(began)
        if self._labels_trail:
            rows = self._hold_back(rows)
        recent = newest([*rows, *self._recent])
        unsure = newest([*(row for row in rows if row.unsure), *self._unsure])
        nameless = [row for row in recent + unsure if row.subject is None]
        if describe and nameless and self._clock() - self._watched_at < WATCHED_SECONDS:
            describe(nameless)
        with self._lock:
            self._recent, self._unsure = recent, unsure
            self._given.mark(recent + unsure)

    def _hold_back(self, rows: list[Row]) -> list[Row]:
        """Rows past the newest labelled one wait a round. Else a busy stream would never show a label."""
        with self._lock:
            self._given.mark([*self._held, *rows])
        labelled = [row.time for row in [*self._held, *rows] if row.truth is not None]
        limit = max(labelled, default=math.inf)
        released, self._held = self._held, [row for row in rows if row.time > limit]
        return released + [row for row in rows if row.time <= limit]

    def _take(self, record: Incoming, rows: list[Row]) -> None:
        """What is no known record is passed over."""
        if record.topic == self._topics.predictions:
            prediction = decode_record(record.value, PredictionRecord)
            if prediction and (row := Row.of(prediction, record.timestamp / 1000)):
                rows.append(row)
        elif record.topic == self._topics.label_results:
            if result := decode_record(record.value, ResultRecord):
                self.take_result(result)
        elif record.topic == self._topics.metrics:
            with self._lock:
                when = self.watch.take(record)
                # What came while the monitor was not looking is charted at its own time, and without a lag.
                if when is not None and self._clock() - when > 2 * POINT_SECONDS:
                    self._chart(when, workers.load(self.watch.workers.reporting(when), lag=None))

    def take_result(self, result: ResultRecord) -> None:
        with self._lock:
            self._given.take(result)

    def _review(self, now: float) -> None:
        """Workers are judged as of the last reading, since their silence may be the monitor's own."""
        with self._lock:
            if self._trouble or now - self._read_at > OLD_SECONDS:
                self.watch.workers.excuse(self._read_at, now)
            self._read_at = now
            self.watch.review(now)
            self._chart(now, workers.load(self.watch.workers.at(now), self._lag))

    def _chart(self, when: float, load: workers.Load) -> None:
        self._charts.add(when, load, self.watch.quality if self.watch.quality_is_current(when) else None)

    def look_away(self) -> None:
        """Look up no subjects until somebody watches."""
        self._watched_at = -math.inf

    def view(self, watching: bool = False) -> View:
        """`watching` says that a person reads the rows, so that their subjects are worth looking up."""
        now, watch = self._clock(), self.watch
        if watching:
            self._watched_at = now
        with self._lock:
            self._given.mark(self._recent + self._unsure)
            trouble, unread = self._trouble, now - self._read_at
            if trouble is None and unread > UNREAD_SECONDS:
                trouble = f"Kafka has not answered for {duration(unread)}."
            old = trouble is not None or unread > OLD_SECONDS
            present, alerts = watch.workers.at(self._read_at), watch.log.alerts()
            problems = [trouble] if trouble else workers.problems(present)
            quality_is_old = old or not watch.quality_is_current(self._read_at)
            if quality_is_old and watch.quality.time and not (old or problems):
                problems = [workers.NO_LEADER]
            no_lag = [f"The lag is not known: {self._why_no_lag}"] if self._why_no_lag else []
            return View(
                name=self._topics.name,
                now=now,
                connected=trouble is None,
                old_since=self._read_at if old else None,
                problems=problems,
                notices=notices(alerts, problems, now),
                warnings=[] if old else no_lag + workers.warnings(present),
                load=workers.Load() if old else workers.load(present, self._lag),
                lag=None if old else self._lag,
                workers=present,
                quality=watch.quality,
                quality_is_old=quality_is_old,
                alerts=alerts,
                last_alerts=dict(watch.last_alerts),
                history=self._charts.at(now),
                recent=self._recent,
                unsure=self._unsure,
            )
