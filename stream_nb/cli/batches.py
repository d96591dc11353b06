"""What train, classify and evaluate share: a source's messages as examples for one model, batch by batch."""

import gc
import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from stream_nb.classifier.classifier import Classifier
from stream_nb.classifier.examples import Example
from stream_nb.classifier.message import Message
from stream_nb.cli.fit import check_fit, known_features, may_hold_times
from stream_nb.cli.progress import progress
from stream_nb.errors import InputError, SettingsError, StreamNBError
from stream_nb.files.columns import listing
from stream_nb.files.parts import Item, Unusable
from stream_nb.files.source import Order, Source
from stream_nb.files.streams import display_name
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings

# Enough mails to spread numpy's cost per call, and few enough bytes to stay in the CPU's cache.
BATCH_MESSAGES = 128
BATCH_BYTES = 1 << 19
# A batch makes thousands of short-lived objects, which the default setting searches over and over.
GC_THRESHOLD = 10_000

Batch = list[tuple[str, Example | InputError]]
"""Each message's origin, with its example or the reason why it has none."""

log = logging.getLogger(__name__)


def new_model(source: Source, options: dict[str, Any]) -> Model:
    return Model(Settings.create(**{"preset": "mail" if source.kind == "mail" else "auto", **options}))


def require_labels(source: Source) -> None:
    if source.unlabelled:
        raise SettingsError(
            f"{source.unlabelled[0]} has no label; write it as in spam={source.unlabelled[0]}"
        )


def nothing_labelled(source: Source, unlabelled: int) -> StreamNBError:
    paths = listing(display_name(part.path) for part in source.parts)
    if unlabelled:
        return SettingsError(f"no row of {paths} has a label; name the column of labels with --target")
    return StreamNBError(f"there is no message that can be used in {paths}")


def read_batches(
    source: Source,
    classifier: Classifier,
    model: Model,
    doing: str,
    order: Order,
    show: bool = True,
    user: str | None = None,
) -> Iterator[Batch]:
    """The source, with a progress bar. Only messages to classify are read in the given order."""
    if user is not None:
        model.check_takes_users()
    known = known_features(model, learning=order != "given")
    entries = source.read(known, order, partial(may_hold_times, model))
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    trained, checked = model.learned > 0, set()
    with progress(doing, source.total if show and sys.stderr.isatty() else None, show) as advance:
        for chunk in _chunks(entries):
            messages = [entry for entry in chunk if isinstance(entry, Message)]
            if user is not None:
                messages = [replace(message, users=(user,)) for message in messages]
            examples = iter(classifier.prepare(messages, model))
            batch = [(e.origin, e.error if isinstance(e, Unusable) else next(examples)) for e in chunk]
            if trained:
                # Each table has columns of its own, while all mail is alike.
                for name, rows in groupby(batch, _table_name) if source.kind == "table" else [("", batch)]:
                    if name not in checked and check_fit(list(rows), model):
                        checked.add(name)
            yield batch
            advance(len(batch))


def _table_name(row: tuple[str, object]) -> str:
    return row[0].partition(", line ")[0]


def _chunks(entries: Iterable[Item]) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    size = 0
    try:
        for entry in entries:
            chunk.append(entry)
            if isinstance(entry, Message):
                content = entry.content
                size += (
                    len(content) if isinstance(content, bytes) else sum(map(sys.getsizeof, content.values()))
                )
            if len(chunk) == BATCH_MESSAGES or size > BATCH_BYTES:
                yield chunk
                chunk, size = [], 0
    except (StreamNBError, OSError):
        yield chunk  # What was read before the fault is still dealt with.
        raise
    if chunk:
        yield chunk


class Refusals:
    """Counts the messages that could not be learned. A table is its owner's to mend, so its first one stops."""

    def __init__(self, source: Source, skip_bad: bool) -> None:
        self.count = 0
        self._strict = source.kind == "table" and not skip_bad

    def add(self, origin: str, reason: object) -> None:
        if self._strict:
            raise InputError(f"{origin}: {reason} (--skip-bad passes over such rows)")
        log.warning("Passed over %s: %s", origin, reason)
        self.count += 1
