"""A made-up task that a tiny PLANET learns in seconds, and the pieces that tests build on it."""

import numpy as np

from nlg_jax import settings
from planet_jax.config import VARIANTS, default_config

# A text has one sentence for each of its keyphrases, in this order.
FACTS = {
    "cats": "Cats chase mice.",
    "dogs": "Dogs bury bones.",
    "bees": "Bees make honey.",
    "cows": "Cows eat grass.",
    "owls": "Owls hunt voles.",
    "ants": "Ants build nests.",
    "hens": "Hens lay eggs.",
    "bats": "Bats catch moths.",
}


def records(count, seed, sizes=(2, 3, 4)):
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        animals = [list(FACTS)[at] for at in sorted(rng.permutation(len(FACTS))[: rng.choice(sizes)])]
        rows.append(
            {
                "id": f"{seed}-{index}",
                "statement": f"Tell {rng.integers(100)}",
                "keyphrases": [FACTS[animal].lower().removesuffix(".").split()[-1] for animal in animals],
                "target": " ".join(FACTS[animal] for animal in animals),
            }
        )
    return rows


def splits(train=400, **options):
    counts = {"train": train, "validation": 20, "test": 40}
    return {name: records(count, seed, **options) for seed, (name, count) in enumerate(counts.items())}


def tiny_config(*variants, **values):
    """Keywords are config keys with __ for the dot."""
    config = default_config()
    for variant in ("tiny", *variants):
        settings.update(config, VARIANTS[variant])
    dotted = {key.replace("__", "."): value for key, value in values.items()}
    settings.update(config, {"mesh.data": 1, "decode.max_tokens": 40} | dotted)
    return config
