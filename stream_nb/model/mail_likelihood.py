"""What the model needs of a likelihood for mail, and the one place that chooses it."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

from stream_nb.model.hashed.journalled import JournalledLikelihood
from stream_nb.model.hashed.likelihood import HashedLikelihood
from stream_nb.model.hashed.tokens import HashedTokens
from stream_nb.model.settings import Settings


class MailLikelihood(Protocol):
    """A class is given by its position `c`. Equal calls must give equal bits on every machine."""

    def __init__(self, settings: Settings) -> None:
        """Start without any classes."""

    def add_class(self) -> None: ...

    def remove_class(self, c: int) -> None: ...

    def pour_class(self, c: int, into: int) -> None:
        """Give a class's mails to another, where they can then be reverted. `remove_class` must follow."""

    def review(self) -> None:
        """Is called once classes have been merged or retired."""

    def log_terms(self, mails: Sequence[HashedTokens]) -> list[list[float]]:
        """Log odds by mail and class."""

    def update(self, mail: HashedTokens, c: int) -> int:
        """Count a mail. Returns the weight that it got, in at most 64 bits, for the ledger to keep."""

    def revert(self, mail: HashedTokens, c: int, mail_weight: int | None) -> None:
        """Take a mail out. `mail_weight` is what `update` returned, or None if it was not kept."""

    def needs_mail(self, mail: HashedTokens, c: int, mail_weight: int) -> bool:
        """False if the mail left no trace, so that `revert` would do the same with an empty one."""

    def advance(self, time: float) -> None:
        """Fade the counts up to this time. Only a model with a half-life calls it."""

    def merge(self, other: Self, positions: list[int]) -> None:
        """Add the other's class i to class `positions[i]`. The other's mails can then be reverted here."""

    def explain(self, mail: HashedTokens, c: int, rival: int) -> list[tuple[int, float]]:
        """Each token's part in the log odds of class c against its rival."""

    def checksum(self) -> bytes: ...

    def describe(self) -> dict[str, Any]: ...

    def dump(self) -> Iterator[bytes]:
        """Its pieces of the model file."""

    @classmethod
    def load(cls, settings: Settings, classes: int, pieces: Iterator[bytes]) -> Self:
        """The inverse of `dump`. Raises ValueError on anything else."""


def choose_mail_likelihood(settings: Settings) -> type[MailLikelihood]:
    return HashedLikelihood if settings.edition == 1 else JournalledLikelihood


def upgrade_mail_likelihood(old: MailLikelihood, settings: Settings) -> MailLikelihood:
    """The same counts under the edition of these settings. The old likelihood must not be used again."""
    assert isinstance(old, HashedLikelihood)
    return JournalledLikelihood.taking_over(old, settings)
