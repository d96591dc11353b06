import json
import logging
import re
import socket
import threading
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from stream_nb import StreamNBError
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.worker import reporter, worker
from stream_nb.kafka.worker.probes import serve_probes
from stream_nb.kafka.worker.session import Session
from stream_nb.kafka.worker.vitals import STUCK_SECONDS, Vitals
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.kafka import PATIENCE, wait_for
from tests.worker.running import Running


def ask(url, route):
    client = HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    client.request("GET", route)
    with client.getresponse() as answer:
        return answer.status, json.load(answer)


@pytest.fixture
def watched(monkeypatch):
    """A reporter that sends nothing, with its vitals, its replica and its clock."""
    it = SimpleNamespace(now=0.0)
    monkeypatch.setattr(reporter, "time", SimpleNamespace(monotonic=lambda: it.now, time=lambda: it.now))
    monkeypatch.setattr(reporter.Reporter, "_send", lambda *_: None)
    state = SimpleNamespace(model=Model(Settings.create(preset="textbook")))
    it.replica = SimpleNamespace(state=state, orphan=None, diverged_at=None, position=0, lag=0)
    it.vitals = Vitals(clock=lambda: it.now)
    it.reporter = reporter.Reporter(None, Topics("t"), "w", it.replica, it.vitals)
    it.reporter.is_in_group = lambda: True

    def report(*arguments, **keywords):
        it.reporter.report(*arguments, **keywords)
        return " ".join(it.vitals.why_not_ready())

    it.report = report
    return it


def test_only_a_running_worker_with_a_model_is_ready(watched):
    assert watched.vitals.why_not_ready() == ["The worker is starting."]
    assert "waiting to join" in watched.report("restoring")
    assert watched.report("running") == ""
    watched.reporter.is_in_group = lambda: False
    assert "lost its group" in watched.report("running")
    assert "stopping" in watched.report("stopped")
    watched.replica.state = None
    assert "no model" in watched.report("restoring")


def test_only_a_problem_that_stops_the_work_ends_readiness(watched):
    assert watched.report("running", problems={"snapshot-failed": "Too large.", "registry-away": None}) == ""
    assert watched.report("running", problems={"registry-away": "No registry."}) == "No registry."
    assert watched.report("running", problems={"state-directory": "Disk full."}) == "Disk full."
    assert not watched.vitals.why_not_live()


def test_a_steady_lag_is_ready_and_a_growing_one_is_not(watched):
    def after(seconds, written, applied):
        for _ in range(seconds):
            watched.now += 1
            watched.replica.position += applied
            watched.replica.lag += written - applied
            reasons = watched.report("running")
        return reasons

    watched.replica.lag = 500
    assert after(100, written=100, applied=100) == ""
    assert "behind t.learn" in after(40, written=100, applied=1)
    assert after(10, written=0, applied=400) == ""


def test_a_worker_is_ready_soon_after_kafka_is_back(watched):
    for _ in range(3):
        watched.reporter.failed(Exception("no route"))
        assert "no route" in watched.vitals.why_not_ready()[0]
    assert "keeps failing" in watched.report("running")
    watched.now += 11
    assert watched.report("running") == ""


def test_a_loop_that_stands_still_is_first_not_ready_and_then_not_live(watched):
    watched.report("running")
    watched.now += 20
    assert watched.vitals.why_not_ready() and not watched.vitals.why_not_live()
    watched.now += STUCK_SECONDS
    assert watched.vitals.why_not_live() == ["The worker's loop has been stuck for 140 s."]


def test_a_silent_or_confused_client_holds_up_no_probe(capfd):
    with serve_probes("127.0.0.1", 0, Vitals()) as url:
        address = "127.0.0.1", urlsplit(url).port
        with socket.create_connection(address), socket.create_connection(address) as confused:
            confused.sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
            assert b"400" in confused.makefile("rb").read()
            assert ask(url, "/live?from=probe") == (200, {"live": True, "reasons": []})
        assert ask(url, "/")[0] == 404
        with pytest.raises(StreamNBError, match="already in use"), serve_probes(*address, Vitals()):
            pass
    assert capfd.readouterr().err == ""


def test_a_worker_stays_live_without_kafka_but_not_when_it_is_stuck(
    relayed, name, tmp_path, caplog, monkeypatch
):
    caplog.set_level(logging.INFO, "stream_nb")
    vitals = []
    monkeypatch.setattr(worker, "Vitals", lambda limit: vitals.append(Vitals(limit)) or vitals[0])
    stage = Running(relayed.relay.address, name, tmp_path)
    with stage.embedded(preset="textbook", health_port=0, kafka_setting={"session_timeout_ms": 3000}):
        url = wait_for(lambda: re.search(r"/ready at (http://127.0.0.1:\d+)", caplog.text), "the log")[1]
        wait_for(lambda: ask(url, "/ready") == (200, {"ready": True, "reasons": []}), "readiness")

        relayed.relay.refusing = True
        relayed.relay.cut()
        wait_for(lambda: "Kafka" in str(ask(url, "/ready")), "the outage to show")
        assert ask(url, "/ready")[0] == 503
        turned_at = vitals[0]._turned_at
        wait_for(lambda: vitals[0]._turned_at > turned_at, "a sign of life")
        assert ask(url, "/live")[0] == 200

        stuck, released = threading.Event(), threading.Event()
        monkeypatch.setattr(Session, "_poll", lambda _: stuck.set() or not released.wait(PATIENCE))
        relayed.relay.mend()
        try:
            assert stuck.wait(PATIENCE)
            vitals[0]._stuck_after = 0.2
            wait_for(lambda: ask(url, "/live")[0] == 503, "the stuck loop to show")
        finally:
            released.set()
    with pytest.raises(ConnectionRefusedError):
        ask(url, "/live")
