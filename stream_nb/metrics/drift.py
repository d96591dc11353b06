"""Detectors for a rise in the error rate and for a change in the mix of verdicts.

Both are structs whose fields are their whole state, so that they can be stored in a snapshot.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

# How many of the latest errors each tested split puts on its newer side. Fewer than 8 is one spam campaign.
SPLITS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
# Errors remembered: the widest split, and as many again to compare it with.
REMEMBERED_ERRORS = 2 * SPLITS[-1]
# Labels that the older side needs before its rate means anything.
LEAST_HISTORY = 50
# The log likelihood ratio that counts as a change: about one false alarm in a million labels.
ERROR_EVIDENCE = 13.0

# Verdicts compared at a time. Mail comes in bursts of one kind, which a shorter block would take for drift.
BLOCK = 500
# Blocks that the usual mix is taken from, and how many it needs at least.
REMEMBERED_BLOCKS = 20
LEAST_BLOCKS = 2
# The share of verdicts that must have moved. On a busy stream any wobble is significant, and few matter.
LEAST_MOVED = 0.2
# A steady mix passes the chi-squared bound less than once in exp(14), or a million, blocks.
MIX_EVIDENCE = 14.0


class Shift(NamedTuple):
    """A rate before and after a change."""

    before: float
    after: float


class ErrorDrift(msgspec.Struct, array_like=True):
    """Finds a rise in the error rate by a likelihood ratio test over several splits of the history.

    Like ADWIN (Bifet and Gavaldà, 2007) it forgets what came before a change. It keeps only where the errors
    fell, so a right prediction costs one addition. A fall is the model learning, and is forgotten in silence.

    >>> drift = ErrorDrift()
    >>> any(drift.update(n % 100 == 0) for n in range(5000))
    False
    >>> any(drift.update(n % 5 == 0) for n in range(100))
    True
    """

    seen: int = 0
    start: int = 0
    """The position of the oldest label that is remembered."""
    errors: list[int] = []
    """The position of each error since then."""

    def update(self, wrong: bool) -> Shift | None:
        self.seen += 1
        if not wrong:
            return None
        self.errors.append(self.seen - 1)
        if len(self.errors) > REMEMBERED_ERRORS:
            self.start = self.errors.pop(0) + 1
        split = max(SPLITS, key=self._evidence)
        if self._evidence(split) < ERROR_EVIDENCE:
            return None
        change = self.errors[-split]
        shift = Shift((len(self.errors) - split) / (change - self.start), split / (self.seen - change))
        self.start, self.errors = change, self.errors[-split:]
        return shift if shift.after > shift.before else None

    def _evidence(self, split: int) -> float:
        """How much better two rates explain the history than one, if it changed `split` errors ago."""
        count = len(self.errors)
        if split > count or (change := self.errors[-split]) - self.start < LEAST_HISTORY:
            return 0.0
        apart = _likelihood(count - split, change - self.start) + _likelihood(split, self.seen - change)
        return apart - _likelihood(count, self.seen - self.start)


def _likelihood(errors: int, labels: int) -> float:
    """The log likelihood of so many errors, at the rate that they show."""
    if errors in (0, labels):
        return 0.0
    return errors * math.log(errors / labels) + (labels - errors) * math.log1p(-errors / labels)


class MixDrift(msgspec.Struct, array_like=True):
    """Finds a change in the share of each verdict, with no labels, by a chi-squared test on blocks."""

    usual: list[dict[str, int]] = []
    block: dict[str, int] = {}

    def update(self, verdicts: Mapping[str, int]) -> tuple[str, Shift] | None:
        """Count a batch of verdicts. After a change, gives the one whose share rose most."""
        for verdict, count in verdicts.items():
            self.block[verdict] = self.block.get(verdict, 0) + count
        if sum(self.block.values()) < BLOCK:
            return None
        block, self.block = self.block, {}
        change = None
        if len(self.usual) >= LEAST_BLOCKS:
            usual: Counter[str] = Counter()
            for earlier in self.usual:
                usual.update(earlier)
            change = _compare(usual, Counter(block))
        # The block that holds a change is part old and part new, so the usual mix starts again after it.
        self.usual = [] if change else [*self.usual, block][-REMEMBERED_BLOCKS:]
        return change

    def rename(self, old: str, new: str) -> None:
        """To a name that is not in use."""
        for block in (*self.usual, self.block):
            if old in block:
                block[new] = block.pop(old)


def _compare(old: Counter[str], new: Counter[str]) -> tuple[str, Shift] | None:
    old_size, new_size = old.total(), new.total()
    shifts = {name: Shift(old[name] / old_size, new[name] / new_size) for name in sorted(old + new)}
    moved = sum(abs(after - before) for before, after in shifts.values()) / 2
    gaps = sum((after - before) ** 2 / (old[name] + new[name]) for name, (before, after) in shifts.items())
    freedom = len(shifts) - 1
    # The tail bound of Laurent and Massart (2000), which holds for any number of classes.
    bound = freedom + 2 * math.sqrt(freedom * MIX_EVIDENCE) + 2 * MIX_EVIDENCE
    if moved < LEAST_MOVED or gaps * old_size * new_size < bound:
        return None
    return max(shifts.items(), key=lambda item: item[1].after - item[1].before)
