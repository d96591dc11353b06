"""An option is one field of a dataclass. Its flag, its variables, its key and its keyword follow from its name."""

import dataclasses
import keyword
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stream_nb.config.kinds import COLLECTIONS, Kind


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    default: Any
    """As a user would write it."""
    placeholder: str
    repeatable: bool
    required: bool

    def read(self, value: Any) -> Any:
        """The typed value, which for a repeatable option is a tuple."""
        if not self.repeatable:
            return self.kind.read(value)
        if isinstance(value, Mapping):
            value = list(value.items())
        items = value if isinstance(value, COLLECTIONS) else [value]
        return tuple(self.kind.read(item) for item in items)


def option(
    kind: Kind,
    help: str,
    *,
    default: Any = None,
    placeholder: str | None = None,
    repeatable: bool = False,
    required: bool = False,
) -> Any:
    """Declares a field as an option. Without a default it is None, or empty if it is repeatable."""
    declared = Option(kind, help, default, placeholder or kind.placeholder, repeatable, required)
    metadata = {"option": declared}
    if required:
        return dataclasses.field(metadata=metadata)
    unset = () if repeatable else None
    return dataclasses.field(default=unset if default is None else declared.read(default), metadata=metadata)


def options_of(group: type[Any]) -> dict[str, Option]:
    """A dataclass's options by field name: its own, then those that it inherits."""
    declared = {field.name: field.metadata["option"] for field in dataclasses.fields(group)}
    names = [name for owner in group.__mro__[:-1] for name in owner.__annotations__]
    return {name: declared[name] for name in names}


def key_of(name: str) -> str:
    """The one spelling of an option's name: its flag without the leading dashes.

    A name that is a keyword of Python ends in an underscore, which the key leaves out.
    """
    key = name.strip().lower().replace("_", "-")
    bare = key.removesuffix("-")
    return bare if keyword.iskeyword(bare) else key
