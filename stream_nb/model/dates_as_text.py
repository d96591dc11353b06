"""Edition 1 counted a date as text. A feature that has such counts goes on so after an upgrade or a merge.

The ledger does not tell when a message was learned. So a correction can take out what was put in only if a
feature is read in one way for as long as the model has it.
"""

import logging
from collections.abc import Iterable

from stream_nb.errors import SettingsError
from stream_nb.model.evidence import Evidence
from stream_nb.model.likelihoods.auto_text import AutoText
from stream_nb.model.time_features import certain_spelling, finds_times, keeps_dates, time_behind

log = logging.getLogger(__name__)


def dates_as_text(evidence: Evidence) -> set[str]:
    """The features that have counted a date as text, though no schema said so."""
    if finds_times(evidence.settings):
        return {name for name, likelihood in evidence.likelihoods.items() if keeps_dates(likelihood)}
    return {
        name
        for name, likelihood in evidence.likelihoods.items()
        if isinstance(likelihood, AutoText) and not evidence.settings.rule(name) and _has_dates(likelihood)
    }


def keep_dates_as_text(evidence: Evidence, names: Iterable[str]) -> None:
    for name in sorted(names):
        likelihood = evidence.likelihoods[name]
        if isinstance(likelihood, AutoText) and not likelihood.keeps_dates:
            likelihood.keeps_dates = True
            log.warning(
                "The feature %r goes on reading dates as text; only a new model learns their hour and weekday",
                name,
            )


def dates_in_merge(own: Evidence, other: Evidence) -> set[str]:
    """The features to keep as text after a merge. Raises if a date is text to one model and a time to the other."""
    as_times = _dates_as_times(own) | _dates_as_times(other)
    as_text = dates_as_text(own) | dates_as_text(other) if own.settings.edition > 1 else set()
    if clash := as_times & as_text if own.settings.edition > 1 else as_times:
        raise SettingsError(
            f"the dates of {min(clash)!r} are times to one model, and text to the other, which began at edition 1"
        )
    return as_text


def _dates_as_times(evidence: Evidence) -> set[str]:
    return (
        set(filter(None, map(time_behind, evidence.likelihoods))) if finds_times(evidence.settings) else set()
    )


def _has_dates(likelihood: AutoText) -> bool:
    """A full vocabulary has passed over values, which may have been dates."""
    values = likelihood.categories.vocabulary.of
    return len(values) >= likelihood.categories.capacity or any(map(certain_spelling, values))
