"""Reads dates and times as people and programs spell them.

What a text means here decides a model's state, so it is frozen with the edition. That is why no library
reads it: theirs change between versions, and fill gaps from the locale, the local zone or today's date.
"""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal

from stream_nb.model.time_dialects import DAY_WORD_YEAR, without_dialect

Moment = datetime | date | time
"""Always without a zone: a time that came with an offset is in UTC, and any other is as it was written."""
Order = Literal["day", "month"]
"""What comes first in a date such as 01/02/2026."""

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_LONGEST = 80
_LIKELY_YEARS = range(1800, 2200)
"""Beyond these a date is an id, or a stand-in such as 9999-12-31, which says more as a category."""
_FIRST_SHORT_YEAR = 69  # As in POSIX: 69 is 1969, and 68 is 2068.
_ZONES = {
    **dict.fromkeys(("z", "ut", "utc", "gmt", "wet"), 0),
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,  # RFC 2822
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "jst": 9,
}
"""Hours ahead of UTC. Most other names, such as IST, stand for several zones."""

_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,?\s)?"
_MONTH = r"""(?P<name> jan(?:uary)? | feb(?:ruary)? | mar(?:ch)? | apr(?:il)? | may | june? | july? | aug(?:ust)?
    | sep(?:t|tember)? | oct(?:ober)? | nov(?:ember)? | dec(?:ember)? ) \.?"""
_DAY = r"(?P<day>\d\d?) (?:st|nd|rd|th|\.)?"
_PLACE = r"""(?P<place> (?: africa | america | antarctica | arctic | asia | atlantic | australia | europe | indian
    | pacific | etc | us | canada ) (?: /[-+\w]+ )+ )"""
_ZONE = rf"""(?: \s? (?:utc|gmt)? (?P<sign>[-+]) (?P<hours>[01]?\d) (?: :? (?P<minutes>[0-5]\d) (?::\d\d)? )?
                (?: \s[a-z]{{3,4}} | \s\([^()]+\) | \[[^\[\]]+\] )?
              | \s? (?P<zone> z | ut | [a-z]{{2,3}}t | utc | msk ) | [\s\[] {_PLACE} \]? )?"""
_CLOCK = rf"""(?P<hour>\d\d?) : (?P<minute>\d\d) (?: : (?P<second>\d\d) (?:[.,]\d+)? )?
    (?: \s? (?P<half>[ap]) \.?m\.? )? {_ZONE}"""
_THEN_CLOCK = rf"(?: (?: t | : | ,?\s (?:at\s)? ) {_CLOCK} )?"
_SPELLINGS = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        rf"{_WEEKDAY} (?P<year>\d{{4}}) (?P<mark>[-/.]) (?P<month>\d\d?) (?P=mark) (?P<day>\d\d?) {_THEN_CLOCK}",
        rf"""{_WEEKDAY} (?P<first>\d\d?) (?P<mark>[-/.]) (?P<other>\d\d?) (?P=mark) (?P<year>\d{{4}}|\d\d)
            {_THEN_CLOCK}""",
        rf"{_WEEKDAY} {_DAY} [-/\s]? {_MONTH} (?: ,?[-/\s] | (?=\d{{4}}) ) (?P<year>\d{{4}}|\d\d) {_THEN_CLOCK}",
        rf"{_WEEKDAY} {_MONTH} [-/\s] {_DAY} ,?[-/\s] (?P<year>\d{{4}}) {_THEN_CLOCK}",
        rf"{_WEEKDAY} {_MONTH} \s {_DAY} \s {_CLOCK} \s (?P<year>\d{{4}})",  # as `date` prints it
        rf"""(?P<year>\d{{4}}) (?P<month>\d\d) (?P<day>\d\d)
            (?: (?P<t>t)? (?P<hour>\d\d) (?P<minute>\d\d) (?P<second>\d\d)? {_ZONE} )?""",
        _CLOCK,
    )
]

_NAMES = "|".join((*MONTHS, *WEEKDAYS))
may_be_time = re.compile(  # Words before the first digit can only be a weekday and a month.
    rf"""(?= [^0-9]{{0,25}}+ [0-9] ) \s*+
        (?: [0-9]{{4}} (?: [-/.] [0-9]{{1,2}}+ [-/.] [0-9] | [0-9]{{4}} [Tt] | \s?+ [年년] )
          | [0-9]{{1,2}}+ (?: [-/.] [0-9]{{1,2}}+ [-/.] [0-9][0-9] (?!\.) | : [0-9][0-9] )
          | (?i: (?: [0-9]{{1,2}}+ (?:st|nd|rd|th|\.)?+ [-/\s]*+ )?+ (?:{_NAMES}) [a-z]*+ [-/.,\s]*+ [0-9a-z]
                | {DAY_WORD_YEAR} ) )""",
    re.VERBOSE,
).match
"""A quick look at the start of a text, which spares nearly all others the search for a spelling."""


class Spelling:
    """A text that has the form of a date, a time of day or both.

    >>> spelling_of("Tue, 29 Dec 2026 15:05:00 +0100").moment()
    datetime.datetime(2026, 12, 29, 14, 5)
    >>> either = spelling_of("01/02/2026")
    >>> either.moment(), either.moment("day")
    (None, datetime.date(2026, 2, 1))
    >>> spelling_of("1.2.26").is_certain, spelling_of("3/4")
    (False, None)
    """

    def __init__(self, fields: dict[str, str]) -> None:
        """Raises ValueError or OverflowError if there is no such day or time."""
        self._fields = fields
        self.readings: dict[Order | None, Moment] = {}
        """What it can mean. The key is None unless day and month are two numbers before the year."""
        clock = _clock(fields) if "hour" in fields else None
        if "year" not in fields:
            assert clock is not None
            self.readings[None] = (datetime(2000, 1, 2) + clock).time()
        for order, day in _days(fields).items():
            self.readings[order] = day if clock is None else datetime.combine(day, time()) + clock
        if not self.readings:
            raise ValueError("no such day")

    @property
    def is_certain(self) -> bool:
        """False for a form that versions, codes and ratios have too: 1.2.2026, 20-11-26, 20261229, 16:10."""
        fields = self._fields
        if "year" not in fields:
            return "half" in fields or (len(fields["hour"]) == 2 and "second" in fields)
        if _year(fields) not in _LIKELY_YEARS:
            return False
        if "name" in fields or "t" in fields:
            return True
        if "mark" not in fields:
            return False
        if "hour" in fields or fields["mark"] == "/":
            return True
        digits = sum(len(fields.get(name, "")) for name in ("year", "month", "day", "first", "other"))
        return digits == 8 and ("first" in fields or fields["mark"] == "-")

    @property
    def has_unknown_zone(self) -> bool:
        """Such a time is read as if it named no zone. A place is not looked up, since machines differ in its rules."""
        return "place" in self._fields or self._fields.get("zone", "z") not in _ZONES

    def moment(self, order: Order | None = None) -> Moment | None:
        """None if it is not in this order or, without one, if it reads two ways. With dots the day is first."""
        if None in self.readings:
            return self.readings[None]
        if order is not None:
            return self.readings.get(order)
        first, *others = self.readings.values()
        return first if others in ([], [first]) or self._fields["mark"] == "." else None


def spelling_of(text: str) -> Spelling | None:
    return _spelling_of(text) if len(text) <= _LONGEST else None


@lru_cache(maxsize=1024)  # A text is read several times: for a table's column, a prediction and a lesson.
def _spelling_of(text: str) -> Spelling | None:
    text = without_dialect(" ".join(text.lower().split()))
    for pattern in _SPELLINGS if text.isascii() else ():
        if found := pattern.fullmatch(text):
            try:
                return Spelling({name: part for name, part in found.groupdict().items() if part})
            except (ValueError, OverflowError):
                return None
    return None


def _days(fields: dict[str, str]) -> dict[Order | None, date]:
    if "year" not in fields:
        return {}
    year = _year(fields)
    if "first" not in fields:
        month = MONTHS.index(fields["name"][:3].title()) + 1 if "name" in fields else int(fields["month"])
        return {None: date(year, month, int(fields["day"]))}
    first, other = int(fields["first"]), int(fields["other"])
    days: dict[Order | None, date] = {}
    if other <= 12:
        days["day"] = date(year, other, first)
    if first <= 12:
        days["month"] = date(year, first, other)
    return days


def _year(fields: dict[str, str]) -> int:
    year = int(fields["year"])
    if len(fields["year"]) == 4:
        return year
    return year + (1900 if year >= _FIRST_SHORT_YEAR else 2000)


def _clock(fields: dict[str, str]) -> timedelta:
    """The time since midnight, less the zone's offset."""
    hour, minute, second = int(fields["hour"]), int(fields["minute"]), int(fields.get("second", 0))
    if hour > (12 if "half" in fields else 23) or minute > 59 or second > 60:
        raise ValueError("no such time")
    if "half" in fields:
        hour = hour % 12 + (12 if fields["half"] == "p" else 0)
    if "sign" in fields:
        ahead = 60 * int(fields["hours"]) + int(fields.get("minutes", 0))
        minute -= ahead if fields["sign"] == "+" else -ahead
    hour -= _ZONES.get(fields.get("zone", "z"), 0)
    return timedelta(hours=hour, minutes=minute, seconds=min(second, 59))  # 60 is a leap second
