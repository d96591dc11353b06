"""The entries of the learn topic. The model and the quality figures are a pure function of this log."""

from collections.abc import Iterable

import msgspec

from stream_nb.metrics.quality import Served, Tally
from stream_nb.model.people.likeness import SenderCode
from stream_nb.model.settings import Settings
from stream_nb.records.inputs import By
from stream_nb.records.wire import Location, Outgoing
from stream_nb.stage.events import StoredMessage
from stream_nb.stage.packing import Entry, Format, uses_later_fields


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Says where a snapshot's chunks are, and what they must add up to."""

    id: str
    time: float
    offset: int | None
    """Where the learn log goes on after it. None for a model that was imported, which is no restore point."""
    version: int
    checksum: str
    first_chunk: int
    last_chunk: int
    sha256: str


class Begin(Entry, tag=1):
    """Fixes what all workers must agree on. Only the first Begin or Resume of a log counts."""

    stage: str
    settings: Settings
    partitions: int
    """How many partitions of the events topic are used; adding more must not move an id."""


class LoggedLesson(Entry, tag=2):
    """A lesson as the log holds it: a label, its message's features, and the prediction that was served."""

    id: str
    digest: str
    label: str | None
    by: By
    source: Location
    features: bytes
    served: Served | None
    user: str | None = None
    sender: SenderCode | None = None
    lasting_digest: str | None = None
    replaces: bytes | None = None
    """The features that the message had until now. A database row keeps its identity when it is edited."""
    frozen: bool = False
    """Whether the label only scores the prediction, and leaves the model as it is."""
    naming: int = 0
    """As in `StoredMessage`."""

    later_fields = 6

    @classmethod
    def of(
        cls, message: StoredMessage, label: str | None, by: By, source: Location, user: str | None
    ) -> "LoggedLesson":
        """Only a user's memory needs the sender, so the log does not keep it for other labels."""
        lesson = cls(message.id, message.digest, label, by, source, message.features, message.served_to(user))
        lesson.user, lesson.sender = user, None if user is None else message.sender
        lesson.lasting_digest, lesson.naming = message.lasting_digest, message.naming
        return lesson


class Counted(Entry, tag=3):
    """What one transaction published, so that the stage's totals are exact."""

    tally: Tally


class Mark(Entry, tag=4):
    """The leader will snapshot the state at this point; every worker notes its checksum here."""

    id: str


class Saved(Entry, tag=5):
    """The snapshot of a mark was written and read back."""

    manifest: Manifest


class Switch(Entry, tag=6):
    """From here on the model is the one in this snapshot."""

    manifest: Manifest


class Upgrade(Entry, tag=7):
    """From here on the model follows the rules of this edition."""

    edition: int


class Resume(Entry, tag=8):
    """Opens a log that replaces a deleted one. The stage goes on from the whole state in this snapshot."""

    manifest: Manifest


class Heartbeat(Entry, tag=9):
    """Brings the broker's clock to an idle log, so that the model's clock moves in small steps."""


class Undo(Entry, tag=10):
    """Takes out a user's labels from this time on, by the broker's clock."""

    user: str
    since: float


class Forget(Entry, tag=11):
    user: str


class SetRule(Entry, tag=12):
    """A label of None removes the rule, and a user of None stands for all."""

    sender: str
    label: str | None
    user: str | None


class Release(Entry, tag=13):
    """Lets a user's held labels into the shared model, and ends a hold on the user."""

    user: str


class Relabel(Entry, tag=14):
    """Renames a class, or merges it into another."""

    old: str
    new: str


class Retire(Entry, tag=15):
    label: str


class Revive(Entry, tag=16):
    """Lets a former name be a class of its own again."""

    label: str


Order = Undo | Forget | SetRule | Release | Relabel | Retire | Revive
"""An administrator's change to the users, the rules or the classes."""

_Format1 = Begin | LoggedLesson | Counted | Mark | Saved | Switch
LogEntry = _Format1 | Upgrade | Resume | Heartbeat | Order


def _format_needed(entry: LogEntry) -> int:
    """Workers that know only format 1 pass over what they cannot read in it, and stop only at format 2."""
    if isinstance(entry, Begin) and entry.settings.edition > 1:
        return 2
    return 1 if isinstance(entry, _Format1) and not uses_later_fields(entry) else 2


LEARN: Format[LogEntry] = Format({1: _Format1, 2: LogEntry}, _format_needed)
MANIFESTS: Format[Manifest] = Format({1: Manifest})


def to_log(topic: str, entries: Iterable[LogEntry]) -> list[Outgoing]:
    return [Outgoing(topic, value, partition=0) for value in LEARN.pack(entries)]
