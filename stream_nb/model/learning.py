"""Turns lessons into changes of the evidence and of the ledger."""

from collections.abc import Iterator

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.classes import as_label
from stream_nb.model.features import Features
from stream_nb.model.ledger import Key, LedgerRow, Lesson, Outcome, key_code, label_code
from stream_nb.model.limits import MAX_WEIGHT
from stream_nb.model.people.journal import Said
from stream_nb.model.people.labels import Labels, outcome_of
from stream_nb.model.people.names import name_code, user_name
from stream_nb.model.people.teaching import UserLesson
from stream_nb.model.record import Record
from stream_nb.model.state import ModelState
from stream_nb.model.values import plain

_LAST_TIME = 1e11
"""The year 5138. A later time is in milliseconds by mistake, and would fade everything away."""
_LEARNED = Outcome("learned", shared=True)
_WEIGHT_GRAIN = 2**28
"""Weights are rounded to this part of 1, so that their sums are exact and can be taken apart again."""


class Learning(ModelState):
    """The part of `Model` that learns, corrects and withdraws labels. A user's label goes on to `UserLesson`."""

    def teach(self, lesson: Lesson) -> Outcome:
        """Bad input gives `rejected` and changes nothing."""
        return self._teach(lesson, self._read(lesson.features))

    def teach_or_raise(self, lesson: Lesson) -> Outcome:
        return self._apply(lesson, self.evidence.read(lesson.features))

    def check(self, lesson: Lesson) -> str | None:
        """The class that the lesson would count as. Raises InputError if it would be rejected."""
        return self._check(lesson, self.evidence.read(lesson.features))

    def knows(self, key: Key) -> bool:
        """Whether the ledger has this message, even if its label was withdrawn."""
        return self._is_known(key_code(key))

    def unlearn(self, lesson: Lesson) -> None:
        """Take out what this lesson counted. For one without a key, the caller's word is taken, and its weight."""
        record = self.evidence.read(lesson.features)
        lesson = _with_checked_weight(lesson, record)
        if not lesson.weight:
            return
        if lesson.label is not None:
            lesson.label = self.names.counted_as(lesson.label)
        if lesson.key is None:
            if lesson.user is not None:
                raise InputError("give the message an id to unlearn a user's label on it", "bad-record")
            self._unlearn_unledgered(record, lesson.label, lesson.weight)
            return
        if lesson.user is not None or self._has_users(self._message(lesson, lesson.key)):
            self._unlearn_among_users(lesson, record, self._message(lesson, lesson.key))
            return
        rows = [row for row in self._rows(lesson, lesson.key) if row.label == label_code(lesson.label)]
        if not rows:
            raise InputError("the ledger does not have this message with this label", "bad-label")
        self._relabel(lesson, record, rows[0].key, rows[0], None)

    def _read(self, x: Features) -> Record | InputError:
        try:
            return self.evidence.read(x)
        except InputError as error:
            return error

    def _teach(self, lesson: Lesson, record: Record | InputError) -> Outcome:
        if isinstance(record, InputError):
            return Outcome("rejected", str(record))
        try:
            return self._apply(lesson, record)
        except InputError as error:
            return Outcome("rejected", str(error))

    def _apply(self, lesson: Lesson, record: Record) -> Outcome:
        label = self._check(lesson, record)
        if type(lesson.weight) is not float or lesson.weight != 1.0:
            lesson = _with_checked_weight(lesson, record)
            if not lesson.weight:
                return Outcome("frozen", "its weight is 0")
        if lesson.user is not None:
            return self._apply_for_user(msgspec.structs.replace(lesson, label=label), record, lesson.user)
        if lesson.key is None:
            self._change(lesson, record, None, label)
            return _LEARNED
        key = self._message(lesson, lesson.key)
        self._note_alias(lesson, key)
        if self.people and self._has_users(key):
            self._advance(lesson.time, record)
            labels = Labels(self, self.people, key, lesson.features)
            return labels.give_common(Said(label, lesson.by == "person"), lesson.weight)
        return self._relabel(lesson, record, key, self.ledger.get(key), label)

    def _apply_for_user(self, lesson: Lesson, record: Record, user: str) -> Outcome:
        people = self._people_or_new()
        lesson.user = user_name(user)
        time = lesson.time if lesson.given_at is None else lesson.given_at
        if time is None or not 0 <= time < _LAST_TIME:
            raise InputError("a user's label needs a time in Unix seconds")
        # An undo finds a label by its key. So a message without an id gets a key that no other has.
        message = self._message(lesson, lesson.key or ("", str(people.changes)))
        user_lesson = UserLesson(self, people, lesson, record, message, float(time))
        if unchanged := user_lesson.check():
            return unchanged
        self._changed(people)
        self._note_alias(lesson, message)
        self._advance(lesson.time, record)
        return user_lesson.apply()

    def _unlearn_among_users(self, lesson: Lesson, record: Record, message: int) -> None:
        labels = Labels(self, self._people_or_new(), message, lesson.features)
        code = 0 if lesson.user is None else name_code(user_name(lesson.user))
        if labels.said(code).label != lesson.label:
            raise InputError("the ledger does not have this message with this label", "bad-label")
        self._apply(msgspec.structs.replace(lesson, label=None), record)

    def _has_users(self, message: int) -> bool:
        return self.people is not None and self.people.chain.key_of(message) is not None

    def _is_known(self, message: int) -> bool:
        return self.ledger.get(message) is not None or self._has_users(message)

    def _message(self, lesson: Lesson, key: Key) -> int:
        """The code under which a message is known, or else that of its key."""
        codes = self._codes(lesson, key)
        return codes[0] if len(codes) == 1 else next(filter(self._is_known, codes), codes[0])

    def _codes(self, lesson: Lesson, key: Key) -> list[int]:
        """Where a message may be: under its key, under its alias, and where the alias leads."""
        if lesson.alias is None:
            return [key_code(key)]
        alias = key_code(lesson.alias)
        return [code for code in (key_code(key), alias, self.aliases.key_of(alias)) if code is not None]

    def _rows(self, lesson: Lesson, key: Key) -> Iterator[LedgerRow]:
        return filter(None, map(self.ledger.get, self._codes(lesson, key)))

    def _note_alias(self, lesson: Lesson, message: int) -> None:
        if lesson.alias is not None and (alias := key_code(lesson.alias)) != message:
            self.aliases.set(alias, message)

    def _relabel(
        self, lesson: Lesson, record: Record, key: int, old: LedgerRow | None, label: str | None
    ) -> Outcome:
        """Give a ledgered message this label, in place of the one in its old row, and the lesson's weight."""
        code = label_code(label)
        by_person = lesson.by == "person"
        if old and old.label == code and (old.weight == lesson.weight or label is None):
            if by_person:
                self.ledger.replace(old._replace(by_person=True))
            return Outcome("duplicate", shared=True, key=key)
        if old and old.by_person and not by_person:
            return Outcome("overruled", "a person has decided otherwise", key=key)
        previous, mail_weight = self._change(lesson, record, old, label)
        row = LedgerRow(key, code, mail_weight, self._step(), by_person, lesson.weight)
        if old:
            self.ledger.replace(row)
        else:
            self.ledger.add(row)
        return outcome_of(previous, label, True, key, reweighed=previous == label)

    def _check(self, lesson: Lesson, record: Record) -> str | None:
        """The lesson's label, once it is certain that the lesson can be applied."""
        if self.settings.half_life and lesson.time is not None and not 0 <= lesson.time < _LAST_TIME:
            raise InputError("the time is not in Unix seconds")
        if lesson.label is None:
            if lesson.key is None:
                raise InputError("only the label of a message with an id can be withdrawn", "bad-label")
            return None
        label = lesson.label
        if label not in self.evidence.classes.labels:
            label = self.names.counted_as(as_label(label))
        self.evidence.admit(record, label)
        return label

    def _change(
        self, lesson: Lesson, record: Record, old: LedgerRow | None, label: str | None
    ) -> tuple[str | None, int]:
        """Take out the old label and count the new. Returns the label taken out, and the new mail weight."""
        self.version += 1
        self._advance(lesson.time, record)
        previous = self.label_of(old) if old else None
        if old and previous is not None:
            self._revert(record, previous, self._weight_now(old), old.mail_weight)
            record = self.evidence.read(lesson.features)  # one of its features may have gone
        if label is None:
            return previous, 0
        return previous, self.evidence.update(record, label, lesson.weight)

    def _unlearn_unledgered(self, record: Record, label: str | None, weight: float) -> None:
        if label is None or label not in self.evidence.classes.labels or record.new:
            raise InputError("the model has not learned this message with this label", "bad-label")
        if self.time is not None:
            raise InputError("evidence has faded since: give the message an id to unlearn it", "bad-record")
        self._revert(record, label, weight, None)
        self.version += 1


def _with_checked_weight(lesson: Lesson, record: Record) -> Lesson:
    weight = plain(lesson.weight)
    if not (isinstance(weight, int | float) and 0 <= weight <= MAX_WEIGHT):
        raise InputError(f"a weight must be a number from 0 to {MAX_WEIGHT:,}", "bad-record")
    if weight not in (0, 1) and record.mail is not None:
        raise InputError("a mail takes no weight but 0 or 1: the mail model weighs each itself", "bad-record")
    if weight not in (0, 1) and lesson.user is not None:
        raise InputError("a user's label takes no weight but 0 or 1: all users count alike", "bad-record")
    return msgspec.structs.replace(lesson, weight=round(weight * _WEIGHT_GRAIN) / _WEIGHT_GRAIN)
