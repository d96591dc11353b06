"""Precision and recall of a class at several thresholds, and the cost that sets each.

A threshold is on the class's probability against its strongest rival, p / (p + rival). With two classes that
is p itself. With any number, giving the class the cost (1 - threshold) / threshold picks it from there up.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from stream_nb.metrics.confusion import share

# The thresholds 0.1, 1, 2, 5, 10, 20, 33, 50, 67, 80, 91 and 99 %, as costs that are short to type.
COSTS = (999.0, 99.0, 49.0, 19.0, 9.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.1, 0.01)
# Classes that are counted: more than a model can have at one time, and few enough to number in 12 bits.
MAX_COUNTED_CLASSES = 2_000

Levels = dict[int, int]
"""For one prediction, how many thresholds each class passes, by the class's number. Most pass none."""


class _Counts(msgspec.Struct, array_like=True):
    name: str
    messages: int = 0
    """How many messages have this label."""
    given: list[int] = msgspec.field(default_factory=lambda: [0] * len(COSTS))
    """How many messages passed just one threshold, just two, and so on."""
    right: list[int] = msgspec.field(default_factory=lambda: [0] * len(COSTS))
    """Those of them that have this label."""


class Thresholds:
    """Holds 25 numbers for each class, however many messages there are.

    >>> thresholds = Thresholds()
    >>> for true, p in ("fraud", 0.9), ("fraud", 0.15), ("ok", 0.3), ("ok", 0.0):
    ...     thresholds.add(true, thresholds.levels({"fraud": p, "ok": 1 - p}))
    >>> thresholds.report("fraud")[4]
    {'threshold': 0.1, 'cost': 9.0, 'given': 3, 'precision': 0.6666666666666666, 'recall': 1.0}
    """

    def __init__(self) -> None:
        self._counts: list[_Counts] = []
        self._numbers: dict[str, int] = {}

    def __contains__(self, label: str) -> bool:
        return label in self._numbers

    def levels(self, probabilities: Mapping[str, float]) -> Levels:
        top = max(probabilities.values(), default=0.0)
        # The others pass no threshold, and are too weak to keep the first from passing any.
        close = {label: p for label, p in probabilities.items() if p * COSTS[0] >= top > 0}
        if len(close) < 2:
            passed = dict.fromkeys(close, len(COSTS))
        else:
            first, second, *_ = sorted(close, key=close.__getitem__, reverse=True)
            passed = {label: _level(close, label, second if label == first else first) for label in close}
        levels = {}
        for label, level in passed.items():
            if level and (number := self._number(label)) is not None:
                levels[number] = level
        return levels

    def add(self, true: str, levels: Levels, count: int = 1) -> None:
        """A count of -1 takes a message out again."""
        own = self._number(true)
        if own is not None:
            self._counts[own].messages = max(0, self._counts[own].messages + count)
        for number, level in levels.items():
            counts = self._counts[number]
            for column in (counts.given, counts.right) if number == own else (counts.given,):
                column[level - 1] = max(0, column[level - 1] + count)

    def rename(self, old: str, new: str) -> None:
        """To a name that is not in use."""
        if old in self._numbers:
            number = self._numbers[new] = self._numbers.pop(old)
            self._counts[number].name = new

    def report(self, label: str | None) -> list[dict[str, Any]]:
        """From the lowest threshold up. Empty for a class that was never seen."""
        if label is None or label not in self._numbers:
            return []
        counts = self._counts[self._numbers[label]]
        rows = []
        for place, cost in enumerate(COSTS):
            given, right = sum(counts.given[place:]), sum(counts.right[place:])
            rows.append(
                {
                    "threshold": round(1 / (1 + cost), 4),
                    "cost": cost,
                    "given": given,
                    "precision": share(right, max(given, right)),
                    "recall": share(right, counts.messages and max(counts.messages, right)),
                }
            )
        return rows

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self._counts)

    @classmethod
    def load(cls, data: bytes) -> "Thresholds":
        thresholds = cls()
        thresholds._counts = msgspec.msgpack.decode(data, type=list[_Counts])
        thresholds._numbers = {counts.name: number for number, counts in enumerate(thresholds._counts)}
        return thresholds

    def _number(self, label: str) -> int | None:
        if label not in self._numbers and len(self._counts) < MAX_COUNTED_CLASSES:
            self._numbers[label] = len(self._counts)
            self._counts.append(_Counts(label))
        return self._numbers.get(label)


def _level(probabilities: dict[str, float], label: str, rival: str) -> int:
    """At how many of the costs a `Decision` prefers the label to its rival. A tie goes to the one listed first."""
    own, other = probabilities[label], probabilities[rival]
    for level, cost in enumerate(COSTS):
        if own * cost < other:
            return level
        if own * cost == other:
            return level + (next(name for name in probabilities if name in (label, rival)) == label)
    return len(COSTS)


def default_positive(sizes: Mapping[str, int]) -> str | None:
    """The class to be caught: spam, or else the one with the fewest messages.

    Among equally rare classes it is the last in the alphabet, such as yes, true or 1.

    >>> default_positive({"ok": 980, "fraud": 20}), default_positive({"ham": 20, "Spam": 980})
    ('fraud', 'Spam')
    """
    if len(sizes) < 2:
        return None
    spam = [label for label in sizes if label.lower() == "spam"]
    candidates: Iterable[str] = spam or [label for label in sizes if sizes[label]] or sizes
    return min(sorted(candidates, reverse=True), key=sizes.__getitem__)
