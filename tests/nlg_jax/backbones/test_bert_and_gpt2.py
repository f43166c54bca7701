"""Our BERT and GPT-2 against transformers'."""

import math

import jax
import numpy as np
import pytest
import torch
import transformers

from nlg_jax.backbones import Bert, Gpt2
from nlg_jax.evaluation import perplexity
from nlg_jax.settings import LANGUAGE_MODEL

BERT_BASE = "google-bert/bert-base-uncased"
HEADS, TAILS = ["I liked the soup", "No."], ["the bread was stale, sadly.", "Café naïve"]


def random_weights(model):
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model.eval()


def check_bert(name, reference, ids, segments):
    with torch.no_grad():
        expected = reference(torch.tensor(ids), torch.tensor(ids != 0), torch.tensor(segments))

    @jax.jit
    def run(bert):
        return bert.hidden_states(ids, segments), bert.pool(ids, segments, bert.packing(ids, ids.size - 1))

    hidden, pooled = run(Bert.from_pretrained(name))
    np.testing.assert_allclose(hidden[ids != 0], expected.last_hidden_state[ids != 0], atol=1e-3)
    if expected.pooler_output is not None:
        np.testing.assert_allclose(pooled, expected.pooler_output, atol=1e-3)


def test_real_bert_base_matches_transformers():
    batch = transformers.AutoTokenizer.from_pretrained(BERT_BASE)(
        HEADS, TAILS, padding=True, return_tensors="np"
    )
    reference = transformers.BertModel.from_pretrained(BERT_BASE)
    check_bert(BERT_BASE, reference, batch["input_ids"], batch["token_type_ids"])


@pytest.mark.parametrize("kind", ["BertModel", "BertForMaskedLM"])
def test_a_random_bert_matches_with_or_without_a_pooler(tmp_path, kind):
    config = transformers.BertConfig(
        vocab_size=30, hidden_size=12, num_hidden_layers=2, num_attention_heads=3, intermediate_size=20
    )
    reference = random_weights(getattr(transformers, kind)(config))
    reference.save_pretrained(tmp_path)
    ids = np.array([[2, 29, 3, 7, 3], [2, 3, 5, 0, 0]])
    check_bert(tmp_path, reference.base_model, ids, np.array([[0, 0, 0, 1, 1], [0, 0, 1, 0, 0]]))


def test_real_gpt2_and_its_perplexity_match_transformers():
    reference = transformers.GPT2LMHeadModel.from_pretrained(LANGUAGE_MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    texts = [*HEADS, *TAILS, "", "No.", "Stop at <|endoftext|> here."]
    rows = [[50256, *tokenizer(text, split_special_tokens=True).input_ids] for text in texts if text]
    with torch.no_grad():
        outputs = [reference(torch.tensor([row]), labels=torch.tensor([row])) for row in rows]
    logits = jax.jit(Gpt2.logits)(Gpt2.from_pretrained(LANGUAGE_MODEL), np.array(rows[:1]))
    np.testing.assert_allclose(logits, outputs[0].logits, atol=1e-3)
    nll = np.average([output.loss for output in outputs], weights=[len(row) - 1 for row in rows])
    assert perplexity.load(LANGUAGE_MODEL).score(texts) == pytest.approx(
        {"nll": nll, "ppl": math.exp(nll)}, rel=1e-4
    )


def test_a_text_past_the_window_is_scored_in_pieces_and_no_text_gives_no_score():
    model = perplexity.load("tiny-random")
    assert model.score(["a" * 3000])["nll"] == pytest.approx(model.score(["a" * 1000])["nll"], rel=0.01)
    assert model.score([""]) == {}


def test_an_unreachable_default_is_left_out_but_a_chosen_model_is_an_error(monkeypatch, caplog):
    with pytest.raises(ValueError, match="/no/such/model"):
        perplexity.load("/no/such/model")
    monkeypatch.setattr(perplexity, "LANGUAGE_MODEL", "/no/such/default")
    assert perplexity.load("/no/such/default") is None
    assert "Perplexity will be left out" in caplog.text
