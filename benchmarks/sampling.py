"""Sampling from records to texts, each of the same number of tokens.

The peer is plain BART in transformers' `generate`. It skips content selection, the sentence rule and plans.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import transformers
from ml_collections import ConfigDict

from benchmarks.machine import Peer
from benchmarks.timing import JAX, CompileClock, Contestant, Result, race, rate
from benchmarks.torch_batches import padded
from benchmarks.workload import Workload, spread_over
from input_pipeline.rows import Record
from nlg_jax import settings
from planet_jax.config import RULES, default_config
from planet_jax.examples import Tokens, make_sources, prompt
from planet_jax.writer import Writer


def time_sampling(
    workload: Workload, batch_size: int, batches: int, tokens: int, repeats: int, peers: Sequence[Peer]
) -> Result:
    config = default_config()
    decode = {"decode.batch_size": batch_size, "decode.min_tokens": tokens, "decode.max_tokens": tokens}
    settings.update(config, decode)
    settings.check(config, RULES)
    lengths = [len(source) for source in _sources(workload.records, workload, config)]
    records = spread_over(workload.records, lengths, batch_size * batches)
    np.random.default_rng(config.seed).shuffle(records)

    clock, work = CompileClock(), f"Sample {tokens} tokens, batch {batch_size}"
    contestants, caches = {JAX: _jax_contestant(workload, config, records, clock)}, []
    for peer in peers:
        if peer.compiled and peer.device == "cpu":  # `generate` compiles on accelerators only
            continue
        cache, contestants[peer.name] = _torch_contestant(workload, config, records, peer)
        caches.append(f"{cache} for {peer.name}")
    note = f"{work}: the cache is {'; '.join(caches)}."
    return Result(work, "tokens/s", race(contestants, repeats, work), clock.seconds, (note,))


def _sources(records: Sequence[Record], workload: Workload, config: ConfigDict) -> list[Tokens]:
    sources = make_sources(records, workload.vocabulary, config.model.max_source_tokens, "generate")
    return [source.tokens(workload.vocabulary) for source in sources]


def _jax_contestant(
    workload: Workload, config: ConfigDict, records: Sequence[Record], clock: CompileClock
) -> Contestant:
    writer = Writer(workload.jax_model(config), workload.vocabulary, config)

    def run(repeat: int) -> int:
        # A text that ended early earns nothing, so a fault here could not flatter JAX.
        return config.decode.max_tokens * sum(text.truncated for text in writer.generate_all(records, repeat))

    with clock.running():
        run(0)
    return run


def _torch_contestant(
    workload: Workload, config: ConfigDict, records: Sequence[Record], peer: Peer
) -> tuple[str, Contestant]:
    """Tries each kind of cache, and gives the fastest with its name."""
    vocabulary, decode = workload.vocabulary, config.decode
    # For inference, weights in bf16 beat autocast, which casts them again and again.
    model = transformers.BartForConditionalGeneration(workload.torch_config(config)).eval()
    model.to(peer.device, torch.bfloat16 if peer.bfloat16 else torch.float32)
    opening = torch.tensor([*prompt(vocabulary), vocabulary.sn], device=peer.device)

    @torch.inference_mode()
    def run(_repeat: int, cache: str, tokens: int = decode.max_tokens) -> int:
        sources, count = sorted(_sources(records, workload, config), key=len), 0
        for start in range(0, len(sources), decode.batch_size):
            ids = padded(sources[start : start + decode.batch_size], vocabulary.pad).to(peer.device)
            output = model.generate(
                ids,
                attention_mask=ids != vocabulary.pad,
                decoder_input_ids=opening.repeat(len(ids), 1),
                do_sample=True,
                top_k=decode.top_k,
                top_p=decode.top_p,
                min_new_tokens=tokens,
                max_new_tokens=tokens,
                cache_implementation=cache,
                disable_compile=not peer.compiled,
            )
            for row in output[:, len(opening) :].tolist():
                vocabulary.decode(row)
                count += len(row)
        return count

    if peer.compiled:  # `generate` compiles nothing but a static cache
        torch.compiler.reset()
        for _ in range(2):  # CUDA graphs are recorded in the second pass
            run(0, "static")
        return "static", functools.partial(run, cache="static")
    run(0, "dynamic", tokens=1)
    choices = {cache: functools.partial(run, cache=cache) for cache in ("dynamic", "static")}
    return max(choices.items(), key=lambda choice: rate(choice[1]))
