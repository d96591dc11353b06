"""Dates and times become an hour, a weekday, a month and a year, however they are spelled."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from email.utils import format_datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import InputError, NaiveBayes, SettingsError
from stream_nb.classifier.message import record_digest
from stream_nb.model.feature_warnings import warn_once
from stream_nb.model.features import decode_features, encode_features
from stream_nb.model.file import load_model, save_model
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.record import Record
from stream_nb.model.settings import Settings
from stream_nb.model.times import may_be_time, spelling_of

DAY = {"at:weekday": "Tue", "at:month": "Dec", "at:year": "2026"}
HOUR = {"at:hour": "14"}
INSTANT = datetime(2026, 12, 29, 14, 5)


@pytest.fixture(autouse=True)
def warnings_anew():
    warn_once.cache_clear()


def read(value, rule=None, **options):
    """Each feature's category, or its number."""
    schema = {"at": rule} if rule else options.pop("schema", None)
    values = Record({"at": value}, Settings.create(schema=schema, **options), {}).values
    return {
        name: each if isinstance(each, float) else next(iter(getattr(each, "category", each)), None)
        for name, each in values.items()
    }


@pytest.mark.parametrize(
    "value",
    [
        "2026-12-29T14:05:00",
        "2026-12-29 14:05",
        " 2026-12-29t14:05:00.123456789z ",
        "2026-12-30T01:05:00+11:00",
        "2026-12-29 08:35:00-0530",
        "2026-12-29 15:05:00+01",
        "2026-12-29T15:05:00+01:00[Europe/Berlin]",
        "2026-12-29 14:05:00 +0000 UTC",
        "2026-12-29 15:05 CET",
        "20261229T140500Z",
        "Tue, 29 Dec 2026 06:05:00 -0800 (PST)",
        "Tue, 29 Dec 2026 09:05:00 EST",
        "Tue Dec 29 14:05:00 UTC 2026",
        "Tue Dec 29 2026 15:05:00 GMT+0100 (Central European Standard Time)",
        "29/Dec/2026:14:05:00 +0000",
        "29.12.2026 14:05",
        "29.12.26, 14:05",
        "12/29/2026 2:05 PM",
        "12/29/26 2:05\N{NARROW NO-BREAK SPACE}p.m.",
        "Tuesday, December 29, 2026 at 2:05pm",
        "2026/12/29 14:05:60",
        "2026-12-29-14.05.00.000000",
        "29-DEC-26 03.05.00.000000000 PM +01:00",
        "29. Dezember 2026, 14:05",
        "29 déc. 2026 14:05",
        "29 de diciembre de 2026 14:05",
        "29.Dezember 2026 um 14:05",
        "29 décembre 2026 à 14:05",
        "2026年12月29日 14:05",
        "2026年12月29日14時05分",
        "2026년 12월 29일 14:05:00",
        INSTANT,
        datetime(2026, 12, 29, 9, 5, tzinfo=timezone(timedelta(hours=-5))),
        np.datetime64("2026-12-29T14:05", "ns"),
        np.datetime64("2026-12-29T14", "h"),
        pd.Timestamp("2026-12-29 23:05:00.000000001", tz="Asia/Tokyo"),
        pd.Period("2026-12-29 14:05", "min"),
    ],
    ids=repr,
)
def test_one_instant_gives_the_same_features_in_every_spelling(value):
    assert read(value) == HOUR | DAY


def test_a_day_has_no_hour_and_a_time_of_day_nothing_else():
    days = (
        "2026-12-29|2026/12/29|29.12.2026|12/29/26|29-12-2026|29 Dec 2026|29-DEC-26|29dec2026|Dec. 29th, 2026"
    )
    for value in (*days.split("|"), INSTANT.date(), np.datetime64("2026-12-29")):
        assert read(value) == DAY | {"at:date": "2026-12-29"}, value
    for value in ("14:05:00", "2:05 PM", "15:05:00.5+01:00", time(14, 5)):
        assert read(value) == HOUR, value
    assert (read("12:30 AM")["at:hour"], read("12:30 PM")) == ("00", {"at:hour": "12"})


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.datetimes(datetime(1900, 1, 2), datetime(2100, 1, 1)), st.integers(-12 * 4, 14 * 4))
def test_any_instant_reads_as_the_standard_library_has_it_in_utc(moment, quarters):
    local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=15 * quarters)))
    expected = dict(zip(HOUR | DAY, moment.strftime("%H %a %b %Y").split(), strict=True))
    spelled = (local, str(local), format_datetime(local), moment.ctime(), f"{moment:%d.%m.%Y %H:%M}")
    assert [read(value) for value in spelled] == [expected] * len(spelled)
    assert read(f"{moment:%m/%d/%Y %I:%M %p}", "time-month-first") == expected
    assert (
        read((local - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1), "time-microseconds")
        == expected
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                *"-/.:, TZ+",
                *["0", "1", "01", "12", "29", "31", "99", "2026", "0001", "9999", "Dec", "Tue", "pm", "th"],
                *["Dez", "de", "年", "月", "日"],
            ]
        ),
        max_size=12,
    )
)
def test_the_quick_look_misses_nothing_that_is_certainly_a_time(pieces):
    text = "".join(pieces)
    spelling = spelling_of(text)
    assert may_be_time(text) or not (spelling and spelling.is_certain)


@pytest.mark.parametrize(
    "text",
    [
        "1.2.3",
        "10.4.12",
        "1.12.2020",
        "2026.12.1",
        "10.0.19045",
        "1.2.2026.4",
        "192.168.1.1",
        "20261229",
        "2026-1-5",
        "1234-05-06",
        "20-11-26",
        "2026-12-29-0001",
        "INV-2026-12-29",
        "555-12-2026",
        "030/12/2026",
        "+49 30 2026",
        "06.12.34.56.78",
        "3/4",
        "1/2/3",
        "12/2026",
        "16:10",
        "3:16",
        "May",
        "March 2026",
        "12MAR34",
        "5 out 10",
        "10:00 AM Mon/Wed/Fri",
        "2026-12-29 14:05 read/write",
        "10.0.1-14.05.00",
        "due 29 Dec 2026",
        "29 Dec 2026 was cold",
        "2026-02-30",
        "9999-12-31",
        "25:00:00",
        "2026-12-29 14:05 call",
        "٢٠٢٦-١٢-٢٩",
    ],
)
def test_versions_ids_numbers_and_prose_stay_text(text):
    assert read(text) == {"at": text}


def test_a_date_that_reads_two_ways_gives_only_what_is_certain_and_says_so_once(caplog):
    assert read("01/02/2026 14:05") == read("03/04/2026 14:05") == HOUR | {"at:year": "2026"}
    [warning] = caplog.messages
    assert "'at' has dates that read two ways" in warning and "time-day-first" in warning
    assert read("02/02/2026")["at:weekday"] == "Mon"
    assert read("01.02.2026") == read("01/02/2026", "time-day-first") == read("2026-02-01")
    assert read("01.02.2026", "time-month-first") == read("2026-01-02")


@pytest.mark.parametrize("zone", [" IST", "[Europe/Berlin]", " America/Argentina/Buenos_Aires", " Etc/GMT+1"])
def test_an_ambiguous_zone_is_named(caplog, zone):
    assert read(f"2026-12-29 14:05{zone}") == HOUR | DAY
    assert "zone" in caplog.text


@pytest.mark.parametrize(
    "months",
    [
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "jan fev mar abr mai jun jul ago set out nov dez",
        "GEN FEB MAR APR MAG GIU LUG AGO SET OTT NOV DIC",
        "januari februari maart april mei juni juli augustus september oktober november december",
    ],
)
def test_a_whole_year_is_read_in_another_language(months):
    for number, month in enumerate(months.split(), 1):
        assert read(f"7 {month} 2026") == read(f"07-{month}-26") == read(date(2026, number, 7))


def test_a_month_in_an_unknown_language_is_named(caplog):
    assert read("29 grudnia 2026") == {"at": "29 grudnia 2026"}
    assert "'at' seems to have dates that cannot be read" in caplog.text


@pytest.mark.parametrize(
    ("value", "rule"),
    [
        (1798553100, "time-seconds"),
        (1798553100.5, "time-seconds"),
        ("1798553100000", "time-milliseconds"),
        (1798553100 * 10**6, "time-microseconds"),
        (1798553100 * 10**9, "time-nanoseconds"),
        (INSTANT, "time-seconds"),
        (202612291405, "time"),
    ],
)
@pytest.mark.parametrize("preset", ["auto", "textbook"])
def test_the_schema_can_say_that_a_feature_is_a_time(value, rule, preset):
    assert read(value, rule, preset=preset) == HOUR | DAY


def test_the_schema_settles_doubtful_forms_and_can_say_that_a_feature_is_no_time():
    assert (
        read("29.12.26", "time") == read(20261229, "time") == read(20816, "time-days") == read("2026-12-29")
    )
    assert read("n/a", "time") == {}
    assert read("2026-12-29", "text") == read("2026-12-29", "categorical") == {"at": "2026-12-29"}
    assert read(INSTANT, schema={"at": "time", "at:year": "ignore", "*": "ignore"}).keys() == {
        "at:hour",
        "at:weekday",
        "at:month",
    }


@pytest.mark.parametrize(
    ("value", "rule", "cause"),
    [
        ("soon", "time", "ISO 8601"),
        (1798553100, "time", "time-seconds"),
        (True, "time-seconds", "no date or time"),
        (1798553100000, "time-seconds", "wrong unit"),
        (float("nan"), "time-seconds", "NaN"),
        ("12/29/2026", "time-day-first", "day first"),
        (np.timedelta64(1, "M"), None, "months"),
        (Decimal("sNaN"), None, "NaN"),
    ],
)
def test_a_value_that_is_not_what_the_schema_says_is_refused(value, rule, cause):
    with pytest.raises(InputError, match=f"feature 'at' .*{cause}"):
        read(value, rule)


def test_seconds_read_as_milliseconds_are_named(caplog):
    assert read(1798553100, "time-milliseconds")["at:year"] == "1970"
    assert "wrong unit" in caplog.text


@pytest.mark.parametrize("options", [{"preset": "textbook"}, {"preset": "river"}, {"edition": 1}])
def test_dates_stay_categories_for_the_presets_that_copy_a_library_and_for_edition_1(options):
    assert read("2026-12-29", **options) == {"at": "2026-12-29"}


def test_a_datetime_that_becomes_a_category_is_named(caplog):
    assert read(INSTANT, preset="textbook") == {"at": "2026-12-29T14:05:00"}
    assert 'say "time"' in caplog.text


PYTHON = {
    "at": pd.Timestamp(INSTANT, tz="UTC"),
    "on": {"day": date(2026, 12, 29), "clock": time(14, 5), "never": pd.NaT},
    "took": [
        timedelta(seconds=90),
        pd.Timedelta("1.5s"),
        np.timedelta64(2 * 10**9, "ns"),
        np.timedelta64("NaT"),
    ],
    "days": np.array(["2026-12-29"], "datetime64[D]"),
    "price": Decimal("19.90"),
    "items": Decimal("3"),
    "none": pd.NA,
    "nat": np.datetime64("NaT"),
}
JSON = {
    "at": "2026-12-29T14:05:00Z",
    "on": {"day": "2026-12-29", "clock": "14:05:00", "never": None},
    "took": [90.0, 1.5, 2.0, None],
    "days": ["2026-12-29"],
    "price": 19.9,
    "items": 3,
    "none": None,
    "nat": None,
}


def test_pythons_values_are_read_stored_and_identified_as_their_json():
    assert Record(PYTHON, Settings(), {}).values == Record(JSON, Settings(), {}).values
    assert decode_features(encode_features(PYTHON)) == JSON
    assert record_digest(PYTHON) == record_digest(JSON)


def test_pythons_values_can_be_corrected_and_undone_after_saving(tmp_path):
    model = NaiveBayes()
    model.learn_one(PYTHON, "a", id="1")
    model.learn_one(PYTHON, "a", id="2", user="ann")
    model.save(tmp_path / "m")
    model = NaiveBayes.load(tmp_path / "m")
    model.learn_one(JSON, "b", id="1")
    assert model.undo("ann", 0)["withdrawn"] == 1
    assert model.describe()["classes"] == {"b": 1}
    assert model.describe()["features"]["at:hour"]["classes"]["b"]["count"] == 1


def timed(n, start, rule, seed):
    rng = random.Random(seed)
    moments = [start + timedelta(seconds=rng.randrange(120 * 86_400)) for _ in range(n)]
    return [({"at": moment.isoformat()}, rule(moment)) for moment in moments]


@pytest.mark.parametrize(
    "rule", [lambda at: at.weekday() >= 4, lambda at: 8 <= at.hour < 18], ids=["weekday", "hour"]
)
def test_a_signal_in_the_time_is_found_on_dates_never_seen(rule):
    def accuracy(**options):
        model = NaiveBayes(**options)
        model.learn_many(*zip(*timed(600, datetime(2026, 1, 1), rule, 1), strict=True))
        later = timed(300, datetime(2027, 3, 1), rule, 2)
        return sum(model.predict_one(x) == y for x, y in later) / len(later)

    assert accuracy() > 0.98
    assert accuracy(schema={"at": "text"}) < 0.9


def test_particular_days_are_learned_where_evidence_is_tested():
    days = [date(2026, 3, 2) + timedelta(n) for n in range(28)]
    labels = ["outage" if n in (3, 11, 19, 20) else "calm" for n in range(28)]
    model = NaiveBayes()
    model.learn_many([{"at": day} for day in days] * 20, labels * 20)
    assert model.predict_many({"at": day} for day in days) == labels
    assert read(days[0], "time", preset="textbook").keys() == DAY.keys()


def test_durations_that_are_spelled_like_a_time_of_day_are_told_apart():
    model = NaiveBayes()
    for seconds in range(0, 600, 7):
        model.learn_one(
            {"call": f"00:{seconds // 60:02}:{seconds % 60:02}"}, "long" if seconds > 200 else "short"
        )
    assert model.predict_many([{"call": "00:01:30"}, {"call": "00:08:01"}]) == ["short", "long"]


def test_words_among_the_dates_spoil_nothing():
    model = NaiveBayes()
    model.learn_many([{"at": "never"}, {"at": "2026-12-29"}, {"at": "2026-12-26"}], ["new", "work", "rest"])
    assert model.predict_many([{"at": "never"}, {"at": "2027-01-02"}]) == ["new", "rest"]


def teach(model, n, label):
    x = {"at": f"2026-12-{n + 1:02}", "town": f"t{n % 2}"}
    return model.teach_or_raise(Lesson(x, label, key=(str(n), ""))).outcome


def taught(rows, **options):
    model = Model(Settings.create(**options))
    for n in rows:
        teach(model, n, "ab"[n % 2])
    return model


def test_after_an_upgrade_a_correction_takes_out_the_text_that_was_put_in(tmp_path, caplog):
    model, old = taught(range(10), edition=1), taught(range(10), edition=1)
    model.upgrade()
    assert ["'at' goes on reading dates as text" in message for message in caplog.messages] == [True]
    save_model(model, tmp_path / "m")
    model = load_model(tmp_path / "m")
    for each in (model, old):
        assert (teach(each, 0, "b"), teach(each, 20, "a")) == ("corrected", "learned")
    assert model.describe()["features"].keys() == {"at", "town"}
    assert model.describe()["features"]["at"]["classes"] == old.describe()["features"]["at"]["classes"]
    model.teach_or_raise(Lesson({"closed": "2026-12-29"}, "a"))
    assert "closed:weekday" in model.describe()["features"]


@pytest.mark.parametrize("rule", [None, "lognormal", "poisson", "binned"])
def test_an_upgraded_model_that_learned_durations_as_nanoseconds_says_so(rule, caplog):
    def go_on(edition):
        model = Model(Settings.create(schema=rule and {"took": rule}, edition=edition))
        for n in range(1, 12):
            if n == 10:
                model.upgrade()
            model.teach_or_raise(Lesson({"took": np.timedelta64(n * 10**9, "ns")}, "ab"[n % 2]))
        return ["'took' has learned numpy's times or durations as nano" in each for each in caplog.messages]

    assert go_on(edition=2) == []
    assert go_on(edition=1) == [True]


def test_an_upgraded_model_that_learned_times_as_nanoseconds_says_so_and_takes_them_as_integers(caplog):
    model, times = Model(Settings.create(edition=1)), np.array(["2026", "2027"], "datetime64[ns]")
    for at, label in zip(times, "ab", strict=True):
        model.teach_or_raise(Lesson({"at": at}, label))
    before = model.predict([{"at": times[1]}])
    model.upgrade()
    assert model.predict([{"at": int(times[1])}]) == before
    assert not caplog.messages
    model.predict([{"at": times[1]}])
    assert "Give int(value)" in caplog.text


def test_a_merge_never_mixes_dates_as_text_with_dates_as_times():
    for own, other in ((1, 2), (2, 1)):
        model = taught(range(5), edition=own)
        with pytest.raises(SettingsError, match="dates of 'at'"):
            model.merge(taught(range(5, 10), edition=other))
        assert model.learned == 5
    model = taught([])
    model.merge(taught(range(5), edition=1))
    assert teach(model, 0, "b") == "corrected"
    assert model.describe()["features"].keys() == {"at", "town"}
