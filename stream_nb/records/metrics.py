"""The records of the metrics topic, for those who write them and those who read them.

A reader passes over the fields and the types of record that a later release adds.
A field added here needs a default, which is what the records of earlier releases mean.
"""

from typing import Literal, Self

import msgspec
from msgspec import UNSET, UnsetType

from stream_nb.metrics.quality import Quality
from stream_nb.model.model import Model
from stream_nb.records.outputs import VERSION, decode_record
from stream_nb.records.wire import Outgoing, TopicNames

MAX_HELD_NAMED = 100


class ModelState(msgspec.Struct):
    version: int | None = None
    checksum: str | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.version, model.checksum())


class WorkerRecord(msgspec.Struct, kw_only=True):
    v: int | UnsetType = VERSION
    type: Literal["worker"] = "worker"
    time: float
    worker: str
    state: str = "running"
    leader: bool = False
    model: ModelState | None = None
    rate: float = 0.0
    latency_ms: dict[str, float] | None = None
    lag: dict[str, int | None] = {}
    totals: dict[str, int] | UnsetType = UNSET
    problems: list[str] = []
    edition: int = 1
    """The newest model edition that the worker knows."""
    process: str | None = None
    """Tells apart two processes that have the same worker id."""
    warnings: list[str] = []
    """What an administrator should know, though the worker is well."""
    options: list[str] | None = None
    """The options in force that decide what becomes of a record, such as `--route`."""


class Covered(msgspec.Struct):
    """A stretch of the stream: its predictions, the labels that scored them, and the errors among those."""

    predictions: int = 0
    labelled: int = 0
    errors: int = 0


class Threshold(msgspec.Struct):
    """What the labelled messages would have been given, had the positive class had this cost."""

    threshold: float
    cost: float
    given: int
    precision: float | None
    recall: float | None


class Figures(msgspec.Struct, kw_only=True):
    predictions: int = 0
    predicted: dict[str, int] = {}
    unsure: int = 0
    class_shares: dict[str, float | None] = {}
    unsure_share: float | None = None
    labelled_share: float | None = None
    corrections_per_thousand: float | None = None
    coverage: Covered | None = None
    """The counts that the two figures above are made of. Late labels make it longer than `predictions`."""
    dead_letters: dict[str, int] = {}
    outcomes: dict[str, int] = {}
    labelled: int = 0
    errors: int = 0
    accuracy: float | None = None
    log_loss: float | None = None
    precision: dict[str, float | None] = {}
    recall: dict[str, float | None] = {}
    confusion: dict[str, dict[str, int]] = {}

    @property
    def error_rate(self) -> float | None:
        return None if self.accuracy is None else 1 - self.accuracy


class QualityRecord(Figures):
    """The figures since the stage began, and the same ones again under `recent`."""

    v: int | UnsetType = VERSION
    type: Literal["quality"] = "quality"
    time: float = 0.0
    model: ModelState | None = None
    last_snapshot: float | None = None
    last_learned: float | None = None
    held_users: list[str] = []
    """The users who are held altogether at present; the first `MAX_HELD_NAMED` of them."""
    recent: Figures = msgspec.field(default_factory=Figures)
    positive: str | None = None
    """The class to be caught, which `thresholds` is about."""
    thresholds: list[Threshold] = []

    @classmethod
    def of(
        cls,
        quality: Quality,
        time: float,
        model: ModelState | None,
        last_snapshot: float | None,
        positive: str | None = None,
    ) -> Self:
        record = msgspec.convert(quality.report(positive), cls)
        return msgspec.structs.replace(record, time=time, model=model, last_snapshot=last_snapshot)


class AlertRecord(msgspec.Struct, kw_only=True):
    v: int | UnsetType = VERSION
    type: Literal["alert"] = "alert"
    time: float
    alert: str
    message: str


MetricsRecord = WorkerRecord | QualityRecord | AlertRecord

_TYPES: dict[str, type[MetricsRecord]] = {
    "worker": WorkerRecord,
    "quality": QualityRecord,
    "alert": AlertRecord,
}


class _Typed(msgspec.Struct):
    type: str


def decode_metrics(value: bytes | None) -> MetricsRecord | None:
    """None for anything but a known type of record."""
    typed = decode_record(value, _Typed)
    if typed is None or typed.type not in _TYPES:
        return None
    return decode_record(value, _TYPES[typed.type])


def metrics_record(topics: TopicNames, record: MetricsRecord) -> Outgoing:
    return Outgoing(topics.metrics, msgspec.json.encode(record), partition=0)


def alert_record(topics: TopicNames, time: float, alert: str, message: str) -> Outgoing:
    return metrics_record(topics, AlertRecord(time=time, alert=alert, message=message))
