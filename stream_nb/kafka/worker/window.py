"""Drives the join of one events partition: restores its store, keeps it behind Kafka, and outlives its failures."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_nb.kafka.client.member import Member
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker.checkpoint import Checkpoint
from stream_nb.records.wire import Incoming, Outgoing, Partition
from stream_nb.stage.join import Joiner
from stream_nb.stage.options import ScoreOptions
from stream_nb.stage.store import Store, delete_store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_LONGEST_TICK_SECONDS = 60
_DISK_FAULTS = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY}


class Window:
    """While its disk fails, the partition's labels stay in Kafka, and scoring goes on.

    `owner` is the id of the stage, and Kafka's id for its events topic.
    """

    def __init__(
        self,
        member: Member,
        topics: Topics,
        partition: Partition,
        path: Path,
        owner: tuple[str, str | None],
        options: ScoreOptions,
    ) -> None:
        self.committed = 0
        self.problem: str | None = None
        self._records: list[Outgoing] = []
        """What was decided since the last commit."""
        self._member, self._topics, self._partition = member, topics, partition
        self._path, self._owner, self._options = path, owner, options
        self._joiner: Joiner | None = None
        self._checked = False
        """The file is checked once. While a disk is full, checking it at every try would hold up scoring."""
        self._next = 0
        self._restore_until: int | None = None
        self._due = 0.0
        """When to tick or, after a failure, to try again."""

    @property
    def live(self) -> bool:
        return self._joiner is not None and self._restore_until is None

    @property
    def _offset(self) -> int:
        """Where the partition goes on once what was decided is committed."""
        return self._next if self.live else self.committed

    def open(self, committed: int, span: range) -> None:
        self.close()
        self.committed = self._next = committed
        with self._guarded():
            store = Store(self._path, *self._owner, check=not self._checked)
            self._checked = True
            # Behind a trimmed head, the store could hold labels whose settling it will never hear of.
            if store.offset != committed and not span.start <= store.offset < committed:
                store.close()
                delete_store(self._path)
                store = Store(self._path, *self._owner)
            self._joiner = Joiner(
                self._topics,
                self._partition.partition,
                store,
                self._options.window,
                frozen=self._options.frozen,
            )
            self._restore_until = None if store.offset == committed else span.stop
            self._member.seek(self._partition, max(store.offset, span.start))
            self._postpone_tick()

    def take(self, record: Incoming) -> list[Outgoing]:
        """Join or replay a record. Returns what was decided, which the next checkpoint gets too."""
        decided: list[Outgoing] = []
        if self._joiner is None:
            return decided
        with self._guarded():
            if self._restore_until is None:
                decided = self._joiner.join(record)
                self._records += decided
                self._next = record.offset + 1
                self._postpone_tick()
            else:
                self._joiner.replay(record, self.committed)
        return decided

    def do_due_work(self) -> None:
        """Reopen the store after a failure, end a restore, or tick. Call it when every polled record is taken."""
        due = time.monotonic() >= self._due
        if self._joiner is None:
            if due:
                span = self._member.admin.spans([self._partition])[self._partition]
                self.open(self.committed, span)
            return
        with self._guarded():
            if self._restore_until is not None:
                self._go_on_restoring(self._joiner.store, self._restore_until)
            elif due:
                self._records += self._joiner.tick()
                self._postpone_tick()

    def add_to(self, checkpoint: Checkpoint, pass_markers: bool) -> None:
        if self.live and pass_markers:
            self._next = max(self._next, self._member.position(self._partition))
        offsets = {self._partition: self._offset} if self._offset != self.committed else {}
        checkpoint.add(self._records, offsets, self.commit)

    def commit(self) -> None:
        """Bring the disk up to what Kafka has just committed."""
        self._records = []
        if self._joiner is not None and self._offset != self.committed:
            self.committed = self._next
            with self._guarded():
                self._joiner.store.commit(self.committed)
                self.problem = None

    def close(self) -> None:
        self._records = []
        joiner, self._joiner = self._joiner, None
        if joiner is not None:
            joiner.store.close()

    def _go_on_restoring(self, store: Store, until: int) -> None:
        position = self._member.position(self._partition)
        if position < until:
            # A store at the committed offset counts as complete, so an unfinished one stays short of it.
            store.commit(min(position, self.committed - 1))
            return
        store.commit(self.committed)
        self._restore_until = self.problem = None
        self._member.seek(self._partition, self.committed)
        log.info("Restored the label window of partition %d", self._partition.partition)

    def _postpone_tick(self) -> None:
        self._due = time.monotonic() + min(self._options.window / 4, _LONGEST_TICK_SECONDS) + 0.1

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            self.close()
            self._member.pause(self._partition)
            self._due = time.monotonic() + _RETRY_SECONDS
            if isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_FAULTS:
                self.problem = (
                    f"Labels wait in Kafka until {self._path} can be written ({error}). Free some disk space."
                )
            else:
                log.warning("Rebuilding %s from Kafka: %s", self._path, error)
                delete_store(self._path)
