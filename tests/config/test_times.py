import random
import time
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from stream_nb import SettingsError
from stream_nb.config.kinds import MOMENT, START
from tests.config.test_keywords import read, typed

MIDNIGHT = datetime(2025, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-01",
        " 20250301 ",
        20250301,
        "2025-03-01 00:00",
        "2025-03-01t00:00:00z",
        "2025-03-01 00:00:00 UTC",
        "2025-03-01 01:00 +01:00",
        "2025-02-28T19:00:00.000-0500",
        date(2025, 3, 1),
        MIDNIGHT,
    ],
)
def test_a_time_is_read_however_it_is_typed(written):
    assert MOMENT.read(written) == START.read(written) == MIDNIGHT.timestamp()


def test_any_time_in_any_zone_comes_back():
    rng = random.Random(1)
    for _ in range(500):
        moment = rng.randrange(1 << 32)
        zoned = datetime.fromtimestamp(moment, timezone(timedelta(minutes=15 * rng.randint(-48, 56))))
        assert MOMENT.read(zoned.isoformat(rng.choice("T "))) == moment


@pytest.mark.parametrize("written", ["7d", "7 d ago", "1w", timedelta(days=7)])
def test_a_duration_is_that_long_ago(written):
    before = time.time()
    assert before <= START.read(written) + 7 * 86_400 <= time.time()


@pytest.mark.parametrize(
    "written", ["", "7", "-7d", "latest", "01/03/2025", "2025-02-30", "2025-03-01 09:00 CET", "1701011200000"]
)
def test_what_could_be_misread_is_refused(written):
    with pytest.raises(SettingsError, match=r"now, earliest or a time.* such as 2025"):
        START.read(written)


def test_a_start_in_the_future_is_refused():
    with pytest.raises(SettingsError, match=r"from_ \(--from\): 9999-12-31T00:00:00Z is in the future"):
        read(from_="9999-12-31")


def test_from_comes_from_every_source(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text("[run]\nfrom = 2025-03-01T01:00:00+01:00")
    assert typed().from_ == read().from_ == "earliest"
    assert typed("--from=NOW").from_ == read(from_="now").from_ == read(**{"from": "now"}).from_ == "now"
    assert read(config=tmp_path / "c.toml").from_ == MIDNIGHT.timestamp()
    assert typed(f"--config={tmp_path / 'c.toml'}").from_ == MIDNIGHT.timestamp()
    monkeypatch.setenv("STREAM_NB_FROM", "now")
    assert typed().from_ == read().from_ == "now"
