"""A worker's life: set up, catch up, work, and after any Kafka failure start again with new clients."""

import logging
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.kafka.client.member import Member
from stream_nb.kafka.client.transactions import Transactor
from stream_nb.kafka.replica import Replica
from stream_nb.kafka.snapshots import Snapshots
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker.adoption import Adoption
from stream_nb.kafka.worker.keeper import TopicKeeper
from stream_nb.kafka.worker.leader import Leader, SnapshotPolicy
from stream_nb.kafka.worker.probes import serve_probes
from stream_nb.kafka.worker.recovery import Recovery
from stream_nb.kafka.worker.reporter import Reporter
from stream_nb.kafka.worker.session import Parts, Session
from stream_nb.kafka.worker.start import From, Start, propose_start, settle_start, warn_of_backlog
from stream_nb.kafka.worker.state_dir import StateDirectory
from stream_nb.kafka.worker.vitals import STUCK_SECONDS, Vitals
from stream_nb.model.settings import Settings
from stream_nb.records.registry.registry import RegistryAway
from stream_nb.records.wire import Partition
from stream_nb.stage.options import ScoreOptions

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_STUCK_REQUESTS = 12  # a worker that is told to wait longer for Kafka takes longer to count as stuck


@dataclass(frozen=True)
class WorkerOptions:
    state_dir: Path
    model: Mapping[str, Any] = field(default_factory=dict)
    """The model settings that were given. They start a new stage, and must not contradict a running one."""
    score: ScoreOptions = field(default_factory=ScoreOptions)
    snapshots: SnapshotPolicy = field(default_factory=SnapshotPolicy)
    partitions: int | None = None
    replication: int | None = None
    health: tuple[str, int] | None = None
    """The address and the port of /live and /ready."""
    from_: From = "earliest"
    positive: str | None = None


class Worker:
    def __init__(self, connection: Connection, topics: Topics, options: WorkerOptions) -> None:
        self._connection, self._topics, self._options = connection, topics, options
        self._stopping = threading.Event()
        self._start: Start | None = None
        self._vitals = Vitals(max(STUCK_SECONDS, _STUCK_REQUESTS * connection.request_seconds))

    def stop(self) -> None:
        """Ask `run` to return after the batch in hand. Safe from a signal handler or another thread."""
        self._stopping.set()

    def run(self) -> None:
        """A failure while starting is raised. Later ones are waited out, but for a refusal by the ACLs."""
        with ExitStack() as stack:
            directory = stack.enter_context(
                closing(StateDirectory(self._options.state_dir, self._topics.name))
            )
            self._serve_probes(stack)
            adoption = Adoption(
                self._connection, self._topics, self._options.score, self._options.snapshots.keep
            )
            parts = self._parts(adoption, directory, stack)
            recovery = Recovery(self._connection, parts, self._new_settings)
            self._set_up(parts, recovery, adoption)
            log.info("Worker %s is starting on %s", directory.worker, parts.topics.input)
            self._check_registry()
            recovery.restore_model()
            if parts.replica.model is not None and self._go_on():
                parts.replica.model.check_options(**self._options.model)
            adoption.publish(
                self._options.replication
            )  # not before: a worker that is refused changes nothing
            self._work(parts, recovery, adoption)
            with suppress(BrokerError):
                parts.reporter.report("stopped")
            log.info("Worker %s has stopped", directory.worker)

    def _set_up(self, parts: Parts, recovery: Recovery, adoption: Adoption) -> None:
        connection, topics, options = self._connection, parts.topics, self._options
        is_new = adoption.found is None
        # Before the topics are made, so that nothing is left out which was sent once they were there.
        proposed = propose_start(connection, topics, options.from_, options.replication) if is_new else None
        recovery.set_up_topics()
        if is_new:
            adoption.publish(options.replication)  # at once, since senders may be waiting for it
        self._start = settle_start(connection, topics, options.from_, proposed)
        warn_of_backlog(connection, topics, self._start_offsets(parts))

    def _start_offsets(self, parts: Parts) -> dict[Partition, int]:
        return {} if self._start is None else self._start.offsets(parts.keeper.ids)

    def _check_registry(self) -> None:
        """Only a warning, since the registry may be back before a record needs it."""
        if (registry := self._options.score.registry) is not None:
            try:
                registry.check()
            except RegistryAway as error:
                log.warning("Records in Avro, Protobuf or JSON Schema will have to wait: %s", error)

    def _serve_probes(self, stack: ExitStack) -> None:
        if self._options.health is not None:
            self._vitals.turned()
            url = stack.enter_context(serve_probes(*self._options.health, self._vitals))
            log.info("Serving /live and /ready at %s", url)

    def _go_on(self) -> bool:
        """Every loop of the worker asks this, so it is also the sign of life."""
        self._vitals.turned()
        return not self._stopping.is_set()

    def _parts(self, adoption: Adoption, directory: StateDirectory, stack: ExitStack) -> Parts:
        connection, topics, options = self._connection, adoption.topics, self._options
        keeper = TopicKeeper(
            connection, topics, options.partitions, options.replication, adoption.score.window
        )
        score = replace(adoption.score, record_bytes=keeper.record_bytes)
        leader = Leader(topics, Snapshots(connection, topics), options.snapshots)
        replica = stack.enter_context(closing(Replica(connection, topics, leader)))
        reporter = Reporter(
            connection, topics, directory.worker, replica, self._vitals, options.positive, score.switches()
        )
        stack.callback(reporter.close)
        return Parts(topics, score, directory, keeper, replica, leader, reporter, self._go_on)

    def _new_settings(self) -> Settings:
        given = {name: value for name, value in self._options.model.items() if value is not None}
        return Settings.create(**{"preset": "mail", **given})

    def _work(self, parts: Parts, recovery: Recovery, adoption: Adoption) -> None:
        after_failure = False
        while self._go_on():
            try:
                if after_failure and recovery.set_up_topics():
                    adoption.publish_again(self._options.replication)
                self._run_session(parts, recovery)
            except BrokerError as error:
                if refusal := acl_refusal(error):
                    raise BrokerError(f"Kafka's ACLs do not allow this worker's work ({refusal})") from error
                after_failure = True
                parts.replica.close()
                parts.reporter.failed(error)
                self._stopping.wait(_RETRY_SECONDS)

    def _run_session(self, parts: Parts, recovery: Recovery) -> None:
        topics, worker = parts.topics, parts.directory.worker
        with ExitStack() as stack:
            # First of all, because it aborts what this worker left open, which holds up the learn log.
            transactor = Transactor(self._connection, f"{topics.name}.{worker}", parts.keeper.batch_bytes)
            stack.callback(transactor.close)
            recovery.restore_model()
            if self._go_on():
                starts = self._start_offsets(parts)
                member = Member(self._connection, topics.group, topics.shared_out, worker, starts)
                stack.callback(lambda: member.close(leave=not self._go_on()))
                parts.reporter.is_in_group = member.is_heard
                Session(parts, transactor, member).run()
