"""Strings, bools and token lists under the auto preset: categories where values repeat, and else words."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from stream_nb.model.counts import Counts
from stream_nb.model.likelihoods.auto_number import AutoNumber
from stream_nb.model.likelihoods.base import Likelihood
from stream_nb.model.likelihoods.lifts import Lifts
from stream_nb.model.limits import MAX_CATEGORIES
from stream_nb.model.values import Bag, as_bag, as_category, as_number, is_number, words_of

_CATEGORY_LENGTH = 100
"""A longer string is text, however often it comes."""
_REPEATS = 2
"""A feature is categorical while its values come this often on average."""
_A_NUMBER = {"": 1.0}
"""The category of all numbers. No string has it, because an empty string is a missing value."""


class Categories(Lifts):
    capacity = MAX_CATEGORIES
    separator = "="


class Text(NamedTuple):
    category: Bag
    """Empty for a value that cannot be a category."""
    words: Bag
    number: float | None = None


class AutoText(Likelihood[Counts[str], Text], kw_only=True):
    """Counts each value both as a whole and as its words. It has no statistics of its own.

    A word counts once in free text, where repeats come in bursts, and as often as it occurs in a list.
    Numbers among the strings stay numbers, so a column that happens to open with "unknown" is not spoiled.
    """

    kind = "auto-text"

    categories: Categories = msgspec.field(default_factory=Categories)
    words: Lifts = msgspec.field(default_factory=Lifts)
    numbers: AutoNumber = msgspec.field(default_factory=AutoNumber)
    keeps_dates: bool = False
    """Whether it counted dates under edition 1, and so still gets them as text."""

    def __post_init__(self) -> None:
        for part in self.parts():
            part.alpha = self.alpha

    def parts(self) -> Sequence[Likelihood[Any, Any]]:
        return self.categories, self.words, self.numbers

    def empty(self) -> Counts[str]:
        return Counts()

    def parse(self, value: object) -> Text:
        if is_number(value):
            return Text(_A_NUMBER, {}, as_number(value))
        words = dict.fromkeys(words_of(value), 1.0) if isinstance(value, str) else as_bag(value)
        if isinstance(value, list | tuple) or (isinstance(value, str) and len(value) > _CATEGORY_LENGTH):
            return Text({}, words)
        return Text({as_category(value): 1.0}, words)

    def update(self, value: Text, c: int, weight: float) -> None:
        judge, bag = self._judge(value)
        judge.test(bag, c, weight)  # Once: a repeat would find itself counted, and make noise look telling.
        self.categories.update(value.category, c, weight)
        self.words.update(value.words, c, weight)
        if value.number is not None:
            for portion in self.numbers.portions(weight, c):
                self.numbers.update(value.number, c, portion)

    def revert(self, value: Text, c: int, weight: float) -> None:
        self.categories.revert(value.category, c, weight)
        self.words.revert(value.words, c, weight)
        if value.number is not None:
            self.numbers.revert(value.number, c, weight)
        judge, bag = self._judge(value)
        judge.test(bag, c, -weight)

    def log_terms(self, value: Text) -> Sequence[float]:
        value = self._respelled(value)
        judge, bag = self._judge(value)
        terms = judge.log_terms(bag)
        if value.number is None:
            return terms
        return list(map(operator.add, terms, self.numbers.log_terms(value.number)))

    def evidence(self, name: str, value: Text) -> Iterable[tuple[str, Sequence[float]]]:
        value = self._respelled(value)
        if value.number is not None:
            return super().evidence(name, value)
        judge, bag = self._judge(value)
        return judge.evidence(name, bag)

    def chosen(self) -> str:
        strings = ("categorical" if self._repeats() else "text") + " (dates too)" * self.keeps_dates
        return f"{strings} and {self.numbers.chosen()}" if self._has_numbers() else strings

    def describe(self, c: int) -> dict[str, Any]:
        strings = (self.categories if self._repeats() else self.words).describe(c)
        return strings | {"numbers": self.numbers.describe(c)} if self._has_numbers() else strings

    def outline(self) -> list[Any]:
        """Edition 1 had no `keeps_dates`, and its checksums must stay."""
        return super().outline() if self.keeps_dates else super().outline()[:-1]

    def _has_numbers(self) -> bool:
        return bool(self.categories.known(_A_NUMBER))

    def _repeats(self) -> bool:
        seen = self.categories.vocabulary
        return bool(seen.of) and seen.total >= _REPEATS * len(seen.of)

    def _respelled(self, value: Text) -> Text:
        """The number 2 is scored as "2" where that was learned: JSON and CSV often disagree on a code's type."""
        if (
            value.number is not None
            and (spelled := as_category(value.number)) in self.categories.vocabulary.of
        ):
            return self.parse(spelled)
        return value

    def _judge(self, value: Text) -> tuple[Lifts, Bag]:
        """Which part speaks for a value, and in what form it takes it."""
        known = not self.categories.vocabulary.of.keys().isdisjoint(value.category)
        if value.number is not None or (known and self._repeats()):
            return self.categories, value.category
        return self.words, value.words
