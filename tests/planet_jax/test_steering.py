"""Outlines, prefixes, coverage and candidates. The model is random, so the rules alone must do the work."""

import itertools
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from input_pipeline.packing import pad_rows
from nlg_jax.errors import UsageError
from nlg_jax.evaluation.phrases import phrases_in
from planet_jax.candidates import Candidate
from planet_jax.decoder import SentenceLogits
from planet_jax.demands import DemandRows, _edges, make_demands, opening
from planet_jax.examples import make_sources, prompt
from planet_jax.writer import Writer
from tests import made_up

RECORDS = made_up.records(8, 5)
OUTLINE = [["lay eggs", "honey"], [], ["mice", "honey"]]


@pytest.fixture(scope="module")
def random_planet(random_planet):
    model = nnx.clone(random_planet)
    model.bart.decoder.layers[-1].output_norm.scale[...] *= 0.3  # or it is sure to repeat one token
    return model


@pytest.fixture(scope="module")
def make_writer(random_planet, backbone):
    def make(**decode):
        values = {f"decode__{key}": value for key, value in ({"max_tokens": 80} | decode).items()}
        return Writer(random_planet, backbone.vocabulary, made_up.tiny_config(**values))

    return make


def test_cover_brings_in_the_phrases_that_plain_sampling_leaves_out(make_writer):
    assert all(text.missing_keyphrases for text in make_writer().generate_all(RECORDS))
    for row in make_writer(cover=True).predict(RECORDS):
        assert phrases_in(row["prediction"], row["keyphrases"]) == row["keyphrases"]
        assert row["missing_keyphrases"] == []


def test_phrases_that_cannot_fit_are_named(make_writer):
    records = [{"statement": "Tell", "keyphrases": ["quiz " * 90, "honey"]}] * 8
    assert make_writer(cover=True).predict(records)[0]["missing_keyphrases"] == ["quiz " * 90]


def test_a_text_that_still_lacks_phrases_ends_a_sentence_near_the_limit(make_writer):
    texts = make_writer(cover=True, cover_strength=0.0).generate_all(RECORDS)
    unfinished = [text for text in texts if text.missing_keyphrases]
    assert len(unfinished) > 4 and not any(text.truncated for text in unfinished)
    assert all(text.text.rstrip("\"')")[-1] in ".!?" for text in unfinished)


@pytest.fixture(scope="module")
def late_logits(make_writer, backbone):
    """Even odds after a text, as steered while a phrase is still due."""
    writer, vocabulary = make_writer(cover=True), backbone.vocabulary
    demands = make_demands({"keyphrases": ["honey"]}, True, vocabulary, writer._sampling)
    demands, guide = (
        jax.tree.map(lambda x: jnp.asarray(x[0]), DemandRows([demands])(range(1), 1)),
        writer._guide,
    )

    def steer(text, spent, room):
        now, position = guide.start(demands), writer._sampling.length - 1 - room
        for token in vocabulary.encode([text])[0]:
            now = guide.advance(demands, now, token)
        now = now._replace(position=jnp.int32(position), began=jnp.int32(position - spent))
        return guide.steer(demands, now, jnp.zeros(len(guide.joins_word)))

    return steer


def test_a_sentence_that_begins_near_the_limit_is_not_urged_to_stop_at_once(late_logits, backbone):
    cases = [(1, 11), (30, 11), (30, 20)]
    urges = [float(late_logits("mice", spent, room)[backbone.vocabulary.full_stop]) for spent, room in cases]
    assert urges == pytest.approx([8 / 12, 8 * 5 / 16, 0])


@pytest.mark.parametrize(("room", "ends"), [(10, False), (9, True)])
def test_a_full_stop_ends_the_text_only_when_no_sentence_fits_after_it(late_logits, backbone, room, ends):
    is_allowed, vocabulary = np.isfinite(late_logits("mice.", 30, room)), backbone.vocabulary
    assert (is_allowed[vocabulary.eos], is_allowed[vocabulary.sn]) == (ends, not ends)


def test_a_weaker_cover_brings_in_fewer_phrases_and_leaves_an_outline_alone(make_writer):
    def missing(records, **decode):
        return sum(len(text.missing_keyphrases) for text in make_writer(**decode).generate_all(records))

    assert missing(RECORDS, cover=True, cover_strength=0.0) > missing(RECORDS, cover=True) == 0
    outlined = [{"statement": row["statement"], "outline": OUTLINE} for row in RECORDS]
    assert missing(outlined, cover=True, cover_strength=0.0) == 0


def test_a_repeat_costs_more_the_longer_it_is(make_writer, backbone):
    writer = make_writer(repeat_penalty=0.5)
    guide, demands = (
        writer._guide,
        make_demands({"keyphrases": []}, False, backbone.vocabulary, writer._sampling),
    )
    demands = jax.tree.map(lambda x: jnp.asarray(x[0]), DemandRows([demands])(range(1), 1))
    words = backbone.vocabulary.encode(["honey mice"])[0]
    tokens = np.random.default_rng(0).choice([words[0], words[-1]], 50).tolist() + [words[0]] * 14
    advance, steer, now = jax.jit(guide.advance), jax.jit(guide.steer), guide.start(demands)
    for stop, token in enumerate(tokens, 1):
        now, expected = advance(demands, now, token), {words[0]: 0, words[-1]: 0}
        for at, size in itertools.product(range(stop), range(2, 9)):
            if size <= at and tokens[at - size : at] == tokens[stop - size : stop]:
                expected[tokens[at]] = min(expected[tokens[at]], -0.5 * (size - 1))
        logits = steer(demands, now, jnp.zeros(len(guide.joins_word)))
        assert {word: float(logits[word]) for word in expected} == expected


def test_the_repeat_penalty_alone_breaks_a_greedy_loop(make_writer):
    def variety(penalty):
        texts = make_writer(top_k=1, min_tokens=80, repeat_penalty=penalty).generate_all(RECORDS)
        return sum(len(zlib.compress(text.text.encode())) for text in texts)

    assert variety(3.0) > 2 * variety(0.0)


def test_a_text_has_its_outlines_sentences_after_its_prefix(make_writer):
    prefixes = ["", "Dogs bury bones. <s> Owls hunt!", "Cows", ["Hens lay.", "Ants build."]] * 2
    records = [
        row | {"outline": OUTLINE, "prefix": each} for row, each in zip(RECORDS, prefixes, strict=True)
    ]
    for text, prefix, kept in zip(
        make_writer().generate_all(records), prefixes, [0, 2, 0, 2] * 2, strict=True
    ):
        assert text.text.startswith(prefix if isinstance(prefix, str) else " ".join(prefix))
        assert len(text.sentences) == kept + 3 and not text.truncated
        for sentence, phrases in zip(text.sentences[kept:], OUTLINE, strict=True):
            assert phrases_in(sentence.text, phrases) == phrases
        assert not {"lay eggs", "honey", "mice"} & set(text.missing_keyphrases)


def test_an_outline_keeps_its_count_with_the_least_room_and_is_refused_with_less(make_writer):
    records = [
        row | {"outline": [["honey"]] * count} for row, count in zip(RECORDS, range(19, 27), strict=True)
    ]
    texts = make_writer().generate_all(records)
    assert [len(text.sentences) for text in texts] == list(range(19, 27))
    assert all(text.truncated for text in texts)
    with pytest.raises(UsageError, match=r"need 81 tokens or more, but decode\.max_tokens is 80"):
        make_writer().generate("Tell", outline=[[]] * 27)


def test_phrases_beside_an_outline_do_not_keep_its_last_sentence_going(make_writer):
    records = [row | {"outline": [["honey"]]} for row in RECORDS]
    texts = make_writer(cover=True, cover_strength=0.0).generate_all(records)
    assert all(text.missing_keyphrases and not text.truncated for text in texts)


def test_a_phrase_that_no_sentence_can_hold_spoils_no_other(make_writer):
    texts = make_writer().generate_all(
        [{"statement": row["statement"], "outline": [["honey. mice"], ["voles"]]} for row in RECORDS]
    )
    assert {tuple(text.missing_keyphrases) for text in texts} == {("honey. mice",)}


def test_a_neighbours_outline_changes_nothing(make_writer):
    mixed = make_writer().generate_all([RECORDS[0] | {"outline": OUTLINE}, *RECORDS[1:]])
    assert mixed[1:] == make_writer().generate_all(RECORDS)[1:]


def test_a_splits_own_columns_do_not_steer_it(make_writer):
    rows = make_writer().predict_split([row | {"prefix": "Zebra"} for row in RECORDS], 0, 0)
    assert not any(row["prediction"].startswith("Zebra") for row in rows)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"outline": "mice"}, "list of lists"),
        ({"outline": ["mice"]}, "each sentence"),
        ({"prefix": 3}, "prefix"),
    ],
)
def test_bad_steering_is_named(make_writer, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        make_writer().generate("Tell", **arguments)


def test_a_phrase_may_take_the_case_that_a_text_needs(bart_vocabulary):
    def cases(phrase):
        return [set(map(bart_vocabulary.decode, each)) for each in bart_vocabulary.spellings(phrase)]

    assert {"michael", "Michael"} <= cases("michael's iphone")[0] and "iPhone" in cases("michael's iphone")[2]
    assert "NASA" in cases("nasa")[0] and "ABORTION" not in cases("abortion")[0]
    assert cases("Paris") == [{"Paris"}] and cases("éclair") == [{"éclair", "Éclair"}]


def test_a_name_is_drawn_to_its_capital_and_a_common_word_is_not(bart_vocabulary):
    def handicapped(phrase):
        edges = _edges([phrase], bart_vocabulary)
        return [bart_vocabulary.decode([token]) for token in edges.token[edges.handicap > 0].tolist()]

    assert handicapped("the twitter bill") == ["twitter"] and len(handicapped("michael")) == 1


@pytest.mark.parametrize(("prefix", "breaks"), [("", 0), ("Ask Dr.", 0), ("Go. Now", 1), ('Go. "Now."', 2)])
def test_only_a_finished_prefix_opens_a_new_sentence(bart_vocabulary, prefix, breaks):
    tokens = opening(prefix, bart_vocabulary)
    assert tokens.count(bart_vocabulary.sn) == breaks and bart_vocabulary.decode(tokens) == prefix


def test_candidates_are_scored_as_a_full_pass_would_and_the_best_is_kept(
    make_writer, random_planet, backbone, monkeypatch
):
    vocabulary, writer, sampled = (
        backbone.vocabulary,
        make_writer(candidates=4, max_tokens=9, batch_size=8),
        {},
    )
    as_text = writer._text
    monkeypatch.setattr(
        writer, "_text", lambda row, *more: as_text(sampled.setdefault(row.number, row), *more)
    )
    (candidates,) = writer.candidates(RECORDS[:1], 0)

    source = np.array([make_sources(RECORDS[:1], vocabulary, 256, "test")[0].tokens(vocabulary)])
    rule = SentenceLogits.of(vocabulary, random_planet.bart.tokens.bias.shape[0])

    @jax.jit
    def full_pass(model, ids):
        packing, encoded = model.bart.packing(ids), model.encode(source, None, 8)
        selected = model.select(model.bart.decode(ids, packing, encoded.source), packing, encoded)
        return model.bart.tokens.logits(selected), model.scorer(selected, packing)[0]

    for number, candidate in enumerate(candidates):
        tokens = sampled[number].tokens[: len(sampled[number].tokens) - sampled[number].truncated]
        logits, coherence = full_pass(random_planet, pad_rows([tokens], (1, 12), vocabulary.pad))
        state, each = np.zeros(1, int), []
        for at in range(len(prompt(vocabulary)), len(tokens) - 1):
            state = rule.next_state[state, tokens[at]]
            each.append(
                jax.nn.log_softmax(rule.apply(logits[at][None], state, vocabulary.sn))[0, tokens[at + 1]]
            )
        assert (candidate.likelihood, candidate.coherence) == pytest.approx(
            (np.mean(each), float(coherence)), abs=1e-4
        )

    monkeypatch.undo()
    assert len({each.text.text for each in candidates}) == 4
    assert candidates[0].text.text == make_writer(max_tokens=9).generate_all(RECORDS[:1])[0].text
    assert writer.generate_all(RECORDS[:5])[0].text == max(candidates, key=Candidate.merit).text.text


def test_a_candidate_wins_by_coverage_likelihood_and_coherence_together(make_writer, monkeypatch):
    writer = make_writer(candidates=4, cover=True, max_tokens=9, batch_size=8)
    (candidates,) = writer.candidates(RECORDS[:1], 0)
    phrases = RECORDS[0]["keyphrases"]
    shares = [len(phrases_in(each.text.text, phrases)) / len(phrases) for each in candidates]
    assert [each.coverage for each in candidates] == pytest.approx(shares) and any(shares)

    # Each of the first three would win if one term were left out.
    scores = [(0.0, -1.3, 0.7), (0.7, -2.0, 0.7), (0.7, -1.3, 0.0), (0.5, -1.5, 0.5)]
    made = [Candidate(each.text, *own) for each, own in zip(candidates, scores, strict=True)]
    monkeypatch.setattr(writer, "candidates", lambda *_: [made])
    assert writer.write(RECORDS[:1], 0)[0] is made[3].text
