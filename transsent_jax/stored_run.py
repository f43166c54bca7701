"""Opens the trained models in a run's folder."""

from collections.abc import Callable

from flax import nnx
from ml_collections import ConfigDict

from nlg_jax.backbones import Bert
from nlg_jax.backbones.layers import Model, for_inference
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.files import Path
from nlg_jax.stages import stage_folder
from nlg_jax.training.checkpoints import best_model
from transsent_jax.backbone import Backbone
from transsent_jax.config import HEADS, TRANSFER
from transsent_jax.head_generator import HeadGenerator
from transsent_jax.marker_judge import MarkerJudge


class StoredRun:
    def __init__(self, folder: Path, config: ConfigDict) -> None:
        self.folder, self.config = folder, config
        self.backbone = Backbone.stored(folder, config.model.pretrained)

    def judge(self, stage: str) -> MarkerJudge:
        backbone, dtype = self.backbone, compute_dtype(self.config.model.dtype)

        def build(rngs: nnx.Rngs) -> MarkerJudge:
            bert = Bert(backbone.config, dtype=dtype, rngs=rngs)
            return MarkerJudge(bert, len(backbone.markers), backbone.edges[1], rngs)

        return self.open(stage, build)

    def head_generator(self) -> HeadGenerator | None:
        size = self.backbone.vocabulary.size
        if self.config.task == TRANSFER:
            return None
        return self.open(HEADS, lambda rngs: HeadGenerator(size, self.config, rngs))

    def open(self, stage: str, build: Callable[[nnx.Rngs], Model]) -> Model:
        return for_inference(best_model(stage_folder(self.folder, stage), build))
