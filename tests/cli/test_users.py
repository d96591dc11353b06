"""`user`, `rule` and --for-user on a model file."""

import json
import shutil

import pytest

from stream_nb.demo.generated import generated_mail
from stream_nb.model.file import save_model
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.newsletter import SENDER, issue
from tests.support.shared import run_cli


@pytest.fixture
def cli(mail_model, tmp_path):
    shutil.copy(mail_model, tmp_path / "m.nb")
    for number in (1, 2):
        (tmp_path / f"{number}.eml").write_bytes(issue(number))
    return lambda *words, **options: run_cli(*words, "--model", "m.nb", cwd=tmp_path, **options)


def verdict(cli, *options):
    line = json.loads(cli("classify", "2.eml", *options).stdout)
    return line["label"], line["decided_by"]


def test_a_users_label_is_theirs_until_it_is_undone(cli):
    assert "1 held" in cli("train", "spam=1.eml", "--for-user", "Ann").stderr
    assert verdict(cli, "--for-user", "ann") == ("spam", "user")
    assert verdict(cli, "--for-user", "bob") == ("ham", "model")
    assert (
        "X-Stream-NB-Label: spam\n" in cli("classify", "2.eml", "--passthrough", "--for-user", "ann").stdout
    )
    (ann,) = json.loads(cli("user", "list", "--json").stdout)["users"]
    assert (ann["user"], ann["held"], ann["memories"], ann["held_altogether"]) == ("ann", 1, 1, False)
    assert "spam (held, by a person, remembered)" in cli("user", "show", "ann").stdout
    assert "Labels taken out: 0" in cli("user", "undo", "ann", "--since", "2999-01-01").stdout
    assert "Labels taken out: 1" in cli("user", "undo", "ann", "--since", "2h").stdout
    assert verdict(cli, "--for-user", "ann") == ("ham", "model")


def test_a_release_says_what_the_shared_model_took(cli):
    cli("train", "spam=1.eml", "--for-user", "ann")
    assert cli("user", "release", "Ann").stdout == "Held labels of ann that the shared model took: 1\n"
    assert "spam (shared, by a person" in cli("user", "show", "ann").stdout


def test_a_folder_that_train_gets_under_the_wrong_label_is_held(cli, tmp_path):
    (tmp_path / "inbox").mkdir()
    for number, mail in enumerate(generated_mail(120, seed=9)):
        if mail.label == "ham":
            (tmp_path / "inbox" / f"{number}.eml").write_bytes(mail.content)
    assert "stream-nb user undo ann --since" in cli("train", "spam=inbox", "--for-user", "ann").stderr
    (ann,) = json.loads(cli("user", "list", "--json").stdout)["users"]
    assert ann["held_altogether"]
    assert ann["shared"] < 3
    undone = cli("user", "undo", "ann", "--since", "0001-01-01T00:00+10:00").stdout
    assert f"Labels taken out: {ann['held'] + ann['shared']}," in undone


def test_rules_are_added_changed_removed_and_forgotten(cli):
    assert cli("rule", "add", "example.org", "ham").stdout == "Added: example.org is ham for all\n"
    assert cli("rule", "add", "Example.org", "spam").stdout.startswith("Changed from ham")
    cli("rule", "add", SENDER, "ham", "--for-user", "ann")
    assert (verdict(cli), verdict(cli, "--for-user", "ann")) == (("spam", "rule"), ("ham", "rule"))
    assert cli("rule", "list", "--for-user", "bob").stdout == "example.org is spam for all\n"
    assert "Rules erased: 1" in cli("user", "forget", "ann").stdout
    cli("rule", "remove", "example.org")
    assert json.loads(cli("rule", "list", "--json").stdout) == {"rules": []}


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["rule", "remove", "example.org"], 1, "no such rule"),
        (["rule", "add", "*@example.org", "spam"], 2, "a rule takes"),
        (["rule", "add", "example.org", "spam", "--for-user", ""], 2, "empty"),
        (["user", "show", "nobody"], 1, "no user"),
        (["user", "undo", "nobody", "--since", "2h"], 1, "no user"),
        (["user", "undo", "ann", "--since", "7200"], 2, "is no duration such as"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, tmp_path, words, status, cause):
    before = (tmp_path / "m.nb").read_bytes()
    assert cause in cli(*words, expect=status).stderr
    assert (tmp_path / "m.nb").read_bytes() == before


def test_a_model_of_edition_1_asks_for_an_upgrade(cli, tmp_path):
    save_model(Model(Settings.create(preset="mail", edition=1)), tmp_path / "m.nb")
    for words in (["train", "spam=1.eml", "--for-user", "ann"], ["rule", "add", "example.org", "spam"]):
        assert "model upgrade" in cli(*words, expect=1).stderr
