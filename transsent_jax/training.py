"""The stages that a run's system can ask for: the marker judges, the head generator and its own."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from nlg_jax import run_folder, settings
from nlg_jax.files import to_path
from nlg_jax.stages import Stages, finished_key, stage_folder
from nlg_jax.training.trainable import Trainable
from transsent_jax.backbone import Records, clauses_of
from transsent_jax.batches import Clause, Triple
from transsent_jax.config import ENCODER, ENCODINGS, HEADS, JUDGE, TRANSFER
from transsent_jax.encodings import EncodingStore, clause_rows
from transsent_jax.head_batches import make_heads, turn_count
from transsent_jax.stored_run import StoredRun
from transsent_jax.trainables import SPLITS, HeadTrainable, JudgeTrainable


class Training:
    def __init__(self, config: ConfigDict, splits: Mapping[str, Records], stages: Stages) -> None:
        self.config, self.stages, self.run = config, stages, StoredRun(stages.run, config)
        self.splits, self.backbone = {name: list(splits[name]) for name in SPLITS}, self.run.backbone
        self.keys: dict[str, str] = {}  # of the stages so far

    def fit(self, name: str, own: ConfigDict, inputs: object, trainable: Callable[[], Trainable]) -> None:
        self.keys[name] = self.stages.fit(name, own, inputs, trainable)

    def fit_judge(self, name: str) -> None:
        own, model = self.stage_config(name), self.config.model.to_dict()
        own.seed = (
            own.seed + (name == JUDGE)
        ) % 2**31  # apart from the encoder: another order and classifier
        inputs = [self.backbone.markers, {key: value for key, value in model.items() if key != "width"}]
        self.fit(name, own, inputs, lambda: JudgeTrainable(own, self.splits, self.backbone))

    def fit_heads(self) -> None:
        """For a task in which heads are written."""
        if self.config.task != TRANSFER:
            own, size = self.stage_config(HEADS), self.backbone.vocabulary.size
            heads = functools.partial(make_heads, backbone=self.backbone, config=own)
            self.fit(HEADS, own, self.text_inputs(), lambda: HeadTrainable(own, self.examples(heads), size))

    def text_inputs(self) -> list[Any]:
        """What shapes the weights of a model that reads and writes the decoder's vocabulary."""
        config = self.config
        return [
            turn_count(config),
            config.model.to_dict(),
            config.heads.to_dict(),
            self.backbone.vocabulary.pieces,
            self.backbone.markers,
        ]

    def examples(self, make: Callable[[Records], list[Any]]) -> dict[str, list[Any]]:
        return {name: make(records) for name, records in self.splits.items()}

    def triples(self) -> dict[str, list[Triple]]:
        """With each clause's encoding by the frozen encoder."""
        backbone, positions = self.backbone, self.config.model.positions
        rows = {
            name: clause_rows(clauses_of(self.splits[name]), backbone, positions, name) for name in SPLITS
        }
        store = EncodingStore(rows["train"] + rows["validation"], stage_folder(self.run.folder, ENCODINGS))
        self.stages.do(
            ENCODINGS, self.keys[ENCODER], lambda _: store.fill(self.run.judge(ENCODER).bert, positions)
        )
        encodings, triples = store.open(), {}
        for name, records in self.splits.items():
            labels = backbone.labels(clauses_of(records), positions)
            clauses = [Clause(encodings[row], each) for row, each in zip(rows[name], labels, strict=True)]
            markers = [backbone.marker_id(record["marker"]) for record in records]
            triples[name] = list(map(Triple, clauses[::2], markers, clauses[1::2]))
        return triples

    def stage_config(self, name: str) -> ConfigDict:
        config, own = self.config, settings.for_stage(self.config, name)
        if config.train.start_from:
            earlier = to_path(config.train.start_from)
            fits = name != HEADS or run_folder.read_config(earlier).task == config.task
            if fits and finished_key(earlier, name):
                own.train.start_from = str(stage_folder(earlier, name))
        return own
