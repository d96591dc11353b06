import json
from contextlib import ExitStack

import pytest

from tests.support.kafka import produce, read_json, read_topic, worker
from tests.support.shared import run_cli


class Running:
    """One stage on the session's broker, seen as its operator sees it."""

    def __init__(self, bootstrap, name, directory, stack):
        self.bootstrap, self.name, self.directory, self._stack = bootstrap, name, directory, stack
        self.env = {"STREAM_NB_BOOTSTRAP_SERVERS": bootstrap, "STREAM_NB_NAME": name}

    def start(self, state, *options):
        return self._stack.enter_context(worker(self.bootstrap, self.name, self.directory / state, *options))

    def cli(self, *arguments, **options):
        return run_cli(*arguments, env=self.env, **options)

    def send(self, values, topic="in", **options):
        return produce(self.bootstrap, f"{self.name}.{topic}", values, **options)

    def records(self, topic, count=0):
        return read_topic(self.bootstrap, f"{self.name}.{topic}", count)

    def read(self, topic, count=0, until=None):
        return read_json(self.bootstrap, f"{self.name}.{topic}", count, until)

    def metric(self, kind, holds=lambda _: True):
        """Waits for a metrics record, and returns the latest such."""

        def matching(records):
            return [record for record in records if record["type"] == kind and holds(record)]

        return matching(self.read("metrics", until=matching))[-1]

    def models(self, version, workers):
        """Waits until this many workers run at the version, and returns their checksums."""

        def checksums(records):
            running = [each for each in records if each["type"] == "worker" and each["state"] == "running"]
            at = {each["worker"]: each["model"] for each in running if each["model"]["version"] == version}
            return [model["checksum"] for model in at.values()] if len(at) >= workers else []

        return checksums(self.read("metrics", until=checksums))

    def inspect(self, *file):
        return json.loads(self.cli("model", "inspect", "--json", *file).stdout)


@pytest.fixture
def stage(bootstrap, name, tmp_path):
    with ExitStack() as stack:
        yield Running(bootstrap, name, tmp_path, stack)
