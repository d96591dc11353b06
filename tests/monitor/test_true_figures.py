"""Things go wrong on real Kafka, and the page, the terminal, `status`, /metrics and /health all say so."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stream_nb.kafka.broker import HOST, free_port
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.topics import Topics, ensure_topics
from tests.support.browser import LAPTOP, chromium, open_page
from tests.support.kafka import produce, wait_for, worker
from tests.support.monitor import UNKNOWN, fetch, prediction, running, web_monitor
from tests.support.programs import require_program
from tests.support.shared import ROOT, run_cli


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def stage(bootstrap, name, tmp_path, browser):
    with (
        worker(bootstrap, name, tmp_path / "state", "--preset", "textbook") as process,
        web_monitor(bootstrap, name) as monitor,
        open_page(browser, monitor.url, **LAPTOP) as page,
    ):
        kafka = ["--bootstrap-servers", bootstrap, "--name", name]
        yield SimpleNamespace(
            worker=process,
            url=monitor.url,
            page=page,
            kafka=kafka,
            send=lambda topic, values, **options: produce(bootstrap, f"{name}.{topic}", values, **options),
            status=lambda: run_cli("status", *kafka, expect=None).stdout,
        )


@pytest.fixture
def prometheus(stage, tmp_path):
    """Scrapes the monitor, with the shipped rules at a hurried pace. Call it with a path of its API."""
    rules = re.sub(r"for: \d+m", "for: 1s", (ROOT / "deploy" / "alerts.yml").read_text())
    (tmp_path / "alerts.yml").write_text(rules)
    job = {"job_name": "stream-nb", "static_configs": [{"targets": [urlsplit(stage.url).netloc]}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "250ms"}
    settings = {"global": pace, "rule_files": ["alerts.yml"], "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    address = f"{HOST}:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def ask(path):
        try:
            return json.loads(fetch(f"http://{address}/api/v1/{path}")[1])["data"]
        except (OSError, ValueError):  # It is starting.
            return {}

    with subprocess.Popen([require_program("prometheus"), *options], cwd=tmp_path) as process:
        try:
            yield ask
        finally:
            process.kill()


def rows(numbers, label=lambda right: right, **fields):
    return [
        {"id": n, "features": {"kind": "xy"[n % 2]}, "label": label("ab"[n % 2]), **fields} for n in numbers
    ]


def paste(command):
    """Run a line in a shell, as its reader would."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-c", command], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def learned(stage):
    return json.loads(run_cli("model", "inspect", "--json", *stage.kafka).stdout)["learned"]


def test_floods_dead_letters_and_a_backlog(stage, prometheus):
    """One stage serves for all, since starting it takes longer than any of them."""
    stage.page.get_by_label("Overall").check()
    stage.send("in", rows(range(400)))
    expect(stage.page.locator("#outcomes")).to_have_text("learned400")
    a_users_flood_is_named_and_undone(stage)
    a_flood_without_a_user_is_rolled_back(stage)
    broken_records_are_a_warning_and_fire_the_rule(stage, prometheus)
    the_lag_needs_no_worker(stage)


def a_users_flood_is_named_and_undone(stage):
    page, user = stage.page, "-ann o'neil $(false)"
    as_user = {"headers": [("stream-nb-user", user.encode())]}
    stage.send("in", rows(range(400, 410)) + rows(range(410, 420), user="bob"))
    stage.send("in", rows(range(420, 480), lambda right: "ba"[right == "b"]), **as_user)
    notice = page.locator("#problems li", has_text="Likely cause")
    expect(notice).to_contain_text(f"wrong labels from {user}.")
    command = notice.locator("code").inner_text()
    assert "stream-nb user undo" in json.loads(fetch(stage.url + "health")[1])["warnings"][0]
    assert f"\n  {command}\n" in stage.status()
    assert "Labels taken out: 60" in paste(command)
    expect(page.locator("#error-chart .mark").last).to_contain_text("undo")
    expect(page.locator("#problems code")).to_have_count(0)


def a_flood_without_a_user_is_rolled_back(stage):
    page = stage.page
    stage.send("in", rows(range(500, 1500)))
    expect(page.locator("#outcomes")).to_have_text("learned1,480")
    before = learned(stage)
    stage.send("in", rows(range(1500, 1600), lambda right: "ba"[right == "b"]))
    expect(page.locator("#outcomes")).to_have_text("learned1,580")
    command = page.locator("#problems code")
    expect(command).to_contain_text("stream-nb model rollback")
    paste(command.inner_text())
    assert learned(stage) == before
    expect(page.locator("#error-chart figcaption")).to_contain_text("rollback")
    expect(page.locator("#error-chart line.mark")).to_have_count(2)
    expect(command).to_have_count(0)


def broken_records_are_a_warning_and_fire_the_rule(stage, prometheus):
    series = "query?query=stream_nb_dead_letters_total"
    assert {each["value"][1] for each in wait_for(lambda: prometheus(series).get("result"))} == {"0"}
    stage.send("in", [b'{"broken'] * 50, headers=[("stream-nb-reason", b"forged")])
    notice = stage.page.locator("#problems li", has_text="Most of the latest input is refused")
    expect(notice).to_contain_text(re.compile("bad-json.*Sample reasons: “[^”]*JSON"))
    expect(stage.page.locator("#status")).to_have_text("Warning")
    assert "Sample reasons" in fetch(stage.url + "health")[1]
    status = stage.status()
    assert "Sample reasons" in status and "forged" not in status and "All is well" not in status

    def firing():
        return {
            each["labels"]["alertname"]
            for each in prometheus("alerts")["alerts"]
            if each["state"] == "firing"
        }

    wait_for(lambda: "StreamNBDeadLetters" in firing(), "the rule to fire")
    rise = "query?query=sum(increase(stream_nb_dead_letters_total[15m]))"
    wait_for(lambda: float(prometheus(rise)["result"][0]["value"][1]) >= 50, "the whole burst to count")


def the_lag_needs_no_worker(stage):
    lag = stage.page.locator("#tiles > div", has_text="Lag").locator("dd")
    expect(lag).to_have_text(["0", "records waiting"])
    stage.worker.kill()
    stage.send("in", rows(range(2000, 3500)))
    expect(lag).to_have_text(["1,500", "waiting: 1,500 in"])
    assert "stream_nb_lag_records 1500.0" in fetch(stage.url + "metrics")[1]
    assert json.loads(fetch(stage.url + "health")[1])["lag"] == {"in": 1500, "labels": 0, "events": 0}
    with running("monitor", *stage.kafka) as piped:
        assert "in 1,500, labels 0, events 0" in stage.status()
        assert any("lag 1,500," in piped.stdout.readline() for _ in range(30))


def test_an_outage_has_a_start_and_an_end(relayed, name, browser):
    relay, topics = relayed.relay, Topics(name)
    ensure_topics(Connection(relayed.bootstrap), topics, partitions=1)
    hurried = ["--kafka-setting", "request_timeout_ms=3000"]
    with web_monitor(relay.address, name, *hurried) as monitor, open_page(browser, monitor.url) as page:
        lag = page.locator("#tiles > div", has_text="Lag").locator("dd").first
        expect(lag).to_have_text("0")
        relay.refusing = True
        relay.cut()
        expect(page.locator("#problems")).to_contain_text(relay.address)
        expect(lag).to_have_text(UNKNOWN)
        text = fetch(monitor.url + "metrics")[1]
        assert "stream_nb_kafka_up 0.0" in text and "stream_nb_lag_records" not in text
        assert relay.address in fetch(monitor.url + "health")[1]
        relay.mend()
        expect(page.locator("#alerts")).to_contain_text("overKafka could not be read.")
        expect(page.locator("main")).not_to_contain_text(relay.address)
        expect(lag).to_have_text("0")
        produce(relayed.bootstrap, topics.predictions, [prediction(7).value])
        (row,) = wait_for(lambda: json.loads(fetch(monitor.url + "api/state")[1])["recent"])
        assert row["id"] == "m7"
