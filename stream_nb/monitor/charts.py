"""The points of the charts."""

from collections import deque

import msgspec

from stream_nb.monitor.workers import Load
from stream_nb.records.metrics import QualityRecord

# One point for each round of the workers' reports, and ten minutes of them.
POINT_SECONDS = 2
POINTS = 300
# A longer silence than this is drawn as a gap.
GAP_SECONDS = 12
CHARTED_CLASSES = 20
# The error rate of fewer labels is noise, and would set the chart's scale for ten minutes.
CHARTED_LABELS = 10


class Point(msgspec.Struct):
    time: float
    load: Load
    recent_error: float | None = None
    overall_error: float | None = None
    shares: dict[str, float] = {}
    other_share: float | None = None
    """That of the classes which `shares` has no room for."""
    unsure: float | None = None


class Charts:
    def __init__(self) -> None:
        self._points: deque[Point] = deque(maxlen=POINTS)

    def add(self, time: float, load: Load, quality: QualityRecord | None) -> None:
        """`quality` is None if no current report tells it."""
        points = self._points
        if points and time // POINT_SECONDS < points[-1].time // POINT_SECONDS:
            return
        if points and time // POINT_SECONDS == points[-1].time // POINT_SECONDS:
            points.pop()
        points.append(Point(time, load) if quality is None else _point(time, load, quality))

    def at(self, now: float) -> list[Point]:
        return [point for point in self._points if now - point.time < POINTS * POINT_SECONDS]


def _point(time: float, load: Load, quality: QualityRecord) -> Point:
    recent = quality.recent
    point = Point(time, load, unsure=recent.unsure_share)
    largest = sorted(quality.predicted, key=quality.predicted.__getitem__, reverse=True)
    shares = [(label, round(recent.class_shares.get(label) or 0.0, 4)) for label in largest]
    point.shares = dict(shares[:CHARTED_CLASSES])
    if others := shares[CHARTED_CLASSES:]:
        point.other_share = sum(share for _, share in others)
    if quality.labelled >= CHARTED_LABELS:
        point.recent_error, point.overall_error = recent.error_rate, quality.error_rate
    return point
