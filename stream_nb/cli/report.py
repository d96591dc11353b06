"""An evaluation's figures as plain text."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from stream_nb.text import printable

MAX_MATRIX_CLASSES = 8  # A wider matrix does not fit a terminal; each class then shows its main confusion.
MAX_NAME = 24


def report_text(report: dict[str, Any]) -> str:
    lines = [*aligned(list(_figures(report)), right=False), "", *aligned(_classes(report))]
    if report["thresholds"]:
        lines += ["", *_thresholds(report)]
    return "\n".join(lines)


def _figures(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    classes = list(report["confusion"])
    yield "Messages", f"{report['messages']:,}"
    for key, name in (("unlabelled", "Without a label"), ("passed_over", "Passed over")):
        if report[key]:
            yield name, f"{report[key]:,}"
    if report["learned"] != report["messages"]:
        yield "Labels learned", f"{report['learned']:,}"
    yield "Errors", f"{report['errors']:,} (accuracy {percent(report['accuracy'])})"
    yield "Unsure", f"{report['unsure']:,}, with {report['errors'] - report['sure_errors']:,} of the errors"
    roc = report["roc_error_percent"]
    yield (
        "(1 - ROC area) %",
        "-" if roc is None else f"{roc:.4f}" + ", mean of the classes" * (len(classes) > 2),
    )
    rest = [label for label in classes if label != report["positive"]]
    lost_class = _name(rest[0]) if len(rest) == 1 else "the rest"
    for lost, missed in report["missed_percent"].items():
        yield (
            f"{_name(report['positive'])} missed at {lost} % of {lost_class} lost",
            percent(missed and missed / 100),
        )
    yield "Log loss", f"{report['log_loss']:.4f}"
    yield "Messages per CPU second", f"{report['messages_per_cpu_second']:,.0f}"
    yield "Peak memory", f"{report['peak_memory_mb']:,.0f} MB"


def _classes(report: dict[str, Any]) -> list[Sequence[str]]:
    confusion = report["confusion"]
    wide = len(confusion) > MAX_MATRIX_CLASSES
    columns = ["messages", "most often taken for"] if wide else [f"as {_name(label)}" for label in confusion]
    rows: list[Sequence[str]] = [["True class", *columns, "precision", "recall"]]
    for true, counts in confusion.items():
        if wide:
            count, rival = max(((n, label) for label, n in counts.items() if label != true), default=(0, ""))
            cells = [f"{sum(counts.values()):,}", f"{_name(rival)} ({count:,})" if count else "-"]
        else:
            cells = [f"{counts.get(label, 0):,}" for label in confusion]
        rows.append(
            [_name(true), *cells, percent(report["precision"][true]), percent(report["recall"][true])]
        )
    return rows


def _thresholds(report: dict[str, Any]) -> Iterator[str]:
    """The options stand last and whole, so that they can be copied."""
    positive, thresholds = report["positive"], report["thresholds"]
    rows = [["Threshold", f"as {_name(positive)}", "precision", "recall"]]
    for row in thresholds:
        shares = percent(row["precision"]), percent(row["recall"])
        rows.append([f"{100 * row['threshold']:.3g} %", f"{row['given']:,}", *shares])
    options = ["--cost " + printable(shlex.quote(f"{positive}={row['cost']:g}")) for row in thresholds]
    for line, option in zip(aligned(rows), ["picked by", *options], strict=True):
        yield f"{line}  {option}"
    if len(report["confusion"]) > 2:
        yield f"A threshold is on {_name(positive)} against the likeliest other class."


def aligned(rows: Sequence[Sequence[str]], right: bool = True) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (cell.rjust(width * right) for cell, width in zip(rest, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells])


def _name(label: str) -> str:
    return printable(label if len(label) <= MAX_NAME else label[: MAX_NAME - 3] + "...")


def percent(part: float | None) -> str:
    return "-" if part is None else f"{100 * part:.2f} %"
