"""The stage and its topics for a program of one's own.

Keyword options are the command line's, read by the same code, so they also come from STREAM_NB_* and
from a configuration file, and mean the same everywhere.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Self

from stream_nb.config.groups import KafkaOptions, RunOptions
from stream_nb.config.keywords import from_keywords
from stream_nb.errors import SettingsError
from stream_nb.kafka.description import stage_topics
from stream_nb.kafka.follower import Follower
from stream_nb.kafka.worker.worker import Worker
from stream_nb.records.outputs import PredictionRecord, ResultRecord
from stream_nb.records.wire import Location

_FOLLOWED = {"predictions": PredictionRecord, "label-results": ResultRecord, "metrics": None}


class Stage:
    """A worker, as `stream-nb run` starts it, with that command's options as keywords.

    `features` replaces the built-in features. It gets a raw mail as bytes, or a JSON record's fields as
    a dict, and returns what `NaiveBayes.learn_one` takes. If it raises, that message becomes a dead letter.
    Every worker of a stage must use the same function.
    """

    def __init__(self, *, features: Callable[[Any], Mapping[str, Any]] | None = None, **options: Any) -> None:
        given = from_keywords(RunOptions, "run", options)
        self._worker = Worker(given.connection(), given.topics(), given.worker_options(features))

    def run(self) -> None:
        """Work until `stop` is called."""
        self._worker.run()

    def stop(self) -> None:
        """Make `run` return after the batch in hand. Safe from a signal handler or another thread."""
        self._worker.stop()


class Subscription:
    """Iterates over the records of one of a stage's output topics, as dicts, with the Kafka options as keywords.

    Kafka keeps the position under `group`, and a new group starts at the oldest record. A record counts
    as done when the next is asked for, so after a crash some may come again, but none is missed.
    """

    def __init__(
        self, topic: Literal["predictions", "label-results", "metrics"], *, group: str, **options: Any
    ) -> None:
        if topic not in _FOLLOWED:
            raise SettingsError(f"the topic must be one of {', '.join(_FOLLOWED)}")
        given = from_keywords(KafkaOptions, "subscription", options)
        connection = given.connection()
        topics = stage_topics(connection, given.topics())
        followed = getattr(topics, topic.replace("-", "_"))
        self._follower = Follower(connection, followed, f"{topics.group}.{group}")
        self._kind = _FOLLOWED[topic]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._follower.close()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._follower.objects(self._kind)

    def original(self, prediction: Mapping[str, Any]) -> bytes | None:
        """The input that a prediction is about, or None if Kafka no longer has it."""
        return self._follower.value_at(Location(**prediction["source"]))

    def stop(self) -> None:
        """End the iteration. Safe from a signal handler or another thread."""
        self._follower.stop()
