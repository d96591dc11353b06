"""The history of a stage on Kafka."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import xxhash
from platformdirs import user_state_path

from stream_nb.errors import BrokerError, StreamNBError
from stream_nb.monitor.history.database import Database, NotBuilt, delete_unused, private_directory
from stream_nb.monitor.history.keeper import Keeper
from stream_nb.monitor.history.outputs import Outputs
from stream_nb.monitor.history.search import Search
from stream_nb.monitor.kafka_access import KafkaAccess

log = logging.getLogger(__name__)


class History:
    """One thread calls `update`; any may search. Of the processes that share a directory, one writes at a time."""

    def __init__(self, access: KafkaAccess, directory: Path) -> None:
        self._access, self._directory = access, directory
        self._database: Database | None = None
        self._search: Search | None = None
        self._writer: _Writer | None = None

    @property
    def search(self) -> Search:
        if self._search is None:
            raise NotBuilt
        return self._search

    def is_complete_at(self, time: float) -> bool:
        try:
            return (self.search.progress().complete_at or 0.0) >= time
        except NotBuilt:
            return False

    def update(self) -> Iterator[None]:
        """Bring the index up to now, unless another process keeps it. It yields between short steps.

        The caller keeps the access's model up to date.
        """
        database = self._database_of_stage()
        try:
            if database.claim() and self._access.registry and Search(database).progress().lacked_registry:
                database.discard()
            if database.claim():
                self._writer = self._writer or _Writer(database, self._access)
                self._writer.keeper.forget()  # before anybody can search
            else:
                self.close()
            self._search = Search(database)
            if self._writer is not None:
                yield from self._writer.update()
        except (StreamNBError, OSError):
            self.close()  # Another process may do better, and the next turn connects anew.
            raise

    def check_queue(self) -> bool:
        """Returns whether there is more to check."""
        return self._writer is not None and self._writer.keeper.check_queue()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        if self._database is not None:
            self._database.close()

    def _database_of_stage(self) -> Database:
        state = self._access.state
        if state is None:
            raise BrokerError(f"the stage {self._access.topics.name} has no model yet: start `stream-nb run`")
        path = self._directory / f"{xxhash.xxh3_64_hexdigest(state.stage.encode())}.sqlite"
        if self._database is None or self._database.path != path:
            self.close()
            self._database, self._search = Database(path), None
        return self._database


class _Writer:
    def __init__(self, database: Database, access: KafkaAccess) -> None:
        self.keeper = Keeper(database, access)
        self._readers = ExitStack()
        self._outputs = self._readers.enter_context(closing(Outputs(access.connection, access.topics)))
        self._inputs = self._readers.enter_context(access.inputs())

    def update(self) -> Iterator[None]:
        """All predictions are read before their inputs, so that the input topic is read once, and in order."""
        keeper, index, began = self.keeper, self.keeper.index, time.time()
        index.note(window=keeper.window)
        for batch in self._outputs.batches(index.positions(), began - keeper.window):
            if batch.follows_gap:
                index.note(gap_before=began)
            index.take(batch.records, batch.positions)
            index.note(left=batch.left)
            keeper.forget()
            yield
        left = index.count_waiting()
        while left > 0:
            index.note(left=left)
            left -= keeper.read_subjects(self._inputs) or left
            keeper.forget()
            yield
        index.note(left=0, complete_at=began)
        while keeper.expire():
            yield

    def close(self) -> None:
        self._readers.close()


def discard_history(state_dir: Path | None, name: str) -> None:
    """A history that is no longer kept up would never expire, and never hear of a forgotten user."""
    try:
        delete_unused(_place(state_dir, name))
    except OSError as error:
        log.warning("Cannot delete the history that an earlier run has left: %s", error)


def _place(state_dir: Path | None, name: str) -> Path:
    return (state_dir or user_state_path("stream-nb")) / "history" / name


@contextmanager
def history_directory(state_dir: Path | None, name: str) -> Iterator[Path]:
    """Where a stage's history is kept. A temporary directory stands in for one that cannot be written."""
    directory = _place(state_dir, name)
    try:
        private_directory(directory)
        if not os.access(directory, os.W_OK):
            raise PermissionError(0, "It is read-only")
    except OSError as error:
        log.warning(
            "Cannot keep the history in %s (%s), so it is built anew at each start. --state-dir names another place.",
            directory,
            error.strerror,
        )
    else:
        yield directory
        return
    with TemporaryDirectory(prefix="stream-nb-history-") as temporary:
        yield Path(temporary)
