import re

from tests.support.reference import MARK, PAGE, reference
from tests.support.shared import run_cli


def test_the_reference_lists_the_options_that_exist():
    assert PAGE.read_text().partition(MARK)[2] == reference(), "run `python -m tests.support.reference`"


def test_the_example_of_a_settings_file_is_accepted(tmp_path, mail):
    (tmp_path / "c.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    run_cli("train", "--config", "c.toml", f"ham={mail}/ham", cwd=tmp_path)
    assert (tmp_path / "mail.nb").exists()
