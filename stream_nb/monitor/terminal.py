"""The live view in a terminal, or a line at a time where stdout is a pipe or a file."""

import re
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.table import Table
from rich.text import Text

from stream_nb.monitor import panels, wording
from stream_nb.monitor.board import Board, View
from stream_nb.monitor.charts import POINT_SECONDS
from stream_nb.text import printable

FRAME_SECONDS = 0.5
SHOWN_WORKERS = 4
SHOWN_WARNINGS = 3


class Screen:
    """The view, fitted to the terminal. Predictions take the lines that the rest leaves."""

    def __init__(self, view: View, notes: Sequence[str] = ()) -> None:
        self._view, self._notes = view, notes

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        view, width, height = self._view, options.max_width, options.size.height
        top = Group(*self._heading(width), "", panels.tiles(view), "", self._quality(width, height), "")
        bottom = Group("", *self._footing())
        used = len(console.render_lines(Group(top, bottom), options.update(height=None)))
        yield Group(top, panels.predictions(view.recent[: max(height - used - 1, 1)], width), bottom)

    def _heading(self, width: int) -> list[RenderableType]:
        view = self._view
        title = Text.assemble(
            ("stream-nb ", "bold"), (view.name, "cyan"), "  ", _state(view), ("  Ctrl-C ends", "dim")
        )
        heading: list[RenderableType] = [title, *(Text(printable(note)) for note in self._notes)]
        heading += [Text(printable(problem), "red") for problem in view.problems[:SHOWN_WARNINGS]]
        for alert in view.notices[:SHOWN_WARNINGS]:
            message, *commands = wording.alert_lines(alert)
            heading += [Text(message, "yellow"), *(panels.command(line, width) for line in commands)]
        if hidden := len(view.problems[SHOWN_WARNINGS:]) + len(view.notices[SHOWN_WARNINGS:]):
            heading.append(Text(f"+{hidden} more: see `stream-nb status`", "yellow"))
        if as_of := wording.as_of(view):
            heading.append(Text(f"The figures are out of date: {as_of}.", "yellow"))
        return heading

    def _quality(self, width: int, height: int) -> Table:
        bars = min(max(height // 6, 4), 8)
        grid = Table.grid(expand=True, padding=(0, 3))
        grid.add_column(ratio=1)
        grid.add_column()
        classes = panels.classes(self._view.quality, width * 2 // 3, bars + 1)
        grid.add_row(panels.ErrorChart(self._view, bars), classes)
        return grid

    def _footing(self) -> list[RenderableType]:
        workers, quality = self._view.workers, self._view.quality
        totals = f"labels: {wording.counts(quality.outcomes)}; dead letters: {wording.counts(quality.dead_letters)}"
        if len(workers) > SHOWN_WORKERS:
            totals = f"+{len(workers) - SHOWN_WORKERS} workers; {totals}"
        return [
            panels.workers(workers[:SHOWN_WORKERS], self._view.old_since is None),
            panels.plain(totals, "dim"),
        ]


def _state(view: View) -> tuple[str, str]:
    if view.problems:
        return "● needs attention", "bold red"
    if view.old_since is not None:
        return "● out of date", "yellow"
    if any(alert.ended is None for alert in view.notices):
        return "● warning", "bold yellow"
    return ("● recent alert", "yellow") if view.notices else ("● healthy", "green")


def show(board: Board, notes: Callable[[], Sequence[str]] = tuple) -> NoReturn:
    """Draw the board until an exception, such as Ctrl-C, ends it. `notes` is called for each frame."""
    with Live(screen=True, auto_refresh=False) as live:
        while True:
            live.update(Screen(board.view(watching=True), notes()), refresh=True)
            time.sleep(FRAME_SECONDS)


def print_lines(board: Board) -> NoReturn:
    """Print the figures as often as the workers report them, and each alert when it begins and ends."""
    printed: set[object] = set()
    while True:
        view = board.view()
        # An alert is printed again when its cause is found, but not each time that a count in it moves.
        alerts = {
            (
                alert.alert,
                alert.time,
                alert.ended,
                *alert.commands,
                re.sub(r"[\d,.]+", "", alert.message),
            ): alert
            for alert in reversed(view.alerts)
        }
        lines = [
            line for key, alert in alerts.items() if key not in printed for line in wording.alert_lines(alert)
        ]
        print(*lines, wording.line(view), sep="\n", flush=True)
        printed = set(alerts)
        time.sleep(POINT_SECONDS)
