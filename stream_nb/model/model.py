"""The engine behind every command. It predicts here, and learns in `learning.py`."""

import heapq
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import xxhash

from stream_nb.errors import InputError, LaterVersionError, SettingsError
from stream_nb.model.dates_as_text import dates_as_text, dates_in_merge, keep_dates_as_text
from stream_nb.model.decision import Decision, Prediction, softmax
from stream_nb.model.features import Features
from stream_nb.model.learning import Learning
from stream_nb.model.ledger import Lesson, Outcome
from stream_nb.model.mail_likelihood import upgrade_mail_likelihood
from stream_nb.model.people.administration import Administration
from stream_nb.model.record import Record
from stream_nb.model.relabelling import Relabelling
from stream_nb.model.sender import Sender
from stream_nb.model.settings import NEWEST_EDITION

_LEAST_WEIGHT = 0.5
"""A class whose messages have faded to less than this, in all, is as good as forgotten."""
_DEFAULT = Decision()
_MOST_FOR_A_LONE_CLASS = 0.9  # People teach a folder at a time, so a long run of one class proves little.


class Model(Learning, Administration, Relabelling):
    """A pure function of its settings and of the lessons it was taught, in order.

    >>> from stream_nb.model.settings import Settings
    >>> model = Model(Settings.create(preset="textbook"))
    >>> model.teach(Lesson({"free": True}, "ham", key=("1", ""))).outcome
    'learned'
    >>> model.teach(Lesson({"free": True}, "spam", key=("1", ""))).previous
    'ham'
    >>> model.predict([{"free": True}])
    [Prediction(label='spam', probabilities={'spam': 1.0}, unsure=False)]
    """

    def predict(self, xs: Iterable[Features], decision: Decision = _DEFAULT) -> list[Prediction | InputError]:
        """A record that cannot be used gets its error in place of a prediction."""
        records = [self._read(x) for x in xs]
        scores = iter(self.evidence.scores([record for record in records if isinstance(record, Record)]))
        ready = self._is_ready()
        return [
            decision.decide(self._probabilities(next(scores)), ready) if isinstance(r, Record) else r
            for r in records
        ]

    def personalise(
        self, x: Features, shared: Prediction, user: str | None, sender: Sender | None
    ) -> Prediction:
        """The prediction for a user, or without one for all. It is `shared` itself unless that is overridden.

        A rule or a user's own label is no estimate, so it has the probability 1 and is never unsure.
        """
        ruling = self.people.ruling(user, sender, self.evidence.read(x)) if self.people else None
        if ruling is None:
            return shared
        probabilities = dict.fromkeys(shared.probabilities, 0.0) | {ruling.label: 1.0}
        return Prediction(ruling.label, probabilities, False, ruling.decided_by, ruling.reason)

    def test_then_teach(
        self, lessons: Iterable[Lesson], decision: Decision = _DEFAULT
    ) -> list[tuple[Prediction | InputError, Outcome]]:
        """Predict each lesson's message and then learn it, reading it only once."""
        results: list[tuple[Prediction | InputError, Outcome]] = []
        for lesson in lessons:
            record = self._read(lesson.features)
            if isinstance(record, Record):
                probabilities = self._probabilities(self.evidence.scores([record])[0])
                prediction = decision.decide(probabilities, self._is_ready())
                results.append((prediction, self._teach(lesson, record)))
            else:
                results.append((record, self._teach(lesson, record)))
        return results

    def merge(self, other: "Model") -> None:
        """Add what another model has learned. A message that both have learned counts twice.

        Counts mean the same in every edition, so the editions may differ. This model keeps its own.
        """
        self._check_same_names(other)
        if other.settings.with_edition(self.settings.edition) != self.settings:
            raise SettingsError("only models with the same settings can be merged")
        if self.time is not None or other.time is not None:
            raise SettingsError("models whose evidence is fading cannot be merged")
        if other is self:
            raise SettingsError("a model cannot be merged with itself")
        if other.people:
            raise SettingsError("a model that has had users or rules cannot be merged into another")
        dates = dates_in_merge(self.evidence, other.evidence)
        self.evidence.merge(other.evidence)
        keep_dates_as_text(self.evidence, dates)
        for entry in other.ledger:
            own = self.ledger.get(entry.key)
            if own is None:
                self.ledger.add(entry)
            elif not own.label:
                self.ledger.replace(entry)
        self.aliases.merge(other.aliases)
        self.names.inherit(other.names, self.labels_in_use())
        self.python_labels = other.python_labels | self.python_labels
        self.version += other.version

    def upgrade(self, edition: int = NEWEST_EDITION) -> None:
        """Follow a newer edition's rules from now on. The counts, the classes and the ledger stay."""
        if edition <= self.settings.edition:
            return
        if edition > NEWEST_EDITION:
            raise LaterVersionError(f"an upgrade to edition {edition}")
        keep_dates_as_text(self.evidence, dates_as_text(self.evidence))
        self.settings = self.evidence.settings = self.settings.with_edition(edition)
        for likelihood in self.evidence.likelihoods.values():
            likelihood.follow(edition)
        if self.evidence.mail:
            self.evidence.mail = upgrade_mail_likelihood(self.evidence.mail, self.settings)
        self.version += 1

    def explain(self, x: Features, n: int, names: Mapping[int, str] | None = None) -> list[tuple[str, float]]:
        """The `n` strongest features, as log odds of the most probable class against the next."""
        record = self.evidence.read(x)
        scores = self.evidence.scores([record])[0]
        if len(scores) < 2:
            return []
        best, rival = heapq.nlargest(2, range(len(scores)), key=scores.__getitem__)
        if names is None:
            names = {} if record.mail is None else record.mail.names()
        weights: dict[str, float] = {}
        for name, weight in self.evidence.weights(record, best, rival, names):
            weights[name] = weights.get(name, 0.0) + weight  # several tokens can stand for one word
        return heapq.nlargest(n, (part for part in weights.items() if part[1]), key=lambda part: abs(part[1]))

    def checksum(self) -> str:
        """Equal for models that have counted the same things. The version is no part of it."""
        evidence = self.evidence
        state = (self.settings, evidence.classes, self.time, self.ledger.checksum())
        digest = xxhash.xxh3_128(msgspec.msgpack.encode(state))
        for name, likelihood in sorted(evidence.likelihoods.items()):
            digest.update(msgspec.msgpack.encode((name, likelihood.kind, likelihood.outline())))
        if evidence.mail:
            digest.update(evidence.mail.checksum())
        if self.people:
            digest.update(self.people.checksum())
        if self.names.former:
            digest.update(msgspec.msgpack.encode(self.names.former, order="deterministic"))
        return digest.hexdigest()

    def describe(self) -> dict[str, Any]:
        evidence, labels = self.evidence, self.classes
        features = {
            name: {
                "likelihood": likelihood.chosen(),
                "classes": {label: likelihood.describe(c) for c, label in enumerate(labels)},
            }
            for name, likelihood in evidence.likelihoods.items()
        }
        described = {
            "version": self.version,
            "checksum": self.checksum(),
            "settings": msgspec.to_builtins(self.settings),
            "learned": self.learned,
            "ledger": len(self.ledger),
            "classes": dict(zip(labels, evidence.classes.messages, strict=True)),
            "features": features,
            "mail": evidence.mail.describe() if evidence.mail else None,
        }
        return described | {"former_names": dict(self.names.former)} if self.names.former else described

    def _probabilities(self, scores: list[float]) -> dict[str, float]:
        labels, settings = self.evidence.classes.labels, self.settings
        if len(labels) == 1 and settings.reads_mail and settings.edition >= 2:
            return {labels[0]: self._lone_probability()}
        return softmax(labels, scores)

    def _lone_probability(self) -> float:
        """With no other class to compare, only the count of mails speaks: Laplace's rule of succession."""
        [mails] = self.evidence.classes.messages
        expected_classes = len(self.settings.labels) if self.settings.labels else 2
        return min((mails + 1) / (mails + expected_classes), _MOST_FOR_A_LONE_CLASS)

    def _is_ready(self) -> bool:
        """Whether the model knows enough to be sure of anything."""
        needed = self.settings.traits.ready_messages
        if not needed:
            return True
        classes = self.evidence.classes
        taught = sum(messages >= needed for messages in classes.messages)
        remembered = sum(weight >= _LEAST_WEIGHT for weight in classes.weights)
        return taught >= 2 and remembered >= 2
