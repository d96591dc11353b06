"""A test-then-train run over a source, with labels that may come late or not at all."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from stream_nb.cli.batches import Batch, Refusals
from stream_nb.cli.writers import Fields, error_fields, located
from stream_nb.errors import InputError
from stream_nb.metrics.evaluation import Evaluation
from stream_nb.model.decision import Decision, Prediction
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.stage.examples import Example
from stream_nb.stage.outputs import prediction_fields


@dataclass
class Trial:
    model: Model
    decision: Decision
    refusals: Refusals
    delay: int
    """How many further messages are predicted before a label is learned."""
    label_rate: float
    interval: float
    """Seconds between messages, for a model with a half-life."""
    chance: random.Random
    evaluation: Evaluation = field(default_factory=Evaluation)
    position: int = 0
    unlabelled: int = 0
    _waiting: deque[tuple[int, str, Lesson]] = field(default_factory=deque)

    def run(self, batch: Batch) -> Iterator[Fields]:
        """Score each message and learn what is due. Gives the predictions, as `classify` prints them."""
        for origin, example in batch:
            self.position += 1
            prediction = example if isinstance(example, InputError) else self._predict(example)
            if isinstance(prediction, InputError):
                self.refusals.add(origin, prediction)
                yield located(error_fields(prediction), origin, self.position)
                continue
            assert isinstance(example, Example)
            fields = prediction_fields(example, prediction, self.model) | {"true_label": example.label}
            self._score(example, prediction, origin)
            self._learn_what_is_due()
            yield located(fields, origin, self.position)

    def _predict(self, example: Example) -> Prediction | InputError:
        return self.model.predict([example.features], self.decision)[0]

    def _score(self, example: Example, prediction: Prediction, origin: str) -> None:
        if example.label is None:
            self.unlabelled += 1
            return
        self.evaluation.add(example.label, prediction)
        if self.chance.random() < self.label_rate:
            due = self.position + self.delay
            lesson = Lesson(example.features, example.label, example.key, "person", due * self.interval)
            self._waiting.append((due, origin, lesson))

    def _learn_what_is_due(self) -> None:
        while self._waiting and self._waiting[0][0] <= self.position:
            _, origin, lesson = self._waiting.popleft()
            if (outcome := self.model.teach(lesson)).outcome == "rejected":
                self.refusals.add(origin, outcome.reason)
