"""A VAE (Bowman et al., 2016), or in dialogue a CVAE (Zhao et al., 2017), that writes the whole sentence.

It is the model that writes TransSent's heads, and is also told the marker.
"""

from collections.abc import Sequence

import numpy as np

from nlg_jax.decoding.sampler import Decoder
from nlg_jax.stages import MAIN
from transsent_jax.baselines import sentences
from transsent_jax.chains import Job
from transsent_jax.head_generator import HeadGenerator
from transsent_jax.stored_run import StoredRun
from transsent_jax.trainables import HeadTrainable
from transsent_jax.training import Training


class VaeWriter(sentences.SentenceWriter):
    def __init__(self, run: StoredRun) -> None:
        super().__init__(run.backbone, run.config)
        size = sentences.vocab_size(run.backbone)
        self.model = run.open(MAIN, lambda rngs: HeadGenerator(size, run.config, rngs, len(self.markers)))

    def for_sentences(
        self, jobs: Sequence[Job], flags: np.ndarray, seeds: Sequence[int]
    ) -> tuple[Decoder, np.ndarray]:
        return self.model.decoder, self.latent_vectors(
            self.model, [job.context for job in jobs], flags, seeds
        )


def train(training: Training) -> None:
    own, backbone = sentences.own_config(training.config), training.backbone

    def trainable() -> HeadTrainable:
        examples = training.examples(lambda records: sentences.make_sentences(records, backbone, own))
        return HeadTrainable(own, examples, sentences.vocab_size(backbone), sentences.most_labels(own))

    training.fit(MAIN, own, ["vae", training.text_inputs()], trainable)


load = VaeWriter
