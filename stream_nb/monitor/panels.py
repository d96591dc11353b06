"""The parts of the terminal view. Whatever came from a topic goes through `plain`."""

import shlex
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from stream_nb.monitor.alerts import REMEDIES
from stream_nb.monitor.board import View
from stream_nb.monitor.charts import GAP_SECONDS
from stream_nb.monitor.rows import Row
from stream_nb.monitor.wording import clock, number, percent
from stream_nb.records.metrics import Figures, WorkerRecord
from stream_nb.text import printable

BLOCKS = " ▁▂▃▄▅▆▇█"
MARK = "┊"


def plain(text: str, style: str = "", width: int | None = None) -> Text:
    """One line that holds neither markup nor control characters."""
    line = Text(printable(text), style, no_wrap=True, overflow="ellipsis")
    if width is not None:
        line.truncate(width)
    return line


def command(line: str, width: int) -> Text:
    """A line for a shell. Where it is too long it goes on after a backslash, so that it can still be copied."""
    lines = [" "]
    for word in map(shlex.quote, shlex.split(line)):
        if cell_len(f"{lines[-1]} {word} \\") > width:
            lines.append("   ")
        lines[-1] += f" {word}"
    return Text(" \\\n".join(lines), "bold")


def _table(*headers: str | Text, left: int = 1) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for position, header in enumerate(headers):
        table.add_column(header, justify="left" if position < left else "right", no_wrap=True)
    return table


def tiles(view: View) -> Table:
    quality, load = view.quality, view.load
    shown = {
        "predictions": number(quality.predictions),
        "a second": number(load.rate),
        "lag": number(load.lag),
        "p99 ms": number(load.latency_ms.get("p99")),
        "labelled": percent(quality.recent.labelled_share),
        "unsure": percent(quality.recent.unsure_share),
        "corrections/1000": number(quality.recent.corrections_per_thousand, 1),
    }
    table = _table(*shown, left=len(shown))
    table.expand = True
    table.add_row(*shown.values(), style="dim" if view.quality_is_old else "bold")
    return table


class ErrorChart:
    """The recent error rate as bars, up to the present. A gap has none, and a rollback or an undo has a line."""

    def __init__(self, view: View, height: int) -> None:
        self._points = [point for point in view.history if point.recent_error is not None]
        self._view, self._height = view, height

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        view = self._view
        recent, overall = percent(view.quality.recent.error_rate), percent(view.quality.error_rate)
        yield Text.assemble(("errors ", "dim"), (recent, "bold"), (f" recent, {overall} overall", "dim"))
        if not self._points:
            yield Text("Too few labels for a chart yet.", "dim")
            return
        width, start = max(options.max_width - 7, 2), self._points[0].time
        step = max(view.now - start, 1) / (width - 1)
        rates = [self._rate_at(start + x * step) for x in range(width)]
        marks = {round((alert.time - start) / step) for alert in view.alerts if alert.alert in REMEDIES}
        top = max(0.01, *(point.recent_error or 0 for point in self._points))
        eighths = [0 if rate is None else max(round(rate / top * self._height * 8), 1) for rate in rates]
        for level in reversed(range(self._height)):
            scale = percent(top) if level == self._height - 1 else "" if level else "0%"
            bars = (BLOCKS[min(max(height - 8 * level, 0), 8)] for height in eighths)
            marked = "".join(MARK if x in marks else bar for x, bar in enumerate(bars))
            yield Text.assemble((f"{scale:>6} ", "dim"), (marked, "cyan"), no_wrap=True)
        if marks.intersection(range(width)):
            yield Text(f"{'':>6} {MARK} rollback, import or undo", "dim", no_wrap=True)

    def _rate_at(self, time: float) -> float | None:
        point = self._points[bisect_right(self._points, time, key=attrgetter("time")) - 1]
        return point.recent_error if time - point.time < GAP_SECONDS else None


def classes(figures: Figures, width: int, height: int) -> Table:
    """The matrix if it fits with every name whole, and else the commonest confusions."""
    names = sorted(figures.recall)
    lengths = [cell_len(printable(name)) for name in names]
    needed = max([11, *lengths]) + sum(max(length, 7) + 2 for length in lengths) + 8
    fits = needed <= width and len(names) + 2 <= height
    return _matrix(figures, names) if fits or not names else _confusions(figures, width, height - 2)


def _matrix(figures: Figures, names: list[str]) -> Table:
    table = _table("true \\ said", *map(plain, names), "recall")
    for true in names:
        row = [(figures.confusion.get(true, {}).get(said, 0), said == true) for said in names]
        cells = [Text(f"{n:,}", "dim" if not n else "green" if right else "red") for n, right in row]
        table.add_row(plain(true), *cells, percent(figures.recall.get(true)))
    table.add_row(Text("precision", "dim"), *(percent(figures.precision.get(label)) for label in names))
    return table


def _confusions(figures: Figures, width: int, most: int) -> Table:
    cells = ((n, true, said) for true, row in figures.confusion.items() for said, n in row.items())
    wrong = sorted((cell for cell in cells if cell[1] != cell[2]), key=lambda cell: -cell[0])
    table, room = _table("true", "said", "times", left=2), (width - 10) // 2
    for count, true, said in wrong[:most]:
        table.add_row(_shortened(true, room), _shortened(said, room), Text(f"{count:,}", "red"))
    table.add_row(Text(f"{len(figures.recall)} classes", "dim"), Text(f"{len(wrong):,} confusions", "dim"))
    return table


def _shortened(name: str, width: int, style: str = "") -> Text:
    """Cut in the middle, since the names of a stage's classes often begin alike."""
    if len(name) > width:
        name = f"{name[: width // 2 - 1]}…{name[-(width // 2) :]}"
    return plain(name, style, width)


def predictions(rows: Sequence[Row], width: int) -> Table:
    table = _table("time", "verdict", "", "label", left=4)
    table.expand = True
    table.columns[2].justify = "right"
    table.add_column("subject", ratio=3, no_wrap=True)
    if wide := width >= 110:
        table.add_column("from", ratio=2, no_wrap=True)
    room = max(width // 4, 12)
    for row in rows:
        verdict = _shortened(row.label or "none", room, "yellow" if row.unsure else "bold")
        right = row.truth == row.label
        given = _shortened(f"{'✓' if right else '✗'} {row.truth}", room, "green" if right else "red")
        table.add_row(
            Text(clock(row.time), "dim"),
            verdict + "?" if row.unsure else verdict,
            percent(row.probability),
            "" if row.truth is None else given,
            plain(row.subject or row.id),
            *([plain(row.sender, "dim")] if wide else []),
        )
    return table


def workers(shown: Sequence[WorkerRecord], current: bool) -> Table:
    table = _table("worker", "state", "model", "a second", "p99 ms", left=3)
    for worker in shown:
        state, model = worker.state if current else "unknown", worker.model
        colour = {"running": "green", "silent": "red"}.get(state, "yellow")
        reports = state in ("running", "restoring")
        table.add_row(
            plain(worker.worker, width=20),
            plain(state + (", leads" if worker.leader and state == "running" else ""), colour),
            plain(f"{number(model.version)} {(model.checksum or '')[:8]}" if model else ""),
            number(worker.rate if reports else None),
            number((worker.latency_ms or {}).get("p99") if reports else None),
        )
    return table
