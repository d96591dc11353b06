"""The overview in Chromium, on a board whose clock the test moves."""

import re

import pytest
from playwright.sync_api import expect

from stream_nb.metrics.quality import Served, Tally
from stream_nb.model.ledger import Outcome
from stream_nb.monitor.blame import Finding, Given, Share
from tests.support.browser import LAPTOP, PHONE, assert_accessible, chromium, open_page
from tests.support.monitor import NOW, UNKNOWN, Scene, fetch, queues

screens = pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])

CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter(node => {
    const [box, card] = [node, node.closest('.card')].map(each => each.getBoundingClientRect());
    return box.right > card.right || node.scrollWidth > node.clientWidth;
}).map(node => node.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def scene(link):
    """It takes the place of the stage behind the page."""
    link._closing.set()
    link._thread.join()
    scene = Scene("a", "b")
    link.board = scene.board
    return scene


def tile(page, name):
    return page.locator("#tiles > div", has=page.get_by_text(name, exact=True)).locator("dd")


@screens
def test_a_killed_worker_and_a_flood_are_on_the_first_screen(browser, scene, serve, screen):
    scene.score([("ham", "ham"), ("spam", "spam"), ("spam", "ham")] * 10)
    scene.workers.remove("b")
    scene.alert("error-drift", "The error rate rose from 1.0% to 50.0%.")
    share, user = Share(NOW, 90, 80), "<img src=x>"
    finding = Finding(share, {user: share}, Given(NOW, user, "spam", "ham", "mail.labels"))
    scene.board.watch.floods.kept[0].finding = finding
    scene.run(400)
    scene.alert("prediction-drift", "The share of 'spam' verdicts rose.")
    with open_page(browser, serve(), **screen) as page:
        expect(page.locator("#status")).to_have_text("Warning")
        notices = page.locator("#problems li")
        expect(notices).to_contain_text(
            [f"wrong labels from {user}", "Worker b has fallen silent", "verdicts"]
        )
        expect(notices.nth(1)).to_be_in_viewport(ratio=1)
        expect(notices.locator("code")).to_have_text(re.compile(f"^stream-nb user undo .* '{user}'$"))
        expect(page.locator("#alerts .lasting")).to_have_count(2)
        assert_accessible(page)


def test_an_outage_marks_the_figures_and_leaves_a_gap_and_an_alert_that_is_over(browser, scene, serve):
    scene.score([("ham", "ham"), ("spam", "ham")] * 10)
    scene.run(44)
    scene.board.trouble = "cannot reach Kafka; check its advertised.listeners"
    scene.now += 46
    with open_page(browser, serve(), timezone_id="UTC", **LAPTOP) as page:
        expect(tile(page, "Accuracy")).to_have_text(["50.0%", "as of 08:00:48"])
        expect(tile(page, "Lag")).to_have_text([UNKNOWN, "not known"])
        expect(page.locator("#load-chart figcaption")).to_have_text(f"a second {UNKNOWN}waiting {UNKNOWN}")
        expect(page.locator("#latency-chart b")).to_have_text([UNKNOWN] * 3)
        expect(page.locator("#load-chart svg text").last).to_have_text("08:01:34")
        expect(page.locator("#workers .pill")).to_have_text(["unknown"] * 2)
        assert_accessible(page)
        scene.run(20)
        expect(page.locator("#status")).to_have_text("Healthy")
        expect(page.locator("#load-chart path").last).to_have_attribute("d", re.compile("^M[^M]+M[^M]+$"))
        expect(page.locator("#alerts")).to_have_text(
            "kafka-away 08:00:48 to 08:01:36, overKafka could not be read."
        )
        expect(page.locator("#problems")).to_be_empty()


def test_after_late_labels_each_tile_has_one_window(browser, scene, serve):
    for _ in range(50):
        scene.quality.tallied(Tally({"ham": 500}), NOW)
    for label in ["ham"] * 950 + ["spam"] * 50:
        served = Served("ham", {"ham": 0.7, "spam": 0.3}, False)
        scene.quality.answered(Outcome("learned"), label, served, NOW)
    scene.run(2)
    url = serve()
    with open_page(browser, url, **LAPTOP) as page:
        expect(tile(page, "Corrections")).to_have_text(["2.0", "per 1,000: 50 of 25,000 predictions"])
        expect(tile(page, "Labelled")).to_have_text(["4.0%", "1,000 of 25,000 predictions"])
        expect(tile(page, "Accuracy")).to_have_text(["95.0%", "of 1,000 labels; most have none"])
        page.get_by_text("Thresholds for spam").click()
        expect(page.locator("#thresholds tr").nth(6).locator("td")).to_have_text(
            ["20.0%", "4", "1,000", "5.0%", "100.0%"]
        )
    text = fetch(url + "metrics")[1]
    assert 'stream_nb_corrections_per_thousand{window="recent"} 2.0' in text
    assert 'stream_nb_threshold_precision_ratio{class="spam",cost="4",threshold="0.2"} 0.05' in text


@screens
def test_twelve_queues_can_all_be_read(browser, scene, serve, screen):
    names, pairs = queues()
    scene.score(pairs)
    scene.run(10)
    with open_page(browser, serve(), **screen) as page:
        expect(page.locator(".by-class bdi")).to_have_text(names)
        expect(page.locator("#share-chart bdi")).to_have_text([*names, "unsure"])
        commonest = page.locator(".confusions tr").nth(1).locator("td")
        expect(commonest).to_have_text(["technical-software", "technical-other", "12"])
        assert page.evaluate(CUT_OFF, "#confusion :is(th, td), #share-chart figcaption > *") == []
        assert page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"]
        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            fills = page.evaluate(
                "[...document.querySelectorAll('.band')].map(b => getComputedStyle(b).fill)"
            )
            assert len(set(fills)) == len(names) + 1
        assert_accessible(page)
