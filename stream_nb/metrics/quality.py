"""The figures of the whole stage, as a fold of the learn log.

Every worker computes the same ones, so any of them can take over publishing them.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from stream_nb.errors import LaterVersionError, ModelFileError
from stream_nb.metrics.confusion import share
from stream_nb.metrics.coverage import Coverage, Span
from stream_nb.metrics.drift import ErrorDrift, MixDrift
from stream_nb.metrics.scorebook import ROUNDS, Booked, Scorebook
from stream_nb.metrics.scores import LOSS_UNIT, RecentScores, Scored, Scores
from stream_nb.metrics.thresholds import Thresholds, default_positive
from stream_nb.metrics.traffic import Tally as Tally
from stream_nb.metrics.traffic import Traffic
from stream_nb.model.ledger import Outcome
from stream_nb.model.limits import MAX_CLASSES

# "Recent" is this many labels or messages: enough to read an error rate of 1 %, few enough to move soon.
RECENT = 1_000
# Recent traffic is kept, and dropped, in slices of at least this many messages.
SLICE = 50
# A label that was given no probability costs this much, and not infinity. River uses the same floor.
LEAST_PROBABILITY = 1e-15
# Stands for unsure verdicts beside the classes. No class has an empty name.
UNSURE = ""

Number = TypeVar("Number", int, float)


class Served(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """The prediction that was published."""

    label: str | None
    probabilities: dict[str, float]
    unsure: bool


class Alert(msgspec.Struct, array_like=True):
    alert: str
    message: str


class _FormerName(msgspec.Struct, array_like=True):
    now: str | None
    """None for a class that was retired."""
    same_class: bool
    """Whether it was only renamed, so that what was served under this name is like what is served now."""


class _State(msgspec.Struct, array_like=True):
    cells: list[tuple[str, str, int]] = []
    loss: int = 0
    window: list[Scored] = []
    past: Traffic = msgspec.field(default_factory=Traffic)
    """The traffic of every slice that is no longer recent."""
    slices: list[Traffic] = msgspec.field(default_factory=lambda: [Traffic()])
    error_drift: ErrorDrift = msgspec.field(default_factory=ErrorDrift)
    mix_drift: MixDrift = msgspec.field(default_factory=MixDrift)
    last_learned: float | None = None
    # Workers of the first release pass over the fields from here on, and do not write them.
    cell_losses: list[int] = []
    coverage: Coverage | None = None
    thresholds: bytes | None = None
    round: int = 0
    former_names: dict[str, _FormerName] = {}
    retired_predictions: int = 0


class _StateWithBook(_State):
    window_keys: list[int | None] = []
    book: tuple[list[bytes], list[str | None]] = ([], [])


_STATES: dict[int, type[_State]] = {1: _State, 2: _StateWithBook}
"""The decoder of each format."""


class Quality:
    """Counts predictions and scores each served prediction against the label that its message has now.

    Labels must come under the present names of their classes. What was served may have former names.
    """

    def __init__(self, state: _State | None = None) -> None:
        state = state or _State()
        self._overall = Scores(state.cells, state.loss, state.cell_losses)
        if isinstance(state, _StateWithBook):
            self._recent = RecentScores(RECENT, state.window, state.window_keys)
            self._book = Scorebook.load(*state.book)
        else:
            self._recent, self._book = RecentScores(RECENT, state.window), Scorebook()
        self._past, self._slices = state.past, state.slices
        self._error_drift, self._mix_drift = state.error_drift, state.mix_drift
        self._last_learned = state.last_learned
        self._former_names, self._retired_predictions = state.former_names, state.retired_predictions
        self._thresholds = Thresholds() if state.thresholds is None else Thresholds.load(state.thresholds)
        self._round = state.round
        self._coverage = state.coverage or Coverage([self._whole_span()])

    def tallied(self, tally: Tally, time: float) -> list[Alert]:
        self._coverage.predicted(tally.predictions)
        outdated = self._outdated(tally.predicted)
        present = msgspec.structs.replace(tally, predicted=self._as_named_now(tally.predicted))
        self._retired_predictions += tally.predictions - present.predictions
        if self._slices[-1].messages >= SLICE:
            self._slices.append(Traffic())
        self._slices[-1].add(present)
        while sum(part.messages for part in self._slices[1:]) >= RECENT:
            self._past.merge(self._slices.pop(0))
        if outdated:  # The usual mix is taken only once every worker serves the new classes.
            self._mix_drift = MixDrift()
            return []
        change = self._mix_drift.update({**present.predicted, UNSURE: present.unsure})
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
        if outcome.outcome in ("learned", "corrected", "withdrawn"):
            self._last_learned = time
        # A frozen model takes nothing, but the label is news to the figures.
        changed = outcome.outcome in ("learned", "corrected", "withdrawn", "frozen")
        if changed and label is not None:
            self.revive([label])
        # After a rollback, what is a duplicate to the model may be news to the figures.
        if key is not None and key in self._book and (changed or outcome.outcome == "duplicate"):
            return self._rescore(key, label, served)
        if not changed:
            return []
        if old := self._judged(self._name_now(outcome.previous), served):
            self._unscore(old, None)
        return self._score(self._judged(label, served), key)

    def has_room_for(self, label: str | None) -> bool:
        """A model that learns limits the classes by itself, but a frozen one does not."""
        classes = self._overall.confusion.classes
        return label in classes or len(classes) < MAX_CLASSES

    def relabelled(self, labels: Iterable[tuple[int, str | None]]) -> None:
        """Follow labels that were changed in bulk, by key. None says that a message has none now."""
        for key, label in labels:
            if key in self._book:
                self._rescore(key, label, None)

    def relabel(self, old: str, new: str) -> None:
        """Rename a class, or merge it into one that exists. Taking one for the other is then no error."""
        if old != new:
            self._replace_class(old, new, same_class=not self._knows(new))

    def retire(self, label: str) -> None:
        """Leave out the messages that have this class as their label or as their verdict."""
        self._replace_class(label, None, same_class=False)

    def revive(self, labels: Iterable[str]) -> None:
        """Say that these are classes, even if they were once renamed or retired."""
        for label in labels:
            self._former_names.pop(label, None)

    def _replace_class(self, old: str, new: str | None, same_class: bool) -> None:
        for former in self._former_names.values():
            if former.now == old:
                former.now, former.same_class = new, former.same_class and same_class
        self._former_names[old] = _FormerName(new, same_class)
        self.revive([] if new is None else [new])
        self._overall.rename(old, new)
        self._recent.rename(old, new)
        self._book.rename(old, new)
        for traffic in (self._past, *self._slices):
            before = traffic.predictions
            traffic.predicted = self._as_named_now(traffic.predicted)
            self._retired_predictions += before - traffic.predictions
        if same_class and new is not None:
            self._thresholds.rename(old, new)
            self._mix_drift.rename(old, new)
            return
        # The model now answers another question, so its past says nothing of what is usual or probable.
        self._error_drift, self._mix_drift = ErrorDrift(), MixDrift()
        self._thresholds, self._round = Thresholds(), (self._round + 1) % ROUNDS
        self._coverage = Coverage([self._whole_span()])

    def _knows(self, label: str) -> bool:
        predicted = any(label in traffic.predicted for traffic in (self._past, *self._slices))
        return predicted or label in self._thresholds or label in self._overall.confusion.classes

    def _name_now(self, label: str | None) -> str | None:
        return self._former_names[label].now if label in self._former_names else label

    def _as_named_now(self, amounts: dict[str, Number]) -> dict[str, Number]:
        if not self._former_names:
            return amounts
        renamed: dict[str, Number] = {}
        for label, amount in amounts.items():
            if (name := self._name_now(label)) is not None:
                renamed[name] = renamed.get(name, 0) + amount
        return renamed

    def _outdated(self, served: Mapping[str, object]) -> bool:
        """Whether these classes are from before a merge or a retirement."""
        return any(not self._former_names[name].same_class for name in self._former_names.keys() & served)

    def _judged(self, true: str | None, served: Served | None) -> Booked | None:
        """An outdated prediction is put in an earlier round, where thresholds and drift do not count it."""
        if true is None or served is None or (predicted := self._name_now(served.label)) is None:
            return None
        probabilities = self._as_named_now(served.probabilities)
        scored = true, predicted, _loss(probabilities.get(true, 0.0))
        if self._former_names and self._outdated(served.probabilities):
            return Booked(scored, {}, (self._round - 1) % ROUNDS)
        return Booked(scored, self._thresholds.levels(probabilities), self._round)

    def _rescore(self, key: int, label: str | None, served: Served | None) -> list[Alert]:
        old = self._book.get(key)
        if old is not None and old.scored[0] == label:
            return []
        new = self._judged(label, served)
        if old is not None:
            # The book has the highest levels only. The same prediction, if it is at hand, has them all.
            again = self._judged(old.scored[0], served)
            same = again is not None and (again.scored, again.round) == (old.scored, old.round)
            self._unscore(again if again is not None and same else old, key)
            if new is None and label is not None:
                new = old._replace(scored=_moved(old.scored, label))
        return self._score(new, key)

    def _score(self, booked: Booked | None, key: int | None) -> list[Alert]:
        if key is not None:
            self._book.set(key, booked)
        if booked is None:
            return []
        true, predicted, _ = booked.scored
        wrong = true != predicted
        self._overall.add(booked.scored)
        self._recent.add(booked.scored, key)
        self._slices[-1].labelled += 1
        self._slices[-1].errors += wrong
        self._coverage.labelled(wrong)
        if booked.round != self._round:
            return []
        self._thresholds.add(true, booked.levels)
        rise = self._error_drift.update(wrong)
        if rise is None:
            return []
        return [Alert("error-drift", f"The error rate rose from {rise.before:.1%} to {rise.after:.1%}.")]

    def _unscore(self, booked: Booked, key: int | None) -> None:
        if not self._overall.remove(booked.scored):
            return
        true, predicted, _ = booked.scored
        self._recent.remove(booked.scored, key)
        self._slices[-1].labelled -= 1
        self._slices[-1].errors -= true != predicted
        self._coverage.unlabelled(true != predicted)
        if booked.round == self._round:
            self._thresholds.add(true, booked.levels, -1)

    def _whole_span(self) -> Span:
        predictions = sum(traffic.predictions for traffic in (self._past, *self._slices))
        confusion = self._overall.confusion
        return Span(predictions + self._retired_predictions, confusion.total, confusion.errors)

    def report(self, positive: str | None = None) -> dict[str, Any]:
        """The figures since the start, and most of them again under `recent`.

        `positive` is the class whose thresholds are given: by default spam, or else the rarest.
        """
        overall, recent = Traffic(), Traffic()
        for part in self._slices:
            recent.merge(part)
        overall.merge(self._past)
        overall.merge(recent)
        positive = self._name_now(positive) or default_positive(self._overall.confusion.sizes())
        return {
            **overall.report(self._retired_predictions),
            **_rates(self._whole_span()),
            **self._overall.report(),
            "positive": positive,
            "thresholds": self._thresholds.report(positive),
            "recent": {**recent.report(), **_rates(self._coverage.total()), **self._recent.report()},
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
            cell_losses=self._overall.cell_losses(),
            coverage=self._coverage,
            thresholds=self._thresholds.dump(),
            round=self._round,
            former_names=self._former_names,
            retired_predictions=self._retired_predictions,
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


def _rates(span: Span) -> dict[str, Any]:
    # A label can reach the log before the tally of its prediction.
    labelled, errors = min(span.labelled, span.predictions), min(span.errors, span.predictions)
    return {
        "labelled_share": share(labelled, span.predictions),
        "corrections_per_thousand": share(1000 * errors, span.predictions),
        "coverage": {"predictions": span.predictions, "labelled": span.labelled, "errors": span.errors},
    }


def _moved(old: Scored, true: str) -> Scored:
    """The score under another label, when the prediction is no longer at hand.

    The new label is given all the probability that the old one lacked, which is exact for two classes.
    """
    _, predicted, loss = old
    return true, predicted, _loss(-math.expm1(-max(loss, 0.5) / LOSS_UNIT))


def _loss(probability: float) -> int:
    return round(-math.log(max(probability, LEAST_PROBABILITY)) * LOSS_UNIT)
