"""Asks about topics and groups, and changes them. Every method raises ClientError when Kafka fails it."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from kafka import errors
from kafka.admin import ConfigResource, MemberToRemove, OffsetSpec

from stream_nb.errors import BrokerError
from stream_nb.kafka.client.connection import Connection, close_quietly
from stream_nb.kafka.client.consumer import theirs
from stream_nb.kafka.client.errors import translated
from stream_nb.records.wire import Partition

_CLUSTER_DEFAULT = -1
_READY_MS = 60_000  # for new partitions to elect their leaders
_NO_COORDINATOR = (
    errors.CoordinatorNotAvailableError,
    errors.CoordinatorLoadInProgressError,
    errors.NotCoordinatorError,
)


class TopicInfo(NamedTuple):
    partitions: int
    id: str | None
    """A topic that is deleted and created again has a new one. Kafka before 2.8 gives none."""


class NewTopic(NamedTuple):
    partitions: int
    replication: int | None
    settings: Mapping[str, int | str]


class Admin:
    def __init__(self, connection: Connection) -> None:
        self.client = connection.admin()
        """kafka-python's own, for this package alone."""

    @translated()
    def topics(self, names: Collection[str]) -> dict[str, TopicInfo]:
        """Leaves out the topics that do not exist, and creates none."""
        topics = self.client.describe_topics(list(names))
        refused = errors.TopicAuthorizationFailedError
        if hidden := sorted(topic["name"] for topic in topics if topic["error_code"] == refused.errno):
            raise BrokerError(f"Kafka's ACLs give this user no access to {', '.join(hidden)}") from refused(
                hidden
            )
        return {
            topic["name"]: TopicInfo(len(topic["partitions"]), _text(topic.get("topic_id")))
            for topic in topics
            if topic["partitions"]
        }

    @translated()
    def settings(self, names: Collection[str]) -> dict[str, dict[str, str]]:
        """A topic that is missing, or whose settings the ACLs hide, has none."""
        resources = [ConfigResource("topic", name) for name in names]
        described = self.client.describe_configs(resources, config_filter="all") if names else {}
        return {
            name: {key: entry["value"] for key, entry in settings.items()}
            for name, settings in described.get("topic", {}).items()
        }

    @translated()
    def create(self, topics: Mapping[str, NewTopic], dry_run: bool = False) -> dict[str, str]:
        """Returns Kafka's reason for each topic that it refused. One that exists already is no refusal."""
        wanted = {
            name: {
                "num_partitions": topic.partitions,
                "replication_factor": topic.replication or _CLUSTER_DEFAULT,
                "configs": {key: str(value) for key, value in topic.settings.items()},
            }
            for name, topic in topics.items()
        }
        results = self.client.create_topics(wanted, validate_only=dry_run, raise_errors=False)["topics"]
        refused = {
            result["name"]: result["error_message"] or errors.for_code(result["error_code"]).__name__
            for result in results
            if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno)
        }
        if not dry_run:
            self.client.wait_for_topics(topics.keys() - refused.keys(), _READY_MS)
        return refused

    @translated()
    def change_settings(self, name: str, changes: Mapping[str, int | str], dry_run: bool = False) -> bool:
        """Returns whether Kafka allowed it."""
        resource = ConfigResource("topic", name, {key: str(value) for key, value in changes.items()})
        result = self.client.alter_configs([resource], validate_only=dry_run, raise_on_unknown=False)
        return bool(result["topic"][name] == "OK")

    @translated()
    def widen(self, name: str, partitions: int) -> bool:
        """Add partitions until the topic has this many. Returns whether Kafka allowed it."""
        (result,) = self.client.create_partitions({name: partitions}, raise_errors=False).results
        if result.error_code not in (0, errors.InvalidPartitionsError.errno):  # another worker was quicker
            return False
        self.client.wait_for_topics([name], _READY_MS)
        return True

    def spans(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        """The offsets that each partition holds, those of open transactions included."""
        starts = self._offsets(partitions, OffsetSpec.EARLIEST)
        ends = self._offsets(partitions, OffsetSpec.LATEST)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def readable_ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where each partition's first open transaction begins, or else its end."""
        return self._offsets(partitions, OffsetSpec.LATEST, isolation_level="read_committed")

    @translated()
    def trim(self, starts: Mapping[Partition, int]) -> None:
        """Delete the records before these offsets."""
        self.client.delete_records(dict(zip(theirs(starts), starts.values(), strict=True)))

    @translated()
    def committed(self, group: str, patience: float = 5) -> dict[Partition, int]:
        """Waits `patience` seconds for the group's coordinator. A new cluster makes one only when it is asked."""
        deadline = time.monotonic() + patience
        while True:
            try:
                offsets = self.client.list_group_offsets({group: None})[group]
            except _NO_COORDINATOR:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.1)
            else:
                return {Partition(*partition): at.offset for partition, at in offsets.items()}

    @translated()
    def members(self, group: str) -> list[str]:
        """The fixed identities of the group's members, which for a stage are its workers' ids."""
        members = self.client.describe_groups([group])[group]["members"]
        return [member["group_instance_id"] for member in members if member.get("group_instance_id")]

    @translated()
    def assigned(self, group: str) -> set[Partition] | None:
        """The partitions that the group's members own between them. None while they are being shared out."""
        described = self.client.describe_groups([group])[group]
        if described["group_state"] != "Stable":
            return None
        assignments = [member["member_assignment"] for member in described["members"]]
        return {
            Partition(owned["topic"], index)
            for assignment in filter(None, assignments)
            for owned in assignment["assigned_partitions"]
            for index in owned["partitions"]
        }

    @translated()
    def remove_member(self, group: str, identity: str) -> None:
        self.client.remove_group_members(group, [MemberToRemove(group_instance_id=identity)])

    def close(self) -> None:
        close_quietly(self.client)

    @translated()
    def _offsets(self, partitions: Collection[Partition], which: Any, **options: str) -> dict[Partition, int]:
        if not partitions:
            return {}
        found = self.client.list_partition_offsets(dict.fromkeys(theirs(partitions), which), **options)
        return {Partition(*partition): at.offset for partition, at in found.items()}


@contextmanager
def administer(connection: Connection, action: str) -> Iterator[Admin]:
    """An Admin for one job. A failure says "cannot `action`", and why."""
    admin = Admin(connection)
    try:
        with connection.explained(action):
            yield admin
    finally:
        admin.close()


def _text(topic_id: object) -> str | None:
    return None if topic_id is None else str(topic_id)
