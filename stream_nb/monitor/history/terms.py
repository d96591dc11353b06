"""The terms by which a prediction is found, and the full-text query that finds it.

A term is a letter for its field, followed by a word or by a hash. It holds only letters and digits, so
nothing that a sender or a searcher writes can be taken for query syntax. One table of terms serves every
field, which lets SQLite combine any filters without reading a row.
"""

import re
import unicodedata
from itertools import pairwise

import xxhash

from stream_nb.classifier.message import bare_id
from stream_nb.errors import InputError
from stream_nb.mail.normalise import normalise
from stream_nb.model.people.names import name_code, user_name
from stream_nb.monitor.history.entries import Entry

SUBJECT, SENDER, ADDRESS, USER, ID, VERDICT, MESSAGE = "sfauivm"
UNSURE = "x"
NOTHING = "0"
"""A term that no prediction has."""

_ASCII_WORD = re.compile(r"[a-z0-9]+")
# The vowel signs of India's scripts are no letters to `re`, but they are part of a word.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0971-\u0df3])+")
# Latin, Greek and Cyrillic accents, and the optional vowel marks of Hebrew and Arabic.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]")
# Unicode does not take these apart into a letter and an accent.
_PLAIN_LETTERS = str.maketrans("\u0142\u00f8\u0111\u0131", "lodi")
_ADDRESS = re.compile(r"(?<![\w.+=%'-])([\w.+=%'-]*+)@([\w-]++(?:\.[\w-]++)*+)")
_DOMAIN = re.compile(r"[\w-]+(\.[\w-]+)+")


def words_of(text: str) -> list[str]:
    """In lower case, without accents, and without what disguises a word.

    >>> words_of("Re: CAFÉ-bar, fr\u200bee!")
    ['re', 'cafe', 'bar', 'free']

    Scripts without spaces give each character, and each pair of them.

    >>> words_of("申请退款")
    ['申', '请', '退', '款', '申请', '请退', '退款']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", normalise(text).casefold()))
    words = _WORD.findall(unicodedata.normalize("NFC", plain).translate(_PLAIN_LETTERS))
    pairs = [a + b for a, b in pairwise(words) if len(a + b) == 2 and not (a.isascii() or b.isascii())]
    return words + pairs


def terms_of(entry: Entry) -> str:
    terms = [SUBJECT + word for word in words_of(entry.subject)]
    if entry.sender:
        terms += [SENDER + word for word in words_of(entry.sender)]
        terms += [_hashed(ADDRESS, name) for name in _addresses_and_domains(entry.sender)]
    terms += [user_term(name_code(user)) for user in entry.users]
    terms += [id_term(entry.id), message_term(entry.message)]
    if entry.label is not None:
        terms.append(verdict_term(entry.label))
    if entry.unsure:
        terms.append(UNSURE)
    return " ".join(terms)


def user_term(code: int) -> str:
    return f"{USER}{code:x}"


def message_term(code: int) -> str:
    return f"{MESSAGE}{code:x}"


def id_term(id: str) -> str:
    return _hashed(ID, bare_id(id))


def verdict_term(label: str) -> str:
    return _hashed(VERDICT, label.casefold())


def matching_sender(text: str) -> str:
    """An address is matched whole, a domain with its subdomains, and anything else by its words."""
    text = text.strip().lower()
    if address := _ADDRESS.search(text):
        return _hashed(ADDRESS, address[0].removeprefix("@"))
    if _DOMAIN.fullmatch(text):  # It may also be the part before an @, such as ann.lee.
        return _hashed(ADDRESS, text)
    return _all_words(SENDER, text)


def matching_user(name: str) -> str:
    try:
        return user_term(name_code(user_name(name)))
    except InputError:
        return NOTHING


def matching_anywhere(word: str) -> str:
    queries = [_all_words(SUBJECT, word), matching_sender(word), matching_user(word), id_term(word)]
    if _DOMAIN.fullmatch(word):  # A sender's name may look like a domain, and not be that of its address.
        queries.append(_all_words(SENDER, word))
    return any_of(queries)


def any_of(queries: list[str]) -> str:
    return f"({' OR '.join(queries)})"


def all_of(queries: list[str]) -> str:
    return f"({' AND '.join(dict.fromkeys(queries))})"


def _all_words(field: str, text: str) -> str:
    return all_of([field + word for word in words_of(text)] or [NOTHING])


def _addresses_and_domains(sender: str) -> set[str]:
    names = set()
    for local, domain in _ADDRESS.findall(sender.lower()):
        names.add(f"{local}@{domain}")
        if "." in local:
            names.add(local)
        names.add(domain)
        while "." in (domain := domain.partition(".")[2]):
            names.add(domain)
    return names


def _hashed(field: str, text: str) -> str:
    return field + xxhash.xxh3_64_hexdigest(text.encode(errors="replace"))
