"""Figures as short text. One that is not known is a dash."""

import time

from stream_nb.monitor.alerts import Alert
from stream_nb.monitor.board import View
from stream_nb.text import printable

UNKNOWN = "-"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def number(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{digits}f}"


def clock(when: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(when))


def counts(of: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {printable(name)}" for name, count in of.items()) or "none"


def as_of(view: View) -> str:
    """Says so if the totals are old."""
    return f"as of {clock(view.quality.time)}" if view.quality_is_old and view.quality.time else ""


def alert_lines(alert: Alert) -> list[str]:
    """The alert, and then each of its commands."""
    when = clock(alert.time)
    if not alert.event:
        when = f"since {when}" if alert.ended is None else f"{when} to {clock(alert.ended)}"
    return [printable(each) for each in [f"{when} {alert.alert}: {alert.message}", *alert.commands]]


def line(view: View) -> str:
    """The stage in one line, for a log."""
    quality, load = view.quality, view.load
    figures = (
        f"{clock(view.now)} predictions {quality.predictions:,}, {number(load.rate)}/s, lag {number(load.lag)},"
        f" labelled {percent(quality.labelled_share)}, errors {percent(quality.recent.error_rate)} recently"
        f" and {percent(quality.error_rate)} overall, dead letters {sum(quality.dead_letters.values()):,}"
    )
    lasting = dict.fromkeys(f"warning: {alert.alert}" for alert in view.notices if alert.ended is None)
    return " | ".join(map(printable, filter(None, [figures, as_of(view), *view.problems, *lasting])))
