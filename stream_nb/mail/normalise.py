"""Text outside ASCII, brought to a form in which the same word always has the same bytes."""

import re
from functools import lru_cache
from unicodedata import ucd_3_2_0 as unicode  # Frozen, so that every Python gives the same tokens.

_FOREIGN = re.compile(r"([^\0-\x7f][^\0-\x7f]*)")  # Found three times as fast as with a `+`.
# A run is taken in pieces, since ordering combining marks takes quadratic time.
_PIECE = re.compile(r".{1,64}", re.S)
ZERO_WIDTH = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]+"
)
# Scripts without spaces, and Korean: each character is a word, so that word pairs are bigrams.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af\U00020000-\U0003ffff]")
_PUNCTUATION = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2010": "-"}
# Cyrillic, Greek and Armenian letters that pass for Latin ones.
_LOOK_ALIKES = str.maketrans(
    "\u0430\u0441\u0501\u0435\u04bb\u0456\u0458\u043e\u0440\u051b\u0455\u051d\u0445\u0443\u043a\u04cf"
    "\u0410\u0412\u0421\u0415\u041d\u0406\u0408\u041a\u041c\u041e\u0420\u0405\u0422\u0425\u0423"
    "\u03b1\u03b9\u03ba\u03bd\u03bf\u03c1\u03c5\u0585\u057d\u0578\u0261"
    "\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u03a5\u0396",
    "acdehijopqswxykl" "ABCEHIJKMOPSTXY" "aikvopuoung" "ABEHIKMNOPTXYZ",
)  # fmt: skip


def normalise(text: str) -> str:
    r"""Undo what disguises a word: zero-width characters, styled letters, look-alikes among Latin letters.

    >>> normalise("fr\u200bee v\u0456agra \uff43\uff41\uff53\uff48 CAF\xc9")
    'free viagra cash CAFé'
    """
    if text.isascii() or (text := text.replace("\xa0", " ")).isascii():
        return text
    pieces = _FOREIGN.split(text)
    mostly_latin = 2 * sum(map(len, pieces[::2])) > len(text)
    for at in range(1, len(pieces), 2):
        before = pieces[at - 1][-1:]
        among_latin = before.isalpha() or pieces[at + 1][:1].isalpha()
        fold = _fold_short if len(pieces[at]) < 16 else _fold
        pieces[at] = fold(before + pieces[at], among_latin, mostly_latin)
        pieces[at - 1] = pieces[at - 1][:-1]
    return "".join(pieces)


def _fold(run: str, among_latin: bool, mostly_latin: bool) -> str:
    """One run of characters outside ASCII, after the character before it, which an accent may belong to."""
    run = "".join(unicode.normalize("NFKC", piece) for piece in _PIECE.findall(ZERO_WIDTH.sub("", run)))
    latin = run.translate(_LOOK_ALIKES)
    return "".join(map(_character, latin if among_latin or (mostly_latin and latin.isascii()) else run))


_fold_short = lru_cache(maxsize=4096)(_fold)


@lru_cache(maxsize=1 << 14)
def _character(character: str) -> str:
    if character.isascii():
        return character
    category = unicode.category(character)
    if category[0] in "LMN" and not _UNSPACED.match(character):
        return character.lower()
    if category[0] == "Z" or category == "Cc":
        return " "
    return _PUNCTUATION.get(character, f" {character} ")
