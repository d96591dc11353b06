"""A date that cannot be read alone is settled by its column."""

import io
import json
import sys
from datetime import datetime, timedelta

import pytest

from stream_nb.cli.fit import known_features, may_hold_times
from stream_nb.errors import StreamNBError
from stream_nb.files import dates
from stream_nb.files.columns import TableOptions
from stream_nb.files.source import open_source
from stream_nb.model.file import load_model
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.shared import run_cli

MOMENTS = [datetime(2026, 1, 1, 9, 30) + timedelta(hours=29 * n) for n in range(40)]


def table(cells):
    return "at;y\n" + "".join(f"{cell};{'ab'[n % 2]}\n" for n, cell in enumerate(cells))


def entries(path, model):
    source = open_source([str(path)], None, TableOptions(target="y"))
    return source.read(known_features(model, True), "given", lambda name: may_hold_times(model, name))


@pytest.fixture
def read(tmp_path):
    def cells(cells, model=None, **options):
        (tmp_path / "t.csv").write_text(table(cells))
        model = model or Model(Settings.create(**options))
        return [entry.content["at"] for entry in entries(tmp_path / "t.csv", model)]

    return cells


def features(cells):
    evidence = Model(Settings()).evidence
    return [evidence.read({"at": cell}).values for cell in cells]


@pytest.mark.parametrize(
    ("spelling", "iso"),
    [
        *(
            (f, "%F %T")
            for f in ("%d/%m/%Y %H:%M", "%-m/%-d/%Y %-I:%M %p", "%m.%d.%Y %H:%M", "%d-%m-%y %H:%M")
        ),
        *((f, "%F") for f in ("%-m/%-d/%y", "%-d.%-m.%Y", "%d.%m.%y", "%Y.%m.%d", "%Y-%-m-%-d", "%d %b %Y")),
        ("%-H:%M", "%T"),
    ],
)
def test_a_column_gives_the_features_of_its_iso_spelling(read, spelling, iso):
    cells = read([moment.strftime(spelling) for moment in MOMENTS])
    assert features(cells) == features([moment.strftime(iso) for moment in MOMENTS])
    assert "at" not in features(cells)[0]


def test_the_row_that_settles_a_column_may_come_late_and_nothing_is_said_twice(
    read, monkeypatch, caplog, tmp_path
):
    monkeypatch.setattr(dates, "ROWS_AHEAD", 5)
    assert read(["01/02/2026"] * 50 + ["n/a", "01/13/2026"])[0] == "2026-01-02"
    (tmp_path / "t.csv").write_text("at,y\n01/02/2026,a\nTotal,b\n")
    list(entries(tmp_path / "t.csv", Model(Settings())))
    assert caplog.text.count("row of totals") == 1


def test_a_pipe_is_settled_too_and_loses_no_row_before_a_fault(monkeypatch):
    lines = [json.dumps({"order": {"at": at}, "y": "a"}) for at in ("01/02/2026", "13/02/2026")]
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO("\n".join(lines).encode())))
    )
    found = [entry.content["order"]["at"] for entry in entries("-", Model(Settings()))]
    assert found == ["2026-02-01", "13/02/2026"]

    def failing():
        yield from range(3)
        raise StreamNBError("cut short")

    again, ahead = dates._peek(failing())
    assert ahead == [next(again) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(StreamNBError):
        next(again)


def test_a_column_that_does_not_tell_or_contradicts_itself_is_not_guessed_at(read, monkeypatch, caplog):
    for cells in (["01/02/2026", "03/04/2026"], ["01/02/2026", "13/01/2026", "01/13/2026"]):
        assert read(cells) == cells
    monkeypatch.setattr(dates, "ROWS_AHEAD", 1)
    assert read(["13/01/2026", "01/02/2026", "01/13/2026", "01/02/2026"])[1::2] == [
        "2026-02-01",
        "01/02/2026",
    ]
    assert "line 4, column at: this date has day and month the other way round" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        [
            f"{major}.{minor}.{patch}"
            for major in (1, 2, 14)
            for minor in (1, 2, 3)
            for patch in range(10, 20)
        ],
        [f"{year}.{minor}.{patch}" for year in (2024, 2025) for minor in (1, 2, 3) for patch in range(1, 7)],
        [f"{minutes}:{seconds}" for minutes in range(2, 9) for seconds in range(10, 60, 7)],
        [f"{bank}-{branch:02}-26" for bank in range(10, 40) for branch in (4, 11, 45)],
    ],
    ids=["versions", "versions-by-year", "songs", "sort-codes"],
)
def test_a_column_of_versions_or_codes_stays_text(read, cells):
    assert read(cells) == cells


@pytest.mark.parametrize(
    "options",
    [
        {"edition": 1},
        {"preset": "textbook"},
        {"schema": {"at": "text"}},
        {"schema": {"at": "time-day-first"}},
    ],
)
def test_cells_stay_as_they_are_where_the_model_does_not_look_for_times_itself(read, options):
    assert read(["01/02/2026", "13/02/2026"], **options) == ["01/02/2026", "13/02/2026"]


def test_a_column_named_as_text_is_not_changed(tmp_path):
    (tmp_path / "t.csv").write_text(table(["01/02/2026", "13/02/2026"]))
    first, _ = open_source([str(tmp_path / "t.csv")], None, TableOptions(target="y", text=("AT",)))
    assert first.content == {"at": "01/02/2026"}


def test_a_model_that_has_times_in_a_column_settles_a_lone_short_date(read):
    model = Model(Settings())
    model.teach_or_raise(Lesson({"at": "2026-12-29"}, "a"))
    assert (read(["1.2.26"]), read(["1.2.26"], model)) == (["1.2.26"], ["2026-02-01"])


def test_the_commands_learn_the_weekend_and_name_a_file_that_reads_two_ways(tmp_path):
    rows = "".join(f"{at:%m/%d/%Y %H:%M},{at.timestamp():.0f},{at.weekday() >= 5}\n" for at in MOMENTS)
    (tmp_path / "t.csv").write_text("Opened At,sent,y\n" + rows)
    (tmp_path / "s.toml").write_text('sent = "time-seconds"')
    run_cli("train", "t.csv", "--target", "y", "--schema", "s.toml", "--model", "m", cwd=tmp_path)
    assert {"Opened At:weekday", "sent:hour"} < load_model(tmp_path / "m").describe()["features"].keys()
    new = "opened_at,sent\n5 Jun 2027,\n7 Jun 2027,\n05/06/2027,\n"
    result = run_cli("classify", "--table", "--model", "m", cwd=tmp_path, input=new)
    assert [json.loads(line)["label"] for line in result.stdout.splitlines()][:2] == ["True", "False"]
    [warning] = result.stderr.splitlines()
    assert "'Opened At' has dates that read two ways" in warning
