"""Mail to token ids, many mails at a time."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np

from stream_nb.mail.fields import NO_PAIRS, SHAPES, Segment, fold_spelling, segments
from stream_nb.mail.parse import Mail, parse_mail
from stream_nb.mail.words import GRAM, PADDING, Hashes, Positions, hash_grams, hash_pairs, hash_words
from stream_nb.model.features import Features
from stream_nb.model.hashed.tokens import ID_BITS, ROW_BITS, HashedTokens, Ids

# A key is a token's id under the number of its mail, so that one sort serves a whole chunk of mails.
_CHUNK_MAILS = 24  # At most 63 fit in a key. This many keep the arrays in the processor's cache.
_CHUNK_CHARS = 60_000
_NO_TOKEN = np.uint32(0xFFFFFFFF)  # The key of a pair or run that straddles two texts. It sorts last.
_TO_ROW = np.uint32(32 - ROW_BITS)
_MAIL_STARTS = (np.arange(_CHUNK_MAILS + 1) << ID_BITS).astype(np.uint32)
_NAME_CHARS = 60


def mail_features(raw: bytes | str) -> Features:
    r"""The features of one raw mail, for `NaiveBayes(preset="mail")`.

    >>> "subject: zebra" in mail_features("Subject: Zebra\n\nHello")["mail"].names().values()
    True
    """
    return extract([parse_mail(raw.encode("utf-8", "replace") if isinstance(raw, str) else raw)])[0]


def extract(mails: Sequence[Mail]) -> list[Features]:
    """The features of each mail. They do not depend on the other mails."""
    return [
        {"mail": HashedTokens(ids, partial(token_names, mail))}
        for chunk in _chunks(mails)
        for mail, ids in zip(chunk, _ids(chunk), strict=True)
    ]


def token_names(mail: Mail) -> dict[int, str]:
    """Readable words by token id. A run of four bytes is named for the word it falls in."""
    worded, spelled = segments(mail)
    names: dict[int, str] = {}
    for source, text in spelled:
        _, starts, ends = hash_words(b" " + text + PADDING)
        words, firsts = _spell(b" " + text.lower(), starts, ends) or [""], starts.tolist()[1:]
        for at, key in enumerate(_gram_keys([[(source, text)]]).tolist()):
            names.setdefault(key, source.label + words[bisect(firsts, at + GRAM // 2 + 1)] or "punctuation")
    for source, text in worded:
        word_keys, pair_keys, starts, ends = _word_keys([[(source, text)]])
        words = _spell(
            b" " + (bytes(byte & 127 for byte in text) if source is SHAPES else text.lower()), starts, ends
        )
        names.update(zip(word_keys.tolist(), [source.label + word for word in words], strict=True))
        pairs = [f"{source.label}{first} {second}" for first, second in pairwise(words)]
        names.update(zip(pair_keys.tolist(), pairs, strict=False))
    names.pop(int(_NO_TOKEN), None)
    return names


def _spell(text: bytes, starts: Positions, ends: Positions) -> list[str]:
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    return [text[start:end].decode(errors="ignore")[:_NAME_CHARS] for start, end in spans]


def _chunks(mails: Sequence[Mail]) -> Iterator[Sequence[Mail]]:
    start = chars = 0
    for end, mail in enumerate(mails, 1):
        chars += len(mail.text)
        if end - start == _CHUNK_MAILS or chars > _CHUNK_CHARS or end == len(mails):
            yield mails[start:end]
            start, chars = end, 0


def _ids(mails: Sequence[Mail]) -> list[Ids]:
    worded, spelled = zip(*map(segments, mails), strict=True)
    keys = np.concatenate([*_word_keys(worded)[:2], _gram_keys(spelled)], dtype=np.uint32)
    keys.sort()
    first = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    keys = keys.take(first.nonzero()[0])
    bounds = keys.searchsorted(_MAIL_STARTS[: len(mails) + 1]).tolist()
    keys &= np.uint32((1 << ID_BITS) - 1)
    return [keys[start:end].copy() for start, end in pairwise(bounds)]


def _word_keys(mails: Sequence[list[Segment]]) -> tuple[Hashes, Hashes, Positions, Positions]:
    """The keys of every word and of every pair, and where the words stand."""
    sources, texts = zip(*chain.from_iterable(mails), strict=True)
    hashes, starts, ends = hash_words(b" ".join([b"", *texts, PADDING]))
    text_starts = np.fromiter(accumulate([len(text) + 1 for text in texts], initial=0), np.intp)
    bounds = starts.searchsorted(text_starts, "right")
    counts = bounds[1:] - bounds[:-1]
    owners = _owners(mails)
    word_keys = (np.array([source.key for source in sources], np.uint32) | owners).repeat(counts)
    word_keys ^= hashes >> _TO_ROW
    salts = np.array([source.pair_key for source in sources], np.uint32)
    pair_keys = (salts | owners).repeat(counts)
    pair_keys[:-1] ^= hash_pairs(hashes) >> _TO_ROW
    pair_keys[bounds[1:][counts > 0] - 1] = _NO_TOKEN
    return word_keys, pair_keys[(salts != NO_PAIRS).repeat(counts)], starts, ends


def _gram_keys(mails: Sequence[list[Segment]]) -> Hashes:
    """The key of the run of bytes at each position. A text is read with a space at either end."""
    sources, texts = zip(*chain.from_iterable(mails), strict=True)
    sizes = np.array([len(text) + 2 for text in texts])
    keys: Hashes = (np.array([source.key for source in sources], np.uint32) | _owners(mails)).repeat(sizes)
    keys ^= hash_grams(fold_spelling(b" " + b"  ".join(texts) + b" " * GRAM)) >> _TO_ROW
    keys.put(sizes.cumsum()[:, None] - np.arange(1, GRAM), _NO_TOKEN, mode="clip")
    return keys


def _owners(mails: Sequence[list[Segment]]) -> Hashes:
    return _MAIL_STARTS[: len(mails)].repeat([len(mail) for mail in mails])
