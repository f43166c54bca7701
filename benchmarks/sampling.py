"""Sampling from records to texts, each of the same number of tokens.

The peers, transformers and CTranslate2, run plain BART: no content selection, sentence rule or plans.
"""

import functools
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import torch
import transformers
from ml_collections import ConfigDict

from benchmarks.machine import Field, Peer, jax_name
from benchmarks.timing import CompileClock, Contestant, Result, fastest, race
from benchmarks.torch_batches import by_length, padded
from benchmarks.workload import Workload, ready_to_infer, spread_over
from input_pipeline.rows import Record
from nlg_jax import settings
from planet_jax.config import RULES, default_config
from planet_jax.examples import Tokens, make_sources, prompt
from planet_jax.writer import Writer

WARMING_TOKENS = 2


def fixed_length_config(batch_size: int, tokens: int, **more: object) -> ConfigDict:
    config, decode = (
        default_config(),
        {"batch_size": batch_size, "min_tokens": tokens, "max_tokens": tokens} | more,
    )
    settings.update(config, {f"decode.{key}": value for key, value in decode.items()})
    settings.check(config, RULES)
    return config


def typical_records(workload: Workload, count: int) -> list[Record]:
    config = default_config()
    records = spread_over(
        workload.records, list(map(len, _sources(workload.records, workload, config))), count
    )
    np.random.default_rng(config.seed).shuffle(records)
    return records


def time_sampling(workload: Workload, batch_size: int, batches: int, tokens: int, field: Field) -> Result:
    config, records = fixed_length_config(batch_size, tokens), typical_records(workload, batch_size * batches)
    clock, work = CompileClock(), f"Sample {tokens} tokens, batch {batch_size}"
    contestants = {
        jax_name(dtype): _jax_contestant(workload, config, records, dtype, clock) for dtype in field.dtypes
    }
    caches = []
    for peer in field.peers:
        if peer.compiled and peer.device == "cpu":  # `generate` compiles on accelerators only
            continue
        # Alone, it is there for its memory, and a static cache takes more.
        kinds = ("dynamic", "static") if field.dtypes else ("dynamic",)
        cache, contestants[peer.name] = _torch_contestant(workload, config, records, peer, kinds)
        caches.append(f"{cache} for {peer.name}")
    if field.dtypes and Peer("cpu", False, False) in field.peers and find_spec("ctranslate2"):
        from benchmarks.ctranslate2_bart import sampler

        sources = functools.partial(_sources, records, workload, config)
        contestants["CTranslate2 float32"] = sampler(workload, config, sources)
    note = f"{work}: the cache is {'; '.join(caches)}."
    rates = race(contestants, field.repeats, work)
    for name in map(jax_name, field.dtypes):
        note += f" {name} would write 7,500 such texts in {7500 * tokens / np.median(rates[name]):,.0f} s."
    return Result(work, "tokens/s", rates, clock.seconds, (note,))


def _sources(records: Sequence[Record], workload: Workload, config: ConfigDict) -> list[Tokens]:
    sources = make_sources(records, workload.vocabulary, config.model.max_source_tokens, "generate")
    return [source.tokens(workload.vocabulary) for source in sources]


def _jax_contestant(
    workload: Workload, config: ConfigDict, records: Sequence[Record], dtype: str, clock: CompileClock
) -> Contestant:
    model = ready_to_infer(functools.partial(workload.planet, config, dtype))
    writer = Writer(model, workload.vocabulary, config)

    def run(repeat: int) -> int:
        # A text that ended early earns nothing, so a fault here could not flatter JAX.
        return config.decode.max_tokens * sum(text.truncated for text in writer.generate_all(records, repeat))

    with clock.running():
        run(0)
    return run


def _torch_contestant(
    workload: Workload, config: ConfigDict, records: Sequence[Record], peer: Peer, caches: Sequence[str]
) -> tuple[str, Contestant]:
    """Tries each kind of cache, and gives the fastest with its name."""
    vocabulary, decode = workload.vocabulary, config.decode
    model = peer._replace(compiled=False).for_inference(
        transformers.BartForConditionalGeneration(workload.torch_config(config))
    )
    opening = torch.tensor([*prompt(vocabulary), vocabulary.sn], device=peer.device)

    @torch.inference_mode()
    def run(_repeat: int, cache: str, tokens: int = decode.max_tokens) -> int:
        sources, count = _sources(records, workload, config), 0
        for batch in by_length(sources, decode.batch_size):
            ids = padded([sources[at] for at in batch], vocabulary.pad).to(peer.device)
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
    choices = {cache: functools.partial(run, cache=cache) for cache in caches}
    return fastest(choices, warm=functools.partial(run, cache="dynamic", tokens=WARMING_TOKENS))
