"""Delay and false alarms of the drift detectors, beside river's ADWIN on the same seeded streams.

python -m benchmarks.drift [--quick]
"""

import argparse
import random
import statistics
import time

from rich.console import Console
from rich.table import Table
from river.drift import ADWIN

from stream_nb.metrics.drift import ErrorDrift, MixDrift

BEFORE = 5_000
AFTER = 5_000
ERROR_RISES = [(0.005, 0.02), (0.01, 0.05), (0.01, 0.20), (0.05, 0.10), (0.10, 0.20), (0.30, 0.40)]
SPAM_SHARES = [(0.30, 0.55), (0.30, 0.80), (0.50, 0.05)]


def error_drift():
    detector = ErrorDrift()
    return lambda wrong: detector.update(wrong) is not None


def mix_drift():
    detector = MixDrift()
    return lambda spam: detector.update({"spam" if spam else "ham": 1}) is not None


def adwin(rises_only=False):
    detector = ADWIN()

    def update(value):
        before = detector.estimation
        detector.update(int(value))
        return detector.drift_detected and (not rises_only or detector.estimation > before)

    return update


def adwin_rises():
    """ADWIN as an error alarm: like ours, it is not blamed for noticing a fall."""
    return adwin(rises_only=True)


def coin(rng, rate, count):
    return [rng.random() < rate for _ in range(count)]


def delay(make, before, after, runs):
    """The median number of values from the change to the alarm, and how many runs never had one."""
    delays = []
    for seed in range(runs):
        rng, update = random.Random(seed), make()
        # The change falls anywhere within a detector's block.
        for value in coin(rng, before, BEFORE + rng.randrange(1_000)):
            update(value)
        alarms = (n for n, value in enumerate(coin(rng, after, AFTER), 1) if update(value))
        delays.append(next(alarms, float("inf")))
    return f"{statistics.median(delays):,.0f} ({delays.count(float('inf'))} missed)"


def false_alarms(make, stream):
    update, start = make(), time.process_time()
    alarms = sum(map(update, stream))
    return f"{alarms} ({(time.process_time() - start) / len(stream) * 1e6:.1f} µs a value)"


def daily_swing(rng, count):
    """A share of spam that wanders between 25 and 35 %, which should wake nobody."""
    return [rng.random() < 0.25 + 0.1 * abs(n % 20_000 / 10_000 - 1) for n in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    runs, steady = (5, 50_000) if parser.parse_args().quick else (50, 1_000_000)
    rng = random.Random(1)
    errors, mixes = (error_drift, adwin_rises), (mix_drift, adwin)

    delays = Table("Change", "stream-nb", "ADWIN", title=f"Median delay in labels or verdicts, {runs} runs")
    for name, changes, makers in [("errors", ERROR_RISES, errors), ("spam share", SPAM_SHARES, mixes)]:
        for before, after in changes:
            cells = [delay(make, before, after, runs) for make in makers]
            delays.add_row(f"{name} {before:.1%} to {after:.1%}", *cells)

    alarms = Table("Stream", "stream-nb", "ADWIN", title=f"False alarms in {steady:,} values")
    streams = [(f"errors at {rate:.0%}", coin(rng, rate, steady), errors) for rate in (0.01, 0.05, 0.3)]
    streams.append(("spam share at 30%", coin(rng, 0.3, steady), mixes))
    streams.append(("spam share swinging 25% to 35%", daily_swing(rng, steady), mixes))
    for name, stream, makers in streams:
        alarms.add_row(name, *(false_alarms(make, stream) for make in makers))
    Console(width=110).print(delays, alarms)


if __name__ == "__main__":
    main()
