"""Fits a source to the model that it is read for."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from stream_nb.classifier.examples import MAIL_FIELDS, Example
from stream_nb.errors import InputError, StreamNBError
from stream_nb.files.columns import listing
from stream_nb.files.parts import Known
from stream_nb.model.decision import Decision
from stream_nb.model.model import Model
from stream_nb.model.schema import IGNORE, OTHERS, TEXT, TIME_RULES, TOKEN_RULES
from stream_nb.model.time_features import finds_times, keeps_dates, time_behind

_TEXT_RULES = (IGNORE, "categorical", TEXT, *TIME_RULES)
_MAIL = "raw mail"  # What a message calls the mail likelihood, among the features' names.

log = logging.getLogger(__name__)


def known_features(model: Model, learning: bool) -> Known:
    """Which columns the model or its schema takes for text, and which for numbers."""
    known: Known = {}
    for name, likelihood in model.evidence.likelihoods.items():
        try:
            likelihood.parse("text")
            known[name] = str
        except InputError:
            known[name] = float
    known |= {whole: datetime for whole in map(time_behind, known) if whole and known.get(whole) is not float}
    for name, rule in model.settings.schema.items():
        known[name] = str if rule in (*_TEXT_RULES, *TOKEN_RULES) else float
    if model.settings.schema.get(OTHERS) not in _TEXT_RULES:
        known.pop(OTHERS, None)
    if not learning and OTHERS not in model.settings.schema:
        known[OTHERS] = str  # A column that the model will pass over can hold no bad cell.
    return known


def may_hold_times(model: Model, name: str) -> bool:
    """Whether the model looks for times in a feature without being told."""
    settings = model.settings
    if not finds_times(settings) or settings.rule(name) or keeps_dates(model.evidence.likelihoods.get(name)):
        return False
    return not (settings.reads_mail and name.lower() in MAIL_FIELDS)


def check_fit(batch: Sequence[tuple[str, Example | InputError]], model: Model) -> bool:
    """Refuse messages that share no feature with the model. False if the batch has nothing to judge by."""
    examples = [example for _, example in batch if isinstance(example, Example)]
    given = {name for example in examples for name in _feature_names(example, model)}
    if not given:
        return False
    present = given.union(*(example.features for example in examples))  # An empty column is no misfit.
    own = {*map(_column, model.evidence.likelihoods), *([_MAIL] if model.evidence.mail else [])}
    if own and not own & present:
        raise StreamNBError(
            f"the model has learned {listing(sorted(own))}, but {batch[0][0]} has {listing(sorted(given))}"
            + "; if it is a table, give --table" * (_MAIL in given)
        )
    if absent := own - present:
        log.warning(
            "%s: the model has features that the first messages lack: %s",
            batch[0][0],
            listing(sorted(absent)),
        )
    return True


def check_decision(decision: Decision, model: Model) -> None:
    """A cost or a band for a class that the model lacks does nothing. It may yet come, so this is no error."""
    for option, named in (("--unsure", decision.unsure), ("--cost", decision.cost)):
        if isinstance(named, Mapping) and (absent := sorted(named.keys() - set(model.classes))):
            log.warning(
                "%s has no effect for %s: the classes are %s", option, listing(absent), listing(model.classes)
            )


def check_classes(model: Model) -> None:
    """Labels are exact, as on the stage, where `a` and `A` may be two letters. More often they are a slip."""
    spellings: dict[str | float, list[str]] = {}
    for label in model.classes:
        key: str | float = label.casefold()
        with suppress(ValueError):
            key = float(label)
        spellings.setdefault(key, []).append(label)
    if alike := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
        log.warning("These are separate classes, though only their spelling differs: %s", listing(alike))


def _feature_names(example: Example, model: Model) -> list[str]:
    try:
        record = model.evidence.read(example.features)
    except InputError:
        return []
    return [*map(_column, record.values), *([] if record.mail is None else [_MAIL])]


def _column(feature: str) -> str:
    return time_behind(feature) or feature
