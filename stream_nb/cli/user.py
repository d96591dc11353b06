"""stream-nb user"""

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.kind_type import KindType
from stream_nb.cli.options import json_option, user_name
from stream_nb.cli.rule import rule_line
from stream_nb.cli.target import Target, target_options
from stream_nb.config import kinds
from stream_nb.text import printable, utc

if TYPE_CHECKING:
    from stream_nb.model.people.reports import GivenLabel, UserSummary, Withdrawal

_LABELS_SHOWN = 20

# Not `name`, which is the stage's.
_user_argument = click.argument("user", metavar="NAME", callback=user_name)


@click.group("user")
def command() -> None:
    """Show, undo, release or forget what users have taught, on the stage or in a model file."""


@command.command("list")
@json_option
@target_options
def list_(as_json: bool, target: Target) -> None:
    """Show each user's labels: how many the shared model took, and how many are held."""
    users, now = target.model().users(), time.time()
    if as_json:
        _print_json({"users": [_fields(user, now) for user in users]})
    else:
        _print(_table(users, now) if users else ["There are no users."])


@command.command("show")
@_user_argument
@json_option
@target_options
def show(user: str, as_json: bool, target: Target) -> None:
    """Show a user's rules and latest labels. With --json, all the labels that can be undone."""
    model, now = target.model(), time.time()
    summary, labels = model.user(user)
    rules = [rule for rule in model.rules() if rule.user == user]
    if as_json:
        given = [_label_fields(label) for label in labels]
        _print_json({**_fields(summary, now), "rules": rules, "labels": given})
        return
    _print(_table([summary], now))
    _print(f"Rule: {rule_line(rule)}" for rule in rules)
    _print(map(_label_line, labels[:_LABELS_SHOWN]))
    if len(labels) > _LABELS_SHOWN:
        click.echo(f"{len(labels) - _LABELS_SHOWN:,} earlier labels can be undone too; --json lists them.")


@command.command("undo")
@_user_argument
@click.option(
    "--since",
    required=True,
    type=KindType(kinds.MOMENT),
    help="How long ago, such as 2h, or a time such as 2025-03-01T09:30:00Z. A time without a zone is in UTC.",
)
@target_options
def undo(user: str, since: float, target: Target) -> None:
    """Take out the labels that a user has given since then, and no others.

    Each of those messages gets back the label that it had before. No mail is moved or published.
    """
    from stream_nb.stage.learn_log import Undo

    withdrawal = target.submit(Undo(user, since)).withdrawal
    assert withdrawal is not None
    _print([f"Undid what {user} has taught since {utc(since)}.", *_withdrawn(withdrawal)])


@command.command("release")
@_user_argument
@target_options
def release(user: str, target: Target) -> None:
    """Let a user's held labels into the shared model, and end a hold on the user.

    `user undo` takes them out again, by the time at which they were given.
    """
    from stream_nb.stage.learn_log import Release

    released = target.submit(Release(user)).released
    assert released is not None
    _print([f"Held labels of {user} that the shared model took: {len(released.labels):,}"])
    if released.remaining:
        click.echo(
            f"Labels that stay held: {released.remaining:,}. They are too old, or an administrator's label"
            " says otherwise, or the model has no room for them."
        )
    if released.ended_hold:
        _print([f"{user} is no longer held altogether."])


@command.command("forget")
@_user_argument
@target_options
def forget(user: str, target: Target) -> None:
    """Erase a user's memory and rules, withdraw their labels, and say what remains of them and until when."""
    from stream_nb.stage.learn_log import Forget

    report = target.submit(Forget(user))
    withdrawal = report.withdrawal
    assert withdrawal is not None
    if report.was_unknown:
        _print(
            [f"Forgot {user}. The model had no label or rule of theirs: if it should have, check the name."]
        )
    else:
        _print([f"Forgot {user}.", *_withdrawn(withdrawal), f"Rules erased: {withdrawal.rules:,}"])
    _print(["What remains:", *(f"  {place}" for place in target.remains())])


def _withdrawn(withdrawal: "Withdrawal") -> Iterator[str]:
    yield f"Labels taken out: {len(withdrawal.labels):,}, of which {withdrawal.shared:,} change the shared model"
    yield f"Memories erased: {withdrawal.memories:,}"
    if withdrawal.remaining:
        yield f"Up to {withdrawal.remaining:,} labels are too old to take out, and stay in the shared counts."


def _table(users: "list[UserSummary]", now: float) -> Iterator[str]:
    row = "{:>8}{:>8}{:>10}{:>7}  {:<22}{}".format
    yield row("shared", "held", "memories", "rules", "last label", "user")
    for user in users:
        counts = (f"{count:,}" for count in (user.shared, user.held, user.memories, user.rules))
        note = f"  (held altogether since {utc(user.held_since or 0)})" if user.is_held(now) else ""
        yield row(*counts, "never" if user.last is None else utc(user.last), user.user + note)


def _label_line(label: "GivenLabel") -> str:
    notes = ["shared" if label.shared else "held", "by a person" if label.by_person else "by a machine"]
    if label.remembered:
        notes.append("remembered")
    return f"{utc(label.time)}  {'withdrawn' if label.label is None else label.label} ({', '.join(notes)})"


def _fields(user: "UserSummary", now: float) -> dict[str, Any]:
    import msgspec

    return {**msgspec.structs.asdict(user), "held_altogether": user.is_held(now)}


def _label_fields(label: "GivenLabel") -> dict[str, Any]:
    """Without the ledger's key, which means nothing outside the model."""
    import msgspec

    return {name: value for name, value in msgspec.structs.asdict(label).items() if name != "key"}


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def _print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(value))
