"""The pictures of the accuracy benchmark. `curves` is {order: {filter: answers}}."""

from itertools import accumulate

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.accuracy import probabilities, wrong
from stream_nb.metrics.calibration import Calibration

_TICKS = (0.5, 0.9, 0.99, 0.999, 0.9999)
_FEWEST = 15  # Mails in a bin; fewer show only noise.


def draw(curves, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, plot in (("learning-curves", _errors), ("reliability", _reliability)):
        figure = Figure(figsize=(9, 3.6), layout="constrained")
        for axes, (order, filters) in zip(figure.subplots(1, 2), curves.items(), strict=True):
            for label, answers in filters.items():
                plot(axes, label, answers)
            axes.set_title(f"{order.title()} order")
            axes.grid(alpha=0.25)
            axes.legend(frameon=False)
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(folder / f"{name}.png", dpi=90)


def _errors(axes, label, answers):
    axes.plot(list(accumulate(wrong(answers))), label=label)
    axes.set(xlabel="mails", ylabel="errors so far")


def _reliability(axes, label, answers):
    calibration = Calibration()
    for given, mistaken in zip(probabilities(answers), wrong(answers), strict=True):
        if len(given) > 1:
            calibration.add(max(given.values()), not mistaken)
    bins = [each for each in calibration.bins() if each["messages"] >= _FEWEST]
    claimed, right = ([min(each[key], _TICKS[-1]) for each in bins] for key in ("probability", "right"))
    if not axes.lines:
        axes.plot(_TICKS, _TICKS, color="grey", linestyle=":", label="calibrated")
    axes.plot(claimed, right, marker="o", markersize=4, label=label)
    axes.set(
        xscale="logit",
        yscale="logit",
        xlabel="probability of the label given",
        ylabel="labels that were right",
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_TICKS, [f"{100 * tick:g}%" for tick in _TICKS])
        axis.set_minor_locator(NullLocator())
