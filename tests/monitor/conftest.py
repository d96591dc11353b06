from contextlib import ExitStack

import pytest

from stream_nb.demo.local_link import LocalLink
from stream_nb.model.settings import Settings
from stream_nb.monitor.web import WebServer
from tests.support.monitor import TOPICS


@pytest.fixture
def link(request, tmp_path):
    """A stage in this process. An indirect parameter gives its model settings, and its `options`."""
    given = {"preset": "mail", **getattr(request, "param", {})}
    options = given.pop("options", None)
    with LocalLink(TOPICS, Settings.create(**given), tmp_path, options) as link:
        yield link


@pytest.fixture
def serve(link):
    """Call it with a token or host names, if any, for the address of `link`'s page."""

    def start(**options):
        server = stack.enter_context(WebServer("127.0.0.1", 0, **options))
        server.serve(link, link.desk)
        return server.url

    with ExitStack() as stack:
        yield start


@pytest.fixture(autouse=True)
def _own_state_directory(tmp_path, monkeypatch):
    """A monitor keeps its history there."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user-state"))
