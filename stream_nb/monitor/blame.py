"""Finds in a run of labels where the error rate rose, and whose labels made it rise."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

# The log likelihood ratio at which a change of the error rate is taken for real.
EVIDENCE = 10.0
# A user is named who gave this part of the errors that the rise added, if those named gave most of them.
SUSPECT_SHARE, EXPLAINED_SHARE = 0.1, 0.7
LEAST_ERRORS = 5
# A user's earlier errors belong to the same burst if they follow each other this closely.
BURST_SECONDS = 600
# A review explains a rise if this part of the errors are on doubtful verdicts.
DOUBTFUL_SHARE = 0.9


class Given(NamedTuple):
    """A label on a message that had a verdict."""

    time: float
    user: str | None
    label: str
    verdict: str
    topic: str
    frozen: bool = False
    doubtful: bool = False
    """Whether the verdict was unsure or a close call."""

    @property
    def contradicts(self) -> bool:
        return self.label != self.verdict


@dataclass
class Share:
    """Some of the labels since the rise."""

    first: float
    labels: int
    errors: int

    @classmethod
    def of(cls, labels: Sequence[Given]) -> "Share":
        return cls(labels[0].time, len(labels), sum(each.contradicts for each in labels))


@dataclass
class Finding:
    whole: Share
    suspects: dict[str | None, Share]
    """Empty if the errors are spread over many users. None stands for the labels without a user."""
    typical: Given
    """An error that has the label which most errors have."""
    is_review: bool = False
    """Whether the labels have turned to doubtful verdicts, which are often wrong, and the sure ones hold."""


def find_cause(labels: Sequence[Given], noticed: float) -> Finding | None:
    """`labels` are in their order, and `noticed` is when the rise was. None if they show no rise."""
    onset = _last_rise([each.contradicts for each in labels if each.time <= noticed])
    if onset is None:
        return None
    before, since = labels[:onset], labels[onset:]
    usual = sum(each.contradicts for each in before) / len(before)
    suspects = {user: Share.of(_burst(user, before, since)) for user in _suspects(since, usual)}
    errors = [each for each in since if each.contradicts]
    [(label, _)] = Counter(each.label for each in errors).most_common(1)
    typical = next(each for each in errors if each.label == label)
    is_review = _doubtful_share(errors) >= DOUBTFUL_SHARE and _doubtful_share(before) < DOUBTFUL_SHARE
    return Finding(Share.of(since), suspects, typical, is_review and list(suspects) == [None])


def _doubtful_share(labels: Sequence[Given]) -> float:
    return sum(each.doubtful for each in labels) / len(labels)


def _last_rise(errors: list[bool]) -> int | None:
    """Binary segmentation: split where two rates explain the errors best, and look again in the later part."""
    onset, start = None, 0
    while len(errors) - start > 1:
        evidence, split, rises = _best_split(errors[start:])
        if evidence < EVIDENCE:
            break
        start += split
        onset = start if rises else onset
    return onset


def _best_split(errors: list[bool]) -> tuple[float, int, bool]:
    """The log likelihood ratio of the best split, its place, and whether the later rate is the higher."""
    counts, size = list(accumulate(errors, initial=0)), len(errors)
    total = counts[-1]
    best, split = max(
        (_likelihood(counts[n], n) + _likelihood(total - counts[n], size - n), n) for n in range(1, size)
    )
    return best - _likelihood(total, size), split, counts[split] / split < total / size


def _likelihood(errors: int, labels: int) -> float:
    return sum(count * math.log(count / labels) for count in (errors, labels - errors) if count)


def _suspects(since: Sequence[Given], usual: float) -> list[str | None]:
    given = Counter(each.user for each in since)
    errors = Counter(each.user for each in since if each.contradicts)
    added = {user: max(count - usual * given[user], 0.0) for user, count in errors.most_common()}
    total = sum(added.values())
    named = [u for u, count in added.items() if count >= SUSPECT_SHARE * total and errors[u] >= LEAST_ERRORS]
    return named if sum(added[user] for user in named) >= EXPLAINED_SHARE * total else []


def _burst(user: str | None, before: Sequence[Given], since: Sequence[Given]) -> list[Given]:
    """The user's labels since the rise, and the errors that lead up to them. Others' labels blur its start."""
    burst = [each for each in since if each.user == user]
    for each in reversed([each for each in before if each.user == user]):
        if not each.contradicts or burst[0].time - each.time > BURST_SECONDS:
            break
        burst.insert(0, each)
    return burst
