"""Marks a verdict's evidence in the words of its message."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from stream_nb.mail.normalise import normalise

Marked = list[tuple[str, float]]
"""A text in pieces, each with its weight. That is 0 for most."""

# Words as the mail reader cuts them: `a.b@c` is one, and a zero-width character parts none.
_LETTERS = r"[\w$\xad\u200b-\u200d\u2060\ufeff]++"
_WORD = re.compile(rf"{_LETTERS}(?:[.@'\u2019-]{_LETTERS})*+")


def marked(text: str, weights: Mapping[str, float], *prefixes: str) -> Marked:
    """`weights` are by the names that evidence has, after any of `prefixes`. A pair's goes half to each word.

    >>> marked("Win cash now!", {"win": 2.0, "win cash": 1.0, "subject: now": 9.0})
    [('Win', 2.5), (' ', 0.0), ('cash', 0.5), (' now!', 0.0)]
    """
    if prefixes:
        weights = {
            name.removeprefix(prefix): weight
            for prefix in prefixes
            for name, weight in weights.items()
            if name.startswith(prefix)
        }
    words = list(_words(text)) if weights else []
    totals = [weights.get(name, 0.0) for _, _, name in words]
    for at, (first, second) in enumerate(pairwise(name for _, _, name in words)):
        half = weights.get(f"{first} {second}", 0.0) / 2
        totals[at] += half
        totals[at + 1] += half
    pieces, done = [], 0
    for (start, end, _), total in zip(words, totals, strict=True):
        if total:
            pieces += [(text[done:start], 0.0), (text[start:end], total)]
            done = end
    pieces.append((text[done:], 0.0))
    return [piece for piece in pieces if piece[0]]


def _words(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the name of each word. In a script without spaces, each character is one."""
    for word in _WORD.finditer(text):
        names = normalise(word[0]).lower().split()
        if len(names) == 1:
            yield word.start(), word.end(), names[0]
        else:
            yield from ((at, at + 1, character) for at, character in enumerate(word[0], word.start()))
