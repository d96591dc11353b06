"""Rewrites a date from another language, or from a database, in a form that `times.py` reads.

As there, what a text means is frozen with the edition.
"""

import re

_MONTH_NAMES = {  # German, French, Spanish, Portuguese, Italian and Dutch, where they differ from English
    "jan": "januar jänner jän janvier janv enero ene janeiro gennaio gen januari",
    "feb": "februar février fevrier févr fevr fév febrero fevereiro fev febbraio februari",
    "mar": "märz maerz mär mrz mars marzo março marco maart mrt",
    "apr": "avril avr abril abr aprile",
    "may": "mai mayo maio maggio mag mei",
    "jun": "juni juin junio junho giugno giu",
    "jul": "juli juillet juil julio julho luglio lug",
    "aug": "août aout agosto ago augustus",
    "sep": "septembre septiembre setiembre setembro set settembre",
    "oct": "oktober okt octobre octubre outubro out ottobre ott",
    "nov": "novembre noviembre novembro",
    "dec": "dezember dez décembre decembre déc diciembre dic dezembro dicembre",
}
_IN_ENGLISH = {name: month for month, names in _MONTH_NAMES.items() for name in names.split()}

DAY_WORD_YEAR = r"""(?P<day>[0-9]{1,2}+) (?: (?:\.|er|º)?+ [-/\s] | \. ) (?:de\s)?+
    (?P<word>[^\W\d_]{3,}+) \.?+ [-/\s] (?:de\s)?+ (?P<year> [0-9]{4} | (?<=[-/]) [0-9]{2} ) \b"""
"""A short year does not follow a space, since "5 out 10" is no day in October."""
_DAY_WORD_YEAR = re.compile(f"^{DAY_WORD_YEAR}", re.VERBOSE)
_EAST_ASIAN = re.compile(r"^([0-9]{4}) ?[年년] ?([0-9]{1,2}) ?[月월] ?([0-9]{1,2}) ?[日일] ?")
_EAST_ASIAN_CLOCK = re.compile(r"([0-9]{1,2})[時时시] ?([0-9]{2})[分분](?: ?[0-9]{2}[秒초])?$")
_AT = re.compile(r"(?<=[0-9]),? (?:um|à|a las?|às|alle(?: ore)?|om) (?=[0-9])")
_DOTTED_CLOCK = re.compile(r"(?<=[0-9])[- ]([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})(?![0-9])")  # Oracle and Db2


def without_dialect(text: str) -> str:
    """The text is in lower case, with single spaces.

    >>> list(map(without_dialect, ["29 de diciembre de 2026", "2026年12月29日", "2026-12-29-14.05.00.000000"]))
    ['29 dec 2026', '2026/12/29', '2026-12-29 14:05:00.000000']
    """
    text = _AT.sub(" ", _DAY_WORD_YEAR.sub(_in_english, text))
    text = _EAST_ASIAN.sub(r"\1/\2/\3 ", text).rstrip()
    text = _EAST_ASIAN_CLOCK.sub(r"\1:\2", text)
    return _DOTTED_CLOCK.sub(r" \1:\2:\3", text)


def has_unknown_month(text: str) -> bool:
    """Whether a text that was not read as a date has the shape of one.

    >>> has_unknown_month("29 grudnia 2026"), has_unknown_month("12 Station Road")
    (True, False)
    """
    found = _DAY_WORD_YEAR.fullmatch(text.strip())
    return found is not None and int(found["day"]) <= 31 and 1900 <= int(found["year"]) < 2100


def _in_english(found: re.Match[str]) -> str:
    return f"{found['day']} {_IN_ENGLISH.get(found['word'], found['word'])} {found['year']}"
