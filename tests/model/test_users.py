"""Users of one model: memory, holding, bursts, undo, forget and rules."""

import io
import random
import shlex

import pytest
import zstandard

from stream_nb import InputError, NaiveBayes, SettingsError, mail_features
from stream_nb.classifier.classifier import Classifier
from stream_nb.classifier.message import Message
from stream_nb.model.file import read_model, write_model
from stream_nb.model.ledger import Lesson
from stream_nb.model.model import Model
from stream_nb.model.people import state
from stream_nb.model.settings import Settings

WORDS = {
    label: [f"{label}{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(60)] for label in ("ham", "spam")
}
FORGED = "Authentication-Results: mx; dmarc=fail\n"


def mail(label, seed, sender=None, head=""):
    text = " ".join(random.Random(seed).choices(WORDS[label], k=60))
    return f"{head}From: {sender or f'{seed}@{label}.example'}\nSubject: {text[:11]}\n\n{text}".encode()


def teach(model, raw, label, user=None, time=1000.0, by="person"):
    [example] = Classifier().prepare([Message(raw, users=(user,) if user else ())], model)
    return model.teach(example.lesson(label, by, time))


def verdict(model, raw, *users):
    return Classifier(explain=3).classify_one(Message(raw, users=users), model)


def stored(model):
    file = io.BytesIO()
    write_model(model, file)
    return file.getvalue()


def reloaded(model):
    return read_model(io.BytesIO(stored(model)))


def messages(model):
    return model.describe()["classes"]


@pytest.fixture(scope="module")
def trained():
    model = Model(Settings.create(preset="mail"))
    for seed in range(60):
        for label in WORDS:
            teach(model, mail(label, seed), label, time=0.0)
    return model


@pytest.fixture
def model(trained):
    return reloaded(trained)


def test_a_junked_newsletter_is_spam_for_that_user_only(model):
    before = model.evidence.mail.checksum()
    assert not teach(model, mail("ham", 100, "news@a.example"), "spam", "Ann").shared
    assert model.evidence.mail.checksum() == before
    issue = mail("ham", 101, "news@a.example")
    own = verdict(model, issue, "ann")
    assert (own.label, own.probabilities, own.decided_by) == ("spam", {"ham": 0.0, "spam": 1.0}, "user")
    assert own.actionable
    assert own.evidence[0][0] == "the user's label on this sender"
    both = verdict(model, issue, "ann", "bob")
    assert (both.label, both.decided_by, list(both.personal)) == ("ham", "model", ["ann"])


def test_a_near_copy_is_known_but_the_list_that_relayed_it_is_not_junked(model):
    head = "List-Id: <talk.example>\n"
    teach(model, mail("ham", 100, "eve@a.example", head), "spam", "ann")
    assert verdict(model, mail("ham", 100, "other@b.example") + b" ps", "ann").label == "spam"
    assert verdict(model, mail("ham", 101, "bob@a.example", head), "ann").decided_by == "model"


def test_a_large_memory_finds_senders_and_near_copies(model):
    for seed in range(100, 200):
        teach(model, mail("ham", seed), "spam", "ann")
    asked = mail("ham", 300, "150@ham.example"), mail("ham", 199, "new@b.example") + b" ps", mail("ham", 301)
    assert [verdict(model, raw, "ann").label for raw in asked] == ["spam", "spam", "ham"]
    teach(model, mail("ham", 150), "ham", "ann")
    assert verdict(model, asked[0], "ann").label == "ham"


def test_a_second_user_s_word_reaches_the_shared_model_but_the_same_user_s_does_not(model):
    shared = [
        teach(model, mail("ham", 100 + seed, "news@a.example"), "spam", user).shared
        for seed, user in enumerate(["ann", "ann", "bob"])
    ]
    assert shared == [False, False, True]


def test_the_only_teacher_is_never_held():
    model = Model(Settings.create(preset="mail"))
    for seed in range(60):
        for label in WORDS:
            teach(model, mail(label, seed), label, "ann")
    assert all(teach(model, mail("ham", seed), "spam", "ann").shared for seed in range(100, 110))


def test_a_machine_s_labels_make_a_burst_but_no_memory(model):
    outcomes = [teach(model, mail("ham", seed), "spam", "ann", by="machine") for seed in range(100, 120)]
    assert sum(outcome.alert is not None for outcome in outcomes) == 1
    assert not any(outcome.shared for outcome in outcomes)
    assert verdict(model, mail("ham", 100), "ann").decided_by == "model"


def test_a_burst_alerts_once_and_ends_when_the_mails_are_moved_back(model):
    mails = [mail("ham", seed) for seed in range(100, 130)]
    [alert] = [outcome.alert for raw in mails if (outcome := teach(model, raw, "spam", "o'neil")).alert]
    command = shlex.split(alert.split("`")[1])
    assert command == ["stream-nb", "user", "undo", "o'neil", "--since", "1970-01-01T00:16:40Z"]
    assert not teach(model, mail("spam", 200), "spam", "o'neil").shared
    for raw in mails:
        teach(model, raw, "ham", "o'neil")
    assert model.user("o'neil")[0].memories == 0
    assert messages(model) == {"ham": 60, "spam": 60}
    assert teach(model, mail("spam", 201), "spam", "o'neil").shared


def test_a_release_counts_a_burst_and_ends_its_hold_until_it_is_undone(model):
    for seed in range(100, 130):
        teach(model, mail("ham", seed), "spam", "ann")
    teach(model, mail("ham", 100), "ham")  # The administrator knows better.
    summary, labels = model.user("ann")
    assert summary.is_held(1000.0)
    assert sum(label.releasable for label in labels) == 29
    model = reloaded(model)
    released = model.release("ann")
    assert (len(released.labels), released.remaining, released.ended_hold) == (29, 1, True)
    assert messages(model) == {"ham": 61, "spam": 89}
    assert not model.user("ann")[0].is_held(1000.0)
    assert teach(model, mail("ham", 101), "spam", "ann").outcome == "duplicate"
    assert model.release("ann").labels == []
    assert model.undo("ann", 0).shared == 29
    assert messages(model) == {"ham": 61, "spam": 60}
    assert verdict(model, mail("ham", 300)).label == "ham"


def test_what_only_a_release_needs_gives_way_to_what_an_undo_needs(model, monkeypatch):
    monkeypatch.setattr(state, "JOURNAL_BYTES", 20_000)
    for seed in range(100, 160):
        teach(model, mail("ham", seed), "spam", "ann")
    released = model.release("ann")
    assert released.labels and released.remaining == 60 - len(released.labels) > 0
    assert len(model.undo("ann", 0).labels) == 60


def test_a_hold_takes_out_what_the_burst_had_changed_already(model):
    mails = [mail("ham", seed) for seed in range(100, 120)]
    for raw in mails:
        teach(model, raw, "ham", "ann", time=500.0)
    for raw in mails:
        teach(model, raw, "spam", "ann")
    assert messages(model) == {"ham": 80, "spam": 60}


def test_a_short_lull_does_not_hide_the_start_of_a_burst(model):
    teach(model, mail("ham", 99), "spam", "ann", time=990.0)
    for seed in range(100, 105):
        teach(model, mail("spam", seed), "spam", "ann", time=995.0)
    for seed in range(110, 120):
        teach(model, mail("ham", seed), "spam", "ann")
    assert model.user("ann")[0].held_since == 990.0


def test_a_hold_ends_by_itself(model):
    for seed in range(100, 130):
        teach(model, mail("ham", seed), "spam", "ann")
    assert teach(model, mail("spam", 200), "spam", "ann", time=model.user("ann")[0].held_until + 1).shared


def test_a_mail_learned_without_a_user_is_not_counted_twice(model):
    assert teach(model, mail("ham", 1), "ham", "ann").shared
    assert teach(model, mail("ham", 1), "ham").outcome == "duplicate"
    assert messages(model) == {"ham": 60, "spam": 60}
    model.forget("ann")
    assert messages(model) == {"ham": 60, "spam": 60}


def test_a_user_overrules_a_machine_until_that_is_undone(model):
    raw = mail("spam", 100)
    teach(model, raw, "ham", by="machine")
    assert teach(model, raw, "spam", "ann").shared
    assert messages(model) == {"ham": 60, "spam": 61}
    report = model.undo("ann", 0)
    assert (len(report.labels), report.remaining) == (1, 0)
    assert messages(model) == {"ham": 61, "spam": 60}


def test_one_user_cannot_flush_another_s_journal(model, monkeypatch):
    monkeypatch.setattr(state, "JOURNAL_BYTES", 20_000)
    teach(model, mail("ham", 100), "ham", "ann")
    for seed in range(200, 300):
        teach(model, mail("spam", seed), "spam", "bob")
    assert model.undo("ann", 0).remaining == 0
    report = model.undo("bob", 0)
    assert 0 < report.remaining == 100 - len(report.labels) == messages(model)["spam"] - 60


def test_forget_leaves_nothing_of_the_name(model):
    teach(model, mail("ham", 100), "spam", "zebedee")
    model.add_rule("a.example", "spam", "zebedee")

    def content():
        return zstandard.ZstdDecompressor().stream_reader(stored(model).partition(b"\n")[2]).read()

    assert b"zebedee" in content()
    report = model.forget("Zebedee")
    assert (report.memories, report.rules, report.remaining) == (1, 1, 0)
    assert b"zebedee" not in content()
    with pytest.raises(InputError, match="no user"):
        model.forget("zebedee")


def test_a_user_s_rule_goes_before_a_rule_for_all_and_that_before_memory(model):
    raw = mail("spam", 100, "shop@mail.a.example")
    teach(model, raw, "ham", "ann")
    model.add_rule("A.example", "spam")
    assert (verdict(model, raw, "ann").label, verdict(model, raw).decided_by) == ("spam", "rule")
    assert verdict(model, mail("ham", 100, "x@nota.example")).decided_by == "model"
    model.add_rule("example", "ham", "ann")
    assert verdict(model, raw, "ann").label == "ham"
    model.add_rule("shop@mail.a.example", "spam", "ann")
    assert verdict(model, raw, "ann").label == "spam"


def test_nothing_lets_in_a_mail_that_failed_dmarc(model):
    teach(model, mail("spam", 100, "boss@a.example"), "ham", "ann")
    model.add_rule("a.example", "ham", "bob")
    for user in ("ann", "bob"):
        assert verdict(model, mail("spam", 100, "boss@a.example"), user).label == "ham"
        assert verdict(model, mail("spam", 100, "boss@a.example", FORGED), user).label == "spam"


def test_junking_a_forgery_does_not_junk_the_true_sender(model):
    teach(model, mail("ham", 100, "boss@a.example", FORGED), "spam", "ann")
    assert verdict(model, mail("ham", 101, "boss@a.example"), "ann").label == "ham"


@pytest.mark.parametrize(
    "arguments",
    [
        ("", "spam"),
        ("*@a.example", "spam"),
        ("a b", "spam"),
        ("a.example", "spma"),
        ("a.example", "ham", "\n"),
    ],
)
def test_a_bad_rule_changes_nothing(model, arguments):
    before = stored(model)
    with pytest.raises(InputError):
        model.add_rule(*arguments)
    assert stored(model) == before


def test_edition_1_asks_for_an_upgrade():
    model = Model(Settings.create(preset="mail", edition=1))
    assert "stream-nb model upgrade" in teach(model, mail("ham", 1), "ham", "ann").reason
    with pytest.raises(InputError, match="stream-nb model upgrade"):
        model.add_rule("a.example", "spam")


def test_python_has_users_undo_and_rules():
    model = NaiveBayes("mail")
    for seed in range(60):
        for label in WORDS:
            model.learn_one(mail_features(mail(label, seed)), label)
    first, second = (mail_features(mail("ham", seed, "news@a.example")) for seed in (100, 101))
    model.learn_one(first, "later", user="ann", time=50)
    assert model.predict_proba_one(second, user="Ann") == {"ham": 0, "spam": 0, "later": 1}
    assert model.predict_one(second) == "ham"
    with pytest.raises(SettingsError, match="users or rules"):
        NaiveBayes("mail").merge(model)
    assert model.undo("ann", 50) == {"withdrawn": 1, "remaining": 0}
    model.learn_one(first, "spam", user="ann")
    model.unlearn_one(first, "spam", user="ann")
    assert model.predict_one(second, user="ann") == "ham"
    model.set_rule("a.example", "spam")
    assert model.explain(second)[0][0] == "the rule for all on a.example"
    model.set_rule("a.example", None)
    assert model.predict_one(second) == "ham"


def record(number):
    chance = random.Random(number)
    return {"words": [f"{'abc'[number % 3]}{chance.randrange(5)}" for _ in range(4)]}


def random_lessons(seed, count, start, users):
    chance = random.Random(seed)
    for time in range(start, start + count):
        number = chance.randrange(25)
        label = chance.choice(["abc"[number % 3]] * 3 + ["a", "b", "c", None])
        by = chance.choice(["person", "machine"])
        yield Lesson(record(number), label, (str(number), ""), by, time, user=chance.choice(users))


def table_model(background):
    model = Model(Settings.create(preset="textbook"))
    for number in range(100, 100 + background):
        model.teach(Lesson(record(number), "abc"[number % 3]))
    return model


def counts(model):
    predictions = model.predict(map(record, range(25)))
    return messages(model), [{c: round(p, 9) for c, p in each.probabilities.items()} for each in predictions]


def answers(model, user):
    records = [record(number) for number in range(25)]
    return [
        model.personalise(x, p, user, None).label
        for x, p in zip(records, model.predict(records), strict=True)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_an_undo_leaves_the_counts_and_the_memory_of_before(seed):
    model = table_model(30 if seed % 2 else 180)
    for lesson in random_lessons(seed, 80, 0, [None, "ann", "bob"]):
        lesson.time *= 86_400
        model.teach(lesson)
    before = reloaded(model)
    for lesson in random_lessons(-seed, 60, 10**7, ["ann"]):
        model.teach(lesson)
    model.undo("ann", 10**7 + 30)
    assert model.undo("ann", 10**7).remaining == 0
    assert counts(model) == counts(before)
    assert answers(model, "ann") == answers(before, "ann")
    assert [(u.shared, u.held) for u in model.users()] == [(u.shared, u.held) for u in before.users()]


@pytest.mark.parametrize("seed", range(20))
def test_forgetting_everybody_leaves_the_labels_without_a_user(seed):
    model, alone = table_model(180), table_model(180)
    for lesson in random_lessons(seed, 120, 0, [None, "ann", "bob"]):
        if seed % 2 and lesson.time in (50, 100):
            model.release("ann")
        if model.teach(lesson).outcome != "overruled" and lesson.user is None:
            alone.teach(lesson)
    for user in ("ann", "bob"):
        assert model.forget(user).remaining == 0
    assert counts(model) == counts(alone)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_is_saved_and_loaded_goes_on_alike(seed):
    model, twin = table_model(180), table_model(180)
    for place, lesson in enumerate(random_lessons(seed, 100, 0, [None, "ann", "bob", "cy"])):
        version, checksum = model.version, model.checksum()
        assert model.teach(lesson) == twin.teach(lesson)
        assert lesson.user is None or (model.version > version) == (model.checksum() != checksum)
        if place % 10 == 0:
            twin = reloaded(twin)
        assert model.checksum() == twin.checksum()
    assert model.undo("ann", 40) == twin.undo("ann", 40)
    assert (model.checksum(), model.users()) == (twin.checksum(), twin.users())


def test_two_users_labels_on_one_message_do_not_correct_each_other_in_either_order():
    models = table_model(30), table_model(30)
    lessons = [Lesson(record(1), label, ("1", ""), "person", 0, user=label) for label in "ab"]
    for model, order in zip(models, (lessons, lessons[::-1]), strict=True):
        assert [model.teach(lesson).outcome for lesson in order] == ["learned", "learned"]
        assert [answers(model, user)[1] for user in "ab"] == ["a", "b"]
    assert counts(models[0]) == counts(models[1])


@pytest.mark.parametrize("seed", range(4))
def test_forgetting_everybody_takes_out_all_their_mail(seed):
    """Most of these mails weigh nothing, so the journal has no features for them."""
    model, chance = Model(Settings.create(preset="mail")), random.Random(seed)
    for time in range(1300 if seed == 0 else 150):
        label, number = chance.choice(list(WORDS)), chance.randrange(5000 if seed == 0 else 50)
        given = label if chance.random() < 0.97 else chance.choice(["ham", "spam", None])
        teach(model, mail(label, number), given, chance.choice(["ann", "bob"]), time)
    teach(model, mail("ham", -1), "other")
    model.forget("ann")
    kept = messages(model)
    assert sum(kept.values()) == model.user("bob")[0].shared + 1
    assert model.forget("bob").remaining == 0
    assert messages(model) == {"other": 1}


@pytest.mark.parametrize("seed", range(10))
def test_labels_that_a_small_ledger_has_dropped_stay_counted_and_are_reported(seed):
    model = Model(Settings.create(preset="textbook", ledger_size=7, half_life=50))
    for lesson in random_lessons(seed, 150, 0, ["ann", "bob"]):
        assert model.teach(lesson).outcome != "rejected"
    remaining = sum(model.forget(user).remaining for user in ("ann", "bob"))
    assert model.learned == remaining > 0
