"""A CVAE writes the head of a reply from the turns before it, and TransSent completes it.

python main.py --config=configs/dialogue.py --workdir=runs/dialogue [--config.data.path=PATH]

On the bundled sample this ends within 7 minutes on two cores. docs/results.md has scores on Switchboard.
"""

from ml_collections import ConfigDict

from transsent_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config("dialogue")
