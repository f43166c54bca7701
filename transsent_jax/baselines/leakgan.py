"""LeakGAN (Guo et al., 2018): a manager sets goals from the discriminator's features, and a worker writes.

Stopped gradients keep the three players' losses apart, so one step of the shared loop trains them all.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.lax import stop_gradient
from ml_collections import ConfigDict

from input_pipeline.batches import Batches
from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from nlg_jax import settings
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear, TokenTable
from nlg_jax.backbones.lstm import Lstm, LstmState
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.decoding.picking import pick
from nlg_jax.decoding.sampler import Decoder
from nlg_jax.errors import UsageError
from nlg_jax.stages import MAIN, stage_folder
from nlg_jax.training.cross_entropy import summed_cross_entropy
from nlg_jax.training.trainable import Measure, Term, Terms, Trainable
from transsent_jax.backbone import Backbone
from transsent_jax.baselines import sentences
from transsent_jax.chains import Job
from transsent_jax.config import ADVERSARIAL, PRETRAINING
from transsent_jax.decoder import ClauseDecoder, DecoderState, writable
from transsent_jax.head_batches import Head
from transsent_jax.stored_run import StoredRun
from transsent_jax.training import Training
from transsent_jax.vocabulary import END, START, UNKNOWN

WINDOWS = 4  # the discriminator's filters span from 1 to this many tokens
HORIZON = 4  # c: the steps that a goal lasts
GOAL_SIZE = 16  # k
RANK_SHARPNESS = 12.0  # δ
MIN_RANKED = 8
SAMPLED_TOP_K = 100


class Discriminator(nnx.Module):
    """A CNN with max pooling, so the features of each prefix follow from those of the one before."""

    def __init__(self, vocab_size: int, markers: int, width: int, rngs: nnx.Rngs) -> None:
        self.size = max(width // WINDOWS, 1)
        self.tokens = TokenTable(vocab_size, self.size, dtype=jnp.float32, rngs=rngs)
        self.filters = nnx.List(
            Linear((n + 1) * self.size + markers, self.size, rngs=rngs) for n in range(WINDOWS)
        )
        self.highway = Linear(WINDOWS * self.size, 2 * WINDOWS * self.size, rngs=rngs)
        self.output = Linear(WINDOWS * self.size, 1, rngs=rngs)

    def see(self, recent: Array, flags: Array) -> Array:
        """The filters' outputs for [rows, WINDOWS] tokens, the latest first."""
        x = self.tokens.embed(recent).reshape(len(recent), -1) * self.size**0.5
        spans = (jnp.concatenate([x[:, : (n + 1) * self.size], flags], axis=1) for n in range(WINDOWS))
        return nnx.relu(
            jnp.concatenate([each(span) for each, span in zip(self.filters, spans, strict=True)], axis=1)
        )

    def judge(self, features: Array, dropout: Dropout = NO_DROPOUT) -> Array:
        """The logit of being real."""
        gate, changed = jnp.split(self.highway(features), 2, axis=1)
        return self.output(dropout(features + nnx.sigmoid(gate) * (nnx.relu(changed) - features)))[:, 0]


class State(NamedTuple):
    flags: Array  # the marker
    recent: Array
    features: Array  # f_t
    manager: LstmState
    goals: Array  # [rows, HORIZON, features], the latest first
    worker: DecoderState


class Trace(NamedTuple):
    """[steps, rows, ...]: what stood before each token."""

    tokens: Array  # and UNKNOWN after the end
    features: Array
    goals: Array
    outputs: Array


class LeakGan(nnx.Module):
    def __init__(self, backbone: Backbone, config: ConfigDict, rngs: nnx.Rngs) -> None:
        size, markers, width = sentences.vocab_size(backbone), len(backbone.markers), config.heads.width
        dtype = compute_dtype(config.model.dtype)
        self.discriminator = Discriminator(size, markers, width, rngs)
        features = WINDOWS * self.discriminator.size
        self.manager, self.goal = (
            Lstm(features, width, dtype=dtype, rngs=rngs),
            Linear(width, features, dtype=dtype, rngs=rngs),
        )
        self.goal_embedding = Linear(features, GOAL_SIZE, use_bias=False, dtype=dtype, rngs=rngs)  # ψ
        self.worker = ClauseDecoder(size, markers, width, dtype=dtype, rngs=rngs)
        self.actions = Linear(width, GOAL_SIZE * width, use_bias=False, dtype=dtype, rngs=rngs)

    def start(self, inputs: Array, length: int) -> State:
        rows, features = len(inputs), WINDOWS * self.discriminator.size
        goals, recent = jnp.zeros((rows, HORIZON, features)), jnp.full((rows, WINDOWS), START)
        return State(
            inputs, recent, goals[:, 0], self.manager.start(rows), goals, self.worker.start(inputs, length)
        )

    def advance(self, state: State, token: Array) -> tuple[Array, State]:
        """The worker's output vector. Its action matrix O_t is the embedding times `actions`."""
        recent = jnp.concatenate([token[:, None], state.recent[:, :-1]], axis=1)
        seen = jnp.where((token == UNKNOWN)[:, None], 0, self.discriminator.see(recent, state.flags))
        features = jnp.maximum(state.features, seen)
        manager = self.manager.step(state.manager, self.manager.drive(stop_gradient(features)))  # the leak
        goals = jnp.concatenate([_unit(self.goal(manager.hidden))[:, None], state.goals[:, :-1]], axis=1)
        worker = self.worker.advance(state.worker, token)
        actions = self.actions(worker.lstm.hidden).reshape(len(token), GOAL_SIZE, -1)
        wish = self.goal_embedding(stop_gradient(goals.sum(axis=1)))
        output = worker.lstm.hidden + jnp.einsum("rk,rkw->rw", wish, actions)
        return output, State(state.flags, recent, features, manager, goals, worker)

    def step(self, state: State, token: Array) -> tuple[Array, State]:
        output, state = self.advance(state, token)
        return writable(self.worker.tokens.logits(output)), state

    def follow(self, flags: Array, tokens: Array) -> Trace:
        def step(carried: tuple[State, Array], token: Array) -> tuple[tuple[State, Array], Trace]:
            output, state = self.advance(*carried)
            return (state, token), Trace(token, state.features, state.goals[:, 0], output)

        return jax.lax.scan(step, (self.start(flags, 0), jnp.full_like(tokens[0], START)), tokens)[1]

    def sample(self, flags: Array, tokens: Array, kept: Array, key: Array) -> tuple[Array, Array]:
        """Keeps each row's first `kept` of `tokens` and samples the rest. Also gives the last features."""

        def step(carried: tuple[State, Array], now: tuple[Array, ...]) -> tuple[tuple[State, Array], Array]:
            (logits, state), (position, given, draws) = self.step(*carried), now
            token = jnp.where(position < kept, given, pick(logits, draws, SAMPLED_TOP_K, 1.0))
            token = jnp.where((carried[1] == END) | (carried[1] == UNKNOWN), UNKNOWN, token)
            return (state, token), token

        steps = jnp.arange(len(tokens)), tokens, jax.random.uniform(key, tokens.shape)
        (state, _), written = jax.lax.scan(
            step, (self.start(flags, 0), jnp.full_like(tokens[0], START)), steps
        )
        return written, state.features


def _unit(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.sum(x**2, axis=-1, keepdims=True) + 1e-8)


def _later(x: Array, steps: int) -> Array:
    return x[jnp.clip(jnp.arange(len(x)) + steps, 0, len(x) - 1)]


def goal_agreement(trace: Trace) -> Array:
    """The manager's aim: cos(f_{t+c} - f_t, g_t)."""
    return jnp.sum(
        _unit(stop_gradient(_later(trace.features, HORIZON) - trace.features)) * trace.goals, axis=-1
    )


def intrinsic_reward(trace: Trace) -> Array:
    """The worker's: how well the features after each token have followed the last c goals."""
    after = _later(trace.features, 1)
    cosines = [_unit(after - _later(trace.features, -i)) * _later(trace.goals, -i) for i in range(HORIZON)]
    return stop_gradient(jnp.stack(cosines).sum(axis=-1).mean(axis=0))


def rollout_values(model: LeakGan, flags: Array, tokens: Array, key: Array) -> Array:
    """Q for [steps, rows]: the verdict on one completion after each c tokens, rescaled by its rank."""
    (steps, rows), ends = tokens.shape, np.arange(HORIZON, len(tokens) + HORIZON, HORIZON)
    if rows < MIN_RANKED:
        raise UsageError(
            f"LeakGAN ranks each device's sentences, and needs {MIN_RANKED}: raise adversarial.batch_size"
        )
    copies = jnp.tile(flags, (len(ends), 1)), jnp.tile(tokens, len(ends))
    verdicts = model.discriminator.judge(model.sample(*copies, jnp.repeat(ends, rows), key)[1]).reshape(
        -1, rows
    )
    ranks = jnp.argsort(jnp.argsort(-verdicts)) + 0.5
    return nnx.sigmoid(RANK_SHARPNESS * (0.5 - ranks / rows)).repeat(HORIZON, axis=0)[:steps]


class Batch(NamedTuple):
    tokens: Any  # [steps, examples]
    flags: Any


class Layout(NamedTuple):
    length: int
    markers: int

    def load(self, row: Head) -> int:
        return len(row.labels)

    def needs(self, rows: Sequence[Head]) -> Sizes:
        return (max(map(self.load, rows)),)

    def limits(self, examples: int) -> Sizes:
        return (self.length,)

    def collate(self, rows: Sequence[Head], examples: int, sizes: Sizes) -> Batch:
        flags = pad_rows([row.given for row in rows], (examples, self.markers), 0, np.float32)
        return Batch(pad_rows([row.labels for row in rows], (examples, sizes[0]), UNKNOWN).T, flags)


class LeakGanTrainable(Batches, Trainable):
    def __init__(self, config: ConfigDict, training: Training, adversarial: bool) -> None:
        self._config, self._backbone, self._adversarial = config, training.backbone, adversarial
        examples = training.examples(
            lambda records: sentences.make_sentences(records, self._backbone, config)
        )
        layout = Layout(sentences.most_labels(config), len(self._backbone.markers))
        super().__init__(layout, examples["train"], examples["validation"], config.seed)

    def build(self) -> LeakGan:
        return nnx.jit(lambda rngs: LeakGan(self._backbone, self._config, rngs))(nnx.Rngs(self._config.seed))

    def is_new(self, parameter: str) -> bool:
        return False

    def validation_loss(self, validation: Mapping[str, float]) -> float:
        """A contest's losses rank nothing, so there the last checkpoint wins."""
        return 0.0 if self._adversarial else validation["validation_likelihood_loss"]

    def loss(self, model: LeakGan, batch: Batch, key: Array | None) -> Terms:
        dropout, is_example = Dropout(self._config.model.dropout, key), batch.flags.any(axis=1)
        sampling, rolling = jax.random.split(jax.random.key(0) if key is None else key)
        frozen, examples = stop_gradient(model), is_example.sum()
        sampled = frozen.sample(batch.flags, batch.tokens, jnp.zeros(()), sampling)[0]
        both = model.follow(jnp.tile(batch.flags, (2, 1)), jnp.concatenate([batch.tokens, sampled], axis=1))
        real, fake = (jax.tree.map(lambda x, at=at: jnp.split(x, 2, axis=1)[at], both) for at in range(2))

        def worker_term(trace: Trace, weights: Array) -> Term:
            outputs, weights = dropout(trace.outputs).reshape(trace.tokens.size, -1), weights * counts(trace)
            return Term(
                summed_cross_entropy(model.worker.tokens, outputs, trace.tokens.ravel(), weights.ravel()),
                examples,
            )

        def counts(trace: Trace) -> Array:
            return (trace.tokens != UNKNOWN) & is_example

        verdicts = model.discriminator.judge(both.features[-1], dropout).reshape(2, -1)
        mistakes = optax.sigmoid_binary_cross_entropy(verdicts, jnp.array([[1.0], [0.0]]))
        terms: Terms = {
            "discriminator": Term(mistakes.sum(where=is_example), 2 * examples),
            "likelihood": worker_term(real, jnp.ones(())),  # goes on in the contest, against mode collapse
            "manager": Term(-goal_agreement(real).sum(where=counts(real)), examples),
            "discriminator_accuracy": Measure(
                100.0 * jnp.sum(mistakes < jnp.log(2), where=is_example), 2 * examples
            ),
        }
        if self._adversarial:
            values = rollout_values(frozen, batch.flags, sampled, rolling)
            terms["adversarial_manager"] = Term(
                -(values * goal_agreement(fake)).sum(where=counts(fake)), examples
            )
            terms["adversarial_worker"] = worker_term(fake, values * intrinsic_reward(fake))
        return terms


class LeakGanWriter(sentences.SentenceWriter):
    def __init__(self, run: StoredRun) -> None:
        super().__init__(run.backbone, run.config)
        self.model = run.open(MAIN, lambda rngs: LeakGan(run.backbone, run.config, rngs))

    def for_sentences(
        self, jobs: Sequence[Job], flags: np.ndarray, seeds: Sequence[int]
    ) -> tuple[Decoder, np.ndarray]:
        return self.model, flags


def train(training: Training) -> None:
    first, contest = sentences.own_config(training.config), settings.for_stage(training.config, ADVERSARIAL)
    training.fit(PRETRAINING, first, training.text_inputs(), lambda: LeakGanTrainable(first, training, False))
    contest.train.start_from = str(stage_folder(training.run.folder, PRETRAINING))
    training.fit(
        MAIN,
        contest,
        ["leakgan", training.keys[PRETRAINING]],
        lambda: LeakGanTrainable(contest, training, True),
    )


load = LeakGanWriter
