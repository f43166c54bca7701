"""Writes texts with a trained PLANET, and returns each sentence with its plan."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.packing import pad_rows, round_up
from nlg_jax import hosts
from nlg_jax.decoding.sampler import Finished, Sampling, sample
from nlg_jax.errors import UsageError, check_text
from nlg_jax.evaluation.phrases import phrases_in
from nlg_jax.hashing import content_seed
from nlg_jax.spreading import progress, spread
from planet_jax.decoder import PlanetDecoder, SentenceLogits, Sources
from planet_jax.examples import Source, make_sources, prompt
from planet_jax.model import Planet, Planner
from planet_jax.vocabulary import Vocabulary

log = logging.getLogger(__name__)

PLAN_WORDS = 5
PLAN_BATCH = 32
# Shapes are rounded coarsely, so that new inputs seldom compile anything.
WIDTH_MULTIPLE, PHRASES_MULTIPLE, CAPACITIES = 64, 32, 4


@dataclasses.dataclass(frozen=True)
class Sentence:
    text: str
    plan: list[str]  # the likeliest words of its bag, predicted before it was written
    keyphrases: list[str]  # those that it holds


@dataclasses.dataclass(frozen=True)
class Text:
    text: str
    sentences: list[Sentence]
    truncated: bool  # whether decode.max_tokens cut it short


class Writer:
    def __init__(self, model: Planet, vocabulary: Vocabulary, config: ConfigDict) -> None:
        self._vocabulary, self._config = vocabulary, config
        self._decoder = PlanetDecoder(model, SentenceLogits.of(vocabulary, model.bart.tokens.bias.shape[0]))
        self._plan_candidates = vocabulary.is_content_word
        self._sampling = Sampling.of(config.decode, (*prompt(vocabulary), vocabulary.sn), vocabulary.eos)

    def generate(self, statement: str, keyphrases: Sequence[str] = (), seed: int | None = None) -> Text:
        """The same arguments give the same text. The default seed is the run's."""
        return self.generate_all([{"statement": statement, "keyphrases": keyphrases}], seed)[0]

    def generate_all(self, records: Sequence[Mapping[str, Any]], seed: int | None = None) -> list[Text]:
        """One text for each record of `statement` and `keyphrases`: what `generate` gives, but faster."""
        for number, record in enumerate(records, 1):
            _check_record(record, number)
        if not records:
            return []
        vocabulary, seed = self._vocabulary, self._config.seed if seed is None else int(seed)
        sources = make_sources(records, vocabulary, self._config.model.max_source_tokens, "generate")
        seeds = [content_seed(seed, source.tokens(vocabulary)) for source in sources]
        with progress("generate", len(records), "text", shown=len(records) > 1) as bar:

            def write(decoder: PlanetDecoder, share: Sequence[int]) -> list[Text]:
                positions = decoder.model.bart.config.max_position_embeddings
                inputs, texts = _Inputs([sources[at] for at in share], vocabulary, positions), {}
                for finished, state in sample(
                    decoder, inputs, [seeds[at] for at in share], self._sampling, size
                ):
                    plans = self._plans(decoder.model.planner, finished, state.hidden)
                    for row in finished:
                        texts[row.number] = self._text(
                            row, plans, records[share[row.number]].get("keyphrases", ())
                        )
                    bar.update(len(finished) * hosts.count())
                return [texts[number] for number in range(len(share))]

            size = self._config.decode.batch_size
            written = spread(write, self._decoder, range(len(records)), size)
        if cut := sum(text.truncated for text in written):
            limit = self._sampling.max_tokens
            log.info("generate: %d of %d texts were cut at decode.max_tokens=%d", cut, len(written), limit)
        return written

    def predict(self, records: Sequence[Mapping[str, Any]], decode: int = 0) -> list[dict[str, Any]]:
        """The lines of predictions.jsonl. Each further `decode` takes the next seed."""
        rows = []
        for record, text in zip(records, self.generate_all(records, self._config.seed + decode), strict=True):
            fields = dataclasses.asdict(text)
            rows.append({**record, "prediction": fields.pop("text"), **fields})
        return rows

    def predict_split(
        self, records: Sequence[Mapping[str, Any]], decode: int, first: int
    ) -> list[dict[str, Any]]:
        """A text does not depend on its record's place in the split."""
        return self.predict(records, decode)

    def _sentence_starts(self, row: Finished) -> list[int]:
        return [position for position, token in enumerate(row.tokens) if token == self._vocabulary.sn]

    def _plans(
        self, planner: Planner | None, finished: Sequence[Finished], hidden: Array
    ) -> dict[tuple[int, int], list[str]]:
        """The plan at each [SN], by slot and position."""
        if planner is None:
            return {}
        places = [(row.slot, position) for row in finished for position in self._sentence_starts(row)]
        best = []
        for start in range(0, len(places), PLAN_BATCH):
            batch = pad_rows(places[start : start + PLAN_BATCH], (PLAN_BATCH, 2), 0)
            best += _likeliest_words(planner, hidden, batch, self._plan_candidates).tolist()
        return {
            place: list(dict.fromkeys(self._vocabulary.words[token] for token in tokens))[:PLAN_WORDS]
            for place, tokens in zip(places, best, strict=False)
        }

    def _text(
        self, row: Finished, plans: Mapping[tuple[int, int], list[str]], phrases: Sequence[str]
    ) -> Text:
        sentences = [
            Sentence(text, plans.get((row.slot, start), []), phrases_in(text, phrases))
            for start, stop in itertools.pairwise([*self._sentence_starts(row), len(row.tokens)])
            if (text := self._vocabulary.decode(row.tokens[start + 1 : stop]))
        ]
        return Text(" ".join(sentence.text for sentence in sentences), sentences, row.truncated)


class _Inputs:
    """Gives the sampler any run of sources, all padded to one width."""

    def __init__(self, sources: Sequence[Source], vocabulary: Vocabulary, max_width: int) -> None:
        self._rows, self._pad = [source.tokens(vocabulary) for source in sources], vocabulary.pad
        self._width = min(round_up(max(map(len, self._rows)), WIDTH_MULTIPLE), max_width)
        self._phrases = round_up(max(len(source.phrases) for source in sources), PHRASES_MULTIPLE)

    def __call__(self, indices: range, size: int) -> Sources:
        rows = self._rows[indices.start : indices.stop]
        capacity = round_up(sum(map(len, rows)), max(size * self._width // CAPACITIES, WIDTH_MULTIPLE))
        return Sources(pad_rows(rows, (size, self._width), self._pad), capacity, self._phrases)


@jax.jit
def _likeliest_words(planner: Planner, hidden: Array, places: np.ndarray, candidates: Array) -> Array:
    logits = planner(hidden[places[:, 0], places[:, 1]])[:, : candidates.size]
    return jax.lax.top_k(jnp.where(candidates, logits, -jnp.inf), 3 * PLAN_WORDS)[1]  # spare: cases merge


def _check_record(record: Mapping[str, Any], number: int) -> None:
    statement, phrases = record.get("statement"), record.get("keyphrases", ())
    check_text(statement, f"input {number}: the statement")
    if not isinstance(phrases, list | tuple) or not all(isinstance(phrase, str) for phrase in phrases):
        raise UsageError(f"input {number}: keyphrases must be a list of texts, but they are {phrases!r}")
    for phrase in filter(str.strip, phrases):
        check_text(phrase, f"input {number}: a keyphrase")
