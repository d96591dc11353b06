"""Real brokers for the tests."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from stream_nb.errors import BrokerError
from stream_nb.kafka.broker import HOST, PROPERTIES, LocalBroker, free_port
from tests.support.relay import Relay

# testcontainers drives Confluent's image. Its 7.9 is Apache Kafka 3.9.
IMAGE = "confluentinc/cp-kafka:7.9.0"


def no_broker(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no Kafka broker: {reason}")


@contextmanager
def session_broker(directory):
    """The address of a broker in a container where a Docker engine answers, else from `stream-nb broker`."""
    with container_broker() if docker_answers() else command_broker(directory) as address:
        yield address


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def container_broker():
    from testcontainers.kafka import KafkaContainer

    container = KafkaContainer(IMAGE).with_kraft()
    for key, value in PROPERTIES.items():
        if key.startswith(("offsets.", "transaction.", "group.")):
            container.with_env("KAFKA_" + key.upper().replace(".", "_"), str(value))
    container.start(timeout=120)
    try:
        yield container.get_bootstrap_server()
    finally:
        container.stop()


@contextmanager
def command_broker(directory):
    command = [sys.executable, "-m", "stream_nb", "broker", "--port", "0", "--dir", directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip() or no_broker(process.stderr.read())
        finally:
            process.terminate()


@contextmanager
def running(*brokers):
    """Starts LocalBrokers together, as the nodes of a cluster must."""
    try:
        try:
            _together(LocalBroker.start, brokers)
        except BrokerError as error:
            no_broker(error)
        yield
    finally:
        _together(LocalBroker.stop, brokers)


def _together(action, brokers):
    with ThreadPoolExecutor() as pool:
        list(pool.map(action, brokers))


@contextmanager
def own_broker(directory, **options):
    """A LocalBroker for a test that stops, starts or secures it."""
    broker = LocalBroker(directory, **options)
    with running(broker):
        yield broker


@contextmanager
def relayed_cluster(directory, size=1):
    """LocalBrokers, each with a second listener that clients reach through `broker.relay`."""
    controllers = [f"{HOST}:{free_port()}" for _ in range(size)]
    shared = {
        "controller.quorum.voters": ",".join(f"{node}@{address}" for node, address in enumerate(controllers)),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "default.replication.factor": size,
        "offsets.topic.replication.factor": size,
        "transaction.state.log.replication.factor": size,
        "min.insync.replicas": size // 2 + 1,
        "transaction.state.log.min.isr": size // 2 + 1,
    }
    with ExitStack() as stack:
        brokers = []
        for node, controller in enumerate(controllers):
            broker, behind = LocalBroker(directory / f"broker-{node}"), free_port()
            broker.relay = stack.enter_context(closing(Relay(behind)))
            direct = f"PLAINTEXT://{broker.bootstrap}"
            broker.properties = shared | {
                "node.id": node,
                "listeners": f"{direct},RELAYED://{HOST}:{behind},CONTROLLER://{controller}",
                "advertised.listeners": f"{direct},RELAYED://{broker.relay.address}",
            }
            brokers.append(broker)
        with running(*brokers):
            yield brokers
