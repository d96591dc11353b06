import json
from contextlib import ExitStack

import pytest

from stream_nb.records.registry import lookup
from stream_nb.records.registry.registry import Registry
from tests.support.registry import stand_in


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(lookup, "LAG_PAUSES", (0, 0))


@pytest.fixture
def registry(registry_url):
    return Registry(registry_url)


@pytest.fixture
def serve():
    """Starts stand-ins that stop with the test."""
    with ExitStack() as stack:
        yield lambda answer, tls=None: stack.enter_context(stand_in(answer, tls))


@pytest.fixture
def holding(serve):
    """A registry whose every id is one schema, which a real one might refuse to take."""

    def registry(schema, kind="AVRO"):
        text = schema if isinstance(schema, str) else json.dumps(schema)
        return Registry(serve(lambda request: (200, {"schema": text, "schemaType": kind, "id": 1})))

    return registry
