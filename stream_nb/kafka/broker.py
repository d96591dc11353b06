"""Apache Kafka itself, as one node on loopback, for trials and tests."""

import fcntl
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from stream_nb.errors import BrokerError
from stream_nb.kafka.jars import kafka_jars

HOST = "127.0.0.1"
CLUSTER_ID = "c3RyZWFtLW5iLWJyb2tlcg"  # any 16 bytes; fixed, so that several nodes can form a cluster
LEAST_JAVA = 17
START_SECONDS = 120  # 4 s on a quiet machine; recovering a large log on a busy one takes far longer
HANDOVER_SECONDS = 10  # the folder's last broker may still be shutting down

# Relative to the broker's folder, because Kafka splits a path at commas.
_DATA, _SETTINGS = "broker-data", "broker.properties"

JVM_OPTIONS = (
    "-Xmx768m",  # room for a few of the largest records at once
    "-XX:+UseSerialGC",  # this and the quick compiler alone leave the cores to the workers
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)

PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    # A dead worker's transaction blocks readers until this sweep finds it.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,  # the default takes 128 MB of the heap
}

# Runs a command, and sends it SIGTERM when standard input closes: that is, when this process ends in any way.
# After SIGKILL a lone broker may never finish an open transaction, and readers would hang for good.
_TIED_TO_STDIN = 'exec 3<&0; (read -r _ <&3; kill -TERM 0) & exec "$@" 3<&- </dev/null'


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class LocalBroker:
    """A broker whose data stays in `directory`. It can be stopped and started again.

    `properties` override Kafka's server settings, and `format_options` go to its storage tool.
    """

    def __init__(
        self,
        directory: Path | str,
        port: int = 0,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        self.directory = Path(directory).resolve()
        self.port = port or free_port()
        self.bootstrap = f"{HOST}:{self.port}"
        self.log_path = self.directory / "broker.log"
        self.properties = dict(properties or {})
        self.process: subprocess.Popen[bytes] | None = None
        self._format_options = format_options

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once the broker takes connections."""
        try:
            self._launch()
            self._await_port()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Sends SIGTERM and waits. Even if the wait is interrupted, the broker finishes its shutdown."""
        process, self.process = self.process, None
        if process is not None:
            process.communicate()

    def wait(self) -> None:
        """Blocks while the broker runs, and raises BrokerError if it ends by itself."""
        if self.process is not None:
            self.process.wait()
            raise self._failure("stopped by itself")

    def _launch(self) -> None:
        try:
            java = [find_java(), *JVM_OPTIONS, "-cp", f"{kafka_jars()}/*"]
            self.directory.mkdir(parents=True, exist_ok=True)
            log = self.log_path.open("ab")
        except OSError as error:
            raise BrokerError(f"the local broker cannot use {error.filename}: {error.strerror}") from None
        with log:
            self._lock(log)
            self._require_free_port()
            log.truncate(0)
            self._write_properties()
            if not (self.directory / _DATA / "meta.properties").exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", _SETTINGS]
                if subprocess.call(
                    [*java, *tool, *self._format_options], cwd=self.directory, stdout=log, stderr=log
                ):
                    raise self._failure("could not format its storage")
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _TIED_TO_STDIN, "sh", *java, "kafka.Kafka", _SETTINGS],
                cwd=self.directory,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _lock(self, log: IO[bytes]) -> None:
        """The broker inherits the locked log file, so the lock lasts exactly as long as it does."""
        deadline = time.monotonic() + HANDOVER_SECONDS
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.1)
        raise BrokerError(f"another broker is running in {self.directory}")

    def _require_free_port(self) -> None:
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError as error:
            raise BrokerError(f"cannot listen on {self.bootstrap}: {os.strerror(error.errno or 0)}") from None

    def _write_properties(self) -> None:
        controller = f"{HOST}:{free_port()}"
        properties = {
            **PROPERTIES,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dir": _DATA,
            **self.properties,
        }
        lines = (f"{key}={value}\n" for key, value in properties.items())
        (self.directory / _SETTINGS).write_text("".join(lines), "latin-1")  # as Java reads it

    def _await_port(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process is not None and self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return
            if time.monotonic() > deadline:
                raise self._failure(f"did not start within {START_SECONDS} s")
            time.sleep(0.05)
        raise self._failure("stopped while starting")

    def _failure(self, what: str) -> BrokerError:
        causes = re.findall(r"(?:Exception|Error): (.+)", self.log_path.read_text(errors="replace"))
        cause = f": {causes[-1]}" if causes else ""
        return BrokerError(f"the local broker {what}{cause} (see {self.log_path})")


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    needed = f"the local broker needs Java {LEAST_JAVA} or later"
    if not java:
        raise BrokerError(f"{needed}, and `java` is not on the PATH")
    banner = subprocess.run([java, "-version"], capture_output=True, errors="replace").stderr
    version = re.search(r'version "(\d+)', banner)
    if version is None or int(version[1]) < LEAST_JAVA:
        raise BrokerError(f"{needed}, and {java} says: {banner.strip().partition(chr(10))[0]}")
    return java
