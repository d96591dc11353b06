"""Takes one user's label: into their memory at once, and into the shared model unless it is held."""

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.features import encode_features
from stream_nb.model.ledger import Lesson, Outcome, label_code
from stream_nb.model.limits import MAX_CLASSES, MAX_WAITING
from stream_nb.model.people.burst import SURPRISE, burst_alert, disagrees
from stream_nb.model.people.journal import Said, Step
from stream_nb.model.people.labels import COMMON, Labels, outcome_of
from stream_nb.model.people.likeness import Likeness
from stream_nb.model.people.memory import Memo
from stream_nb.model.people.names import name_code
from stream_nb.model.people.state import People, User
from stream_nb.model.people.undo import hold_back
from stream_nb.model.record import Record
from stream_nb.model.state import ModelState

_JUDGES_FROM = 20
"""The model holds nothing until two classes have this many messages. Before that, anything surprises it."""
_SECONDING = 0.5
"""To second a held label, a message needs this part of the likeness of a near copy."""
_UNKNOWN_CLASS = SURPRISE + 1
"""The lead over a label that is no class yet: enough to hold it."""


class UserLesson:
    """`check` changes nothing. After it, `apply` cannot fail."""

    def __init__(
        self, model: ModelState, people: People, lesson: Lesson, record: Record, message: int, time: float
    ) -> None:
        """The lesson's user and label are in their checked spelling."""
        assert lesson.user is not None
        self._model, self._people, self._record, self._time = model, people, record, time
        self._code = name_code(lesson.user)
        self._key = message ^ self._code
        self._user = people.users.get(self._code) or User(lesson.user, time, time)
        self._labels = Labels(model, people, message, lesson.features)
        self._said = Said(lesson.label, lesson.by == "person")
        self._likeness = Likeness.of(record, lesson.sender)
        self._features = encode_features(lesson.features)

    def check(self) -> Outcome | None:
        """The outcome, if the label changes nothing. Raises InputError at a limit."""
        said, labels = self._said, self._labels
        own, common = labels.said(self._code), labels.said(COMMON)
        if own.label == said.label and (own.by_person or not said.by_person):
            return Outcome("duplicate", shared=labels.aside(self._code).label is None, key=self._key)
        if not said.by_person and (own.by_person or (common.by_person and common.label != said.label)):
            return Outcome("overruled", "a person has decided otherwise", key=self._key)
        self._people.admit(self._code)
        is_new = (
            said.label not in (None, *self._model.classes)
            and label_code(said.label) not in self._people.labels
        )
        if is_new and len(self._people.labels) >= MAX_CLASSES:
            raise InputError(f"users would have given more than {MAX_CLASSES:,} different labels", "limit")
        return None

    def apply(self) -> Outcome:
        code, labels, user = self._code, self._labels, self._user
        self._people.users[code] = user
        user.last = self._time
        labels.enrol(code)
        previous = labels.said(code).label
        step = Step(self._time, labels.message, labels.counted(code), labels.aside(code), [], None)
        self._people.stop_waiting(labels.message, code)

        all_held, takes_back = user.burst.holds_at(self._time), self._takes_back_a_burst()
        if not all_held or self._said.label is None:
            self._clear_the_way()
        lead = self._lead()
        may_hold = self._may_hold()
        self._place(lead, all_held, may_hold, takes_back)
        labels.settle_common()

        alike = user.memory.like(self._likeness)
        self._note_burst(lead, alike)
        if self._said.by_person:  # A machine's labels, such as a mailbox's first reading, are nobody's word.
            step.memos = self._remember(disagrees(lead), alike)
        if self._undo_needs_features(step):
            step.features = self._features
        elif labels.aside(code).label is not None:
            step.for_release = self._features
        user.journal.append(step)
        alert = None
        if may_hold and user.burst.is_due():
            user.burst.held = True
            hold_back(self._model, self._people, user)
            alert = burst_alert(user.name, user.burst.start)
        self._people.changed(code)
        outcome = outcome_of(previous, self._said.label, labels.aside(code).label is None, self._key)
        return msgspec.structs.replace(outcome, alert=alert)

    def _clear_the_way(self) -> None:
        """Take out what this label replaces, which would otherwise make it look surprising."""
        labels, said = self._labels, self._said
        if labels.counted(self._code).label != said.label:
            labels.count(self._code, Said())
        common = labels.counted(COMMON)
        if said.by_person and not common.by_person and common.label != said.label:
            labels.displace_common()

    def _lead(self) -> float:
        """By how much the model's favourite class leads this label, in log odds."""
        evidence, label = self._model.evidence, self._said.label
        if label is None:
            return 0.0
        if label not in evidence.classes.labels:
            return _UNKNOWN_CLASS
        [scores] = evidence.scores([evidence.read(self._labels.features)])
        return max(scores) - scores[evidence.classes.labels.index(label)]

    def _may_hold(self) -> bool:
        """A model that knows little, or that has all it knows from this user, cannot judge their labels."""
        messages = self._model.evidence.classes.messages
        return sum(messages) > self._user.shared and sum(count >= _JUDGES_FROM for count in messages) >= 2

    def _place(self, lead: float, all_held: bool, may_hold: bool, takes_back: bool) -> None:
        """Count the label, or hold it."""
        labels, said, code = self._labels, self._said, self._code
        if labels.counted(code).label == said.label:
            shared = True
        elif all_held or takes_back:
            shared = False
        else:
            agrees = labels.counted(COMMON).label == said.label
            shared = lead <= SURPRISE or not may_hold or agrees or self._is_seconded()
        labels.set_aside(code, Said() if shared else Said(said.label, said.by_person, all_held))
        if shared:
            labels.count(code, said)
        elif not all_held and lead > SURPRISE:
            self._people.waiting.add(self._memo())
            self._people.waiting.trim(MAX_WAITING)

    def _takes_back_a_burst(self) -> bool:
        """Moving back a mail of a burst only restores what was. Counting it would teach a run of one class."""
        labels, earlier = self._labels, self._labels.aside(self._code)
        was_unlabelled = labels.said(COMMON).label is None and labels.counted(self._code).label is None
        return was_unlabelled and earlier.in_burst and self._said.label not in (None, earlier.label)

    def _is_seconded(self) -> bool:
        """Whether another user, who is not held altogether, has said the same of a similar message."""
        label = label_code(self._said.label)
        loosely = self._likeness._replace(near=self._likeness.near * _SECONDING)
        return any(
            memo.label == label
            and memo.user != self._code
            and not self._people.users[memo.user].burst.holds_at(self._time)
            for memo in self._people.waiting.like(loosely)
        )

    def _note_burst(self, lead: float, alike: list[Memo]) -> None:
        """Nobody else can be harmed by the model's only teacher, so their labels make no burst."""
        if self._said.label is None or self._model.learned <= self._user.shared:
            return
        repeated = any(memo.label == label_code(self._said.label) for memo in alike)
        self._user.burst.note(lead, self._time, repeated)

    def _remember(self, is_news: bool, alike: list[Memo]) -> list[bytes]:
        """The user's latest word replaces what they said of such messages before. Returns the memos that go."""
        memory, label = self._user.memory, self._said.label
        outdated = memory.of_message(self._labels.message)
        if label is not None:
            outdated += [memo for memo in alike if memo.label != label_code(label) and memo not in outdated]
        for memo in outdated:
            memory.remove(memo)
        if is_news:
            memory.add(self._memo())
        return [memo.pack() for memo in outdated]

    def _memo(self) -> Memo:
        label = self._people.code_of(self._said.label)
        return Memo.of(self._labels.message, self._likeness, self._code, label, self._time)

    def _undo_needs_features(self, step: Step) -> bool:
        labels = self._labels
        counted = labels.counted(self._code).label
        common = labels.said(COMMON).label
        if (
            step.counted.label not in (None, counted)
            or common not in (None, counted)
            or labels.common_weight() != 1
        ):
            return True  # A label may have to be counted again.
        if common is not None and (step.counted.by_person or step.held.by_person):
            return True  # The user's earlier word may set the common label aside again.
        return counted is not None and self._model.needs_features(self._key, self._record)
