"""What a starting worker takes over from its stage's description, and what it tells the stage in return."""

import logging
from dataclasses import replace

from stream_nb.errors import SettingsError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.description import Description, publish_description, read_description, renamed_topics
from stream_nb.kafka.topics import Topics
from stream_nb.records.layout import STANDARD
from stream_nb.stage.score import ScoreOptions

log = logging.getLogger(__name__)


class Adoption:
    """`topics` and `score` are what the worker was given, completed by what the stage says of itself."""

    def __init__(self, connection: Connection, topics: Topics, score: ScoreOptions, keep: float) -> None:
        self.topics, self.score = topics, score
        self._connection, self._keep = connection, keep
        self.found = read_description(connection, topics.name)
        if self.found is not None:
            self._adopt(self.found, given=topics)
        labels = self.score.labels_layout
        if not labels.is_standard or labels.skip or self.score.registry is not None:
            self.topics = self.topics.with_labels_apart()

    def publish(self, replication: int | None) -> None:
        """Makes this worker's settings the stage's description, unless they are that already."""
        own = Description(
            topics=renamed_topics(self.topics),
            layout=self.score.layout,
            labels_layout=self.score.labels_layout,
            registry=self.score.registry is not None,
            decision=self.score.decision,
            ignored_headers=self.score.ignored_headers,
            explain=self.score.explain,
            own_features=self.score.extractor is not None,
            learns=not self.score.frozen,
            window=self.score.window,
            keep=self._keep,
        )
        if own == self.found:
            return
        if self.found is not None:
            _warn_of_changes(self.found, own)
        publish_description(self._connection, self.topics, own, replication)
        self.found = own

    def publish_again(self, replication: int | None) -> None:
        """After topics were deleted, since the description may have gone with them."""
        self.found = read_description(self._connection, self.topics.name)
        if self.found is None:
            self.publish(replication)

    def _adopt(self, found: Description, given: Topics) -> None:
        self.topics = found.complete(given)
        for role, topic in found.topics.items():
            if topic == getattr(self.topics, role) and topic not in given.renamed:
                option = role.removeprefix("their_").replace("_", "-")
                log.info("Taking the stage's --%s-topic %s", option, topic)
        # The layout belongs to the input: read with another, its records would be misread.
        if self.topics.input != given.input and self.score.layout == STANDARD != found.layout:
            log.info("Taking the stage's JSON fields for %s: %s", self.topics.input, found.layout)
            self.score = replace(self.score, layout=found.layout)
        taken = self.topics.foreign - given.foreign
        if taken - {self.topics.input} and self.score.labels_layout == STANDARD != found.labels_layout:
            log.info("Taking the stage's JSON fields for its labels: %s", found.labels_layout)
            self.score = replace(self.score, labels_layout=found.labels_layout)
        if taken and found.registry and self.score.registry is None:
            raise SettingsError(
                f"the stage reads {min(taken)} through a schema registry: give --schema-registry,"
                " or name the topic to read it without one"
            )


def _warn_of_changes(old: Description, new: Description) -> None:
    for name, value in vars(new).items():
        if value != getattr(old, name):
            log.warning(
                "This worker changes the stage's %s from %s to %s. Give its other workers the same options",
                name,
                getattr(old, name),
                value,
            )
