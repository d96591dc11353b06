"""`model relabel`, `retire` and `revive` on a model file."""

import pytest

from stream_nb import NaiveBayes
from stream_nb.model.file import save_model
from stream_nb.model.model import Model
from stream_nb.model.settings import Settings
from tests.support.shared import run_cli


@pytest.fixture
def cli(tmp_path):
    model = NaiveBayes(labels=["bills", "billing", "fax", "sales"])
    model.learn_many([{"size": size} for size in range(4)], ["bills", "billing", "billing", "fax"])
    model.save(tmp_path / "m.nb")
    return lambda *words, **options: run_cli(*words, "--model", "m.nb", cwd=tmp_path, **options)


def test_each_command_says_what_it_did(cli, tmp_path):
    said = cli("model", "relabel", "bills", "billing").stdout
    assert "Merged bills into billing. Messages moved: 1, which makes 3." in said
    assert "--cost" in said and "route topic" in said
    assert "Retired fax. Messages taken out: 1." in cli("model", "retire", "fax").stdout
    shown = cli("model", "inspect").stdout
    assert "Classes: billing 3\nFormer name: bills counts as billing\nRetired: fax\n" in shown
    assert "no longer count as billing" in cli("model", "revive", "bills").stdout
    model = NaiveBayes.load(tmp_path / "m.nb")
    model.learn_one({"size": 1}, "bills")
    assert model.classes == ["billing", "bills"]


def test_a_typo_lists_the_classes_and_changes_nothing(cli, tmp_path):
    before = (tmp_path / "m.nb").read_bytes()
    assert "it has 'billing', 'bills', 'fax', 'sales'" in cli("model", "retire", "Fax", expect=1).stderr
    assert (tmp_path / "m.nb").read_bytes() == before


def test_a_file_of_edition_1_asks_for_an_upgrade(cli, tmp_path):
    save_model(Model(Settings.create(edition=1)), tmp_path / "m.nb")
    assert "model upgrade" in cli("model", "relabel", "a", "b", expect=1).stderr
