import msgspec
import pytest

from stream_nb import SettingsError
from stream_nb.model.likelihoods.choice import KINDS
from stream_nb.model.schema import IGNORE, RULES, TEXT, TIME_RULES
from stream_nb.model.settings import Settings
from tests.support.records import SCHEMA, trained


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"preset": "best"}, "choose one of auto"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": float("nan")}, "alpha"),
        ({"alpha": 0}, "textbook allows 0"),
        ({"half_life": 0}, "half_life"),
        ({"ledger_size": 0}, "ledger_size"),
        ({"labels": "ham,,spam"}, "label is empty"),
        ({"edition": 99}, "later stream-nb"),
        ({"schema": {"a": "normal"}}, "use gaussian"),
        ({"schema": {"a": [2, 1]}}, "rising"),
        ({"schema": "missing.toml"}, "missing.toml"),
        ({"colour": 1}, "colour"),
    ],
)
def test_a_wrong_setting_is_named(given, cause):
    with pytest.raises(SettingsError, match=cause):
        Settings.create(**given)


def test_only_an_option_that_contradicts_the_model_is_refused():
    settings = Settings.create(preset="mail", labels=["spam", "ham"])
    settings.check_options(preset="mail", alpha=None, labels="ham,spam")
    with pytest.raises(SettingsError, match="leave out --half-life"):
        settings.check_options(half_life=60.0)


def test_settings_survive_being_stored():
    settings = Settings.create(schema=SCHEMA, labels=[1, True], half_life=60)
    assert Settings.create(**msgspec.json.decode(msgspec.json.encode(settings))) == settings


def test_a_schema_saved_on_windows_equals_the_same_one_in_python(tmp_path):
    path = tmp_path / "schema.toml"
    path.write_bytes(b'\xef\xbb\xbfid = "Ignore"\r\n[user]\r\nage = [18, 65.5]\r\n')
    assert Settings.create(schema=path) == Settings.create(schema={"user.age": (18, 65.5), "id": "ignore"})


def test_a_schema_can_keep_only_the_features_that_it_names():
    x = {"a": 1, "b": "text", "user": {"age": 3, "name": "n"}}
    model = trained([(x, "y")], schema={"*": "ignore", "user.age": "poisson"})
    assert list(model.describe()["features"]) == ["user.age"]


def test_every_rule_of_a_schema_has_its_likelihood():
    assert set(RULES) - {IGNORE, TEXT, *TIME_RULES} == {kind for kind in KINDS if not kind.startswith("auto")}
