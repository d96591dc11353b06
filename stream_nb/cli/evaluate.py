"""stream-nb evaluate"""

import logging
import math
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.options import (
    DURATION,
    FILE,
    decision_options,
    ignore_header_option,
    model_options,
    skip_bad_option,
    source_options,
)
from stream_nb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from stream_nb.cli.writers import Line
    from stream_nb.files.source import Source
    from stream_nb.model.decision import Decision

REPORT_VERSION = 1
PLOT_SUFFIXES = (".png", ".svg", ".pdf")

log = logging.getLogger(__name__)


@click.command()
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--predictions", type=FILE, help="Save each prediction here, in order, as JSON Lines.")
@click.option("--plot", type=FILE, help="Draw the learning curve and the reliability: a .png, .svg or .pdf.")
@click.option(
    "--positive",
    metavar="LABEL",
    help="The class to be caught, for precision and recall by threshold.  [default: spam, or else the rarest]",
)
@click.option(
    "--delay", type=click.IntRange(min=0), default=0, metavar="N", help="Learn each label N messages late."
)
@click.option(
    "--label-rate",
    type=click.FloatRange(0, 1),
    default=1.0,
    metavar="R",
    help="Learn only this share of the labels. Every message is still scored.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Chooses the labels for --label-rate.")
@click.option(
    "--interval",
    type=DURATION,
    default="1s",
    show_default=True,
    help="The time between messages, for --half-life.",
)
@ignore_header_option
@skip_bad_option
@model_options
@decision_options
def command(
    source: "Source",
    as_json: bool,
    predictions: Path | None,
    plot: Path | None,
    positive: str | None,
    delay: int,
    label_rate: float,
    seed: int,
    interval: float,
    ignore_header: tuple[str, ...],
    skip_bad: bool,
    model_options: dict[str, Any],
    decision: "Decision",
) -> None:
    """Start from an empty model, and predict each message before learning its label. No broker is needed.

    \b
      stream-nb evaluate spam=Junk.mbox ham=Maildir --plot curve.png
      stream-nb evaluate votes.csv --target party --json
    """
    import json
    from random import Random

    from stream_nb.classifier.classifier import Classifier
    from stream_nb.cli.batches import Refusals, new_model, nothing_labelled, read_batches, require_labels
    from stream_nb.cli.fit import check_classes, check_decision
    from stream_nb.cli.report import report_text
    from stream_nb.cli.trial import Trial
    from stream_nb.files.columns import listing
    from stream_nb.metrics.leaks import leak_warnings

    if math.isnan(label_rate):  # which click's range lets through
        raise SettingsError("--label-rate must be a number from 0 to 1, not nan")
    require_labels(source)
    draw = _plotter(plot)
    model = new_model(source, model_options)
    classifier = Classifier(decision, ignored_headers=ignore_header)
    trial = Trial(model, classifier, Refusals(source, skip_bad), delay, label_rate, interval, Random(seed))
    started = time.process_time()
    with _saver(predictions, source) as save:
        for batch in read_batches(source, classifier, model, "Evaluating", "interleaved"):
            save(list(trial.run(batch)))
        if not trial.evaluation.messages:
            raise nothing_labelled(source, trial.unlabelled)
    check_classes(model)
    check_decision(decision, model)
    report: dict[str, Any] = {
        "v": REPORT_VERSION,
        "preset": model.settings.preset,
        "learned": model.learned,
        "unlabelled": trial.unlabelled,
        "passed_over": trial.refusals.count,
        "messages_per_cpu_second": trial.position / max(time.process_time() - started, 1e-6),
        "peak_memory_mb": _peak_memory() / 1e6,
        **trial.evaluation.report(positive),
        "warnings": leak_warnings(model),
    }
    click.echo(json.dumps(report) if as_json else report_text(report))
    if positive and positive not in report["confusion"]:
        log.warning(
            "--positive %s has no figures: the classes are %s",
            listing([positive]),
            listing(list(report["confusion"])),
        )
    for warning in report["warnings"]:
        log.warning("%s", warning)
    draw(report)


def _plotter(path: Path | None) -> Callable[[dict[str, Any]], None]:
    """Whatever would stop the plot is found before the run. Matplotlib is loaded after it, so as not to count."""
    from importlib.util import find_spec

    if path is None:
        return lambda report: None
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise SettingsError(f"--plot {path}: the name must end in one of {', '.join(PLOT_SUFFIXES)}")
    if find_spec("matplotlib") is None:
        raise StreamNBError("--plot needs matplotlib: pip install 'stream-nb[plot]'")
    if not path.parent.is_dir():
        raise StreamNBError(f"--plot {path}: there is no folder {path.parent}")

    def draw(report: dict[str, Any]) -> None:
        from stream_nb.metrics.plot import save_plot

        save_plot(report, path)

    return draw


@contextmanager
def _saver(path: Path | None, source: "Source") -> Iterator[Callable[[list["Line"]], object]]:
    from stream_nb.cli.writers import json_lines

    if path is None:
        yield lambda records: None
        return
    if any(path.resolve() == Path(part.path).resolve() for part in source.parts):
        raise SettingsError(f"--predictions {path} would overwrite the input")
    with click.open_file(path, "wb", lazy=True) as file:
        yield lambda records: file.write(json_lines(records))


def _peak_memory() -> int:
    """In bytes. On Linux, getrusage would give the peak of the program that started this one, if that is higher."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
