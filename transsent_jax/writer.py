"""Writes tails with a trained TransSent, and heads with its VAE or CVAE."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np
from ml_collections import ConfigDict

from nlg_jax.backbones import Bert
from nlg_jax.decoding.sampler import Finished, Sampling, sample
from nlg_jax.errors import UsageError, check_text
from nlg_jax.hashing import content_seed
from nlg_jax.inference import map_arrays
from nlg_jax.spreading import progress, spread
from transsent_jax import encodings
from transsent_jax.backbone import Backbone, Records
from transsent_jax.config import DIALOGUE, ENCODER, FREE_TEXT, TRANSFER
from transsent_jax.decoder import ClauseDecoder
from transsent_jax.head_batches import encode_turns, turn_count
from transsent_jax.head_generator import HeadGenerator
from transsent_jax.model import TransSent
from transsent_jax.stored_run import StoredRun
from transsent_jax.vocabulary import END, START

log = logging.getLogger(__name__)

GENERATED = ("generated_head", "generated_marker")
MAX_HEAD_CHARACTERS = 2000
CHUNK_RECORDS = 2048  # their encodings are in memory together


@dataclasses.dataclass(frozen=True)
class Sentence:
    head: str
    marker: str
    tail: str
    sentence: str
    truncated: bool  # whether decode.max_tokens cut the tail short


@dataclasses.dataclass(frozen=True)
class Writer:
    bert: Bert
    model: TransSent
    head_generator: HeadGenerator | None
    backbone: Backbone
    config: ConfigDict

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        heads = None if run.config.task == TRANSFER else run.head_generator()
        return cls(run.judge(ENCODER).bert, run.transsent(), heads, run.backbone, run.config)

    @property
    def markers(self) -> tuple[str, ...]:
        return self.backbone.markers

    def generate(self, head: str, marker: str, seed: int | None = None) -> Sentence:
        """The same arguments give the same sentence. The default seed is the run's."""
        _check_head(head, "")
        return self.generate_all([{"head": head, "marker": marker}], seed)[0]

    def write(self, count: int = 1, marker: str | None = None, seed: int | None = None) -> list[Sentence]:
        """Free text. Without a `marker`, the markers take turns."""
        return self.generate_all([{} if marker is None else {"marker": marker}] * count, seed)

    def reply(self, context: Sequence[str], marker: str, seed: int | None = None) -> Sentence:
        """A reply to the turns in `context`, oldest first."""
        return self.generate_all([{"context": context, "marker": marker}], seed)[0]

    def generate_all(self, records: Records, seed: int | None = None) -> list[Sentence]:
        """One sentence for each record, in batches."""
        for number, record in enumerate(records, 1):
            try:
                self._check(record)
            except UsageError as error:
                raise UsageError(f"input {number}: {error}") from None
        return self._generate(records, self.config.seed if seed is None else int(seed), 0)

    def predict(self, records: Records, decode: int = 0) -> list[dict[str, Any]]:
        """The lines of predictions.jsonl. Each further `decode` takes the next seed."""
        if written := sum(map(self._writes_head, records)):
            log.info("generate: the model writes the head itself for %d of %d inputs", written, len(records))
        return self._rows(records, records, self.generate_all(records, self.config.seed + decode))

    def predict_split(self, records: Records, decode: int, first: int) -> list[dict[str, Any]]:
        """For a part of a split, after `first` records. Free text sees nothing of them but their number."""
        inputs = [{}] * len(records) if self.config.task == FREE_TEXT else records
        return self._rows(records, inputs, self._generate(inputs, self.config.seed + decode, first))

    def tail_vectors(self, heads: Sequence[str], markers: Sequence[int]) -> np.ndarray:
        positions = self.config.model.positions
        rows = encodings.clause_rows(heads, self.backbone, positions, "heads")
        shape = (len(rows), positions, self.bert.config.hidden_size)
        joined = encodings.side_by_side(encodings.encode(self.bert, rows, positions), shape)
        return map_arrays(_transfer, self.model, joined, np.array(markers))

    def head_vectors(self, contexts: Sequence[Sequence[str]], seeds: Sequence[int]) -> np.ndarray:
        turns = np.stack([encode_turns(each, self.backbone, turn_count(self.config)) for each in contexts])
        latent = self.config.heads.latent
        noise = np.stack([np.random.default_rng(seed).standard_normal(latent, np.float32) for seed in seeds])
        return map_arrays(_draw, self.head_generator, turns, noise)

    def _writes_head(self, record: Mapping[str, Any]) -> bool:
        task = self.config.task
        return (task == DIALOGUE and "context" in record) or (task == FREE_TEXT and "head" not in record)

    def _check(self, record: Mapping[str, Any]) -> None:
        task, writes_head = self.config.task, self._writes_head(record)
        if not writes_head:
            _check_head(record.get("head"), " (or give a context)" if task == DIALOGUE else "")
        elif task == DIALOGUE:
            _check_context(record["context"])
        if "marker" in record:
            self.backbone.marker_id(record["marker"])
        elif not (writes_head and task == FREE_TEXT):
            raise UsageError(f"a marker is needed; this run knows {', '.join(self.markers)}")

    def _job(self, record: Mapping[str, Any], number: int) -> "_Job":
        marker = (
            self.backbone.marker_id(record["marker"]) if "marker" in record else number % len(self.markers)
        )
        if not self._writes_head(record):
            return _Job(record["head"], (), marker, 0)
        if self.config.task == DIALOGUE:
            return _Job(None, [" ".join(turn.split()) for turn in record["context"]], marker, 0)
        return _Job(None, (), marker, number)

    def _generate(self, records: Records, seed: int, first: int) -> list[Sentence]:
        jobs = [self._job(record, number) for number, record in enumerate(records, first)]
        sentences: list[Sentence] = []
        with progress("generate", len(jobs), "text", shown=len(jobs) > CHUNK_RECORDS) as bar:
            for start in range(0, len(jobs), CHUNK_RECORDS):
                chunk = jobs[start : start + CHUNK_RECORDS]
                sentences += self._complete(self._heads(chunk, seed), [job.marker for job in chunk], seed)
                bar.update(len(chunk))
        return sentences

    def _rows(self, records: Records, inputs: Records, sentences: Sequence[Sentence]) -> list[dict[str, Any]]:
        rows = []
        for record, given, written in zip(records, inputs, sentences, strict=True):
            row = {key: value for key, value in record.items() if key not in GENERATED}
            if self._writes_head(given):
                row |= zip(GENERATED, (written.head, written.marker), strict=True)
            rows.append(
                row
                | {"prediction": written.tail, "sentence": written.sentence, "truncated": written.truncated}
            )
        return rows

    def _heads(self, jobs: Sequence["_Job"], seed: int) -> list[str]:
        written: list[tuple[str, bool]] = []
        if self.head_generator is not None and (wanted := [job for job in jobs if job.head is None]):
            seeds = [content_seed(seed, job.context, job.marker, job.number) for job in wanted]
            vectors = self.head_vectors([job.context for job in wanted], seeds)
            written = self._decode(self.head_generator.decoder, vectors, seeds)
        heads = (text for text, _ in written)
        return [next(heads) if job.head is None else job.head for job in jobs]

    def _complete(self, heads: Sequence[str], markers: Sequence[int], seed: int) -> list[Sentence]:
        spelling = self.backbone.spelling
        seeds = [
            content_seed(seed, spelling.clause(head), marker)
            for head, marker in zip(heads, markers, strict=True)
        ]
        tails = self._decode(self.model.decoder, self.tail_vectors(heads, markers), seeds)
        return [
            Sentence(head, marker, tail, spelling.sentence(head, marker, tail), truncated)
            for head, marker, (tail, truncated) in zip(
                heads, (self.markers[at] for at in markers), tails, strict=True
            )
        ]

    def _decode(
        self, decoder: ClauseDecoder, vectors: np.ndarray, seeds: Sequence[int]
    ) -> list[tuple[str, bool]]:
        decode, backbone = self.config.decode, self.backbone

        def write(decoder: ClauseDecoder, share: Sequence[int]) -> list[Finished]:
            def inputs(indices: range, rows: int) -> np.ndarray:
                return np.pad(
                    vectors[share[indices.start : indices.stop]], ((0, rows - len(indices)), (0, 0))
                )

            sampling = Sampling.of(decode, (START,), END)
            batches = sample(decoder, inputs, [seeds[at] for at in share], sampling, decode.batch_size)
            return sorted(itertools.chain.from_iterable(finished for finished, _ in batches))

        rows = spread(write, decoder, list(range(len(seeds))), decode.batch_size)
        return [
            (backbone.spelling.clause(backbone.vocabulary.decode(row.tokens)), row.truncated) for row in rows
        ]


@dataclasses.dataclass(frozen=True)
class _Job:
    head: str | None  # None if it is to be written
    context: Sequence[str]
    marker: int
    number: int  # tells apart sentences that have no input of their own


def _check_head(head: Any, alternative: str) -> None:
    check_text(head, f"the head{alternative}")
    if len(head) > MAX_HEAD_CHARACTERS:
        raise UsageError(f"the head has {len(head):,} characters; a clause may have {MAX_HEAD_CHARACTERS:,}")
    if not any(map(str.isalnum, head)):
        raise UsageError(f"the head has no word: {head!r:.40}")


def _check_context(context: object) -> None:
    if not isinstance(context, list | tuple):
        raise UsageError(f"the context must be a list of turns, but it is {context!r:.60}")
    for turn in context:
        check_text(turn, "a turn")


_transfer = jax.jit(TransSent.transfer)
_draw = jax.jit(HeadGenerator.draw)
