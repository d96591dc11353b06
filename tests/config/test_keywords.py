import ssl
import subprocess
import sys
from datetime import timedelta

import click
import pytest

from stream_nb import SettingsError
from stream_nb.cli.main import cli
from stream_nb.config.groups import RunOptions
from stream_nb.config.keywords import from_keywords
from stream_nb.config.option import key_of, options_of
from tests.support.reference import commands


def read(**keywords):
    return from_keywords(RunOptions, "run", {"state_dir": "state", **keywords})


def typed(*arguments):
    with click.Context(cli, info_name="stream-nb") as root:
        ctx = cli.get_command(root, "run").make_context("run", ["--state-dir=state", *arguments], root)
    return RunOptions(**ctx.params)


def test_the_command_and_a_program_build_the_same_options():
    assert typed() == read()
    assert typed("--window=2h", "--route", "--cost=ham=9", "--kafka-setting=linger_ms=5") == read(
        window=timedelta(hours=2), route=True, cost={"ham": 9}, kafka_setting={"linger_ms": 5}
    )


def test_a_kafka_setting_can_be_a_python_object():
    objects = {"ssl_context": ssl.create_default_context(), "sasl_oauth_token_provider": object()}
    options = read(kafka_setting=objects)
    options.connection()
    assert dict(options.kafka_setting) == objects


def test_a_flag_that_is_turned_off_is_off(monkeypatch):
    monkeypatch.setenv("STREAM_NB_ROUTE", "true")
    assert [read(route=value).route for value in (None, False, "false")] == [True, False, False]


def test_a_negative_timedelta_is_refused():
    with pytest.raises(SettingsError, match="not a duration"):
        read(window=timedelta(seconds=-1))


LISTS = {"bootstrap_servers", "labels", "unsure", "cost", "text_field", "ignore_header", "kafka_setting"}
LISTS |= {"skip", "labels_skip", "label_map"}


@pytest.mark.parametrize("name", sorted(options_of(RunOptions).keys() - LISTS))
def test_a_list_for_one_value_is_refused_by_name(name):
    with pytest.raises(SettingsError, match=f"{name} .* takes one value, not a list"):
        read(**{name: ["1", "2"]})


def test_any_commands_key_may_stand_at_the_top_of_the_file_and_is_named(tmp_path, caplog):
    contexts = commands(click.Context(cli, info_name="stream-nb"))
    flags = {max(param.opts, key=len) for ctx in contexts for param in ctx.command.params}
    keys = {flag[2:] for flag in flags if flag.startswith("--")} - {"config"}
    others = [key for key in keys if key not in map(key_of, options_of(RunOptions))]
    (tmp_path / "c.toml").write_text("".join(f"{key} = 1\n" for key in others))
    assert read(config=tmp_path / "c.toml") == read()
    assert "password-file" in caplog.text


def test_an_embedded_stage_loads_no_command_line():
    program = "import sys, stream_nb; stream_nb.Stage(state_dir='s'); sys.exit('click' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
