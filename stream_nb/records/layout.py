"""Where a producer puts the fields of its records, and which of its records and labels count as what."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from stream_nb.errors import SettingsError

WHOLE_RECORD = "."
_ALWAYS_READ = {"schema", "payload", "from", "html", "by", "digest", "mail", "user", "op", "source", "after"}


@dataclass(frozen=True)
class Skip:
    """Passes over the records whose field has one of these values or, if `unless` is set, none of them."""

    field: str
    values: tuple[str, ...]
    unless: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """
        >>> Skip.parse("type != CHARGEBACK, CLEARED")
        Skip(field='type', values=('CHARGEBACK', 'CLEARED'), unless=True)
        """
        found = re.fullmatch(r"([^!=]+)(!=|==?)(.*)", text)
        if not found:
            raise SettingsError(f"write a filter as FIELD=VALUE,... or FIELD!=VALUE,..., not as {text!r}")
        return cls(found[1].strip(), tuple(value.strip() for value in found[3].split(",")), found[2] == "!=")

    def applies_to(self, value: str | None) -> bool:
        """A missing or null field has the empty value."""
        return ((value or "") in self.values) != self.unless


@dataclass(frozen=True)
class Layout:
    """The names of the fields. A dot leads into a nested object."""

    id: str = "id"
    label: str = "label"
    features: str = "features"
    subject: str = "subject"
    text: tuple[str, ...] = ("text",)
    user: str | None = None
    """None reads `user` in the standard shapes, and no field in any other record."""
    changes: bool = False
    """Whether the records are Debezium's change events. The names are then those of the row's columns."""
    id_is_key: bool = False
    """Whether a row's id is its primary key. The column `id` then serves only for a record without a key."""
    skip: tuple[Skip, ...] = ()
    label_map: tuple[tuple[str, str], ...] = ()
    """What the producer writes for a label, and the class that it means. An empty class is no label."""

    def __post_init__(self) -> None:
        for path in self.paths():
            if not re.fullmatch(r'[^"\\\x00-\x1f]+', path):
                raise SettingsError(f"{path!r} cannot name a JSON field")

    def paths(self) -> list[str]:
        named = [self.id, self.label, self.features, self.subject, *self.text]
        named += [skip.field for skip in self.skip]
        return named if self.user is None else [*named, self.user]

    @cached_property
    def top_names(self) -> tuple[str, ...]:
        """The fields at a record's top level that are ever read."""
        return tuple(sorted(_ALWAYS_READ | _with_heads(self.paths())))

    @cached_property
    def top_mail_names(self) -> set[str]:
        """Those of them that can hold a part of a mail."""
        return _with_heads([self.subject, *self.text, "from", "html"])

    @cached_property
    def is_standard(self) -> bool:
        """Whether records have the standard shapes, wherever their users are."""
        return replace(self, user=None, skip=(), label_map=()) == STANDARD

    def of_changes(self, id_is_key: bool = False) -> "Layout":
        """For change events. A column can be named as it stands in the event, or by itself.

        >>> Layout(label="after.queue", features="after").of_changes() == Layout(
        ...     label="queue", features=".", changes=True
        ... )
        True
        """

        def column(path: str) -> str:
            return WHOLE_RECORD if path == "after" else path.removeprefix("after.")

        return replace(
            self,
            id=column(self.id),
            label=column(self.label),
            features=column(self.features),
            subject=column(self.subject),
            text=tuple(map(column, self.text)),
            user=self.user and column(self.user),
            skip=tuple(replace(skip, field=column(skip.field)) for skip in self.skip),
            changes=True,
            id_is_key=id_is_key,
        )

    def class_of(self, label: str | None) -> str | None:
        return (self._classes.get(label, label) or None) if label else label

    @cached_property
    def _classes(self) -> dict[str, str]:
        return dict(self.label_map)


def _with_heads(paths: list[str]) -> set[str]:
    return {*paths, *(path.partition(".")[0] for path in paths)}


STANDARD = Layout()
