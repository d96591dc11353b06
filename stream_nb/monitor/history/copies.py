"""Two cheap codes by which near copies are known, so that one campaign does not fill the review queue."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from stream_nb.mail.fields import fold_spelling
from stream_nb.mail.words import PADDING, hash_pairs, hash_words
from stream_nb.monitor.history.entries import Entry, signed
from stream_nb.monitor.history.terms import words_of

_SKETCHED_BYTES = 64_000
# Two texts get the same code about as often as their share of common word pairs, to this power.
_SMALLEST = 3
_FEWEST_PAIRS = 8
_NUMBER = re.compile(r"\d+")
_REPLY_WORDS = {"re", "fw", "fwd"}


def subject_code(entry: Entry) -> int | None:
    """Equal for subjects that differ only in their numbers, case, punctuation, `Re:` and `Fwd:`.

    A table's row has no sender, and its values stand in for a subject. Their numbers matter, so it has no code.
    """
    if not entry.sender:
        return None
    words = [word for word in words_of(_NUMBER.sub(" ", entry.subject)) if word not in _REPLY_WORDS]
    return _code(" ".join(words).encode()) if words else None


def body_sketch(body: bytes | Mapping[str, Any]) -> int | None:
    """Most often equal for bodies that share nearly all of their word pairs. None for a very short mail."""
    if not isinstance(body, bytes):
        text = body.get("text") or body.get("html")
        if not isinstance(text, str):
            return _code(repr(body).encode(errors="replace"))
        body = text[:_SKETCHED_BYTES].encode(errors="replace")
    hashes, _, _ = hash_words(b" " + fold_spelling(body[:_SKETCHED_BYTES]) + PADDING)
    pairs = np.unique(hash_pairs(hashes))
    return _code(pairs[:_SMALLEST].tobytes()) if len(pairs) >= _FEWEST_PAIRS else None


def _code(data: bytes) -> int:
    return signed(xxhash.xxh3_64_intdigest(data))
