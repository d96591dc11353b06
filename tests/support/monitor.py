"""Records for a board, a running monitor, and a terminal for a command to draw on."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from stream_nb.classifier.message import Message
from stream_nb.kafka.topics import Topics
from stream_nb.metrics.quality import Quality, Served, Tally
from stream_nb.model.ledger import Outcome
from stream_nb.monitor.board import Board
from stream_nb.records.wire import Incoming
from tests.support.shared import COMMAND

TOPICS = Topics("mail")
NOW = 1_800_000_000.0
UNKNOWN = "\N{EN DASH}"  # as the page shows a figure that it does not know
PARTS = ("hardware", "network", "other", "software")


def record(topic, fields, time=NOW):
    return Incoming(topic, 0, 0, int(1000 * time), None, json.dumps({"v": 1, **fields}).encode())


def metrics(kind, time=NOW, **fields):
    return record(TOPICS.metrics, {"type": kind, "time": time, **fields}, time)


def worker_report(worker="a", version=7, checksum="abc", **fields):
    model = {"version": version, "checksum": checksum}
    return metrics("worker", **{"worker": worker, "state": "running", "model": model, **fields})


def prediction(offset, label="spam", unsure=False, time=NOW):
    fields = {
        "id": f"m{offset}",
        "digest": "d",
        "label": label,
        "probabilities": {label: 0.9},
        "unsure": unsure,
    }
    source = {"topic": TOPICS.input, "partition": 0, "offset": offset}
    return record(TOPICS.predictions, {**fields, "source": source}, time)


def busy_board(classes=("ham", "spam")):
    """A board with something in every part. Each class has three right predictions and one that is wrong."""
    quality = Quality()
    quality.tallied(Tally(dict.fromkeys(classes, 10), 5, {"bad-json": 2}, {"unmatched": 1}), NOW)
    for true, other in zip(classes, [*classes[1:], classes[0]], strict=True):
        for said in (true, true, true, other):
            quality.answered(Outcome("learned"), true, Served(said, {said: 0.9}, False), NOW)
    board = Board(TOPICS, lambda: NOW)
    board.take_lag({"in": 4, "labels": 0, "events": 1})
    board.take(
        [
            worker_report(rate=12.5, latency_ms={"p50": 10, "p95": 20, "p99": 30}, lag={"in": 4, "learn": 1}),
            metrics("quality", **quality.report()),
            metrics("alert", alert="error-drift", message="The error rate rose."),
            *(prediction(n, label) for n, label in enumerate(classes)),
        ]
    )
    return board


class Scene:
    """A board whose clock the test moves, with the reports of the `workers` and of their leader."""

    def __init__(self, *workers):
        self.now, self.workers, self.quality = NOW, list(workers), Quality()
        self.problems, self.held_users = [], []
        self.board = Board(TOPICS, lambda: self.now, bootstrap_servers="kafka:9092")
        self.board.take_lag({"in": 0, "labels": 0, "events": 0})
        self.run(2)

    def run(self, seconds):
        for _ in range(seconds // 2):
            self.now += 2
            load = {"rate": 5, "latency_ms": {"p50": 10, "p95": 20, "p99": 30}, "problems": self.problems}
            reports = [worker_report(worker, time=self.now, **load) for worker in self.workers]
            if self.workers:
                reports.append(
                    metrics("quality", self.now, held_users=self.held_users, **self.quality.report())
                )
            self.board.take(reports)
            self.board.trouble = None

    def stop(self, worker):
        self.workers.remove(worker)
        self.board.take([worker_report(worker, state="stopped", time=self.now)])

    def alert(self, kind, message):
        self.board.take([metrics("alert", self.now, alert=kind, message=message)])

    def score(self, pairs):
        """Predictions that are labelled at once, each as (label, verdict)."""
        for label, said in pairs:
            self.quality.tallied(Tally({said: 1}), self.now)
            self.quality.answered(Outcome("learned"), label, Served(said, {said: 0.9}, False), self.now)
        self.run(2)

    def refuse(self, count):
        self.quality.tallied(Tally(dead_letters={"bad-json": count}), self.now)
        self.run(2)


def queues():
    """Twelve classes whose names begin alike, as (label, verdict). The commonest confusion has the last two."""
    names = [f"{team}-{part}" for team in ("account", "billing", "technical") for part in PARTS]
    wrong = [(names[n], names[n - 1]) for n in range(12) for _ in range(n + 1)]
    return names, [(name, name) for name in names] * 30 + wrong


def mail(id, subject, body, label=None):
    raw = f"Message-ID: <{id}>\nFrom: sender@example.org\nSubject: {subject}\n\n{body}\n"
    return Message(raw.encode(), label=label)


def lessons(count=30):
    """Enough plain mail of two classes for the model to be sure."""
    for n in range(count):
        yield mail(f"ham{n}", f"Minutes {n}", "the agenda for the budget meeting", "ham")
        yield mail(f"spam{n}", f"Winner {n}", "claim your lottery prize money", "spam")


def fetch(url, data=None, **headers):
    """The status, text and headers of the answer."""
    request = Request(url, data, {name.replace("_", "-"): value for name, value in headers.items()})
    try:
        response = build_opener(ProxyHandler({})).open(request, timeout=60)
    except HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode(), response.headers


@contextmanager
def running(*arguments, env=None, **streams):
    """`stream-nb ARGUMENTS` as a process, which is ended afterwards."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_NB_")}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, env=inherited | (env or {}), text=True, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


@contextmanager
def web_monitor(bootstrap, name, *options, env=None):
    """A `stream-nb monitor --web` process. Its address is `process.url`."""
    kafka = ["--bootstrap-servers", bootstrap, "--name", name]
    with TemporaryDirectory() as state:
        env = {"XDG_STATE_HOME": state, **(env or {})}
        with running("monitor", "--web", "--port", 0, *kafka, *options, env=env) as process:
            process.url = process.stdout.readline().strip()
            assert process.url, "the monitor did not start"
            yield process


@contextmanager
def in_terminal(*arguments, env=None):
    """A process whose stdout is a terminal. `process.drawn()` is all that it has written there."""
    screen, device = os.openpty()
    written = bytearray()

    def read():
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:
            while data := output.read(65536):
                written.extend(data)

    threading.Thread(target=read, daemon=True).start()
    terminal = {"TERM": "xterm", "COLUMNS": "200", "LINES": "40", "NO_COLOR": "1"}
    with running(*arguments, env=terminal | (env or {}), stdout=device) as process:
        os.close(device)
        process.drawn = lambda: written.decode(errors="replace")
        yield process
