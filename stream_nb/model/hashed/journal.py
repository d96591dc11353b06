"""What the latest lessons did besides adding counts, so that a withdrawal can take that back too."""

import msgspec
import xxhash

from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.hashed.weights import Step

LENGTH = 4096
"""Lessons. Those that changed nothing, which are most, take no place."""

# A withdrawal has later mails learned again. So that withdrawals cannot hold up a stage, each may take only a
# few, and beyond those a part of a credit that lessons earn back one by one.
_FEW = 16
_MOST_CREDIT = 2048
_CREDIT_PARTS = 8


class Rehearsed(msgspec.Struct, array_like=True):
    """A mail of the rehearsal's sample that a lesson caused to be weighed again."""

    c: int
    digest: int
    weight_before: int


class Effect(msgspec.Struct, array_like=True):
    """Of one lesson."""

    mark: int
    c: int
    weight: int
    unit: float  # What one mail weighed when it was learned. Both fade with the counts.
    step: Step | None
    rehearsed: list[Rehearsed]
    tokens: bytes | None  # Only of a mail that surprised the model, which may have to be weighed again.
    turn: int = 0  # The latest of the journal's `turns` at which it was.


class Journal(msgspec.Struct, array_like=True):
    effects: list[Effect] = []  # The oldest first.
    # By mark: the lessons whose weight is no longer the one in their ledger row, as `mail_weight` now.
    reweighed: dict[int, int] = {}
    last_withdrawn: int | None = None  # The mail's digest. If it is learned next, that is a correction.
    credit: int = _MOST_CREDIT
    turns: int = 0  # How many withdrawals have had mails learned again.

    def add(self, effect: Effect) -> None:
        self.effects.append(effect)
        del self.effects[:-LENGTH]

    def earn(self) -> None:
        self.credit = min(self.credit + 1, _MOST_CREDIT)

    def to_learn_again(self, effects: list[Effect]) -> list[Effect]:
        """As many of these as a withdrawal can afford, in their order. Those that have waited longest get a turn."""
        chosen = sorted(range(len(effects)), key=lambda at: effects[at].turn)[
            : _FEW + self.credit // _CREDIT_PARTS
        ]
        self.credit -= max(0, len(chosen) - _FEW)
        self.turns += 1
        for at in chosen:
            effects[at].turn = self.turns
        return [effects[at] for at in sorted(chosen)]

    def note_weight(self, mark: int, mail_weight: int, ledger_size: int) -> None:
        """Remember a lesson's new weight for as long as the ledger can remember the lesson."""
        self.reweighed[mark] = mail_weight
        if len(self.reweighed) > ledger_size + LENGTH:
            del self.reweighed[next(iter(self.reweighed))]

    def fits(self, classes: int) -> bool:
        """Whether this could be the journal of a model with that many classes."""
        return all(
            0 <= effect.c < classes
            and (effect.step is None or effect.step.fits(classes))
            and all(0 <= rehearsed.c < classes for rehearsed in effect.rehearsed)
            for effect in self.effects
        )

    def find(self, mark: int, c: int) -> int | None:
        """The position of a lesson's effect."""
        for at in reversed(range(len(self.effects))):
            if self.effects[at].mark == mark and self.effects[at].c == c:
                return at
        return None

    def pour_class(self, c: int, into: int, share: float) -> None:
        for effect in self.effects:
            lessons: list[Effect | Rehearsed] = [effect, *effect.rehearsed]
            for lesson in lessons:
                if lesson.c == c:
                    lesson.c = into
            if effect.step:
                effect.step.pour_class(c, into, share)

    def remove_class(self, c: int) -> None:
        for effect in self.effects:
            if effect.c == c:
                self.reweighed.pop(effect.mark, None)
        self.effects = [effect for effect in self.effects if effect.c != c]
        for effect in self.effects:
            effect.c -= effect.c > c
            if effect.step:
                effect.step.remove_class(c)
            effect.rehearsed = [rehearsed for rehearsed in effect.rehearsed if rehearsed.c != c]
            for rehearsed in effect.rehearsed:
                rehearsed.c -= rehearsed.c > c

    def halve(self, times: int) -> None:
        for effect in self.effects:
            effect.weight >>= times
            effect.unit /= 1 << times
            effect.rehearsed = []  # The rehearsal's sample starts afresh.


def mark_of(mail: HashedTokens, mail_weight: int) -> int:
    """Names a lesson by what `revert` is told of it."""
    return xxhash.xxh3_64_intdigest(mail.ids.astype("<u4").tobytes(), seed=mail_weight)
