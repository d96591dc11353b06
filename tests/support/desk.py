"""Mail and labels for the desk's tests, and the desk's page as a person uses it."""

from urllib.parse import urlencode

from playwright.sync_api import expect

from stream_nb.classifier.message import Message
from stream_nb.monitor.history.search import Query
from stream_nb.records.sending import encode_label
from stream_nb.records.wire import Outgoing


def letter(id, subject, body="the agenda", sender="sender@example.org", label=None, users=(), head=""):
    raw = f"Message-ID: <{id}>\nFrom: {sender}\nSubject: {subject}\n{head}\n{body}\n"
    return Message(raw.encode(), label=label, users=tuple(users))


def name_of(number):
    """A word of its own for each number, since subjects that differ only in digits count as copies."""
    return "".join("bcdfghjklm"[int(digit)] + "a" for digit in f"{number:03}")


def give(link, id, label, user=None, by="person"):
    """Somebody else's label, through the labels topic of a stage in this process."""
    value, headers = encode_label(id, label, by=by, user=user)
    link.access.send([Outgoing(link.access.topics.labels, value, None, headers)])


def found(link, **query):
    return link.desk.find(Query(**query))["rows"]


def labels_of(row):
    return [(each.label, each.user or each.by) for each in row["labels"]]


class DeskPage:
    """On a touch screen it taps, and elsewhere it clicks."""

    def __init__(self, page):
        self.page, self._settled = page, None
        self.has_touch = page.evaluate("navigator.maxTouchPoints > 0")
        self.pane = page.locator(".split:not([hidden]) .pane")
        self.heading = self.pane.locator("h2")
        self.bar = page.locator(".desk:not([hidden]) .labelling")
        self.outcome = self.bar.locator("output")
        self.ticked = self.bar.get_by_role("button", pressed=True)
        self.subjects = page.locator("#found .subject")

    def press(self, target):
        target.tap() if self.has_touch else target.click()

    def go(self, view, **fields):
        self.page.evaluate("hash => { location.hash = hash }", f"#{view}?{urlencode(fields)}")

    def follow(self, name):
        self.press(self.page.get_by_role("link", name=name))

    def push(self, name):
        self.press(self.page.get_by_role("button", name=name, exact=True))

    def open(self, subject):
        self.go("history", words=subject)
        self.follow(subject)
        expect(self.heading).to_have_text(subject)

    def label(self, name):
        """A tap in the first moment after a message has come up is taken for a double tap."""
        if self._settled != (shown := (self.page.url, self.heading.all_inner_texts())):
            self.page.wait_for_timeout(400)
            self._settled = shown
        self.press(self.bar.get_by_role("button", name=name, exact=True))

    def fits(self):
        return self.page.evaluate("document.documentElement.scrollWidth") == self.page.viewport_size["width"]
