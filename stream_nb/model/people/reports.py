"""What the model tells about its users. Times are in Unix seconds."""

import msgspec


class Withdrawal(msgspec.Struct, frozen=True):
    """What an undo or a forget did."""

    user: str
    labels: list[tuple[int, str | None]]
    """For each message, the code of the user's ledger row and the label that it has again, or None."""
    shared: int
    """On how many of those messages the shared model changed."""
    remaining: int
    """At most this many labels could not be taken out of the shared model, because they were too old."""
    memories: int
    rules: int = 0


class Released(msgspec.Struct, frozen=True):
    """What a release did."""

    user: str
    labels: list[tuple[int, str]]
    """For each held label that the shared model took, the code of the user's ledger row and the label."""
    remaining: int
    """How many stay held: their features are gone, the administrator has said otherwise, or a limit is reached."""
    ended_hold: bool
    """Whether the user had been held altogether."""


class UserSummary(msgspec.Struct, frozen=True):
    user: str
    shared: int
    """The user's labels that the shared model counts."""
    held: int
    """Those that it did not take."""
    memories: int
    rules: int
    first: float | None
    last: float | None
    """The times of the first and the latest label. None for a user who only has rules."""
    held_since: float | None
    held_until: float | None
    """The start of the latest burst, and when it ends without more labels. That may be in the past."""
    undoable: int
    """How many of the latest labels can be undone."""

    def is_held(self, now: float) -> bool:
        """Whether the user is held altogether."""
        return self.held_until is not None and now < self.held_until


class GivenLabel(msgspec.Struct, frozen=True):
    time: float
    key: int
    """The code of the user's ledger row."""
    label: str | None
    """None for a withdrawal."""
    by_person: bool
    shared: bool
    remembered: bool
    releasable: bool = False
    """Whether it is held, and a release would let it into the shared model."""
