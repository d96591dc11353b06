import uuid

import pytest

from tests.support.brokers import relayed_cluster, session_broker
from tests.support.programs import QUICK


@pytest.fixture(scope="session", autouse=QUICK)
def _without_java(tmp_path_factory):
    """Keeps `make quick` quick: a test that starts Kafka past the helpers of tests/support finds no Java."""
    java = tmp_path_factory.mktemp("no-java") / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'this test must call skip_if_quick' >&2\n")
    java.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_HOME", str(java.parents[1]))
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_state_home(tmp_path_factory):
    """The monitor keeps its history there unless it is told another place."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """The address of a real Kafka broker, shared by the whole session."""
    with session_broker(tmp_path_factory.mktemp("broker")) as address:
        yield address


@pytest.fixture(scope="session")
def registry_url(tmp_path_factory):
    """The address of a real schema registry, shared by the whole session."""
    from tests.support.registry import real_registry

    with real_registry(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def name():
    """A prefix for topics and groups that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def connection(bootstrap):
    from stream_nb.kafka.client.connection import Connection

    return Connection(bootstrap)


@pytest.fixture
def topics(connection, name):
    """A fresh stage's topics, created with two partitions."""
    from stream_nb.kafka.topics import Topics, ensure_topics

    topics = Topics(name)
    ensure_topics(connection, topics, partitions=2)
    return topics


@pytest.fixture(scope="session")
def _relayed_broker(tmp_path_factory):
    with relayed_cluster(tmp_path_factory.mktemp("relayed")) as [broker]:
        yield broker


@pytest.fixture
def relayed(_relayed_broker):
    """A second, local broker, at `.bootstrap` and behind `.relay`, whose connections a test can cut."""
    yield _relayed_broker
    _relayed_broker.relay.mend()
