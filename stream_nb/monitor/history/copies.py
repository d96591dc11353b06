"""Two codes by which near copies are known, so that one campaign does not fill the review queue."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from stream_nb.classifier.examples import split_off_mail
from stream_nb.mail.fields import fold_spelling
from stream_nb.mail.parse import Mail, parse_mail
from stream_nb.mail.words import PADDING, hash_pairs, hash_words
from stream_nb.monitor.history.entries import Entry, signed
from stream_nb.monitor.history.terms import words_of

# Two texts get the same code about as often as their share of common word pairs, to this power.
_SMALLEST = 6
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


def body_sketch(content: bytes | Mapping[str, Any]) -> int | None:
    """Most often equal for texts that share nearly all of their word pairs. None for a very short mail.

    It goes by the text that a reader sees, since unrelated newsletters share most of their HTML.
    """
    if isinstance(content, bytes):
        mail: Mail | None = parse_mail(content)
    else:
        mail = split_off_mail(content)[1]
    if mail is None:
        return _code(repr(content).encode(errors="replace"))
    hashes, _, _ = hash_words(b" " + fold_spelling(mail.text.encode()) + PADDING)
    pairs = np.unique(hash_pairs(hashes))
    return _code(pairs[:_SMALLEST].tobytes()) if len(pairs) >= _FEWEST_PAIRS else None


def _code(data: bytes) -> int:
    return signed(xxhash.xxh3_64_intdigest(data))
