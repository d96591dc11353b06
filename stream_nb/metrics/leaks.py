"""Finds features that give the label away, from the model's counts alone.

Such a feature is usually filled in together with the label. It makes the figures look perfect, and is absent or
stale when a verdict is needed. A strong feature is not enough for a warning: it must leave next to no doubt.
"""

import json
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from stream_nb.model.classes import Classes
from stream_nb.model.counts import Counts
from stream_nb.model.likelihoods.auto_number import AutoNumber
from stream_nb.model.likelihoods.auto_text import AutoText
from stream_nb.model.likelihoods.binned import Binned
from stream_nb.model.likelihoods.categorical import Categorical
from stream_nb.model.likelihoods.choice import AnyLikelihood
from stream_nb.model.likelihoods.counting import Counting
from stream_nb.model.model import Model
from stream_nb.model.moments import Moments
from stream_nb.model.time_features import time_behind
from stream_nb.model.values import words_of
from stream_nb.text import printable

# Messages outside the largest class. With fewer, chance or one burst could explain a perfect match.
LEAST_MINORITY = 20
# A measurement can separate a small sample, as a petal's length does two kinds of iris.
LEAST_TO_SEPARATE = 200
# A value or a class with fewer messages shows nothing: every unique id has just one class.
LEAST_REPEATS = 5
# The share of those messages that may disagree, since a copy of the label misses its corrections.
TOLERANCE = 0.02
# Without bins, classes count as separated when their means are this many deviations of each apart.
DEVIATIONS_APART = 4
# A feature with more values than this is no code for the label, and would take long to look through.
MAX_VALUES = 5_000
# How many counts one call of a `LeakWatch` looks at, give or take one feature: a few milliseconds of work.
COUNTS_PER_CALL = 20_000
MAX_WARNINGS = 5


def leak_warnings(model: Model) -> list[str]:
    """Looks at every feature.

    >>> from stream_nb.model.ledger import Lesson
    >>> from stream_nb.model.settings import Settings
    >>> model = Model(Settings.create())
    >>> for n in range(60):
    ...     _ = model.teach(Lesson({"size": n, "team": 7 + n % 2}, ["sales", "support"][n % 2]))
    >>> [warning.split(":")[0] for warning in leak_warnings(model)]
    ['The feature "team" gives the label away']
    """
    return LeakWatch(math.inf).warnings(model)


class LeakWatch:
    """For a worker: each call looks at the next few features, and remembers what it found in the others."""

    def __init__(self, counts_per_call: float = COUNTS_PER_CALL) -> None:
        self._counts_per_call = counts_per_call
        self._waiting: deque[str] = deque()
        self._found: dict[str, str | None] = {}

    def warnings(self, model: Model) -> list[str]:
        likelihoods, classes = model.evidence.likelihoods, model.evidence.classes
        if not self._waiting:
            self._waiting.extend(likelihoods)
        work = 0
        while self._waiting and work < self._counts_per_call:
            name = self._waiting.popleft()
            if name in likelihoods:
                self._found[name] = _leak(likelihoods[name], classes)
                work += len(classes.labels) + min(_entries(_values(likelihoods[name])), MAX_VALUES)
        self._found = {name: how for name, how in self._found.items() if how and name in likelihoods}
        # The parts of a date give the label away together, and it is the date that has to be left out.
        columns = {_column(model, name): how for name, how in self._found.items()}
        warnings = [_warning(name, how) for name, how in sorted(columns.items())]
        if len(warnings) > MAX_WARNINGS:
            warnings[MAX_WARNINGS:] = [
                f"More features give the label away: {len(warnings) - MAX_WARNINGS:,}."
            ]
        return warnings


def _column(model: Model, name: str) -> str:
    """A time has several parts, or else `name` is a column that only looks like one."""
    whole = time_behind(name)
    has_others = (
        sum(time_behind(each) == whole for each in model.evidence.likelihoods) > 1 if whole else False
    )
    return whole if whole and has_others else name


def _warning(name: str, how: str | None) -> str:
    quoted = printable(json.dumps(name, ensure_ascii=False))
    return (
        f"The feature {quoted} gives the label away: {how}. If it is not known before the label is, the figures"
        f' are too good. To leave it out, start a new model with a --schema file that says {quoted} = "ignore"'
    )


def _leak(likelihood: AnyLikelihood, classes: Classes) -> str | None:
    """How the feature gives the label away, if it does."""
    if _minority(classes.weights) < LEAST_MINORITY:
        return None
    coverage = likelihood.records / sum(classes.messages)
    if _marks_one_class(likelihood, classes):
        return "only one class has it"
    if coverage < 0.5:  # A sparse feature, such as one word's count, may well be decisive where it occurs.
        return None
    if _values_decide(_values(likelihood)):
        return "each of its values belongs to one class"
    numbers = likelihood.numbers if isinstance(likelihood, AutoText) else likelihood
    if _ranges_are_apart(numbers):
        return "each class has a range of it to itself"
    words = likelihood.words if isinstance(likelihood, AutoText) else likelihood
    if isinstance(words, Counting) and _quotes_label(words, classes, coverage):
        return "it quotes the label"
    return None


def _values(likelihood: AnyLikelihood) -> Sequence[Counts[str]] | Sequence[Counts[float]]:
    """For each class, the counts of whole values. Empty if the likelihood keeps none."""
    if isinstance(likelihood, AutoText):
        return likelihood.categories.stats
    if isinstance(likelihood, AutoNumber):
        return _values(likelihood.bins)
    if isinstance(likelihood, Binned):
        return likelihood.stats if likelihood.width == 1 else ()  # Wider cells each hold a range.
    return likelihood.stats if isinstance(likelihood, Categorical) else ()


def _entries(values: Sequence[Counts[str]] | Sequence[Counts[float]]) -> int:
    return sum(len(own.of) for own in values)


def _minority(sizes: Sequence[float]) -> float:
    """The errors of always guessing the largest class."""
    return sum(sizes) - max(sizes, default=0)


def _marks_one_class(likelihood: AnyLikelihood, classes: Classes) -> bool:
    """Whether at least half of one class has the feature, and next to nothing else."""
    if isinstance(likelihood, AutoText):
        pairs = zip(likelihood.categories.stats, likelihood.words.stats, strict=True)
        amounts = [categories.total + words.total for categories, words in pairs]
    else:
        amounts = [own.total for own in likelihood.stats]
    if not any(amounts):
        return False
    c = amounts.index(max(amounts))
    coverage = likelihood.records / classes.messages[c]
    # How many messages of other classes would have had it too, if it had nothing to do with the class.
    expected = coverage * (sum(classes.weights) - classes.weights[c])
    found = likelihood.records * _minority(amounts) / sum(amounts)
    enough = min(coverage * classes.weights[c], expected) >= LEAST_MINORITY
    return enough and coverage >= 0.5 and found <= TOLERANCE * min(likelihood.records, expected)


def _values_decide(values: Sequence[Counts[str]] | Sequence[Counts[float]]) -> bool:
    """Whether guessing the class by the value alone leaves next to none of the errors of a blind guess."""
    kept = [own for own in values if own.total >= LEAST_REPEATS]
    minority = _minority([own.total for own in kept])
    if minority < LEAST_MINORITY or _entries(values) > MAX_VALUES:
        return False
    by_value: defaultdict[object, list[float]] = defaultdict(list)
    for own in kept:
        for value, count in own.of.items():
            by_value[value].append(count)
    errors = sum(_minority(each) if max(each) >= LEAST_REPEATS else sum(each) for each in by_value.values())
    return errors <= TOLERANCE * minority


def _ranges_are_apart(likelihood: AnyLikelihood) -> bool:
    """Whether a number puts every class in a range of its own."""
    if isinstance(likelihood, AutoNumber):
        likelihood = likelihood.bins
    kept: list[Any] = [own for own in likelihood.stats if own.total >= LEAST_REPEATS]
    sizes = [own.total for own in kept]
    if _minority(sizes) < LEAST_MINORITY:
        return False
    if isinstance(kept[0], Moments):
        if sum(sizes) < LEAST_TO_SEPARATE and any(own.squares for own in kept):
            return False
        return all(
            above.mean - below.mean > DEVIATIONS_APART * (above.variance() ** 0.5 + below.variance() ** 0.5)
            for below, above in pairwise(sorted(kept, key=lambda own: own.mean))
        )
    if not isinstance(likelihood, Binned) or sum(sizes) < LEAST_TO_SEPARATE:
        return False
    unclear = 0.0
    for below, above in pairwise(sorted(kept, key=lambda own: (min(own.of), max(own.of)))):
        border = max(below.of)
        if border > min(above.of) or (border in above.of and likelihood.width == 1):
            return False
        unclear += min(below.of[border], above.of.get(border, 0.0))  # One wide cell may hold the border.
    return unclear <= _minority(sizes) / 4


def _quotes_label(words: Counting, classes: Classes, coverage: float) -> bool:
    """Whether nearly every message has a word of its class's name, which other classes seldom use."""
    sizes = [weight * coverage for weight in classes.weights]
    everything = sum(sizes)
    named: defaultdict[str, set[int]] = defaultdict(set)
    for c, label in enumerate(classes.labels):
        for word in {label, *words_of(label)}:
            named[word].add(c)
    quoted: set[int] = set()
    for word, owners in named.items():
        counts = {c: min(words.stats[c].of.get(word, 0.0), classes.weights[c]) for c in owners}
        others = everything - sum(sizes[c] for c in owners)
        elsewhere = words.vocabulary.of.get(word, 0.0) - sum(counts.values())
        if others >= LEAST_MINORITY and elsewhere <= others / 10:
            # A class's share of the messages that have the feature is only estimated, unless all have it.
            least = 1 - TOLERANCE if coverage == 1 else 0.85
            quoted |= {c for c in owners if counts[c] >= least * sizes[c] and counts[c] > elsewhere}
    # The largest class needs no name: what is not marked as fraud is fine.
    quoted.add(sizes.index(max(sizes)))
    return _minority([sizes[c] for c in quoted]) >= max(LEAST_MINORITY, 0.9 * _minority(sizes))
