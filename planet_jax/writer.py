"""Writes texts with a trained PLANET, and returns each sentence with its plan."""

import abc
import itertools
import logging
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.packing import pad_rows, round_up
from nlg_jax import hosts
from nlg_jax.decoding.sampler import Decoder, Finished, Sampling, sample
from nlg_jax.evaluation.phrases import phrases_in
from nlg_jax.hashing import content_seed
from nlg_jax.spreading import progress, spread
from planet_jax.decoder import PlanetDecoder, SentenceLogits, Sources
from planet_jax.examples import Source, make_sources, prompt
from planet_jax.model import Planet
from planet_jax.texts import Records, Sentence, Text, TextWriter
from planet_jax.vocabulary import Vocabulary

log = logging.getLogger(__name__)

PLAN_WORDS = 5
PLAN_BATCH = 32
# Shapes are rounded coarsely, so that new inputs seldom compile anything.
WIDTH_MULTIPLE, PHRASES_MULTIPLE = 64, 32


Plans = list[list[str]]  # one for each sentence


class SamplingWriter(TextWriter):
    """Samples from a decoder that reads `Sources` and writes [SN] before each sentence."""

    def __init__(self, decoder: Decoder, vocabulary: Vocabulary, config: ConfigDict) -> None:
        super().__init__(config)
        self._decoder, self._vocabulary = decoder, vocabulary
        self._sampling = Sampling.of(config.decode, (*prompt(vocabulary), vocabulary.sn), vocabulary.eos)

    @abc.abstractmethod
    def plans(
        self, decoder: Any, state: Any, rows: Sequence[Finished], sources: Sequence[Source]
    ) -> list[Plans]:
        """For rows that have just finished, and their sources."""

    def sources(self, records: Records) -> list[Source]:
        return make_sources(records, self._vocabulary, self._config.model.max_source_tokens, "generate")

    def write(self, records: Records, seed: int) -> list[Text]:
        sources, size = self.sources(records), self._config.decode.batch_size
        tokens = [source.tokens(self._vocabulary) for source in sources]
        seeds = [content_seed(seed, each) for each in tokens]
        # Short sources first, since each step reads the keys of the longest one so far.
        order = sorted(range(len(records)), key=lambda at: len(tokens[at]))

        def on_device(decoder: Decoder, share: Sequence[int]) -> list[Text]:
            own, texts = [sources[at] for at in share], {}
            inputs = Inputs(own, self._vocabulary, self._config.model.max_source_tokens)
            for rows, state in sample(decoder, inputs, [seeds[at] for at in share], self._sampling, size):
                plans = self.plans(decoder, state, rows, [own[row.number] for row in rows])
                for row, each in zip(rows, plans, strict=True):
                    texts[row.number] = self._text(
                        row, each, records[share[row.number]].get("keyphrases", ())
                    )
                bar.update(len(rows) * hosts.count())
            return [texts[number] for number in range(len(share))]

        with progress("generate", len(records), "text", shown=len(records) > 1) as bar:
            by_record = dict(zip(order, spread(on_device, self._decoder, order, size), strict=True))
        written = [by_record[at] for at in range(len(records))]
        if cut := sum(text.truncated for text in written):
            limit = self._sampling.max_tokens
            log.info("generate: %d of %d texts were cut at decode.max_tokens=%d", cut, len(written), limit)
        return written

    def _sentence_starts(self, row: Finished) -> list[int]:
        return [position for position, token in enumerate(row.tokens) if token == self._vocabulary.sn]

    def _text(self, row: Finished, plans: Plans, phrases: Sequence[str]) -> Text:
        spans = itertools.pairwise([*self._sentence_starts(row), len(row.tokens)])
        sentences = [
            Sentence(text, plans[number] if number < len(plans) else [], phrases_in(text, phrases))
            for number, (start, stop) in enumerate(spans)
            if (text := self._vocabulary.decode(row.tokens[start + 1 : stop]))
        ]
        return Text(" ".join(sentence.text for sentence in sentences), sentences, row.truncated)


class Writer(SamplingWriter):
    def __init__(self, model: Planet, vocabulary: Vocabulary, config: ConfigDict) -> None:
        rule = SentenceLogits.of(vocabulary, model.bart.tokens.bias.shape[0])
        super().__init__(PlanetDecoder(model, rule), vocabulary, config)

    def plans(
        self, decoder: Any, state: Any, rows: Sequence[Finished], sources: Sequence[Source]
    ) -> list[Plans]:
        if decoder.model.planner is None:
            return [[] for _ in rows]
        places = [(row.slot, position) for row in rows for position in self._sentence_starts(row)]
        best, words, candidates = [], self._vocabulary.words, self._vocabulary.is_content_word
        for start in range(0, len(places), PLAN_BATCH):
            batch = pad_rows(places[start : start + PLAN_BATCH], (PLAN_BATCH, 2), 0)
            best += _likeliest_words(
                decoder.model, state.hidden, state.encoded.bag, batch, candidates
            ).tolist()
        plans = (list(dict.fromkeys(words[token] for token in tokens))[:PLAN_WORDS] for tokens in best)
        return [[next(plans) for _ in self._sentence_starts(row)] for row in rows]


class Inputs:
    """Gives the sampler any run of sources, padded to the width that it and those before it need."""

    def __init__(self, sources: Sequence[Source], vocabulary: Vocabulary, max_width: int) -> None:
        self._rows, self._pad = [source.tokens(vocabulary) for source in sources], vocabulary.pad
        longest = itertools.accumulate(map(len, self._rows), max)
        self._widths = [min(round_up(length, WIDTH_MULTIPLE), max_width) for length in longest]
        self._phrases = round_up(max(len(source.phrases) for source in sources), PHRASES_MULTIPLE)

    def __call__(self, indices: range, size: int) -> Sources:
        rows, width = self._rows[indices.start : indices.stop], self._widths[indices[-1]]
        capacity = round_up(sum(map(len, rows)), max(size * WIDTH_MULTIPLE // 2, WIDTH_MULTIPLE))
        return Sources(pad_rows(rows, (size, width), self._pad), capacity, self._phrases)


@jax.jit
def _likeliest_words(
    model: Planet, hidden: Array, bag: Array | None, places: np.ndarray, candidates: Array
) -> Array:
    slots, positions = places.T
    logits = model.plan(hidden[slots, positions], None if bag is None else bag[slots])[0][
        :, : candidates.size
    ]
    return jax.lax.top_k(jnp.where(candidates, logits, -jnp.inf), 3 * PLAN_WORDS)[1]  # spare: cases merge
