"""The coherence judge (Appendix A.3): BERT, trained to score a text above its own sentences shuffled."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from input_pipeline.batches import Batches
from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from nlg_jax import files, hosts, settings
from nlg_jax.backbones import Bert, BertConfig, bert_choice, pretrained
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear, for_inference
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.backbones.packing import Packing
from nlg_jax.evaluation.tallies import Tally
from nlg_jax.inference import map_rows
from nlg_jax.stages import Stages, finished_key, stage_folder, training_inputs
from nlg_jax.training import loop
from nlg_jax.training.checkpoints import best_model
from nlg_jax.training.trainable import Measure, Term, Terms, Trainable
from planet_jax.config import COHERENCE
from planet_jax.examples import Sentences, Tokens, fit_sentences
from planet_jax.negatives import shuffled
from planet_jax.texts import Records, split_sentences

log = logging.getLogger(__name__)

MARGIN = 0.8
MAX_TOKENS = 256
ACCURACY = "accuracy.json"

Contest = tuple[Tokens, Tokens]  # a text, and the same shuffled


class Network(nnx.Module):
    def __init__(self, bert: Bert, separator: int, rngs: nnx.Rngs) -> None:
        self.bert, self.separator = bert, separator
        self.output = Linear(bert.config.hidden_size, 1, rngs=rngs)

    def __call__(self, ids: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        """Between 0 and 1, for rows of [CLS] sentence [SEP] sentence [SEP]. The segments alternate."""
        segments = jnp.cumsum(jnp.pad(ids[:, :-1] == self.separator, ((0, 0), (1, 0))), axis=1) % 2
        return nnx.sigmoid(self.output(dropout(self.bert.pool(ids, segments, packing, dropout))))[:, 0]


class Reader:
    """Texts as the judge's rows. Being its own layout, it also turns them into batches."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = pretrained.for_plain_text(tokenizer)
        self.first, self.separator = tokenizer.encode("").ids

    def sentences(self, text: str) -> Sentences:
        pieces = (
            self._tokenizer.encode(each, add_special_tokens=False).ids for each in split_sentences(text)
        )
        return fit_sentences(list(pieces) or [[]], MAX_TOKENS)

    def references(self, records: Records) -> list[Sentences]:
        """Those that have another order."""
        texts = (self.sentences(record["target"]) for record in records)
        return [text for text in texts if text.count(text[0]) < len(text)]

    def row(self, sentences: Sentences) -> Tokens:
        return [self.first, *itertools.chain.from_iterable([*each, self.separator] for each in sentences)]

    def contest(self, sentences: Sentences, rng: np.random.Generator) -> Contest:
        return self.row(sentences), self.row(shuffled(sentences, rng))

    def load(self, row: Contest) -> int:
        return len(row[0])

    def needs(self, rows: Sequence[Contest]) -> Sizes:
        return 2 * sum(map(self.load, rows)), max(map(self.load, rows))

    def limits(self, examples: int) -> Sizes:
        return 2 * examples * MAX_TOKENS, MAX_TOKENS

    def collate(self, rows: Sequence[Contest], examples: int, sizes: Sizes) -> "Batch":
        return Batch(pad_rows(list(itertools.chain(*rows)), (2 * examples, sizes[1]), -1), sizes[0])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    ids: Any  # a text, its shuffle, the next text; -1 in padding
    capacity: int = dataclasses.field(metadata={"static": True})


class CoherenceTrainable(Batches, Trainable):
    def __init__(
        self, config: ConfigDict, shape: BertConfig, reader: Reader, texts: Mapping[str, list]
    ) -> None:
        self._config, self._shape, self._reader = config, shape, reader
        super().__init__(reader, texts["train"], texts["validation"], config.seed, reader.contest)

    def build(self) -> Network:
        config = self._config
        bert = bert_choice.build(
            config.coherence.pretrained, self._shape, compute_dtype(config.model.dtype), 0
        )
        return Network(bert, self._reader.separator, nnx.Rngs(1))

    def is_new(self, parameter: str) -> bool:
        return not parameter.startswith("bert.")

    def loss(self, model: Network, batch: Batch, key: Array | None) -> Terms:
        scores = model(
            batch.ids, Packing.of(batch.ids >= 0, batch.capacity), Dropout(self._config.model.dropout, key)
        )
        lead, real = scores[0::2] - scores[1::2], batch.ids[0::2, 0] >= 0
        return {
            "hinge": Term(nnx.relu(MARGIN - lead).sum(where=real), real.sum()),
            "accuracy": Measure(100.0 * jnp.sum(lead > 0, where=real), real.sum()),
        }

    def validation_loss(self, validation: Mapping[str, float]) -> float:
        return 100 - validation["validation_accuracy"]


class Judge(NamedTuple):
    network: Network
    reader: Reader
    accuracy: Mapping[str, float]  # by split

    def score(self, texts: Sequence[str], split: str) -> dict[str, float]:
        """With the judge's own accuracy on that split's references. An empty text scores 0."""
        scores = score_rows(self.network, [self.reader.row(self.reader.sentences(text)) for text in texts])
        coherence = Tally.mean((scores * [bool(text.strip()) for text in texts]).tolist())
        return {"coherence": coherence, "coherence_judge_accuracy": self.accuracy[split]}

    def accuracy_on(self, texts: Sequence[Sentences]) -> float:
        rng = np.random.default_rng(0)
        scores = score_rows(self.network, [row for text in texts for row in self.reader.contest(text, rng)])
        return 100 * float(np.mean(scores[0::2] > scores[1::2]))


def score_rows(network: Network, rows: Sequence[Tokens]) -> np.ndarray:
    return np.array(map_rows(_scores, network, rows, MAX_TOKENS))


def is_available(config: ConfigDict) -> bool:
    name = config.coherence.pretrained
    return pretrained.is_available(BertConfig, name, settings.BERT, "Coherence", "coherence.pretrained")


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages) -> None:
    if not all(hosts.on_each(lambda: is_available(config))):
        return
    own = settings.for_stage(config, COHERENCE)
    own.seed = 0  # so that one judge serves all the seeds of a comparison
    shape, tokenizer = bert_choice.fetch(
        config.coherence.pretrained, (row["target"] for row in splits["train"])
    )
    reader = Reader(tokenizer)
    texts = {name: reader.references(records) for name, records in splits.items()}
    if empty := [name for name, each in texts.items() if not each]:
        log.warning("Coherence will be left out of the scores: no %s text has two sentences", empty[0])
        return

    def work(folder: files.Path) -> None:
        loop.train(CoherenceTrainable(own, shape, reader, texts), own, folder)
        judge = Judge(_network(folder, shape, reader, config), reader, {})
        accuracy = {name: judge.accuracy_on(each) for name, each in texts.items() if name != "train"}
        hosts.on_leader(lambda: pretrained.store(folder, shape, tokenizer))
        hosts.on_leader(lambda: files.write_json(folder / ACCURACY, accuracy))

    inputs = [
        training_inputs(own, COHERENCE),
        config.coherence.pretrained,
        config.model.dropout,
        config.model.dtype,
    ]
    stages.do(COHERENCE, inputs, work)


def load(run: files.Path, config: ConfigDict) -> Judge | None:
    if finished_key(run, COHERENCE) is None:
        return None
    folder = stage_folder(run, COHERENCE)
    shape, tokenizer = pretrained.read_stored(folder, BertConfig)
    reader = Reader(tokenizer)
    return Judge(_network(folder, shape, reader, config), reader, files.read_json(folder / ACCURACY))


def _network(folder: files.Path, shape: BertConfig, reader: Reader, config: ConfigDict) -> Network:
    dtype = compute_dtype(config.model.dtype)
    return for_inference(
        best_model(folder, lambda rngs: Network(Bert(shape, dtype=dtype, rngs=rngs), reader.separator, rngs))
    )


@functools.partial(jax.jit, static_argnames="capacity")
def _scores(network: Network, ids: Array, mask: Array, capacity: int) -> Array:
    return network(ids, Packing.of(mask, capacity))
