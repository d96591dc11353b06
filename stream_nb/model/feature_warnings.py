"""Warns of a feature that is read, but perhaps not as it was meant."""

import logging
from functools import lru_cache

log = logging.getLogger(__name__)


@lru_cache(maxsize=1000)
def warn_once(name: str, trouble: str) -> None:
    """`trouble` continues the sentence "The feature NAME ...", and never quotes a value."""
    log.warning("The feature %r %s", name, trouble)
