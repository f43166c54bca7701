"""How transformers' names for BART's weights map to ours."""

import re
from collections.abc import Mapping

import numpy as np

# Applied in order, each to the result of the one before.
RENAMES = {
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
    r"norm\.weight": "norm.scale",
    r"\.weight": ".kernel",
}


def rename(tensors: Mapping[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
    """Also grows the token table to `rows`. A new token starts as the mean of the known ones."""
    weights = {}
    for name, tensor in tensors.items():
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor.T if name.endswith(".kernel") else tensor
    if "tokens.embedding" in weights:
        embedding = weights["tokens.embedding"].astype(np.float32, copy=False)
        added = rows - len(embedding)
        weights["tokens.embedding"] = np.vstack([embedding, np.tile(embedding.mean(axis=0), (added, 1))])
        bias = weights.get("tokens.bias", np.zeros(len(embedding)))  # a bare BartModel stores none
        weights["tokens.bias"] = np.pad(bias.ravel(), (0, added))
    return weights
