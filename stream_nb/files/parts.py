"""What every reader of files gives: messages, and in their place those that cannot be used."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError


class Unusable(NamedTuple):
    """Stands in for a message, so that nothing vanishes and no later message shifts."""

    origin: str
    error: InputError

    def __str__(self) -> str:
        return f"{self.origin}: {self.error}"


class Mark(Enum):
    """What a mail's store says about it. Each value follows a count of mails in a warning."""

    DELETED = "marked as deleted"
    PARTIAL = "whose attachments Apple Mail keeps apart"
    HAM = "that Gmail does not have in Spam"
    SPAM = "that Gmail has in Spam"
    TRASH = "that Gmail has in Trash"
    OWN = "that Gmail has in Sent, Drafts or Chat"
    UNKNOWN = "whose Gmail labels do not tell spam from ham (if they are not in English, export in English)"


class Marked(NamedTuple):
    message: Message
    mark: Mark


Item = Message | Unusable
Stored = Item | Marked
"""An item as its file has it. A source settles what becomes of the marked ones."""

Known = dict[str, type | None]
"""The features that a model has, each with the type of its values where that is settled. `*` is all others.

The type is `str`, `float`, or `datetime` for text that the model has read as times.
A table adds its new columns, so that the next table's names are matched to them.
"""


class Part(NamedTuple):
    """One path of a source."""

    path: str
    label: str | None
    size: Callable[[], int | None]
    """About how many messages it holds. None for a pipe, which can be read only once."""
    read: Callable[[Known, bool], Iterator[Stored]]
    """Takes the known features, and whether the files of a folder should be scrambled."""
    is_from_gmail: Callable[[], bool] = lambda: False
    """Whether it has Gmail's labels. False for a pipe."""
