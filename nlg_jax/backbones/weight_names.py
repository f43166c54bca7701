"""How transformers' weights map to ours. A table's rules apply in order, each to the last one's result."""

import re
from collections.abc import Mapping

import numpy as np

Tensors = Mapping[str, np.ndarray]

_LAST = {r"norm\.weight": "norm.scale", r"\.weight": ".kernel"}
BART = {
    r"^model\.": "",
    r"^(shared|lm_head|(en|de)coder\.embed_tokens)\.weight": "tokens.embedding",  # tied: any may be stored
    r"^final_logits_bias": "tokens.bias",
    r"embed_positions\.weight": "positions",
    r"layernorm_embedding": "input_norm",
    r"final_layer_norm": "output_norm",
    r"_layer_norm": "_norm",
    r"self_attn": "attention",
    r"encoder_attn": "cross_attention",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "output",
    r"fc1": "expand",
    r"fc2": "contract",
} | _LAST
FROM_BART = {
    r"^bart\.": "model.",
    r"tokens\.embedding": "shared.weight",
    r"model\.tokens\.bias": "final_logits_bias",
    r"positions": "embed_positions.weight",
    r"input_norm": "layernorm_embedding",
    r"output_norm": "final_layer_norm",
    r"attention_norm": "attention_layer_norm",
    r"cross_attention": "encoder_attn",
    r"attention": "self_attn",
    r"\.([qkv])(uery|ey|alue)\.": r".\1_proj.",
    r"\.output\.": ".out_proj.",
    r"expand": "fc1",
    r"contract": "fc2",
    r"\.(kernel|scale)$": ".weight",
}
BERT = {
    r"^bert\.": "",
    r"\.gamma$": ".weight",  # the first checkpoints keep TensorFlow's names
    r"\.beta$": ".bias",
    r"^embeddings\.word_embeddings\.weight": "tokens.embedding",
    r"^embeddings\.position_embeddings\.weight": "positions",
    r"^embeddings\.token_type_embeddings\.weight": "segments",
    r"^embeddings\.LayerNorm": "input_norm",
    r"^encoder\.layer": "layers",
    r"attention\.self": "attention",
    r"attention\.output\.dense": "attention.output",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"intermediate\.dense": "expand",
    r"output\.dense": "contract",
    r"output\.LayerNorm": "output_norm",
    r"^pooler\.dense": "pooler",
} | _LAST
GPT2 = {
    r"^transformer\.": "",
    r"^(wte|lm_head)\.weight": "tokens.embedding",
    r"^wpe\.weight": "positions",
    r"^h\.": "layers.",
    r"ln_1": "attention_norm",
    r"ln_[2f]": "output_norm",
    r"attn\.c_attn": "attention.qkv",
    r"attn\.c_proj": "attention.output",
    r"mlp\.c_fc": "expand",
    r"mlp\.c_proj": "contract",
} | _LAST


def bart(tensors: Tensors) -> dict[str, np.ndarray]:
    return _transpose_kernels(_rename(tensors, BART))


def from_bart(weights: Tensors, vocab_size: int) -> dict[str, np.ndarray]:
    """The way back, for a model whose only part is its `bart`."""
    tensors = _rename(_transpose_kernels(weights), FROM_BART)
    return tensors | {
        "model.shared.weight": tensors["model.shared.weight"][:vocab_size],
        "final_logits_bias": tensors["final_logits_bias"][None, :vocab_size],
    }


def bert(tensors: Tensors) -> dict[str, np.ndarray]:
    weights = _transpose_kernels(_rename(tensors, BERT))
    if "pooler.kernel" not in weights and "positions" in weights:  # a masked language model stores none
        width = weights["positions"].shape[1]
        weights |= {"pooler.kernel": np.eye(width), "pooler.bias": np.zeros(width)}
    return weights


def gpt2(tensors: Tensors) -> dict[str, np.ndarray]:
    """Its kernels are [in, out] already, with query, key and value side by side."""
    weights = _rename(tensors, GPT2)
    for name in [name for name in weights if ".qkv." in name]:
        for part, tensor in zip(("query", "key", "value"), np.split(weights.pop(name), 3, -1), strict=True):
            weights[name.replace("qkv", part)] = tensor
    return weights


def _rename(tensors: Tensors, rules: Mapping[str, str]) -> dict[str, np.ndarray]:
    weights = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor
    return weights


def _transpose_kernels(weights: Tensors) -> dict[str, np.ndarray]:
    return {name: tensor.T if name.endswith(".kernel") else tensor for name, tensor in weights.items()}
