"""The names that classes had before, so that a late label or verdict still means what it meant."""

from collections.abc import Collection, Iterable

import msgspec

from stream_nb.errors import InputError


class Change(msgspec.Struct, frozen=True, array_like=True):
    """A rename or a merge. Without `new` it is a retirement, and without `old` a name that came back."""

    old: str | None
    new: str | None

    def applied_to(self, labels: Iterable[str]) -> set[str]:
        """A set of allowed labels after this change."""
        return {label for label in (*labels, self.new) if label is not None and label != self.old}


class ClassNames(msgspec.Struct, array_like=True):
    """
    >>> names = ClassNames()
    >>> for change in Change("bills", "billing"), Change("billing", "finance"), Change("fax", None):
    ...     names.note(change)
    >>> names.current("bills"), names.current("fax"), names.current("sales")
    ('finance', None, 'sales')
    """

    former: dict[str, str | None] = {}
    """What each counts as, or None if it is retired. None leads to another former name, unless that is retired."""
    changes: list[Change] = []
    """The oldest first. They tell what a name meant at the time of a verdict, even if it was given out again."""

    def __bool__(self) -> bool:
        return bool(self.former or self.changes)

    def current(self, label: str) -> str | None:
        """What a label counts as. None if its class is retired."""
        name = self.former.get(label, label)
        return None if name in self.former else name

    def counted_as(self, label: str) -> str:
        """As `current`, but a retired class is an InputError."""
        name = self.current(label)
        if name is None:
            retired = self.former[label] or label
            which = f"the class {label!r}" if retired == label else f"{label!r} stands for {retired!r}, which"
            raise InputError(f"{which} is retired; `stream-nb model revive` allows it again", "bad-label")
        return name

    def followed(self, label: str, since: int) -> str | None:
        """The present name of the class that had this name when there were `since` changes."""
        name: str | None = label
        for change in self.changes[since:]:
            if change == Change(None, label):
                name = label
            elif name is not None and change.old == name:
                name = change.new
        return name

    def note(self, change: Change) -> None:
        if change.new is not None:
            self.former.pop(change.new, None)
        if change.old is not None:
            if change.new is not None:
                self.former |= {name: change.new for name, now in self.former.items() if now == change.old}
            self.former[change.old] = change.new
        self.changes.append(change)

    def inherit(self, other: "ClassNames", in_use: Collection[str]) -> None:
        """Take over another model's former names, but for those that mean something here."""
        taken = {*in_use, *self.former, *self.former.values()}
        for name, now in other.former.items():
            if name not in taken:
                self.former[name] = now and (self.former.get(now) or now)

    def lead_from(self, labels: Collection[str], allowed: Collection[str]) -> bool:
        """Whether the changes of names explain how the allowed labels came from these earlier ones."""
        if set(map(self.current, labels)) - {None} == set(allowed):
            return True
        then = set(allowed)
        # A name may have been given out again, so go back through the changes. A merge hides whether its
        # new name was allowed before, so the earlier labels are asked.
        for change in reversed(self.changes):
            if change.new is not None and change.new not in labels:
                then.discard(change.new)
            if change.old is not None:
                then.add(change.old)
            if then == set(labels):
                return True
        return False
