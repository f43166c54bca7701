"""The stages of a run, in order: the encoder, its encodings, TransSent, the heads and the separate judge."""

import functools
from collections.abc import Callable, Mapping

from ml_collections import ConfigDict

from nlg_jax import run_folder, settings
from nlg_jax.files import to_path
from nlg_jax.stages import MAIN, Stages, stage_folder, training_inputs
from nlg_jax.training import loop
from nlg_jax.training.trainable import Trainable
from transsent_jax.backbone import Backbone, Records, clauses_of
from transsent_jax.batches import Clause, Triple
from transsent_jax.config import ENCODER, HEADS, JUDGE, TRANSFER
from transsent_jax.encodings import EncodingStore, clause_rows
from transsent_jax.head_batches import turn_count
from transsent_jax.stored_run import StoredRun
from transsent_jax.trainables import SPLITS, HeadTrainable, JudgeTrainable, TransSentTrainable

ENCODINGS = "encodings"


def train(config: ConfigDict, all_splits: Mapping[str, Records], stages: Stages) -> None:
    run, model = StoredRun(stages.run, config), config.model.to_dict()
    splits, backbone = {name: list(all_splits[name]) for name in SPLITS}, run.backbone
    bert_inputs = [backbone.markers, {key: value for key, value in model.items() if key != "width"}]

    def fit(name: str, inputs: object, trainable: Callable[[ConfigDict], Trainable]) -> str:
        own = config if name == MAIN else _stage_config(config, name)
        keyed = [training_inputs(own, name), inputs]
        return stages.do(name, keyed, lambda folder: loop.train(trainable(own), own, folder))

    @functools.cache
    def rows() -> dict[str, list[tuple[int, ...]]]:
        return {
            name: clause_rows(clauses_of(splits[name]), backbone, model["positions"], name) for name in SPLITS
        }

    def store() -> EncodingStore:
        return EncodingStore(rows()["train"] + rows()["validation"], stage_folder(run.folder, ENCODINGS))

    def triples() -> dict[str, list[Triple]]:
        stages.do(ENCODINGS, encoder, lambda _: store().fill(run.judge(ENCODER).bert, model["positions"]))
        encodings = store().open()
        return {
            name: _triples(
                splits[name], [encodings[row] for row in rows()[name]], backbone, model["positions"]
            )
            for name in SPLITS
        }

    encoder = fit(ENCODER, bert_inputs, lambda own: JudgeTrainable(own, splits, backbone))
    fit(
        MAIN,
        [encoder, model, config.loss.to_dict()],
        lambda own: TransSentTrainable(own, triples(), backbone),
    )
    if config.task != TRANSFER:
        inputs = [turn_count(config), model, config.heads.to_dict(), backbone.vocabulary.pieces]
        fit(HEADS, inputs, lambda own: HeadTrainable(own, splits, backbone))
    fit(JUDGE, bert_inputs, lambda own: JudgeTrainable(own, splits, backbone))


def _stage_config(config: ConfigDict, name: str) -> ConfigDict:
    own = settings.for_stage(config, name)
    own.seed = (config.seed + (name == JUDGE)) % 2**31  # apart from the encoder: another order and classifier
    if config.train.start_from:
        earlier = to_path(config.train.start_from)
        if name != HEADS or run_folder.read_config(earlier).task == config.task:
            own.train.start_from = str(stage_folder(earlier, name))
    return own


def _triples(records: Records, encodings: list, backbone: Backbone, positions: int) -> list[Triple]:
    clauses = list(map(Clause, encodings, backbone.labels(clauses_of(records), positions)))
    markers = [backbone.marker_id(record["marker"]) for record in records]
    return list(map(Triple, clauses[::2], markers, clauses[1::2]))
