"""Rules that fix the verdict for a sender or a domain, for one user or for all."""

import re
from collections.abc import Iterator

import msgspec
import xxhash

from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_RULES

_ALL = ""
"""In place of a user's name. No user has it."""
_MAX_LENGTH = 254
_PATTERN = re.compile(r'(?:[^\s"(),:;<>@\[\]\\*]+@)?[\w-]+(?:\.[\w-]+)*')


class Rule(msgspec.Struct, frozen=True):
    sender: str
    """An address, or a domain with its subdomains."""
    label: str
    user: str | None = None
    """None for a rule for all."""


def rule_sender(sender: object) -> str:
    """The one spelling of a rule's address or domain. Raises InputError for anything else.

    >>> rule_sender("News@Example.org"), rule_sender("@example.org")
    ('news@example.org', 'example.org')
    """
    text = sender.strip().removeprefix("@") if isinstance(sender, str) else ""
    if len(text) > _MAX_LENGTH or not text.isprintable() or not _PATTERN.fullmatch(text):
        raise InputError("a rule takes an address such as ann@example.org, or a domain such as example.org")
    return text.encode().lower().decode()  # Only ASCII letters are lowered, as in a mail's sender.


class Rules(msgspec.Struct, array_like=True):
    labels: dict[str, dict[str, str]] = {}
    """By user, then by address or domain."""
    count: int = 0
    checksum: int = 0

    def __iter__(self) -> Iterator[Rule]:
        """The rules for all, then each user's."""
        for user in sorted(self.labels):
            yield from self.of(user or None)

    def of(self, user: str | None) -> list[Rule]:
        own = self.labels.get(user or _ALL, {})
        return [Rule(sender, own[sender], user) for sender in sorted(own)]

    def get(self, sender: str, user: str | None) -> Rule | None:
        label = self.labels.get(user or _ALL, {}).get(sender)
        return None if label is None else Rule(sender, label, user)

    def matching(self, address: str, user: str | None) -> Iterator[Rule]:
        """The rules of this user, or those for all, that cover an address. The narrowest comes first."""
        own = self.labels.get(user or _ALL)
        if own is None:
            return
        if address in own:
            yield Rule(address, own[address], user)
        domain = address.rpartition("@")[2]
        while domain:
            if domain in own:
                yield Rule(domain, own[domain], user)
            domain = domain.partition(".")[2]

    def add(self, rule: Rule) -> None:
        """It replaces any rule for the same sender and user."""
        if old := self.get(rule.sender, rule.user):
            self.remove(old)
        elif self.count >= MAX_RULES:
            raise InputError(f"the model would have more than {MAX_RULES:,} rules", "limit")
        self.labels.setdefault(rule.user or _ALL, {})[rule.sender] = rule.label
        self._note(rule, 1)

    def remove(self, rule: Rule) -> None:
        owner = rule.user or _ALL
        del self.labels[owner][rule.sender]
        if not self.labels[owner]:
            del self.labels[owner]
        self._note(rule, -1)

    def relabel(self, old: str, new: str | None) -> int:
        """Give the rules of one label another, or with None remove them. Returns their number."""
        rules = [rule for rule in self if rule.label == old]
        for rule in rules:
            self.remove(rule)
            if new is not None:
                self.add(Rule(rule.sender, new, rule.user))
        return len(rules)

    def _note(self, rule: Rule, change: int) -> None:
        self.count += change
        self.checksum ^= xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(rule))
