"""What a model holds, and the smallest changes to it: count a message, take one out, move the clock."""

from stream_nb.errors import InputError
from stream_nb.model.aliases import Aliases
from stream_nb.model.class_names import ClassNames
from stream_nb.model.evidence import Evidence
from stream_nb.model.fading import faded, step_at
from stream_nb.model.features import Features
from stream_nb.model.ledger import Ledger, LedgerRow, label_code
from stream_nb.model.people.state import People
from stream_nb.model.record import Record
from stream_nb.model.settings import Settings


class ModelState:
    """The base of `Model`. It has all of the attributes, and is all that the `people` package needs."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.evidence = Evidence(settings)
        self.ledger = Ledger(settings.ledger_size)
        self.aliases = Aliases(Ledger(settings.ledger_size))
        self.version = 0
        self.time: float | None = None
        """The latest time of a lesson, if the model has a half-life."""
        self.first_step = 0
        """The fading step at the first such time."""
        self.python_labels: dict[str, bool | int | float] = {}
        """The labels that `NaiveBayes` was given as something other than a string."""
        self.names = ClassNames()
        self.people: People | None = None
        """None until the first user or rule."""

    @property
    def classes(self) -> list[str]:
        return list(self.evidence.classes.labels)

    @property
    def learned(self) -> int:
        return sum(self.evidence.classes.messages)

    def check_takes_users(self) -> None:
        if self.settings.edition < 2:
            raise InputError(
                "a model of edition 1 has no users or rules, and its classes cannot be renamed or retired;"
                " run `stream-nb model upgrade` first",
                "bad-record",
            )

    def count(self, key: int, x: Features, label: str, by_person: bool, weight: float = 1.0) -> None:
        """Count a message under a ledger key that has no label."""
        record = self.evidence.read(x)
        self.evidence.admit(record, label)
        mail_weight = self.evidence.update(record, label, weight)
        self.ledger.put(LedgerRow(key, label_code(label), mail_weight, self._step(), by_person, weight))

    def uncount(self, key: int, x: Features) -> None:
        """Take out whatever is counted under a ledger key."""
        row = self.ledger.get(key)
        if row and (label := self.label_of(row)) is not None:
            self._revert(self.evidence.read(x), label, self._weight_now(row), row.mail_weight)
            self.ledger.replace(LedgerRow(key, by_person=row.by_person))

    def needs_features(self, key: int, record: Record) -> bool:
        """Whether `uncount` needs the features of this counted message."""
        row, mail = self.ledger.get(key), self.evidence.mail
        label = self.label_of(row) if row else None
        if record.values or record.mail is None or mail is None or row is None or label is None:
            return True
        return mail.needs_mail(record.mail, self.evidence.classes.labels.index(label), row.mail_weight)

    def label_of(self, row: LedgerRow) -> str | None:
        """None if the row's label was withdrawn."""
        for label in self.evidence.classes.labels:
            if label_code(label) == row.label:
                return label
        return None

    def _people_or_new(self) -> People:
        """A new one becomes the model's only through `_changed`, so a refusal leaves the model as it was."""
        self.check_takes_users()
        return self.people or People(self.settings.ledger_size)

    def _changed(self, people: People) -> None:
        self.people = people
        people.changes += 1
        self.version += 1

    def _revert(self, record: Record, label: str, weight: float, mail_weight: int | None) -> None:
        self.evidence.revert(record, label, weight, mail_weight)
        if label not in self.evidence.classes.labels:
            self.python_labels.pop(label, None)

    def _weight_now(self, row: LedgerRow) -> float:
        return row.weight * faded(self._step() - row.step)

    def _step(self) -> int:
        """Fading steps since the first lesson with a time."""
        if self.time is None or self.settings.half_life is None:
            return 0
        return step_at(self.time, self.settings.half_life) - self.first_step

    def _advance(self, time: float | None, record: Record) -> None:
        """Move the clock, never backwards, and fade the evidence by the steps that have passed."""
        half_life = self.settings.half_life
        if not half_life:
            return
        before = self._step()
        if time is not None:
            if self.time is None:
                self.first_step = step_at(time, half_life)
            self.time = max(float(time), self.time or 0.0)
        steps = self._step() - before
        if steps:
            self.evidence.fade(faded(steps))
        if self.time is not None and (self.evidence.mail or record.mail is not None):
            self.evidence.mail_likelihood().advance(self.time)
