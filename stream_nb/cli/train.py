"""stream-nb train"""

import logging
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.options import (
    FILE,
    for_user_option,
    ignore_header_option,
    model_options,
    skip_bad_option,
    source_options,
)
from stream_nb.errors import InputError

if TYPE_CHECKING:
    from stream_nb.classifier.classifier import Classifier
    from stream_nb.files.source import Source
    from stream_nb.model.model import Model

log = logging.getLogger(__name__)


@click.command()
@click.option("--model", "path", type=FILE, required=True, help="The model file, new or existing.")
@source_options
@click.option(
    "--forwarded",
    is_flag=True,
    help="The mails are forwards: learn those attached to them, as their senders' labels.",
)
@for_user_option("The user whose labels these are.")
@ignore_header_option
@skip_bad_option
@model_options
def command(
    path: Path,
    source: "Source",
    forwarded: bool,
    for_user: str | None,
    ignore_header: tuple[str, ...],
    skip_bad: bool,
    model_options: dict[str, Any],
) -> None:
    """Learn labelled mail or a table into a model file. No broker is needed.

    A mail that the model has learned already is not counted again, and one that comes with another label is
    corrected. The file is replaced only at the end, so a failure leaves it as it was.

    \b
      stream-nb train spam=Junk.mbox ham=Maildir --model mail.nb
      stream-nb train votes.csv --target party --model votes.nb
    """
    from stream_nb.classifier.classifier import Classifier
    from stream_nb.cli.batches import new_model, require_labels
    from stream_nb.cli.fit import check_classes
    from stream_nb.cli.forwards import attached_source
    from stream_nb.files.columns import listing
    from stream_nb.model.file import load_model, only_writer, save_model

    require_labels(source)
    with only_writer(path):
        model = load_model(path) if path.exists() else new_model(source, model_options)
        model.check_options(**model_options)
        if forwarded:
            has_users = model.settings.edition >= 2
            source = attached_source(source, name_forwarders=has_users and for_user is None)
        outcomes = _learn(model, Classifier(ignored_headers=ignore_header), source, for_user, skip_bad)
        save_model(model, path)
    check_classes(model)
    counts = sorted(zip(model.classes, model.evidence.classes.messages, strict=True))
    log.info(
        "%s. %s now holds %s",
        ", ".join(
            f"{count:,} {outcome}" for outcome, count in outcomes.items() if count or outcome == "learned"
        ),
        path,
        listing(f"{label} ({count:,})" for label, count in counts),
    )


def _learn(
    model: "Model", classifier: "Classifier", source: "Source", user: str | None, skip_bad: bool
) -> Counter[str]:
    from stream_nb.cli.batches import Refusals, nothing_labelled, read_batches

    outcomes, refusals, now = Counter(learned=0), Refusals(source, skip_bad), time.time()
    unlabelled = held = 0
    for batch in read_batches(source, classifier, model, "Learning", "scrambled", user=user):
        for origin, example in batch:
            if isinstance(example, InputError):
                refusals.add(origin, example)
            elif example.label is None:
                unlabelled += 1
            else:
                lesson = example.lesson(example.label, "person", now)
                lesson.imported = True
                outcome = model.teach(lesson)
                if outcome.alert is not None:
                    log.warning("%s Give it --model too.", outcome.alert)
                if outcome.outcome == "rejected":
                    refusals.add(origin, outcome.reason)
                else:
                    outcomes[outcome.outcome] += 1
                    held += example.user is not None and not outcome.shared
    if not outcomes.total():
        raise nothing_labelled(source, unlabelled)
    outcomes.update({"without a label": unlabelled, "passed over": refusals.count})
    if held:
        log.info(
            "%s held: the shared model did not take these, and they hold only for their user", f"{held:,}"
        )
    return outcomes
