"""`stream-nb monitor` on real Kafka."""

import signal
import socket

import pytest
from playwright.sync_api import expect

from stream_nb.kafka.client.errors import NotAllowed
from stream_nb.kafka.lag import LagMeter
from stream_nb.kafka.publisher import Publisher
from stream_nb.kafka.sampling import Sampler
from stream_nb.kafka.topics import Topics
from stream_nb.monitor.kafka_link import KafkaLink
from tests.support.browser import chromium, open_page
from tests.support.kafka import produce, wait_for, worker
from tests.support.monitor import fetch, in_terminal, lessons, mail, running, web_monitor
from tests.support.shared import run_cli


def test_a_stream_is_seen_and_corrected_in_every_view(bootstrap, connection, name, tmp_path):
    kafka = ["--bootstrap-servers", bootstrap, "--name", name]
    with (
        worker(bootstrap, name, tmp_path / "state") as stage,
        web_monitor(bootstrap, name) as monitor,
        chromium() as browser,
        open_page(browser, monitor.url) as page,
    ):
        with Publisher(connection, Topics(name)) as publisher:
            list(map(publisher.message, lessons()))
            expect(page.locator("#outcomes")).to_have_text("learned60")
            publisher.message(mail("new", "<script>Raffle", "claim your lottery prize money"))

        page.get_by_role("link", name="History").click()
        page.get_by_role("searchbox").fill("raffle")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name="<script>Raffle").click()
        expect(page.locator("#history-pane .text mark").first).to_be_visible()
        page.get_by_role("button", name="ham").press("Enter")
        expect(page.locator("#history-pane .labelling output")).to_have_text("ham learned")
        wait_for(lambda: 'label_outcomes_total{outcome="learned"} 61.0' in fetch(monitor.url + "metrics")[1])
        assert fetch(monitor.url + "health")[0] == 200

        with running("monitor", *kafka) as piped, in_terminal("monitor", *kafka) as live:
            assert "predictions 61," in piped.stdout.readline()
            wait_for(lambda: "✗ ham" in live.drawn() and "<script>Raffle" in live.drawn())
            live.send_signal(signal.SIGTERM)
            assert live.wait(60) == 0
            wait_for(lambda: "\x1b[?1049l" in live.drawn(), "the terminal to be given back")

        stage.terminate()
        expect(page.locator("#problems")).to_contain_text("No worker is running")
        assert fetch(monitor.url + "health")[0] == 503
    assert monitor.returncode == 0


def test_a_monitor_that_may_not_see_the_group_says_so_and_goes_on(connection, topics, monkeypatch):
    def refuse(*_):
        raise NotAllowed("GroupAuthorizationFailedError")

    monkeypatch.setattr(LagMeter, "measure", refuse)
    with KafkaLink(connection, topics) as link:
        view = link.board.view()
    assert (view.connected, view.load.lag) == (True, None)
    assert view.warnings[0].startswith("The lag is not known: cannot read the group's offsets: Kafka's ACLs")


def test_a_round_reads_only_the_newest_of_a_fast_topic(bootstrap, connection, topics):
    with Sampler(connection, {topics.label_results: 100}) as sampler:
        for first in (0, 1000):
            produce(bootstrap, topics.label_results, range(first, first + 1000))
            assert [int(record.value) for record in sampler.round()] == list(range(first + 900, first + 1000))
        assert list(sampler.round()) == []


@pytest.mark.parametrize("view", [[], ["--web", "--port", 0]])
def test_a_stage_that_does_not_exist_gets_one_message(bootstrap, name, view):
    done = run_cli("monitor", *view, "--bootstrap-servers", bootstrap, "--name", name, expect=1)
    assert f"has no topic {name}.metrics" in done.stderr
    assert done.stdout == ""


def test_an_unreachable_broker_gets_one_message():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert address in run_cli("monitor", "--bootstrap-servers", address, expect=1).stderr


def test_the_token_comes_from_the_environment(bootstrap, topics):
    token = "a-token-of-some-length"
    with web_monitor(bootstrap, topics.name, env={"STREAM_NB_TOKEN": token}) as monitor:
        assert fetch(monitor.url)[0] == 401
        assert fetch(monitor.url, Authorization=f"Bearer {token}")[0] == 200
