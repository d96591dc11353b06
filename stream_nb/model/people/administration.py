"""What the `user` and `rule` commands ask of a model."""

import math

import msgspec

from stream_nb.errors import InputError
from stream_nb.model.classes import as_label
from stream_nb.model.people import undo
from stream_nb.model.people.names import name_code, user_name
from stream_nb.model.people.reports import GivenLabel, Released, UserSummary, Withdrawal
from stream_nb.model.people.rules import Rule, rule_sender
from stream_nb.model.people.state import People
from stream_nb.model.state import ModelState

UNKNOWN_USER = "the model knows no user of that name"


class Administration(ModelState):
    """The part of `Model` that lists, undoes, releases and forgets users, and keeps the rules."""

    def undo(self, user: str, since: float) -> Withdrawal:
        """Take back the labels that a user has given since this time, and put back what they replaced."""
        people, name = self._people_with(user)
        known = people.users.get(name_code(name))
        if known is None:
            return Withdrawal(name, [], 0, 0, 0)
        self.version += 1
        return undo.undo(self, people, known, since)

    def release(self, user: str) -> Released:
        """Let a user's held labels into the shared model, as far as their features are known, and end a hold."""
        people, name = self._people_with(user)
        known = people.users.get(name_code(name))
        if known is None:
            return Released(name, [], 0, False)
        self.version += 1
        return undo.release(self, people, known)

    def forget(self, user: str) -> Withdrawal:
        """Undo all that can be undone of a user, and erase their name, their memory and their rules."""
        people, name = self._people_with(user)
        report = self.undo(name, -math.inf)
        rules = people.rules.of(name)
        for rule in rules:
            self.remove_rule(rule.sender, name)
        gone = people.users.pop(name_code(name), None)
        people.changed(name_code(name))
        return msgspec.structs.replace(report, remaining=gone.shared if gone else 0, rules=len(rules))

    def add_rule(self, sender: str, label: str, user: str | None = None) -> Rule:
        """Fix the label for an address, or for a domain with its subdomains. It replaces any such rule."""
        people = self._people_or_new()
        label = self.names.counted_as(as_label(label))
        rule = Rule(rule_sender(sender), label, None if user is None else user_name(user))
        allowed = self.settings.labels or self.classes
        if rule.label not in allowed and (self.settings.labels or len(allowed) > 1):
            raise InputError(f"the rule's label is not one of {', '.join(allowed)}", "bad-label")
        people.rules.add(rule)
        self._changed(people)
        return rule

    def remove_rule(self, sender: str, user: str | None = None) -> Rule:
        people = self._people_or_new()
        rule = people.rules.get(rule_sender(sender), None if user is None else user_name(user))
        if rule is None:
            raise InputError("there is no such rule")
        people.rules.remove(rule)
        self._changed(people)
        return rule

    def rules(self) -> list[Rule]:
        """The rules for all, then each user's."""
        return list(self._people_or_new().rules)

    def users(self) -> list[UserSummary]:
        """Everybody who has labels or rules, by name."""
        people = self._people_or_new()
        return [undo.summary(people, name) for name in people.names()]

    def user(self, user: str) -> tuple[UserSummary, list[GivenLabel]]:
        """A user, and those of their labels that can be undone, the latest first."""
        people, name = self._people_with(user)
        known = people.users.get(name_code(name))
        return undo.summary(people, name), undo.given_labels(self, people, known) if known else []

    def _people_with(self, user: str) -> tuple[People, str]:
        people, name = self._people_or_new(), user_name(user)
        if name_code(name) not in people.users and not people.rules.of(name):
            raise InputError(UNKNOWN_USER)
        return people, name
