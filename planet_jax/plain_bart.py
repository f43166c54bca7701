"""Exports FULLSEQ2SEQ in the layout that transformers opens."""

import dataclasses
from typing import Any

from tokenizers import AddedToken, Tokenizer, processors

from nlg_jax import exports, files
from nlg_jax.backbones import weight_names
from planet_jax.backbone import Backbone
from planet_jax.config import default_config

SN = "[SN]"


def write(run: files.Path, output: files.Path, backbone: Backbone) -> dict[str, Any]:
    """Returns the entries of config.json."""
    vocabulary, decode = backbone.vocabulary, exports.public_config(run)["decode"]
    exports.write_weights(run, output, lambda weights: weight_names.from_bart(weights, vocabulary.size))

    tokenizer = Tokenizer.from_str(backbone.tokenizer.to_str())
    tokenizer.pre_tokenizer.add_prefix_space = True
    end, start = ((str(tokenizer.id_to_token(token)), token) for token in (vocabulary.eos, vocabulary.bos))
    tokenizer.post_processor = processors.RobertaProcessing(end, start)
    unused = (f"<unused{token}>" for token in range(tokenizer.get_vocab_size(), vocabulary.sn))
    tokenizer.add_special_tokens([AddedToken(name, special=True) for name in (*unused, SN)])
    files.write_text(output / "tokenizer.json", tokenizer.to_str())
    roles = {"bos": vocabulary.bos, "eos": vocabulary.eos, "pad": vocabulary.pad, "mask": vocabulary.mask}
    files.write_json(
        output / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": ["input_ids", "attention_mask"]}
        | {f"{role}_token": tokenizer.id_to_token(token) for role, token in roles.items()},
    )
    shape = dataclasses.asdict(backbone.config)
    files.write_json(
        output / "generation_config.json",
        {key: value for key, value in shape.items() if key.endswith("token_id")}
        | {
            "forced_bos_token_id": vocabulary.bos,
            "do_sample": True,
            "min_new_tokens": decode["min_tokens"] + 2,
            "max_new_tokens": decode["max_tokens"] + 2,
            # transformers lacks this penalty, and without it a small top_k goes in circles.
            "top_k": default_config().decode.top_k if decode.get("repeat_penalty") else decode["top_k"],
            "top_p": decode["top_p"],
        },
    )
    return {
        "model_type": "bart",
        "architectures": ["BartForConditionalGeneration"],
        "forced_eos_token_id": None,
        **shape,
    }
