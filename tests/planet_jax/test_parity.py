"""Every loss term and its gradients, against the PyTorch PLANET with the same weights."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from flax import nnx

from benchmarks import synthetic, torch_batches
from benchmarks.torch_planet import TorchPlanet
from nlg_jax import settings
from nlg_jax.backbones import Bart, BartConfig, pretrained, weight_names
from nlg_jax.training.step import parameters, summarise
from planet_jax.batches import Rows, RowsLayout
from planet_jax.config import default_config
from planet_jax.examples import Source, target_tokens
from planet_jax.losses import planet_loss
from planet_jax.model import Planet
from planet_jax.vocabulary import Vocabulary

TOKENIZER = synthetic.make_tokenizer(["bus", "lanes", "cars", "shops", "cities", "ban", "help", "noise"])
VOCABULARY = Vocabulary(TOKENIZER, BartConfig(vocab_size=TOKENIZER.get_vocab_size()))
SHAPE = BartConfig(
    vocab_size=VOCABULARY.size,
    d_model=16,
    encoder_layers=2,
    decoder_layers=2,
    encoder_attention_heads=2,
    decoder_attention_heads=4,
    encoder_ffn_dim=24,
    decoder_ffn_dim=40,
    max_position_embeddings=48,
)
MARGIN = 0.02  # small, so that some hinges are slack
VARIANTS = {
    "planet": {"loss.margin": MARGIN, "loss.bow_weight": 0.3},
    # Here every hinge is active, so an absent negative would show if it were counted.
    "wide margin, summed bags": {"loss.margin": 1.0, "loss.bow_reduction": "sum"},
    "no_cl": {"loss.contrastive_weight": 0.0},
}
TERMS = ("loss", "generation_loss", "bow_loss", "contrastive_loss")
CASES = [case for case in itertools.product(VARIANTS, TERMS) if case != ("no_cl", "contrastive_loss")]
# From the names that `weight_names.bart` gives PyTorch's parameters to ours.
NEW_LAYERS = {
    "output_bias": "bart.tokens.bias",
    "bank_attention": "selection.attention",
    "w_": "selection.w_",
    "plan_mlp.0": "planner.expand",
    "plan_mlp.2": "planner.contract",
    "plan_words.kernel": "planner.words.embedding",
    "plan_words.bias": "planner.words.bias",
    "scorer.0": "scorer.w_cl",
    "scorer.2": "scorer.output",
}


def example(statement, phrases, *texts):
    """A "|" divides sentences, and an empty text is an absent negative."""
    source = Source(*VOCABULARY.encode([statement]), VOCABULARY.encode(phrases))
    tokens = [target_tokens(VOCABULARY.encode(text.split("|")), VOCABULARY) if text else [] for text in texts]
    return Rows(source.tokens(VOCABULARY), tokens)


EXAMPLES = [
    example(
        "cities should ban cars",
        ["bus lanes", "shops", "the noise of cars"],
        "bus lanes help the bus. | it is so. | lanes help shops.",  # repeated words, and an empty bag
        "it is so. | lanes help shops. | bus lanes help the bus.",
        "bus lanes help the bus. | cars are noise and more noise. | lanes help shops.",
        "ban it.",
        "bus cars help the bus. | it is so. | lanes ban shops.",
    ),
    example("ban noise", [], "noise.", "", "shops help.", "cities help cars. | they do.", "cars."),
    example(
        "why shops",
        ["cities"],
        "shops help cities. | cars do not.",
        "cars do not. | shops help cities.",
        "shops help cities. | ban the bus.",
        "the lanes.",
        "",
    ),
]


def flat(tree):
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def as_ours(tensors):
    """PyTorch's parameters, or their gradients, with our names and layouts but no padded tables."""
    arrays = {name.removeprefix("bart."): tensor.detach().numpy() for name, tensor in tensors.items()}
    renamed = pretrained.grow_token_table(weight_names.bart(arrays), SHAPE.vocab_size)
    del renamed["tokens.bias"]  # made up by `rename`; the real one is `output_bias`
    ours = {}
    for name, array in renamed.items():
        prefix = next((prefix for prefix in NEW_LAYERS if name.startswith(prefix)), "")
        ours[NEW_LAYERS.get(prefix, "bart.") + name.removeprefix(prefix)] = array
    ours["planner.words.embedding"] = ours["planner.words.embedding"].T
    return ours


def pad_like(array, like, fill):
    """Our token tables have spare rows."""
    widths = [(0, wanted - size) for wanted, size in zip(like.shape, array.shape, strict=True)]
    return np.pad(array, widths, constant_values=fill)


def run_torch(config, examples):
    """The random weights, and for each term its value and gradients."""
    torch.manual_seed(0)
    model = TorchPlanet(transformers.BartConfig(**dataclasses.asdict(SHAPE)), config.loss).eval()
    weights = dict(model.named_parameters())
    with torch.no_grad():
        for weight in weights.values():
            weight += 0.2 * torch.randn_like(weight)
    content = set(np.flatnonzero(VOCABULARY.is_content).tolist())
    roles = torch_batches.TokenRoles(VOCABULARY.pad, VOCABULARY.bos, VOCABULARY.sn, content)
    results = {}
    for name, term in model(torch_batches.collate(examples, roles)).items():
        gradients = torch.autograd.grad(term, weights.values(), retain_graph=True, materialize_grads=True)
        results[name] = term.item(), as_ours(dict(zip(weights, gradients, strict=True)))
    return as_ours(weights), results


def run_jax(config, examples, weights):
    model = nnx.eval_shape(lambda: Planet(Bart(SHAPE, rngs=nnx.Rngs(0)), config, nnx.Rngs(0)))
    like = parameters(model)
    assert flat(like).keys() == weights.keys()
    leaves = [pad_like(weights[name], leaf, fill=1.0) for name, leaf in flat(like).items()]
    params = jax.tree.unflatten(jax.tree.structure(like), leaves)
    # Room to spare in every size, and a row that holds no example.
    layout = RowsLayout(VOCABULARY, len(examples[0].texts), 256, 256)
    shard = layout.collate(examples, len(examples) + 1, [size + 3 for size in layout.needs(examples)])
    batch = jax.tree.map(lambda x: x[None], shard)

    def terms(params):
        loss = functools.partial(planet_loss, nnx.merge(nnx.graphdef(model), params), key=None, config=config)
        return summarise(jax.vmap(loss)(batch))

    @jax.jit
    def pull_back(params, cotangents):  # compiled once for all the terms
        values, vjp = jax.vjp(terms, params)
        return values, *vjp({name: cotangents[name] for name in values})

    results = {}
    for name in TERMS:
        values, gradients = pull_back(params, {each: jnp.float32(each == name) for each in TERMS})
        if name in values:
            results[name] = float(values[name]), flat(gradients)
    return results


def configure(values):
    config = default_config()
    settings.update(config, values)
    return config


@functools.cache
def both(variant):
    config = configure(VARIANTS[variant])
    examples = EXAMPLES
    if not config.loss.contrastive_weight:
        examples = [Rows(source, texts[:1]) for source, texts in EXAMPLES]
    weights, theirs = run_torch(config, examples)
    ours = run_jax(config, examples, weights)
    assert ours.keys() == theirs.keys()
    return ours, theirs


@pytest.mark.parametrize(("variant", "term"), CASES)
def test_the_term_matches(variant, term):
    ours, theirs = (results[term][0] for results in both(variant))
    assert theirs > 0
    assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(("variant", "term"), CASES)
def test_its_gradients_match(variant, term):
    ours, theirs = (results[term][1] for results in both(variant))
    largest = max(np.abs(gradient).max() for gradient in theirs.values())
    for name, gradient in ours.items():
        # The floor is for gradients that are zero but for rounding, such as those of the keys' biases.
        tolerance = 1e-4 * np.abs(theirs[name]).max() + 1e-6 * largest
        expected = pad_like(theirs[name], gradient, fill=0.0)
        np.testing.assert_allclose(gradient, expected, rtol=0, atol=tolerance, err_msg=name)


def test_the_examples_have_both_slack_and_active_hinges():
    """Were every hinge active, a loss without the max of Eq 7 would pass the tests above."""

    def hinge(margin):
        return run_torch(configure({"loss.margin": margin}), EXAMPLES)[1]["contrastive_loss"][0]

    negatives = sum(bool(text) for _, texts in EXAMPLES for text in texts[1:])
    active = (hinge(MARGIN + 1e-4) - hinge(MARGIN)) / 1e-4 * len(EXAMPLES)
    assert 0 < round(active) < negatives
