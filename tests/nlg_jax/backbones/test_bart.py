"""Our BART against transformers'."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from nlg_jax.backbones import Bart
from nlg_jax.errors import UsageError

PAD, VOCAB_SIZE = 1, 50
SOURCE = np.array([[0, 7, 8, 9, 49, 11, 2], [0, 12, 2, 1, 1, 1, 1], [0, 3, 4, 5, 2, 1, 1]])
DECODER = np.array([[2, 0, 20, 1, 1], [2, 0, 21, 49, 23], [2, 1, 1, 1, 1]])
TIED_NAMES = [
    "model.shared.weight",
    "model.encoder.embed_tokens.weight",
    "model.decoder.embed_tokens.weight",
    "lm_head.weight",
]

jitted_logits = jax.jit(Bart.logits)


def random_reference(**changes):
    """No weight keeps a neutral value, and the two stacks differ in every size."""
    sizes = {
        "vocab_size": VOCAB_SIZE,
        "d_model": 16,
        "encoder_layers": 2,
        "decoder_layers": 3,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 4,
        "encoder_ffn_dim": 24,
        "decoder_ffn_dim": 40,
        "max_position_embeddings": 12,
    }
    torch.manual_seed(0)
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes | changes)).eval()
    with torch.no_grad():
        for weight in (*model.parameters(), model.final_logits_bias):
            weight += 0.3 * torch.randn_like(weight)
    return model


@pytest.fixture
def reference(tmp_path):
    """Saved in `tmp_path`."""
    model = random_reference()
    model.save_pretrained(tmp_path)
    return model


def rewrite_weights(folder, change):
    path = folder / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load(path.read_bytes())), path)


@torch.no_grad()
def run_reference(reference, source, decoder):
    source, decoder = torch.tensor(source), torch.tensor(decoder)
    return reference(source, source != PAD, decoder, decoder != PAD, output_hidden_states=True)


def first_differing_layer(model, expected, source, decoder, tolerance):
    """Runs ever deeper copies of `model`. Slow, and so only for a failure's message."""

    def cut(stack, depth):
        copy = jax.tree.map(lambda weight: weight, model)
        del getattr(copy, stack).layers[depth:]
        return copy

    source, decoder = jnp.asarray(source), jnp.asarray(decoder)
    encoder_packing, decoder_packing = model.packing(source), model.packing(decoder)
    memory = model.remember_source(model.encode(source, encoder_packing), encoder_packing)
    for stack, packing in {"encoder": encoder_packing, "decoder": decoder_packing}.items():
        for depth, theirs in enumerate(expected[f"{stack}_hidden_states"]):
            if stack == "encoder":
                ours = cut(stack, depth).encode(source, packing)
            else:
                ours = cut(stack, depth).decode(decoder, packing, memory[:depth])
            if not np.allclose(
                packing.unpack(ours)[packing.mask], theirs.numpy()[packing.mask], 0, tolerance
            ):
                return f"{stack} layer {depth - 1}" if depth else f"the {stack}'s embedding"
    return "the output layer"


def assert_same_logits(model, reference, source=SOURCE, decoder=DECODER, tolerance=1e-4):
    ours, expected = (
        np.asarray(jitted_logits(model, source, decoder)),
        run_reference(reference, source, decoder),
    )
    assert ours.shape == expected.logits.shape
    error = np.abs(ours - expected.logits.numpy())[decoder != PAD].max()
    if not error < tolerance:
        layer = first_differing_layer(model, expected, source, decoder, tolerance)
        pytest.fail(f"logits are off by {error}; the first to differ is {layer}")


@pytest.mark.parametrize(
    "changes",
    [{}, {"scale_embedding": True, "activation_function": "gelu_new"}, {"activation_function": "relu"}],
    ids=str,
)
def test_logits_match_transformers(tmp_path, changes):
    reference = random_reference(**changes)
    reference.save_pretrained(tmp_path)
    assert_same_logits(Bart.from_pretrained(tmp_path), reference)


def test_real_bart_base_matches_transformers():
    name = "facebook/bart-base"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    sources = ["Cities should <mask> cars from their centres, and spend the savings on buses.", "Why not?"]
    targets = ["</s><s>Cities should ban cars", "</s><s>Why not? Naïve as it sounds, it might work."]
    assert_same_logits(
        Bart.from_pretrained(name),
        transformers.BartForConditionalGeneration.from_pretrained(name).eval(),
        np.array(tokenizer(sources, padding=True).input_ids),
        np.array(tokenizer(targets, padding=True, add_special_tokens=False).input_ids),
        tolerance=1e-3,
    )


@pytest.mark.parametrize("name", TIED_NAMES)
def test_tied_weights_load_under_any_name(tmp_path, reference, name):
    def keep_one(weights):
        untied = {key: weight for key, weight in weights.items() if key not in TIED_NAMES}
        return untied | {name: reference.lm_head.weight.detach()}

    rewrite_weights(tmp_path, keep_one)
    assert_same_logits(Bart.from_pretrained(tmp_path), reference)


def test_sharded_weights_load(tmp_path):
    reference = random_reference()
    reference.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_same_logits(Bart.from_pretrained(tmp_path), reference)


def test_bfloat16_weights_load_as_float32(tmp_path):
    reference = random_reference().bfloat16()
    reference.save_pretrained(tmp_path)
    model = Bart.from_pretrained(tmp_path)
    assert {weight.dtype.name for weight in jax.tree.leaves(model)} == {"float32"}
    assert_same_logits(model, reference.float())


def test_a_model_saved_without_its_head_has_no_output_bias(tmp_path):
    reference = random_reference()
    reference.model.save_pretrained(tmp_path)
    reference.final_logits_bias.zero_()
    assert_same_logits(Bart.from_pretrained(tmp_path), reference)


def test_new_tokens_leave_the_other_logits_alone(tmp_path, reference):
    logits = np.asarray(jitted_logits(Bart.from_pretrained(tmp_path, vocab_size=200), SOURCE, DECODER))
    assert logits.shape == (*DECODER.shape, 200)
    expected, real = run_reference(reference, SOURCE, DECODER).logits, DECODER != PAD
    np.testing.assert_allclose(logits[real, :VOCAB_SIZE], expected[real], atol=1e-4)


@pytest.mark.usefixtures("reference")
@pytest.mark.parametrize("unknown", [VOCAB_SIZE, 10_000])
def test_an_id_past_the_vocabulary_spoils_its_own_row(tmp_path, unknown):
    source = SOURCE.copy()
    source[0, 1] = unknown
    logits = jitted_logits(Bart.from_pretrained(tmp_path), source, DECODER)
    assert np.isnan(logits[0, 0]).all()
    assert np.isfinite(logits[1:]).all()


def test_a_row_of_padding_gives_no_nan_in_bfloat16(tmp_path, reference):
    source, decoder = SOURCE.copy(), DECODER.copy()
    source[2] = decoder[2] = PAD
    logits = np.asarray(jitted_logits(Bart.from_pretrained(tmp_path, dtype=jnp.bfloat16), source, decoder))
    assert np.isfinite(logits).all()
    real = decoder != PAD
    np.testing.assert_allclose(logits[real], run_reference(reference, SOURCE, DECODER).logits[real], atol=0.2)


@pytest.mark.usefixtures("reference")
def test_a_row_longer_than_the_position_table_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"13 tokens.*at most 12"):
        Bart.from_pretrained(tmp_path).logits(np.full((3, 13), 5), DECODER)


@pytest.mark.usefixtures("reference")
def test_a_missing_weight_is_named(tmp_path):
    lost = "model.decoder.layers.1.fc1.weight"
    rewrite_weights(tmp_path, lambda weights: {key: each for key, each in weights.items() if key != lost})
    with pytest.raises(UsageError, match=r"no weights.*decoder\.layers\.1\.expand"):
        Bart.from_pretrained(tmp_path)


@pytest.mark.usefixtures("reference")
def test_a_folder_without_weights_is_refused(tmp_path):
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(UsageError, match=r"has no \*\.safetensors"):
        Bart.from_pretrained(tmp_path)


@pytest.mark.usefixtures("reference")
def test_a_cut_off_file_is_named(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UsageError, match=r"model\.safetensors is damaged"):
        Bart.from_pretrained(tmp_path)


@pytest.mark.usefixtures("reference")
def test_another_kind_of_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="holds a bert model, but a bart model is needed"):
        Bart.from_pretrained(tmp_path)
