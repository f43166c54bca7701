import numpy as np
import pytest

from planet_jax.backbone import Backbone
from planet_jax.batches import make_rows
from planet_jax.config import NEGATIVES
from planet_jax.examples import Example, Source, make_examples, target_tokens
from planet_jax.mask_filling import add_mask_negatives, make_cloze
from planet_jax.negatives import Negatives


def example(vocabulary, target, keyphrases=(), statement="Ban cars", limits=(256, 256)):
    record = {"statement": statement, "keyphrases": keyphrases, "target": target}
    return make_examples([record], vocabulary, *limits, "train")[0]


def text_of(sentences, vocabulary):
    return " ".join(map(vocabulary.decode, sentences))


def test_source_and_target_layout(bart_vocabulary):
    made = example(bart_vocabulary, "Yes. No.", ["bus lanes", "air"])
    statement, bus, air, yes, no = bart_vocabulary.encode(["Ban cars", "bus lanes", "air", "Yes.", "No."])
    assert made.source.tokens(bart_vocabulary) == [0, *statement, 0, *bus, 0, *air, 2]
    assert target_tokens(made.sentences, bart_vocabulary) == [2, 0, 50265, *yes, 50265, *no, 2]


def test_long_records_are_cut_at_phrases_and_sentences_and_counted(bart_vocabulary, caplog):
    made = example(
        bart_vocabulary, "We walk a lot. We ride a lot.", ["bus lanes", "small local shops"], limits=(9, 9)
    )
    assert [bart_vocabulary.decode(phrase) for phrase in made.source.phrases] == ["bus lanes"]
    assert text_of(made.sentences, bart_vocabulary) == "We walk a lot."
    assert "1 keyphrases left out" in caplog.text
    assert "1 targets cut at a sentence end" in caplog.text

    made = example(bart_vocabulary, "word " * 50, ["air"], statement="long " * 50, limits=(9, 9))
    assert len(made.source.tokens(bart_vocabulary)) == 9
    assert len(target_tokens(made.sentences, bart_vocabulary)) == 9 + 1
    assert "1 statements cut" in caplog.text
    assert "1 targets cut inside a sentence" in caplog.text


def test_keyphrases_are_shuffled_in_training(bart_vocabulary):
    made, none = example(bart_vocabulary, "Yes.", ["one", "two", "three"]), Negatives([], [], 256)
    rng = np.random.default_rng(0)
    assert len({tuple(make_rows(made, bart_vocabulary, none, rng).source) for _ in range(60)}) == 6


@pytest.mark.parametrize("seed", range(20))
def test_each_negative_is_of_its_kind(seed):
    pool = [Example(f"topic {n // 2}", Source([], []), [[10 * n + k] for k in range(4)]) for n in range(6)]
    own, rng = pool[seed % 6], np.random.default_rng(seed)
    others = [each.sentences for each in pool if each.topic != own.topic]
    shuffled, replaced, different, masked = Negatives(NEGATIVES, pool, 256).draw(own, rng)
    assert shuffled != own.sentences == sorted(shuffled)
    swapped = [new for new, old in zip(replaced, own.sentences, strict=True) if new != old]
    assert len(swapped) == 2
    assert all(any(sentence in other for other in others) for sentence in swapped)
    assert different in others
    assert masked is None


def test_a_negative_that_cannot_differ_is_left_out():
    twice, rng = Example("a", Source([], []), [[5], [5]]), np.random.default_rng(0)
    assert Negatives(NEGATIVES, [twice], 256).draw(twice, rng) == [None] * 4
    twin = Example("b", twice.source, twice.sentences)
    assert Negatives(NEGATIVES, [twice, twin], 256).draw(twice, rng) == [None] * 4


def test_a_fifth_of_the_keyphrase_words_are_masked(bart_vocabulary):
    made = example(
        bart_vocabulary, "The Tax hurts the decaffeinated poor. " * 5, ["the tax", "decaffeinated"]
    )
    gaps = [make_cloze(made, bart_vocabulary, seed) for seed in range(10)]
    assert {len(cloze.gaps) for cloze in gaps} == {2}
    words = {bart_vocabulary.decode(c.text[start:stop]) for c in gaps for start, stop in c.gaps}
    assert words == {"Tax", "decaffeinated"}


def test_real_bart_fills_only_the_gaps_and_only_once(tmp_path):
    backbone = Backbone.fetch("facebook/bart-base", [])
    vocabulary = backbone.vocabulary
    made = [
        example(vocabulary, "We met on Monday, at noon. It rained.", ["monday"]),
        example(vocabulary, "They study public opinion today.", ["public"]),
        example(vocabulary, "Nothing relates.", ["cars"]),
    ]
    add_mask_negatives(made, vocabulary, lambda: backbone.build("float32", 0), "key", tmp_path)
    days = ("Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
    assert text_of(made[0].refilled, vocabulary) in {f"We met on {day}, at noon. It rained." for day in days}
    assert text_of(made[1].refilled, vocabulary).split()[2].lower() not in ("public", "study", "opinion")
    assert made[2].refilled is None

    first, made[0].refilled = made[0].refilled, None
    add_mask_negatives(made, vocabulary, lambda: pytest.fail("the fills were cached"), "key", tmp_path)
    assert made[0].refilled == first
