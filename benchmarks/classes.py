"""A mail model whose classes were merged or retired, beside one that was taught those classes from the start."""

import argparse
import math
from collections import Counter

from benchmarks import tasks
from stream_nb import mail_features
from stream_nb.demo.corpus import corpus_index
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings


def folders(size):
    """The corpus by its five folders, without the headers that would give them away."""
    paths = [line.split(" ", 1)[1] for line in corpus_index("shuffled").read_text().splitlines()]
    mails = tasks.without_headers(tasks.corpus("shuffled")[:size])
    return [(mail_features(mail.raw), path.split("/")[-2]) for mail, path in zip(mails, paths, strict=False)]


def trials(size):
    """(name, the mails with their labels, what becomes of each label that changes)"""
    mails = folders(size)
    ham = {"easy-ham-2": "easy-ham-1", "hard-ham-1": "easy-ham-1"}
    yield "5 folders to ham and spam", mails, ham | {"spam-1": "spam-2"}
    yield "5 folders, one retired", mails, {"spam-2": None}
    posts = [
        (mail_features(raw), label) for raw, label in tasks.mailing_lists(tasks.corpus("shuffled")[:size])
    ]
    lists = [label for label, _ in Counter(label for _, label in posts).most_common()]
    yield f"{len(lists)} lists, merged in pairs", posts, dict(zip(lists[1::2], lists[::2], strict=False))
    yield f"{len(lists)} lists, the largest retired", posts, {lists[0]: None}


def renamed(pairs, names):
    return [(x, names.get(y, y)) for x, y in pairs if names.get(y, y) is not None]


def taught(pairs):
    model = Model(Settings.create(preset="mail"))
    for x, y in pairs:
        model.teach_or_raise(Lesson(x, y))
    return model


def figures(model, pairs):
    scored = list(zip(model.predict(x for x, _ in pairs), (y for _, y in pairs), strict=True))
    loss = sum(-math.log(max(p.probabilities.get(y, 0), 1e-15)) for p, y in scored) / len(scored)
    return f"{sum(p.label != y for p, y in scored)}, {loss:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    size = 2000 if parser.parse_args().quick else 6046
    print("Taught the first half, and asked about the second. Cells are errors, log loss.")
    print("| Classes | Asked | Changed afterwards | Taught so |\n| --- | --- | --- | --- |")
    for name, pairs, names in trials(size):
        first, second = pairs[: len(pairs) // 2], renamed(pairs[len(pairs) // 2 :], names)
        changed = taught(first)
        for old, new in names.items():
            if new is None:
                changed.retire(old)
            else:
                changed.relabel(old, new)
        other = taught(renamed(first, names))
        print(f"| {name} | {len(second):,} | {figures(changed, second)} | {figures(other, second)} |")


if __name__ == "__main__":
    main()
