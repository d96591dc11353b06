"""The figures of the whole stage, as a fold of the learn log.

Every worker computes the same ones, so any of them can take over publishing them.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from stream_nb.errors import LaterVersionError, ModelFileError
from stream_nb.metrics.confusion import share
from stream_nb.metrics.drift import ErrorDrift, MixDrift
from stream_nb.metrics.scorebook import Scorebook
from stream_nb.metrics.scores import LOSS_UNIT, RecentScores, Scored, Scores
from stream_nb.model.ledger import Outcome

# "Recent" is this many labels or messages: enough to read an error rate of 1 %, few enough to move soon.
RECENT = 1_000
# Recent traffic is kept, and dropped, in slices of at least this many messages.
SLICE = 50
# A label that was given no probability costs this much, and not infinity. River uses the same floor.
LEAST_PROBABILITY = 1e-15
# Stands for unsure verdicts beside the classes. No class has an empty name.
UNSURE = ""


class Served(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """The prediction that was published."""

    label: str | None
    probabilities: dict[str, float]
    unsure: bool


class Tally(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """What one batch of one worker did."""

    predicted: dict[str, int] = {}
    """Sure predictions, by class."""
    unsure: int = 0
    dead_letters: dict[str, int] = {}
    outcomes: dict[str, int] = {}
    """Outcomes of labels that never reach the model: `unmatched` and `rejected`."""


class Alert(msgspec.Struct, array_like=True):
    alert: str
    message: str


class _Traffic(Tally):
    """A sum of tallies, with the labels that were scored meanwhile."""

    messages: int = 0
    labelled: int = 0
    errors: int = 0

    def add(self, tally: Tally) -> None:
        _add_counts(self.predicted, tally.predicted)
        _add_counts(self.dead_letters, tally.dead_letters)
        _add_counts(self.outcomes, tally.outcomes)
        self.unsure += tally.unsure
        self.messages += sum(tally.predicted.values()) + tally.unsure + sum(tally.dead_letters.values())

    def merge(self, other: "_Traffic") -> None:
        self.add(other)
        self.labelled += other.labelled
        self.errors += other.errors

    def report(self) -> dict[str, Any]:
        predictions = sum(self.predicted.values()) + self.unsure
        # Labels come late, so a window can hold more of them, or more withdrawals, than it has predictions.
        labelled, errors = (min(max(count, 0), predictions) for count in (self.labelled, self.errors))
        return {
            "predictions": predictions,
            "predicted": dict(sorted(self.predicted.items())),
            "unsure": self.unsure,
            "class_shares": {label: share(n, predictions) for label, n in sorted(self.predicted.items())},
            "unsure_share": share(self.unsure, predictions),
            "labelled_share": share(labelled, predictions),
            "corrections_per_thousand": share(1000 * errors, predictions),
            "dead_letters": dict(sorted(self.dead_letters.items())),
            "outcomes": dict(sorted(self.outcomes.items())),
        }


class _State(msgspec.Struct, array_like=True):
    cells: list[tuple[str, str, int]] = []
    loss: int = 0
    window: list[Scored] = []
    past: _Traffic = msgspec.field(default_factory=_Traffic)
    """The traffic of every slice that is no longer recent."""
    slices: list[_Traffic] = msgspec.field(default_factory=lambda: [_Traffic()])
    error_drift: ErrorDrift = msgspec.field(default_factory=ErrorDrift)
    mix_drift: MixDrift = msgspec.field(default_factory=MixDrift)
    last_learned: float | None = None


class _StateWithBook(_State):
    window_keys: list[int | None] = []
    book: tuple[list[bytes], list[str]] = ([], [])


_STATES: dict[int, type[_State]] = {1: _State, 2: _StateWithBook}
"""The decoder of each format."""


class Quality:
    """Counts predictions and scores each served prediction against the label that its message has now."""

    def __init__(self, state: _State | None = None) -> None:
        state = state or _State()
        self._overall = Scores(state.cells, state.loss)
        if isinstance(state, _StateWithBook):
            self._recent = RecentScores(RECENT, state.window, state.window_keys)
            self._book = Scorebook.load(*state.book)
        else:
            self._recent, self._book = RecentScores(RECENT, state.window), Scorebook()
        self._past, self._slices = state.past, state.slices
        self._error_drift, self._mix_drift = state.error_drift, state.mix_drift
        self._last_learned = state.last_learned

    def tallied(self, tally: Tally, time: float) -> list[Alert]:
        if self._slices[-1].messages >= SLICE:
            self._slices.append(_Traffic())
        self._slices[-1].add(tally)
        while sum(part.messages for part in self._slices[1:]) >= RECENT:
            self._past.merge(self._slices.pop(0))
        change = self._mix_drift.update({**tally.predicted, UNSURE: tally.unsure})
        if change is None:
            return []
        verdict, (before, after) = change
        name = "unsure" if verdict == UNSURE else repr(verdict)
        return [
            Alert("prediction-drift", f"The share of {name} verdicts rose from {before:.0%} to {after:.0%}.")
        ]

    def answered(
        self, outcome: Outcome, label: str | None, served: Served | None, time: float, key: int | None = None
    ) -> list[Alert]:
        """Count a label's outcome. Without a served verdict there is nothing to score it against.

        `key` is the code of the message's ledger key. With it, the score that the message had is taken back
        exactly. Without it, that score is inferred from the outcome and from the verdict served this time.
        """
        traffic = self._slices[-1]
        traffic.outcomes[outcome.outcome] = traffic.outcomes.get(outcome.outcome, 0) + 1
        changed = outcome.outcome in ("learned", "corrected", "withdrawn")
        if changed:
            self._last_learned = time
        changed |= (
            outcome.outcome == "frozen"
        )  # The model took nothing, but the label is news to the figures.
        # After a rollback, what is a duplicate to the model may be news to the figures.
        if key is not None and key in self._book and (changed or outcome.outcome == "duplicate"):
            return self._rescore(key, label, served)
        if not changed:
            return []
        if old := _scored(outcome.previous, served):
            self._unscore(old, None)
        return self._score(_scored(label, served), key)

    def relabelled(self, labels: Iterable[tuple[int, str | None]]) -> None:
        """Follow labels that were changed in bulk, by key. None says that a message has none now."""
        for key, label in labels:
            if key in self._book:
                self._rescore(key, label, None)

    def _rescore(self, key: int, label: str | None, served: Served | None) -> list[Alert]:
        old = self._book.get(key)
        if old is not None and old[0] == label:
            return []
        new = _scored(label, served)
        if old is not None:
            self._unscore(old, key)
            if new is None and label is not None:
                new = _moved(old, label)
        return self._score(new, key)

    def _score(self, scored: Scored | None, key: int | None) -> list[Alert]:
        if key is not None:
            self._book.set(key, scored)
        if scored is None:
            return []
        wrong = scored[0] != scored[1]
        self._overall.add(scored)
        self._recent.add(scored, key)
        self._slices[-1].labelled += 1
        self._slices[-1].errors += wrong
        rise = self._error_drift.update(wrong)
        if rise is None:
            return []
        return [Alert("error-drift", f"The error rate rose from {rise.before:.1%} to {rise.after:.1%}.")]

    def _unscore(self, scored: Scored, key: int | None) -> None:
        if self._overall.remove(scored):
            self._recent.remove(scored, key)
            self._slices[-1].labelled -= 1
            self._slices[-1].errors -= scored[0] != scored[1]

    def report(self) -> dict[str, Any]:
        """The figures since the start, and the same ones again under `recent`."""
        overall, recent = _Traffic(), _Traffic()
        for part in self._slices:
            recent.merge(part)
        overall.merge(self._past)
        overall.merge(recent)
        return {
            **overall.report(),
            **self._overall.report(),
            "recent": {**recent.report(), **self._recent.report()},
            "last_learned": self._last_learned,
        }

    def to_bytes(self) -> bytes:
        state = _State(
            cells=self._overall.confusion.cells(),
            loss=self._overall.loss,
            window=list(self._recent.window),
            past=self._past,
            slices=self._slices,
            error_drift=self._error_drift,
            mix_drift=self._mix_drift,
            last_learned=self._last_learned,
        )
        if not self._book:  # Workers of the first release can read this.
            return msgspec.msgpack.encode((1, state))
        with_book = _StateWithBook(
            **msgspec.structs.asdict(state), window_keys=list(self._recent.keys), book=self._book.dump()
        )
        return msgspec.msgpack.encode((2, with_book))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Quality":
        try:
            version, state = msgspec.msgpack.decode(data, type=tuple[int, msgspec.Raw])
            if version not in _STATES:
                raise LaterVersionError("the record of quality figures")
            return cls(msgspec.msgpack.decode(state, type=_STATES[version]))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ModelFileError("The stored quality figures are damaged.") from error


def _scored(true: str | None, served: Served | None) -> Scored | None:
    if true is None or served is None or served.label is None:
        return None
    return true, served.label, _loss(served.probabilities.get(true, 0.0))


def _moved(old: Scored, true: str) -> Scored:
    """The score under another label, when the prediction is no longer at hand.

    The new label is given all the probability that the old one lacked, which is exact for two classes.
    """
    _, predicted, loss = old
    return true, predicted, _loss(-math.expm1(-max(loss, 0.5) / LOSS_UNIT))


def _loss(probability: float) -> int:
    return round(-math.log(max(probability, LEAST_PROBABILITY)) * LOSS_UNIT)


def _add_counts(counts: dict[str, int], more: Mapping[str, int]) -> None:
    for name, count in more.items():
        counts[name] = counts.get(name, 0) + count
