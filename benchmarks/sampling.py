"""Sampling from records to texts, each of the same number of tokens.

The peer is plain BART in transformers' `generate`. It skips content selection, the sentence rule and plans.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import transformers
from flax import nnx
from ml_collections import ConfigDict

from benchmarks.machine import Peer, jax_name, precisions
from benchmarks.timing import CompileClock, Contestant, Result, fastest, race
from benchmarks.torch_batches import padded
from benchmarks.workload import Workload, random_weights, spread_over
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
    contestants = {
        jax_name(dtype): _jax_contestant(workload, config, records, dtype, clock)
        for dtype in precisions(peers)
    }
    caches = []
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
    workload: Workload, config: ConfigDict, records: Sequence[Record], dtype: str, clock: CompileClock
) -> Contestant:
    model = random_weights(nnx.eval_shape(lambda: workload.planet(config, dtype, nnx.Rngs(0))))
    writer = Writer(model, workload.vocabulary, config)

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
    model = peer._replace(compiled=False).for_inference(
        transformers.BartForConditionalGeneration(workload.torch_config(config))
    )
    opening = torch.tensor([*prompt(vocabulary), vocabulary.sn], device=peer.device)

    @torch.inference_mode()
    def run(_repeat: int, cache: str) -> int:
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
                min_new_tokens=decode.max_tokens,
                max_new_tokens=decode.max_tokens,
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
    return fastest({cache: functools.partial(run, cache=cache) for cache in ("dynamic", "static")})
