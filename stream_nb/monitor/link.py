"""What the views need of a stage, and the thread that keeps its board fresh."""

import threading
from abc import ABC, abstractmethod
from typing import Self

from stream_nb.monitor.board import Board

REFRESH_SECONDS = 1.0


class Link(ABC):
    """Within its `with` block, `board` follows the stage."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="board", daemon=True)

    @abstractmethod
    def _refresh(self) -> None:
        """Bring the board up to date."""

    @abstractmethod
    def _close(self) -> None: ...

    def _follow(self) -> None:
        while not self._closing.wait(REFRESH_SECONDS):
            try:
                self._refresh()
                self.board.trouble = None
            except Exception as error:  # The views must go on, and say that they are out of date.
                self.board.trouble = str(error) or type(error).__name__

    def __enter__(self) -> Self:
        try:
            self._refresh()
        except BaseException:
            self._close()
            raise
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(REFRESH_SECONDS)
        self._close()
