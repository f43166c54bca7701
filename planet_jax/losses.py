"""L = L_GEN + α L_BOW + β L_CL (section 3.6), for one shard of a batch."""

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.dropout import Dropout
from nlg_jax.backbones.packing import Packing
from nlg_jax.training.cross_entropy import summed_cross_entropy
from nlg_jax.training.trainable import Term, Terms
from planet_jax.batches import Batch
from planet_jax.model import Planet


def planet_loss(model: Planet, batch: Batch, key: Array | None, config: ConfigDict) -> Terms:
    bart, sizes, settings = model.bart, batch.sizes, config.loss
    dropout = Dropout(config.model.dropout, key)
    examples, versions, _ = batch.texts.shape
    texts = batch.texts.reshape(examples * versions, -1)
    inputs, labels = texts[:, :-1], texts[:, 1:]

    # A target and its negatives go through the decoder together, over one encoding of the source.
    packing = bart.packing(labels, sizes.decoder_tokens)
    encoded = model.encode(batch.source, sizes.source_tokens, sizes.phrases, dropout)
    hidden = bart.decode(inputs, packing, encoded.source, dropout)
    selected = model.select(hidden, packing, encoded)

    # Only targets reach the vocabulary (Eq 4).
    in_target = packing.pack(packing.mask & (jnp.arange(len(texts)) % versions == 0)[:, None])
    target = Packing.of(in_target, sizes.target_tokens)
    weights = target.pack(in_target)
    total = summed_cross_entropy(
        bart.tokens, target.pack(selected), target.pack(packing.pack(labels)), weights
    )
    terms: Terms = {"generation": Term(total, weights.sum())}

    if model.planner is not None:
        sentences = Packing.of(in_target & (packing.pack(inputs) == model.sn), sizes.sentences)
        logits, opener = model.plan(sentences.pack(hidden), encoded.bag)
        total, count = _bag_of_words(logits, batch.texts[:, 0], batch.in_bag, opener, settings.bow_reduction)
        terms["bow"] = Term(total, count, settings.bow_weight)

    if model.scorer is not None:
        scores = model.scorer(selected, packing).reshape(examples, versions)
        present = packing.mask[:, 0].reshape(examples, versions)
        hinges = jax.nn.relu(settings.margin + scores[:, 1:] - scores[:, :1])  # Eq 7
        total = jnp.sum(hinges, where=present[:, 1:])
        terms["contrastive"] = Term(total, present[:, 0].sum(), settings.contrastive_weight)
    return terms


def _bag_of_words(
    logits: Array, targets: Array, in_bag: Array, opener: int, reduction: str
) -> tuple[Array, Array]:
    """Eq 6, from logits [sentences, vocabulary]: the total, and the number of sentences that have a bag."""
    tokens, in_bag = targets.ravel(), in_bag.ravel()
    sentence = jnp.cumsum(tokens == opener) - 1
    surprise = jnp.where(in_bag, jax.nn.logsumexp(logits, axis=1)[sentence] - logits[sentence, tokens], 0)
    totals = jax.ops.segment_sum(surprise, sentence, len(logits))
    bag_sizes = jax.ops.segment_sum(in_bag.astype(jnp.int32), sentence, len(logits))
    if reduction == "mean":
        totals /= jnp.maximum(bag_sizes, 1)
    return totals.sum(), jnp.count_nonzero(bag_sizes)
