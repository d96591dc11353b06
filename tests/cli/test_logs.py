import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support.shared import COMMAND, run_cli

MISSING = ("classify", "gone\n\x1b[2J\u2028é", "--model", "m")


def lines(stderr):
    assert stderr.isascii() and stderr.replace("\n", "").isprintable()
    return [json.loads(line) for line in stderr.splitlines()]


def test_the_final_error_and_its_traceback_are_one_object_each():
    arguments = [*COMMAND, *MISSING, "--log-format=JSON", "--log-level=debug"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    arose, error = lines(done.stderr)
    assert (
        done.returncode == 1 and arose["level"] == "debug" and "no such file or folder" in arose["traceback"]
    )
    assert abs(datetime.now(UTC) - datetime.fromisoformat(error.pop("time"))).total_seconds() < 600
    message = "gone\n\\x1b[2J\\u2028é: no such file or folder"
    assert error == {"level": "error", "logger": "stream_nb", "message": message}


@pytest.mark.parametrize(
    ("arguments", "variable", "cause"),
    [
        (["run", "--window=soon", "--log-format=json"], "text", "not a duration"),
        (["--log-format=json", "user", "undo"], "text", "Missing argument"),
        (["run", "--config=json.toml"], "", "Missing option '--state-dir'"),
        (["--config=broken.toml", "run"], "json", "broken.toml"),
        (["run", "--nonsense"], "json", "No such option"),
    ],
)
def test_a_mistake_in_the_options_is_json_too(tmp_path, arguments, variable, cause):
    (tmp_path / "json.toml").write_text("[run]\nlog-format = 'json'")
    (tmp_path / "broken.toml").write_text("window =")
    done = run_cli(*arguments, env={"STREAM_NB_LOG_FORMAT": variable}, cwd=tmp_path, expect=2)
    [line] = lines(done.stderr)
    assert line["level"] == "error" and cause in line["message"]


def test_text_that_is_typed_wins_over_the_environment():
    done = run_cli("--log-format=text", *MISSING, env={"STREAM_NB_LOG_FORMAT": "json"}, expect=1)
    assert done.stderr.startswith("Error: gone")


CRASHING = """
import threading, warnings
from stream_nb.cli.main import cli, main

@cli.command()
def crash():
    warnings.warn("take care")
    thread = threading.Thread(target=lambda: {}["in a thread"])
    thread.start()
    thread.join()
    1 / 0

main()
"""


def test_warnings_and_crashes_are_json_too():
    done = subprocess.run(
        [sys.executable, "-c", CRASHING, "--log-format=json", "crash"], capture_output=True, text=True
    )
    warning, in_thread, crash = lines(done.stderr)
    assert done.returncode == 1 and "take care" in warning["message"]
    assert in_thread["traceback"].endswith("KeyError: 'in a thread'")
    assert (crash["level"], crash["message"]) == ("critical", "Unexpected ZeroDivisionError")
