"""Streams messages through the demo's stage, for a person at a terminal or for a log."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NoReturn

from stream_nb.classifier.message import Message
from stream_nb.demo.stage import DemoStage, Task
from stream_nb.errors import StreamNBError
from stream_nb.files.parts import Item, Unusable
from stream_nb.metrics.confusion import share
from stream_nb.monitor import terminal, wording
from stream_nb.monitor.board import View
from stream_nb.records.metrics import Figures
from stream_nb.text import printable

# For a person, the stream starts slowly enough to watch the first lessons, and grows e-fold in
# GROWTH_SECONDS. The public corpus then takes 45 s.
FIRST_RATE = 8
GROWTH_SECONDS = 10
TICK_SECONDS = 0.1
MAX_BATCH = 200
# For a person, one message in this many goes without its label, so that the page has something to review.
UNLABELLED_ONE_IN = 10
# For a log, one line after this many messages, and another each time that they have grown fourfold.
FIRST_STRETCH = 25
STALL_SECONDS = 120
LAST_BATCH_SECONDS = 2
LAST_PREDICTIONS = 5

_WITHHELD = f"One message in {UNLABELLED_ONE_IN} comes without its label, for you to review on the page."


class Demo:
    def __init__(self, stage: DemoStage, entries: Iterator[Item], notes: Sequence[str]) -> None:
        self._stage, self._entries, self._notes = stage, entries, notes
        self._sent = self._labelled = self._unusable = 0
        self._first_unusable: Unusable | None = None
        self._ended = False

    def watch(self) -> NoReturn:
        """Show the live view until Ctrl-C, also after the stream's end, so that the page can be tried."""
        stopping = threading.Event()
        sender = Task(lambda: self._pace(stopping))

        def notes() -> list[str]:
            sender.check()
            self._stage.check()
            ending = [f"All {self._sent:,} are sent. {self._hint()}"] if self._ended else []
            return [*self._notes, _WITHHELD, *self._left_out(), *ending]

        try:
            terminal.show(self._stage.link.board, notes)
        finally:
            stopping.set()
            sender.thread.join(LAST_BATCH_SECONDS)

    def _pace(self, stopping: threading.Event) -> None:
        owed = 0.0
        while not self._ended and not stopping.wait(TICK_SECONDS):
            owed = min(owed + (FIRST_RATE + self._sent / GROWTH_SECONDS) * TICK_SECONDS, MAX_BATCH)
            self._send(int(owed), withholding=True)
            owed -= int(owed)

    def _left_out(self) -> list[str]:
        first = self._first_unusable
        return [f"{self._unusable:,} could not be read. The first is {first}"] if first else []

    def _hint(self) -> str:
        return (
            "Try the page's Review and History."
            if self._labelled
            else "None had a label, so nothing was learned."
        )

    def run_to_end(self) -> None:
        """Send at full speed, and print the error rate of each stretch of the stream."""
        print(
            *map(printable, self._notes),
            "",
            f"{'messages':>17}  {'errors':>6}  error rate",
            sep="\n",
            flush=True,
        )
        before: Figures = Figures()
        while not self._ended:
            first, last = self._sent + 1, max(4 * self._sent, FIRST_STRETCH)
            while self._sent < last and not self._ended:
                self._send(min(last - self._sent, MAX_BATCH))
            after = self._settle().quality
            errors, stretch = after.errors - before.errors, f"{first:,} to {self._sent:,}"
            rate = wording.percent(share(errors, after.labelled - before.labelled))
            if self._sent >= first:
                print(f"{stretch:>17}  {errors:>6,}  {rate:>10}", flush=True)
            before = after
        print("" if self._labelled else self._hint())

    def _send(self, count: int, withholding: bool = False) -> None:
        entries = list(islice(self._entries, count))
        batch = [entry for entry in entries if isinstance(entry, Message)]
        unusable = [entry for entry in entries if isinstance(entry, Unusable)]
        self._unusable += len(unusable)
        self._first_unusable = self._first_unusable or next(iter(unusable), None)
        if withholding:
            batch = [
                replace(message, label=None) if number % UNLABELLED_ONE_IN == 0 else message
                for number, message in enumerate(batch, self._sent + 1)
            ]
        self._stage.send(batch)
        self._sent += len(batch)
        self._labelled += sum(message.label is not None for message in batch)
        self._ended = len(entries) < count

    def _settle(self) -> View:
        """Wait until the stage has reported on everything that was sent."""
        progress, deadline = None, 0.0
        while True:
            self._stage.check()
            view = self._stage.link.board.view(watching=True)
            scored = view.quality.predictions + sum(view.quality.dead_letters.values())
            if scored >= self._sent and sum(view.quality.outcomes.values()) >= self._labelled:
                return view
            if scored != progress:
                progress, deadline = scored, time.monotonic() + STALL_SECONDS
            elif time.monotonic() > deadline:
                raise StreamNBError(
                    " ".join([f"the stage stalled after {scored:,} messages.", *view.problems])
                )
            time.sleep(TICK_SECONDS)

    def print_summary(self) -> None:
        view = self._stage.link.board.view()
        quality = view.quality
        print(*map(printable, self._left_out()), "The last predictions:", sep="\n")
        for row in view.recent[:LAST_PREDICTIONS]:
            verdict = f"{row.label or 'none'}{'?' * row.unsure}"
            print(
                printable(
                    f"  {verdict:<6} {wording.percent(row.probability):>6}  {row.subject or row.id:.70}"
                )
            )
        print(
            f"\n{quality.predictions:,} predictions, each made before its label was learned:"
            f" {quality.errors:,} errors ({wording.percent(quality.error_rate)}),"
            f" {wording.percent(quality.recent.error_rate)} in the last {quality.recent.labelled:,}."
            f"\nLabels: {wording.counts(quality.outcomes)}. Dead letters: {wording.counts(quality.dead_letters)}.",
            flush=True,
        )
