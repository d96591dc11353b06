"""Notices when most of the latest input is refused as dead letters."""

from collections import Counter, deque
from dataclasses import dataclass

from stream_nb.monitor.alerts import Episode
from stream_nb.records.metrics import Figures, QualityRecord

# The latest input is that of the fewest reports that hold this many records.
LEAST_RECORDS = 10


@dataclass
class _Totals:
    predictions: int
    refused: Counter[str]

    @classmethod
    def of(cls, figures: Figures) -> "_Totals":
        return cls(figures.predictions, Counter(figures.dead_letters))

    def __sub__(self, other: "_Totals") -> "_Totals":
        return _Totals(self.predictions - other.predictions, self.refused - other.refused)

    @property
    def records(self) -> int:
        return self.predictions + self.refused.total()


class Refusals:
    def __init__(self, topic: str) -> None:
        self.reasons: list[str] = []
        """From the headers of the latest dead letters."""
        self._topic = topic
        self._totals: deque[_Totals] = deque(maxlen=LEAST_RECORDS + 1)
        """The stage's totals, each time that they changed."""
        self._began: tuple[float, _Totals] | None = None

    @property
    def lasting(self) -> bool:
        return self._began is not None

    def take(self, quality: QualityRecord) -> None:
        now = _Totals.of(quality)
        if not self._totals or now.records < self._totals[-1].records:  # The first report, or a new stage.
            self._totals.clear()
            self._totals.append(now - _Totals.of(quality.recent))
            self._began = None
        if now.records > self._totals[-1].records:
            self._totals.append(now)
        enough = (each for each in reversed(self._totals) if now.records - each.records >= LEAST_RECORDS)
        before = next(enough, self._totals[0])
        latest = now - before
        if latest.refused.total() <= latest.predictions:
            self._began, self.reasons = None, []
        elif self._began is None:
            self._began = quality.time, before

    def episodes(self) -> list[Episode]:
        if self._began is None:
            return []
        start, before = self._began
        since = self._totals[-1] - before
        codes = ", ".join(f"{count:,} {code}" for code, count in since.refused.most_common())
        share = f"{since.refused.total():,} of {since.records:,} records ({codes})"
        samples = (
            " Sample reasons: " + "; ".join(f"“{each}”" for each in self.reasons) if self.reasons else ""
        )
        present = f"Most of the latest input is refused, and goes to {self._topic}: {share}.{samples}"
        return [Episode("dead-letters", start, present, f"Most of the input was refused: {share}.{samples}")]
