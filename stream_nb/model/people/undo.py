"""Takes a user's labels back out, lets held ones in, and tells what a user has given."""

import numpy as np

from stream_nb.errors import InputError
from stream_nb.model.features import Features, decode_features
from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.people.burst import Burst
from stream_nb.model.people.journal import Said, Step
from stream_nb.model.people.labels import COMMON, Labels
from stream_nb.model.people.memory import Memo, Memory
from stream_nb.model.people.names import name_code
from stream_nb.model.people.reports import GivenLabel, Released, UserSummary, Withdrawal
from stream_nb.model.people.state import People, User
from stream_nb.model.state import ModelState

_NO_FEATURES: Features = {"mail": HashedTokens(np.empty(0, np.uint32))}
"""Enough to take out a message that left nothing in the model but the count of its class."""


def undo(model: ModelState, people: People, user: User, since: float) -> Withdrawal:
    """Put each message that the user has labelled since then back as it was before."""
    code = name_code(user.name)
    undone, kept = _split(user, since)
    latest_kept = {step.message: step for step in kept}
    given: list[tuple[int, str | None]] = []
    shared = remaining = 0
    for message, steps in reversed(undone.items()):
        features = _features_in(steps)
        labels = Labels(model, people, message, decode_features(features) if features else _NO_FEATURES)
        was_counted = labels.counted(code).label
        if model.ledger.get(message ^ code) is None and people.aside.get(message ^ code) is None:
            remaining += 1  # The ledger has dropped it.
            continue
        _put_back(labels, code, steps[0].counted, steps[0].held, features is not None)
        shared += labels.counted(code).label != was_counted
        given.append((message ^ code, labels.said(code).label))
        if features and message in latest_kept:  # The earlier label may now be counted with another weight.
            latest_kept[message].features = features
    user.journal.replace(kept)
    memories = _put_back_memory(user, since, undone)
    people.waiting = _without(people.waiting, code, since)
    if since <= user.burst.start:
        user.burst = Burst()
    if since <= user.journal.lost_until:
        remaining += user.journal.lost
    people.changed(code)
    return Withdrawal(user.name, given, shared, min(remaining, user.shared), memories)


def hold_back(model: ModelState, people: People, user: User) -> None:
    """Take out of the shared model what a burst taught it before it was noticed. Those labels are held now."""
    code = name_code(user.name)
    for message, steps in reversed(_split(user, user.burst.start)[0].items()):
        if features := _features_in(steps):
            labels = Labels(model, people, message, decode_features(features))
            said, earlier = labels.said(code), steps[0].counted
            if said.label not in (None, earlier.label):
                _put_back(
                    labels, code, earlier, Said(said.label, said.by_person, in_burst=True), has_features=True
                )
    people.waiting = _without(people.waiting, code, user.burst.start)


def release(model: ModelState, people: People, user: User) -> Released:
    """Count the user's held labels in the order in which they were given, and end any hold on the user."""
    code, steps = name_code(user.name), list(user.journal)
    latest = {step.message: step for step in steps}
    released: list[tuple[int, str]] = []
    for message, features in _known_features(steps).items():
        labels = Labels(model, people, message, decode_features(features))
        held = labels.aside(code)
        if held.label is None or _is_overruled(labels, held):
            continue
        try:
            model.evidence.admit(model.evidence.read(labels.features), held.label)
        except InputError:  # The model has reached a limit since, or reads one of the features otherwise.
            continue
        labels.count(code, Said(held.label, held.by_person))
        labels.set_aside(code, Said())
        labels.settle_common()
        people.stop_waiting(message, code)
        latest[message].features, latest[message].for_release = features, None  # An undo needs them now.
        released.append((message ^ code, held.label))
    user.journal.replace(steps)
    was_held, user.burst = user.burst.held, Burst()
    people.changed(code)
    return Released(user.name, released, user.held, was_held)


def summary(people: People, name: str) -> UserSummary:
    rules = len(people.rules.of(name))
    user = people.users.get(name_code(name))
    if user is None:
        return UserSummary(name, 0, 0, 0, rules, None, None, None, None, 0)
    since, until = (user.burst.start, user.burst.ends()) if user.burst.held else (None, None)
    return UserSummary(
        name,
        user.shared,
        user.held,
        len(user.memory),
        rules,
        user.first,
        user.last,
        since,
        until,
        len(user.journal.steps),
    )


def given_labels(model: ModelState, people: People, user: User) -> list[GivenLabel]:
    """The user's present label on each message in the journal, the latest first."""
    code = name_code(user.name)
    remembered = {memo.message for memo in user.memory}
    given: dict[int, GivenLabel] = {}
    steps = list(user.journal)
    known = _known_features(steps)
    for step in reversed(steps):
        if step.message not in given:
            labels = Labels(model, people, step.message, _NO_FEATURES)
            said, shared = labels.said(code), labels.aside(code).label is None
            releasable = not shared and step.message in known and not _is_overruled(labels, said)
            given[step.message] = GivenLabel(
                step.time,
                step.message ^ code,
                said.label,
                said.by_person,
                shared,
                step.message in remembered,
                releasable,
            )
    return list(given.values())


def _split(user: User, since: float) -> tuple[dict[int, list[Step]], list[Step]]:
    """The steps to undo, by message, and the steps to keep."""
    undone: dict[int, list[Step]] = {}
    kept = []
    for step in user.journal:
        if step.time >= since or step.message in undone:
            undone.setdefault(step.message, []).append(step)
        else:
            kept.append(step)
    return undone, kept


def _features_in(steps: list[Step]) -> bytes | None:
    return next((step.features for step in reversed(steps) if step.features), None)


def _known_features(steps: list[Step]) -> dict[int, bytes]:
    """By message."""
    return {step.message: features for step in steps if (features := step.features or step.for_release)}


def _is_overruled(labels: Labels, held: Said) -> bool:
    """Whether the administrator has given the message another label."""
    common = labels.said(COMMON)
    return common.by_person and common.label not in (None, held.label)


def _put_back(labels: Labels, user: int, counted: Said, held: Said, has_features: bool) -> None:
    if counted.label not in (None, labels.counted(user).label) and not has_features:
        # A later label without a user has displaced it. That one stays.
        counted, held = Said(), counted if held.label is None else held
    try:
        labels.count(user, counted)
    except InputError:  # The model has reached a limit since, so the earlier label cannot be counted again.
        held = counted
    labels.set_aside(user, held)
    if has_features:
        labels.settle_common()


def _put_back_memory(user: User, since: float, undone: dict[int, list[Step]]) -> int:
    """Returns how many memos went."""
    before = len(user.memory)
    user.memory = _without(user.memory, name_code(user.name), since)
    gone = before - len(user.memory)
    removed = (Memo.unpack(packed) for steps in undone.values() for step in steps for packed in step.memos)
    for memo in removed:
        if memo.time < since:
            user.memory.add(memo)
    return gone


def _without(memory: Memory, user: int, since: float) -> Memory:
    kept = (memo.pack() for memo in memory if memo.user != user or memo.time < since)
    return Memory(bytearray().join(kept))
