import pytest

from tests.support.records import SCHEMA, records


@pytest.fixture(scope="session")
def stream():
    return records(300)


@pytest.fixture(params=["textbook", "river", "auto", "mail"])
def options(request):
    """Each preset, with a feature of every likelihood."""
    return {"preset": request.param, "schema": SCHEMA}
