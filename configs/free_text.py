"""A sentence VAE writes heads, and TransSent completes them (the paper's free text generation).

python main.py --config=configs/free_text.py --workdir=runs/free_text [--config.data.path=PATH]

On the bundled sample this ends within 10 minutes on two cores. With `short` on Yelp-dm, expect an ACC of 62.
"""

from ml_collections import ConfigDict

from transsent_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config("free_text")
