"""TransSent's records for both sides, with the shape of its BERT."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np
import transformers
from flax import nnx
from ml_collections import ConfigDict

from benchmarks import synthetic
from benchmarks.torch_transsent import TorchTransSent
from input_pipeline.rows import Record
from input_pipeline.settings import PAPER_MARKERS
from nlg_jax import settings
from nlg_jax.backbones import Bert, BertConfig, bert_choice
from transsent_jax.backbone import Backbone, clauses_of
from transsent_jax.config import VARIANTS, default_config
from transsent_jax.marker_judge import MarkerJudge
from transsent_jax.model import TransSent

# As in Yelp-dm.
RECORDS, SUBWORDS, MEAN_CLAUSE_WORDS = 10_500, 5_800, 6.5


@dataclasses.dataclass(frozen=True)
class PairWorkload:
    description: str
    records: list[Record]
    backbone: Backbone
    config: ConfigDict

    @classmethod
    def make(cls, data: Path | None, tiny: bool) -> Self:
        config = default_config()
        settings.update(config, VARIANTS["tiny"] if tiny else {})
        if data is None:
            shape = bert_choice.TINY_CONFIG if tiny else BertConfig()
            records = _synthetic_records(*((100, 200) if tiny else (RECORDS, SUBWORDS)))
            tokenizer = bert_choice.frequent_word_tokenizer(clauses_of(records), shape.vocab_size)
            backbone = Backbone.blank(settings.TINY, shape, tokenizer, PAPER_MARKERS)
        else:
            from input_pipeline.records import read_records  # a bare machine lacks its libraries

            records = read_records(data / "train.jsonl", ("head", "marker", "tail"))
            backbone = Backbone.fetch(
                config.model.pretrained, sorted({r["marker"] for r in records}), records
            )
        model, origin = "A tiny BERT" if tiny else "BERT-base", data.resolve().name if data else "synthetic"
        description = f"{model} with random weights, on {len(records):,} {origin} pairs"
        return cls(description, records, backbone.with_words_of(records), config)

    def judge(self, dtype: str, rngs: nnx.Rngs) -> MarkerJudge:
        bert = Bert(self.backbone.config, dtype=np.dtype(dtype), rngs=rngs)
        return MarkerJudge(bert, len(self.backbone.markers), self.backbone.edges[1], rngs)

    def transsent(self, dtype: str, rngs: nnx.Rngs) -> TransSent:
        config = self.config.copy_and_resolve_references()
        config.model.dtype = dtype
        return TransSent(self.backbone, config, rngs)

    def torch_bert_config(self) -> transformers.BertConfig:
        return transformers.BertConfig(
            **dataclasses.asdict(self.backbone.config),
            num_labels=len(self.backbone.markers),
            hidden_dropout_prob=self.config.model.dropout,
            attention_probs_dropout_prob=0.0,
            attn_implementation="sdpa",
        )

    def torch_transsent(self) -> TorchTransSent:
        model, backbone = self.config.model, self.backbone
        joined = model.positions * backbone.config.hidden_size
        return TorchTransSent(
            joined, model.width, len(backbone.markers), backbone.vocabulary.size, model.dropout
        )


def _synthetic_records(count: int, subwords: int) -> list[Record]:
    rng, words = np.random.default_rng(0), synthetic.content_words(subwords + len(synthetic.FUNCTION_WORDS))

    def clause() -> str:
        length = min(1 + int(rng.gamma(3, (MEAN_CLAUSE_WORDS - 0.5) / 3)), 22)
        return " ".join(words[at] for at in rng.integers(len(words), size=length)) + "."

    return [{"head": clause(), "marker": PAPER_MARKERS[at % 5], "tail": clause()} for at in range(count)]
