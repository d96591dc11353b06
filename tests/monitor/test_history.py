"""The history and the desk's answers, on a stage in this process."""

import json
import math
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError, LaterVersionError
from stream_nb.model.decision import Decision
from stream_nb.model.people.names import name_code
from stream_nb.monitor.guard import Guard
from stream_nb.monitor.history.database import Database, InMemory, NotBuilt
from stream_nb.monitor.history.entries import Entry, key_of
from stream_nb.monitor.history.index import Index, Position, Ready
from stream_nb.monitor.history.keeper import REPLACED, Keeper
from stream_nb.monitor.history.search import Progress, Query, Search
from stream_nb.monitor.web import create_app
from stream_nb.records.layout import Layout
from stream_nb.records.outputs import Evidence, PredictionRecord, decode_record
from stream_nb.records.wire import Location, Outgoing, Partition
from stream_nb.stage.learn_log import Forget, Relabel, Retire, Undo
from stream_nb.stage.options import ScoreOptions
from tests.support.desk import found, give, labels_of, letter, name_of
from tests.support.kafka import wait_for
from tests.support.monitor import NOW, TOPICS, lessons, prediction

ROWS = Layout(label="queue", text=("body",), changes=True)


def entry(n, subject="", margin=0.0):
    key, source = key_of(int(1000 * NOW) + n, 0, n), Location(TOPICS.input, 0, n)
    probabilities = {"ham": (1 + margin) / 2, "spam": (1 - margin) / 2}
    return Entry(
        key, f"m{n}", "d", source, "ham", probabilities, True, False, "model", subject=subject, sender="a"
    )


def ids(rows):
    return [row["id"] for row in rows]


def whole_queue(link):
    rows, after = [], None
    while True:
        page = link.desk.queue(after)
        rows += page["rows"]
        if not page["more"]:
            assert page["count"] == len(rows)
            return rows
        after = int(rows[-1]["key"])


def test_each_part_of_a_search_finds_its_mail_and_no_other(link):
    link.send(
        [
            letter("a@x", "Re: Café fr\u200bee — NEAR(offer)", sender="Ann Lee <Ann.Lee@mail.shop.example>"),
            letter("b@x", "申请退款 or not", sender="bob@shop.example", users=["Cy", "di"]),
            letter("c@x", "Ann wrote", sender='"shop.example" <eve@notshop.example>'),
            Message({"colour": "red", "size": 3}, id="row 1"),
        ]
    )
    for query, expected in [
        ({"words": "CAFE free"}, ["a@x"]),
        ({"words": "Café free — NEAR(offer)"}, ["a@x"]),
        ({"words": "caf"}, []),
        ({"words": "caf*"}, []),
        ({"words": "OR NOT"}, ["b@x"]),
        ({"words": "退款"}, ["b@x"]),
        ({"words": "款退"}, []),
        ({"words": "ann"}, ["c@x", "a@x"]),
        ({"words": "<b@x>"}, ["b@x"]),
        ({"words": "di"}, ["b@x"]),
        ({"words": "red"}, ["row 1"]),
        ({"words": "\"'; --"}, []),
        ({"sender": "ann"}, ["a@x"]),
        ({"sender": "ann.lee"}, ["a@x"]),
        ({"sender": "shop.example"}, ["b@x", "a@x"]),
        ({"sender": "@mail.shop.example"}, ["a@x"]),
        ({"sender": "Bob <BOB@shop.example>"}, ["b@x"]),
        ({"sender": "lee@mail.shop.example"}, []),
        ({"user": " CY "}, ["b@x"]),
        ({"user": "\0"}, []),
        ({"id": "row 1"}, ["row 1"]),
        ({"words": "ann", "sender": "notshop.example", "unsure": True}, ["c@x"]),
        ({"verdict": "spam"}, []),
        ({"since": time.time() + 60}, []),
        ({"until": time.time() - 60}, []),
    ]:
        assert ids(found(link, **query)) == expected, query


def test_names_and_other_scripts_are_found_as_people_type_them(link):
    link.send(
        [
            letter("named", "Hello", sender='"Parcels.example" <news@mailer.test>'),
            letter("long", "Hello", sender=f'"{"Long Name " * 30}" <eve@far.test>'),
            letter("latin", "Łódź smørrebrød ıspanak"),  # noqa: RUF001
            letter("hindi", "नमस्ते दुनिया"),
            letter("arabic", "مَرْحَبًا"),
        ]
    )
    for words, expected in [
        ("parcels.example", ["named"]),
        ("long eve@far.test", ["long"]),
        ("lodz smorrebrod ISPANAK", ["latin"]),
        ("दुनिया", ["hindi"]),
        ("दिन", []),
        ("مرحبا", ["arabic"]),
    ]:
        assert ids(found(link, words=words)) == expected, words


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(max_size=60) | st.text("\"'()*^:+-{} ,.@aNEARé退", max_size=30))
def test_any_text_is_a_search_and_finds_a_subject_of_that_text(text):
    database = InMemory()
    Index(database, TOPICS).complete([Ready(entry(0, f"{text} zebra"), False)])
    search = Search(database, lambda: NOW)
    assert len(search.find(Query(words=f"{text} zebra"), 1)) == 1
    assert search.find(Query(text, text, text, text, "none"), 1) == []


def test_a_search_past_its_limits_is_refused():
    for query in Query(words="a " * 51), Query(sender="a" * 1001):
        with pytest.raises(InputError, match="at most"):
            query.expression()


@pytest.mark.parametrize(
    "route",
    [
        "history?since=2&until=1",
        "history?until=nan",
        "history?before=-1",
        "history?since=today",
        "queue?after=1e99",
        "message",
        "user?name=%00",
    ],
)
def test_an_address_that_cannot_be_used_is_refused(link, route):
    assert (
        create_app(link, link.desk, Guard("127.0.0.1")).test_client().get(f"/api/{route}").status_code == 400
    )


def test_a_subject_shows_for_any_mail_within_the_limits(link):
    padding = "".join(f"X-Pad-{n}: {'p' * 900}\n" for n in range(400))
    values = [
        json.dumps({"text": "word " * 60_000, "subject": "After a long text"}).encode(),
        f"{padding}Subject: After many headers\n\nhello".encode(),
        b"From x Thu Jan  1\r\nSubject: =?utf-8?q?caf=C3=A9?=\r\n  folded\r\n\r\n" + b"y" * 5_000_000,
    ]
    link.access.send([Outgoing(TOPICS.input, value) for value in values])
    assert [row["subject"] for row in found(link)] == [
        "café folded",
        "After many headers",
        "After a long text",
    ]


def test_the_queue_has_the_closest_calls_first_and_copies_last(link):
    chance = random.Random(0)
    body = " ".join(name_of(chance.randrange(1000)) for _ in range(300))
    link.send(list(lessons()))
    link.send([letter(f"order{n}", f"{'Re: ' * n}Order {n}", "budget prize") for n in range(3)])
    template = f"<div class='{body}'>{{}}</div>"
    link.send([letter(f"bulk{n}", f"For {name_of(n)}", f"Dear {name_of(n)}, {body}") for n in range(30)])
    link.send(
        [
            letter(
                f"own{n}",
                name_of(n),
                template.format("claim your lottery prize"[:n]),
                head="Content-Type: text/html\n",
            )
            for n in range(30)
        ]
    )
    rows = whole_queue(link)
    assert len(set(ids(rows))) == len(rows) == 63
    assert [row["is_copy"] for row in rows] == sorted(row["is_copy"] for row in rows)
    firsts = [row for row in rows if not row["is_copy"]]
    kinds = Counter(id.rstrip("0123456789") for id in ids(firsts))
    assert (kinds["own"], kinds["order"]) == (30, 1)
    assert 1 <= kinds["bulk"] <= 5  # A sketch may miss a copy.
    margins = [abs(row["probabilities"]["ham"] - row["probabilities"]["spam"]) for row in firsts]
    assert margins == sorted(margins)
    assert margins[0] < margins[-1]


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ({"preset": "auto"}, ["close"]),
        ({"preset": "auto", "options": ScoreOptions(decision=Decision(unsure=0.5))}, []),
    ],
    indirect=["link"],
)
def test_without_an_unsure_band_the_queue_has_the_close_calls(link, expected):
    link.send([Message({"kind": label}, label=label) for label in "ab" * 100])
    link.send([Message({"kind": "a"}, id="clear"), Message({"kind": "c"}, id="close")])
    assert [row["unsure"] for row in found(link)[:2]] == [False, False]
    assert ids(whole_queue(link)) == expected


def test_labels_and_the_queue_follow_an_undo_a_relabel_and_a_retire(link):
    link.send([*lessons(), letter("one", "Raffle", "claim your prize", users=["ann"])])

    def seen():
        (row,) = found(link, id="one")
        return row["label"], row["label_now"], labels_of(row), ids(whole_queue(link))

    give(link, "one", "spam", user="ann")
    assert seen() == ("spam", "spam", [("spam", "ann")], [])
    link.access.submit(Undo("ann", 0))
    assert seen() == ("spam", "spam", [], ["one"])
    give(link, "one", "spam")
    link.access.submit(Relabel("spam", "junk"))
    assert seen() == ("spam", "junk", [("junk", "person")], [])
    assert found(link, id="one")[0]["labels"][0].time is not None
    assert link.desk.find(Query())["classes"] == ["ham", "junk"]
    link.access.submit(Retire("junk"))
    assert seen()[:3] == ("spam", None, [])
    assert "one" in seen()[3]
    assert "spam" not in link.desk.find(Query())["classes"]


@pytest.mark.parametrize("link", [{"options": ScoreOptions(frozen=True)}], indirect=True)
def test_a_label_that_a_frozen_stage_only_scored_shows_and_clears_the_queue(link):
    link.send([letter("one", "Raffle")])
    give(link, "one", "spam")
    assert [(each.label, each.status) for each in found(link)[0]["labels"]] == [("spam", "frozen")]
    assert whole_queue(link) == []
    give(link, "one", None)
    assert ids(whole_queue(link)) == ["one"]


@pytest.mark.parametrize("link", [{"ledger_size": 3}], indirect=True)
def test_a_label_that_a_full_ledger_has_dropped_still_shows(link):
    for n in range(5):
        link.send([letter(n, "Note", name_of(n), label="ham")])
    assert [row["labels"][0].status for row in found(link)] == ["counted"] * 3 + ["reported"] * 2


def test_a_forgotten_user_leaves_no_byte_in_the_files_and_may_come_back(link):
    link.send([letter(n, f"Filler {n}") for n in range(50)])
    link.send(
        [
            letter("own", "Quokka diagnosis", users=["wombat"]),
            letter("both", "Shared", users=["wombat", "bob"]),
        ]
    )
    give(link, "own", "ham", user="wombat")
    give(link, "7", "ham", user="wombat")

    def stored():
        return b"".join(path.read_bytes().lower() for path in link.access.database.path.parent.iterdir())

    assert b"quokka" in stored()
    link.access.submit(Forget("wombat"))
    assert b"quokka" not in stored()
    assert b"wombat" not in stored()
    assert [row["users"] for row in found(link, user="bob")] == [["bob"]]
    assert found(link, user="wombat") == []
    time.sleep(0.005)
    link.send([letter("again", "Hello", users=["wombat"])])
    assert ids(found(link, user="wombat")) == ["again"]


def test_a_user_who_never_gave_a_label_is_forgotten_too(link):
    link.send([letter("hers", "Diagnosis", users=["ann"]), letter("his", "Minutes", users=["bob"])])
    client = create_app(link, link.desk, Guard("127.0.0.1")).test_client()
    wait_for(lambda: len(client.get("/api/state").json["recent"]) == 2)
    assert link.access.submit(Forget("ann")).was_unknown
    assert ids(found(link)) == ids(client.get("/api/state").json["recent"]) == ["his"]


@pytest.mark.parametrize("forgotten_first", [True, False])
def test_a_forgotten_name_is_not_left_by_predictions_that_wait(tmp_path, forgotten_first):
    records = [prediction(0), prediction(1)]
    records = [
        record._replace(value=json.dumps({**json.loads(record.value), "users": users}).encode())
        for record, users in zip(records, [["wombat"], ["wombat", "bob"]], strict=True)
    ]
    forgotten = {name_code("wombat"): NOW + 60}
    with closing(Database(tmp_path / "a.sqlite")) as database:
        database.claim()
        index = Index(database, TOPICS)
        index.forget(forgotten if forgotten_first else {})
        index.take(records, {})
        index.forget(forgotten)
        assert [each.users for each in index.waiting(10)] == [["bob"]]
        assert not any(b"wombat" in path.read_bytes() for path in tmp_path.iterdir())


def test_an_index_that_is_emptied_under_its_writer_is_begun_anew(tmp_path):
    with closing(Database(tmp_path / "a.sqlite")) as database:
        database.claim()
        Index(database, TOPICS).complete([Ready(entry(0), False)])
        database.path.write_bytes(b"")
        assert database.claim()
        assert Search(database, lambda: NOW).find(Query(), 1) == []


@pytest.mark.parametrize("link", [{"preset": "auto", "options": ScoreOptions(layout=ROWS)}], indirect=True)
def test_a_database_row_is_found_opened_tried_and_labelled_as_one_message(link):
    row = {"id": 7, "subject": "Charged twice", "body": "My card shows two payments", "queue": None}
    insert = json.dumps({"op": "c", "before": None, "after": row}).encode()
    move = json.dumps({"op": "u", "before": row, "after": {**row, "queue": "billing"}}).encode()
    link.access.send([Outgoing(TOPICS.input, insert), Outgoing(TOPICS.input, move)])
    (listed,) = found(link, words="charged")
    assert labels_of(listed) == [("billing", "person")]
    assert "two payments" in "".join(text for text, _ in link.desk.message(int(listed["key"]))["shown"].text)
    result, _ = link.desk.teach(insert, "refunds", link.desk.classify(insert)["stamp"])
    assert (result.outcome, labels_of(found(link)[0])) == ("corrected", [("refunds", "person")])


def test_what_is_past_the_window_is_hidden_and_then_deleted(link):
    link.send([letter("old", "Old", label="ham"), letter("open", "Open")])
    database = link.access.database

    def later():
        return time.time() + link.access.description().window + 1

    assert Search(database, later).find(Query(), 10) == []
    assert Search(database, later).queue(10) == ([], 0)
    Keeper(database, link.access, later).expire()
    with database.reading() as connection:
        for table in "predictions", "terms", "labels", "queue":
            assert connection.execute(f"SELECT * FROM {table}").fetchall() == []


def test_another_record_in_an_inputs_place_is_not_shown_as_its_message(link):
    link.send([letter("new", "Of a topic that was made again")])
    keeper = Keeper(link.access.database, link.access)
    keeper.index.take([prediction(0, time=time.time() + 1)], {})
    with link.access.inputs() as inputs:
        keeper.read_subjects(inputs)
    (row,) = found(link, id="m0")
    assert (row["subject"], row["unread"]) == ("", REPLACED)
    assert link.desk.message(int(row["key"])) == {"unread": REPLACED}


def test_rows_and_offsets_are_committed_together_and_stray_records_are_passed_over():
    index, partition = Index(InMemory(), TOPICS), Partition(TOPICS.predictions, 0)
    strays = [prediction(0)._replace(value=b"\xff"), prediction(1 << 70)]
    index.take([*strays, prediction(1)], {partition: Position("id", 3)})
    with pytest.raises(sqlite3.IntegrityError):
        index.take([prediction(2)], {partition: Position("id", None)})
    assert [each.id for each in index.waiting(10)] == ["m1"]
    assert index.positions() == {partition: Position("id", 3)}


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_number_that_avro_can_carry_and_json_cannot_makes_no_entry(number):
    record = prediction(0)
    sound = decode_record(record.value, PredictionRecord)
    assert Entry.of(sound, record).id == "m0"
    for change in {"probabilities": {"spam": number}}, {"evidence": [Evidence("word", number)]}:
        assert Entry.of(replace(sound, **change), record) is None


def test_one_writes_a_private_file_and_another_takes_over(tmp_path):
    path = tmp_path / "history" / "mail" / "a.sqlite"
    with closing(Database(path)) as first, closing(Database(path)) as second:
        assert (first.claim(), second.claim()) == (True, False)
        Index(first, TOPICS).complete([Ready(entry(0), False)])
        assert {each.stat().st_mode & 0o077 for each in tmp_path.rglob("*")} == {0}
        first.close()
        assert second.claim()
        assert len(Search(first, lambda: NOW).find(Query(), 9)) == 1
    with closing(Database(path.with_name("b.sqlite"))) as of_a_new_stage:
        of_a_new_stage.claim()
    assert not path.exists()


DAMAGES = {
    "the header": lambda data: b"?" * len(data),
    "the pages": lambda data: data[:8192].ljust(len(data), b"?"),
    "a table's name": lambda data: data.replace(b"CREATE TABLE labels", b"CREATE \xffABLE labels"),
    "a row's text": lambda data: data.replace(b"Okapi", b"Ok\xffpi"),
    "a row's JSON": lambda data: data.replace(b"Okapi", b'Ok"pi'),
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_is_started_anew(tmp_path, damage):
    path = tmp_path / "mail" / "a.sqlite"
    with closing(Database(path)) as database:
        database.claim()
        Index(database, TOPICS).complete([Ready(entry(0, "Okapi"), False)])
        database.close()
        path.write_bytes(damage(path.read_bytes()))
        with pytest.raises(NotBuilt):
            Search(database, lambda: NOW).find(Query(), 9)
        assert database.claim()
        assert Search(database).progress() == Progress()


def test_an_index_of_a_later_release_is_left_alone(tmp_path):
    path = tmp_path / "a.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with closing(Database(path)) as database, pytest.raises(LaterVersionError):
        database.claim()
    assert path.read_bytes() == before


def test_the_index_says_when_it_is_not_complete():
    assert Progress(complete_at=NOW).notes(NOW + 1) == []
    assert "being built" in Progress(left=1200).notes(NOW)[0]
    assert Progress(complete_at=NOW, left=1200).notes(NOW + 60) == [
        "The history is complete only up to 2027-01-15T08:00:00Z. About 1,200 records are left to read."
    ]
