"""What an administrator's orders do to a model, alike in a stage's learn log and in a model file."""

import copy

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.class_names import Change
from stream_nb.model.model import Model
from stream_nb.model.people.names import name_code
from stream_nb.model.people.reports import Released, Withdrawal
from stream_nb.model.people.rules import Rule, Rules
from stream_nb.model.people.state import People
from stream_nb.model.relabelling import Relabelled
from stream_nb.stage.learn_log import Forget, Order, Relabel, Release, Retire, Revive, SetRule, Undo

Forgotten = dict[int, float]
"""When each user was last forgotten, by the `name_code` that is all that is kept of their name."""


class Report(msgspec.Struct, frozen=True):
    """What an order did."""

    refusal: str | None = None
    """Why it did nothing."""
    withdrawal: Withdrawal | None = None
    old_rule: Rule | None = None
    """The rule that it replaced or removed."""
    released: Released | None = None
    relabelled: Relabelled | None = None
    was_unknown: bool = False
    """Whether a stage has forgotten a user of whom its model had nothing."""


def carry_out(order: Order, model: Model) -> Report:
    try:
        match order:
            case Undo():
                return Report(withdrawal=model.undo(order.user, order.since))
            case Release():
                return Report(released=model.release(order.user))
            case Relabel():
                return Report(relabelled=model.relabel(order.old, order.new))
            case Retire():
                return Report(relabelled=model.retire(order.label))
            case Revive():
                return Report(relabelled=model.revive(order.label))
            case Forget():
                return Report(withdrawal=model.forget(order.user))
            case SetRule(label=str(label)):
                old = model.people.rules.get(order.sender, order.user) if model.people else None
                model.add_rule(order.sender, label, order.user)
                return Report(old_rule=old)
            case SetRule():
                return Report(old_rule=model.remove_rule(order.sender, order.user))
    except InputError as error:
        return Report(refusal=str(error))


def carry_names(old: Model, new: Model) -> list[Change]:
    """Prepare a model that is imported or rolled back to. Returns how its classes' names differ from the stage's.

    Its classes stay as it has them. The stage's other former names stay former names.
    """
    had, has = old.labels_in_use(), new.labels_in_use()
    changes = [Change(name, new.names.current(name)) for name in new.names.former if name in had]
    back = {name: now for name, now in old.names.former.items() if name in has}
    for name, now in back.items():
        was_renamed = now in had and now not in has and list(back.values()).count(now) == 1
        if was_renamed and now not in new.names.former:
            changes.append(Change(now, name))
            new.names.note(changes[-1])
        elif all(change.new != name for change in changes):
            changes.append(Change(None, name))
    new.names.inherit(old.names, has)
    new.names.changes = [*old.names.changes, *changes]  # Verdicts that wait for a label go by the stage's.
    if new.names:
        new.upgrade(old.settings.edition)
    return changes


def carry_over(old: Model, new: Model, forgotten: Forgotten, changes: list[Change]) -> int:
    """Prepare a model that is imported or rolled back to. Returns how many of its own rules found no room.

    The stage's rules stay, under the names that `changes` give, and go before the new model's. Users who were
    forgotten do not come back.
    """
    for user in new.users() if new.people else ():
        when = forgotten.get(name_code(user.user))
        if when is not None and (user.first is None or user.first <= when):
            new.forget(user.user)
    if old.people is None or not old.people.rules.count:
        return 0
    new.upgrade(old.settings.edition)
    new.people = new.people or People(new.settings.ledger_size)
    # Not through `add_rule`, which would refuse a label that the new model has not learned yet.
    brought, rules = new.people.rules, copy.deepcopy(old.people.rules)
    new.people.rules = rules
    for change in changes:
        if change.old is not None:
            rules.relabel(change.old, change.new)
    left_out = 0
    for rule in brought:
        if rules.get(rule.sender, rule.user) is None:
            try:
                rules.add(rule)
            except InputError:
                left_out += 1
    return left_out


def drop_rules(model: Model) -> None:
    if model.people is not None:
        model.people.rules = Rules()
