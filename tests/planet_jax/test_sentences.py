import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planet_jax.decoder import SentenceLogits
from planet_jax.examples import target_tokens
from planet_jax.sentences import State

SPLIT = [
    ["It rains.", "We stay in!", "Do you?"],
    ["Mr. Smith left the U.S. on Monday.", "He paid 3.5 dollars."],
    ["Well... Maybe not.", "Wait . . . No."],
    ['She said "stop."', "He did."],
    ["She said “stop.”", "He did."],
    ['"Why?" he asked.', "Nobody knew."],
    ["Use fruit (e.g. Apples) daily.", "(It helps.)", "Really?!", "Yes."],
    ["See example.com for J. K. Rowling's list.", "So do I.", "it ends without a stop"],
    ["1. Cats are fine.", "2. Dogs are not.", "I have 2.", "In the 1990s.", "It isn't.", "Éclairs are."],
]


def split(text, vocabulary):
    return vocabulary.sentence_rule.split(*vocabulary.encode([text]))


@pytest.fixture(scope="module")
def rule(bart_vocabulary):
    return SentenceLogits(*map(np.asarray, SentenceLogits.of(bart_vocabulary, bart_vocabulary.size)))


def state_after(tokens, rule):
    state = State.START
    for token in tokens:
        state = rule.next_state[state, token]
    return state


@pytest.mark.parametrize("sentences", SPLIT)
def test_worked_examples(sentences, bart_vocabulary):
    assert [bart_vocabulary.decode(each) for each in split(" ".join(sentences), bart_vocabulary)] == sentences


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from([*".!?\"'()“”é3 \n", " ", "Mr", "U", "cat", "The", "<s>", "[SN]"]), min_size=1)
)
def test_splitting_loses_nothing_and_decoding_allows_what_training_saw(bart_vocabulary, rule, parts):
    text, vocabulary = "x" + "".join(parts), bart_vocabulary
    sentences = split(text, vocabulary)
    assert " ".join(map(vocabulary.decode, sentences)) == " ".join(text.split())
    tokens = target_tokens(sentences, vocabulary)[3:]
    for at, token in enumerate(tokens):
        table = rule.means_sn if token == vocabulary.sn else rule.allowed
        assert table[state_after(tokens[:at], rule), token]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It rains.", "[SN]"),
        ('He said "go."', "[SN]"),
        ("I met Mr.", "The"),
        ("The U.S.", "The"),
        ("So...", "The"),
    ],
)
def test_a_new_word_after_a_sentence_end_becomes_sn(text, expected, bart_vocabulary, rule):
    (tokens, [the]), sn = bart_vocabulary.encode([text, "The"]), bart_vocabulary.sn
    logits = np.full((1, bart_vocabulary.size), -50, "float32")
    logits[0, the] = 5
    ruled = rule.apply(logits, np.array([state_after(tokens, rule)]), sn)[0]
    assert (ruled.argmax(), ruled.max()) == (sn if expected == "[SN]" else the, 5)
    assert np.isinf(ruled[the if expected == "[SN]" else sn])


def test_special_tokens_in_a_text_stay_text(bart_vocabulary):
    text = "a [SN] <s> </s> <mask> <pad> [SEP] b"
    (tokens,) = bart_vocabulary.encode([text])
    assert bart_vocabulary.is_text[tokens].all()
    assert not bart_vocabulary.is_text[[0, 1, 2, 3, bart_vocabulary.mask, bart_vocabulary.sn]].any()
    assert bart_vocabulary.decode(tokens) == text
