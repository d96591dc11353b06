"""The page in Chromium, on a stage in this process."""

import re

import pytest
from playwright.sync_api import expect

from stream_nb.classifier.message import Message
from stream_nb.monitor.web import WebServer
from tests.support.browser import chromium, open_page
from tests.support.monitor import lessons, mail

MARKUP = "<script>document.title='ran'</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_the_page_fills_as_mail_arrives_and_asks_no_other_host(browser, link, serve):
    url = serve()
    with open_page(browser, url) as page:
        link.send(list(lessons()))
        expect(page.locator("#tiles dd").first).to_have_text("60")
        expect(page.locator("#confusion tr").first).to_have_text("hamspamrecall")
        expect(page.locator("#error-chart path").first).to_have_attribute("d", re.compile(r"^M[\d. h]+L"))
        expect(page.locator("#workers")).to_contain_text("leading")
        expect(page.locator("#status")).to_have_text("Healthy")
        loaded = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
        assert {name[: len(url)] for name in loaded} == {url}


def test_a_class_may_have_any_name(browser, link, serve):
    classes = ["constructor", "__proto__", "red", "green", "blue"]
    link.send([Message({"kind": label}, label=label) for label in classes * 30] + [Message({"kind": "new"})])
    with open_page(browser, serve()) as page:
        expect(page.locator(".by-class bdi")).to_have_text(sorted(classes))


def test_markup_in_a_label_stays_text_even_without_the_policy(browser, link, serve):
    link.send([*lessons(), *(mail(n, MARKUP, MARKUP, "<img src=x>") for n in range(3))])
    with open_page(browser, serve(), bypass_csp=True) as page:
        expect(page.locator("#confusion")).to_contain_text("<img src=x>")
        assert page.locator("main img, main script").count() == 0
        assert page.title() == "mail · stream-nb"


def test_a_dark_phone_gets_a_dark_page_that_does_not_scroll_sideways(browser, link, serve):
    link.send([*lessons(), *(mail(n, "w" * 300, "long", "l" * 90) for n in range(5))])
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark", "has_touch": True}
    with open_page(browser, serve(), **phone) as page:
        expect(page.locator("#confusion")).to_contain_text("lll")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert max(map(int, re.findall(r"\d+", colour))) < 64


def test_the_page_says_when_the_monitor_has_gone(browser, link):
    server = WebServer("127.0.0.1", 0)
    server.serve(link, link.desk)
    with open_page(browser, server.url) as page:
        with server:
            expect(page.locator("#status")).to_have_text("Healthy")
        expect(page.locator("#problems")).to_contain_text("out of date")
