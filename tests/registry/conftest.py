import pytest

from stream_nb.records.registry.registry import Registry
from tests.support.registry import real_registry


@pytest.fixture(scope="session")
def registry_url(tmp_path_factory):
    with real_registry(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def registry(registry_url):
    return Registry(registry_url)
