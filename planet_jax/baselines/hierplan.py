"""HIERPLAN (Hua et al., 2019): an LSTM picks each sentence's keyphrases, and a second LSTM writes or copies.

It starts from scratch, with BART's subwords and nothing else of BART's.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.batches import Batches
from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from nlg_jax import settings
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import MASKED, Linear, TokenTable, for_inference
from nlg_jax.backbones.lstm import BiLstm, Lstm, LstmState
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.backbones.packing import Packing
from nlg_jax.decoding.sampler import Finished
from nlg_jax.files import Path
from nlg_jax.stages import MAIN, Stages
from nlg_jax.training.checkpoints import best_model
from nlg_jax.training.cross_entropy import summed_cross_entropy, token_cross_entropy
from nlg_jax.training.trainable import Term, Terms, Trainable
from planet_jax.backbone import Backbone
from planet_jax.decoder import SentenceLogits, Sources
from planet_jax.examples import Source, Tokens, make_examples, target_tokens
from planet_jax.outlines import outline
from planet_jax.texts import Records
from planet_jax.vocabulary import Vocabulary
from planet_jax.writer import Plans, SamplingWriter

MAX_SENTENCES = 32  # in a plan that the model makes itself
TINY_PROBABILITY = 1e-12


class Reading(NamedTuple):
    ids: Array  # [rows, length]
    states: Array  # [rows, length, width]
    members: Array  # [rows, 1 + phrases, length]: the tokens of the statement, and of each phrase


class Plan(NamedTuple):
    chosen: Array  # [rows, sentences, phrases]
    is_last: Array  # [rows, sentences]


class HierPlan(nnx.Module):
    def __init__(self, vocabulary: Vocabulary, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width, dtype = config.hierplan.width, compute_dtype(config.model.dtype)
        self.bos, self.eos, self.pad, self.sn = vocabulary.bos, vocabulary.eos, vocabulary.pad, vocabulary.sn
        self.tokens = TokenTable(vocabulary.size, width, dtype=dtype, rngs=rngs)
        self.reader = BiLstm(width, width, dtype=dtype, rngs=rngs)
        self.planner = Lstm(3 * width + 1, width, dtype=dtype, rngs=rngs)
        self.chooser = Linear(
            width, width + 3, dtype=dtype, rngs=rngs
        )  # a query, its bias, the weight of earlier use, "last"
        self.guide = Linear(2 * width + 1, 4 * width, use_bias=False, dtype=dtype, rngs=rngs)
        self.realiser = Lstm(width, width, dtype=dtype, rngs=rngs)
        self.pointer = Linear(
            width, width + 1, dtype=dtype, rngs=rngs
        )  # a query, and the weight of being chosen
        self.combine = Linear(
            2 * width, width + 1, dtype=dtype, rngs=rngs
        )  # the output vector, and "write, not copy"

    def embed(self, ids: Array) -> Array:
        return self.tokens.embed(ids) * self.realiser.width**0.5

    def read(self, ids: Array, phrases: int, dropout: Dropout = NO_DROPOUT) -> Reading:
        """Each phrase is read by itself, so that their order says nothing."""
        is_word = (ids != self.bos) & (ids != self.eos) & (ids != self.pad)
        states, part = (
            self.reader(dropout(self.embed(ids)), ~is_word),
            jnp.cumsum(ids == self.bos, axis=1) - 1,
        )
        return Reading(
            ids, dropout(states), (part[:, None] == jnp.arange(1 + phrases)[:, None]) & is_word[:, None]
        )

    def plan(self, reading: Reading, given: Plan | None = None) -> tuple[Plan, Plan, Array]:
        """The plan, its logits, and each sentence's share of the realiser's gates."""
        sizes = reading.members.sum(axis=2, keepdims=True)
        parts = reading.members.astype(jnp.float32) @ reading.states / jnp.maximum(sizes, 1)
        statement, phrases, real = parts[:, 0], parts[:, 1:], sizes[:, 1:, 0] > 0
        width = statement.shape[1]

        def summary(chosen: Array) -> Array:
            return (
                phrases.sum(axis=1, where=chosen[..., None])
                / jnp.maximum(chosen.sum(1, keepdims=True), 1) ** 0.5
            )

        def step(carried: tuple[LstmState, Array, Array], now: Plan | None) -> tuple[tuple, tuple]:
            state, before, used = carried
            left = real & ~used
            inputs = [statement, summary(before), summary(left), jnp.log1p(left.sum(axis=1, keepdims=True))]
            state = self.planner.step(state, self.planner.drive(jnp.concatenate(inputs, axis=1)))
            query, bias, reuse, last = jnp.split(
                self.chooser(state.hidden).astype(jnp.float32), [width, width + 1, width + 2], axis=1
            )
            fit = jnp.einsum("rw,rpw->rp", query, phrases) + bias + reuse * used
            logits = Plan(jnp.where(real, fit, MASKED), last[:, 0])
            now = _decide(logits) if now is None else now
            guidance = self.guide(
                jnp.concatenate([state.hidden, summary(now.chosen), now.is_last[:, None]], axis=1)
            )
            return (state, now.chosen, used | now.chosen), (now, logits, guidance)

        nothing, steps = jnp.zeros_like(real), MAX_SENTENCES if given is None else None
        start = self.planner.start(len(real)), nothing, nothing
        return _swap(jax.lax.scan(step, start, _swap(given), steps)[1])

    def realise(self, hidden: Array, reading: Reading, chosen: Array) -> tuple[Array, Array, Array]:
        """For [rows, steps, ...]: the output vector, the share of writing, and each source token's share."""
        query, favour = jnp.split(self.pointer(hidden).astype(jnp.float32), [hidden.shape[2]], axis=2)
        is_chosen = chosen.astype(jnp.float32) @ reading.members[:, 1:].astype(jnp.float32)
        scores = jnp.einsum("rtw,rlw->rtl", query, reading.states) + (1 + favour) * is_chosen
        attention = jax.nn.softmax(jnp.where(reading.members.any(axis=1)[:, None], scores, MASKED))
        combined = self.combine(jnp.concatenate([hidden, attention @ reading.states], axis=2)).astype(
            jnp.float32
        )
        writes = nnx.sigmoid(combined[..., -1:])
        return combined[..., :-1], writes[..., 0], (1 - writes) * attention


def _decide(logits: Plan) -> Plan:
    """The likeliest phrases, as many as expected. Few reach the usual threshold of a half."""
    count = jnp.round(nnx.sigmoid(logits.chosen).sum(axis=1, keepdims=True))
    return Plan(jnp.argsort(jnp.argsort(-logits.chosen)) < count, logits.is_last > 0)


def _swap(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)


class Row(NamedTuple):
    source: Tokens
    target: Tokens
    outline: list[list[int]]
    phrases: int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    source: Any
    target: Any
    plan: Plan
    capacity: int = dataclasses.field(metadata={"static": True})


class Layout(NamedTuple):
    pad: int
    max_source: int
    max_target: int

    def load(self, row: Row) -> int:
        return len(row.target) - 1

    def needs(self, rows: Sequence[Row]) -> Sizes:
        each = [(self.load(row), len(row.source), len(row.outline), row.phrases) for row in rows]
        return sum(map(self.load, rows)), *np.max(each, axis=0).tolist()

    def limits(self, examples: int) -> Sizes:
        return examples * self.max_target, *(self.max_target, self.max_source) * 2

    def collate(self, rows: Sequence[Row], examples: int, sizes: Sizes) -> Batch:
        capacity, target, source, sentences, phrases = sizes
        chosen, is_last = (
            np.zeros((examples, sentences, phrases), bool),
            np.zeros((examples, sentences), bool),
        )
        for at, row in enumerate(rows):
            is_last[at, len(row.outline) - 1] = True
            for sentence, numbers in enumerate(row.outline):
                chosen[at, sentence, numbers] = True
        return Batch(
            pad_rows([row.source for row in rows], (examples, source), self.pad),
            pad_rows([row.target for row in rows], (examples, target + 1), self.pad),
            Plan(chosen, is_last),  # type: ignore[arg-type]
            capacity,
        )


class HierPlanTrainable(Batches, Trainable):
    patience = 2

    def __init__(self, config: ConfigDict, splits: Mapping[str, Records], vocabulary: Vocabulary) -> None:
        self._config, self._vocabulary = config, vocabulary
        limits = config.model.max_source_tokens, config.model.max_target_tokens

        def rows(name: str) -> list[Row]:
            return [
                Row(
                    e.source.tokens(vocabulary),
                    target_tokens(e.sentences, vocabulary),
                    outline(e, vocabulary),
                    len(e.source.phrases),
                )
                for e in make_examples(list(splits[name]), vocabulary, *limits, name)
            ]

        super().__init__(Layout(vocabulary.pad, *limits), rows("train"), rows("validation"), config.seed)

    def build(self) -> HierPlan:
        model = nnx.jit(lambda rngs: HierPlan(self._vocabulary, self._config, rngs))(
            nnx.Rngs(self._config.seed)
        )
        counts = np.bincount(
            np.concatenate([row.target for row in self.train]), minlength=model.tokens.bias.shape[0]
        )
        model.tokens.bias[...] = jnp.log((counts + 0.1) / counts.sum())
        return model

    def is_new(self, parameter: str) -> bool:
        return False

    def loss(self, model: HierPlan, batch: Batch, key: Array | None) -> Terms:
        dropout, inputs, labels = (
            Dropout(self._config.model.dropout, key),
            batch.target[:, :-1],
            batch.target[:, 1:],
        )
        reading = model.read(batch.source, batch.plan.chosen.shape[2], dropout)
        plan, logits, guidance = model.plan(reading, batch.plan)
        place = jnp.arange(len(inputs))[:, None], jnp.maximum(jnp.cumsum(inputs == model.sn, axis=1) - 1, 0)
        drives = model.realiser.drive(dropout(model.embed(inputs))) + guidance[place]
        hidden = _swap(model.realiser(_swap(drives), jnp.zeros(inputs.shape[::-1], bool)))
        vectors, writes, copies = model.realise(dropout(hidden), reading, plan.chosen[place])

        packing = Packing.of(labels != model.pad, batch.capacity)
        copied = copies.sum(axis=2, where=reading.ids[:, None] == labels[..., None])
        vectors, writes, copied, labels, real = map(
            packing.pack, (dropout(vectors), writes, copied, labels, packing.mask)
        )
        written = writes * jnp.exp(
            -token_cross_entropy(*jax.lax.stop_gradient((model.tokens, vectors)), labels)
        )
        either = written + copied + TINY_PROBABILITY
        # The vocabulary's gradient is its own cross-entropy's, weighted by its share of the mixture.
        own = summed_cross_entropy(
            model.tokens, vectors, labels, jax.lax.stop_gradient(real * written / either)
        )
        generation = -jnp.log(either).sum(where=real) + own - jax.lax.stop_gradient(own)

        is_sentence = jnp.cumsum(plan.is_last[:, ::-1], axis=1)[:, ::-1] > 0
        chosen, last = map(optax.sigmoid_binary_cross_entropy, logits, (x.astype(jnp.float32) for x in plan))
        planning = jnp.sum(chosen.sum(axis=2) + last, where=is_sentence)
        return {"generation": Term(generation, real.sum()), "plan": Term(planning, real.sum())}


class State(NamedTuple):
    reading: Reading
    chosen: Array
    guidance: Array
    lstm: LstmState
    sentences: Array  # [rows]: how many have begun
    rule: Array


class HierPlanDecoder(NamedTuple):
    model: HierPlan
    rule: SentenceLogits

    def start(self, inputs: Sources, length: int) -> State:
        reading, zeros = self.model.read(inputs.ids, inputs.phrases), jnp.zeros(len(inputs.ids), jnp.int32)
        plan, _, guidance = self.model.plan(reading)
        return State(
            reading,
            plan.chosen,
            guidance,
            self.model.realiser.start(len(zeros)),
            zeros,
            zeros.astype(jnp.int8),
        )

    def step(self, state: State, token: Array) -> tuple[Array, State]:
        model, row, sentences = self.model, jnp.arange(token.size), state.sentences + (token == self.model.sn)
        place = row, jnp.clip(sentences - 1, 0, MAX_SENTENCES - 1)
        lstm = model.realiser.step(
            state.lstm, model.realiser.drive(model.embed(token)) + state.guidance[place]
        )
        vector, writes, copies = model.realise(
            lstm.hidden[:, None], state.reading, state.chosen[place][:, None]
        )
        shares = (
            (writes * jax.nn.softmax(model.tokens.logits(vector[:, 0])))
            .at[row[:, None], state.reading.ids]
            .add(copies[:, 0])
        )
        rule = self.rule.next_state[state.rule, token]
        logits = self.rule.apply(jnp.log(shares + TINY_PROBABILITY), rule, model.sn)
        return logits, state._replace(lstm=lstm, sentences=sentences, rule=rule)


class HierPlanWriter(SamplingWriter):
    def __init__(self, model: HierPlan, vocabulary: Vocabulary, config: ConfigDict) -> None:
        rule = SentenceLogits.of(vocabulary, model.tokens.bias.shape[0])
        super().__init__(HierPlanDecoder(model, rule), vocabulary, config)

    def plans(
        self, decoder: Any, state: Any, rows: Sequence[Finished], sources: Sequence[Source]
    ) -> list[Plans]:
        chosen, decode = np.array(state.chosen), self._vocabulary.decode
        return [
            [[decode(source.phrases[at]) for at in np.flatnonzero(sentence)] for sentence in chosen[row.slot]]
            for row, source in zip(rows, sources, strict=True)
        ]


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages, backbone: Backbone) -> None:
    own, inputs = settings.for_stage(config, "hierplan"), [config.model.to_dict(), config.hierplan.to_dict()]
    stages.fit(MAIN, own, inputs, lambda: HierPlanTrainable(own, splits, backbone.vocabulary))


def load(config: ConfigDict, folder: Path, backbone: Backbone) -> HierPlanWriter:
    model = best_model(folder, lambda rngs: HierPlan(backbone.vocabulary, config, rngs))
    return HierPlanWriter(for_inference(model), backbone.vocabulary, config)
