"""Renames, merges and retires classes, in everything that names one."""

from contextlib import suppress
from typing import Any

import msgspec

from stream_nb.errors import InputError, SettingsError
from stream_nb.model.class_names import Change
from stream_nb.model.classes import as_label
from stream_nb.model.limits import MAX_CLASSES, MAX_NAME_CHANGES
from stream_nb.model.people import relabelling as people_relabelling
from stream_nb.model.settings import Settings
from stream_nb.model.state import ModelState

_NAMES_LISTED = 50


class Relabelled(msgspec.Struct, frozen=True):
    """What a relabel, a retirement or a revival did."""

    change: Change
    messages: int = 0
    """How many the old class had."""
    joined: int = 0
    """How many the new one had before. Above 0, this was a merge."""
    rules: int = 0
    stood_for: str | None = None
    """The class that the new name led to until now, if it was a former name."""


class Relabelling(ModelState):
    """The part of `Model` that changes its classes. What is refused raises InputError, and changes nothing."""

    def relabel(self, old: str, new: str) -> Relabelled:
        """Rename a class, or merge it into `new` if that exists. From now on a label `old` counts as `new`."""
        old, new = self._label_in_use(old), as_label(new)
        if old == new:
            raise InputError("the old name and the new one are the same", "bad-label")
        return self._change_name(Change(old, new))

    def retire(self, label: str) -> Relabelled:
        """Remove a class, with its messages and its rules. From now on that label is rejected."""
        label = self._label_in_use(label)
        if self.settings.labels == (label,):
            raise InputError(f"{label!r} is the only label that the model allows", "bad-label")
        return self._change_name(Change(label, None))

    def revive(self, label: str) -> Relabelled:
        """Let a name that was relabelled or retired be a class of its own again, from its next label."""
        self.check_takes_users()
        label = as_label(label)
        if label not in self.names.former:
            former = _listed(sorted(self.names.former))
            raise InputError(f"{label!r} was not relabelled or retired; these were: {former}", "bad-label")
        if len(self.settings.labels or ()) >= MAX_CLASSES:
            raise InputError(f"the model would allow more than {MAX_CLASSES:,} labels", "limit")
        return self._change_name(Change(None, label))

    def labels_in_use(self) -> set[str]:
        """The classes, and the labels that are only allowed, held, or given by a rule."""
        labels = {*self.classes, *(self.settings.labels or ())}
        if self.people:
            labels.update(self.people.labels.values(), (rule.label for rule in self.people.rules))
        return labels

    def check_options(self, **given: Any) -> None:
        """Refuse an option that contradicts the settings. `labels` may be what they were before a relabel."""
        allowed = self.settings.labels
        earlier = Settings.create(labels=given.get("labels")).labels
        if allowed and earlier and self.names.lead_from(earlier, allowed):
            given["labels"] = None
        self.settings.check_options(**given)

    def _label_in_use(self, label: str) -> str:
        self.check_takes_users()
        label = as_label(label)
        if label in self.names.former:
            now = self.names.current(label)
            fate = "is retired" if now is None else f"counts as {now!r}"
            raise InputError(f"{label!r} {fate} already", "bad-label")
        if label not in self.labels_in_use():
            known = _listed(sorted({*self.classes, *(self.settings.labels or ())}))
            raise InputError(f"the model has no class {label!r}; it has {known}", "bad-label")
        return label

    def _change_name(self, change: Change) -> Relabelled:
        if len(self.names.changes) >= MAX_NAME_CHANGES:
            raise InputError(f"the model has had {MAX_NAME_CHANGES:,} changes of its classes", "limit")
        old, new = change.old, change.new
        sizes: dict[str | None, int] = dict(zip(self.classes, self.evidence.classes.messages, strict=True))
        stood_for = None if new is None else self.names.former.get(new)
        self.names.note(change)
        self.version += 1
        if self.settings.labels:
            allowed = tuple(sorted(change.applied_to(self.settings.labels)))
            self.settings = self.evidence.settings = msgspec.structs.replace(self.settings, labels=allowed)
        rules = 0 if old is None else self._move(old, new)
        return Relabelled(change, sizes.get(old, 0), sizes.get(new, 0), rules, stood_for)

    def _move(self, old: str, new: str | None) -> int:
        """Returns the number of rules that named the class."""
        was_a_number = self.python_labels.pop(old, None) is not None
        if was_a_number and new is not None and new not in self.classes:
            self._note_python_label(new)
        if old in self.classes:
            if new is None:
                self.evidence.retire(old)
            else:
                self.evidence.relabel(old, new)
        counted = self.ledger.relabel(old, new)
        if self.people is None:
            return 0
        people_relabelling.relabel(self, self.people, old, new, set(counted))
        return self.people.rules.relabel(old, new)

    def _note_python_label(self, label: str) -> None:
        """A class that Python knew as the number 1, and that is renamed "2", is the number 2."""
        with suppress(msgspec.DecodeError, InputError):
            value = msgspec.json.decode(label, type=bool | int | float)
            if as_label(value) == label and value not in self.python_labels.values():
                self.python_labels[label] = value

    def _check_same_names(self, other: "Relabelling") -> None:
        """Before a merge of two models, which would bring a former name back as a class."""
        for one, two in ((self, other), (other, self)):
            if stale := sorted(one.names.former.keys() & two.labels_in_use()):
                raise SettingsError(
                    f"one model has relabelled or retired {_listed(stale)}, and the other has not;"
                    " do the same to both first"
                )


def _listed(labels: list[str]) -> str:
    rest = f" and {len(labels) - _NAMES_LISTED:,} more" if len(labels) > _NAMES_LISTED else ""
    return ", ".join(map(repr, labels[:_NAMES_LISTED])) + rest or "none"
