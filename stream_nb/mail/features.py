"""Mail to token ids."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import xxhash

from stream_nb.mail.normalise import normalise
from stream_nb.mail.parse import Mail, parse_mail
from stream_nb.mail.words import PADDING, find_words, hash_words, mix
from typing import Any, Mapping

Features = Mapping[str, Any]
from stream_nb.model.hashed.tokens import ID_BITS, ROW_BITS, HashedTokens

_SKIP = re.compile(r"x-spam|x-stream|.*date$")
_SENDER = {"from", "sender", "reply-to", "return-path"}


@lru_cache(maxsize=4096)
def _header(name: str) -> int:
    name = name.lower()
    if _SKIP.match(name):
        return -1
    field = 0 if name == "subject" else 1 if name in _SENDER else 2 if name == "received" else 3
    return xxhash.xxh3_64_intdigest(name.encode()) >> 8 << 4 | field


def mail_features(raw: bytes | str) -> Features:
    """The features of one raw mail."""
    return extract([parse_mail(raw if isinstance(raw, bytes) else raw.encode("utf-8", "replace"))])[0]


def extract(mails: Sequence[Mail]) -> list[Features]:
    """The features of each mail."""
    features: list[Features] = []
    for at in range(0, len(mails), 16):
        chunk = mails[at : at + 16]
        keys = np.unique(_keys(chunk)[0])
        bounds = keys.searchsorted(np.arange(len(chunk) + 1) << ID_BITS).tolist()
        keys &= (1 << ID_BITS) - 1
        for mail, start, end in zip(chunk, bounds, bounds[1:], strict=False):
            features.append({"mail": HashedTokens(keys[start:end], partial(token_names, mail))})
    return features


def token_names(mail: Mail) -> dict[int, str]:
    """Readable words by token id."""
    keys, words = _keys([mail])
    words = [word.decode(errors="replace") for word in words()]
    return dict(zip(keys.tolist(), words + [f"{a} {b}" for a, b in zip(words, words[1:])], strict=True))


def _keys(mails):
    texts, salts, owners = [], [], []
    for owner, mail in enumerate(mails):
        parts = [(_header(name), value) for name, value in mail.headers.items()]
        for salt, value in [*parts, (4, mail.text), (6, mail.markup)]:
            if salt >= 0:
                value = re.sub(";[^\n]*", "", value) if salt & 15 == 2 else value
                texts.append(normalise(value).encode() + b" \xff ")
                salts.append(salt)
                owners.append(owner)
    text = b"".join([PADDING, *texts, PADDING]).lower()
    starts, ends = find_words(text)
    segment = np.cumsum([len(piece) for piece in texts]).searchsorted(starts - 8, "right")
    salt = np.array(salts, np.uint64)[segment]
    hashes = mix(hash_words(text, starts, ends) + salt)
    top = (np.array(owners, np.uint64)[segment] << 4 | salt & 15) << ROW_BITS
    pairs = mix(hashes[:-1] * np.uint64(31) + hashes[1:]) >> 64 - ROW_BITS
    pair_top = top[1:] + ((salt[1:] == 4).astype(np.uint64) << ROW_BITS)
    keys = np.concatenate([top | hashes >> 64 - ROW_BITS, pair_top | pairs]).astype(np.uint32)
    return keys, lambda: [text[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
