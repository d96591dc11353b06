"""How soon predictions resume after a worker is killed, and how soon a new worker holds a large model."""

import argparse
import json
import time
from contextlib import ExitStack

from benchmarks.live import corpus_stream, peak_megabytes, stages
from stream_nb.kafka.snapshots import Snapshots
from stream_nb.kafka.tail import Tail
from tests.support.kafka import produce, read_json


def until_all_partitions_answer(live, since):
    """Seconds from `since` until a mail sent now to each partition has its prediction."""
    with Tail(live.connection, [live.topics.predictions]) as tail:
        waiting = {f"probe-{since}-{partition}" for partition in range(4)}
        for partition, id in enumerate(sorted(waiting)):
            produce(live.bootstrap, live.topics.input, [{"id": id, "text": "probe"}], partition=partition)
        while waiting:
            waiting -= {json.loads(record.value)["id"] for record in tail.poll(0.1)}
    return time.monotonic() - since


def wait_until_running(live, workers):
    since = time.time()

    def enough(records):
        recent = [each for each in records if each["type"] == "worker" and each["time"] > since]
        return len({each["worker"] for each in recent if each["state"] == "running"}) >= workers

    read_json(live.bootstrap, live.topics.metrics, until=enough)


def kills(live):
    """The leader is killed amid traffic: once to be restarted at once, once for good."""
    with ExitStack() as stack:
        victim = stack.enter_context(live.worker("a"))
        wait_until_running(live, 1)
        for name in "bc":
            stack.enter_context(live.worker(name))
        times = []
        for restart in (True, False):
            wait_until_running(live, 3)
            live.send(corpus_stream(600, labelled_every=10, first=600 * len(times)), rate=200)
            victim.kill()
            killed = time.monotonic()
            victim.wait()
            if restart:
                victim = stack.enter_context(live.worker("a"))
            times.append(until_all_partitions_answer(live, killed))
        return times


def restore(live, count):
    """Each mail gets words of its own, so that the table grows as it would on that many different mails."""
    varied = (
        (
            id,
            raw.replace(b"\n\n", b"\n\n" + b" ".join(b"w%dx%d" % (id, n) for n in range(30)) + b"\n", 1),
            label,
        )
        for id, raw, label in corpus_stream(count, labelled_every=1)
    )
    with live.worker("first") as first:
        live.send(varied)
        live.wait_for(live.topics.label_results, count)
        memory = peak_megabytes(first)
    points = Snapshots(live.connection, live.topics).restore_points()
    began = time.monotonic()
    with live.worker("new"):
        return until_all_partitions_answer(live, began), count - (points[0].version if points else 0), memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 12_000 if parser.parse_args().quick else 100_000
    with stages() as stage:
        restarted, taken_over = kills(stage("kills"))
        print(
            f"Predictions resume {restarted:.1f} s after a kill and restart, {taken_over:.1f} s after a kill alone"
        )
        seconds, replayed, memory = restore(stage("restore"), count)
        print(f"A new worker predicts {seconds:.1f} s after its start, with {count:,} mails learned")
        print(
            f"It replayed {replayed:,} labels after the snapshot. The first worker peaked at {memory:.0f} MB"
        )


if __name__ == "__main__":
    main()
