"""An evaluation's learning curve and reliability, as a picture. Needs the `plot` extra."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

STRETCHES = 25  # Few enough that each holds some errors.
_TICKS = (0.1, 0.5, 0.9, 0.99, 0.999, 0.9999)
_BOUND = 1e-4  # A logit axis has no room for 0 or 1.


def save_plot(report: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    _learning_curve(figure.add_subplot(1, 2, 1), report["learning_curve"])
    _reliability(figure.add_subplot(1, 2, 2), report["calibration"])
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def _learning_curve(axes: Axes, curve: list[tuple[int, int]]) -> None:
    marks = [(0, 0), *curve[:: -max(1, len(curve) // STRETCHES)][::-1]]
    rates = [
        (errors - before) / (messages - start) for (start, before), (messages, errors) in pairwise(marks)
    ]
    axes.stairs(rates, [messages for messages, _ in marks], fill=True, alpha=0.3, label="in each stretch")
    axes.plot([n for n, _ in curve], [errors / n for n, errors in curve], color="C0", label="since the start")
    axes.set(title="Learning curve", xlabel="messages", ylabel="errors", xlim=(0, curve[-1][0]))
    axes.set_ylim(0, min(1, 1.2 * max(rates)) or 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _reliability(axes: Axes, bins: list[dict[str, float]]) -> None:
    claimed, right = (
        [min(max(b[key], _BOUND), 1 - _BOUND) for b in bins] for key in ("probability", "right")
    )
    span = (0.8 * min([0.5, *claimed, *right]), 1 - _BOUND / 2)
    axes.plot(span, span, color="grey", linestyle=":", label="calibrated")
    axes.plot(claimed, right, marker="o", label="this model, with the number of messages")
    for b, x, y in zip(bins, claimed, right, strict=True):
        axes.annotate(f"{b['messages']:,}", (x, y), xytext=(5, -11), textcoords="offset points", fontsize=8)
    axes.set(title="Reliability", xlabel="probability of the label given", ylabel="labels that were right")
    axes.set(xscale="logit", yscale="logit")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_TICKS, [f"{100 * tick:g}%" for tick in _TICKS])
        axis.set_minor_locator(NullLocator())
    axes.set(xlim=span, ylim=span)
