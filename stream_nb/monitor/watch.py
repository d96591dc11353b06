"""What is known of a stage's health, for the monitor and for `status` alike."""

import msgspec

from stream_nb.monitor import floods, workers
from stream_nb.monitor.alerts import KEPT, REMEDIES, AlertLog, Episode
from stream_nb.monitor.faults import Faults
from stream_nb.monitor.refusals import Refusals
from stream_nb.monitor.remedies import Remedies
from stream_nb.records.metrics import AlertRecord, QualityRecord, WorkerRecord, decode_metrics
from stream_nb.records.wire import Incoming, TopicNames


class Watch:
    """Folds the metrics topic. After each reading, `review` brings the alerts up to date."""

    def __init__(self, topics: TopicNames, bootstrap_servers: str | None = None) -> None:
        remedies = Remedies(topics.name, bootstrap_servers)
        self.workers = workers.Workers()
        self.quality = QualityRecord(v=msgspec.UNSET)
        self.log = AlertLog()
        self.last_alerts: dict[str, float] = {}
        """When the stage last raised each kind of alert."""
        self.refusals = Refusals(topics.dead_letters)
        self.floods = floods.Floods(remedies)
        self._faults = Faults(remedies)
        self._quality_stamped = 0.0
        self._last: Incoming | None = None

    def take(self, record: Incoming) -> float | None:
        """Gives the time of a report of figures, and None for any other record."""
        report = None if self._is_read_again(record) else decode_metrics(record.value)
        if report is None:
            return None
        report.v = msgspec.UNSET  # `status` and the page give records without it.
        stamped = record.timestamp / 1000 or report.time
        if isinstance(report, AlertRecord):
            self._take_alert(report, stamped)
            return None
        if isinstance(report, WorkerRecord):
            self.workers.take(report, stamped)
        else:
            self.quality, self._quality_stamped = report, stamped
            self.refusals.take(report)
        self._follow_reports(stamped)
        return stamped

    def review(self, now: float) -> None:
        self._follow_reports(now)
        self.log.follow("workers", map(_lost, self.workers.lost(now)), now)
        self.log.follow("floods", self.floods.episodes(now), now)

    def quality_is_current(self, now: float) -> bool:
        return workers.age(self.quality.time, self._quality_stamped, now) <= workers.SILENT_SECONDS

    def _is_read_again(self, record: Incoming) -> bool:
        """That happens after a reconnection. A topic that was created anew has later times."""
        last = self._last
        if last and last.offset and record.offset <= last.offset and record.timestamp <= last.timestamp:
            return True
        self._last = record._replace(value=None)
        return False

    def _take_alert(self, alert: AlertRecord, stamped: float) -> None:
        kind = alert.alert
        if kind not in REMEDIES and (kind in self.last_alerts or len(self.last_alerts) < KEPT):
            self.last_alerts[kind] = max(alert.time, self.last_alerts.get(kind, 0.0))
        self.floods.take(alert)
        if begun := self._faults.take(alert):
            self._follow_reports(stamped, begun)
        elif kind != floods.KIND:
            self.log.note(alert, stamped)

    def _follow_reports(self, now: float, *begun: Episode) -> None:
        self.log.follow(
            "faults", [*begun, *self._faults.episodes(self.workers.reporting(now), self.quality)], now
        )
        self.log.follow("refusals", self.refusals.episodes(), now)


def _lost(worker: WorkerRecord) -> Episode:
    name = f"Worker {worker.worker}" + (f" ({worker.process})" if worker.process else "")
    return Episode(
        "worker-lost",
        worker.time,
        f"{name} has fallen silent, and was not stopped: it was killed, or is cut off from Kafka."
        " See its log, and start it or another.",
        f"{name} was silent, without having been stopped.",
        subject=worker.worker,
    )
