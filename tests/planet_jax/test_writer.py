import chex
import jax
import numpy as np
import pytest
from flax import nnx

from input_pipeline.packing import pad_rows
from nlg_jax.errors import UsageError
from planet_jax.decoder import PlanetDecoder, SentenceLogits, Sources
from planet_jax.examples import make_sources, prompt
from planet_jax.writer import Writer
from tests import made_up

RECORDS = made_up.records(24, 5)


@pytest.fixture(scope="module")
def make_writer(random_planet, backbone):
    return lambda **values: Writer(random_planet, backbone.vocabulary, made_up.tiny_config(**values))


@jax.jit
def uncached(model, source, ids):
    packing, encoded = model.bart.packing(ids), model.encode(source, None, 8)
    hidden = model.bart.decode(ids, packing, encoded.source)
    logits = model.bart.tokens.logits(model.select(hidden, packing, encoded))
    return packing.unpack(logits), packing.unpack(model.planner(hidden))


def test_cached_steps_give_the_logits_of_a_full_pass(random_planet, backbone):
    vocabulary, rows = backbone.vocabulary, random_planet.bart.tokens.bias.shape[0]
    sources = make_sources([*RECORDS[:2], {"statement": "Tell"}], vocabulary, 256, "test")
    source = pad_rows([each.tokens(vocabulary) for each in sources], (3, 24), vocabulary.pad)
    ids = np.random.default_rng(0).integers(5, vocabulary.size, (3, 12))
    anything = SentenceLogits(
        np.zeros((1, rows), "int8"), np.ones((1, rows), bool), np.eye(1, rows, vocabulary.sn, bool)
    )
    decoder = PlanetDecoder(random_planet, anything)

    @jax.jit
    def cached(decoder):
        state = decoder.start(Sources(source, capacity=56, phrases=8), 12)
        return jax.lax.scan(lambda state, token: decoder.step(state, token)[::-1], state, ids.T)[1]

    chex.assert_trees_all_close(
        cached(decoder).swapaxes(0, 1), uncached(random_planet, source, ids)[0], atol=1e-4
    )


def test_greedy_text_and_plans_equal_an_uncached_loop(make_writer, random_planet, backbone):
    vocabulary = backbone.vocabulary
    rule = SentenceLogits.of(vocabulary, random_planet.bart.tokens.bias.shape[0])
    texts = make_writer(decode__top_k=1, decode__max_tokens=12, decode__batch_size=2).generate_all(
        RECORDS[:3]
    )
    for source, text in zip(make_sources(RECORDS[:3], vocabulary, 256, "test"), texts, strict=True):
        source = pad_rows([source.tokens(vocabulary)], (1, 24), vocabulary.pad)
        tokens, state = [*prompt(vocabulary), vocabulary.sn], np.zeros(1, int)
        while len(tokens) < 15 and tokens[-1] != vocabulary.eos:
            logits, plans = uncached(random_planet, source, pad_rows([tokens], (1, 15), vocabulary.pad))
            tokens.append(int(rule.apply(logits[:, len(tokens) - 1], state, vocabulary.sn).argmax()))
            state = rule.next_state[state, tokens[-1]]
        assert text.text.replace(" ", "") == vocabulary.decode(tokens).replace(" ", "")
        best = np.where(vocabulary.is_content_word, plans[0, 2, : vocabulary.size], -np.inf).argmax()
        assert text.sentences[0].plan[0] == vocabulary.words[best]


def test_a_text_depends_on_the_seed_and_its_own_content_alone(make_writer):
    together = make_writer(decode__batch_size=16).generate_all(RECORDS)
    alone = make_writer()
    assert together[:5] == [alone.generate(row["statement"], row["keyphrases"]) for row in RECORDS[:5]]
    assert together[::-1] == make_writer(decode__batch_size=16).generate_all(RECORDS[::-1])
    assert len({text.text for text in together}) == len(RECORDS)
    assert together[0] != alone.generate(RECORDS[0]["statement"], RECORDS[0]["keyphrases"], seed=1)


def test_slots_widen_for_longer_sources_without_changing_a_text(make_writer):
    records = [{"statement": "Cats " * length, "keyphrases": ["mice"]} for length in (150, 3, 70, 5, 80, 9)]
    writer = make_writer(decode__batch_size=2, decode__max_tokens=9)
    assert writer.generate_all(records) == [writer.generate(**record) for record in records]


def test_sampled_sentences_are_those_that_training_would_split(make_writer, backbone, random_planet):
    vocabulary = backbone.vocabulary
    eager_to_stop = nnx.clone(random_planet)
    eager_to_stop.bart.decoder.layers[-1].output_norm.scale[...] *= 0.1  # or it repeats one token
    (full_stop,) = vocabulary.encode(["Cats."])[0][1:]
    bias = np.where(vocabulary.is_content_word, 0.0, -99.0)
    bias[[full_stop, vocabulary.eos]] = 3, -99
    eager_to_stop.bart.tokens.bias[...] = eager_to_stop.bart.tokens.bias[...].at[: bias.size].set(bias)
    texts = Writer(eager_to_stop, vocabulary, made_up.tiny_config(decode__top_k=0)).generate_all(RECORDS[:8])
    assert max(len(text.sentences) for text in texts) > 2
    for text in texts:
        split = vocabulary.sentence_rule.split(*vocabulary.encode([text.text]))
        assert [sentence.text for sentence in text.sentences] == list(map(vocabulary.decode, split))


def test_the_sampler_is_traced_once_for_inputs_of_many_lengths(make_writer, monkeypatch):
    chex.clear_trace_counter()
    traces = []
    for name in ("start", "step"):
        method = getattr(PlanetDecoder, name)
        monkeypatch.setattr(PlanetDecoder, name, lambda *a, m=method: traces.append(m.__name__) or m(*a))
    writer = make_writer(decode__max_tokens=7)
    for length in range(1, 20):
        assert writer.generate("Cats " * length, ["mice"] * length).truncated
    assert traces == ["start", "step"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((" ", []), "statement must be text"), (("Cats", "mice"), "must be a list"), (("\udce9", []), "UTF-8")],
)
def test_bad_arguments_are_named(make_writer, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        make_writer().generate(*arguments)
