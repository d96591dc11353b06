"""Where the desk finds predictions: in the history, or without one among the newest that the board has seen."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from stream_nb.errors import StreamNBError
from stream_nb.kafka.client.errors import acl_refusal
from stream_nb.monitor.board import Board
from stream_nb.monitor.history.database import InMemory, NotBuilt
from stream_nb.monitor.history.entries import Entry, key_of
from stream_nb.monitor.history.following import History
from stream_nb.monitor.history.index import Index, Ready
from stream_nb.monitor.history.search import Search
from stream_nb.monitor.kafka_access import KafkaAccess
from stream_nb.monitor.rows import Row

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5
RETRY_SECONDS = 3.0
REFUSED_SECONDS = 60.0
WANTED_SECONDS = 60
"""Without a history, the model is followed for this long after the desk was last used."""
KEPT_SECONDS = 900

SAMPLE = "Only the newest predictions are listed, as far as the monitor saw them while this page was open."


class Shelf(Protocol):
    def search(self) -> Search:
        """Raises NotBuilt while there is nothing to search."""

    def notes(self) -> list[str]:
        """Why what is found may be incomplete or out of date."""


class Newest:
    """The board's rows, in an index that lives in memory. They stay for a while, so that they can be opened."""

    def __init__(self, board: Board, access: KafkaAccess) -> None:
        self._board, self._access = board, access
        database = InMemory()
        self._index, self._search = Index(database, access.topics), Search(database)

    def search(self) -> Search:
        view = self._board.view(watching=True)
        if state := self._access.state:
            self._index.forget(dict(state.forgotten))
        self._index.expire(view.now - KEPT_SECONDS)
        rows = [row for row in view.recent + view.unsure if row.subject is not None]
        self._index.complete([Ready(_entry(row), row.unsure) for row in rows])
        return self._search


def _entry(row: Row) -> Entry:
    key = key_of(round(1000 * row.time), row.source.partition, row.source.offset)
    probabilities = {} if row.label is None else {row.label: row.probability or 0.0}
    entry = Entry(key, row.id, row.digest, row.source, row.label, probabilities, row.unsure, None, None)
    entry.subject, entry.sender = row.subject or "", row.sender
    entry.unread = None if row.subject else "The monitor has not read its subject."
    entry.users = [] if row.user is None else [row.user]
    return entry


class KafkaShelf:
    """Follows the model in one thread, and keeps the history in another. Without a directory there is no history."""

    def __init__(self, access: KafkaAccess, board: Board, directory: Path | None) -> None:
        self._access = access
        self._history = None if directory is None else History(access, directory)
        self._newest = Newest(board, access)
        self._closing = threading.Event()
        self._wanted_until = 0.0
        self._has_read_log = False
        self._model = _Loop("model", self._follow_model, self._closing)
        self._indexing = _Loop("history", self._update_history, self._closing)

    def search(self) -> Search:
        self._wanted_until = time.monotonic() + WANTED_SECONDS
        if self._history is None or self._is_refused():
            return self._newest.search()
        return self._history.search

    def notes(self) -> list[str]:
        notes = []
        if self._is_refused():
            notes.append(
                f"There is no history, and only labels that are given here show: {self._model.trouble}."
            )
        elif self._model.trouble:
            notes.append(f"Labels may be out of date: {self._model.trouble}.")
        elif not self._has_read_log:
            notes.append("The stage's model, which has the labels, is being loaded.")
        elif self._access.state is None:
            return ["The stage has no model yet: no worker has started."]
        if self._history is None:
            return [f"The history is turned off. {SAMPLE}", *notes]
        if self._is_refused():
            return [*notes, SAMPLE]
        if self._indexing.trouble:
            notes.append(f"The history is not being kept up: {self._indexing.trouble}.")
        try:
            return notes + self._history.search.progress().notes(time.time())
        except NotBuilt:
            return [*notes, "The history is being built from the topics."]

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._model.running(self._access.close))
            if self._history is not None:
                stack.enter_context(self._indexing.running(self._history.close))
            yield

    def _is_refused(self) -> bool:
        """Only the learn log tells who is forgotten, so a monitor that may not read it keeps nothing on disk."""
        return self._model.is_refused and self._access.state is None

    def _follow_model(self) -> None:
        is_wanted = self._history is not None or time.monotonic() < self._wanted_until
        if is_wanted:
            self._access.catch_up()
        self._has_read_log = is_wanted

    def _update_history(self) -> None:
        if self._history is None or self._access.state is None or not self._has_read_log:
            return
        for _ in self._history.update():
            if self._closing.is_set():
                return
        while self._history.check_queue() and not self._closing.is_set():
            pass


class _Loop:
    """Takes a turn twice a second, on a thread of its own, and remembers why the last one failed."""

    def __init__(self, name: str, turn: Callable[[], None], closing: threading.Event) -> None:
        self.trouble: str | None = None
        self.is_refused = False
        self._name, self._turn, self._closing = name, turn, closing

    @contextmanager
    def running(self, close: Callable[[], None]) -> Iterator[None]:
        thread = threading.Thread(target=self._run, args=(close,), name=self._name, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closing.set()
            thread.join(RETRY_SECONDS)

    def _run(self, close: Callable[[], None]) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            try:
                self._turn()
            except NotBuilt:  # It was damaged, and the next turn builds it anew.
                pause = TURN_SECONDS
            except Exception as error:  # The page must go on, and say what is wrong.
                self._note(error)
                pause = REFUSED_SECONDS if self.is_refused else RETRY_SECONDS
            else:
                self.trouble, self.is_refused, pause = None, False, TURN_SECONDS
        close()

    def _note(self, error: Exception) -> None:
        # The text of an unforeseen error may quote a mail.
        trouble = str(error) if isinstance(error, StreamNBError | OSError) else type(error).__name__
        if self.trouble is None and not self._closing.is_set():
            log.warning("The desk's %s is out of date: %s", self._name, trouble)
        self.trouble, self.is_refused = trouble.rstrip("."), acl_refusal(error) is not None
