"""What a starting worker takes over from its stage's description, and what it tells the stage in return."""

import logging
from dataclasses import replace
from typing import Any

from stream_nb.errors import SettingsError
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.description import Description, publish_description, read_description, renamed_topics
from stream_nb.kafka.topics import Topics
from stream_nb.records.layout import Layout
from stream_nb.stage.options import ScoreOptions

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
            route=self.score.route,
            enrich=self.score.enrich,
            avro=self.score.avro,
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
        if found.registry and self.score.registry is None and given.input not in given.renamed:
            raise SettingsError(
                "the stage reads its records through a schema registry: give --schema-registry,"
                f" or --input-topic {self.topics.input} to go on without one"
            )
        # A worker that does not know the stage's input does not know what is to be done with it either.
        if self.topics.input != given.input:
            self._adopt_input(found)
        if self.topics.foreign - given.foreign and not given.foreign - {given.input}:
            self._take(labels_layout=_completed(self.score.labels_layout, found.labels_layout))

    def _adopt_input(self, found: Description) -> None:
        own = self.score
        self._take(
            window=found.window if own.window == ScoreOptions().window else own.window,
            layout=_completed(own.layout, found.layout),
            route=own.route or found.route,
            enrich=own.enrich or found.enrich,
            avro=own.avro or found.avro,
            frozen=own.frozen or not found.learns,
        )

    def _take(self, **options: Any) -> None:
        for name, value in options.items():
            if value != getattr(self.score, name):
                log.info("Taking the stage's %s: %s", name.replace("_", " "), value)
        self.score = replace(self.score, **options)


def _completed(own: Layout, stage: Layout) -> Layout:
    """The fields, the filters and the map of labels are each the stage's, unless the worker was given others."""
    fields = replace(stage, user=own.user or stage.user) if own.is_standard else own
    layout = replace(fields, skip=own.skip or stage.skip, label_map=own.label_map or stage.label_map)
    return layout.of_changes(layout.id_is_key) if layout.changes else layout


def _warn_of_changes(old: Description, new: Description) -> None:
    for name, value in vars(new).items():
        if value != getattr(old, name):
            log.warning(
                "This worker changes the stage's %s from %s to %s. Give its other workers the same options",
                name,
                getattr(old, name),
                value,
            )
