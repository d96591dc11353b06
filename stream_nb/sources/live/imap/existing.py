"""The mail that was in a folder before it was followed, or before it was renumbered."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from imapclient import DELETED

from stream_nb.sources.live.imap.arrivals import Arrivals, is_own_verdict
from stream_nb.sources.live.imap.folders import INBOX, Folder
from stream_nb.sources.live.imap.mailbox import FILED, PAGE_UIDS, Entry
from stream_nb.sources.live.imap.memory import Copy, Progress
from stream_nb.sources.live.outbox import BATCH_MAILS
from stream_nb.sources.parts import Known, Part
from stream_nb.sources.source import Source
from stream_nb.stage.message import Message

log = logging.getLogger(__name__)

# After a renumbering, an unknown mail this much older than the last look is not news. That keeps a move
# to another server, which may change every fingerprint, from publishing the whole folder again.
RENUMBERING_SLACK = 86_400.0


class Listing:
    """Notes a folder's mail from its headers, newest first, so that a later move is recognised."""

    def __init__(self, arrivals: Arrivals, folder: Folder, progress: Progress) -> None:
        self._arrivals, self._memory, self._folder, self._progress = (
            arrivals,
            arrivals.memory,
            folder,
            progress,
        )
        self._uids = arrivals.mailbox.uids(folder.name, 1, progress.unlisted)
        self._left = len(self._uids)

    def step(self) -> None:
        """Lists one page, so that new mail need not wait for a large folder."""
        start = max(0, self._left - PAGE_UIDS)
        entries = list(self._arrivals.mailbox.entries(self._folder.name, self._uids[start : self._left]))
        with self._memory.db:
            news = [entry for entry in entries if self._is_news(entry)]
        self._arrivals.take(self._folder, news, self._progress.renumbered)
        self._left, self._progress.unlisted = start, self._uids[start] if start else 0
        if not start:
            self._progress.renumbered = None
        with self._memory.db:
            self._memory.save_progress(self._progress)

    def _is_news(self, entry: Entry) -> bool:
        """If it is not, it is noted here."""
        if self._memory.at(entry):
            return False
        since = self._progress.renumbered
        if since is not None:
            if entry.fingerprint and (copy := self._memory.unnumbered(entry)):
                copy.uid, copy.received = entry.uid, entry.received
                self._memory.save(copy)
                return False
            if entry.received > since - RENUMBERING_SLACK or self._memory.history(entry.fingerprint):
                return True
        _note(self._arrivals, entry)
        return False


@dataclass(slots=True)
class _Stored(Message):
    entry: Entry | None = None


def learn_existing(arrivals: Arrivals, folders: Sequence[tuple[Folder, Progress]], limit: int) -> None:
    """Teaches the newest `limit` mails of each labelled folder, interleaved, once."""
    parts = [_part(arrivals, folder, progress, limit) for folder, progress in folders if folder.label]
    source, by_name = Source("mail", parts), {progress.name: progress for _, progress in folders}
    if source.total:
        log.info("Learning up to %s existing mails", f"{source.total:,}")
    mails, busy = iter(source), True
    while busy:
        busy = False
        with arrivals.outbox.batch():
            for mail in islice(mails, BATCH_MAILS):
                assert isinstance(mail, _Stored) and mail.entry
                arrivals.outbox.teach(mail, by="machine")
                _note(arrivals, mail.entry)
                by_name[mail.entry.folder].learn_next, busy = mail.entry.uid + 1, True
            for progress in by_name.values():
                if not busy:
                    progress.learn_next = progress.learn_end
                arrivals.memory.save_progress(progress)


def _part(arrivals: Arrivals, folder: Folder, progress: Progress, limit: int) -> Part:
    end = progress.learn_end = progress.learn_end or progress.next_uid
    uids = arrivals.mailbox.uids(folder.name, progress.learn_next or 1, end)[-limit:]
    progress.learn_next = uids[0] if uids else end
    return Part(folder.name, folder.label, uids.__len__, partial(_read, arrivals, folder, uids))


def _read(arrivals: Arrivals, folder: Folder, uids: Sequence[int], _: Known) -> Iterator[_Stored]:
    entries = (entry for entry in arrivals.mailbox.entries(folder.name, uids) if not entry.has(DELETED))
    for batch in arrivals.mailbox.bodies(entries):
        for entry, raw in batch:
            copy = arrivals.memory.at(entry)
            if raw and (
                folder.name == INBOX or not (is_own_verdict(folder, entry, raw) or (copy and copy.filed))
            ):
                yield _Stored(raw, label=folder.label, origin=str(entry), entry=entry)


def _note(arrivals: Arrivals, entry: Entry) -> None:
    if entry.fingerprint and not entry.has(DELETED) and not arrivals.memory.at(entry):
        copy = Copy.of(entry)
        copy.filed = entry.has(FILED)
        arrivals.memory.save(copy)
