"""Each equation against a plain NumPy reading of it, one example and one token at a time."""

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
from flax import nnx

from input_pipeline.collation import Collator
from nlg_jax.backbones import Bert
from nlg_jax.training.step import parameters, summarise
from tests import made_up_pairs
from transsent_jax.batches import Clause, Triple, TripleLayout
from transsent_jax.contrast import Contrasted
from transsent_jax.head_batches import HeadLayout, make_heads
from transsent_jax.head_generator import Gaussian, HeadGenerator, head_loss
from transsent_jax.losses import RATIO_EPSILON, transsent_loss
from transsent_jax.marker_judge import MarkerJudge, PairLayout, make_pairs, marker_loss
from transsent_jax.model import TransSent
from transsent_jax.vocabulary import END, START, UNKNOWN

CONFIG = made_up_pairs.tiny_config(
    loss__distance_weight=0.7, loss__ratio_weight=0.3, loss__transfer_weight=0.5
)
WIDTH, POSITIONS = CONFIG.model.width, CONFIG.model.positions


def measured(loss, model, layout, rows):
    """Over two shards, with room for examples that are not there."""
    batch = Collator(layout, [rows], 1, len(rows) + 3, shards=2)(rows)
    metrics = jax.jit(lambda model: summarise(jax.vmap(lambda shard: loss(model, shard))(batch)))(model)
    return {name: float(value) for name, value in metrics.items()}


def weights_of(model):
    return jax.tree.map(lambda x: np.asarray(x, np.float64), parameters(model))


def affine(layer, x):
    return x @ layer["kernel"] + layer.get("bias", 0)


def lstm_states(lstm, inputs, extra=0):
    hidden = cell = np.zeros(len(lstm["recurrent"]["kernel"]))
    for x in inputs:
        i, f, g, o = np.split(affine(lstm["drive"], x) + affine(lstm["recurrent"], hidden) + extra, 4)
        cell = scipy.special.expit(f) * cell + scipy.special.expit(i) * np.tanh(g)
        hidden = scipy.special.expit(o) * np.tanh(cell)
        yield hidden


def log_softmax_over(table, hidden, size):
    return scipy.special.log_softmax((table["embedding"] @ hidden + table["bias"])[:size])


def log_probability(decoder, z, labels, size, read=None):
    """Eq 3."""
    inputs = decoder["tokens"]["embedding"][[START, *(read or labels)[:-1]]] * WIDTH**0.5
    states = lstm_states(decoder["lstm"], inputs, affine(decoder["guide"], z))
    return sum(
        log_softmax_over(decoder["tokens"], state, size)[label]
        for state, label in zip(states, labels, strict=True)
        if label != UNKNOWN
    )


@pytest.fixture(scope="module")
def triples(pair_backbone):
    rng = np.random.default_rng(0)

    def clause():
        length = rng.integers(1, POSITIONS + 1)
        labels = rng.integers(UNKNOWN, pair_backbone.vocabulary.size, length).tolist()
        return Clause(rng.normal(size=(length, 64)).astype(np.float16), [*labels, END])

    return [Triple(clause(), marker, clause()) for marker in (0, 4, 2, 2, 1)]


@pytest.fixture(scope="module")
def model(pair_backbone, randomised):
    return randomised(lambda rngs: TransSent(pair_backbone, CONFIG, rngs))


@pytest.fixture(scope="module")
def ours(model, triples):
    return measured(
        lambda *both: transsent_loss(*both, None, CONFIG), model, TripleLayout(POSITIONS, 64), triples
    )


@pytest.fixture(scope="module")
def by_hand(model, triples, pair_backbone):
    w, size = weights_of(model), pair_backbone.vocabulary.size

    def represent(clause):
        joined = np.concatenate([*clause.encoding, np.zeros(64 * (POSITIONS - len(clause.encoding)))])
        return scipy.stats.zscore(np.maximum(affine(w["projection"], joined - w["centre"]), 0))  # Eq 2

    def unit(x):
        return x / np.linalg.norm(x) * WIDTH**0.5

    def one(head, marker, tail):
        z_h, z_t = represent(head), represent(tail)
        m_r = w["marker_matrices"][:, marker * WIDTH : (marker + 1) * WIDTH]
        z_hr, z_tr = z_h @ m_r, z_t @ m_r  # Eq 6
        moved = np.concatenate([unit(z_hr), w["marker_vectors"][marker]]) @ w["translation"]["kernel"]  # Eq 7
        hidden = scipy.stats.zscore(np.maximum(affine(w["back_hidden"], moved), 0))
        back = scipy.stats.zscore(affine(w["back_output"], hidden))
        to_tail, to_head = (np.sum((moved - unit(z)) ** 2) / WIDTH for z in (z_tr, z_hr))
        both = sum(log_probability(w["decoder"], z, c.labels, size) for z, c in ((z_h, head), (z_t, tail)))
        return {
            "reconstruction_loss": -both / 2,  # Eq 4
            "distance_loss": to_tail,  # Eq 8
            "ratio_loss": to_tail / (to_head + RATIO_EPSILON),  # Eq 9
            "transfer_loss": -log_probability(w["decoder"], back, tail.labels, size),
            "head_norm": np.linalg.norm(z_hr),
            "tail_norm": np.linalg.norm(z_tr),
            "translated_norm": np.linalg.norm(moved),
            "back": back,
        }

    each = [one(*triple) for triple in triples]
    return {name: np.array([row[name] for row in each]) for name in each[0]}


@pytest.mark.parametrize(
    "name",
    [
        "reconstruction_loss",
        "distance_loss",
        "ratio_loss",
        "transfer_loss",
        "head_norm",
        "tail_norm",
        "translated_norm",
    ],
)
def test_each_term(ours, by_hand, name):
    assert ours[name] == pytest.approx(by_hand[name].mean(), rel=1e-4)


def test_equation_10(ours, by_hand):
    weights = {"reconstruction": 1, "distance": 0.7, "ratio": 0.3, "transfer": 0.5}
    total = sum(weight * by_hand[f"{name}_loss"].mean() for name, weight in weights.items())
    assert ours["loss"] == pytest.approx(total, rel=1e-4)


def test_generation_takes_the_same_path_one_step_at_a_time(model, triples, by_hand):
    batch = TripleLayout(POSITIONS, 64).collate(triples, len(triples), (16, 8))
    vectors = jax.jit(TransSent.transfer)(model, batch.encodings[0::2], batch.markers)
    np.testing.assert_allclose(vectors, by_hand["back"], atol=1e-4)

    labels, step = triples[0].tail.labels, jax.jit(type(model.decoder).step)
    state, inputs = model.decoder.start(vectors[:1], 0), [START, *labels[:-1]]
    w = weights_of(model)["decoder"]
    expected = lstm_states(
        w["lstm"], w["tokens"]["embedding"][inputs] * 8, affine(w["guide"], by_hand["back"][0])
    )
    for token, hidden in zip(inputs, expected, strict=True):
        logits, state = step(model.decoder, state, np.array([token]))
        assert logits[0, END] == pytest.approx(
            affine({"kernel": w["tokens"]["embedding"][END]}, hidden) + w["tokens"]["bias"][END], abs=1e-4
        )
        assert logits[0, START] == logits[0, UNKNOWN] == -np.inf


def test_contrast_weighs_each_token_by_how_much_its_vector_raises_it(model, by_hand):
    vectors, tokens = by_hand["back"].astype(np.float32), [START, 7, 9]

    def probabilities(decoder, inputs):
        state = decoder.start(inputs, len(tokens))
        for token in tokens:
            logits, state = decoder.step(state, np.array([token]))
        return scipy.special.softmax(np.float64(logits[0]))

    own, neutral = (probabilities(model.decoder, vectors[[row]]) for row in (0, 1))
    expected = own * np.sqrt(np.divide(own, neutral, where=own > 0, out=np.zeros_like(own)))
    contrasted = probabilities(Contrasted(model.decoder, 0.5), (vectors[[0]], vectors[[1]]))
    np.testing.assert_allclose(contrasted, expected / expected.sum(), rtol=1e-4)


def test_the_printed_loss_never_trains_the_way_back(model, triples):
    batch = TripleLayout(POSITIONS, 64).collate(triples, len(triples), (16, 8))

    @jax.jit
    def moves(transfer_weight):
        def loss(model):
            terms = transsent_loss(model, batch, None, CONFIG)
            terms["transfer"] = terms["transfer"]._replace(weight=transfer_weight)
            return summarise(jax.tree.map(lambda x: jax.numpy.asarray(x)[None], terms))["loss"]

        return jax.tree.map(lambda x: (x != 0).any(), parameters(jax.grad(loss)(model)))

    def untrained(transfer_weight):
        return {name for name, part in moves(transfer_weight).items() if not all(jax.tree.leaves(part))}

    assert untrained(1.0) == {"centre"}
    assert untrained(0.0) == {"centre", "back_hidden", "back_output"}


def test_equation_1(pair_backbone, randomised):
    first, separator = pair_backbone.edges
    judge = randomised(lambda rngs: MarkerJudge(Bert(pair_backbone.config, rngs=rngs), 5, separator, rngs))
    records = made_up_pairs.records(5, 0)
    pairs, w = make_pairs(records, pair_backbone, POSITIONS), weights_of(judge)
    ours = measured(lambda *both: marker_loss(*both, None, 0.1), judge, PairLayout(POSITIONS), pairs)

    ids, segments = np.zeros((2, 5, 24), int)
    for row, record in enumerate(records):
        pair = pair_backbone.tokenizer.encode(record["head"], record["tail"])
        ids[row, : len(pair)], segments[row, : len(pair)] = pair.ids, pair.type_ids
    assert (ids[:, 0] == first).all()
    at_cls = np.asarray(jax.jit(Bert.hidden_states)(judge.bert, ids, segments))[:, 0]
    logits = affine(w["classifier"], np.tanh(affine(w["bert"]["pooler"], at_cls)))
    assert ours["loss"] == pytest.approx(
        -scipy.special.log_softmax(logits, axis=1).diagonal().mean(), rel=1e-4
    )
    assert ours["accuracy"] == pytest.approx(100 * np.mean(logits.argmax(axis=1) == np.arange(5)))


def test_the_divergence_of_two_gaussians():
    q, p = scipy.stats.norm(0.5, 0.3), scipy.stats.norm(-1, 2)
    ours = Gaussian(0.5, 2 * np.log(0.3)).divergence_from(Gaussian(-1, 2 * np.log(2)))
    assert ours == pytest.approx(q.expect(lambda x: q.logpdf(x) - p.logpdf(x)), rel=1e-5)


def test_the_sentence_vae(pair_backbone, randomised):
    config, size = (
        made_up_pairs.tiny_config("free_text", heads__free_nats=0.02),
        pair_backbone.vocabulary.size,
    )
    model, layout = randomised(lambda rngs: HeadGenerator(size, config, rngs)), HeadLayout(config, 11)
    rng = np.random.default_rng(0)
    visits = [
        layout.draw(head, rng) for head in make_heads(made_up_pairs.records(5, 1), pair_backbone, config)
    ]
    ours, w = measured(lambda *both: head_loss(*both, None, config), model, layout, visits), weights_of(model)

    rows, means = [], []
    for (labels, *_), read, noise in visits:
        *_, last = lstm_states(w["reader"], w["decoder"]["tokens"]["embedding"][labels] * 8)
        mean, log_variance = np.split(affine(w["recognition"], last), 2)
        z, kl = (
            mean + np.exp(log_variance / 2) * noise,
            (mean**2 + np.exp(log_variance) - log_variance - 1) / 2,
        )
        bag = log_softmax_over(w["decoder"]["tokens"], affine(w["bag"], z), size)[labels[:-1]]
        rows.append(
            [-log_probability(w["decoder"], z, labels, size, read), -bag.sum(), kl.sum(), kl.clip(0.02).sum()]
        )
        means.append(mean)
    names = ("reconstruction_loss", "bow_loss", "kl_nats", "kl_loss")
    np.testing.assert_allclose([ours[name] for name in names], np.mean(rows, axis=0), rtol=1e-4)
    assert ours["active_units"] == np.sum(np.var(means, axis=0) > 0.01)
    assert nnx.state(model).keys() == {"reader", "recognition", "bag", "decoder"}
