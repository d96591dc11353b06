"""What the history keeps of a prediction and of a label."""

import heapq
import math
from typing import Self

import msgspec
from msgspec import UNSET

from stream_nb.classifier.caution import CLEAR_ODDS
from stream_nb.classifier.message import ledger_key
from stream_nb.model.ledger import key_code
from stream_nb.records.outputs import PredictionRecord, ResultRecord
from stream_nb.records.wire import Incoming, Location

KEPT_CLASSES = 5
KEPT_EVIDENCE = 12

_OFFSET_BITS, _PARTITION_BITS = 12, 9
_PLACE_BITS = _OFFSET_BITS + _PARTITION_BITS
LAST_KEY = (1 << 63) - 1
_LAST_MILLISECOND = LAST_KEY >> _PLACE_BITS  # in the year 2109


def key_of(milliseconds: int, partition: int, offset: int) -> int:
    """A record's time, followed by the low bits of its place.

    So keys sort by time, and a rebuilt index gives each prediction the key that it had.
    """
    place = (partition % (1 << _PARTITION_BITS)) << _OFFSET_BITS | offset % (1 << _OFFSET_BITS)
    return max(0, min(milliseconds, _LAST_MILLISECOND)) << _PLACE_BITS | place


def first_key_at(time: float) -> int:
    return key_of(math.ceil(1000 * max(0, min(time, _LAST_MILLISECOND))), 0, 0)


def time_of(key: int) -> float:
    return (key >> _PLACE_BITS) / 1000


def message_code(id: str, digest: str) -> int:
    """What a model's ledger knows a message by."""
    return key_code(ledger_key(id, digest))


def signed(code: int) -> int:
    """A 64-bit code as SQLite can hold it. `unsigned` gives it back."""
    return code - (1 << 63)


def unsigned(stored: int) -> int:
    return stored + (1 << 63)


class Entry(msgspec.Struct, array_like=True):
    """One prediction."""

    key: int
    id: str
    digest: str
    source: Location
    label: str | None
    probabilities: dict[str, float]
    """Those of the verdict and of the most probable classes."""
    unsure: bool
    actionable: bool | None
    decided_by: str | None
    model_version: int | None = None
    """This and the two before it are None for an entry that was made from one of the board's rows."""
    users: list[str] = []
    personal: dict[str, tuple[str | None, str]] = {}
    """For each of several users whose verdict differed: its label, and what decided it."""
    evidence: list[tuple[str, float]] = []
    subject: str = ""
    sender: str = ""
    unread: str | None = None
    """Why the subject and the sender are not known."""

    @classmethod
    def of(cls, prediction: PredictionRecord, record: Incoming) -> Self | None:
        """None for what no stage writes: a prediction that names no input record, or has a NaN or an infinity."""
        if prediction.id is None or prediction.source is UNSET:
            return None
        source = prediction.source.location
        if not (0 <= source.partition <= LAST_KEY and 0 <= source.offset <= LAST_KEY):
            return None
        evidence = [(each.feature, each.weight) for each in (prediction.evidence or [])[:KEPT_EVIDENCE]]
        numbers = [*prediction.probabilities.values(), *(weight for _, weight in evidence)]
        if not all(map(math.isfinite, numbers)):  # It would be stored as null, which reads as damage.
            return None
        personal = prediction.personal or {}
        return cls(
            key=key_of(record.timestamp, record.partition, record.offset),
            id=prediction.id,
            digest=prediction.digest,
            source=source,
            label=prediction.label,
            probabilities=_likeliest(prediction.probabilities, prediction.label),
            unsure=prediction.unsure,
            actionable=prediction.may_act,
            decided_by=prediction.decided_by or "model",
            model_version=prediction.model_version,
            users=prediction.users or [],
            personal={user: (own.label, own.decided_by) for user, own in personal.items()},
            evidence=evidence,
        )

    @property
    def time(self) -> float:
        return time_of(self.key)

    @property
    def message(self) -> int:
        return message_code(self.id, self.digest)

    @property
    def margin(self) -> float:
        """By how much the most probable class leads the next."""
        first, second = self._top_two()
        return first - second

    def is_doubtful(self, has_unsure_band: bool) -> bool:
        """Without `--unsure` a mature model marks nothing as unsure, so its close calls count too."""
        if self.unsure or not self.actionable:
            return True
        first, second = self._top_two()
        return not has_unsure_band and first < CLEAR_ODDS * second

    def _top_two(self) -> tuple[float, float]:
        first, second, *_ = *sorted(self.probabilities.values(), reverse=True), 0.0, 0.0
        return first, second


def _likeliest(probabilities: dict[str, float], verdict: str | None) -> dict[str, float]:
    if len(probabilities) <= KEPT_CLASSES:
        return probabilities
    kept = {verdict, *heapq.nlargest(KEPT_CLASSES, probabilities, key=probabilities.__getitem__)}
    return {label: probability for label, probability in probabilities.items() if label in kept}


class LabelEvent(msgspec.Struct, array_like=True):
    """A label that somebody gave, and what became of it at the time."""

    message: int
    time: float
    label: str | None
    outcome: str
    reason: str | None
    user: str | None
    by: str | None
    """None where the label result does not say."""
    source: Location

    @classmethod
    def of(cls, result: ResultRecord, time: float) -> Self | None:
        """None for a label that met no message."""
        if result.id is None or result.digest is None:
            return None
        return cls(
            message=message_code(result.id, result.digest),
            time=time,
            label=result.label,
            outcome=result.outcome,
            reason=result.reason or None,
            user=result.user or None,
            by=result.by or None,
            source=result.source.location,
        )
