"""PLANET writes a counter-argument to a statement (the paper's ArgGen).

python main.py --config=configs/argument.py --workdir=runs/argument [--config.data.path=PATH]

With the `short` variant on 4,379 r/ChangeMyView replies, expect the scores in docs/results.md.
"""

from ml_collections import ConfigDict

from planet_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.sample = "argument"
    config.loss.bow_weight = 0.2
    config.decode.max_tokens = 150
    return config
