"""Teaches the label of a database row, whose features may have changed since the model counted it.

The join says which features it believes were counted. That can be wrong: after a rollback, a time of `--no-learn`
or a rejected label, and past the window. So the model keeps a fingerprint of what it did count, among its aliases.
"""

from collections.abc import Mapping
from typing import Any

import xxhash
from msgspec.structs import replace

from stream_nb.model.features import decode_features
from stream_nb.model.ledger import Key, Lesson, Outcome, key_code
from stream_nb.model.model import Model
from stream_nb.model.values import is_number

INEXACT = (
    "the row has changed since its earlier label was learned, so some of its old values stay with that class"
)


def teach_row(model: Model, lesson: Lesson, key: Key, features: bytes, replaces: bytes | None) -> Outcome:
    """`features` are the lesson's own, as the log holds them. Raises InputError, and has then changed nothing."""
    if lesson.label is None and not model.knows(key):
        return Outcome("duplicate", key=key_code(key))
    label = model.check(lesson)
    row = model.ledger.get(key_code(key))
    counted_as = model.label_of(row) if row else None
    note = key_code((key[0], "features"))
    counted = model.aliases.key_of(note)
    is_known = replaces is not None and counted == _fingerprint(replaces)
    is_overruled = row is not None and row.by_person and lesson.by != "person"
    if counted_as is None or counted == _fingerprint(features) or is_overruled:
        outcome = model.teach(lesson)
    elif label == counted_as and not is_known:
        outcome = model.teach(lesson)  # A duplicate: the row stays counted as it was.
    else:
        earlier = decode_features(replaces or features)
        model.teach(replace(lesson, features=earlier if is_known else _without_numbers(earlier), label=None))
        outcome = (
            Outcome("withdrawn", shared=True, key=key_code(key)) if label is None else model.teach(lesson)
        )
        if outcome.outcome == "learned":
            outcome = replace(outcome, outcome="corrected")
        outcome = replace(outcome, previous=counted_as, reason=outcome.reason if is_known else INEXACT)
    if outcome.outcome in ("learned", "corrected"):
        model.aliases.set(note, _fingerprint(features))
    return outcome


def _fingerprint(features: bytes) -> int:
    return xxhash.xxh3_64_intdigest(features) | 1


def _without_numbers(value: Any) -> Any:
    """Most words outlast an edit, and a wrong one costs one count. One wrong number can ruin a mean and a variance."""
    if isinstance(value, Mapping):
        return {name: _without_numbers(item) for name, item in value.items() if not is_number(item)}
    if isinstance(value, list):
        return [None if is_number(item) else _without_numbers(item) for item in value]
    return value
