"""Step three: folds the learn log into the model. Nothing else changes it, so every worker holds the same."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from stream_nb.classifier.message import lasting_key, ledger_key
from stream_nb.errors import InputError
from stream_nb.metrics.quality import Alert, Quality, Served
from stream_nb.model.class_names import Change, ClassNames
from stream_nb.model.features import decode_features
from stream_nb.model.ledger import Lesson, Outcome, key_code
from stream_nb.model.limits import MAX_CLASSES
from stream_nb.model.model import Model
from stream_nb.model.people.administration import UNKNOWN_USER
from stream_nb.model.people.names import name_code
from stream_nb.model.people.reports import Withdrawal
from stream_nb.records.changes import row_digest
from stream_nb.records.metrics import alert_record
from stream_nb.records.outputs import label_result
from stream_nb.records.wire import Incoming, Outgoing, TopicNames
from stream_nb.stage.learn_log import (
    LEARN,
    Begin,
    Counted,
    Forget,
    LogEntry,
    LoggedLesson,
    Manifest,
    Mark,
    Order,
    Relabel,
    Release,
    Resume,
    Retire,
    Revive,
    Saved,
    SetRule,
    Switch,
    Undo,
    Upgrade,
)
from stream_nb.stage.orders import Report, carry_names, carry_out, carry_over
from stream_nb.stage.row_lessons import teach_row
from stream_nb.stage.state import State
from stream_nb.text import utc

Effect = Outgoing | Mark | Saved | Switch | Upgrade | Resume | Forget | Report
"""A record for the leader to publish, an entry that concerns snapshots, or the answer to an order."""


class Applier:
    """`fetch` gives the snapshot that an entry names.

    `lock` is held while the model changes, so that other threads can classify with it in between.
    """

    def __init__(
        self,
        topics: TopicNames,
        fetch: Callable[[Manifest], State],
        state: State | None = None,
        lock: AbstractContextManager[object] | None = None,
    ) -> None:
        self._lock = lock or nullcontext()
        self.state = state
        """None until the log's Begin or Resume."""
        self._topics = topics
        self._fetch = fetch
        self._early: list[LoggedLesson | Counted] = []
        """What workers wrote to a log that replaces a deleted one, before they noticed."""

    def apply(self, record: Incoming, until_version: float = math.inf) -> list[Effect]:
        """`until_version` leaves out the rest of the record once the model has got that far."""
        effects: list[Effect] = []
        time = record.timestamp / 1000
        for entry in LEARN.unpack(record):
            if self.state is None:
                effects += self._open(entry, time)
            elif self.state.model.version < until_version:
                effects += self._apply(self.state, entry, time)
        if self.state is not None:
            self.state.offset = record.offset + 1
        return effects

    def _open(self, entry: LogEntry, time: float) -> list[Effect]:
        effects: list[Effect] = []
        match entry:
            case Begin():
                self.state = State(entry.stage, entry.partitions, Model(entry.settings))
            case Resume():
                self.state = self._fetch(entry.manifest)
                effects.append(entry)
                for early in self._early:
                    effects += self._apply(self.state, early, time)
            case LoggedLesson() | Counted():
                self._early.append(entry)
        if self.state is not None:
            self._early = []
        return effects

    def _apply(self, state: State, entry: LogEntry, time: float) -> list[Effect]:
        with self._lock:
            effects = self._change(state, entry, time)
        if isinstance(entry, Switch):  # It waits for Kafka, and replaces the model without changing it.
            effects += self._switch(state, entry, time)
        return effects

    def _change(self, state: State, entry: LogEntry, time: float) -> list[Effect]:
        effects = self._alerts(state.clock.advance(time, state.model), time)
        match entry:
            case LoggedLesson():
                effects += self._learn(state, entry, time)
            case Counted():
                effects += self._alerts(state.quality.tallied(entry.tally, time), time)
            case Undo() | Forget() | SetRule() | Release() | Relabel() | Retire() | Revive():
                effects += self._obey(state, entry, time)
            case Upgrade() if entry.edition > state.model.settings.edition:
                state.model.upgrade(entry.edition)
                state.clock.follow(state.model)
                effects.append(entry)
            case Mark() | Saved():
                effects.append(entry)
        return effects

    def _switch(self, state: State, entry: Switch, time: float) -> list[Effect]:
        model = self._fetch(entry.manifest).model
        version = max(model.version, state.model.version) + 1
        changes = carry_names(state.model, model)
        left_out = carry_over(state.model, model, state.forgotten, changes)
        with self._lock:
            for change in changes:
                _follow(state.quality, change)
        model.version = version
        state.model = model
        state.clock.follow(model)
        message = f"The model was replaced by a rollback or an import, and is now version {version:,}."
        alerts = [Alert("model-replaced", message)]
        if left_out:
            message = f"{left_out:,} rules of the imported model were left out, because the stage has no room for more."
            alerts.append(Alert("rules-left-out", message))
        return [entry, *self._alerts(alerts, time)]

    def _obey(self, state: State, order: Order, time: float) -> list[Effect]:
        report = carry_out(order, state.model)
        if isinstance(order, Forget) and report.refusal == UNKNOWN_USER:
            # Most users never give a label, and yet the histories hold their mail.
            report = Report(withdrawal=Withdrawal(order.user, [], 0, 0, 0), was_unknown=True)
        if report.refusal is not None:
            return [report]
        if report.withdrawal is not None:
            state.quality.relabelled(report.withdrawal.labels)
        if report.relabelled is not None:
            _follow(state.quality, report.relabelled.change)
        match order:
            case Forget():
                state.forgotten[name_code(order.user)] = time
                return [report, order]
            case Undo():
                message = f"The labels that {order.user} gave since {utc(order.since)} were undone."
                return [report, *self._alerts([Alert("labels-undone", message)], time)]
        return [report]

    def _learn(self, state: State, entry: LoggedLesson, time: float) -> list[Effect]:
        try:
            outcome = _teach(state, entry, time)
        except InputError as error:
            outcome = Outcome("rejected", str(error))
        label = entry.label
        if label is not None and outcome.outcome != "rejected":
            label = state.model.names.current(label)
        result = label_result(
            self._topics,
            entry.id,
            entry.digest,
            label,
            entry.source,
            outcome.outcome,
            outcome.reason,
            entry.user,
            outcome.shared,
            by=entry.by,
        )
        # Workers of the first release keep no scores by key, and all that share a log must count alike.
        scored_as = outcome.key if state.model.settings.edition > 1 or entry.frozen else None
        alerts = state.quality.answered(outcome, label, _served(entry, state.model.names), time, scored_as)
        if outcome.alert is not None:
            alerts.append(Alert("user-held", outcome.alert))
        return [result, *self._alerts(alerts, time)]

    def _alerts(self, alerts: list[Alert], time: float) -> list[Effect]:
        return [alert_record(self._topics, time, alert.alert, alert.message) for alert in alerts]


def _follow(quality: Quality, change: Change) -> None:
    match change:
        case Change(str(old), str(new)):
            quality.relabel(old, new)
        case Change(str(old), None):
            quality.retire(old)
        case Change(None, str(new)):
            quality.retire(new)  # Nothing is counted under a former name, but the drift tests start afresh.
            quality.revive([new])


def _served(entry: LoggedLesson, names: ClassNames) -> Served | None:
    """The figures follow a former name by themselves, but not one that has been given to another class since."""
    served = entry.served
    if served is None or served.label is None or entry.naming >= len(names.changes):
        return served
    now = {label: names.followed(label, entry.naming) for label in (served.label, *served.probabilities)}
    if all(name == names.current(label) for label, name in now.items()):
        return served
    probabilities: dict[str, float] = {}
    for label, probability in served.probabilities.items():
        if (name := now[label]) is not None:
            probabilities[name] = probabilities.get(name, 0.0) + probability
    return Served(now[served.label], probabilities, served.unsure)


def _teach(state: State, entry: LoggedLesson, time: float) -> Outcome:
    """Raises InputError at features or a label that cannot be read."""
    key = ledger_key(entry.id, entry.digest)
    lesson = Lesson(decode_features(entry.features), entry.label, key, entry.by, state.clock.time)
    if entry.frozen:
        label = state.model.check(lesson)
        if label not in (None, *state.model.classes) and not state.quality.has_room_for(label):
            raise InputError(f"the figures would have more than {MAX_CLASSES:,} classes", "limit")
        return Outcome("frozen", key=key_code(key))
    lesson.user, lesson.sender, lesson.given_at = entry.user, entry.sender, time
    if entry.lasting_digest is not None:
        lesson.alias = lasting_key(entry.id, entry.digest, entry.lasting_digest)
    if entry.user is None and entry.digest == row_digest(entry.id):
        return teach_row(state.model, lesson, key, entry.features, entry.replaces)
    return state.model.teach(lesson)
