"""The board in Prometheus's text format. A figure that is not known, or is old, has no sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_nb.model.ledger import Outcome
from stream_nb.monitor.board import View
from stream_nb.monitor.workers import alive
from stream_nb.records.metrics import Figures, QualityRecord, WorkerRecord

PREFIX = "stream_nb_"
WORKER_STATES = ("running", "restoring", "stopped", "silent", "unknown")
# These series start at 0. Prometheus sees no rise in a counter's first sample.
REASONS = ("bad-json", "bad-record", "bad-value", "bad-label", "empty", "limit")
OUTCOMES = (*get_args(Outcome.__annotations__["outcome"]), "unmatched")

Samples = Iterable[tuple[Sequence[str], float | None]]


def exposition(view: View) -> bytes:
    return generate_latest(_Board(view))


class _Board(Collector):
    def __init__(self, view: View) -> None:
        self._view = view

    def collect(self) -> Iterator[Metric]:
        view = self._view
        lasting = Counter(alert.alert for alert in view.alerts if alert.ended is None)
        yield _single("kafka_up", "Whether the monitor can read the topics.", view.connected)
        yield _single("problems", "Problems that the health route lists.", len(view.problems))
        yield _gauge(
            "last_alert_timestamp_seconds",
            "When the alert was last raised.",
            ["alert"],
            _each(view.last_alerts),
        )
        if view.old_since is not None:
            return
        states = Counter(worker.state for worker in view.workers)
        yield _gauge("lasting_alerts", "Alerts that have not ended.", ["alert"], _each(lasting))
        yield _gauge("workers", "Workers in each state.", ["state"], _from_zero(WORKER_STATES, states))
        yield _single("lag_records", "Records waiting, by the broker's offsets.", view.load.lag)
        yield _gauge("topic_lag_records", "Records waiting in a topic.", ["topic"], _each(view.lag or {}))
        yield from _workers(alive(view.workers))
        # Without a report, zeros would read as a reset of every counter.
        if view.quality.time:
            yield from _totals(view.quality)
        if not view.quality_is_old:
            yield _single("held_users", "Users who are held altogether.", len(view.quality.held_users))
            yield from _windows({"overall": view.quality, "recent": view.quality.recent})
            yield from _thresholds(view.quality)


def _workers(workers: list[WorkerRecord]) -> Iterator[Metric]:
    rates = [([one.worker], one.rate) for one in workers]
    versions = [([one.worker], one.model.version) for one in workers if one.model]
    lags = [sample for one in workers for sample in _each(one.lag, one.worker)]
    latencies = [
        ([one.worker, name], value / 1000)
        for one in workers
        for name, value in (one.latency_ms or {}).items()
    ]
    yield _gauge("worker_messages_per_second", "Messages scored.", ["worker"], rates)
    yield _gauge("worker_model_version", "The version of the worker's model.", ["worker"], versions)
    yield _gauge("worker_lag_records", "Offsets that it knows to be waiting.", ["worker", "topic"], lags)
    yield _gauge("worker_latency_seconds", "From input to prediction.", ["worker", "percentile"], latencies)


def _totals(quality: QualityRecord) -> Iterator[Metric]:
    yield _counter("predictions", "Predictions published.", [], [([], quality.predictions)])
    yield _counter("dead_letters", "Records refused.", ["reason"], _from_zero(REASONS, quality.dead_letters))
    yield _counter("label_outcomes", "Labels answered.", ["outcome"], _from_zero(OUTCOMES, quality.outcomes))
    yield _single("last_learned_timestamp_seconds", "When the model last changed.", quality.last_learned)
    yield _single(
        "last_snapshot_timestamp_seconds", "When a snapshot was last written.", quality.last_snapshot
    )


def _windows(windows: Mapping[str, Figures]) -> Iterator[Metric]:
    for name, field, meaning in [
        ("accuracy_ratio", "accuracy", "Labelled predictions that were right."),
        ("log_loss", "log_loss", "Mean log loss of the labelled predictions."),
        ("labelled_ratio", "labelled_share", "Predictions that have a label."),
        ("unsure_ratio", "unsure_share", "Predictions that were unsure."),
        ("corrections_per_thousand", "corrections_per_thousand", "Known errors in 1,000 predictions."),
    ]:
        samples = [([window], getattr(figures, field)) for window, figures in windows.items()]
        yield _gauge(name, meaning, ["window"], samples)
    for name, field, meaning in [
        ("class_ratio", "class_shares", "Predictions that were sure of this class."),
        ("precision_ratio", "precision", "Labelled predictions of this class that were right."),
        ("recall_ratio", "recall", "Messages of this class that were predicted so."),
    ]:
        by_class = [sample for window, of in windows.items() for sample in _each(getattr(of, field), window)]
        yield _gauge(name, meaning, ["window", "class"], by_class)
    cells = [
        sample
        for window, figures in windows.items()
        for true, row in figures.confusion.items()
        for sample in _each(row, window, true)
    ]
    yield _gauge("confusion", "Labelled predictions.", ["window", "true", "predicted"], cells)


def _thresholds(quality: QualityRecord) -> Iterator[Metric]:
    for field in "precision", "recall":
        samples = [
            ([quality.positive or "", f"{row.threshold:.3g}", f"{row.cost:g}"], getattr(row, field))
            for row in quality.thresholds
        ]
        meaning = f"The {field} that the class would have had at this cost."
        yield _gauge(f"threshold_{field}_ratio", meaning, ["class", "threshold", "cost"], samples)


def _each(values: Mapping[str, float | None], *first: str) -> Samples:
    return [([*first, name], value) for name, value in values.items()]


def _from_zero(names: Iterable[str], counts: Mapping[str, int]) -> Samples:
    return _each({**dict.fromkeys(names, 0), **counts})


def _single(name: str, meaning: str, value: float | None) -> Metric:
    return _gauge(name, meaning, [], [([], value)])


def _gauge(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=labels), samples)


def _counter(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric(labels, float(value))
    return family
