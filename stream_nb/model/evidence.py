"""Naive Bayes itself: the classes, a likelihood for each feature, and the sum of their log terms."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from stream_nb.errors import InputError
from stream_nb.model.classes import Classes
from stream_nb.model.features import Features
from stream_nb.model.likelihoods.choice import AnyLikelihood, make
from stream_nb.model.likelihoods.complement import Complement
from stream_nb.model.limits import MAX_CLASSES, MAX_FEATURES, MAX_STATISTICS
from stream_nb.model.mail_likelihood import MailLikelihood, choose_mail_likelihood
from stream_nb.model.record import Record
from stream_nb.model.settings import Settings

_COLUMNS_FROM = 16
"""From this many records with the same features, numpy on their columns is faster than Python on each."""


class Evidence:
    """Everything that was counted. `read` and `admit` do all the checking, so no change fails halfway."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.classes = Classes()
        self.likelihoods: dict[str, AnyLikelihood] = {}
        self.mail: MailLikelihood | None = None
        has_complement = Complement.kind in settings.schema.values()
        self._complement_as_river = settings.traits.follows_river and has_complement
        self._weighs_mail = settings.traits.weighs_mail

    def read(self, x: Features) -> Record:
        return Record(x, self.settings, self.likelihoods)

    def scores(self, records: Sequence[Record]) -> list[list[float]]:
        """log P(class) + Σ log P(value | class), by record and class, up to a constant for each record."""
        scores = self._starts(records)
        if not self.likelihoods:
            return scores
        alike: dict[tuple[str, ...], list[int]] = {}
        for i, record in enumerate(records):
            alike.setdefault(tuple(record.values), []).append(i)
        for names, rows in alike.items():
            if len(rows) < _COLUMNS_FROM:
                for i in rows:
                    scores[i] = self._add_row(scores[i], records[i])
            else:
                sums = self._add_columns([scores[i] for i in rows], names, [records[i] for i in rows])
                for i, row in zip(rows, sums, strict=True):
                    scores[i] = row
        return scores

    def weights(
        self, record: Record, c: int, rival: int, names: Mapping[int, str]
    ) -> Iterator[tuple[str, float]]:
        """What each part of a record adds to the log odds of a class against a rival."""
        for name, value in record.values.items():
            if name in self.likelihoods:
                for part, terms in self.likelihoods[name].evidence(name, value):
                    yield part, terms[c] - terms[rival]
        if self.mail and record.mail is not None:
            for token, weight in self.mail.explain(record.mail, c, rival):
                yield names.get(token) or f"#{token:x}", weight

    def admit(self, record: Record, label: str) -> None:
        """Raise InputError unless `update` has room for this record and label."""
        new_class = label not in self.classes.labels
        if new_class and (allowed := self.settings.labels) and label not in allowed:
            raise InputError(f"the label is not one of {', '.join(allowed)}", "bad-label")
        if new_class or record.new:
            _check_room(len(self.classes.labels) + new_class, len(self.likelihoods) + len(record.new))

    def update(self, record: Record, label: str, weight: float = 1.0) -> int:
        """Count a record. Returns the weight that its mail got, which `revert` needs."""
        c = self._position(label)
        for name, likelihood in record.new.items():
            self._adopt(name, likelihood)
        self.classes.update(c, 1, weight)
        for name, value in record.values.items():
            likelihood = self.likelihoods[name]
            likelihood.records += 1
            if weight <= 1.0:
                likelihood.update(value, c, weight)
            else:
                for portion in likelihood.portions(weight, c):
                    likelihood.update(value, c, portion)
        return 0 if record.mail is None else self.mail_likelihood().update(record.mail, c)

    def revert(self, record: Record, label: str, weight: float, mail_weight: int | None) -> None:
        """Take a record out. A feature or a class goes with its last record, as if it had never come."""
        c = self.classes.labels.index(label)
        self.classes.revert(c, weight)
        for name, value in record.values.items():
            if likelihood := self.likelihoods.get(name):
                likelihood.records -= 1
                likelihood.revert(value, c, weight)
                if not likelihood.records:
                    del self.likelihoods[name]
        if self.mail and record.mail is not None:
            self.mail.revert(record.mail, c, mail_weight)
        if not self.classes.messages[c]:
            self._remove_class(c)

    def merge(self, other: "Evidence") -> None:
        self._check_merge(other)
        positions = [self._position(label) for label in other.classes.labels]
        for c, messages, weight in zip(positions, other.classes.messages, other.classes.weights, strict=True):
            self.classes.update(c, messages, weight)
        for name, theirs in other.likelihoods.items():
            if name not in self.likelihoods:
                self._adopt(name, make(type(theirs), self.settings, name))
            self.likelihoods[name].records += theirs.records
            self.likelihoods[name].merge(theirs, positions)
        if other.mail:
            self.mail_likelihood().merge(other.mail, positions)

    def relabel(self, old: str, new: str) -> None:
        """Rename a class, or merge it into `new` if that is a class too."""
        classes = self.classes
        c = classes.labels.index(old)
        if new not in classes.labels:
            classes.labels[c] = new
            return
        into = classes.labels.index(new)
        classes.update(into, classes.messages[c], classes.weights[c])
        for likelihood in self.likelihoods.values():
            likelihood.pour_class(c, into)
        if self.mail:
            self.mail.pour_class(c, into)
        self._remove_class(c)
        if self.mail:
            self.mail.review()

    def retire(self, label: str) -> None:
        """Remove a class with all that it has counted. Its features stay, unless no message is left."""
        c = self.classes.labels.index(label)
        if len(self.classes.labels) == 1:
            self.likelihoods.clear()
        for likelihood in self.likelihoods.values():
            likelihood.discard_class(c)
        self._remove_class(c)
        if self.mail:
            self.mail.review()

    def refresh(self) -> None:
        """Cut all bins anew. What a number says then depends on the records alone, and not on their order."""
        for likelihood in self.likelihoods.values():
            likelihood.refresh()

    def fade(self, factor: float) -> None:
        """The mail likelihood is left out: it follows the clock in its own way."""
        self.classes.fade(factor)
        for likelihood in self.likelihoods.values():
            likelihood.fade(factor)

    def _starts(self, records: Sequence[Record]) -> list[list[float]]:
        """The prior, and the terms of the record's mail."""
        prior = self.classes.log_prior()
        starts = [prior if self._uses_prior(record) else [0.0] * len(prior) for record in records]
        mails = {i: record.mail for i, record in enumerate(records) if record.mail is not None}
        if self.mail and mails and prior:
            for i, terms in zip(mails, self.mail.log_terms(list(mails.values())), strict=True):
                starts[i] = list(map(operator.add, starts[i], terms))
        return starts

    def _add_row(self, start: list[float], record: Record) -> list[float]:
        known = self.likelihoods
        terms = [known[name].log_terms(value) for name, value in record.values.items() if name in known]
        return [sum(column) for column in zip(start, *terms, strict=True)]

    def _add_columns(
        self, starts: list[list[float]], names: Sequence[str], records: Sequence[Record]
    ) -> list[list[float]]:
        sums = np.array(starts)
        columns = zip(*(record.values.values() for record in records), strict=True)
        for name, column in zip(names, columns, strict=True):
            if name in self.likelihoods:
                sums += self.likelihoods[name].log_terms_many(column)
        return cast("list[list[float]]", sums.tolist())

    def _uses_prior(self, record: Record) -> bool:
        if self._complement_as_river:  # river's ComplementNB has no prior
            return not any(type(self.likelihoods.get(name)) is Complement for name in record.values)
        # A mail likelihood that weighs its mails has a bias for each class, which stands for the prior.
        return record.mail is None or not self._weighs_mail

    def _position(self, label: str) -> int:
        if label not in self.classes.labels:
            self.classes.add(label)
            for likelihood in self.likelihoods.values():
                likelihood.add_classes(1)
            if self.mail:
                self.mail.add_class()
        return self.classes.labels.index(label)

    def _remove_class(self, c: int) -> None:
        self.classes.remove(c)
        for likelihood in self.likelihoods.values():
            likelihood.remove_class(c)
        if self.mail:
            self.mail.remove_class(c)

    def _adopt(self, name: str, likelihood: AnyLikelihood) -> None:
        likelihood.follow(self.settings.edition)
        likelihood.add_classes(len(self.classes.labels))
        self.likelihoods[name] = likelihood

    def mail_likelihood(self) -> MailLikelihood:
        """Made on first use, because its table is large."""
        if self.mail is None:
            likelihood_class = choose_mail_likelihood(self.settings)
            self.mail = likelihood_class(self.settings)
            for _ in self.classes.labels:
                self.mail.add_class()
        return self.mail

    def _check_merge(self, other: "Evidence") -> None:
        labels = {*self.classes.labels, *other.classes.labels}
        _check_room(len(labels), len(self.likelihoods.keys() | other.likelihoods.keys()))
        for name, theirs in other.likelihoods.items():
            own = self.likelihoods.get(name, theirs)
            if own.kind != theirs.kind:
                raise InputError(
                    f"feature {name!r} is {own.kind} in one model and {theirs.kind} in the other"
                )


def _check_room(classes: int, features: int) -> None:
    for size, limit, what in (
        (classes, MAX_CLASSES, "classes"),
        (features, MAX_FEATURES, 'features; if they are word counts, give "*" = "multinomial" in the schema'),
        (classes * features, MAX_STATISTICS, "features times classes"),
    ):
        if size > limit:
            raise InputError(f"the model would have more than {limit:,} {what}", "limit")
