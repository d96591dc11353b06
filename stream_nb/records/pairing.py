"""Pairs the predictions of two stages, and finds each pair's label, in a temporary file."""

import sqlite3
from collections.abc import Collection, Iterator

import msgspec
import xxhash

from stream_nb.metrics.comparison import Answer
from stream_nb.records.outputs import PredictionRecord, ResultRecord, Source

# A stage that scores a message this long after its label came is going over history, and not merely behind.
_LONG_AFTER_MS = 600_000
_STANDING = ("learned", "corrected", "withdrawn", "duplicate", "frozen")

# Ids, digests and places in topics are kept as hashes. `side` is 0 for A and 1 for B.
_TABLES = """
CREATE TABLE predictions (side INTEGER, match BLOB, message BLOB, time INTEGER, answer BLOB, UNIQUE (side, match));
CREATE TABLE results (message BLOB, source BLOB, time INTEGER, by_person INTEGER, overruled INTEGER, label TEXT);
CREATE INDEX results_by_message ON results (message);
"""
# Of a message that is in the input several times, only the first pair counts: the others are no new evidence.
_PAIRS = """
SELECT min(a.rowid), a.message, b.message, a.time, b.time, a.answer, b.answer
FROM predictions AS a JOIN predictions AS b ON b.side = 1 AND b.match = a.match
WHERE a.side = 0 GROUP BY a.message
"""
_MATCHED = """
SELECT count(*) FROM predictions AS a JOIN predictions AS b ON b.side = 1 AND b.match = a.match WHERE a.side = 0
"""
# Both stages may have answered one label, each under its own name for the class. It dates from the first answer,
# since a stage may be far behind.
# As in a model, a machine's label does not replace a person's, which a frozen stage does not check.
_LATEST_LABEL = """
SELECT min(label), min(time) FROM results WHERE message IN (?, ?)
GROUP BY source, label IS NULL HAVING NOT max(overruled)
ORDER BY max(by_person) DESC, min(time) DESC, min(rowid) DESC LIMIT 1
"""

_answer_decoder = msgspec.msgpack.Decoder(tuple[str | None, dict[str, float]])


class Pairing:
    """Stages that read the same topic are matched by input record, and others by id and digest.

    Times are those of the records, in milliseconds. Raises `sqlite3.Error` if the disk is full.
    """

    def __init__(self, same_input: bool) -> None:
        self.scored = [0, 0]
        """How many predictions each side has made."""
        self._same_input = same_input
        self._classes: set[str] = set()
        self._latest_classes: list[Collection[str]] = [(), ()]
        self._db = sqlite3.connect("")  # SQLite keeps a small cache, and deletes the file when it is closed.
        self._db.executescript(_TABLES)

    def add_prediction(self, side: int, prediction: PredictionRecord, time: int) -> None:
        source = prediction.source if isinstance(prediction.source, Source) else None
        message = match = _hash(prediction.id, prediction.digest)
        if source is not None and self._same_input:
            match = _hash(source)
        elif source is not None and prediction.id == f"{source.topic}:{source.partition}:{source.offset}":
            match = _hash(prediction.digest)  # The record had no id, so its stage named it after its place.
        answer = msgspec.msgpack.encode((prediction.label, prediction.probabilities))
        self._db.execute(
            "INSERT OR IGNORE INTO predictions VALUES (?, ?, ?, ?, ?)", (side, match, message, time, answer)
        )
        self.scored[side] += 1
        self._classes.update(prediction.probabilities)
        self._latest_classes[side] = prediction.probabilities

    def add_result(self, result: ResultRecord, time: int) -> None:
        overruled = result.outcome == "overruled"
        if overruled or result.outcome in _STANDING:
            message, by_person = _hash(result.id, result.digest), result.by == "person"
            row = message, _hash(result.source), time, by_person, overruled, result.label
            self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?)", row)
            self._classes.update([] if result.label is None else [result.label])

    def classes_differ(self) -> bool:
        """Whether a stage's last prediction lacks a class that others have, as it does after a renaming."""
        return any(len(latest) < len(self._classes) for latest in self._latest_classes)

    def unmatched(self) -> list[int]:
        """For each side, how many messages the other has not scored."""
        (matched,) = self._db.execute(_MATCHED).fetchone()
        count = "SELECT count(*) FROM predictions WHERE side = ?"
        return [self._db.execute(count, (side,)).fetchone()[0] - matched for side in (0, 1)]

    def pairs(self) -> Iterator[tuple[str | None, Answer, Answer]]:
        """Each message's label, if it has one now, and both answers."""
        for _, message_a, message_b, time_a, time_b, packed_a, packed_b in self._db.execute(_PAIRS):
            label, time = self._db.execute(_LATEST_LABEL, (message_a, message_b)).fetchone() or (None, 0)
            a = Answer(*_answer_decoder.decode(packed_a), after_label=time_a > time + _LONG_AFTER_MS)
            b = Answer(*_answer_decoder.decode(packed_b), after_label=time_b > time + _LONG_AFTER_MS)
            yield label, a, b

    def close(self) -> None:
        self._db.close()


def _hash(*parts: object) -> bytes:
    return xxhash.xxh3_128_digest(msgspec.msgpack.encode(parts))
