"""Which texts of a mail give tokens, and in which field. This is frozen with the feature version."""

import re
import string
from functools import lru_cache
from typing import NamedTuple

import xxhash

from stream_nb.mail.normalise import normalise
from stream_nb.mail.parse import Mail
from stream_nb.model.hashed.tokens import ROW_BITS, Field

NO_PAIRS = 0

# In bytes. Longer stretches gained nothing, and every token costs time and storage.
_OPENING_WORDS = 250
_OPENING_GRAMS = 200
_SHAPES = 800
_HEADER_GRAMS = 80

# Dates say only when a mail came. The rest is written by other filters, this one, or the mail store.
_LEFT_OUT = re.compile(
    r".*(date|time)$|from |(x-)?status$|x-(keywords|uid|imap|mozilla-|gmail-labels|stream-nb)"
    r"|x-(.*spam|bogosity|crm114|forefront|ms-exchange-organization-scl)"
)
_FIELDS = {
    "subject": Field.SUBJECT,
    "received": Field.RECEIVED,
    **dict.fromkeys(["from", "sender", "reply-to", "return-path"], Field.SENDER),
}
_SPELLED = {"from", "subject", "message-id"}

_SAME_DIGITS = bytes.maketrans(
    (string.digits + string.ascii_uppercase).encode(), ("0" * 10 + string.ascii_lowercase).encode()
)
_CLASSES = bytes.maketrans(
    (string.digits + string.ascii_letters).encode() + bytes(range(128, 256)),
    b"0" * 10 + b"a" * 26 + b"A" * 26 + b"a" * 128,
)
# `Win $500!` has the shapes `Aaa` and `$000!`. With its top bit set, any character counts as a letter.
_SHAPE = bytes(
    32 if byte.isspace() else ord(byte) | 128
    for byte in (bytes([code]).translate(_CLASSES) for code in range(256))
)


class Source(NamedTuple):
    """Where a text comes from. A token's id is its hash XOR the key, which holds a field and a salt."""

    key: int
    pair_key: int
    label: str  # What `explain` puts before the word.


Segment = tuple[Source, bytes]


def _source(field: Field, label: str = "", pairs: Field | None = None) -> Source:
    def key(field: Field, kind: str) -> int:
        salt = xxhash.xxh3_64_intdigest(f"{field.value} {kind} {label}".encode())
        return field << ROW_BITS | salt >> (64 - ROW_BITS) | 1

    return Source(key(field, "words"), NO_PAIRS if pairs is None else key(pairs, "pairs"), label)


_BODY = _source(Field.WORDS, pairs=Field.PAIRS)
_OPENING = _source(Field.OPENING)
_SPELLING = _source(Field.SPELLING)
_MARKUP = _source(Field.MARKUP, "markup: ")
_SIZE = _source(Field.SIZE, "size: ")
SHAPES = _source(Field.SHAPES, "shape: ")


@lru_cache(maxsize=2048)
def _header_sources(name: str) -> tuple[Source | None, Source | None, bool]:
    """The sources of a header's words and of its spelling, and whether its values end in a date."""
    name = name.encode("ascii", "replace").decode().lower().rstrip()
    if _LEFT_OUT.match(name):
        return None, None, False
    field = _FIELDS.get(name, Field.HEADERS)
    label = f"{name[:64]}: "
    words = _source(field, label, None if field is Field.HEADERS else field)
    spelling = _source(Field.HEADER_SPELLING)._replace(label=label) if name in _SPELLED else None
    return words, spelling, name.endswith("received")


def segments(mail: Mail) -> tuple[list[Segment], list[Segment]]:
    """The texts to cut into words, and those to cut into runs of four bytes."""
    worded: list[Segment] = []
    spelled: list[Segment] = []
    subject = b""
    for name, values in mail.headers.items():
        source, spelling, dated = _header_sources(name)
        if source:
            value = " ".join([each.partition(";")[0] for each in values] if dated else values)
            text = (value if value.isascii() else normalise(value)).encode()
            worded.append((source, text))
            if spelling:
                spelled.append((spelling, text[:_HEADER_GRAMS]))
                if source.key >> ROW_BITS == Field.SUBJECT:
                    subject = text
    body = normalise(mail.text).encode().strip()
    opening = b" ".join((subject + b" " + body[: 4 * _OPENING_WORDS]).split(None, _OPENING_WORDS // 4))
    worded += [
        (_BODY, body),
        (_OPENING, opening[:_OPENING_WORDS]),
        (SHAPES, body[:_SHAPES].translate(_SHAPE)),
        (_MARKUP, normalise(mail.markup).encode()),
        (_SIZE, b"text-under-%d markup-under-%d" % (_round_up(len(body)), _round_up(len(mail.markup)))),
    ]
    spelled.append((_SPELLING, opening[:_OPENING_GRAMS]))
    return worded, spelled


def fold_spelling(text: bytes) -> bytes:
    """In lower case and with all digits alike, so that one price or phone number stands for the others."""
    return text.translate(_SAME_DIGITS)


def _round_up(size: int) -> int:
    return 1 << size.bit_length()
