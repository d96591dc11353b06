import json
import shutil
import subprocess

import pytest

from stream_nb.model.file import load_model
from tests.support.shared import COMMAND, corpus_mails, run_cli


def test_the_order_of_the_folders_does_not_change_the_model(tmp_path, mail, mail_model):
    run_cli("train", "ham=ham", "spam=spam", "--model", tmp_path / "m", cwd=mail)
    model = load_model(tmp_path / "m")
    assert (model.checksum(), model.learned, model.settings.preset) == (
        load_model(mail_model).checksum(),
        300,
        "mail",
    )


def test_the_same_mail_again_is_not_counted_and_another_label_corrects_it(tmp_path, mail, mail_model):
    model = shutil.copy(mail_model, tmp_path / "m")
    assert "0 learned, 300 duplicate" in run_cli("train", "--index", mail / "index", "--model", model).stderr
    assert load_model(model).checksum() == load_model(mail_model).checksum()
    text = min((mail / "ham").iterdir()).read_text()
    assert "1 corrected" in run_cli("train", "spam=-", "--model", model, input=text).stderr
    assert load_model(model).learned == 300


@pytest.mark.parametrize(("options", "learned"), [([], 3), (["--id", "n"], 2)])
def test_equal_rows_are_separate_evidence_unless_they_share_an_id(tmp_path, options, learned):
    run_cli(
        "train",
        "-",
        "--target",
        "y",
        *options,
        "--model",
        tmp_path / "m",
        input="n,x,y\n1,5,a\n1,5,a\n2,5,a\n3,5,\n",
    )
    model = load_model(tmp_path / "m")
    assert (model.learned, model.settings.preset) == (learned, "auto")


def test_a_bad_row_leaves_the_model_file_as_it_was_unless_it_is_to_be_skipped(tmp_path, table_model):
    model = shutil.copy(table_model, tmp_path / "m")
    arguments = ["train", "-", "--target", "y", "--model", model]
    rows = "size,code,y\n1,1,a\nbig,1,a\n"
    assert "standard input, line 3, column size: 'big'" in run_cli(*arguments, input=rows, expect=1).stderr
    assert model.read_bytes() == table_model.read_bytes() and list(tmp_path.iterdir()) == [model]
    assert "1 learned, 1 passed over" in run_cli(*arguments, "--skip-bad", input=rows).stderr


def test_labels_that_differ_only_in_spelling_are_pointed_out(tmp_path):
    rows = "x,y\n1,Spam\n1,spam \n1,ham\n1,1\n1,1.0\n"
    done = run_cli("train", "-", "--target", "y", "--model", tmp_path / "m", input=rows)
    assert "spelling differs: Spam and spam, 1 and 1.0\n" in done.stderr


def test_an_unusable_mail_is_named_and_the_rest_is_learned(tmp_path, mail):
    (tmp_path / "empty.eml").touch()
    done = run_cli("train", "ham=empty.eml", f"spam={mail}/spam", "--model", "m", cwd=tmp_path)
    assert "empty.eml: the file is empty" in done.stderr
    assert load_model(tmp_path / "m").learned == len(list((mail / "spam").iterdir()))


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["ham"], 2, "ham has no label"),
        (["ham=ham", "--alpha", "2"], 2, "alpha"),
        (["-", "--table"], 2, "--target"),
        (["-", "--target", "y"], 1, "the model has learned raw mail"),
    ],
)
def test_what_cannot_be_learned_says_why_and_changes_nothing(
    tmp_path, mail, mail_model, arguments, code, cause
):
    model = shutil.copy(mail_model, tmp_path / "m")
    rows = "x,y\n1,a\n" if "--target" in arguments else "text\nhello\n"
    assert cause in run_cli("train", *arguments, "--model", model, cwd=mail, input=rows, expect=code).stderr
    assert model.read_bytes() == mail_model.read_bytes()


def test_a_file_that_is_no_model_is_never_overwritten(tmp_path, mail):
    (tmp_path / "notes").write_text("precious")
    assert (
        "not a stream-nb model"
        in run_cli("train", "ham=ham", "--model", tmp_path / "notes", cwd=mail, expect=1).stderr
    )
    assert (tmp_path / "notes").read_text() == "precious"


def test_trainings_at_the_same_time_lose_nothing(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,a\n" * 5000)
    arguments = [*COMMAND, "train", "t.csv", "--target", "y", "--model", "m"]
    processes = [subprocess.Popen(arguments, cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert load_model(tmp_path / "m").learned == 15_000


def test_two_folders_of_the_corpus_give_a_good_filter(tmp_path):
    mails = corpus_mails("shuffled")
    for label, path in mails[:3000]:
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{path.parent.name}-{path.name}").symlink_to(path)
    (tmp_path / "rest").write_text("".join(f"{label} {path}\n" for label, path in mails[3000:]))
    run_cli("train", "spam=spam", "ham=ham", "--model", "m", cwd=tmp_path)
    lines = run_cli("classify", "--index", "rest", "--model", "m", cwd=tmp_path).stdout.splitlines()
    assert (
        sum(json.loads(line)["label"] != label for line, (label, _) in zip(lines, mails[3000:], strict=True))
        <= 35
    )
