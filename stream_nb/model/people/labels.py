"""All the labels on one message: each user's, and the common one, which was given without a user.

Each label is either counted, and then in the model's ledger, or it is in `People.aside`. A user's row has the
key `message ^ user`. While any user's label is counted the common one stands aside, so that it does not count
the message a second time. It comes back when they are gone.
"""

from collections.abc import Iterator

from stream_nb.errors import InputError
from stream_nb.model.features import Features
from stream_nb.model.ledger import LedgerRow, Outcome
from stream_nb.model.people.journal import Said
from stream_nb.model.people.state import People
from stream_nb.model.state import ModelState

COMMON = 0
"""In place of a user's code."""


class Labels:
    def __init__(self, model: ModelState, people: People, message: int, features: Features) -> None:
        self._model, self._people = model, people
        self.message, self.features = message, features

    def counted(self, user: int) -> Said:
        row = self._model.ledger.get(self.message ^ user)
        return Said(self._model.label_of(row), row.by_person) if row else Said()

    def aside(self, user: int) -> Said:
        row = self._people.aside.get(self.message ^ user)
        return (
            Said(self._people.labels.get(row.label), row.by_person, bool(row.mail_weight)) if row else Said()
        )

    def said(self, user: int) -> Said:
        """The latest label. An earlier one may still be counted, if the user was held altogether."""
        aside = self.aside(user)
        return aside if aside.label is not None else self.counted(user)

    def common_weight(self) -> float:
        """Only the common label can have another weight than 1."""
        is_aside = self.aside(COMMON).label is not None
        row = (self._people.aside if is_aside else self._model.ledger).get(self.message)
        return row.weight if row and row.label else 1.0

    def users(self) -> Iterator[int]:
        """The codes of those who have labelled the message, the latest first."""
        seen = set()  # The table drops its oldest rows, and a row that is entered again can close a loop.
        key = self._people.chain.key_of(self.message)
        while key is not None and key not in seen:
            seen.add(key)
            yield self.message ^ key
            key = self._people.chain.key_of(key)

    def enrol(self, user: int) -> None:
        """Call this before a user's first label on the message."""
        chain, key = self._people.chain, self.message ^ user
        if user in self.users():
            return
        if (earlier := chain.key_of(self.message)) is not None:
            chain.set(key, earlier)
        chain.set(self.message, key)

    def count(self, user: int, said: Said) -> None:
        """Make this the user's counted label. Without a label, the user has none from now on."""
        key = self.message ^ user
        if self.counted(user).label != said.label:
            self._take_out(user)
            if said.label is not None:
                self._put_in(user, said.label)
        row = self._model.ledger.get(key)
        if row or said.by_person:
            self._model.ledger.put((row or LedgerRow(key))._replace(by_person=said.by_person))

    def set_aside(self, user: int, said: Said, weight: float = 1.0) -> None:
        """Keep a label without counting it. Without a label, the one that was kept goes."""
        old = self.aside(user)
        if old != said or (user == COMMON and said.label is not None and weight != self.common_weight()):
            key, label = self.message ^ user, self._people.code_of(said.label)
            # A label that is not counted has no mail weight, so that field holds `in_burst`.
            self._people.aside.put(LedgerRow(key, label, int(said.in_burst), 0, said.by_person, weight))
            self._tally(user, held=(said.label is not None) - (old.label is not None))

    def displace_common(self) -> None:
        common = self.counted(COMMON)
        if common.label is not None:
            self.set_aside(COMMON, common, self.common_weight())
            self._model.uncount(self.message, self.features)

    def settle_common(self) -> None:
        """Count the common label if no user's label stands against it, and else set it aside."""
        common = self.said(COMMON)
        if common.label is None:
            return
        if self._any_counted() or (not common.by_person and self._denied(common.label)):
            self.displace_common()
        elif self.counted(COMMON).label is None:
            try:
                self._model.count(
                    self.message, self.features, common.label, common.by_person, self.common_weight()
                )
            except InputError:  # The model has reached a limit since. The label stays aside.
                return
            self.set_aside(COMMON, Said())

    def give_common(self, said: Said, weight: float) -> Outcome:
        """Take a label without a user. A person's, which is the administrator's, goes before the users'."""
        old = self.said(COMMON)
        reweighed = said.label is not None and weight != self.common_weight()
        if old.label == said.label and not reweighed:
            said = Said(said.label, said.by_person or old.by_person)
        elif not said.by_person and (old.by_person or self._denied(said.label)):
            return Outcome("overruled", "a person has decided otherwise", key=self.message)
        if old == said and not reweighed:
            return Outcome("duplicate", shared=True, key=self.message)
        for user in list(self.users()):
            theirs = self.counted(user)
            if said.label is not None and theirs.label not in (None, said.label):
                self.set_aside(user, self.said(user))
                self.count(user, Said())
        if self.counted(COMMON).label != said.label or reweighed:
            self._model.uncount(self.message, self.features)
        row = self._model.ledger.get(self.message) or LedgerRow(self.message)
        self._model.ledger.put(row._replace(by_person=said.by_person))
        self.set_aside(COMMON, Said() if row.label or said.label is None else said, weight)
        self.settle_common()
        self._model.version += 1
        self._people.changes += 1
        return outcome_of(old.label, said.label, True, self.message, reweighed)

    def _put_in(self, user: int, label: str) -> None:
        common = self.counted(COMMON)
        if common.label == label and self.common_weight() == 1:
            self.set_aside(COMMON, common)
            self._hand_over(COMMON, user)
        else:
            self.displace_common()
            self._model.count(self.message ^ user, self.features, label, by_person=False)
        self._tally(user, shared=1)

    def _take_out(self, user: int) -> None:
        label, common = self.counted(user).label, self.aside(COMMON)
        if label is None:
            return
        if label == common.label and self.common_weight() == 1 and not self._any_counted(but=user):
            self._hand_over(user, COMMON, common.by_person)
            self.set_aside(COMMON, Said())
        else:
            self._model.uncount(self.message ^ user, self.features)
        self._tally(user, shared=-1)

    def _hand_over(self, giver: int, taker: int, by_person: bool = False) -> None:
        """Both have the same label, so the counts stay as they are and only change their owner."""
        ledger = self._model.ledger
        row = ledger.get(self.message ^ giver)
        assert row is not None
        ledger.put(LedgerRow(row.key, by_person=row.by_person))
        ledger.put(row._replace(key=self.message ^ taker, by_person=by_person))

    def _any_counted(self, but: int = COMMON) -> bool:
        return any(self.counted(user).label is not None for user in self.users() if user != but)

    def _denied(self, label: str | None) -> bool:
        """Whether any user has, in person, said otherwise."""
        words = (self.counted(user) if self.said(user).in_burst else self.said(user) for user in self.users())
        return any(said.by_person and said.label != label for said in words)

    def _tally(self, code: int, shared: int = 0, held: int = 0) -> None:
        if user := self._people.users.get(code):
            user.shared = max(0, user.shared + shared)
            user.held = max(0, user.held + held)
            self._people.retally(code)


def outcome_of(
    previous: str | None, label: str | None, shared: bool, key: int, reweighed: bool = False
) -> Outcome:
    if label is None:
        return Outcome("withdrawn", previous=previous, shared=shared, key=key)
    if label == previous and not reweighed:
        return Outcome("duplicate", shared=shared, key=key)
    return Outcome("learned" if previous is None else "corrected", previous=previous, shared=shared, key=key)
