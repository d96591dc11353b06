"""The history: how quickly a million predictions are searched, and whether a monitor keeps up with a worker.

The search's index is filled directly, with subjects from a vocabulary of 50,000 words by Zipf's law. A time
covers all that the page's route does. For the rest a worker clears a backlog while `stream-nb monitor --web`
indexes it, and the last message is opened. The monitor's peak memory includes its copy of the model.

    python -m benchmarks.history [--quick] [--today MBOX] [--only search|live]
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from urllib.parse import urlencode

from rich.console import Console
from rich.table import Table

from benchmarks import today
from benchmarks.live import cpu_seconds, mail_stream, peak_megabytes, stages
from stream_nb.demo.local_link import LocalLink
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.replica import Replica
from stream_nb.kafka.topics import Topics
from stream_nb.model.settings import Settings
from stream_nb.monitor.guard import Guard
from stream_nb.monitor.history.database import Database, NotBuilt
from stream_nb.monitor.history.entries import Entry, key_of
from stream_nb.monitor.history.index import Index, Ready
from stream_nb.monitor.history.keeper import BATCH
from stream_nb.monitor.history.search import Search
from stream_nb.monitor.web import create_app
from stream_nb.records.wire import Location
from tests.support.kafka import wait_for
from tests.support.monitor import fetch, web_monitor

SECONDS = 6 * 86_400
WORDS = [f"w{''.join(chr(97 + int(digit)) for digit in str(rank))}" for rank in range(50_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
HUGE_MAIL = b"Subject: A large attachment\n\n" + (b"x" * 75 + b"\n") * ((30 << 20) // 76)


def entries(count, start):
    """A tenth are unsure. Spam and ham come from different domains, so that some common terms never meet."""
    chance = random.Random(0)
    for n in range(count):
        label, unsure = "spam" if chance.random() < 0.4 else "ham", chance.random() < 0.1
        p = chance.uniform(0.5, 0.9) if unsure else 0.999
        name, host, *subject = chance.choices(WORDS, cum_weights=ZIPF, k=9)
        key = key_of(int(1000 * (start + SECONDS * n / count)), n % 4, n // 4)
        probabilities = {"ham": 1 - p, "spam": 1 - p, label: p}
        entry = Entry(
            key,
            f"{n}@example.org",
            f"{n:032x}",
            Location("mail.in", n % 4, n // 4),
            label,
            probabilities,
            unsure,
            not unsure,
            "model",
            n,
        )
        entry.subject, entry.sender = " ".join(subject), f"{name.title()} <{name}@{host}.{label}.example>"
        entry.users = [f"user{chance.randrange(1000)}@example.org"]
        yield entry


def searches(count, start):
    middle = start + SECONDS / 2
    return {
        "the newest": {},
        "the commonest word": {"words": WORDS[0]},
        "a rare word": {"words": WORDS[-1]},
        "a word that no mail has": {"words": "zebra"},
        "six common words": {"words": " ".join(WORDS[:6])},
        "a common word and a rare one": {"words": f"{WORDS[0]} {WORDS[-1]}"},
        "a sender": {"sender": f"{WORDS[3]}@{WORDS[5]}.ham.example"},
        "a user": {"user": "user7@example.org"},
        "an id": {"id": f"{count // 3}@example.org"},
        "unsure spam in one hour": {
            "verdict": "spam",
            "unsure": "true",
            "since": middle,
            "until": middle + 3600,
        },
        "two common filters that never meet": {"sender": "ham.example", "verdict": "spam"},
        "two common words that never meet": {"words": "ham spam example"},
        "the last page": {"before": key_of(int(1000 * (start + SECONDS / 10_000)), 0, 0)},
        "the last page of a common word": {
            "words": WORDS[0],
            "before": key_of(int(1000 * (start + SECONDS / 1000)), 0, 0),
        },
    }


def measure_search(count):
    table = Table("Search", "Rows", "Median, ms", "Slowest, ms", title=f"{count:,} predictions")
    start, topics = time.time() - SECONDS, Topics()
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalLink(topics, Settings.create(preset="mail"), Path(folder)) as link,
    ):
        index, batch = Index(link.access.database, topics), []
        for entry in entries(count, start):
            batch.append(Ready(entry, entry.unsure))
            if len(batch) == BATCH:
                index.complete(batch)
                batch = []
        client = create_app(link, link.desk, Guard("127.0.0.1")).test_client()
        routes = {name: f"/api/history?{urlencode(query)}" for name, query in searches(count, start).items()}
        for name, route in {**routes, "the review queue": "/api/queue"}.items():
            times = []
            for _ in range(5):
                began = time.perf_counter()
                rows = client.get(route).json["rows"]
                times.append(1000 * (time.perf_counter() - began))
            table.add_row(name, str(len(rows)), f"{statistics.median(times):.0f}", f"{max(times):.0f}")
        size = sum(path.stat().st_size for path in link.access.database.path.parent.iterdir())
        table.caption = f"{size / count:.0f} bytes on disk for each"
    return table


def small_records(count):
    chance = random.Random(0)
    for id in range(count):
        label = chance.choice("ab")
        features = {"amount": round(chance.gauss(2 * (label == "a"), 1), 3), "shop": chance.choice("uvwxyz")}
        yield id, json.dumps({"features": features}).encode(), label if id % 10 == 0 else None


def is_complete(directory, moment):
    try:
        with closing(Database(next(directory.rglob("*.sqlite")))) as database:
            return (Search(database).progress().complete_at or 0) >= moment
    except (NotBuilt, StopIteration):
        return False


def open_message(monitor, id):
    (row,) = json.loads(fetch(f"{monitor.url}api/history?id={id}")[1])["rows"]
    assert "now" in json.loads(fetch(f"{monitor.url}api/message?key={row['key']}")[1])


def growth_by_model(bootstrap, name):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    with closing(Replica(Connection(bootstrap), Topics(name))) as replica:
        before = resident()
        replica.catch_up()
        return resident() - before


def model_megabytes(live):
    """What a fresh process grows by when it loads the stage's model."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(growth_by_model, (live.bootstrap, live.topics.name))


def measure_live(live, messages, count, *options):
    """The worker's rate, each one's CPU time for a message, how long the monitor took after it, and its memory."""
    live.send(messages)
    directory = live.directory / "monitor"
    with web_monitor(
        live.bootstrap, live.topics.name, "--state-dir", directory, "--log-level", "error"
    ) as monitor:
        monitor_start = cpu_seconds(monitor)
        with live.worker("worker", *options) as worker:
            live.wait_for(live.topics.predictions, 1)
            began, worker_start = time.time(), cpu_seconds(worker)
            live.wait_for(live.topics.predictions, count)
            ended, worker_cpu = time.time(), cpu_seconds(worker) - worker_start
            wait_for(lambda: is_complete(directory, ended), "the index", 600)
            behind, monitor_cpu = time.time() - ended, cpu_seconds(monitor) - monitor_start
        open_message(monitor, count - 1)
        costs = (f"{1e6 * seconds / count:,.0f}" for seconds in (worker_cpu, monitor_cpu))
        return (
            f"{count:,}",
            f"{count / (ended - began):,.0f}",
            *costs,
            f"{behind:.1f}",
            f"{peak_megabytes(monitor):.0f}",
            f"{model_megabytes(live):.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["search", "live"])
    today.add_option(parser)
    arguments, console = parser.parse_args(), Console(width=130)
    share = 10 if arguments.quick else 1
    if arguments.only != "live":
        console.print(measure_search(1_000_000 // share))
    if arguments.only == "search":
        return
    table = Table(
        "Stream",
        "Messages",
        "Worker, a second",
        "Worker, CPU µs",
        "Monitor, CPU µs",
        "Done later, s",
        "Peak, MB",
        "Its model, MB",
    )
    with stages() as stage:
        if mails := list(today.todays_mail(arguments.today)):
            count = 10_000 // share
            table.add_row("today's mail", *measure_live(stage("today"), mail_stream(mails, count, 10), count))
        count = 200_000 // share
        table.add_row(
            "small records", *measure_live(stage("rows"), small_records(count), count, "--preset", "auto")
        )
        table.add_row(
            "30 MB mails", *measure_live(stage("huge"), mail_stream([(HUGE_MAIL, "ham")], 4, 10), 4)
        )
    table.caption = "A tenth of the messages bring a label. The monitor turns twice a second."
    console.print(table)


if __name__ == "__main__":
    main()
