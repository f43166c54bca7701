"""One pass of a network over many texts: MASK negatives, the two judges and perplexity."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers

from benchmarks.machine import Field, Peer, jax_name
from benchmarks.pair_workload import PairWorkload
from benchmarks.timing import CompileClock, Contestant, Result, fastest, race
from benchmarks.torch_batches import by_length, padded
from benchmarks.transsent_training import bert_inputs
from benchmarks.workload import Workload, ready_to_infer
from input_pipeline.packing import round_up
from nlg_jax.backbones import Bart, Bert, BertConfig, Gpt2, Gpt2Config, bert_choice, gpt2_choice
from nlg_jax.backbones.layers import VOCABULARY_MULTIPLE
from nlg_jax.evaluation import perplexity
from planet_jax.config import default_config
from planet_jax.examples import make_examples, prompt
from planet_jax.mask_filling import fill_gaps, make_cloze
from transsent_jax.marker_judge import make_pairs, predict_markers

PEER_BATCHES = {"texts": (4, 16), "pairs": (64, 256)}

Work = Callable[..., Sequence[Any]]  # gives one result for each input; a peer's takes its batch size


def time_masks(workload: Workload, count: int, field: Field) -> Result:
    vocabulary, config = workload.vocabulary, default_config()
    limits = config.model.max_source_tokens, config.model.max_target_tokens
    examples = make_examples(workload.records[:count], vocabulary, *limits, "MASK")
    clozes = [make_cloze(example, vocabulary, 0) for example in examples]

    def ours(dtype: str) -> Work:
        bart = ready_to_infer(lambda rngs: Bart(workload.shape, dtype=np.dtype(dtype), rngs=rngs))
        return lambda: fill_gaps(bart, clozes, vocabulary)

    def theirs(peer: Peer) -> Work:
        bart = peer.for_inference(transformers.BartModel(workload.torch_config(config)))
        words = torch.from_numpy(np.flatnonzero(vocabulary.is_content_word)).to(peer.device)
        table = bart.shared.weight[words]

        def fill(batch_size: int) -> list[list[int]]:
            fills = []
            for batch in by_length([cloze.text for cloze in clozes], batch_size):
                some = [clozes[at] for at in batch]
                masked = padded([cloze.masked(vocabulary) for cloze in some], vocabulary.pad).to(peer.device)
                texts = padded([[*prompt(vocabulary), *c.text] for c in some], vocabulary.pad).to(peer.device)
                hidden = bart(masked, masked != vocabulary.pad, texts, use_cache=False).last_hidden_state
                rows = [row for row, cloze in enumerate(some) for _ in cloze.gaps]
                places = [start + 1 for cloze in some for start, _ in cloze.gaps]
                best = words[F.linear(hidden[rows, places], table).argmax(dim=1)].cpu()
                fills += [each.tolist() for each in best.split([len(cloze.gaps) for cloze in some])]
            return fills

        return fill

    return _time(f"MASK negatives, {len(clozes):,}", "texts", ours, theirs, field)


def time_judge(workload: PairWorkload, count: int, field: Field) -> Result:
    positions = workload.config.model.positions
    pairs = make_pairs(workload.records[:count], workload.backbone, positions)

    def ours(dtype: str) -> Work:
        judge = ready_to_infer(functools.partial(workload.judge, dtype))
        return lambda: predict_markers(judge, pairs, positions)

    def theirs(peer: Peer) -> Work:
        judge = peer.for_inference(transformers.BertForSequenceClassification(workload.torch_bert_config()))

        def guesses(batch: Sequence[int]) -> list[int]:
            inputs = bert_inputs([pairs[at].ids for at in batch], workload, peer.device)
            return judge(**inputs).logits.argmax(dim=1).tolist()

        rows = [pair.ids for pair in pairs]
        return lambda batch_size: [guess for batch in by_length(rows, batch_size) for guess in guesses(batch)]

    return _time(f"Marker judge, {len(pairs):,}", "pairs", ours, theirs, field)


def time_coherence(workload: Workload, count: int, field: Field, tiny: bool) -> Result:
    """BART's tokenizer stands in for BERT's."""
    from planet_jax import coherence  # needs Grain, which a bare machine lacks

    shape = dataclasses.replace(
        bert_choice.TINY_CONFIG if tiny else BertConfig(), vocab_size=workload.shape.vocab_size
    )
    texts = workload.vocabulary.encode([row["target"] for row in workload.records[:count]])
    rows = [text[: coherence.MAX_TOKENS] for text in texts]

    def ours(dtype: str) -> Work:
        network = ready_to_infer(
            lambda rngs: coherence.Network(Bert(shape, dtype=np.dtype(dtype), rngs=rngs), 0, rngs)
        )
        return lambda: coherence.score_rows(network, rows).tolist()

    def theirs(peer: Peer) -> Work:
        config = transformers.BertConfig(
            **dataclasses.asdict(shape), num_labels=1, attn_implementation="sdpa"
        )
        judge = peer.for_inference(transformers.BertForSequenceClassification(config))

        def scores(batch: Sequence[int]) -> list[float]:
            ids = padded([rows[at] for at in batch], -1).to(peer.device)
            return judge(ids.clamp(min=0), ids >= 0).logits.sigmoid().ravel().tolist()

        return lambda batch_size: [score for batch in by_length(rows, batch_size) for score in scores(batch)]

    return _time(f"Coherence judge, {len(rows):,}", "texts", ours, theirs, field)


def time_perplexity(workload: Workload, count: int, field: Field, tiny: bool) -> Result:
    """BART's tokenizer stands in for GPT-2's, whose subwords it has."""
    texts, tokenizer = [row["target"] for row in workload.records[:count]], workload.backbone.tokenizer
    size = round_up(workload.shape.vocab_size, VOCABULARY_MULTIPLE)
    shape = dataclasses.replace(
        gpt2_choice.TINY_CONFIG if tiny else Gpt2Config(), vocab_size=size, bos_token_id=0
    )

    def ours(dtype: str) -> Work:
        network = ready_to_infer(lambda rngs: Gpt2(shape, dtype=np.dtype(dtype), rngs=rngs))
        # A new one each time, since it remembers its results.
        return lambda: [perplexity.LanguageModel(network, tokenizer).score(texts)] * len(texts)

    def theirs(peer: Peer) -> Work:
        config = transformers.GPT2Config(**dataclasses.asdict(shape), attn_implementation="sdpa")
        if config.activation_function == "gelu_new":
            config.activation_function = "gelu_pytorch_tanh"  # the same function, in one kernel
        network = peer.for_inference(transformers.GPT2Model(config))

        def score(batch_size: int) -> list[float]:
            rows = [[0, *text.ids] for text in tokenizer.encode_batch(texts, add_special_tokens=False)]
            total = 0.0
            for batch in by_length(rows, batch_size):
                ids = padded([rows[at] for at in batch], -1).to(peer.device)
                hidden, real = network(ids[:, :-1].clamp(min=0), use_cache=False)[0], ids[:, 1:] >= 0
                logits = F.linear(hidden[real], network.wte.weight)
                total += F.cross_entropy(logits, ids[:, 1:][real], reduction="sum").item()
            return [total] * len(texts)

        return score

    return _time(f"Perplexity, {len(texts):,}", "texts", ours, theirs, field)


def _time(
    work: str, unit: str, ours: Callable[[str], Work], theirs: Callable[[Peer], Work], field: Field
) -> Result:
    def counted(do: Work, *arguments: int) -> Contestant:
        return torch.inference_mode()(lambda _repeat: len(do(*arguments)))

    clock, contestants = CompileClock(), {jax_name(dtype): counted(ours(dtype)) for dtype in field.dtypes}
    with clock.running():
        for contestant in contestants.values():
            contestant(0)
    for peer in field.peers:
        do = theirs(peer)
        contestants[peer.name] = fastest({size: counted(do, size) for size in PEER_BATCHES[unit]})[1]
    return Result(f"{work} {unit}", f"{unit}/s", race(contestants, field.repeats, work), clock.seconds)
