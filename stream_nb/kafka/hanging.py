"""Tells a hanging transaction from one in progress, without looking at any clock.

A coordinator completes a transaction only once it has written a marker to each of its partitions. So records
that are open both before and after the coordinator says that it has nothing in progress there, hang.
"""

from stream_nb.kafka.client.inspector import Inspector, OpenTransaction, Producer
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.transaction_log import coordinating
from stream_nb.records.routing import is_route_topic
from stream_nb.records.wire import Partition

GROUP_OFFSETS = "__consumer_offsets"


def stage_partitions(inspector: Inspector, topics: Topics) -> list[Partition]:
    """Of all the stage's topics, the routed ones included."""
    routes = sorted(
        name
        for name in inspector.topic_names()
        if is_route_topic(topics.name, name) or name == topics.enriched
    )
    return [partition for topic in (*topics.all, *routes) for partition in inspector.partitions(topic)]


def group_partitions(inspector: Inspector, topics: Topics) -> list[Partition]:
    """The one that holds the group's offsets. There is none until the cluster has had a group."""
    partitions = inspector.partitions(GROUP_OFFSETS)
    return [coordinating(topics.group, partitions)] if partitions else []


def of_another_group(transaction: OpenTransaction, producer: Producer | None, topics: Topics) -> bool:
    """Groups share the partitions of their offsets, but one's open transaction does not hold up another."""
    if producer is None or transaction.partition.topic != GROUP_OFFSETS:
        return False
    return not producer.transactional_id.startswith(f"{topics.name}.")


def in_progress(transaction: OpenTransaction, producer: Producer | None) -> bool:
    return producer is not None and transaction.partition in producer.partitions


def still_open(inspector: Inspector, transaction: OpenTransaction) -> bool:
    """Whether nothing has ended it, and its producer has added nothing to it."""
    return transaction in inspector.open_transactions(transaction.partition)


def place(partition: Partition, offset: int) -> str:
    """How messages and the options of `repair` name a transaction."""
    return f"{partition.topic}:{partition.partition}@{offset}"
