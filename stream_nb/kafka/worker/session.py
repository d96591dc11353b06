"""The worker's loop, for as long as one set of Kafka clients lasts.

Each turn goes in this order, and the order is the guarantee:

1. Poll, and note the group generation. If the group changed, drop everything and start from the
   committed offsets.
2. Compute: apply the learn log, and let the join, the leader and scoring each add to one checkpoint.
   No transaction is open.
3. Commit the checkpoint's records and offsets in one Kafka transaction, under that generation.
4. Let each step note the commit. The label windows go to disk only now.

Any Kafka error ends the session. Nothing is guessed about a commit's fate: the next session reads it
from the committed offsets.
"""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from stream_nb.classifier.caution import Caution
from stream_nb.errors import BrokerError
from stream_nb.kafka.client import memory
from stream_nb.kafka.client.errors import OffsetGone
from stream_nb.kafka.client.member import Member
from stream_nb.kafka.client.transactions import Transactor
from stream_nb.kafka.replica import Replica
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker.checkpoint import Checkpoint
from stream_nb.kafka.worker.keeper import TopicKeeper
from stream_nb.kafka.worker.leader import Leader
from stream_nb.kafka.worker.output_format import OutputFormat
from stream_nb.kafka.worker.reporter import Reporter
from stream_nb.kafka.worker.scoring import REGISTRY_RETRY_SECONDS, Scoring, registry_problem
from stream_nb.kafka.worker.state_dir import StateDirectory
from stream_nb.kafka.worker.window import Window
from stream_nb.metrics.leaks import LeakWatch
from stream_nb.records.registry.registry import RegistryAway
from stream_nb.records.wire import Incoming, Outgoing, Partition
from stream_nb.stage.options import ScoreOptions
from stream_nb.stage.score import BATCH_BYTES, Scorer
from stream_nb.stage.state import State

log = logging.getLogger(__name__)

# The learn log is read between polls, so a poll's length is also how late a label can be applied.
_POLL_SECONDS = 0.05
_IDLE_POLL_SECONDS = 0.5
_IDLE_FETCH_SECONDS = 2.0
_IDLE_AFTER_SECONDS = 3.0  # without a record from any topic
_TURN_SECONDS = 0.025  # a trickle is gathered this long, because a transaction costs as much as 20 mails
_JOIN_BACKLOG_BYTES = 1 << 19  # this much of an events partition in one poll says that the join is behind
_OUTBOX_RECORDS = 2000  # past this a follower asks how far the leader has published


@dataclass
class Parts:
    """What outlives a session."""

    topics: Topics
    options: ScoreOptions
    directory: StateDirectory
    keeper: TopicKeeper
    replica: Replica
    leader: Leader
    reporter: Reporter
    go_on: Callable[[], bool]

    def go_on_restoring(self) -> bool:
        if self.reporter.due:
            self.reporter.report("restoring")
        return self.go_on()


class Session:
    def __init__(self, parts: Parts, transactor: Transactor, member: Member) -> None:
        self._parts, self._transactor, self._member = parts, transactor, member
        self._topics = parts.topics
        self._learn = Partition(parts.topics.learn, 0)
        scorer = Scorer(parts.topics, self._state.partitions, parts.options)
        self._scoring = Scoring(member, parts.topics, scorer, parts.reporter)
        self._format = OutputFormat(parts.topics, parts.options)
        self._leaks = LeakWatch()
        self._windows: dict[Partition, Window] = {}
        self._events: deque[Incoming] = deque()
        """Records that were polled, and are not joined yet."""
        self._polled_at = self._gather_until = 0.0
        self._busy_at = time.monotonic()

    def run(self) -> None:
        try:
            self._prepare_outputs()
            while self._parts.go_on():
                if self._scoring.has_work or self._events or self._poll():
                    self._turn()
        finally:
            self._release()

    def _prepare_outputs(self) -> None:
        parts = self._parts
        if parts.options.enrich:  # at once, so that its consumers can start before the first record
            parts.keeper.add_routes([Outgoing(self._topics.enriched, None)], self._note_deleted)
        while parts.go_on():
            try:
                self._format.register()
                return
            except RegistryAway as error:
                parts.reporter.report("restoring", problems={"registry-away": registry_problem(error)})
                time.sleep(REGISTRY_RETRY_SECONDS)

    @property
    def _state(self) -> State:
        state = self._parts.replica.state
        if state is None or self._parts.replica.orphan is not None:
            raise BrokerError(f"{self._topics.learn} was deleted")
        return state

    def _poll(self) -> bool:
        """Returns False if the partitions were taken anew, and nothing was read."""
        time.sleep(max(0.0, self._gather_until - time.monotonic()))
        idle = time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS
        for consumer in self._member, self._parts.replica:
            consumer.let_fetches_wait(_IDLE_FETCH_SECONDS if idle else 0)
        try:
            batches = self._member.poll(_IDLE_POLL_SECONDS if idle else _POLL_SECONDS)
        except OffsetGone:
            batches = None
        self._polled_at = time.monotonic()
        if batches is None or self._member.moved():
            self._start_from_committed()
            return False
        if batches:
            self._busy_at = self._polled_at
        join_is_behind = False
        for partition, window in self._windows.items():
            batch = batches.pop(partition, [])
            self._events.extend(batch)
            join_is_behind |= window.live and _size(batch) >= _JOIN_BACKLOG_BYTES
        self._scoring.take(batches.values())
        # Scoring feeds the join, which would otherwise fall ever further behind in a backlog.
        self._scoring.pause_input(join_is_behind or self._scoring.rows.waiting)
        return True

    def _turn(self) -> None:
        must_wait = not self._scoring.pace.room(self._state)
        if self._parts.replica.poll(_POLL_SECONDS if must_wait else 0):
            self._busy_at = time.monotonic()
        reporting = self._parts.reporter.due
        huge = memory.any_huge(self._scoring.queue)
        self._compute_and_commit(tidy=reporting, huge=huge)
        if huge:
            memory.release()
        if reporting:
            self._report()
            self._parts.keeper.check(self._member.admin)

    def _compute_and_commit(self, tidy: bool, huge: bool) -> None:
        """Offsets alone are worth a transaction only now and then, when `tidy` is set.

        They then also move past trailing transaction markers, which would read as lag, or as lost input.
        """
        parts, checkpoint = self._parts, Checkpoint()
        self._join()
        for window in self._windows.values():
            window.add_to(checkpoint, pass_markers=tidy and not self._events)
        parts.leader.add_to(checkpoint, self._state, parts.replica.last_snapshot)
        self._scoring.rows.joined(
            {at: window.committed for at, window in self._windows.items() if window.live}
        )
        self._scoring.add_to(checkpoint, self._state, pass_markers=tidy)
        if not (checkpoint.records or (tidy and checkpoint.offsets)):
            return
        if parts.options.route or parts.options.enrich:
            parts.keeper.add_routes(checkpoint.records, self._routes_added)
        if huge:
            memory.release()
        checkpoint.records = self._format.apply(checkpoint.records)
        checkpoint.commit(self._transactor, self._member.generation)
        self._gather_until = self._polled_at + _TURN_SECONDS

    def _join(self) -> None:
        size = 0
        while self._events and size < BATCH_BYTES:
            record = self._events.popleft()
            size += _size(self._windows[Partition.of(record)].take(record))
        if not self._events:
            for window in self._windows.values():
                window.do_due_work()

    def _start_from_committed(self) -> None:
        self._release()
        parts = self._parts
        parts.keeper.check(self._member.admin, now=True)  # a deleted topic is one reason to be here
        committed = self._member.settle(parts.go_on_restoring)
        if committed is None:
            return
        spans = self._member.admin.spans(committed)  # read after the offsets have settled
        for partition, offset in committed.items():
            offset = self._within(partition, offset, spans[partition])
            if partition.topic == self._topics.events:
                self._windows[partition] = self._window(partition)
                self._windows[partition].open(offset, spans[partition])
            else:
                self._scoring.own(partition, offset)
        leading = Partition(self._topics.events, 0) in committed
        parts.leader.led_last = leading
        if leading:
            published = self._member.committed(self._learn) or 0
            # An offset past the end is left over from a log that was deleted.
            end = self._member.admin.spans([self._learn])[self._learn].stop
            parts.leader.lead(published if published <= end else 0)
        self._busy_at = time.monotonic()
        role = ", as the leader" if leading else ""
        log.info(
            "Working on %d partitions at model version %d%s", len(committed), self._state.model.version, role
        )

    def _window(self, partition: Partition) -> Window:
        parts = self._parts
        path = parts.directory.store(partition.partition)
        owner = self._state.stage, parts.keeper.ids[self._topics.events]
        return Window(self._member, self._topics, partition, path, owner, parts.options)

    def _within(self, partition: Partition, committed: int | None, span: range) -> int:
        if committed is not None and not span.start <= committed <= span.stop:
            self._parts.reporter.alert(
                "input-lost",
                f"Partition {partition.partition} of {partition.topic} no longer holds offset {committed}, where"
                f" the stage stopped; going on from {span.start}. Raise the topic's retention.",
            )
            self._transactor.commit([], {partition: span.start}, self._member.generation)
            return span.start
        return span.start if committed is None else committed

    def _release(self) -> None:
        for window in self._windows.values():
            window.close()
        self._windows = {}
        self._events.clear()
        self._scoring.release()
        self._parts.leader.lead(None)

    def _routes_added(self, deleted: list[str]) -> None:
        self._note_deleted(deleted)
        if self._parts.reporter.due:
            self._report()

    def _note_deleted(self, deleted: list[str]) -> None:
        for topic in deleted:
            message = f"{topic} was deleted, and is created again. What its readers had not read is lost."
            self._parts.reporter.alert("topic-deleted", message)

    def _report(self) -> None:
        leader = self._parts.leader
        lag = {"in": 0, "labels": 0, "events": 0}
        joined = {partition: window.committed for partition, window in self._windows.items()}
        for partition, offset in (self._scoring.committed | joined).items():
            lag[self._topics.roles[partition.topic]] += max(0, self._member.known_end(partition) - offset)
        disk = next((window.problem for window in self._windows.values() if window.problem), None)
        problems = {
            "state-directory": disk,
            "snapshot-failed": leader.problem,
            "registry-away": self._scoring.problem,
        }
        self._parts.reporter.report("running", leader.published is not None, lag, problems, self._warnings())
        self._parts.directory.forget_others([partition.partition for partition in self._windows])
        if leader.published is None and sum(len(records) for _, records in leader.outbox) > _OUTBOX_RECORDS:
            leader.forget(self._member.committed_if_known(self._learn) or 0)

    def _warnings(self) -> list[str]:
        waiting = Caution(self._state.model, self._parts.options.decision).waiting_for()
        own = [warning for warning in (waiting, self._scoring.warning) if warning is not None]
        return own + self._leaks.warnings(self._state.model)


def _size(records: list[Incoming] | list[Outgoing]) -> int:
    return sum(len(record.value or b"") for record in records)
