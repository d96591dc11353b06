"""A worker on real Kafka beside a plain kafka-python and river loop; its latency; its memory on huge mails."""

import argparse
import base64
import json
import random
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np

from benchmarks.live import corpus_stream, cpu_seconds, peak_megabytes, stages
from stream_nb.kafka import health
from stream_nb.kafka.tail import Tail
from tests.support.kafka import wait_for

RATE = 200


@contextmanager
def river_loop(live):
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.river_loop", live.bootstrap, live.topics.name]
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def backlog(live, count, ours):
    """Mails per CPU second and per second, and peak memory, of a whole process that works off a backlog."""
    live.send(corpus_stream(count, labelled_every=10))
    began = time.monotonic()
    with live.worker("state") if ours else river_loop(live) as process:
        live.wait_for(live.topics.predictions, count)
        elapsed = time.monotonic() - began
        if ours:  # storing the mails for late labels is part of the cost
            wait_for(lambda: not any(health.check(live.connection, live.topics).lag.values()))
        return count / cpu_seconds(process), count / elapsed, peak_megabytes(process)


def disk_per_mail(live, count):
    def size(files):
        return sum(file.stat().st_size for file in files) / count

    broker = live.directory.parent / "broker"
    return size(broker.rglob(f"{live.topics.events}-*/*.log")), size(live.directory.rglob("*.sqlite"))


def latency(live, seconds):
    """Milliseconds from the producer's send to a read_committed consumer holding the prediction."""
    count, sent, delays = RATE * seconds, {}, []

    def stamped():
        for mail in corpus_stream(count, labelled_every=10, first=1000):
            yield mail
            sent[str(mail[0])] = time.monotonic()

    with live.worker("state"):
        live.send(corpus_stream(1000, labelled_every=1))
        live.wait_for(live.topics.label_results, 1000)
        with Tail(live.connection, [live.topics.predictions]) as tail:
            sender = threading.Thread(target=live.send, args=(stamped(), RATE))
            sender.start()
            while len(delays) < count:
                records, now = tail.poll(0.5), time.monotonic()
                delays += [(json.loads(record.value)["id"], now) for record in records]
            sender.join()
    return np.percentile([1000 * (now - sent[id]) for id, now in delays], (50, 99))


def huge_mails(live, *options):
    """Peak memory of a trained worker that is sent eight mails of 25 MB at once."""
    attachment = base64.encodebytes(random.Random(1).randbytes(18_500_000))
    mails = [
        b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n" + attachment,
        b"Content-Type: text/html\n\n" + b"<p>a zebra in a very long mail</p>\n" * 715_000,
    ]
    with live.worker("state", *options) as process:
        live.send(corpus_stream(3000, labelled_every=1))
        live.send((f"huge{number}", mails[number % 2], "spam") for number in range(8))
        live.wait_for(live.topics.predictions, 3008)
        return peak_megabytes(process)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count, seconds = (3000, 5) if parser.parse_args().quick else (30_000, 30)
    with stages() as stage:
        live = stage("ours")
        ours, theirs = backlog(live, count, ours=True), backlog(stage("river"), count, ours=False)
        print(f"{count:,} mails, a tenth labelled   mails per CPU second   per second   peak MB")
        for name, figures in (("stream-nb run", ours), ("kafka-python and river", theirs)):
            print("{:<33}{:>20,.0f}{:>13,.0f}{:>10.0f}".format(name, *figures))
        print(f"Ratio of CPU time: {ours[0] / theirs[0]:.1f}")
        print(
            "Bytes a mail: {:,.0f} in the events topic, {:,.0f} on the worker".format(
                *disk_per_mail(live, count)
            )
        )
        print(
            "At {} mails a second: median {:.0f} ms, p99 {:.0f} ms".format(
                RATE, *latency(stage("paced"), seconds)
            )
        )
        print(f"Peak with 25 MB mails: {huge_mails(stage('huge')):.0f} MB")
        print(f"The same with --route: {huge_mails(stage('routed'), '--route'):.0f} MB")


if __name__ == "__main__":
    main()
