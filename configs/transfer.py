"""TransSent writes a tail for a head and a marker (the paper's discourse transfer).

python main.py --config=configs/transfer.py:yelp --workdir=runs/transfer [--config.data.path=PATH]

On the bundled sample this ends within 7 minutes on two cores. With `short` on Yelp-dm, expect an ACC of 82.
"""

from ml_collections import ConfigDict

from transsent_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config("transfer")
