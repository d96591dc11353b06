"""Naive Bayes for mail, by discriminative frequency estimation (Su, Zhang, Ling and Matwin, 2008).

A mail is counted with a weight that is the model's error on it, so what is known already adds little.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from stream_nb.model.fading import faded, step_at
from stream_nb.model.hashed.evidence import Floats, field_sums, lags, token_evidence
from stream_nb.model.hashed.portable import softmax
from stream_nb.model.hashed.rehearsal import Kept, Rehearsal
from stream_nb.model.hashed.table import Counts, Rows, Table, fits
from stream_nb.model.hashed.tokens import ROW_BITS, Field, HashedTokens
from stream_nb.model.hashed.weights import Weights
from stream_nb.model.settings import Settings

UNIT = 1 << 10  # Counts are integers in this part of a mail, so that reverting them is exact.

_MARGIN = 3.0  # The lead in log odds at which a mail's weight is down to a half.
_LEAST_ERROR = 0.01  # Less is not counted: it would fill the table and change nothing.
# A short mail has few tokens to carry its lesson, so weighs more: sqrt(500 / (tokens + 20)).
_USUAL_TOKENS, _EXTRA_TOKENS = 500, 20
# One correction should be enough. So a mail with an error above `_CONFIDENT_ERROR` gets half its weight
# added, up to `MAX_REPEATS` times, until its label has the probability `CONVINCED`.
_CONFIDENT_ERROR = 0.99
CONVINCED = 0.6
MAX_REPEATS = 8
_MAX_TOTAL = 1 << 27  # Here all counts are halved, well before one can overflow.
_LEAST_ALPHA = 1e-6
_STEPS = 8  # Of the fading clock in one half-life.
_CHUNK_CELLS = 1 << 15  # Scoring this many counts at once keeps them in the processor's cache.
# The ledger keeps a mail's weight in this many low bits. Above them is the number of halvings so far.
_WEIGHT_BITS = 24
_SPARE = np.zeros(1, np.uint32)  # One more token after the last mail's, which `field_sums` needs.

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]


class State(msgspec.Struct, array_like=True):
    """All but the table."""

    totals: list[_Count]  # By class: the weights of its mails, without their factor for length.
    weights: Weights
    rehearsal: Rehearsal
    halvings: _Count = 0
    step: int | None = None  # Of the fading clock.


class Scored(NamedTuple):
    mail: HashedTokens
    rows: Rows
    counts: Counts
    sums: Floats
    lags: Floats
    scores: list[float]


class HashedLikelihood:
    """A `MailLikelihood`. Without the trait `weighs_mail` it counts every mail once and fits no weights."""

    def __init__(self, settings: Settings) -> None:
        self.table = Table()
        self._state = State([], Weights(), Rehearsal())
        self._alpha = max(settings.alpha, _LEAST_ALPHA)
        self._half_life = settings.half_life
        self._discriminative = settings.traits.weighs_mail
        self._unit = float(UNIT)
        # The mail scored last. One that is predicted and then learned is so scored only once.
        self._last: Scored | None = None

    def add_class(self) -> None:
        self._last = None
        self._state.totals.append(0)
        for part in self.table, self._state.weights, self._state.rehearsal:
            part.add_class()

    def remove_class(self, c: int) -> None:
        self._last = None
        del self._state.totals[c]
        for part in self.table, self._state.weights, self._state.rehearsal:
            part.remove_class(c)

    def pour_class(self, c: int, into: int) -> None:
        state = self._state
        self.table.pour_class(c, into)
        state.weights.pour_class(c, into, self._share(c, into))
        state.rehearsal.pour_class(c, into)
        state.totals[into] += state.totals[c]

    def review(self) -> None:
        """Mails were weighed by the errors among the old classes, so the kept ones are weighed anew."""
        for c, kept in self._state.rehearsal.after_a_change():
            self._rehearse(c, kept)

    def log_terms(self, mails: Sequence[HashedTokens]) -> list[list[float]]:
        """Log odds by mail and class."""
        if len(mails) == 1:
            return [list(self._score(mails[0]).scores)]
        scores: list[list[float]] = []
        start = cells = 0
        for end, mail in enumerate(mails, 1):
            cells += len(mail.ids) * len(self._state.totals)
            if cells > _CHUNK_CELLS or end == len(mails):
                chunk = mails[start:end]
                scores += self._state.weights.scores(lags(field_sums(self._evidence(chunk)[2], chunk)[0]))
                start, cells = end, 0
        return scores

    def update(self, mail: HashedTokens, c: int) -> int:
        """Count a mail. Returns the `mail_weight` that `revert` needs."""
        if self._discriminative:
            weight = self._learn(mail, c)
        else:
            weight = int(self._unit)
            self._reweigh(mail, c, 0, weight)
        mail_weight = self._mail_weight(weight)
        if sum(self._state.totals) > _MAX_TOTAL:
            self._halve(1)
        return mail_weight

    def revert(self, mail: HashedTokens, c: int, mail_weight: int | None) -> None:
        """Exact, but for less than one part in `UNIT` of a mail for each halving since."""
        if mail_weight is None:
            weight = UNIT
        else:
            halvings_then, weight = divmod(mail_weight, 1 << _WEIGHT_BITS)
            weight >>= max(0, self._state.halvings - halvings_then)
        # If the mail was rehearsed, it has another weight in the counts by now.
        weight = self._state.rehearsal.withdraw(mail, c, weight)
        self._reweigh(mail, c, weight, 0)

    def needs_mail(self, mail: HashedTokens, c: int, mail_weight: int) -> bool:
        if mail_weight % (1 << _WEIGHT_BITS):
            return True
        tokens = mail.to_bytes()
        return any(kept.tokens == tokens for kept in self._state.rehearsal.samples[c])

    def advance(self, time: float) -> None:
        """Within a half-life new mails weigh ever more; at its end all counts are halved."""
        assert self._half_life
        before = self._state.step
        step = step_at(time, self._half_life)
        if before is None:
            self._set_step(step)
        elif step > before:
            self._set_step(step)
            half_lives_ended = step // _STEPS - before // _STEPS
            if half_lives_ended:
                self._halve(half_lives_ended)

    def merge(self, other: "HashedLikelihood", positions: list[int]) -> None:
        """Add the other's counts, its class i to class `positions[i]`."""
        own, theirs = self._state, other._state
        if theirs.halvings > own.halvings:
            self._halve(theirs.halvings - own.halvings)
        behind = min(own.halvings - theirs.halvings, 31)
        lessons = sum(theirs.rehearsal.lessons)
        own.weights.merge(theirs.weights, positions, lessons / max(1, lessons + sum(own.rehearsal.lessons)))
        self.table.merge(other.table, positions, behind)
        for k, c in enumerate(positions):
            own.totals[c] += theirs.totals[k] >> behind
            own.rehearsal.lessons[c] += theirs.rehearsal.lessons[k]
            own.rehearsal.samples[c] += [
                Kept(kept.tokens, kept.learned >> behind, kept.weight >> behind)
                for kept in theirs.rehearsal.samples[k]
            ]
        self._last = None

    def explain(self, mail: HashedTokens, c: int, rival: int) -> list[tuple[int, float]]:
        """Each token's part in the log odds of class c against its rival. The classes' biases are the rest."""
        evidence = self._evidence([mail])[2]
        sums, factors = field_sums(evidence, [mail])
        behind = lags(sums)
        lead, raw_lead = behind[c, 0] - behind[rival, 0], sums[c, 0] - sums[rival, 0]
        damping = np.divide(lead, raw_lead, out=np.ones_like(lead), where=raw_lead != 0)
        scales = factors[0] * damping * self._state.weights.fields
        parts = (evidence[c] - evidence[rival])[:-1] * scales[mail.ids >> ROW_BITS]
        return list(zip(mail.ids.tolist(), parts.tolist(), strict=True))

    def checksum(self) -> bytes:
        state = self.table.rows, self.table.fingerprints, self._state
        return xxhash.xxh3_128_digest(msgspec.msgpack.encode(state))

    def describe(self) -> dict[str, Any]:
        weights = self._state.weights
        return {
            "rows": self.table.rows,
            "rows_used": [self.table.rows_used(c) for c in range(len(weights.biases))],
            "field_weights": {field.name.lower(): weights.fields[field] for field in Field},
            "biases": list(weights.biases),
        }

    def dump(self) -> Iterator[bytes]:
        yield msgspec.msgpack.encode((self.table.rows, self._state))
        yield from self.table.dump()

    @classmethod
    def load(cls, settings: Settings, classes: int, pieces: Iterator[bytes]) -> Self:
        """The inverse of `dump`. Raises ValueError on anything else."""
        rows, state = msgspec.msgpack.decode(next(pieces, b""), type=tuple[int, State])
        return cls._from_state(settings, classes, rows, state, pieces)

    @classmethod
    def _from_state(
        cls, settings: Settings, classes: int, rows: int, state: State, pieces: Iterator[bytes]
    ) -> Self:
        self = cls(settings)
        sizes = {len(state.totals), len(state.rehearsal.samples), len(state.rehearsal.lessons)}
        sound_rows = rows in [1 << bits for bits in range(8, ROW_BITS + 1)] and fits(rows, classes)
        if not sound_rows or sizes != {classes} or not state.weights.fits(classes):
            raise ValueError("the mail model does not fit its classes")
        self.table, self._state = Table(rows), state
        self._set_step(state.step)
        for _ in range(classes):
            self.table.load_class(pieces)
        return self

    def _share(self, c: int, other: int) -> float:
        """The part of two classes' counts that the first has."""
        totals = self._state.totals
        return (totals[c] + 1) / (totals[c] + totals[other] + 2)

    def _mail_weight(self, weight: int) -> int:
        """A weight together with its age, as the ledger keeps it."""
        return self._state.halvings << _WEIGHT_BITS | weight

    def _evidence(self, mails: Sequence[HashedTokens]) -> tuple[Rows, Counts, NDArray[np.int32]]:
        rows = self.table.rows_of(np.concatenate([*[mail.ids for mail in mails], _SPARE]))
        counts = self.table.counts(rows)
        return rows[:-1], counts, token_evidence(counts, self._state.totals, self._unit, self._alpha)

    def _score(self, mail: HashedTokens) -> Scored:
        scored = self._last
        if scored is None or scored.mail is not mail:
            rows, counts, evidence = self._evidence([mail])
            sums = field_sums(evidence, [mail])[0]
            behind = lags(sums)
            scores = self._state.weights.scores(behind)[0]
            self._last = scored = Scored(mail, rows, counts, sums, behind, scores)
        return scored

    def _learn(self, mail: HashedTokens, c: int) -> int:
        rehearsal = self._state.rehearsal
        unopposed, due = rehearsal.note(c)
        weight = self._count(mail, c, fit=not unopposed)
        if due:
            self._rehearse(*due)
        self._restore(rehearsal.offer(mail, c, weight))
        return weight

    def _count(self, mail: HashedTokens, c: int, fit: bool) -> int:
        """Count a mail by the model's error on it, and more if that was a confident one. Returns its weight."""
        scored = self._score(mail)
        weight = self._count_error(mail, c, fit)
        if weight > self._full_weight(mail) * _CONFIDENT_ERROR:
            weight = self._repeat(scored, c, weight)
        return weight

    def _full_weight(self, mail: HashedTokens) -> float:
        """What a mail weighs now if the model is wholly wrong about it."""
        return self._unit * _length_factor(mail)

    def _repeat(self, scored: Scored, c: int, weight: int) -> int:
        """Count a confident mistake again until the model is convinced. Returns the mail's new weight.

        `scored` is the mail as it was scored before it was counted with `weight`.
        """
        mail, step = scored.mail, weight // 2
        for _ in range(MAX_REPEATS):
            if softmax(self._score(mail).scores)[c] > CONVINCED:
                break
            self._reweigh(mail, c, weight, weight + step)
            weight += step
        return weight

    def _count_error(self, mail: HashedTokens, c: int, fit: bool) -> int:
        """Count a mail by how far it is from a safe lead, and fit the weights to it. Returns its weight."""
        scored = self._score(mail)
        scores, weights = list(scored.scores), self._state.weights
        if len(scores) == 1:  # A lone class is never wrong, so it is weighed against an empty rival.
            both = lags(np.concatenate([scored.sums, np.zeros_like(scored.sums)]))
            scores = [math.fsum((row[0] * weights.fields).tolist()) for row in both]
        scores[c] -= _MARGIN
        error = 1 - softmax(scores)[c]
        if error < _LEAST_ERROR:
            return 0
        weight = int(error * self._unit * _length_factor(mail))
        self._reweigh(mail, c, 0, weight)
        if fit and len(scored.scores) > 1:
            weights.update(scored.lags[:, 0], softmax(scored.scores), c)
        self._last = None
        return weight

    def _rehearse(self, c: int, kept: Kept) -> None:
        """Take a mail out and learn it afresh: scored with its own counts in, it would never look wrong."""
        mail = HashedTokens.from_bytes(kept.tokens)
        self._reweigh(mail, c, kept.weight, 0)
        kept.weight = self._count_error(mail, c, fit=True)

    def _restore(self, leaving: list[tuple[int, Kept]]) -> None:
        for c, kept in leaving:
            if kept.weight != kept.learned:
                self._reweigh(HashedTokens.from_bytes(kept.tokens), c, kept.weight, kept.learned)

    def _reweigh(self, mail: HashedTokens, c: int, old: int, new: int) -> None:
        """Change the weight with which a mail is counted."""
        if new == old:
            return
        last = self._last
        rows = last.rows if last and last.mail is mail else self.table.rows_of(mail.ids)
        self._last = None
        self.table.add(rows, c, new - old)
        factor = _length_factor(mail)
        totals = self._state.totals
        totals[c] = max(0, totals[c] + math.ceil(new / factor) - math.ceil(old / factor))

    def _set_step(self, step: int | None) -> None:
        self._state.step = step
        self._unit = UNIT / faded((step or 0) % _STEPS)
        self._last = None

    def _halve(self, times: int) -> None:
        """The sample starts afresh, so that rehearsal cannot bring back what has faded."""
        state, times = self._state, min(times, 31)
        self._restore(state.rehearsal.trim(0))
        self.table.halve(times)
        state.totals = [total >> times for total in state.totals]
        state.halvings += times
        self._last = None


def _length_factor(mail: HashedTokens) -> float:
    return math.sqrt(_USUAL_TOKENS / (len(mail.ids) + _EXTRA_TOKENS))
