"""Users in the three steps, without a broker."""

import msgspec
import pytest

from stream_nb.demo.generated import generated_mail
from stream_nb.model.settings import Settings
from stream_nb.records.wire import Incoming, Outgoing
from stream_nb.stage.apply import Applier
from stream_nb.stage.events import EVENTS
from stream_nb.stage.learn_log import (
    LEARN,
    Begin,
    Forget,
    LoggedLesson,
    Manifest,
    Release,
    SetRule,
    Switch,
    Undo,
)
from stream_nb.stage.orders import Report
from stream_nb.stage.state import State
from tests.support.newsletter import SENDER, issue
from tests.support.stage import TOPICS, mail, objects, on

FIRST = "issue1@club.example.org"


def users(*names):
    return [("stream-nb-user", name.encode()) for name in names]


def label(bench, id, label, user):
    written = bench.send({"id": id, "label": label, "user": user}, topic=TOPICS.labels)
    (result,) = objects(written, TOPICS.label_results)
    return result


def lessons(bench):
    entries = (entry for record in on(bench.written, TOPICS.learn) for entry in LEARN.unpack(record))
    return [entry for entry in entries if isinstance(entry, LoggedLesson)]


def order(state, entry, fetch=None, time=1_000_000.0):
    (value,) = LEARN.pack([entry])
    return Applier(TOPICS, fetch, state).apply(Incoming(TOPICS.learn, 0, 0, int(time * 1000), None, value))


def switch(state, snapshot):
    return order(state, Switch(Manifest("m", 0, None, 1, "", 0, 0, "")), lambda _: State.from_bytes(snapshot))


@pytest.fixture
def taught(make_bench):
    """It knows the newsletter as ham, and ann has junked its first issue by its id alone."""
    bench = make_bench(route=True)
    mails = [(each.content, each.label) for each in generated_mail(200)]
    mails += [(issue(number), "ham") for number in range(100, 105)]
    bench.stage.send(Outgoing(TOPICS.input, raw, None, [("stream-nb-label", y.encode())]) for raw, y in mails)
    assert bench.predict(issue(1))["label"] == "ham"
    result = label(bench, FIRST, "spam", "Ann")
    assert (result["outcome"], result["user"], result["shared"]) == ("learned", "ann", False)
    return bench


def test_a_late_label_finds_the_sender_and_holds_for_its_user_alone(taught):
    other_words = f"From: {SENDER}\nSubject: Dinner\n\nGarden photos and a recipe for the weekend.\n".encode()
    hers, his = (taught.predict(other_words, headers=users(name)) for name in ("ann", "bob"))
    assert (hers["label"], hers["decided_by"], hers["actionable"], hers["users"]) == (
        "spam",
        "user",
        True,
        ["ann"],
    )
    assert (his["label"], his["decided_by"], his["actionable"]) == ("ham", "model", False)


def test_a_mail_for_several_users_gets_the_shared_verdict_and_those_that_differ(taught):
    written = taught.send(issue(2), headers=users("ann", "bob"))
    (prediction,) = objects(written, TOPICS.predictions)
    assert (prediction["label"], list(prediction["personal"])) == ("ham", ["ann"])
    assert (
        prediction["personal"]["ann"].items()
        >= {"label": "spam", "decided_by": "user", "actionable": True}.items()
    )
    (copy,) = on(written, "t.route.ham")
    assert [header for header in copy.headers if header[0] == "stream-nb-user"] == users("ann", "bob")


@pytest.mark.parametrize("copies", [[("ann", "bob")], [("ann",), ("bob",)], [("bob",), ("ann",)]])
def test_a_label_is_scored_against_what_its_own_user_was_served(taught, copies):
    for names in copies:
        taught.send(issue(2), headers=users(*names))
    for name in ("ann", "bob", "cy"):
        label(taught, "issue2@club.example.org", "spam", name)
    served = {lesson.user: lesson.served and lesson.served.label for lesson in lessons(taught)[-3:]}
    assert served == {"ann": "spam", "bob": "ham", "cy": None}


def test_an_inline_label_is_the_only_users_or_nobodys(bench):
    for number, names in enumerate([("ann",), ("ann", "bob")]):
        bench.send(mail("hello", number), headers=[("stream-nb-label", b"ham"), *users(*names)])
    assert [result.get("user") for result in objects(bench.written, TOPICS.label_results)] == ["ann", None]


def test_a_label_that_waits_or_fails_keeps_its_user(bench):
    assert bench.label("late", "spam", user="ann") == bench.label("never", "spam", user="bob") == []
    bench.send(mail("hello", "late"))
    bench.label("both", "spam", user=["ann", "bob"])
    bench.wait(8 * 86_400)
    answers = [(each["outcome"], each.get("user")) for each in objects(bench.written, TOPICS.label_results)]
    assert answers == [("learned", "ann"), ("rejected", None), ("unmatched", "bob")]


def test_edition_1_ignores_users_and_writes_what_the_first_release_reads(make_bench):
    def internal(names):
        bench = make_bench({"preset": "mail", "edition": 1})
        bench.label("a", "spam", user=list(names))
        bench.send(mail("hello", "a"), headers=users(*names))
        bench.send(
            mail("hello", "b"), headers=[("stream-nb-label", b"ham"), *users(*names)], topic=TOPICS.labels
        )
        return [record.value for record in bench.written if record.topic in (TOPICS.events, TOPICS.learn)]

    values = internal(["ann"])
    assert values == internal([]) == internal(["ann", "bob"])
    assert {value[3] for value in values} == {1}
    entries = [entry for value in values for entry in msgspec.msgpack.decode(value[4:])]
    # The tag and the fields of a stored message, of feedback and of a lesson, as they were released.
    assert {(entry[0], len(entry)) for entry in entries if entry[0] in (1, 2)} == {(1, 5), (2, 7), (2, 8)}


def test_a_record_without_users_is_stored_in_format_1_and_one_with_users_in_format_2(make_bench):
    bench = make_bench({"preset": "auto"})
    for fields, format in ({}, 1), ({"user": "ann"}, 2):
        written = bench.send({"id": "r", "features": {"x": 1}, "label": "a", **fields})
        (stored,), (logged,) = on(written, TOPICS.events), on(written, TOPICS.learn)
        assert stored.value[3] == logged.value[3] == format
    assert EVENTS.unpack(stored)[0].users == ("ann",)


def test_an_undo_publishes_only_an_alert_and_the_figures_follow_it(taught):
    state = taught.stage.state
    before = state.quality.report()
    report, alert = order(state, Undo("ann", 0.0))
    assert b"labels-undone" in alert.value
    after = state.quality.report()
    assert len(report.withdrawal.labels) == 1
    assert (after["labelled"], after["errors"]) == (before["labelled"] - 1, before["errors"] - 1)
    assert taught.predict(issue(2), headers=users("ann"))["label"] == "ham"


def test_a_switch_keeps_the_rules_and_does_not_bring_back_a_forgotten_user(taught):
    state = taught.stage.state
    order(state, SetRule("both.example", "ham", None))
    order(state, SetRule("hers.example", "ham", "ann"))
    earlier = state.to_bytes()
    order(state, SetRule("both.example", "spam", None))
    order(state, SetRule("new.example", "spam", "bob"))
    order(state, Forget("ann"))
    state = State.from_bytes(state.to_bytes())
    switch(state, earlier)
    assert [user.user for user in state.model.users()] == ["bob"]
    assert [(rule.sender, rule.label) for rule in state.model.rules()] == [
        ("both.example", "spam"),
        ("new.example", "spam"),
    ]


def test_a_user_who_came_back_after_being_forgotten_outlasts_a_switch(taught):
    state = taught.stage.state
    order(state, Forget("ann"))
    taught.now += 60
    label(taught, FIRST, "spam", "ann")
    switch(state, state.to_bytes())
    assert [user.user for user in state.model.users()] == ["ann"]


def test_an_imported_model_of_edition_1_is_upgraded_to_hold_the_rules(bench, make_bench):
    order(bench.stage.state, SetRule("example.org", "spam", None))
    switch(bench.stage.state, make_bench({"preset": "mail", "edition": 1}).stage.state.to_bytes())
    assert bench.predict(mail("hello"))["decided_by"] == "rule"


def test_a_release_teaches_a_held_label_and_scores_it_no_second_time(taught):
    state = taught.stage.state
    before, spam = state.quality.report(), taught.model.describe()["classes"]["spam"]
    (report,) = order(state, Release("ann"))
    assert [label for _, label in report.released.labels] == ["spam"]
    assert taught.model.describe()["classes"]["spam"] == spam + 1
    assert state.quality.report() == before


def test_an_order_that_cannot_be_carried_out_changes_nothing():
    applier = Applier(TOPICS, None)
    (value,) = LEARN.pack([Begin("s", Settings.create(), 1)])
    applier.apply(Incoming(TOPICS.learn, 0, 0, 0, None, value))
    checksum = applier.state.model.checksum()
    (report,) = order(applier.state, SetRule("not an address", "spam", None))
    assert isinstance(report, Report) and "a rule takes" in report.refusal
    assert applier.state.model.checksum() == checksum
