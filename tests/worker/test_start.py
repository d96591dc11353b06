import time
from contextlib import closing

import pytest

from stream_nb.errors import BrokerError, LaterVersionError
from stream_nb.kafka.client.admin import administer
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.transactions import Transactor
from stream_nb.kafka.description import Description, publish_description
from stream_nb.kafka.provisioning import TopicPlan, look_up, provision
from stream_nb.kafka.topics import Topics, widen
from stream_nb.kafka.worker import start
from stream_nb.kafka.worker.start import propose_start, settle_start, warn_of_backlog
from stream_nb.records.wire import Outgoing, Partition
from tests.support.kafka import plain_admin, produce, wait_for
from tests.worker.running import rows


@pytest.fixture
def theirs(connection, name):
    """A stage that has not run, on another program's topics."""
    topics = Topics(name, {"input": f"{name}.tickets", "their_labels": f"{name}.moves"})
    provision(connection, [TopicPlan(topics.input, 2, {}), TopicPlan(topics.their_labels, 1, {})], None)
    return topics


def offsets(connection, topics, found):
    ids = {name: topic.id for name, topic in look_up(connection, topics.all).items()}
    return {(topic.rpartition(".")[2], n): offset for (topic, n), offset in found.offsets(ids).items()}


def committed(connection, topics):
    with administer(connection, "test") as admin:
        return admin.committed(topics.group)


def test_a_stage_from_now_leaves_out_history_and_nothing_else(stage, connection, theirs, caplog):
    options = {"preset": "textbook", "input_topic": theirs.input, "partitions": 1, "positive": "b"}

    def send(numbers, partition):
        produce(stage.bootstrap, theirs.input, rows(numbers), partition=partition)

    def predicted(count):
        return sorted(int(each["id"]) for each in stage.read("predictions", count))

    send(range(100, 105), partition=0)
    send(range(105, 108), partition=1)
    propose_start(connection, theirs, "now", None)  # by a worker that died before it joined
    send([0, 1], partition=0)
    with stage.embedded(from_="now", **options):
        assert predicted(2) == [0, 1]
        assert committed(connection, theirs)[Partition(theirs.input, 1)] == 3
        assert stage.metric("quality")["positive"] == "b"

    send([2], partition=1)
    widen(connection, theirs.input, 3)
    send([3], partition=2)
    with stage.embedded(from_="now", **options):
        assert predicted(4) == [0, 1, 2, 3]
    assert caplog.text.count("--from has no effect") == 2


def test_a_time_finds_the_first_record_since_then_in_each_topic(bootstrap, connection, theirs):
    day_ago = time.time() - 86_400
    for topic, partition, hours in (theirs.input, 0, (-2, 0, -1, 1)), (theirs.input, 1, (-3, -2)):
        for hour in hours:
            stamp = round(day_ago + hour * 3600) * 1000
            produce(bootstrap, topic, [{}], partition=partition, timestamp_ms=stamp)
    produce(bootstrap, theirs.their_labels, [{}], timestamp_ms=round(day_ago - 60) * 1000)
    found = propose_start(connection, theirs, day_ago - 1.2345, None)
    assert offsets(connection, theirs, found) == {("tickets", 0): 1, ("tickets", 1): 2, ("moves", 0): 1}


def test_the_first_of_two_workers_fixes_the_start_for_all(bootstrap, connection, theirs):
    produce(bootstrap, theirs.input, [{}], partition=0)
    with closing(Transactor(connection, theirs.name)) as transactor:
        proposed = []
        transactor.commit(  # A record whose transaction is still open is no history.
            [Outgoing(theirs.input, b"{}", partition=0)],
            before_end=lambda _: proposed.append(propose_start(connection, theirs, "now", None)),
        )
    proposed.append(propose_start(connection, theirs, "now", None))
    first, second = proposed
    assert (
        offsets(connection, theirs, first)["tickets", 0]
        == 1
        < offsets(connection, theirs, second)["tickets", 0]
    )
    assert settle_start(connection, theirs, "now", second) == first
    assert settle_start(connection, theirs, "earliest", None) == first

    with plain_admin(connection) as admin:
        admin.delete_topics([theirs.input])
    wait_for(lambda: not look_up(connection, [theirs.input]))
    provision(connection, [TopicPlan(theirs.input, 2, {})], None)
    assert offsets(connection, theirs, first) == {("moves", 0): 0}


def test_a_stage_that_began_without_the_option_is_not_moved(connection, theirs, caplog):
    publish_description(connection, theirs, Description())
    assert settle_start(connection, theirs, "now", propose_start(connection, theirs, "now", None)) is None
    assert "--from has no effect" in caplog.text


def test_a_large_history_is_named_until_the_stage_has_read_of_it(
    bootstrap, connection, theirs, caplog, monkeypatch
):
    monkeypatch.setattr(start, "LARGE_BACKLOG", 5)
    produce(bootstrap, theirs.input, [{}] * 6)
    produce(bootstrap, theirs.their_labels, [{}] * 4)
    warn_of_backlog(connection, theirs, {Partition(theirs.input, 0): 0})
    warn_of_backlog(connection, theirs, {})
    with closing(Consumer(connection, group_id=theirs.group)) as released_worker:
        released_worker.commit({Partition(theirs.input, 0): 1}, 30)
    warn_of_backlog(connection, theirs, {})
    [said] = caplog.messages
    assert f"{theirs.input} already holds about 6 records" in said and "--from now" in said
    assert propose_start(connection, theirs, "now", None) is None


@pytest.mark.parametrize(("value", "error"), [(b'{"format": 2}', LaterVersionError), (b"{", BrokerError)])
def test_a_start_that_cannot_be_read_stops_the_worker(bootstrap, connection, name, value, error):
    provision(connection, [TopicPlan(f"{name}.settings", 1, {})], None)
    produce(bootstrap, f"{name}.settings", [value], key=start.KEY)
    with pytest.raises(error, match="the stage's start"):
        settle_start(connection, Topics(name), "earliest", None)
