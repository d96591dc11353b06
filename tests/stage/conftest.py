import pytest

from tests.support.stage import Bench


@pytest.fixture
def make_bench(tmp_path_factory):
    benches = []

    def make(settings=None, **options):
        benches.append(Bench(tmp_path_factory.mktemp("bench"), settings, **options))
        return benches[-1]

    yield make
    for bench in benches:
        bench.stage.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()
