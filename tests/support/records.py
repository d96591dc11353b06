"""Generated records that hold a feature of every kind, and the models that learn them."""

import random

from stream_nb import NaiveBayes, mail_features

SCHEMA = {
    "bell": "gaussian",
    "price": "lognormal",
    "visits": "poisson",
    "level": "binned",
    "age": [20, 40],
    "code": "categorical",
    "bag": "multinomial",
    "tags": "bernoulli",
    "note": "complement",
    "row": "ignore",
}
LABELS = ["ham", "spam", "news"]


def records(n, seed=0, mail=True):
    """(features, label) pairs. Only integer arithmetic and one division make each number."""
    draw = random.Random(seed).randrange

    def words(c):
        return [f"w{draw(12) + 4 * c}" for _ in range(1 + draw(5))]

    pairs = []
    for row in range(n):
        c = draw(3)
        x = {
            "bell": (draw(1000) + draw(1000)) / 700 + c,
            "price": (1 + draw(30)) ** (1 + c) / 7,
            "visits": draw(2 + 3 * c),
            "level": draw(10**6) / 13 * (1 + c),
            "age": draw(40) + 10 * c,
            "code": draw(3) + c,
            "bag": words(c),
            "tags": words(c),
            "note": " ".join(words(c)),
            "row": row,
            "user": {"score": draw(1000) ** (1 + c) / 3, "town": f"t{draw(3) + c}", "new": draw(3) > c},
            "seen": words(c),
        }
        if mail:
            x |= mail_features(f"Subject: {' '.join(words(c))}\n\n{' '.join(words(c))}\n")
        pairs.append(({name: value for name, value in x.items() if draw(10)}, LABELS[c]))
    return pairs


def trained(pairs, **options):
    model = NaiveBayes(**options)
    model.learn_many([x for x, _ in pairs], [y for _, y in pairs])
    return model


def largest_difference(one, other, pairs):
    """Between the probabilities of two models."""
    xs = [x for x, _ in pairs]
    both = zip(one.predict_proba_many(xs), other.predict_proba_many(xs), strict=True)
    return max(abs(p[label] - q[label]) for p, q in both for label in p.keys() | q.keys())
