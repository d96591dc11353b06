import csv
import gzip
import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.files import csv_table
from stream_nb.files.columns import TableOptions
from stream_nb.files.source import open_source

CLEAN = "pts,pay,team,all_star\n19.5,1200,Köln,no\n-3.25,,New York,yes\n7,980,,no\n"
RECORDS = [
    ({"pts": 19.5, "pay": 1200, "team": "Köln"}, "no"),
    ({"pts": -3.25, "pay": None, "team": "New York"}, "yes"),
    ({"pts": 7, "pay": 980, "team": None}, "no"),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def entries(content, name="t.csv", known=None, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(open_source([str(folder / name)], None, TableOptions(**options)).read(known))

    return entries


def pairs(messages):
    return [(message.content, message.label) for message in messages]


def column(read, cells, **options):
    rows = "".join(f"{cell};k\n" for cell in cells)
    return [getattr(entry, "content", {"x": entry})["x"] for entry in read("x;y\n" + rows, **options)]


SAVED = {
    "clean": CLEAN,
    "byte-order-mark-and-windows-line-ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac-line-ends": CLEAN.replace("\n", "\r"),
    "gzipped": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal-commas": GERMAN,
    "decimal-commas-and-thousands-points": GERMAN.replace("1200", "1.200"),
    "decimal-commas-in-quotes": CLEAN.replace("19.5", '"19,5"').replace("-3.25", '"-3,25"'),
    "thousands-commas": CLEAN.replace("1200", '"1,200"'),
    "currency": CLEAN.replace("1200", "$1200").replace("980", "$980.00"),
    "accountants-minus": CLEAN.replace("-3.25", "(3.25)"),
    "excels-separator-line": "sep=;\n" + GERMAN,
    "title": "Players, 2019\n\n" + CLEAN,
    "title-padded-by-a-spreadsheet": "Players;;;\n;;;\nExported;today;;\n" + GERMAN,
    "group-names-above": "Figures,,Facts,\n" + CLEAN,
    "empty-rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "stray-spaces": CLEAN.replace(",", " , ").replace("New York", "New\xa0York"),
    "empty-last-column": CLEAN.replace("\n", ",\n"),
    "separator-after-each-row": CLEAN.replace("no\n", "no,\n").replace("yes\n", "yes,\n"),
    "target-as-words": CLEAN.replace("all_star", "All Star"),
    "accents-as-macos-stores-them": CLEAN.replace("ö", "o\u0308"),
    "two-files-joined": CLEAN.replace("7,980", "\ufeffpts,pay,team,all_star\n7,980"),
    "r-write-csv": '"","pts","pay","team","all_star"\n"1",19.5,1200,"Köln","no"\n'
    '"2",-3.25,NA,"New York","yes"\n"3",7,980,NA,"no"\n',
    "r-write-table": '"pts"\t"pay"\t"team"\t"all_star"\n"a"\t19.5\t1200\t"Köln"\t"no"\n'
    '"b"\t-3.25\tNA\t"New York"\t"yes"\n"c"\t7\t980\tNA\t"no"\n',
    "r-write-table-with-spaces": '"pts" "pay" "team" "all_star"\n"1" 19.5 1200 "Köln" "no"\n'
    '"2" -3.25 NA "New York" "yes"\n"3" 7 980 NA "no"\n',
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_files_records(read, saved):
    assert pairs(read(SAVED[saved], target="all_star")) == RECORDS


@pytest.mark.parametrize("saved", [name for name in SAVED if name != "target-as-words"])
def test_the_header_is_found_without_any_name_to_look_for(read, saved):
    assert [m.content for m in read(SAVED[saved])] == [x | {"all_star": label} for x, label in RECORDS]


def test_columns_take_the_models_spelling_and_types(read):
    [message] = read("PTS,Zip Code\n3,02134\n", known={"pts": float, "zip_code": str})
    assert message.content == {"pts": 3, "zip_code": "02134"}


def test_a_second_table_takes_the_first_ones_spelling(tmp_path):
    (tmp_path / "a.csv").write_text("pts\n1\n")
    (tmp_path / "b.csv").write_text("PTS\n2\n")
    messages = open_source([str(tmp_path / "a.csv"), str(tmp_path / "b.csv")])
    assert [message.content for message in messages] == [{"pts": 1}, {"pts": 2}]


def test_a_second_table_takes_the_first_ones_types(tmp_path):
    (tmp_path / "a.csv").write_text("doors,size\nmany,1\n")
    (tmp_path / "b.csv").write_text("doors,size\n2,\n2,big\n")
    _, second, third = open_source([str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]).read()
    assert second.content == {"doors": "2", "size": None} and "'big' is not a number" in str(third)


def test_the_start_of_a_text_is_not_taken_for_a_row_name(read):
    entries = read("text\nhi\nWell, yes\nNo, thanks\n", known={"text": str})
    assert [getattr(entry, "content", "bad") for entry in entries] == [{"text": "hi"}, "bad", "bad"]


def test_a_last_row_of_totals_is_pointed_out(read, caplog):
    assert len(read("name,x,y\nTotal,1,0\nb,2,1\n", target="y")) == 2 and not caplog.text
    read("name,x,y\na,1,1\nb,2,1\nTotal,3,2\n", target="y")
    assert "line 4 was read as a record" in caplog.text


def test_names_that_differ_only_in_case_stay_apart(read):
    [message] = read("a,A,x1_1,x11\n1,2,3,4\n", known={"a": float, "x11": float})
    assert message.content == {"a": 1, "A": 2, "x1_1": 3, "x11": 4}


def test_the_id_column_is_no_feature(read):
    [message] = read("Key,x,y\n007,1,a\n", target="y", id="key")
    assert (message.id, message.content, message.label) == ("007", {"x": 1}, "a")


def test_a_single_column_of_text_is_not_split_at_its_punctuation(read):
    texts = [message.content["text"] for message in read('text\n"Hi, you; ok"\nsee you | me\nbye now\n')]
    assert texts == ["Hi, you; ok", "see you | me", "bye now"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2", "3", "5more"] * 2, ["2", "3", "5more"] * 2),
        (["12 Elm", "7 Oak", "3 Ash"], ["12 Elm", "7 Oak", "3 Ash"]),
        (["1.5", "?", "n/a", "NaN", "2e3"], [1.5, None, None, None, 2000]),
        (["low", "None", "NA", "?"], ["low", "None", None, "?"]),
        (["35%", "7.5 %", "0.5"], [0.35, 0.075, 0.5]),
        (["12 kg", "1 200 kg", "\u22123"], [12, 1200, -3]),
        (["TRUE", "false", "True"], ["true", "false", "true"]),
        (["1_000", "2_000"], ["1_000", "2_000"]),
        (["2024-01-31", "31.01.2024"], ["2024-01-31", "31.01.2024"]),
    ],
)
def test_a_columns_type_follows_from_all_its_cells(read, cells, values):
    assert column(read, cells) == values


@pytest.mark.parametrize(
    ("cells", "line", "cause"),
    [
        (["1.5", "2.5", "3.o"], 4, "'3.o' is not a number"),
        (["oops", "1", "2"], 2, "'oops' is not a number"),
        (["unknown"] * 30 + [str(n) for n in range(20)], 2, "'unknown' is not a number"),
        (["1", "2", "1e999"], 4, "not a finite number"),
        (["1 kg", "2 kg", "3 lb"], 4, "unit"),
        (["1.5", "2.5", "3,5"], 4, "decimal mark"),
        (["1", "1,234"], 3, "--decimal"),
    ],
)
def test_a_bad_cell_is_reported_by_line_and_column(read, cells, line, cause):
    bad = column(read, cells)[line - 2]
    assert bad.origin.endswith(f"t.csv, line {line}, column x") and cause in str(bad.error)


def test_options_settle_what_the_cells_leave_open(read):
    assert column(read, ["1,234"], decimal=",") == [1.234]
    assert column(read, ["1,234"], decimal=".") == [1234]
    assert column(read, ["01", "02", "x"], text=("X",)) == ["01", "02", "x"]


def test_types_hold_past_the_sample(read, monkeypatch):
    monkeypatch.setattr(csv_table, "SAMPLE_ROWS", 4)
    assert column(read, [""] * 5 + ["1.5", "2"]) == [None] * 5 + [1.5, 2]
    assert column(read, ["a"] * 5 + ["1"])[-1] == "1"
    assert "line 7, column x" in column(read, ["1"] * 5 + ["a"])[-1].origin


def test_a_row_of_the_wrong_width_is_named_by_its_line_and_spares_the_next(read):
    entries = read('text,y\n"two\nlines",a\nshort\nlong,er,a\nfine,b\nfine,b\n', target="y")
    assert [entry.origin.rpartition(" ")[2] for entry in entries] == ["2", "4", "5", "6", "7"]
    assert [getattr(entry, "label", "bad") for entry in entries] == ["a", "bad", "bad", "b", "b"]


@pytest.mark.parametrize(
    ("content", "target", "error", "cause"),
    [
        (CLEAN, "label", SettingsError, "no such column; .*line 1 has pts, pay, team, all_star"),
        (CLEAN, "yes", SettingsError, "line 1 has pts, pay, team, all_star"),
        ("a,a,y\n1,2,k\n", "y", StreamNBError, "two columns are named 'a'"),
        ('a,y\n"open,k\n1,k\n', "y", StreamNBError, "line 2: .*quotation mark"),
        (CLEAN.encode("cp1252"), "all_star", StreamNBError, "not UTF-8 .*--encoding"),
        (CLEAN.encode("utf-16"), "all_star", StreamNBError, "not UTF-8 .*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "all_star", StreamNBError, "incomplete gzip"),
        ('[{"a": 1}]', "a", StreamNBError, "one JSON document"),
        ('{"a": 1}\n{"b": 1}\n', "y", SettingsError, "has a, b"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, target, error, cause):
    with pytest.raises(error, match=cause):
        read(content, target=target)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(read, encoding):
    assert pairs(read(CLEAN.encode(encoding), target="all_star", encoding=encoding)) == RECORDS


def test_json_lines_keep_their_types_and_nesting(read):
    lines = '\ufeff\n{"a": {"b": [1]}, "PTS": 2, "Y": 1}\r\n \r\n{"id": "x", "Y": true}\n{"Y": null}'
    messages = read(lines, "t.jsonl", known={"pts": float}, target="y")
    assert pairs(messages) == [({"a": {"b": [1]}, "pts": 2}, "1"), ({"id": "x"}, "true"), ({}, None)]


def test_json_lines_may_be_the_stages_own_records(read):
    lines = '{"id": 1, "label": "a", "features": {"x": 1}}\n{"id": "m", "label": "b", "subject": "Hi"}\n'
    found = [(m.id, m.label, m.content) for m in read(lines, "t.ndjson")]
    assert found == [("1", "a", {"x": 1}), ("m", "b", {"subject": "Hi"})]


@pytest.mark.parametrize(
    "line", ["{oops", '{"a": NaN}', "3", '{"y": []}', '{"a":' * 100_000], ids=lambda line: line[:12]
)
def test_a_bad_json_line_keeps_its_place(read, line):
    first, bad, last = read(f'{{"y": "a"}}\n{line}\n{{"y": "b"}}\n', "t.jsonl", target="y")
    assert (first.label, last.label) == ("a", "b") and "t.jsonl, line 2" in str(bad)


def test_wrapped_features_are_the_same_with_and_without_their_target(read):
    lines = '{"features": {"x": 1}, "y": "a"}\n{"features": {"x": 1}}\n'
    assert pairs(read(lines, "t.jsonl", target="y")) == [({"x": 1}, "a"), ({"x": 1}, None)]


MIXED = '{"id": 7, "label": "a", "subject": "Hi", "text": "Help", "html": null, "features": {"n": 1, "text": "x"}}\n'


def test_a_record_with_a_mail_and_features_keeps_both(read):
    [message] = read(MIXED, "t.jsonl")
    assert (message.id, message.label) == ("7", "a")
    assert message.content == {"n": 1, "features.text": "x", "subject": "Hi", "text": "Help"}
    assert read(MIXED, "t.jsonl", known={"features.text": str}, target="label") == [message]


def test_further_fields_of_the_stages_record_are_left_out_with_a_warning(read, caplog):
    line = '{"label": "a", "trace": 1, "features": {"n": "1.5"}}\n'
    assert pairs(read(line * 2, "t.jsonl")) == [({"n": "1.5"}, "a")] * 2
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["n", "trace"]
    assert pairs(read(line.replace("label", "y"), "t.jsonl", known={"n": str})) == [({"n": "1.5"}, None)]
    assert pairs(read(line, "t.jsonl", target="label")) == [({"trace": 1, "features": {"n": "1.5"}}, "a")]


def test_a_model_that_learned_a_mails_features_as_nested_goes_on_so(read):
    [message] = read(MIXED, "t.jsonl", known={"features.n": float}, target="label", id="id")
    assert message.content["features"] == {"n": 1, "text": "x"}


def test_a_nested_label_and_id_are_no_features(read):
    row = '{"id": 7, "Queue": "a", "zip": 2134}'
    lines = f'{{"before": {row}, "after": {row}, "op": "u"}}\n{{"before": {row}, "after": null}}\n'
    update, delete = read(lines, "t.jsonl", target="after.queue", id="after.id", text=("after.zip",))
    assert (update.id, update.label, delete.label) == ("7", "a", None)
    assert update.content == {"before": {"zip": 2134}, "after": {"zip": "2134"}, "op": "u"}
    assert delete.content == {"before": {"zip": 2134}, "after": None}
    with pytest.raises(SettingsError, match=r"after\.team: no such column.*after\.Queue"):
        read(lines, "t.jsonl", target="after.team")


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ('{"features": {"x": 1, "y": "a"}}', "features.y"),
        ('{"features": {"x": 1}, "meta": {"truth": {"y": "a"}}}', "meta.truth.y"),
        ('{"x": 1, "meta.y": "a"}', "meta.y"),
    ],
)
def test_a_label_may_lie_anywhere(read, line, target):
    assert pairs(read(line, "t.jsonl", target=target)) == [({"x": 1}, "a")]


def test_json_numbers_become_text_on_request(read):
    assert read('{"Zip": 2134, "x": 1}\n', "t.jsonl", text=("zip",))[0].content == {"Zip": "2134", "x": 1}


def test_json_numbers_in_quotes_stay_text_with_a_warning(read, caplog):
    assert read('{"x": "1.5"}\n', "t.jsonl")[0].content == {"x": "1.5"}
    assert "number in quotes" in caplog.text


WORDS = st.text('ab,;|\t"\n é', max_size=12).map(lambda middle: f"w{middle}w")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e300, 1e300), WORDS, WORDS), min_size=1), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(read, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "t", "y"), *rows])
    assert pairs(read(text.getvalue(), target="y", decimal=".")) == [
        ({"x": x, "t": t}, y) for x, t, y in rows
    ]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text('y1,;."\n\r\t {}[:-%\x00é', max_size=40), st.sampled_from([None, "y"]))
def test_any_text_gives_records_or_one_of_our_errors(read, text, target):
    try:
        entries = read(text, target=target)
    except StreamNBError as error:
        assert "t.csv" in str(error)
    else:
        assert all("t.csv, line" in entry.origin for entry in entries)


def test_memory_does_not_grow_with_the_table(tmp_path):
    def peak(rows):
        (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n}.5,k\n" for n in range(rows)))
        tracemalloc.start()
        try:
            assert sum(1 for _ in open_source([str(tmp_path / "t.csv")])) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 1.2 * peak(2_500)
