import random

import pytest

from stream_nb.monitor.blame import Given, find_cause

USERS = [f"user{n}" for n in range(30)]
seeds = pytest.mark.parametrize("seed", range(10))


def labels(seed, *stretches):
    """A label a second. A stretch is its length, the honest users' error rate, and who floods what share."""
    chance, given = random.Random(seed), []
    for length, rate, flooders in stretches:
        for _ in range(length):
            [user] = chance.choices([*flooders, chance.choice(USERS)], [*flooders.values(), 1])
            wrong = user in flooders or chance.random() < rate
            given.append(Given(len(given), user, "spam" if wrong else "ham", "ham", "labels"))
    return given


@seeds
def test_a_flood_among_honest_labels_is_found_from_its_first_label(seed):
    given = labels(seed, (50, 0.4, {}), (2000, 0.03, {}), (600, 0.03, {"ann": 0.3, "bob": 0.2}))
    finding = find_cause(given, noticed=2200)
    first = {user: next(each.time for each in given if each.user == user) for user in ("ann", "bob")}
    assert {user: share.first for user, share in finding.suspects.items()} == first


@seeds
def test_an_earlier_and_larger_flood_is_left_alone(seed):
    given = labels(seed, (1000, 0.02, {}), (600, 0.02, {"ann": 9}), (1000, 0.02, {}), (40, 0.02, {None: 99}))
    finding = find_cause(given, noticed=2620)
    assert list(finding.suspects) == [None]
    assert abs(finding.whole.first - 2600) < 5


@seeds
def test_a_rise_that_all_users_share_blames_nobody(seed):
    assert find_cause(labels(seed, (2000, 0.02, {}), (600, 0.3, {})), noticed=2100).suspects == {}


@seeds
def test_a_steady_rate_has_no_cause(seed):
    assert find_cause(labels(seed, (1000, 0.05, {})), noticed=1000) is None
    assert find_cause([], noticed=0) is None


@pytest.mark.parametrize(
    ("doubtful_from", "reviewer", "is_review"),
    [(1000, None, True), (1000, "ann", False), (1020, None, False), (0, None, False)],
)
def test_errors_on_doubtful_verdicts_alone_are_a_review(doubtful_from, reviewer, is_review):
    given = labels(0, (1000, 0.02, {}), (40, 0.02, {reviewer: 99}))
    given = [each._replace(doubtful=each.time >= doubtful_from) for each in given]
    assert find_cause(given, noticed=1040).is_review == is_review
