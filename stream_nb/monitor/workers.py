"""The workers' latest reports, and what they add up to."""

from dataclasses import dataclass
from itertools import groupby, takewhile
from operator import itemgetter

import msgspec

from stream_nb.records.metrics import WorkerRecord
from stream_nb.text import duration

# A worker reports every 2 s. This allows for a slow commit, and for clocks that differ a little.
SILENT_SECONDS = 20
# A worker that was stopped or replaced stays in view for this long, and one that is lost for a day.
FORGET_SECONDS = 300
LOST_SECONDS = 86_400
MAX_WORKERS = 1_000
_PROCESSES_KEPT = 10

NO_LEADER = "No worker leads, so labels get no answers. Look for errors in the workers' logs."


class Load(msgspec.Struct):
    """The whole stage's messages a second, records waiting, and slowest worker's percentiles, if known."""

    rate: float | None = None
    lag: int | None = None
    latency_ms: dict[str, float] = {}


@dataclass
class _Heard:
    record: WorkerRecord
    stamped: float
    """When Kafka got the record, by its own clock."""
    processes: list[str | None]
    """Who sent the latest reports under this worker's id."""
    first: float
    """When Kafka got the first of them."""

    def age(self, now: float) -> float:
        return age(self.record.time, self.stamped, now)


class Workers:
    def __init__(self) -> None:
        self._latest: dict[str, _Heard] = {}
        self._outage = (0.0, 0.0)

    def take(self, record: WorkerRecord, stamped: float) -> None:
        earlier = self._latest.pop(record.worker, None)
        processes = earlier.processes if earlier else []
        processes = [*processes[-_PROCESSES_KEPT:], record.process]
        # `status --json` and the page give a worker without these two fields.
        record = msgspec.structs.replace(record, v=msgspec.UNSET, totals=msgspec.UNSET)
        self._latest[record.worker] = _Heard(
            record, stamped, processes, earlier.first if earlier else stamped
        )
        if len(self._latest) > MAX_WORKERS:
            del self._latest[next(iter(self._latest))]

    def excuse(self, start: float, end: float) -> None:
        """Kafka could not be read between these times, so the workers may have been unable to report."""
        earlier_start, earlier_end = self._outage
        self._outage = earlier_start if start - earlier_end < SILENT_SECONDS else start, end

    def at(self, now: float) -> list[WorkerRecord]:
        """The workers by name, with the problems that only their reports' readers can see.

        One that no longer reports has the state `silent`, or `unknown` for a moment after an outage.
        """
        lost = {worker.worker for worker in self.lost(now)}
        present = []
        for name, heard in sorted(self._latest.items()):
            state = self._state(heard, now)
            if heard.age(now) < FORGET_SECONDS or name in lost or state == "unknown":
                problems = [*heard.record.problems, *_skew(heard), *_twins(heard)]
                present.append(msgspec.structs.replace(heard.record, state=state, problems=problems))
        return present

    def reporting(self, now: float) -> list[WorkerRecord]:
        """The live workers' reports as they came. Unlike `at`, it is quick enough to ask after each record."""
        lately = takewhile(lambda heard: heard.age(now) <= SILENT_SECONDS, reversed(self._latest.values()))
        return alive([heard.record for heard in lately])

    def lost(self, now: float) -> list[WorkerRecord]:
        """The silent workers that were not replaced. A new worker replaces the last that left before it."""
        left: list[_Heard] = []
        gone = [each for each in self._latest.values() if self._state(each, now) in ("silent", "stopped")]
        arrivals = [(heard.first, None) for heard in self._latest.values()]
        for _, leaver in sorted([*arrivals, *((each.stamped, each) for each in gone)], key=itemgetter(0)):
            if leaver is not None:
                left.append(leaver)
            elif left:
                left.pop()
        return [
            each.record for each in left if each.record.state != "stopped" and each.age(now) < LOST_SECONDS
        ]

    def _state(self, heard: _Heard, now: float) -> str:
        if heard.age(now) <= SILENT_SECONDS or heard.record.state == "stopped":
            return heard.record.state
        start, end = self._outage
        excused = 0 <= now - end < SILENT_SECONDS and heard.stamped > start - SILENT_SECONDS
        return "unknown" if excused else "silent"


def age(written: float, stamped: float, now: float) -> float:
    """A record's age, by its writer's clock or by Kafka's. Either may be wrong, so the nearer one counts."""
    return min(abs(now - written), abs(now - stamped))


def _skew(heard: _Heard) -> list[str]:
    ahead = heard.record.time - heard.stamped
    if abs(ahead) < SILENT_SECONDS:
        return []
    side = "ahead of" if ahead > 0 else "behind"
    return [f"Its clock is {duration(abs(ahead))} {side} Kafka's. Set both machines' clocks."]


def _twins(heard: _Heard) -> list[str]:
    """After a restart a new process follows the old. Only twins take turns."""
    turns = [process for process, _ in groupby(heard.processes)]
    if len(turns) == len(set(turns)):
        return []
    names = " and ".join(sorted({process or "one of an earlier release" for process in turns}))
    return [
        f"Several processes have this id ({names}), and keep pushing each other out. They run on copies of one"
        " state directory: stop all but one, and delete worker.json from the others' directories."
    ]


def alive(workers: list[WorkerRecord]) -> list[WorkerRecord]:
    return [worker for worker in workers if worker.state not in ("stopped", "silent", "unknown")]


def load(workers: list[WorkerRecord], lag: dict[str, int] | None) -> Load:
    running = alive(workers)
    total = Load(lag=None if lag is None else sum(lag.values()))
    if running or all(worker.state != "unknown" for worker in workers):
        total.rate = sum(worker.rate for worker in running)
    for worker in running:
        for percentile, value in (worker.latency_ms or {}).items():
            total.latency_ms[percentile] = max(value, total.latency_ms.get(percentile, 0.0))
    return total


def warnings(workers: list[WorkerRecord]) -> list[str]:
    """Each once. Workers that are a few labels apart give other counts, so the latest model's are taken."""
    running = alive(workers)
    versions = [worker.model.version if worker.model else None for worker in running]
    latest = max((version or 0 for version in versions), default=0)
    current = [worker for worker, version in zip(running, versions, strict=True) if version == latest]
    own = dict.fromkeys(warning for worker in current for warning in worker.warnings)
    return [*_unshared_options(running), *own]


def _unshared_options(workers: list[WorkerRecord]) -> list[str]:
    given = [set(worker.options) for worker in workers if worker.options is not None]
    unshared = set.union(*given) - set.intersection(*given) if given else ()
    return [
        f"Only some workers have {option}, so it applies to only some records. Give them all the same options."
        for option in sorted(unshared)
    ]


def problems(workers: list[WorkerRecord]) -> list[str]:
    found = [f"{worker.worker}: {problem}" for worker in alive(workers) for problem in worker.problems]
    running = [worker for worker in workers if worker.state == "running"]
    if not alive(workers) and any(worker.state == "unknown" for worker in workers):
        found.append("Kafka answers again, but no worker has reported since. Wait for them.")
    elif not alive(workers):
        found.append("No worker is running. Start one with `stream-nb run`.")
    elif not running and not found:
        found.append("The workers are restoring the model. Wait for them.")
    models = {(worker.model.version, worker.model.checksum) for worker in running if worker.model}
    if len(models) > len({version for version, _ in models}):
        found.append(
            "Workers hold different models at the same version. Check that they run the same release;"
            " the next snapshot brings them into line."
        )
    return found
