"""Turns a date or a time into categories that come again: its hour, weekday, month and year.

The feature `created` gives `created:hour`, `created:weekday` and so on. Like `values.py`, the errors
continue the sentence "feature NAME ...", and never quote the value.
"""

from datetime import date, datetime, time, timedelta

from stream_nb.errors import InputError
from stream_nb.model.feature_warnings import warn_once
from stream_nb.model.likelihoods.auto_text import AutoText
from stream_nb.model.likelihoods.choice import AnyLikelihood
from stream_nb.model.schema import DATE_ORDERS, EPOCH_UNITS, IGNORE
from stream_nb.model.settings import Settings
from stream_nb.model.time_dialects import has_unknown_month
from stream_nb.model.times import MONTHS, WEEKDAYS, Moment, Order, Spelling, may_be_time, spelling_of
from stream_nb.model.values import NO_VALUE, as_number, is_number

Parts = dict[str, str | int]

_FINE_PARTS = ("date", "seconds")
"""They are often noise, so only the presets that test a feature's evidence get them."""
_PARTS = ("hour", "weekday", "month", "year", *_FINE_PARTS)
_EPOCH = datetime(1970, 1, 1)
_SOON_AFTER_EPOCH = 5_000_000
"""Seconds. A time of this century ends up below it, if it is read in too fine a unit."""


def finds_times(settings: Settings) -> bool:
    """Whether a feature without a rule is searched for times. The other presets copy libraries that do not."""
    return settings.edition >= 2 and settings.traits.adaptive_likelihoods


def keeps_dates(likelihood: AnyLikelihood | None) -> bool:
    return isinstance(likelihood, AutoText) and likelihood.keeps_dates


def part_name(name: str, part: str) -> str:
    return f"{name}:{part}"


def wants_part(settings: Settings, name: str, part: str) -> bool:
    if part in _FINE_PARTS and not settings.traits.adaptive_likelihoods:
        return False
    return settings.schema.get(part_name(name, part)) != IGNORE


def time_behind(name: str) -> str | None:
    """The feature of which this one is a part.

    >>> time_behind("created:hour"), time_behind("hour")
    ('created', None)
    """
    whole, _, part = name.rpartition(":")
    return whole if whole and part in _PARTS else None


def found_parts(name: str, text: str) -> Parts | None:
    """The parts of a text that can be nothing but a time, and None for any other.

    >>> found_parts("at", "12/29/2026 2:05 PM")
    {'hour': '14', 'weekday': 'Tue', 'month': 'Dec', 'year': '2026'}
    """
    if spelling := certain_spelling(text):
        return _spelled_parts(name, spelling, None)
    if has_unknown_month(text):
        warn_once(name, "seems to have dates that cannot be read, so they are text; write them as 2026-12-29")
    return None


def declared_parts(name: str, value: object, rule: str) -> Parts:
    """The parts of a value that the schema calls a time."""
    if isinstance(value, str) and value.strip().lower() in NO_VALUE:
        return {}
    if rule in EPOCH_UNITS:
        if (
            isinstance(value, str)
            and value.isascii()
            and value.removeprefix("-").replace(".", "", 1).isdigit()
        ):
            value = float(value)  # JSON often quotes a 64-bit number.
        if is_number(value):
            return _parts(_since_epoch(name, as_number(value), rule))
    if is_number(value) and as_number(value).is_integer():
        value = str(int(as_number(value)))  # as in 20261229
    spelling = spelling_of(value) if isinstance(value, str) else None
    if spelling is None:
        hint = "for a count since 1970, say time-seconds, time-milliseconds or the like in the schema"
        is_count = is_number(value) or (isinstance(value, str) and value.isdigit())
        raise InputError(
            f"is no date or time in a known spelling; {hint if is_count else 'write it as ISO 8601'}"
        )
    return _spelled_parts(name, spelling, DATE_ORDERS.get(rule))


def certain_spelling(text: str) -> Spelling | None:
    spelling = spelling_of(text) if may_be_time(text) else None
    return spelling if spelling and spelling.is_certain else None


def _spelled_parts(name: str, spelling: Spelling, order: Order | None) -> Parts:
    if spelling.has_unknown_zone:
        warn_once(name, "names a time zone that is unknown or ambiguous, so its hour is taken as written")
    if (moment := spelling.moment(order)) is not None:
        return _parts(moment)
    if order is not None:
        raise InputError(f"is a date that does not have the {order} first, as the schema says")
    warn_once(
        name,
        "has dates that read two ways, with the day or the month first, so their weekday and month are left out; "
        'say "time-day-first" or "time-month-first" for it in the schema, or write them as 2026-12-29',
    )
    one, other = map(_parts, spelling.readings.values())
    return {part: one[part] for part in ("hour", "year") if part in one and one[part] == other[part]}


def _since_epoch(name: str, count: float, rule: str) -> Moment:
    seconds = count * 86_400 if rule == "time-days" else count // EPOCH_UNITS[rule]
    try:
        moment = _EPOCH + timedelta(seconds=seconds // 1)
    except OverflowError:
        raise InputError(f"is beyond the year 9999 as {rule}; the schema may name the wrong unit") from None
    if count > 1e8 and seconds < _SOON_AFTER_EPOCH:
        warn_once(name, f"has times early in 1970 as {rule}; the schema may name the wrong unit")
    return moment.date() if rule == "time-days" else moment


def _parts(moment: Moment) -> Parts:
    parts: Parts = {}
    if isinstance(moment, datetime | time):
        parts["hour"] = f"{moment.hour:02}"
    if isinstance(moment, date):
        parts["weekday"] = WEEKDAYS[moment.weekday()]
        parts["month"] = MONTHS[moment.month - 1]
        parts["year"] = str(moment.year)
    if type(moment) is date:  # The day itself may tell, as a holiday or an outage does.
        parts["date"] = moment.isoformat()
    if isinstance(moment, time) and moment.hour == 0:  # 00:03:25 may be a duration, whose hour says nothing.
        parts["seconds"] = 60 * moment.minute + moment.second
    return parts
