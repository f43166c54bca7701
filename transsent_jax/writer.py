"""What every system that writes a head, a marker and a tail offers, whatever is inside it."""

import abc
import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from nlg_jax.decoding.sampler import Decoder, Finished, Sampling, sample
from nlg_jax.errors import UsageError, check_text
from nlg_jax.hashing import content_seed
from nlg_jax.inference import map_arrays
from nlg_jax.spreading import progress, spread
from transsent_jax.backbone import Backbone, Records
from transsent_jax.chains import ANY_MARKER, Chains, Job, Markers, Sentence, Written, marker_ids
from transsent_jax.config import DIALOGUE, FREE_TEXT
from transsent_jax.head_batches import draw_noise, encode_turns, turn_count
from transsent_jax.head_generator import HeadGenerator
from transsent_jax.marker_judge import MarkerJudge
from transsent_jax.vocabulary import END, START

log = logging.getLogger(__name__)

GENERATED = ("generated_head", "generated_marker")
MAX_HEAD_CHARACTERS = 2000
CHUNK_RECORDS = 2048  # their encodings are in memory together


class Writer(abc.ABC):
    open_encoder: Callable[[], MarkerJudge]  # for choosing markers

    def __init__(self, backbone: Backbone, config: ConfigDict) -> None:
        self.backbone, self.config = backbone, config

    @abc.abstractmethod
    def clauses(self, jobs: Sequence[Job], seed: int) -> list[Written]: ...

    @property
    def markers(self) -> tuple[str, ...]:
        return self.backbone.markers

    def generate(self, head: str, marker: Markers, seed: int | None = None) -> Sentence:
        """Each further marker adds a clause. The same arguments give the same sentence."""
        _check_head(head, "")
        return self.generate_all([{"head": head, "marker": marker}], seed)[0]

    def write(self, count: int = 1, marker: Markers | None = None, seed: int | None = None) -> list[Sentence]:
        """Free text. Without a `marker`, the markers take turns."""
        return self.generate_all([{} if marker is None else {"marker": marker}] * count, seed)

    def reply(self, context: Sequence[str], marker: Markers, seed: int | None = None) -> Sentence:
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

    def decode(
        self, decoder: Decoder, inputs: Any, seeds: Sequence[int], more_tokens: int = 0
    ) -> list[Finished]:
        """`inputs` is a pytree of arrays with a row for each seed."""
        size, sampling = self.config.decode.batch_size, Sampling.of(self.config.decode, (START,), END)
        sampling = dataclasses.replace(sampling, max_tokens=sampling.max_tokens + more_tokens)

        def write(decoder: Decoder, share: Sequence[int]) -> list[Finished]:
            def some(indices: range, rows: int) -> Any:
                return jax.tree.map(lambda x: x[np.resize(share[indices.start : indices.stop], rows)], inputs)

            batches = sample(decoder, some, [seeds[at] for at in share], sampling, size)
            return sorted(itertools.chain.from_iterable(finished for finished, _ in batches))

        return spread(write, decoder, list(range(len(seeds))), size)

    def text(self, tokens: Sequence[int]) -> str:
        return self.backbone.spelling.clause(self.backbone.vocabulary.decode(tokens))

    def latent_vectors(
        self,
        generator: HeadGenerator,
        contexts: Sequence[Sequence[str]],
        given: np.ndarray,
        seeds: Sequence[int],
    ) -> np.ndarray:
        turns = np.stack([encode_turns(each, self.backbone, turn_count(self.config)) for each in contexts])
        return map_arrays(_draw, generator, turns, given, draw_noise(seeds, generator.latent))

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
            marker_ids(record["marker"], self.backbone)
        elif not (writes_head and task == FREE_TEXT):
            raise UsageError(f"a marker is needed; this run knows {', '.join(self.markers)}")

    def _job(self, record: Mapping[str, Any], marker: int, number: int) -> Job:
        if not self._writes_head(record):
            return Job(record["head"], (), marker, 0)
        if self.config.task == DIALOGUE:
            return Job(None, [" ".join(turn.split()) for turn in record["context"]], marker, 0)
        return Job(None, (), marker, number)

    def _generate(self, records: Records, seed: int, first: int) -> list[Sentence]:
        jobs, further = [], []
        for number, record in enumerate(records, first):
            marker, *rest = marker_ids(
                record.get("marker", self.markers[number % len(self.markers)]), self.backbone
            )
            jobs.append(self._job(record, marker, number))
            further.append(rest)
        write = functools.partial(self.clauses, seed=seed)
        chains = Chains(write, lambda: self.open_encoder(), self.backbone, self.config.model.positions)
        sentences: list[Sentence] = []
        with progress("generate", len(jobs), "text", shown=len(jobs) > CHUNK_RECORDS) as bar:
            for start in range(0, len(jobs), CHUNK_RECORDS):
                sentences += chains.sentences(
                    jobs[(chunk := slice(start, start + CHUNK_RECORDS))], further[chunk]
                )
                bar.update(len(jobs[chunk]))
        return sentences

    def _rows(self, records: Records, inputs: Records, sentences: Sequence[Sentence]) -> list[dict[str, Any]]:
        rows = []
        for record, given, written in zip(records, inputs, sentences, strict=True):
            row = {key: value for key, value in record.items() if key not in GENERATED}
            asked = marker_ids(given["marker"], self.backbone) if "marker" in given else [0]
            if self._writes_head(given):
                row |= zip(GENERATED, (written.head, written.marker), strict=True)
            if len(asked) > 1 or ANY_MARKER in asked:
                row |= {
                    "generated_marker": written.marker,
                    "markers": written.markers,
                    "clauses": written.clauses,
                }
            rows.append(
                row
                | {"prediction": written.tail, "sentence": written.sentence, "truncated": written.truncated}
            )
        return rows


class TailWriter(Writer):
    """Completes a head, which is given or comes from the run's VAE or CVAE."""

    def __init__(self, backbone: Backbone, config: ConfigDict, head_generator: HeadGenerator | None) -> None:
        super().__init__(backbone, config)
        self.head_generator = head_generator
        self.tail_vocabulary: Any = backbone.vocabulary

    @abc.abstractmethod
    def for_tails(
        self, heads: Sequence[str], markers: Sequence[int], seeds: Sequence[int]
    ) -> tuple[Decoder, Any]:
        """The decoder that writes the tails, and its inputs."""

    def for_sampling(
        self, heads: Sequence[str], markers: Sequence[int], seeds: Sequence[int]
    ) -> tuple[Decoder, Any]:
        """As `for_tails`, with any guidance, which a loss must leave out."""
        return self.for_tails(heads, markers, seeds)

    def for_heads(self, contexts: Sequence[Sequence[str]], seeds: Sequence[int]) -> tuple[Decoder, Any]:
        assert self.head_generator is not None
        nothing = np.zeros((len(seeds), 0), np.float32)
        return self.head_generator.decoder, self.latent_vectors(self.head_generator, contexts, nothing, seeds)

    def clauses(self, jobs: Sequence[Job], seed: int) -> list[Written]:
        heads, markers = self._heads(jobs, seed), [job.marker for job in jobs]
        spelt = (self.backbone.spelling.clause(head).lower() for head in heads)
        seeds = [content_seed(seed, *both) for both in zip(spelt, markers, strict=True)]
        tails = self.decode(*self.for_sampling(heads, markers, seeds), seeds)
        return [
            (head, self.backbone.spelling.clause(self.tail_vocabulary.decode(row.tokens)), row.truncated)
            for head, row in zip(heads, tails, strict=True)
        ]

    def _heads(self, jobs: Sequence[Job], seed: int) -> list[str]:
        wanted = [job for job in jobs if job.head is None]
        seeds = [job.seed(seed) for job in wanted]
        rows = iter(
            self.decode(*self.for_heads([job.context for job in wanted], seeds), seeds) if wanted else []
        )
        return [self.text(next(rows).tokens) if job.head is None else job.head for job in jobs]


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


_draw = jax.jit(HeadGenerator.draw)
