"""SEPPLAN (Appendix A.2): one BART orders the keyphrases into sentences, and a second writes from that."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from nlg_jax.decoding.beam_search import Search, beam_search
from nlg_jax.decoding.sampler import Finished
from nlg_jax.files import Path
from nlg_jax.spreading import spread
from nlg_jax.stages import Stages, stage_folder
from planet_jax import system
from planet_jax.backbone import Backbone
from planet_jax.decoder import PlanetDecoder, SentenceLogits
from planet_jax.examples import Example, Sentences, Source, Tokens, fit_sentences, make_examples, prompt
from planet_jax.model import Planet
from planet_jax.outlines import outline
from planet_jax.texts import Records
from planet_jax.vocabulary import Vocabulary
from planet_jax.writer import Inputs, Plans, Writer

PLANNER = "planner"
BEAMS = 4


def planner_examples(
    records: Records, vocabulary: Vocabulary, max_source: int, max_target: int, label: str
) -> list[Example]:
    """The target is the plan: [SN] <s> phrase <s> phrase [SN] <s> phrase."""
    return [
        dataclasses.replace(example, sentences=fit_sentences(_plan(example, vocabulary), max_target))
        for example in make_examples(records, vocabulary, max_source, max_target, label)
    ]


def generator_examples(
    records: Records, vocabulary: Vocabulary, max_source: int, max_target: int, label: str
) -> list[Example]:
    """The source is the statement and the reference's plan."""
    examples = make_examples(records, vocabulary, max_source, max_target, label)
    for example in examples:
        plan = [token for sentence in _plan(example, vocabulary) for token in (vocabulary.sn, *sentence)]
        example.source = _planned_source(example.source, plan, max_source)
    return examples


def _plan(example: Example, vocabulary: Vocabulary) -> Sentences:
    phrases = example.source.phrases
    return [
        [t for at in chosen for t in (vocabulary.bos, *phrases[at])]
        for chosen in outline(example, vocabulary)
    ]


def _planned_source(source: Source, plan: Tokens, max_tokens: int) -> Source:
    """All in the statement's place, since training shuffles phrases."""
    return Source([*source.statement, *plan][: max_tokens - 2], [])


class SepPlanWriter(Writer):
    def __init__(
        self, planner: Planet, generator: Planet, vocabulary: Vocabulary, config: ConfigDict
    ) -> None:
        super().__init__(generator, vocabulary, config)
        tokens = np.arange(planner.bart.tokens.bias.shape[0])[None]
        allowed = np.isin(tokens, [*np.flatnonzero(vocabulary.is_text), vocabulary.bos, vocabulary.eos])
        # A plan has no full stops, so the rule has one state, in which [SN] is a free choice.
        free = SentenceLogits(
            *map(jnp.asarray, (np.zeros(tokens.shape, np.int8), allowed, tokens == vocabulary.sn))
        )
        self._planner = PlanetDecoder(planner, free)

    def sources(self, records: Records) -> list[Source]:
        vocabulary, model, unplanned = self._vocabulary, self._config.model, super().sources(records)
        search = Search(
            (*prompt(vocabulary), vocabulary.sn), vocabulary.eos, BEAMS, model.max_target_tokens - 3
        )
        most = max(self._config.decode.batch_size // BEAMS, 1)

        def on_device(planner: PlanetDecoder, share: Sequence[Source]) -> list[Tokens]:
            inputs, size = Inputs(share, vocabulary, model.max_source_tokens), min(most, len(share))
            batches = (range(start, min(start + size, len(share))) for start in range(0, len(share), size))
            return [
                plan for at in batches for plan in beam_search(planner, inputs(at, size), search)[: len(at)]
            ]

        return [
            _planned_source(source, [vocabulary.sn, *plan], model.max_source_tokens)
            for source, plan in zip(unplanned, spread(on_device, self._planner, unplanned, most), strict=True)
        ]

    def plans(
        self, decoder: Any, state: Any, rows: Sequence[Finished], sources: Sequence[Source]
    ) -> list[Plans]:
        vocabulary = self._vocabulary
        return [
            [
                list(map(vocabulary.decode, _after_each(vocabulary.bos, part)))
                for part in _after_each(vocabulary.sn, source.statement)
            ]
            for source in sources
        ]


def _after_each(opener: int, tokens: Tokens) -> list[Tokens]:
    return [part[1:].tolist() for part in np.split(tokens, np.flatnonzero(np.equal(tokens, opener)))[1:]]


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages, backbone: Backbone) -> None:
    system.train(config, splits, stages, backbone, examples=planner_examples, stage=PLANNER)
    system.train(config, splits, stages, backbone, examples=generator_examples)


def load(config: ConfigDict, folder: Path, backbone: Backbone) -> SepPlanWriter:
    planner, generator = (
        system.restore(config, each, backbone) for each in (stage_folder(folder, PLANNER), folder)
    )
    return SepPlanWriter(planner, generator, backbone.vocabulary, config)
