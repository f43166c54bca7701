"""Each part of PLANET does its work after training on the made-up task. All texts here are held out."""

import jax
import numpy as np
import pytest

import planet_jax
from input_pipeline.packing import pad_rows
from nlg_jax import run_folder
from nlg_jax.backbones import Bart
from nlg_jax.settings import TINY
from nlg_jax.stages import Stages
from planet_jax import system, task
from planet_jax.backbone import Backbone
from planet_jax.config import NEGATIVES
from planet_jax.examples import make_examples, target_tokens
from planet_jax.mask_filling import add_mask_negatives
from planet_jax.negatives import Negatives
from tests import made_up

RECORDS = made_up.splits()["test"]


def train(folder, splits, variant, steps, rate):
    config = made_up.tiny_config(
        variant,
        train__max_steps=steps,
        train__batch_size=16,
        train__learning_rate=rate,
        train__new_layer_boost=1.0,
        model__dropout=0.0,
        coherence__pretrained="",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("input_pipeline.packing.MAX_RUNGS", 1)  # compiling costs more than these steps
        task.set_up(config, splits, folder)
        run_folder.claim(folder, config, "made-up")
        task.train(config, splits, Stages(folder, "made-up", folder / "cache"))
    return folder


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("trained"), made_up.splits(), "planet", steps=400, rate=3e-3)


@pytest.fixture(scope="module")
def trained(trained_run):
    backbone = Backbone.stored(trained_run, TINY)
    model = system.restore(run_folder.read_config(trained_run), trained_run, backbone)
    return model, backbone, make_examples(RECORDS, backbone.vocabulary, 256, 256, "test")


@pytest.fixture(scope="module")
def texts(trained_run):
    return planet_jax.load(trained_run, top_k=1).generate_all(RECORDS)


def padded(rows):
    return pad_rows(rows, (len(rows), 32), 1)


@jax.jit
def coherence(model, source, targets):
    packing, encoded = model.bart.packing(targets[:, 1:]), model.encode(source, None, 8)
    hidden = model.bart.decode(targets[:, :-1], packing, encoded.source)
    return model.scorer(model.select(hidden, packing, encoded), packing)


def test_the_text_follows_the_keyphrases(texts):
    assert np.mean([text.text == record["target"] for text, record in zip(texts, RECORDS, strict=True)]) > 0.8
    sentences = [sentence for text in texts for sentence in text.sentences]
    assert np.mean([s.keyphrases == [s.text.split()[-1].rstrip(".")] for s in sentences]) > 0.9
    assert not any(text.truncated for text in texts)


def test_a_plan_names_the_words_of_its_sentence(texts):
    sentences = [sentence for text in texts for sentence in text.sentences]
    hits = [set(s.plan[:3]) == set(s.text.lower().rstrip(".").split()) for s in sentences]
    assert np.mean(hits) > 0.8  # one fixed plan would get an eighth


def test_selection_alone_makes_the_text_follow_the_keyphrases(tmp_path, monkeypatch):
    """The decoder's view of the source is blanked, so keyphrases can reach it only through the bank."""
    remember = Bart.remember_source
    monkeypatch.setattr(
        Bart, "remember_source", lambda bart, states, packing: remember(bart, 0 * states, packing)
    )
    splits = made_up.splits(sizes=[1])
    run = train(tmp_path, splits, "no_bow", steps=900, rate=4e-4)  # faster, and its tanh may saturate
    texts = planet_jax.load(run, top_k=1).generate_all(splits["test"])
    right = [text.text == record["target"] for text, record in zip(texts, splits["test"], strict=True)]
    assert np.mean(right) > 0.8  # guessing gets an eighth


@pytest.mark.parametrize("kind", NEGATIVES)
def test_targets_outscore_their_negatives(trained, kind, tmp_path):
    model, backbone, examples = trained
    vocabulary, rng = backbone.vocabulary, np.random.default_rng(1)
    if kind == "mask":
        add_mask_negatives(examples, vocabulary, lambda: backbone.build("float32", 0), "test", tmp_path)
    negatives = Negatives([kind], examples, 256)
    pairs = [(example, *negatives.draw(example, rng)) for example in examples]
    pairs = [(example, negative or example.sentences) for example, negative in pairs]  # a tie counts against
    source = padded([example.source.tokens(vocabulary) for example, _ in pairs])
    good = coherence(model, source, padded([target_tokens(e.sentences, vocabulary) for e, _ in pairs]))
    bad = coherence(model, source, padded([target_tokens(n, vocabulary) for _, n in pairs]))
    assert np.mean(good > bad) > 0.8
    assert np.mean(good - bad) > 0.2
