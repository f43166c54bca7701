"""Writes texts with a trained PLANET, and returns each sentence with its plan."""

import abc
import dataclasses
import functools
import itertools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict
from tqdm import tqdm

from input_pipeline.packing import pad_rows, round_up
from nlg_jax import hosts
from nlg_jax.decoding.sampler import Finished, Sampling, sample
from nlg_jax.evaluation.phrases import phrases_in
from nlg_jax.hashing import content_seed
from nlg_jax.spreading import progress, spread
from planet_jax.candidates import Candidate, own_coherence
from planet_jax.config import is_guided
from planet_jax.decoder import PlanetDecoder, SentenceLogits, Sources
from planet_jax.demands import DemandRows, make_demands
from planet_jax.examples import Source, Tokens, make_sources, prompt
from planet_jax.guidance import Guide, GuidedDecoder
from planet_jax.model import Planet
from planet_jax.texts import STEERING, Record, Records, Sentence, Text, TextWriter
from planet_jax.vocabulary import Vocabulary

log = logging.getLogger(__name__)

PLAN_WORDS = 5
PLAN_BATCH = 32
# Shapes are rounded coarsely, so that new inputs seldom compile anything.
WIDTH_MULTIPLE, PHRASES_MULTIPLE = 64, 32


Plans = list[list[str]]  # one for each sentence


class _Job(NamedTuple):
    record: Record
    source: Source
    tokens: Tokens  # the source's
    demands: Any  # None unless the decoder is guided


class SamplingWriter(TextWriter):
    """Samples from a decoder that reads `Sources`, and writes [SN] before each sentence by its `rule`."""

    can_be_steered = True

    def __init__(self, decoder: Any, vocabulary: Vocabulary, config: ConfigDict) -> None:
        super().__init__(config)
        self._decoder, self._vocabulary = decoder, vocabulary
        sampling = Sampling.of(config.decode, (*prompt(vocabulary), vocabulary.sn), vocabulary.eos)
        self._sampling = dataclasses.replace(sampling, copies=config.decode.candidates)
        self._guide = Guide.of(vocabulary, decoder.rule.next_state, len(sampling.prompt), config.decode)

    @abc.abstractmethod
    def plans(
        self, decoder: Any, state: Any, rows: Sequence[Finished], sources: Sequence[Source]
    ) -> list[Plans]:
        """For rows that have just finished, and their sources."""

    def sources(self, records: Records) -> list[Source]:
        return make_sources(records, self._vocabulary, self._config.model.max_source_tokens, "generate")

    def coherence(self, decoder: Any, state: Any, slot: int, length: int) -> float:
        """The model's own opinion of a text that has just finished, if it can have one."""
        return 0.0

    def write(self, records: Records, seed: int) -> list[Text]:
        written = [max(each, key=Candidate.merit).text for each in self.candidates(records, seed)]
        if cut := sum(text.truncated for text in written):
            limit = self._sampling.max_tokens
            log.info("generate: %d of %d texts were cut at decode.max_tokens=%d", cut, len(written), limit)
        return written

    def candidates(self, records: Records, seed: int) -> list[list[Candidate]]:
        decode, decoder, demands = self._config.decode, self._decoder, []
        if is_guided(decode) or any(each[key] for each in records for key in STEERING):
            demands = [make_demands(each, decode.cover, self._vocabulary, self._sampling) for each in records]
            decoder = GuidedDecoder(decoder, self._guide)
        jobs = [
            _Job(record, source, source.tokens(self._vocabulary), demand)
            for record, source, demand in itertools.zip_longest(records, self.sources(records), demands)
        ]
        # Short sources first, since each step reads the keys of the longest one so far.
        order = sorted(range(len(jobs)), key=lambda at: len(jobs[at].tokens))
        with progress("generate", len(jobs) * decode.candidates, "text", shown=len(jobs) > 1) as bar:
            work = functools.partial(self._on_device, seed=seed, bar=bar)
            found = spread(
                work, decoder, [jobs[at] for at in order], -(-decode.batch_size // decode.candidates)
            )
        return [found[at] for at in np.argsort(order)]

    def _on_device(self, decoder: Any, jobs: Sequence[_Job], seed: int, bar: tqdm) -> list[list[Candidate]]:
        is_steered, copies, found = isinstance(decoder, GuidedDecoder), self._sampling.copies, {}
        sources = Inputs([job.source for job in jobs], self._vocabulary, self._config.model.max_source_tokens)
        demands = DemandRows([job.demands for job in jobs]) if is_steered else None

        def inputs(indices: range, size: int) -> Any:
            return (sources(indices, size), demands(indices, size)) if demands else sources(indices, size)

        seeds = [content_seed(seed, job.tokens) for job in jobs]
        for rows, state in sample(decoder, inputs, seeds, self._sampling, self._config.decode.batch_size):
            own, their_jobs = (
                (decoder.inner, state.own) if is_steered else (decoder, state),
                [jobs[row.number // copies] for row in rows],
            )
            plans = self.plans(*own, rows, [job.source for job in their_jobs])
            for row, job, each in zip(rows, their_jobs, plans, strict=True):
                text, phrases = self._text(row, each, job.record), job.record["keyphrases"]
                found[row.number] = Candidate(text)
                if copies > 1:
                    read = len(row.tokens) - row.truncated  # a last token that hit the limit was never fed
                    found[row.number] = Candidate(
                        text,
                        1 - len(text.lacks(job.record)) / max(len(phrases), 1),
                        state.mean_likelihood(row.slot, len(self._sampling.prompt), read),
                        self.coherence(*own, row.slot, read),
                    )
            bar.update(len(rows) * hosts.count())
        return [[found[at * copies + copy] for copy in range(copies)] for at in range(len(jobs))]

    def _sentence_starts(self, row: Finished) -> list[int]:
        return [position for position, token in enumerate(row.tokens) if token == self._vocabulary.sn]

    def _text(self, row: Finished, plans: Plans, record: Record) -> Text:
        phrases = record["keyphrases"]
        spans = itertools.pairwise([*self._sentence_starts(row), len(row.tokens)])
        sentences = [
            Sentence(text, plans[number] if number < len(plans) else [], phrases_in(text, phrases))
            for number, (start, stop) in enumerate(spans)
            if (text := self._vocabulary.decode(row.tokens[start + 1 : stop]))
        ]
        # An outline keeps its count of sentences, so the limit forces its full stops, and its end comes last.
        is_squeezed = bool(record.get("outline")) and len(row.tokens) + 1 == self._sampling.length
        return Text(" ".join(each.text for each in sentences), sentences, row.truncated or is_squeezed)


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

    def coherence(self, decoder: Any, state: Any, slot: int, length: int) -> float:
        has_head = decoder.model.scorer is not None
        return float(own_coherence(decoder.model, state, slot, length)) if has_head else 0.0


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
