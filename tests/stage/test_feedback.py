import pytest

from stream_nb.stage.join import MAX_WAITING_PER_ID
from tests.support.stage import TOPICS, mail, objects, on, outcomes

ID = "one@example.org"
DAY = 86_400


def counts(bench):
    return bench.model.describe()["classes"]


def test_label_after_its_message_is_learned_once(bench):
    bench.send(mail("hello"))
    assert bench.label(ID, "spam") == ["learned"]
    assert bench.label(f"<{ID}>", "spam") == ["duplicate"]
    assert counts(bench) == {"spam": 1}


def test_labels_before_their_message_wait_and_keep_their_order(bench):
    assert bench.label(ID, "spam") == bench.label(ID, "ham") == []
    assert outcomes(bench.send(mail("hello"))) == ["learned", "corrected"]
    assert counts(bench) == {"ham": 1}
    assert bench.wait(8 * DAY) == []


def test_result_names_the_message_and_the_record_that_brought_the_label(bench):
    digest = bench.predict(mail("hello"))["digest"]
    (result,) = objects(bench.send({"id": ID, "label": "ham"}, topic=TOPICS.labels), TOPICS.label_results)
    source = {"topic": "t.labels", "partition": 0, "offset": 0}
    assert result == {
        "v": 1,
        "id": ID,
        "digest": digest,
        "label": "ham",
        "outcome": "learned",
        "source": source,
        "by": "person",
    }


def test_correction_and_withdrawal_leave_the_model_as_if_they_never_were(make_bench):
    wavering, steady = make_bench({"preset": "textbook"}), make_bench({"preset": "textbook"})
    rows = [{"id": n, "features": {"words": ["a", word]}} for n, word in enumerate("bcd")]
    for bench in (wavering, steady):
        for row in rows:
            bench.send(row)
        bench.label(0, "spam")
    steady.label(1, "ham")
    changes = [(1, "spam"), (2, "spam"), (1, "ham"), (2, None)]
    assert [wavering.label(*change)[0] for change in changes] == [
        "learned",
        "learned",
        "corrected",
        "withdrawn",
    ]
    assert wavering.predict(rows[2])["probabilities"] == steady.predict(rows[2])["probabilities"]


def test_mails_that_share_an_id_never_undo_each_other(bench):
    first = bench.predict(mail("minutes"))["digest"]
    bench.send(mail("pills"))
    assert bench.label(ID, "spam") == ["learned"]
    assert bench.label(ID, "ham", digest=first) == ["learned"]
    assert counts(bench) == {"spam": 1, "ham": 1}


def test_label_with_a_digest_waits_for_that_very_mail(bench, make_bench):
    digest = make_bench().predict(mail("pills"))["digest"]
    bench.label(ID, "spam", digest=digest)
    assert outcomes(bench.send(mail("minutes"))) == []
    assert outcomes(bench.send(mail("pills"))) == ["learned"]


def test_person_overrules_machine_and_never_the_reverse(bench):
    bench.send(mail("hello"), headers=[("stream-nb-label", b"spam")])
    assert bench.label(ID, "ham") == ["corrected"]
    assert bench.label(ID, "spam", by="machine") == ["overruled"]
    assert counts(bench) == {"ham": 1}


def test_label_without_a_message_ends_as_unmatched_on_an_idle_stream(bench):
    bench.label(ID, "spam")
    assert bench.wait(6 * DAY) == []
    assert bench.wait(2 * DAY) == ["unmatched"]
    assert outcomes(bench.send(mail("late"))) == []


def test_flood_of_unmatched_labels_is_answered_in_full(bench):
    for n in range(1200):
        bench.label(n, "spam")
    assert bench.wait(8 * DAY) == ["unmatched"] * 1200
    assert bench.stage.state.quality.report()["outcomes"] == {"unmatched": 1200}


def test_too_many_labels_for_one_absent_message_are_rejected(bench):
    answers = [bench.label(ID, "spam") for _ in range(MAX_WAITING_PER_ID + 1)]
    assert answers == [[]] * MAX_WAITING_PER_ID + [["rejected"]]


def test_whole_mail_corrects_a_message_older_than_the_window(bench):
    bench.send(mail("hello"), headers=[("stream-nb-label", b"spam")])
    bench.wait(8 * DAY)
    assert not bench.stage.tick()  # nothing is left in the window
    written = bench.send(mail("hello"), headers=[("stream-nb-label", b"ham")], topic=TOPICS.labels)
    assert outcomes(written) == ["corrected"]
    assert not on(written, TOPICS.predictions)


def test_whole_mail_that_was_never_seen_is_learned_and_can_then_be_named_by_id(bench):
    assert bench.label(None, "spam", mail=mail("hello").decode()) == ["learned"]
    assert bench.label(ID, None) == ["withdrawn"]


def test_window_of_zero_writes_no_events_and_still_learns(make_bench):
    bench = make_bench(window=0)
    assert outcomes(bench.send(mail("hello"), headers=[("stream-nb-label", b"spam")])) == ["learned"]
    assert bench.label(ID, "ham") == ["unmatched"]
    assert bench.label(None, "ham", mail=mail("hello").decode()) == ["corrected"]
    assert not on(bench.written, TOPICS.events)


def test_typing_error_cannot_create_a_class_when_labels_are_fixed(make_bench):
    bench = make_bench({"preset": "mail", "labels": "ham,spam"})
    bench.send(mail("hello"))
    (result,) = objects(bench.send({"id": ID, "label": "spma"}, topic=TOPICS.labels), TOPICS.label_results)
    assert result["outcome"] == "rejected"
    assert "ham" in result["reason"]
    assert bench.model.version == 0


@pytest.mark.parametrize(
    "value", [b"spam", b'{"id": "a"}', b'{"label": "spam"}', b'{"id": "a", "label": "x", "by": "me"}']
)
def test_unusable_feedback_is_rejected_and_kept_as_a_dead_letter(bench, value):
    written = bench.send(value, topic=TOPICS.labels)
    assert outcomes(written) == ["rejected"]
    assert [letter.value for letter in on(written, TOPICS.dead_letters)] == [value]


def test_quality_scores_the_prediction_that_was_served(bench):
    bench.send(mail("pills", "a"), headers=[("stream-nb-label", b"spam")])
    assert bench.predict(mail("minutes"))["label"] == "spam"
    for n in range(3):
        bench.send(mail("minutes", n), headers=[("stream-nb-label", b"ham")])
    before = bench.stage.state.quality.report()["errors"]
    bench.label(ID, "ham")
    assert bench.stage.state.quality.report()["errors"] == before + 1


def test_feedback_that_quotes_its_message_corrects_it_and_teaches_no_second_one(bench):
    digest = bench.predict(mail("hello"), headers=[("stream-nb-label", b"ham")])["digest"]
    assert bench.label(ID, "spam", subject="note") == ["corrected"]
    assert bench.label(ID, "ham", digest=digest, text="hello") == ["corrected"]
    assert counts(bench) == {"ham": 1}
