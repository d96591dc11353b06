"""From a delivery to Dovecot, through real Kafka and a worker, back into the mailbox and onto the page."""

from playwright.sync_api import expect

from stream_nb.demo.generated import generated_mail
from stream_nb.kafka.topics import Topics
from stream_nb.mail.digest import mail_digest
from tests.support.browser import chromium, open_page
from tests.support.ingest import mail, source
from tests.support.kafka import read_json, wait_for, worker
from tests.support.monitor import web_monitor

EXISTING = 80


def offer(number):
    text = f"Dear colleague, your alpaca share {number} is ready. Confirm the wool dividend before Friday."
    return mail(f"Alpaca dividend {number}", text, "board@alpaca-holdings.example")


def test_a_move_to_junk_is_learned_and_the_next_such_mail_is_filed(user, bootstrap, kafka, name, tmp_path):
    topics = Topics(name)
    stream = [(m.label, m.content.replace(b"\r", b"").replace(b"\n", b"\r\n")) for m in generated_mail(120)]
    for folder, label in (("INBOX", "ham"), ("Junk", "spam")):
        user.imap.multiappend(folder, [raw for its, raw in stream[:EXISTING] if its == label])
    ordinary = next(raw for label, raw in stream[EXISTING:] if label == "ham")

    def about(raw, topic):
        def found(records):
            return [record for record in records if record["digest"] == mail_digest(raw)]

        return found(read_json(bootstrap, topic, until=found))[-1]

    options = [*user.options(), *kafka, "--state-dir", tmp_path, "--existing", "learn", "--file-mail"]
    with (
        worker(bootstrap, name, tmp_path / "worker"),
        web_monitor(bootstrap, name) as monitor,
        source(tmp_path / "log", "imap", *options),
    ):
        read_json(bootstrap, topics.label_results, EXISTING)
        user.deliver(first := offer(1))
        verdict = about(first, topics.predictions)
        assert verdict["label"] == "ham" or verdict["unsure"]

        user.move(first, "INBOX", "Junk")
        result = about(first, topics.label_results)
        assert (result["id"], result["label"], result["outcome"]) == (verdict["id"], "spam", "learned")

        user.deliver(ordinary)
        assert about(ordinary, topics.predictions)["label"] == "ham"
        user.deliver(second := offer(2))
        assert about(second, topics.predictions)["label"] == "spam"
        wait_for(lambda: user.find(second, "Junk"), "the mail to be filed")
        assert not user.find(second, "INBOX")
        assert user.flags(ordinary, "INBOX") == set()

        with chromium() as browser, open_page(browser, monitor.url) as page:
            expect(page.locator("#outcomes")).to_have_text(f"learned{EXISTING + 1}")
            page.get_by_role("link", name="History").click()
            rows = page.locator("#found li")
            expect(rows).to_have_count(3)
            expect(rows.filter(has_text="Alpaca dividend 2").locator(".badge")).to_contain_text("spam")
            expect(rows.filter(has_not_text="Alpaca").locator(".badge")).to_contain_text("ham")
            expect(rows.filter(has_text="Alpaca dividend 1").locator(".tick")).to_contain_text("spam")

        user.move(second, "Junk", "INBOX")
        result = about(second, topics.label_results)
        assert (result["label"], result["outcome"]) == ("ham", "learned"), "filing must have taught nothing"
        assert user.find(second, "INBOX")
