"""A reviewer's jobs in Chromium, on a stage in this process."""

import re
import time
from contextlib import contextmanager
from datetime import datetime
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from stream_nb.classifier.message import Message
from stream_nb.errors import BrokerError
from stream_nb.mail.digest import mail_digest
from stream_nb.model.decision import Decision
from stream_nb.stage.learn_log import Forget
from stream_nb.stage.options import ScoreOptions
from tests.support.browser import LAPTOP, PHONE, assert_accessible, chromium, open_page
from tests.support.desk import DeskPage, found, give, labels_of, letter, name_of
from tests.support.monitor import lessons
from tests.support.proxy import tls_proxy

on_both_screens = pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])

MARKUP = "<script>document.title='ran'</script><img src=x>"
QUEUES = [f"technical-{name_of(n)}" for n in range(20)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def at_desk(browser, serve):
    @contextmanager
    def opened(view, screen=LAPTOP, **options):
        with open_page(browser, f"{serve()}#{view}", **screen, **options) as page:
            yield page, DeskPage(page)

    return opened


@on_both_screens
def test_the_history_is_searched_and_paged_and_each_view_has_an_address(link, at_desk, screen):
    invoice = letter(
        "inv@shop",
        "Your März invoice",
        "claim your lottery prize",
        "Bea <bea@mail.shop.example>",
        users=["ann"],
    )
    link.send([*lessons(), invoice])
    with at_desk("history", screen) as (page, desk):
        expect(desk.subjects).to_have_count(50)
        desk.follow("Older")
        expect(desk.subjects.last).to_have_text("Minutes 0")
        expect(desk.subjects).to_have_count(11)

        page.get_by_role("searchbox").fill("INVOICE marz")
        desk.push("Search")
        expect(desk.subjects).to_have_text(["Your März invoice"])
        page.get_by_role("searchbox").fill("")
        desk.press(page.get_by_text("Filters"))
        for name, value in [
            ("Sender", "shop.example"),
            ("User", "Ann"),
            ("Id", "<inv@shop>"),
            ("Verdict", "spam"),
        ]:
            page.get_by_label(name, exact=True).fill(value)
        page.get_by_label("From", exact=True).fill(
            f"{datetime.fromtimestamp(time.time() - 600):%Y-%m-%dT%H:%M}"
        )
        desk.push("Search")
        expect(page).to_have_url(
            re.compile(r"#history\?sender=shop.example&user=Ann&verdict=spam&id=.*&since=.*Z$")
        )
        expect(desk.subjects).to_have_text(["Your März invoice"])
        assert_accessible(page)

        desk.follow("Your März invoice")
        page.reload()
        expect(desk.heading).to_have_text("Your März invoice")
        page.go_back()
        expect(page.get_by_label("Sender", exact=True)).to_have_value("shop.example")
        page.get_by_label("Until").fill("2001-01-01T00:00")
        desk.push("Search")
        expect(page.locator("#history-notes")).to_contain_text("ends before it begins")
        page.get_by_label("From", exact=True).fill("")
        desk.push("Search")
        expect(page.locator("#found")).to_have_text("No prediction matches.")
        assert desk.fits()


@on_both_screens
def test_an_open_mail_shows_all_about_it_as_text_and_takes_a_rule(link, at_desk, screen):
    html = f"<p>claim your <b>lottery</b> prize &lt;b&gt; {'w' * 300}</p><img src='http://127.0.0.1:9/pixel'>{MARKUP}"
    head = "Content-Type: text/html\nX-Mailer: Quill\n"
    link.send([*lessons(), letter("odd", MARKUP, html, "eve@prizes.example", head=head, users=["ann"])])
    give(link, "odd", "spam", user="ann")
    with at_desk("history?id=odd", screen, bypass_csp=True) as (page, desk):
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        desk.follow(MARKUP)
        expect(desk.heading).to_have_text(MARKUP)
        expect(desk.pane.locator(".text")).to_contain_text("claim your lottery prize <b>")
        expect(desk.pane.locator(".text mark", has_text="lottery")).to_have_attribute(
            "title", re.compile("for spam")
        )
        expect(desk.pane.locator(".pair .said")).to_contain_text("The model decided: spam")
        expect(desk.pane.locator(".present")).to_have_text(re.compile(r"spam by ann, at \d\d:\d\d:\d\d\."))
        desk.press(page.get_by_text("more headers"))
        expect(desk.pane.get_by_text("Quill")).to_be_visible()
        assert page.locator("main img, main script").count() == 0
        assert [url for url in requested if not url.startswith(page.url.partition("#")[0])] == []
        assert desk.fits()

        page.get_by_label("Mail from").select_option("prizes.example")
        desk.pane.locator("select[name=label]").select_option("ham")
        desk.push("Add the rule")
        expect(desk.pane.locator(".rules")).to_contain_text("prizes.example is ham for all")
        assert_accessible(page)
        link.send([letter("ruled", "Ruled", "claim your lottery prize", "other@prizes.example")])
        desk.open("Ruled")
        expect(desk.pane.locator(".pair .said")).to_have_text("ham 100.0%A rule decided.")
        desk.push("Remove the rule on prizes.example")
        expect(desk.pane).to_contain_text("The rule is removed.")
        assert link.access.state.model.rules() == []


@on_both_screens
def test_a_label_is_confirmed_corrected_and_withdrawn_each_by_its_own_action(link, at_desk, screen):
    link.send([*lessons(), letter("new", "Raffle", "claim your prize", label="spam")])
    with at_desk("history", screen) as (page, desk):
        desk.open("Raffle")
        expect(desk.pane.locator(".present")).to_contain_text("spam by a machine")
        for button, outcome, labels in [
            ("spam", "spam confirmed", [("spam", "person")]),
            ("ham", "ham corrected", [("ham", "person")]),
            ("Withdraw", "withdrawn", []),
        ]:
            desk.label(button)
            expect(desk.outcome).to_have_text(outcome)
            expect(desk.ticked).to_have_count(len(labels))
            expect(desk.bar.get_by_role("button", name=button)).to_be_focused()
            assert labels_of(found(link, id="new")[0]) == labels
        expect(desk.pane.locator(".past li")).to_have_count(4)

        page.route("**/api/prediction?*", lambda route: route.abort())  # so that the view stays as it is
        desk.label("spam")
        expect(desk.outcome).to_have_text("spam learned")
        give(link, "new", "ham")
        desk.label("Withdraw")
        expect(desk.outcome).to_contain_text("Its label has changed meanwhile")
        assert labels_of(found(link, id="new")[0]) == [("ham", "person")]
        page.unroute("**/api/prediction?*")
        expect(desk.ticked).to_contain_text("ham")


def test_rows_hold_still_while_mail_arrives_and_their_ticks_stay_true(link, at_desk):
    link.send([letter(n, f"Early {n}") for n in range(5)])
    with at_desk("history", PHONE) as (page, desk):
        row = page.locator("#found li", has_text="Early 2")
        place = row.bounding_box()
        link.send([letter(f"later{n}", f"Later {n}") for n in range(60)])
        give(link, "2", "spam", user="ann")
        expect(row.locator(".tick")).to_have_text("✓ spamann")
        expect(page.locator("#newer")).to_have_attribute("aria-disabled", "false")
        assert row.bounding_box() == place
        page.touchscreen.tap(place["x"] + 150, place["y"] + 20)
        expect(desk.heading).to_have_text("Early 2")
        desk.follow("Back to the list")
        desk.push("Newest")
        expect(desk.subjects.first).to_have_text("Later 59")


def test_the_keyboard_alone_clears_a_hundred(link, at_desk):
    link.send([letter(n, f"{['Good', 'Bad'][n % 2]} {name_of(n)}", name_of(n)) for n in range(100)])
    with at_desk("review") as (page, desk):
        expect(page.locator("#queue-count")).to_have_text("100 to review")
        assert_accessible(page)
        first = desk.heading.inner_text()
        page.keyboard.press("j")
        page.keyboard.press("k")
        seen = []
        for _ in range(100):
            seen.append(desk.heading.filter(visible=True).inner_text())
            page.keyboard.press("1" if seen[-1].startswith("Good") else "2")
        expect(desk.pane).to_contain_text("Nothing is left to review.")
        expect(desk.outcome).to_contain_text(f"{seen[-1]}: ")
        expect(page.locator("#queue-count")).to_have_text("0 to review")
    assert seen[0] == first
    assert len(set(seen)) == 100
    for word, label in ("good", "ham"), ("bad", "spam"):
        assert [labels_of(row) for row in found(link, words=word)] == [[(label, "person")]] * 50


def test_a_phone_reviews_by_taps_and_a_double_tap_labels_one_mail(link, at_desk):
    link.send([letter(n, name_of(n), "word " * 200 * n) for n in range(4)])
    with at_desk("review", PHONE) as (page, desk):
        expect(desk.heading).to_have_text(name_of(3))
        assert_accessible(page)
        spam = desk.bar.get_by_role("button", name="spam")
        place = spam.bounding_box()
        page.wait_for_timeout(400)
        # In one go, so that a busy machine cannot stretch the time between the two.
        spam.evaluate(
            "button => [1, 2].forEach(detail => button.dispatchEvent(new MouseEvent('click', { detail })))"
        )
        expect(desk.outcome).to_have_text(f"{name_of(3)}: spam learned")
        expect(desk.heading).to_have_text(name_of(2))
        desk.push("Skip")
        give(link, "1", "ham")
        page.route("**/api/prediction?*", lambda route: route.abort())
        desk.push("Skip")
        give(link, "0", "ham")
        desk.label("spam")
        expect(page.locator("#unlabelled")).to_contain_text(
            f"Not labelled: {name_of(0)}: Its label has changed"
        )
        assert spam.bounding_box() == place
        assert desk.fits()
    assert [labels_of(row) for row in found(link)] == [
        [("spam", "person")],
        [],
        [("ham", "person")],
        [("ham", "person")],
    ]


@pytest.mark.parametrize("link", [{"labels": ["sales", "support"]}], indirect=True)
def test_a_new_stage_offers_the_classes_that_it_was_given(link, at_desk):
    link.send([letter("new", "Quote")])
    with at_desk("review") as (_, desk):
        expect(desk.bar.locator(".choices bdi")).to_have_text(["sales", "support"])


@on_both_screens
@pytest.mark.parametrize("link", [{"preset": "auto"}], indirect=True)
def test_all_classes_of_a_model_are_offered_and_an_arrow_key_teaches_nothing(link, at_desk, screen):
    """The stage has predicted none of these classes, as after an import."""
    for label in QUEUES * 3:
        link.access.label(f"{label} {time.monotonic()}", "", label, Message({"kind": label}))
    link.send([Message({"kind": QUEUES[7], "note": "printer"}, id="ticket")])
    with at_desk("history", screen) as (page, desk):
        desk.follow("note printer")
        expect(desk.bar.locator("option")).to_have_text(["Other class", *QUEUES])
        expect(desk.bar.locator(".choices > button").first).to_contain_text(QUEUES[7])
        expect(desk.pane.locator(".fields mark")).to_have_text([QUEUES[7]])
        for key in "m", "ArrowDown", "ArrowDown":
            page.keyboard.press(key)
        expect(desk.bar.get_by_role("combobox")).to_have_value(QUEUES[1])
        assert_accessible(page)
        assert desk.fits()
        assert labels_of(found(link, id="ticket")[0]) == []
        desk.push("Label") if desk.has_touch else page.keyboard.press("Enter")
        expect(desk.outcome).to_have_text(f"{QUEUES[1]} learned")
        expect(desk.bar.locator(":focus")).to_have_count(1)


@on_both_screens
def test_a_users_labels_are_shown_released_and_undone(link, at_desk, screen):
    link.send(
        [
            *lessons(60),
            letter("a", "Agenda", "the agenda for the budget meeting"),
            letter("b", "Prize", "claim your lottery prize"),
        ]
    )
    give(link, "a", "spam", user="ann")
    give(link, "b", "spam", user="ann")
    with at_desk("users", screen) as (page, desk):
        expect(page.locator("#user-content tbody td")).to_contain_text(["ann", "1", "1"])
        desk.follow("ann")
        rows = page.locator("#user-content tbody tr")
        expect(rows).to_contain_text(["Prizespamtaught", "Agendaspamheld"])
        assert_accessible(page)
        assert desk.fits()
        page.on("dialog", lambda dialog: dialog.accept())
        desk.push("Release what is held")
        expect(page.locator("#user-outcome")).to_have_text("Released 1 label.")
        expect(rows).to_contain_text(["Prizespamtaught", "Agendaspamtaught"])
        desk.push("Undo")
        expect(page.locator("#user-outcome")).to_contain_text("Took out 2 labels")
        expect(rows).to_have_count(0)
        desk.open("Prize")
        expect(desk.pane.locator(".present")).to_have_text("It has no label.")


@on_both_screens
@pytest.mark.parametrize(
    "link", [{"options": ScoreOptions(decision=Decision(cost={"ham": 1e300}))}], indirect=True
)
def test_a_tried_file_keeps_its_bytes_gets_the_stages_verdict_and_is_labelled(link, at_desk, screen):
    link.send(list(lessons()))
    raw = "Subject: Winner\nContent-Type: text/plain; charset=latin-1\n\nclaim your lottery café\n".encode(
        "latin-1"
    )
    with at_desk("try", screen) as (page, desk):
        verdict = page.locator("#verdict")
        page.get_by_label("Try a message").fill("{not json")
        desk.push("Classify")
        expect(verdict).to_contain_text("JSON")
        page.get_by_label("Or a file").set_input_files(
            {"name": "a.eml", "mimeType": "message/rfc822", "buffer": raw}
        )
        expect(verdict.locator(".badge")).to_contain_text("ham")
        expect(verdict).to_contain_text("The stage's costs decided")
        expect(verdict.locator(".evidence")).to_contain_text("A positive weight speaks for spam")
        expect(verdict.locator(".text")).to_have_text("claim your lottery café")
        for label, outcome in ("spam", "spam learned"), ("ham", "ham corrected"):
            desk.label(label)
            expect(desk.outcome).to_have_text(outcome)
        assert_accessible(page)
        assert desk.fits()
    assert link.access.state.model.knows((mail_digest(raw), mail_digest(raw)))


def test_the_desk_works_behind_a_tls_proxy_with_a_token(browser, link, serve, tmp_path):
    link.send([letter("new", "Raffle", "claim your prize")])
    token = "c3RyZWFt=LW5iIHRva2Vu=="
    with tls_proxy(serve(token=token), tmp_path / "proxy") as (url, trust):
        client = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
        with pytest.raises(HTTPError, match="401"):
            client.open(url + "api/history")
        with client.open(
            Request(url + "api/history", headers={"Authorization": f"Bearer {token}"})
        ) as answer:
            assert b"Raffle" in answer.read()
        login = {"http_credentials": {"username": "anyone", "password": token}, "ignore_https_errors": True}
        with open_page(browser, url, **login) as page:
            desk = DeskPage(page)
            desk.follow("Review")
            expect(desk.pane.locator(".text")).to_have_text("claim your prize")
            desk.label("spam")
            expect(desk.outcome).to_have_text("Raffle: spam learned")


def test_a_forgotten_users_mail_leaves_an_open_queue(link, at_desk):
    link.send([letter("other", "Minutes"), letter("hers", "Diagnosis", users=["ann"])])
    with at_desk("review") as (page, desk):
        expect(desk.heading).to_have_text("Diagnosis")
        link.access.submit(Forget("ann"))
        expect(page.get_by_role("button", name="Go on")).to_be_focused()
        assert "Diagnosis" not in page.inner_text("body")
        page.keyboard.press("Enter")
        expect(desk.heading).to_have_text("Minutes")


def test_an_open_mail_is_read_once_kafka_is_back(link, at_desk, monkeypatch):
    def away():
        raise BrokerError("cannot reach Kafka")

    link.send([letter("open", "Minutes", "the agenda")])
    monkeypatch.setattr(link.access, "inputs", away)
    with at_desk("review") as (_, desk):
        expect(desk.pane).to_contain_text("cannot reach Kafka")
        monkeypatch.undo()
        expect(desk.pane.locator(".text")).to_have_text("the agenda")
