"""Compares two stages by what they have published."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.description import stage_topics
from stream_nb.kafka.provisioning import partition_counts
from stream_nb.kafka.replica import Replica
from stream_nb.kafka.tail import Tail
from stream_nb.kafka.topics import Topics
from stream_nb.metrics.comparison import Comparison
from stream_nb.model.class_names import ClassNames
from stream_nb.records.outputs import PredictionRecord, ResultRecord, decode_record
from stream_nb.records.pairing import Pairing
from stream_nb.records.wire import Incoming


def compare(
    connection: Connection, names: Sequence[str], since: float | None, until: float | None
) -> dict[str, Any]:
    """The figures of two stages, on the messages that both have scored between these Unix times."""
    a, b = (_find_stage(connection, name) for name in names)
    if a.predictions == b.predictions:
        raise SettingsError(
            f"both stages write to {a.predictions}, so their predictions cannot be told apart"
        )
    same_input = a.input == b.input
    try:
        with closing(Pairing(same_input)) as pairing:
            unreadable = sum(
                _load(connection, pairing, side, topics, since, until) for side, topics in enumerate((a, b))
            )
            renamings = [_class_names(connection, each) for each in (a, b) if pairing.classes_differ()]
            comparison = Comparison(partial(_name_now, renamings))
            for label, answer_a, answer_b in pairing.pairs():
                comparison.add(label, answer_a, answer_b)
            unmatched = pairing.unmatched()
    except sqlite3.OperationalError as error:
        raise StreamNBError(
            f"cannot keep the predictions in a temporary file ({error}): set TMPDIR, or give a later --since"
        ) from None
    report = comparison.report()
    for key, name, scored, alone in zip("ab", names, pairing.scored, unmatched, strict=True):
        repeats = scored - alone - report["messages"] - report["retired"]
        report[key] = {"name": name, "scored": scored, "unmatched": alone, "repeats": repeats, **report[key]}
    return {
        "matched_by": "input-record" if same_input else "id-and-digest",
        "unreadable": unreadable,
        **report,
    }


def _find_stage(connection: Connection, name: str) -> Topics:
    topics = stage_topics(connection, Topics(name))
    if not partition_counts(connection, [topics.predictions]):
        raise StreamNBError(
            f"Kafka at {connection.bootstrap_servers} has no stage called {name}: {topics.predictions} is missing"
        )
    return topics


def _class_names(connection: Connection, topics: Topics) -> ClassNames:
    """Only the stage's model knows which of its classes were renamed, merged or retired."""
    if not partition_counts(connection, [topics.learn]):
        return ClassNames()
    with closing(Replica(connection, topics)) as replica:
        replica.catch_up()
        return ClassNames() if replica.model is None else replica.model.names


def _name_now(renamings: list[ClassNames], label: str) -> str | None:
    """A change in either stage counts for both, so that neither is wrong for using another name."""
    name: str | None = label
    for names in renamings:
        name = name and names.current(name)
    return name


def _load(
    connection: Connection,
    pairing: Pairing,
    side: int,
    topics: Topics,
    since: float | None,
    until: float | None,
) -> int:
    """Returns how many records could not be read. Labels count however late they came."""
    unreadable = 0
    first, last = 1000 * (since or 0), math.inf if until is None else 1000 * until
    for record in _published(connection, topics, since):
        if record.topic == topics.label_results:
            if (result := decode_record(record.value, ResultRecord)) is None:
                unreadable += 1
            else:
                pairing.add_result(result, record.timestamp)
        elif first <= record.timestamp < last:
            if (prediction := decode_record(record.value, PredictionRecord)) is None:
                unreadable += 1
            else:
                pairing.add_prediction(side, prediction, record.timestamp)
    return unreadable


def _published(connection: Connection, topics: Topics, since: float | None) -> Iterator[Incoming]:
    with Tail(connection, [topics.predictions, topics.label_results], since or "beginning") as tail:
        while not tail.caught_up:
            yield from tail.poll(0.1)
