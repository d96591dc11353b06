"""stream-nb model relabel, retire and revive"""

import logging
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from stream_nb.cli.target import Target, target_options
from stream_nb.errors import InputError, SettingsError
from stream_nb.text import printable

if TYPE_CHECKING:
    from stream_nb.model.class_names import ClassNames
    from stream_nb.model.model import Model
    from stream_nb.model.relabelling import Relabelled

log = logging.getLogger(__name__)

_MAIL_CLASSES = {"ham", "spam"}


@click.command("relabel")
@click.argument("old")
@click.argument("new")
@target_options
def relabel(old: str, new: str, target: Target) -> None:
    """Rename the class OLD to NEW, or merge it into NEW if that is a class too.

    Labels that still say OLD count as NEW. Only a rollback, or a copy of the model, takes a merge back.
    """
    from stream_nb.stage.learn_log import Relabel

    _tell(target.submit(Relabel(_label(old), _label(new))).relabelled)


@click.command("retire")
@click.argument("label")
@target_options
def retire(label: str, target: Target) -> None:
    """Remove the class LABEL, with all that was learned of it. That label is rejected from then on.

    Only a rollback, or a copy of the model, brings its messages back.
    """
    from stream_nb.stage.learn_log import Retire

    _tell(target.submit(Retire(_label(label))).relabelled)


@click.command("revive")
@click.argument("label")
@target_options
def revive(label: str, target: Target) -> None:
    """Let LABEL, which was relabelled or retired, be a class of its own again. It starts empty."""
    from stream_nb.stage.learn_log import Revive

    _tell(target.submit(Revive(_label(label))).relabelled)


def warn_of_switch(names: "ClassNames", model: "Model") -> None:
    """Say which of a stage's changes of names an import or a rollback takes back."""
    in_use = model.labels_in_use()
    for name, now in names.former.items():
        if name in in_use:
            words = ["retire", name] if now is None else ["relabel", name, now]
            command = f"stream-nb model {shlex.join(words)}"
            log.warning("%s is a class again. If it should not be, run `%s`", name, command)
    since = names.changes[len(model.names.changes) :]
    given_out_again = {change.old for change in since} - names.former.keys()
    if unsure := [name for name in in_use if name in given_out_again]:
        log.warning(
            "These names were given out again on the stage, and now mean what they do in the new model: %s."
            " Check `stream-nb rule list`",
            ", ".join(sorted(unsure)),
        )


def _label(text: str) -> str:
    from stream_nb.model.classes import as_label

    try:
        return as_label(text)
    except InputError as error:
        raise SettingsError(str(error)) from None


def _tell(done: "Relabelled | None") -> None:
    assert done is not None
    for line in _lines(done):
        click.echo(printable(line))


def _lines(done: "Relabelled") -> Iterator[str]:
    old, new = done.change.old, done.change.new
    if old is None:
        yield f"{new} can be a class of its own again. It starts empty, with its next label."
    elif new is None:
        yield f"Retired {old}. Messages taken out: {done.messages:,}. Rules removed: {done.rules:,}."
        yield f"The label {old} is rejected until `stream-nb model revive {shlex.quote(old)}`."
    else:
        what = f"Merged {old} into {new}" if done.joined else f"Renamed {old} to {new}"
        total = f", which makes {done.messages + done.joined:,}" if done.joined else ""
        yield f"{what}. Messages moved: {done.messages:,}{total}. Rules changed: {done.rules:,}."
        yield f"Labels that still say {old} count as {new}."
    if done.stood_for not in (None, old):
        yield f"Labels that say {new} no longer count as {done.stood_for}, even if they were sent before now."
    if old is not None:
        yield f"If they name {old}, change --cost, --unsure, and the --folder that --file-mail fills."
        yield f"With --route, the route topic of {old} gets nothing more" + (
            "." if new is None else f": its consumers should read that of {new}."
        )
    if old in _MAIL_CLASSES:
        yield "`serve` and the short forms of --cost and --unsure know only the names spam and ham."
