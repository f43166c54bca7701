"""A made-up task that a tiny TransSent learns in seconds: the head's noun and the marker give the tail."""

import numpy as np

from nlg_jax import settings
from transsent_jax.config import VARIANTS, default_config

NOUNS = ("soup", "bread", "cake", "tea", "fish", "rice")
TAILS = {
    "and": "I'd order the {} again.",
    "but": "Maria's {} wasn't cheap!",
    "because": "They make {} well.",
    "if": "You like {}, that is.",
    "when": "The {} came.",
}


def records(count, seed):
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        noun, marker = rng.choice(NOUNS), list(TAILS)[index % len(TAILS)]
        rows.append(
            {
                "id": f"{seed}-{index}",
                "head": f"We {rng.choice(['liked', 'loved', 'shared'])} the {noun} with Maria.",
                "marker": marker,
                "tail": TAILS[marker].format(noun),
                "context": ["Hello there.", f"How was the {noun}?"],
            }
        )
    return rows


def splits(train=200):
    counts = {"train": train, "validation": 15, "test": 35}
    return {name: records(count, seed) for seed, (name, count) in enumerate(counts.items())}


def tiny_config(task="transfer", **values):
    """Keywords are config keys with __ for the dot."""
    config = default_config(task)
    dotted = {key.replace("__", "."): value for key, value in values.items()}
    settings.update(config, VARIANTS["tiny"] | {"mesh.data": 1, "model.positions": 10} | dotted)
    return config
