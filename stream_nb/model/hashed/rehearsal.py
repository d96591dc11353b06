"""A sample of each class's mails, to weigh again while the labels come in a long run of another class.

A mail that the model already knows is hardly counted. So when one folder is trained after another, the
first is learned with no rival, and the second would then take every word that they have in common.
"""

import msgspec

from stream_nb.model.hashed.tokens import HashedTokens

_PER_CLASS = 512
_IN_ALL = 4096  # With many classes each keeps fewer. A mail takes some 2 KB.
_MAX_TOKENS = 4000  # Longer mails are rare, and not worth their room.
_KEEP_EVERY = 8  # Once a sample is full, so that it spans thousands of mails.
# A run is long when it is half of what its class had before, within these bounds. Shorter runs are
# natural in real mail, where the next mail is likely to be of the same class.
_SHORTEST_RUN, _LONGEST_RUN = 24, 500
# A model's first mails were weighed when it knew next to nothing. So in this many lessons one may have two
# earlier mails weighed again, which also gives the field weights more to go by.
_YOUNG_LESSONS, _REVIEWS = 300, 2
_FEWEST_TO_REVIEW = 3  # In a class. With fewer, little is left of it once a mail is taken out.
_SCORES_AFTER_A_CHANGE = 40_000  # Mails times classes. A stage scores nothing meanwhile.
_GOLDEN = 0x9E3779B1  # Its multiples spread evenly over 32 bits.


class Kept(msgspec.Struct, array_like=True):
    tokens: bytes
    learned: int  # The weight in its ledger row, which it gets back on leaving the sample.
    weight: int  # The weight it has in the counts.


class Rehearsal(msgspec.Struct, array_like=True):
    samples: list[list[Kept]] = []  # By class, the oldest first.
    lessons: list[int] = []  # By class.
    last_class: int = -1
    run: int = 0

    def add_class(self) -> None:
        self.samples.append([])
        self.lessons.append(0)

    def remove_class(self, c: int) -> None:
        del self.samples[c], self.lessons[c]
        self.last_class, self.run = -1, 0

    def pour_class(self, c: int, into: int) -> None:
        self.samples[into] = [kept for _, kept in self._mixed([into, c])]
        self.lessons[into] += self.lessons[c]

    def note(self, c: int) -> tuple[bool, tuple[int, Kept] | None]:
        """Count a lesson. Returns whether its run has outlasted the sample, and any mail to rehearse."""
        self.run = self.run + 1 if c == self.last_class else 1
        self.last_class = c
        self.lessons[c] += 1
        if self.run < _SHORTEST_RUN:
            return False, None
        beyond = self.run - min(max((self.lessons[c] - self.run) // 2, _SHORTEST_RUN), _LONGEST_RUN)
        if beyond < 0:
            return False, None
        others = [k for k, sample in enumerate(self.samples) if sample and k != c]
        if beyond >= sum(len(self.samples[k]) for k in others):  # Twice would only learn them by heart.
            return True, None
        turn, at = divmod(sum(self.lessons), len(others))
        sample = self.samples[others[at]]
        return False, (others[at], sample[turn % len(sample)])

    def reviews(self) -> list[tuple[int, Kept]]:
        """The mails that a young model rehearses now. Each kept mail has the same chance, as in the stream."""
        lessons = sum(self.lessons)
        if lessons >= _YOUNG_LESSONS or len(self.samples) < 2:
            return []
        mails = [
            (c, kept)
            for c, sample in enumerate(self.samples)
            if len(sample) >= _FEWEST_TO_REVIEW
            for kept in sample
        ]
        if not mails:
            return []
        draws = [(lessons * _REVIEWS + turn) * _GOLDEN % (1 << 32) for turn in range(_REVIEWS)]
        return [mails[draw * len(mails) >> 32] for draw in draws]

    def after_a_change(self) -> list[tuple[int, Kept]]:
        """The mails to rehearse when classes were merged or retired: the latest, as many as take little time."""
        classes = [c for c, sample in enumerate(self.samples) if len(sample) >= _FEWEST_TO_REVIEW]
        return self._mixed(classes)[-(_SCORES_AFTER_A_CHANGE // len(self.samples)) :] if classes else []

    def offer(self, mail: HashedTokens, c: int, weight: int) -> list[tuple[int, Kept]]:
        """Perhaps keep a mail that was just learned. Returns those that leave, with their classes."""
        room = min(_PER_CLASS, _IN_ALL // len(self.samples))
        if len(mail) > _MAX_TOKENS or (len(self.samples[c]) >= room and self.lessons[c] % _KEEP_EVERY):
            return []
        self.samples[c].append(Kept(mail.to_bytes(), weight, weight))
        return self.trim(room)

    def trim(self, room: int) -> list[tuple[int, Kept]]:
        """Keep the latest `room` mails of each class. Returns those that leave."""
        leaving = []
        for c, sample in enumerate(self.samples):
            while len(sample) > room:
                leaving.append((c, sample.pop(0)))
        return leaving

    def withdraw(self, mail: HashedTokens, c: int, learned: int) -> int:
        """Forget a lesson that was counted with weight `learned`. Returns the weight that it has now."""
        self.lessons[c] = max(0, self.lessons[c] - 1)
        kept = self.find(mail.to_bytes(), c, learned)
        if kept is None:
            return learned
        self.samples[c].remove(kept)
        return kept.weight

    def find(self, tokens: bytes, c: int, learned: int) -> Kept | None:
        for kept in self.samples[c]:
            if kept.learned == learned and kept.tokens == tokens:
                return kept
        return None

    def _mixed(self, classes: list[int]) -> list[tuple[int, Kept]]:
        """These classes' mails, spread evenly among each other, and each class's in their order."""
        placed = [
            ((at + 1) / len(self.samples[c]), c, kept)
            for c in classes
            for at, kept in enumerate(self.samples[c])
        ]
        return [(c, kept) for _, c, kept in sorted(placed, key=lambda each: each[0])]
