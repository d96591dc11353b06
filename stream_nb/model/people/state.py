"""All that a model keeps about its users, with its limits, its checksum and its pieces of the model file."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import xxhash

from stream_nb.errors import InputError
from stream_nb.model.aliases import Aliases
from stream_nb.model.ledger import Ledger, label_code
from stream_nb.model.limits import JOURNAL_BYTES, MAX_MEMORIES, MAX_MEMORIES_IN_ALL, MAX_USERS
from stream_nb.model.people.burst import Burst
from stream_nb.model.people.journal import Journal, fair_share
from stream_nb.model.people.likeness import Likeness, SenderCode
from stream_nb.model.people.memory import Memory, same_sender
from stream_nb.model.people.names import name_code
from stream_nb.model.people.rules import Rules
from stream_nb.model.record import Record
from stream_nb.model.sender import Sender

_KEEPS_OUT = "spam"
"""Any other label lets a mail in, so it is not fixed for a mail whose sender may be forged."""
_AFTER_TRIM = 0.9  # The part of its room that is filled after a trim, so that trims are rare.


class Ruling(NamedTuple):
    """A verdict that does not come from the shared model."""

    label: str
    decided_by: Literal["user", "rule"]
    reason: str


class User(msgspec.Struct, array_like=True, gc=False):
    name: str
    first: float
    last: float
    shared: int = 0
    held: int = 0
    burst: Burst = msgspec.field(default_factory=Burst)
    memory: Memory = msgspec.field(default_factory=Memory)
    journal: Journal = msgspec.field(default_factory=Journal)


class _Tally(NamedTuple):
    """One user's part in the checksum and in the sizes that are limited."""

    checksum: int = 0
    memories: int = 0
    journal_bytes: int = 0


class _Header(msgspec.Struct, array_like=True):
    users: int
    changes: int
    labels: list[str]
    rules: Rules
    waiting: Memory
    weighted: bool = False


class People:
    def __init__(self, ledger_size: int) -> None:
        self.users: dict[int, User] = {}
        """By `name_code`. Whoever changes one calls `changed`."""
        self.rules = Rules()
        self.aside = Ledger(ledger_size)
        """The labels that are given but not counted, under the keys that they would have in the ledger."""
        self.chain = Aliases(Ledger(ledger_size))
        """Leads from a message's key to the key of its latest user's row, and from there to the one before."""
        self.waiting = Memory()
        """The latest held labels of all users, which wait for another user to say the same."""
        self.labels: dict[int, str] = {}
        """By `label_code`. A label that is not counted need not be a class of the model."""
        self.changes = 0
        self._tallies: dict[int, _Tally] = {}
        self._total = _Tally()

    def admit(self, user: int) -> None:
        if user not in self.users and len(self.users) >= MAX_USERS:
            raise InputError(f"the model would have more than {MAX_USERS:,} users", "limit")

    def names(self) -> list[str]:
        return sorted({user.name for user in self.users.values()} | (self.rules.labels.keys() - {""}))

    def code_of(self, label: str | None) -> int:
        """A label's code, from which `labels` leads back to it."""
        code = label_code(label)
        if label is not None:
            self.labels[code] = label
        return code

    def changed(self, user: int) -> None:
        """Take note that a user has changed or gone. Past a limit, those who hold the most lose their oldest."""
        self.changes += 1
        if user in self.users:
            self.users[user].memory.trim(MAX_MEMORIES)
        self.retally(user)
        if self._total.journal_bytes > JOURNAL_BYTES or self._total.memories > MAX_MEMORIES_IN_ALL:
            self._make_room()

    def stop_waiting(self, message: int, user: int) -> None:
        """This user's label on the message can no longer be seconded."""
        for memo in self.waiting.of_message(message):
            if memo.user == user:
                self.waiting.remove(memo)

    def concerns(self, users: tuple[str, ...]) -> bool:
        """Whether anything here could decide a message for these users."""
        return bool(self.rules.count or (users and self.users))

    def ruling(self, user: str | None, sender: Sender | None, record: Record) -> Ruling | None:
        """The user's own rule comes first, then a rule for all, then the user's memory."""
        forged = sender is not None and sender.dmarc_failed
        if sender is not None and self.rules.count:
            for owner in (user, None) if user else (None,):
                for rule in self.rules.matching(sender.address, owner):
                    if rule.label == _KEEPS_OUT or not forged:
                        whose = "the user's rule" if owner else "the rule for all"
                        return Ruling(rule.label, "rule", f"{whose} on {rule.sender}")
        known = self.users.get(name_code(user)) if user else None
        if known is None or not known.memory:
            return None
        likeness = Likeness.of(record, SenderCode.of(sender))
        for memo in reversed(known.memory.like(likeness)):
            label = self.labels[memo.label]
            if label == _KEEPS_OUT or not forged:
                what = "this sender" if same_sender(memo, likeness) else "a near copy"
                return Ruling(label, "user", f"the user's label on {what}")
        return None

    def checksum(self) -> bytes:
        ledgers = self.aside.checksum(), self.chain.rows.checksum()
        state = self.changes, self._total.checksum, self.rules.checksum, ledgers, self.waiting
        return xxhash.xxh3_128_digest(msgspec.msgpack.encode(state))

    def dump(self) -> Iterator[bytes | bytearray]:
        header = _Header(
            len(self.users),
            self.changes,
            sorted(self.labels.values()),
            self.rules,
            self.waiting,
            self.aside.is_weighted,
        )
        yield msgspec.msgpack.encode(header, order="deterministic")
        for code in sorted(self.users):
            yield msgspec.msgpack.encode(self.users[code])
        yield from self.aside.dump()
        yield from self.chain.rows.dump()

    @classmethod
    def load(cls, ledger_size: int, pieces: Iterator[bytes]) -> "People":
        people = cls(ledger_size)
        header = msgspec.msgpack.decode(next(pieces), type=_Header)
        people.changes, people.rules, people.waiting = header.changes, header.rules, header.waiting
        people.labels = {label_code(label): label for label in header.labels}
        for _ in range(header.users):
            user = msgspec.msgpack.decode(next(pieces), type=User)
            code = name_code(user.name)
            people.users[code] = user
            people.retally(code)
        people.aside = Ledger.load(ledger_size, pieces, header.weighted)
        people.chain = Aliases(Ledger.load(ledger_size, pieces))
        return people

    def retally(self, code: int) -> None:
        old, new = self._tallies.pop(code, _Tally()), _Tally()
        if user := self.users.get(code):
            brief = msgspec.structs.replace(user, journal=msgspec.structs.replace(user.journal, steps=[]))
            checksum = xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(brief))
            new = self._tallies[code] = _Tally(checksum, len(user.memory), user.journal.size)
        self._total = _Tally(
            self._total.checksum ^ old.checksum ^ new.checksum,
            self._total.memories - old.memories + new.memories,
            self._total.journal_bytes - old.journal_bytes + new.journal_bytes,
        )

    def _make_room(self) -> None:
        tallies = self._tallies.values()
        memories = _share([tally.memories for tally in tallies], MAX_MEMORIES_IN_ALL)
        journal_bytes = _share([tally.journal_bytes for tally in tallies], JOURNAL_BYTES)
        for code, user in self.users.items():
            if len(user.memory) > memories or user.journal.size > journal_bytes:
                user.memory.trim(memories)
                user.journal.trim(journal_bytes)
                self.retally(code)


def _share(sizes: list[int], limit: int) -> int:
    return limit if sum(sizes) <= limit else fair_share(sizes, int(limit * _AFTER_TRIM))
