"""How the mail model takes a correction, follows a change, ages, and grows with the number of classes."""

import argparse
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import tasks
from benchmarks.accuracy import megabytes, print_table
from stream_nb import NaiveBayes
from stream_nb.mail.features import extract
from stream_nb.mail.parse import Mail, parse_mail
from stream_nb.model.hashed.tokens import ROW_BITS, HashedTokens

ROWS = 1 << ROW_BITS


def read(size):
    corpus = tasks.corpus("shuffled")[:size]
    return [parse_mail(raw) for raw, _ in corpus], [label for _, label in corpus]


def near_copy(mail, chance):
    """A new Message-ID, and a tenth of the words replaced."""
    words = [f"w{chance.randrange(10**6)}" if chance.random() < 0.1 else word for word in mail.text.split()]
    headers = {name: values for name, values in mail.headers.items() if name.lower() != "message-id"}
    return Mail(headers | {"Message-ID": [f"<{chance.random()}@example.com>"]}, " ".join(words), mail.markup)


def corrections(size, folder):
    """Give a mail that the model is sure of the other label, once. Each trial starts from the same model."""
    mails, labels = read(size)
    half, chance, model = len(mails) // 2, random.Random(0), NaiveBayes(preset="mail")
    model.learn_many(extract(mails[:half]), labels[:half])
    model.save(path := Path(folder, "model"))
    for taught_before in (0, 10):
        tried = same = near = 0
        for mail in mails[half : half + size // 40]:
            model = NaiveBayes.load(path)
            x, copy, *earlier = extract([mail, *(near_copy(mail, chance) for _ in range(1 + taught_before))])
            label, probability = max(model.predict_proba_one(x).items(), key=lambda item: item[1])
            if probability < 0.99:
                continue
            other = tasks.opposite(label)
            lessons = [*((each, label) for each in earlier), (x, other)]
            model.learn_many(*zip(*lessons, strict=True))
            tried += 1
            same += model.predict_one(x) == other
            near += model.predict_one(copy) == other
        yield {
            "copies taught the old label": taught_before,
            "tried": tried,
            "turned": same,
            "near copy turned": near,
        }


def errors_in(model, stream):
    """Test-then-train over (time, features, true label, label given)."""
    errors = 0
    for second, x, true, given in stream:
        errors += model.predict_one(x) != true
        model.learn_one(x, given, id=str(second), time=second)
    return errors


def shift(size):
    """One mail a second. Halfway, ham and spam change names."""
    mails, labels = read(size)
    half = len(mails) // 2
    labels[half:] = map(tasks.opposite, labels[half:])
    stream = list(zip(range(len(mails)), extract(mails), labels, labels, strict=True))
    for half_life in (None, 1000, 250):
        model = NaiveBayes(preset="mail", half_life=half_life)
        stretches = {
            "before": stream[:half],
            "next third": stream[half : half * 4 // 3],
            "rest": stream[half * 4 // 3 :],
        }
        yield {"half-life": half_life} | {
            f"errors, {name}": errors_in(model, part) for name, part in stretches.items()
        }


def renewed(ids, salt, share):
    """The same mail with about `share` of its tokens, chosen by the salt, replaced by others."""
    mixed = (ids + np.uint32(salt)) * np.uint32(0x9E3779B1)
    ids = np.where(mixed < np.uint32(share * 0xFFFFFFFF), ids ^ mixed & np.uint32(ROWS - 1), ids)
    ids.sort()
    return {"mail": HashedTokens(ids[np.diff(ids, prepend=np.uint32(0)) != 0])}


def old_age(size, total, half_life):
    """The corpus over and over, each time with a third of its tokens new and 1 % of its labels wrong."""
    mails, labels = read(size)
    tokens, chance = [x["mail"].ids for x in extract(mails)], random.Random(0)
    model, rows = NaiveBayes(preset="mail", half_life=half_life, ledger_size=10_000), []

    def stream(start, stop):
        for second in range(start, stop):
            at = chance.randrange(len(tokens))
            given = tasks.opposite(labels[at]) if chance.random() < 0.01 else labels[at]
            yield second, renewed(tokens[at], chance.getrandbits(32), 1 / 3), labels[at], given

    for start, stop in ((0, total // 10), (total // 10, total * 9 // 10), (total * 9 // 10, total)):
        began = time.process_time()
        errors = errors_in(model, stream(start, stop))
        rows.append(
            {
                "half-life": half_life,
                "mails": f"{start:,} to {stop:,}",
                "errors %": f"{100 * errors / (stop - start):.2f}",
                "rows in use %": round(100 * max(model.describe()["mail"]["rows_used"]) / ROWS),
                "µs a mail": round(1e6 * (time.process_time() - began) / (stop - start)),
                "peak MB": round(megabytes()),
            }
        )
    return rows


def classes(size, count):
    """Labels are dealt in turn, so that every mail is a surprise and is counted: the dearest case."""
    xs = extract(read(size)[0])
    model = NaiveBayes(preset="mail")
    times = [time.process_time()]
    model.learn_many(xs, [f"class {at % count}" for at in range(len(xs))])
    times.append(time.process_time())
    model.predict_many(xs)
    times.append(time.process_time())
    learn, score = (round(1e6 * spent / len(xs)) for spent in np.diff(times))
    rows = model.describe()["mail"]["rows"]
    return {
        "classes": count,
        "rows": f"{rows:,}",
        "learn µs": learn,
        "score µs": score,
        "peak MB": round(megabytes()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1,000 mails, and 10,000 for the million")
    size, total = (1000, 10_000) if parser.parse_args().quick else (6046, 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        print_table("One correction", list(corrections(size, folder)))
    print_table("Labels that shift", list(shift(size)))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # Each has its own peak of memory.
        print_table("Classes", [pool.submit(classes, size // 2, count).result() for count in (2, 8, 20, 100)])
        ages = [
            pool.submit(old_age, size, total, half_life) for half_life in (None, total // 100, total // 1000)
        ]
        print_table("Old age", [row for age in ages for row in age.result()])


if __name__ == "__main__":
    main()
