from argparse import Namespace

import pytest

from nlg_cli import compare
from nlg_cli.config_files import load_config
from nlg_jax.errors import UsageError
from transsent_jax.config import SAMPLES

DATA = {"data.path": "somewhere"}


def test_with_data_the_defaults_are_the_papers():
    argument, opinion = load_config("argument", DATA), load_config("opinion:no_cl", DATA)
    assert (argument.loss.bow_weight, argument.decode.max_tokens, argument.train.epochs) == (0.2, 150, 18)
    assert (opinion.loss.bow_weight, opinion.decode.max_tokens, opinion.train.epochs) == (0.3, 200, 15)
    assert (argument.train.learning_rate, argument.train.batch_size, argument.decode.repeats) == (5e-5, 8, 3)


@pytest.mark.parametrize("name", ["opinion", "opinion:no_cl"])
def test_without_data_the_schedule_is_brief(name):
    assert load_config(name, {}).train.epochs < 5


@pytest.mark.parametrize("name", ["transfer", "transfer:wiki", "free_text", "dialogue"])
def test_transsent_has_the_papers_schedule_and_the_small_budget(name):
    def epochs(config):
        return config.encoder.epochs, config.train.epochs

    assert epochs(load_config(name, DATA)) == (8, 20)
    assert epochs(load_config(f"{name}{',' if ':' in name else ':'}short", DATA)) == (2, 10)
    assert (SAMPLES / load_config(name, {}).sample / "train.jsonl").exists()


def test_a_file_of_data_settings_is_enough_to_prepare(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from ml_collections import ConfigDict\nfrom input_pipeline.settings import default_settings\n"
        "def get_config():\n"
        "    return ConfigDict({'paper': 'transsent', 'data': default_settings('discourse_pairs')})\n"
    )
    assert load_config(str(path), {"data.max_words": "9"}, "data.").data.max_words == 9


def test_later_settings_win():
    config = load_config(
        "argument:short,fullseq2seq,tiny", {"train.warmup_steps": "3", "model.selection": "True"}
    )
    assert (config.system, config.train.max_steps, config.train.warmup_steps) == ("fullseq2seq", 30, 3)
    assert config.model.selection is True
    assert load_config("argument:tiny", {"train.epochs": "2"}).train.max_steps == 0


def test_a_users_own_file_keeps_its_settings(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from planet_jax.config import default_config\n"
        "def get_config():\n    config = default_config()\n    config.train.epochs = 7\n    return config\n"
    )
    assert load_config(f"{path}:no_mask", {}).train.epochs == 7
    assert load_config(f"{path}:no_cl", {"data.path": "mine"}).train.epochs == 7
    path.write_text("from ml_collections import ConfigDict\ndef get_config():\n    return ConfigDict()\n")
    with pytest.raises(UsageError, match=r"lacks \w+.*; start from planet_jax"):
        load_config(str(path), {})


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("opinon", {}, "no config file opinon; the bundled configs are argument"),
        ("opinion:no_cl,planet", {}, "one system, not no_cl and planet"),
        ("opinion:copy,best", {}, "copy samples nothing"),
        ("transfer:vae", {}, "vae runs on free_text, not on transfer"),
        ("transfer:phvm", {"decode.contrast": "1"}, "takes no decode.contrast"),
        ("opinion:tinny", {}, "no variant tinny"),
        ("opinion", {"train.epoch": "1"}, "did you mean train.epochs"),
        ("opinion", {"train.batch_size": "many"}, "train.batch_size takes a value of type int"),
        ("opinion", {"model.selection": "maybe"}, "type bool"),
        ("opinion", {"decode.top_p": "1.5"}, "decode.top_p must be above 0 and at most 1"),
        ("opinion", {"train.learning_rate": "nan"}, "train.learning_rate must be"),
        ("opinion", {"decode.min_tokens": "201"}, "at most decode.max_tokens"),
        ("opinion", {"system": "no_cl"}, "chosen as a variant"),
    ],
)
def test_mistakes_are_named(name, overrides, cause):
    with pytest.raises(UsageError, match=cause):
        load_config(name, overrides)


def test_a_shared_setting_leaves_a_system_itself_under_any_decoding():
    arguments = Namespace(config="argument", systems="planet+best,no_bow+best,no_bow", seeds=None)
    configs = [each[0] for each in compare._configs(arguments, {"loss.bow_weight": "0.7"}).values()]
    assert [config.loss.bow_weight for config in configs] == [0.7, 0, 0]
    assert [config.decode.cover for config in configs] == [True, True, False]
