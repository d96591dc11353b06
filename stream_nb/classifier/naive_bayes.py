"""The classifier's public face, with river's verbs."""

import io
import math
import os
import time as clock
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Self, cast

import msgspec
import numpy as np

from stream_nb.classifier.classifier import CERTAIN
from stream_nb.classifier.program_batch import is_missing, one_for_each, records_of, unix_seconds
from stream_nb.classifier.program_input import features_of, lesson_of, sender_in
from stream_nb.errors import InputError
from stream_nb.model.classes import as_label
from stream_nb.model.decision import Prediction
from stream_nb.model.features import Features
from stream_nb.model.file import load_model, read_model, save_model, write_model
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.people.likeness import SenderCode
from stream_nb.model.people.names import user_name
from stream_nb.model.people.reports import Withdrawal
from stream_nb.model.settings import Settings
from stream_nb.model.values import plain

Label = str | bool | int | float
Time = float | datetime | np.datetime64


class NaiveBayes:
    """Naive Bayes that learns one message at a time. Bad input raises `InputError` and changes nothing.

    >>> model = NaiveBayes("textbook")
    >>> model.learn_one({"words": ["free", "money"]}, "spam")
    >>> model.learn_one({"words": ["lunch", "today"]}, "ham")
    >>> model.predict_one({"words": ["free"]})
    'spam'

    Where a record's numbers are word counts, as river's `BagOfWords` gives them, say so with
    `schema={"*": "multinomial"}`, or "bernoulli" or "complement". Otherwise each is a measurement.

    An instance is for one thread at a time.
    """

    __module__ = "stream_nb"  # Pickles name the public path, which stays when this file moves.

    def __init__(
        self,
        preset: str = "auto",
        *,
        alpha: float | None = None,
        schema: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        labels: Iterable[Label] | None = None,
        half_life: float | timedelta | None = None,
        ledger_size: int | None = None,
    ) -> None:
        settings = Settings.create(
            preset=preset,
            alpha=alpha,
            schema=schema,
            labels=labels,
            half_life=half_life,
            ledger_size=ledger_size,
        )
        self._model = Model(settings)

    @property
    def classes(self) -> list[Label]:
        """In order of appearance."""
        return [self._as_given(label) for label in self._model.classes]

    def learn_one(
        self,
        x: Features,
        y: Label,
        w: float = 1.0,
        *,
        id: str | None = None,
        time: Time | None = None,
        digest: str | None = None,
        user: str | None = None,
    ) -> None:
        """With an `id`, learning the message again does nothing, and another label replaces the first.

        With the weight `w` it counts as that many records.
        `time`, in Unix seconds or as a datetime with a zone, drives the half-life. It is the present unless given.
        `digest` is the prediction's. It finds a message that a stage learned with features of its own.
        A `user`'s label holds for them at once, and reaches the shared model unless it is held.
        """
        model, label = self._model, self._label(y)
        is_new = label not in model.evidence.classes.labels
        lesson = self._lesson(x, label, id, digest, user)
        lesson.time = lesson.given_at = clock.time() if time is None else unix_seconds(time)
        lesson.weight = w
        model.teach_or_raise(lesson)
        # A name that was relabelled never becomes a class.
        if is_new and label in model.evidence.classes.labels and isinstance(given := plain(y), int | float):
            model.python_labels[label] = given

    def learn_many(
        self,
        xs: Iterable[Features],
        ys: Iterable[Label],
        w: Iterable[float] | float = 1.0,
        *,
        ids: Iterable[str | None] | None = None,
        times: Iterable[Time] | Time | None = None,
        user: str | None = None,
    ) -> None:
        """`learn_one` for each in turn. At a bad record it stops, and those before stay learned.

        `w` and `times` have a value for each record, or one for all.
        """
        records = records_of(self._model, xs)
        if isinstance(ids, str | int):
            raise InputError("the ids must be a list, with one for each record", "bad-record")
        columns = {"labels": list(ys), "weights": w, "ids": ids, "times": times}
        rows = zip(
            records, *(one_for_each(each, records, what) for what, each in columns.items()), strict=True
        )
        for position, (x, y, weight, id, time) in enumerate(rows):
            try:
                self.learn_one(
                    x, y, weight, id=None if id is None or is_missing(id) else id, time=time, user=user
                )
            except InputError as error:
                raise InputError(f"record {position}: {error}", error.code) from None

    def unlearn_one(
        self,
        x: Features,
        y: Label,
        w: float = 1.0,
        *,
        id: str | None = None,
        digest: str | None = None,
        user: str | None = None,
    ) -> None:
        """Take out what `learn_one` counted for the same arguments. With an `id`, the model knows the weight."""
        lesson = self._lesson(x, self._label(y), id, digest, user)
        lesson.weight = w
        self._model.unlearn(lesson)

    def undo(self, user: str, since: Time | timedelta) -> dict[str, int]:
        """Take back a user's labels since a time, or of the last while. Tells how many."""
        start = clock.time() - since.total_seconds() if isinstance(since, timedelta) else unix_seconds(since)
        if math.isnan(start):
            raise InputError("the time is not in Unix seconds")
        return _counts(self._model.undo(user, start))

    def forget(self, user: str) -> dict[str, int]:
        """Erase a user's name, memory and rules, and take back what can be taken back of their labels."""
        return _counts(self._model.forget(user))

    def set_rule(self, sender: str, y: Label | None, *, user: str | None = None) -> None:
        """Fix the label for an address or a domain, for one user or for all. None removes the rule."""
        if y is None:
            self._model.remove_rule(sender, user)
        else:
            self._model.add_rule(sender, self._label(y), user)

    def predict_one(self, x: Features, *, user: str | None = None) -> Label | None:
        """The most probable class, or None before any learning."""
        return self.predict_many([x], user=user)[0]

    def predict_many(self, xs: Iterable[Features], *, user: str | None = None) -> list[Label | None]:
        return [None if p.label is None else self._as_given(p.label) for p in self._predict(xs, user)]

    def predict_proba_one(self, x: Features, *, user: str | None = None) -> dict[Label, float]:
        return self.predict_proba_many([x], user=user)[0]

    def predict_proba_many(
        self, xs: Iterable[Features], *, user: str | None = None
    ) -> list[dict[Label, float]]:
        given = self._model.python_labels
        rows = [prediction.probabilities for prediction in self._predict(xs, user)]
        if not given:
            return cast("list[dict[Label, float]]", rows)
        return [{given.get(label, label): p for label, p in row.items()} for row in rows]

    def explain(self, x: Features, n: int = 10, *, user: str | None = None) -> list[tuple[str, float]]:
        """The `n` strongest features, as log odds of the most probable class against the next."""
        if (user is not None or self._model.people) and (reason := self._predict([x], user)[0].reason):
            return [(reason, CERTAIN)][:n]
        return self._model.explain(features_of(self._model, x), n)

    def merge(self, other: "NaiveBayes") -> None:
        """Add what another model with the same settings has learned."""
        self._model.merge(other._model)

    def relabel(self, old: Label, new: Label) -> None:
        """Rename a class, or merge it into `new` if that exists. From now on a label `old` counts as `new`."""
        model, label = self._model, self._label(new)
        is_new = label not in model.classes
        model.relabel(self._label(old), label)
        if is_new and label in model.classes and isinstance(given := plain(new), int | float):
            model.python_labels[label] = given

    def retire(self, y: Label) -> None:
        """Remove a class with all that it has counted. From now on that label is refused."""
        self._model.retire(self._label(y))

    def revive(self, y: Label) -> None:
        """Let a label that was relabelled or retired be a class of its own again."""
        self._model.revive(self._label(y))

    def describe(self) -> dict[str, Any]:
        """The settings, the classes, and each feature's likelihood and statistics."""
        model = self._model
        if model.people is None:
            return model.describe()
        people: dict[str, Any] = msgspec.to_builtins({"users": model.users(), "rules": model.rules()})
        return model.describe() | people

    def checksum(self) -> str:
        return self._model.checksum()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file that the commands read, replacing it atomically."""
        save_model(self._model, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        loaded = cls.__new__(cls)
        loaded._model = load_model(path)
        return loaded

    def __getstate__(self) -> bytes:
        """Copies, and the pickles that river and scikit-learn make, go through the versioned format."""
        file = io.BytesIO()
        write_model(self._model, file)
        return file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        self._model = read_model(io.BytesIO(state))

    def _as_given(self, label: str) -> Label:
        return self._model.python_labels.get(label, label)

    def _label(self, y: Label) -> str:
        """To Python, True and 1 are one key of a dict, so here they are one class."""
        if type(y) is str and y in self._model.evidence.classes.labels:
            return y
        label, known = as_label(y), self._model.python_labels
        if isinstance(y, str) or label in known:
            return label
        return next((name for name, given in known.items() if given == y), label)

    def _lesson(
        self, x: Features, label: str, id: str | None, digest: str | None, user: str | None
    ) -> Lesson:
        lesson = lesson_of(self._model, x, label, None if id is None else str(id), digest)
        if isinstance(number := plain(id), float) and number.is_integer():
            # pandas makes floats of a column of ids with a gap. The first release ledgered them as "7.0".
            keys = filter(None, (lesson.key, lesson.alias))
            if not any(map(self._model.knows, keys)):
                lesson = lesson_of(self._model, x, label, str(int(number)), digest)
        if user is not None:
            lesson.user, lesson.given_at = user, clock.time()
            lesson.sender = SenderCode.of(sender_in(self._model, x))
        return lesson

    def _predict(self, xs: Iterable[Features], user: str | None) -> list[Prediction]:
        model, rows = self._model, records_of(self._model, xs)
        if user is not None:
            model.check_takes_users()
            user = user_name(user)
        features = [features_of(model, x) for x in rows]
        predictions = []
        for place, result in enumerate(model.predict(features)):
            if isinstance(result, InputError):
                raise result
            if model.people:
                predictions.append(
                    model.personalise(features[place], result, user, sender_in(model, rows[place]))
                )
            else:
                predictions.append(result)
        return predictions


__test__ = {"NaiveBayes": NaiveBayes}  # doctest passes over a class that names another module


def _counts(report: Withdrawal) -> dict[str, int]:
    return {"withdrawn": len(report.labels), "remaining": report.remaining}
