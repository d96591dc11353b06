"""The mail likelihood from edition 2 on, where a label that is withdrawn takes its effects with it.

Besides its own counts, a wrong label moves the field weights, may start a rehearsal, and makes the right
labels after it look surprising, so that they are counted too heavily. `revert` sees to all three.
"""

import bisect
from collections.abc import Iterator
from typing import Self

import msgspec
import xxhash

from stream_nb.model.hashed.evidence import field_sums, lags, token_evidence
from stream_nb.model.hashed.journal import Effect, Journal, Rehearsed, mark_of
from stream_nb.model.hashed.likelihood import CONVINCED, MAX_REPEATS, HashedLikelihood, Scored, State
from stream_nb.model.hashed.portable import softmax
from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.settings import Settings

# These three are parts of a mail's full weight.
_HEAVY = 0.1  # A withdrawn lesson above this may have misled the model about later mails.
_SURPRISING = 0.2  # A lesson above this may owe its weight to a wrong label, so its tokens are kept.
_UNSURPRISING = 0.1  # Once it has been learned again with less than this, it is left alone.


class _Head(msgspec.Struct, array_like=True):
    """The first piece of a dump."""

    rows: int
    state: State
    journal: Journal = msgspec.field(default_factory=Journal)


class JournalledLikelihood(HashedLikelihood):
    """A `MailLikelihood`. The journal's length bounds how old a lesson can be to leave no trace."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._journal = Journal()
        self._ledger_size = settings.ledger_size

    @classmethod
    def taking_over(cls, old: HashedLikelihood, settings: Settings) -> Self:
        """Go on from a likelihood of edition 1. Of its lessons, only the counts can be taken back."""
        self = cls(settings)
        self.table, self._state = old.table, old._state
        self._set_step(old._state.step)
        return self

    def remove_class(self, c: int) -> None:
        super().remove_class(c)
        self._journal.remove_class(c)

    def pour_class(self, c: int, into: int) -> None:
        self._journal.pour_class(c, into, self._share(c, into))
        super().pour_class(c, into)

    def revert(self, mail: HashedTokens, c: int, mail_weight: int | None) -> None:
        journal, rehearsal = self._journal, self._state.rehearsal
        journal.last_withdrawn = mark_of(mail, 0)
        if c == rehearsal.last_class:
            rehearsal.run = max(0, rehearsal.run - 1)
        if mail_weight is None:
            super().revert(mail, c, None)
            return
        mark = mark_of(mail, mail_weight)
        super().revert(mail, c, journal.reweighed.pop(mark, mail_weight))
        at = journal.find(mark, c)
        if at is None:
            return
        effect = journal.effects.pop(at)
        self._take_back(effect, journal.effects[at:])
        if effect.weight > _HEAVY * self._full_weight(mail):
            opposed = [later for later in journal.effects[at:] if later.tokens and later.c != c]
            self._learn_again(journal.to_learn_again(opposed))

    def needs_mail(self, mail: HashedTokens, c: int, mail_weight: int) -> bool:
        if super().needs_mail(mail, c, mail_weight):
            return True
        return self._journal.find(mark_of(mail, mail_weight), c) is not None  # It caused a rehearsal.

    def merge(self, other: HashedLikelihood, positions: list[int]) -> None:
        """The field weights become an average, from which no single step can be taken back."""
        super().merge(other, positions)
        self._journal.effects.clear()
        if isinstance(other, JournalledLikelihood):
            self._journal.reweighed |= other._journal.reweighed

    def checksum(self) -> bytes:
        if self._journal == Journal():
            return super().checksum()
        return xxhash.xxh3_128_digest(super().checksum() + msgspec.msgpack.encode(self._journal))

    def dump(self) -> Iterator[bytes]:
        yield msgspec.msgpack.encode(_Head(self.table.rows, self._state, self._journal))
        yield from self.table.dump()

    @classmethod
    def load(cls, settings: Settings, classes: int, pieces: Iterator[bytes]) -> Self:
        head = msgspec.msgpack.decode(next(pieces, b""), type=_Head)
        if not head.journal.fits(classes):
            raise ValueError("the journal does not fit the model's classes")
        self = cls._from_state(settings, classes, head.rows, head.state, pieces)
        self._journal = head.journal
        return self

    def _learn(self, mail: HashedTokens, c: int) -> int:
        journal, rehearsal = self._journal, self._state.rehearsal
        is_correction = journal.last_withdrawn is not None and journal.last_withdrawn == mark_of(mail, 0)
        journal.last_withdrawn = None
        journal.earn()
        if is_correction:  # Corrections are no fair sample of the mail: they fit no weights and make no run.
            rehearsal.lessons[c] += 1
            fit, due = False, []
        else:
            unopposed, against_run = rehearsal.note(c)
            fit = not unopposed
            due = [against_run] if against_run else []
            # Where only errors are labelled, the kept mails are all hard ones, and would mislead the weights.
            if fit and not due and self._is_right(mail, c):
                due = rehearsal.reviews()
        before = self._state.weights.copy()
        weight = self._count(mail, c, fit)
        rehearsed = []
        for k, kept in due:
            rehearsed.append(Rehearsed(k, xxhash.xxh3_64_intdigest(kept.tokens), kept.weight))
            self._rehearse(k, kept)
        if weight or rehearsed:
            mark = mark_of(mail, self._mail_weight(weight))
            step = self._state.weights.step_since(before)
            tokens = mail.to_bytes() if weight > _SURPRISING * self._full_weight(mail) else None
            journal.add(Effect(mark, c, weight, self._unit, step, rehearsed, tokens))
        self._restore(rehearsal.offer(mail, c, weight))
        return weight

    def _is_right(self, mail: HashedTokens, c: int) -> bool:
        scores = self._score(mail).scores
        return scores[c] == max(scores)

    def _repeat(self, scored: Scored, c: int, weight: int) -> int:
        """Find the least number of repeats by bisection, on a copy of the mail's counts, and count them at once."""
        mail, step = scored.mail, weight // 2
        counts, totals = scored.counts.copy(), self._state.totals[:]

        def convinces(repeats: int) -> bool:
            counts[c] = scored.counts[c] + (weight + repeats * step)
            totals[c] = self._state.totals[c] + int(repeats * step * self._unit / self._full_weight(mail))
            sums = field_sums(token_evidence(counts, totals, self._unit, self._alpha), [mail])[0]
            return softmax(self._state.weights.scores(lags(sums))[0])[c] > CONVINCED

        repeats = MAX_REPEATS
        if convinces(MAX_REPEATS - 1):
            repeats = bisect.bisect_left(range(MAX_REPEATS - 1), True, key=convinces)
        self._reweigh(mail, c, weight, weight + repeats * step)
        return weight + repeats * step

    def _take_back(self, effect: Effect, later: list[Effect]) -> None:
        """All that a lesson did, but for its own counts."""
        self._last = None
        if effect.step:
            self._state.weights.revert(effect.step)
        for rehearsed in reversed(effect.rehearsed):
            since = (each for other in later for each in other.rehearsed if each.digest == rehearsed.digest)
            if again := next(since, None):  # The mail owes its weight to that rehearsal now.
                again.weight_before = rehearsed.weight_before
            else:
                self._unrehearse(rehearsed)

    def _unrehearse(self, rehearsed: Rehearsed) -> None:
        for kept in self._state.rehearsal.samples[rehearsed.c]:
            if xxhash.xxh3_64_intdigest(kept.tokens) == rehearsed.digest:
                mail = HashedTokens.from_bytes(kept.tokens)
                self._reweigh(mail, rehearsed.c, kept.weight, rehearsed.weight_before)
                kept.weight = rehearsed.weight_before
                return

    def _learn_again(self, effects: list[Effect]) -> None:
        """Take these lessons out, all of them, and then learn them again in their order."""
        weights, unit = self._state.weights, self._unit
        taken_out = []
        for effect in reversed(effects):
            assert effect.tokens
            mail = HashedTokens.from_bytes(effect.tokens)
            kept = self._state.rehearsal.find(effect.tokens, effect.c, effect.weight)
            self._reweigh(mail, effect.c, kept.weight if kept else effect.weight, 0)
            if effect.step:
                weights.revert(effect.step)
            taken_out.append((effect, mail, kept))
        self._last = None
        for effect, mail, kept in reversed(taken_out):
            before = weights.copy()
            fresh = self._count(mail, effect.c, fit=effect.step is not None)
            effect.step = weights.step_since(before)
            effect.weight = int(fresh * effect.unit / unit)
            self._reweigh(mail, effect.c, fresh, effect.weight)
            if kept:
                kept.learned = kept.weight = effect.weight
            if fresh <= _UNSURPRISING * self._full_weight(mail):
                effect.tokens = None
            self._journal.note_weight(effect.mark, self._mail_weight(effect.weight), self._ledger_size)

    def _halve(self, times: int) -> None:
        super()._halve(times)
        self._journal.halve(min(times, 31))
