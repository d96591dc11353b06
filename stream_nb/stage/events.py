"""The entries of the events topic, where messages and labels with the same id meet in one partition."""

from collections import defaultdict
from collections.abc import Iterable

import xxhash

from stream_nb.classifier.message import bare_id
from stream_nb.metrics.quality import Served
from stream_nb.model.people.likeness import SenderCode
from stream_nb.records.inputs import By
from stream_nb.records.wire import Location, Outgoing
from stream_nb.stage.packing import MAX_ENTRIES, Entry, Format, uses_later_fields

_FEEDBACK_PER_RECORD = 32  # each pulls a message's features into one transaction


class StoredMessage(Entry, tag=1):
    """A message, with all that is needed to learn it later."""

    id: str
    digest: str
    features: bytes
    served: Served | None
    sender: SenderCode | None = None
    users: tuple[str, ...] = ()
    personal: dict[str, Served] | None = None
    """What was served to those of several users whose verdict was not the shared one."""
    lasting_digest: str | None = None
    """Set for a mail that was judged before its delivery, or that came with its label and may have been."""
    row_label: str | None = None
    """For a database row: what its label column held at its latest change."""
    naming: int = 0
    """How many changes of its classes' names the model had had when the verdict was served."""

    later_fields = 6

    def served_to(self, user: str | None) -> Served | None:
        """None if the message was for other users."""
        if user is None or not self.users:
            return self.served
        if user not in self.users:
            return None
        return (self.personal or {}).get(user, self.served)


class Feedback(Entry, tag=2):
    """A label from the labels topic. `message` is set if it came with the whole mail."""

    id: str
    digest: str | None
    label: str | None
    by: By
    source: Location
    message: StoredMessage | None = None
    user: str | None = None

    later_fields = 1


class Waiting(Entry, tag=3):
    """Notes that the feedback at `position` found no message, so that a replay need not decide again."""

    position: int
    time: int
    feedback: Feedback


class Settled(Entry, tag=4):
    """Notes that the feedback at `position` waits no longer."""

    position: int


class Tick(Entry, tag=5):
    """Brings the broker's clock to an idle partition."""


class RowChange(Entry, tag=6):
    """A change event. `after` is None if the row was deleted, or if the event holds none of its features."""

    id: str
    label: str | None
    source: Location
    after: StoredMessage | None
    partial: bool
    """Whether `after` lacks some of the row's values."""
    before: StoredMessage | None
    """The row as it was, if the event holds that and it had another label."""
    withdraws: bool
    """Whether the row may have had a label that is gone now, even if the window knows of none."""
    in_snapshot: bool


class RowKept(Entry, tag=7):
    """Notes what the window kept for the change at `position`, where that was not the change's own `after`."""

    position: int
    time: int
    message: StoredMessage


_Format1 = StoredMessage | Feedback | Waiting | Settled | Tick
Event = _Format1 | RowChange | RowKept


def _format_needed(event: Event) -> int:
    return 1 if isinstance(event, _Format1) and not uses_later_fields(event) else 2


EVENTS: Format[Event] = Format({1: _Format1, 2: Event}, _format_needed)


def id_hash(id: str) -> int:
    """63 bits of an id. It places events in partitions and indexes the store, so it can never change."""
    return xxhash.xxh3_64_intdigest(bare_id(id).encode()) >> 1


def to_partition(topic: str, partition: int, events: list[Event]) -> list[Outgoing]:
    pulls_features = any(isinstance(event, Feedback | RowChange) for event in events)
    most = _FEEDBACK_PER_RECORD if pulls_features else MAX_ENTRIES
    return [Outgoing(topic, value, partition=partition) for value in EVENTS.pack(events, most)]


def by_id(
    topic: str, partitions: int, events: Iterable[StoredMessage | Feedback | RowChange]
) -> list[Outgoing]:
    groups: defaultdict[int, list[Event]] = defaultdict(list)
    for event in events:
        groups[id_hash(event.id) % partitions].append(event)
    return [record for partition, group in groups.items() for record in to_partition(topic, partition, group)]
