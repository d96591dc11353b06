"""Whether one worker is live and ready. Its loop writes this down, and the probes' thread reads it."""

import time
from collections.abc import Callable, Sequence

STUCK_SECONDS = 120.0  # twice the longest that one step waits for Kafka, which is for new topics
_SILENT_SECONDS = 15  # a working loop reports every 2 s, and a commit can take 10 s


class Vitals:
    def __init__(
        self, stuck_after: float = STUCK_SECONDS, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._stuck_after, self._clock = stuck_after, clock
        self._turned_at = clock()
        self._readiness: tuple[float, Sequence[str]] = (clock(), ["The worker is starting."])

    def turned(self) -> None:
        """The loop has come round, whether to work, to restore or to wait for a server."""
        self._turned_at = self._clock()

    def note(self, obstacles: Sequence[str]) -> None:
        """Says all that keeps the worker from its work now. With none, it is ready."""
        self.turned()
        self._readiness = (self._clock(), obstacles)

    def why_not_live(self) -> Sequence[str]:
        still = self._clock() - self._turned_at
        return [f"The worker's loop has been stuck for {still:.0f} s."] if still > self._stuck_after else []

    def why_not_ready(self) -> Sequence[str]:
        noted_at, obstacles = self._readiness
        silent = self._clock() - noted_at
        if not obstacles and silent > _SILENT_SECONDS:
            return [f"The worker has not finished a turn for {silent:.0f} s. It may be waiting for Kafka."]
        return obstacles
