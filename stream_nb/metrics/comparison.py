"""The figures of two stages, A and B, on the messages that both have scored."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from stream_nb.metrics.confusion import share
from stream_nb.metrics.paired import LEAST_TO_TELL, LEVEL, difference_interval, mcnemar
from stream_nb.metrics.ranking import log_loss


class Answer(NamedTuple):
    """One stage's prediction for a message."""

    label: str | None
    probabilities: dict[str, float]
    after_label: bool = False
    """Whether it was made long after the message's label was known."""


class Comparison:
    """`name_now` gives the present name of a class, or None if it was retired.

    >>> comparison = Comparison()
    >>> for _ in range(8):
    ...     comparison.add("spam", Answer("ham", {"ham": 1.0}), Answer("spam", {"spam": 1.0}))
    >>> comparison.report()["verdict"]
    'b-better'
    """

    def __init__(self, name_now: Callable[[str], str | None] = lambda label: label) -> None:
        self._name_now = name_now
        self._messages = self._agreed = self._retired = 0
        self._wrong: Counter[tuple[bool, bool]] = Counter()
        self._sides = _Side(), _Side()

    def add(self, true: str | None, a: Answer, b: Answer) -> None:
        """Giving no label, as an empty model does, counts as an error."""
        if any(label is not None and self._name_now(label) is None for label in (true, a.label, b.label)):
            self._retired += 1
            return
        a, b = self._renamed(a), self._renamed(b)
        self._messages += 1
        self._agreed += a.label == b.label
        if true is not None and (true := self._name_now(true)) is not None:
            self._wrong[a.label != true, b.label != true] += 1
            for side, answer in zip(self._sides, (a, b), strict=True):
                side.add(true, answer)

    def report(self) -> dict[str, Any]:
        labelled, only_a, only_b = self._wrong.total(), self._wrong[True, False], self._wrong[False, True]
        p_value = mcnemar(only_a, only_b)
        if not labelled:
            verdict = "no-labels"
        elif only_a + only_b < LEAST_TO_TELL:
            verdict = "too-few"
        elif p_value >= LEVEL:
            verdict = "within-chance"
        else:
            verdict = "a-better" if only_a < only_b else "b-better"
        return {
            "messages": self._messages,
            "retired": self._retired,
            "agreed": self._agreed,
            "agreement": share(self._agreed, self._messages),
            "labelled": labelled,
            "a": self._sides[0].report(labelled) | {"wrong_alone": only_a},
            "b": self._sides[1].report(labelled) | {"wrong_alone": only_b},
            "difference": share(only_b - only_a, labelled),
            "interval": difference_interval(only_a, only_b, labelled) if labelled else None,
            "p_value": p_value if labelled else None,
            "verdict": verdict,
        }

    def _renamed(self, answer: Answer) -> Answer:
        probabilities: dict[str, float] = {}
        for label, p in answer.probabilities.items():
            if (name := self._name_now(label)) is not None:
                probabilities[name] = probabilities.get(name, 0.0) + p
        return Answer(answer.label and self._name_now(answer.label), probabilities, answer.after_label)


class _Side:
    def __init__(self) -> None:
        self._errors = self._unknown_class = self._after_label = 0
        self._loss = 0.0

    def add(self, true: str, answer: Answer) -> None:
        self._errors += answer.label != true
        self._unknown_class += true not in answer.probabilities
        self._after_label += answer.after_label
        self._loss += log_loss(answer.probabilities, true)

    def report(self, labelled: int) -> dict[str, Any]:
        return {
            "errors": self._errors,
            "error_rate": share(self._errors, labelled),
            "log_loss": share(self._loss, labelled),
            "unknown_class": self._unknown_class,
            "scored_after_label": self._after_label,
        }
