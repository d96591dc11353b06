"""No cluster runs the manifest. It is checked against Kubernetes' schema, and its commands are run here."""

import json
import os
import re
import subprocess

import click
import kubernetes_validate
import pytest
import yaml

from stream_nb.cli.main import cli
from tests.support.kafka import PATIENCE, wait_for
from tests.support.shared import COMMAND, ROOT
from tests.worker.test_probes import ask

MANIFEST = list(yaml.safe_load_all((ROOT / "deploy" / "kubernetes.yml").read_text()))
[SETTINGS] = [each["data"] for each in MANIFEST if each["kind"] == "ConfigMap"]
PODS = {
    each["metadata"]["name"]: each["spec"]["template"]
    for each in MANIFEST
    if "template" in each.get("spec", {})
}
WORKER, MONITOR = (pod["spec"]["containers"][0] for pod in PODS.values())


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_the_manifest_fits_the_schema(version):
    for resource in MANIFEST:
        assert kubernetes_validate.validate(resource, version, strict=True) == version


def test_the_check_would_notice_a_misspelled_field():
    misspelled = json.loads(json.dumps(MANIFEST[1]).replace("livenessProbe", "livelinessProbe"))
    with pytest.raises(kubernetes_validate.ValidationError, match="livelinessProbe"):
        kubernetes_validate.validate(misspelled, "1.37", strict=True)


def test_each_selector_finds_its_pods():
    for resource in MANIFEST[1:]:
        selector = resource["spec"]["selector"]
        assert (
            selector.get("matchLabels", selector) == PODS[resource["metadata"]["name"]]["metadata"]["labels"]
        )


@pytest.mark.parametrize(("container", "port"), [(WORKER, "health_port"), (MONITOR, "port")])
def test_the_commands_take_their_arguments_and_variables(container, port, monkeypatch):
    links = {"STREAM_NB_PORT": "tcp://10.0.0.1:80", "STREAM_NB_HEALTH_PORT": "tcp://10.0.0.1:81"}
    for variable, value in (SETTINGS | links).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.delenv("STREAM_NB_LOG_FORMAT")  # It would change this process's log.
    program, command = container["command"]
    with click.Context(cli, info_name=program) as root:
        given = cli.get_command(root, command).make_context(command, list(container["args"]), root).params
    assert (given["bootstrap_servers"], given[port]) == ("kafka:9092", container["ports"][0]["containerPort"])


def test_the_workers_command_answers_its_probes_logs_json_and_stops_on_sigterm(bootstrap, name, tmp_path):
    here = [f"--state-dir={tmp_path}", "--health-port=0", "--health-bind=127.0.0.1"]  # The last one wins.
    variables = SETTINGS | {"STREAM_NB_BOOTSTRAP_SERVERS": bootstrap, "STREAM_NB_NAME": name}
    arguments = [*COMMAND, *WORKER["command"][1:], *WORKER["args"], *here]
    with subprocess.Popen(
        arguments, env=os.environ | variables, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = re.search(r"http://\S+", json.loads(process.stderr.readline())["message"])[0]
            for probe in "startupProbe", "readinessProbe", "livenessProbe":
                path = WORKER[probe]["httpGet"]["path"]
                wait_for(lambda path=path: ask(url, path)[0] == 200, probe)
            process.terminate()
            lines = [json.loads(line) for line in process.communicate(timeout=PATIENCE)[1].splitlines()]
        finally:
            process.kill()
    assert process.returncode == 0 and lines[-1]["message"].endswith("has stopped")
