"""PLANET's train step on both sides."""

import functools

import numpy as np

from benchmarks import torch_batches
from benchmarks.torch_planet import TorchPlanet
from benchmarks.training import Training
from benchmarks.workload import Workload
from nlg_jax import settings
from planet_jax.batches import RowsLayout, make_rows
from planet_jax.config import VARIANTS, default_config, negative_kinds
from planet_jax.examples import make_examples
from planet_jax.losses import planet_loss
from planet_jax.negatives import Negatives


def planet_training(workload: Workload, system: str, batch_size: int) -> Training:
    config, vocabulary = default_config(), workload.vocabulary
    settings.update(config, VARIANTS[system] | {"train.batch_size": batch_size})
    limits = config.model.max_source_tokens, config.model.max_target_tokens
    examples = make_examples(workload.records, vocabulary, *limits, "train")
    for example in examples:  # a stand-in for MASK, of the same length
        example.refilled = [sentence[::-1] for sentence in example.sentences]
    negatives = Negatives(negative_kinds(config.loss), examples, config.model.max_target_tokens)
    content = frozenset(np.flatnonzero(vocabulary.is_content).tolist())
    roles = torch_batches.TokenRoles(vocabulary.pad, vocabulary.bos, vocabulary.sn, content)
    return Training(
        f"`{system}`",
        config.train,
        lambda rng: make_rows(examples[rng.integers(len(examples))], vocabulary, negatives, rng),
        RowsLayout.of(vocabulary, config),
        functools.partial(workload.planet, config),
        functools.partial(planet_loss, config=config),
        lambda: TorchPlanet(workload.torch_config(config), config.loss),
        lambda model, step, device: model(torch_batches.collate(step, roles).to(device))["loss"],
    )
