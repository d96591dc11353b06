"""Real brokers for the tests."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager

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
def own_broker(directory, **options):
    """A LocalBroker for a test that stops, starts or secures it."""
    broker = LocalBroker(directory, **options)
    try:
        broker.start()
    except BrokerError as error:
        no_broker(error)
    try:
        yield broker
    finally:
        broker.stop()


@contextmanager
def relayed_broker(directory):
    """A LocalBroker with a second listener, which clients reach through `broker.relay`."""
    direct, behind, controller = (f"{HOST}:{free_port()}" for _ in range(3))
    with closing(Relay(int(behind.partition(":")[2]))) as relay:
        properties = {
            "listeners": f"PLAINTEXT://{direct},RELAYED://{behind},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{direct},RELAYED://{relay.address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
        }
        with own_broker(directory, port=int(direct.partition(":")[2]), properties=properties) as broker:
            broker.relay = relay
            yield broker
