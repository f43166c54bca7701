"""From heads and markers to sentences, each tail of the same number of tokens."""

import functools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
import transformers

from benchmarks.machine import Field, Peer, jax_name
from benchmarks.pair_workload import PairWorkload
from benchmarks.timing import CompileClock, Contestant, Result, fastest, race
from benchmarks.torch_batches import by_length
from benchmarks.transsent_training import bert_inputs
from benchmarks.workload import ready_to_infer
from input_pipeline.rows import Record
from nlg_jax import settings
from transsent_jax.encodings import clause_rows
from transsent_jax.system import TransSentWriter

TAIL_TOKENS = 8
PEER_BATCHES = (64, 256)


def time_transfer(workload: PairWorkload, count: int, field: Field) -> Result:
    records = [record for record in workload.records if any(map(str.isalnum, record["head"]))][:count]
    clock = CompileClock()
    contestants = {
        jax_name(dtype): _jax_contestant(workload, records, dtype, clock) for dtype in field.dtypes
    }
    contestants |= {peer.name: _torch_contestant(workload, records, peer) for peer in field.peers}
    work = f"TransSent: {len(records):,} tail(s)"
    return Result(work, "tails/s", race(contestants, field.repeats, work, rehearse=count == 1), clock.seconds)


def _jax_contestant(
    workload: PairWorkload, records: Sequence[Record], dtype: str, clock: CompileClock
) -> Contestant:
    config = workload.config.copy_and_resolve_references()
    settings.update(config, {"decode.min_tokens": TAIL_TOKENS, "decode.max_tokens": TAIL_TOKENS})
    judge = ready_to_infer(functools.partial(workload.judge, dtype))
    model = ready_to_infer(functools.partial(workload.transsent, dtype))
    writer = TransSentWriter(judge.bert, model, None, workload.backbone, config)

    def run(_repeat: int) -> int:
        # A shorter tail earns nothing.
        return sum(sentence.truncated for sentence in writer.generate_all(records))

    with clock.running():
        run(0)
    return run


def _torch_contestant(workload: PairWorkload, records: Sequence[Record], peer: Peer) -> Contestant:
    backbone, positions = workload.backbone, workload.config.model.positions
    bert = peer.for_inference(transformers.BertModel(workload.torch_bert_config(), add_pooling_layer=False))
    model = peer._replace(compiled=False).for_inference(workload.torch_transsent())

    @torch.inference_mode()
    def run(_repeat: int, batch_size: int) -> int:
        rows, sentences = (
            clause_rows([record["head"] for record in records], backbone, positions, "heads"),
            [],
        )
        for batch in by_length(rows, batch_size):
            inputs = bert_inputs([list(rows[at]) for at in batch], workload, peer.device)
            states = bert(**inputs).last_hidden_state[:, 1:-1] * inputs["attention_mask"][:, 2:, None]
            joined = F.pad(states, (0, 0, 0, positions - states.shape[1])).flatten(1)
            markers = torch.tensor(
                [backbone.marker_id(records[at]["marker"]) for at in batch], device=peer.device
            )
            for at, tokens in zip(batch, model.generate(joined, markers, TAIL_TOKENS).tolist(), strict=True):
                tail = backbone.vocabulary.decode(tokens)
                sentences.append(backbone.spelling.sentence(records[at]["head"], records[at]["marker"], tail))
        return len(sentences)

    return fastest({size: functools.partial(run, batch_size=size) for size in PEER_BATCHES})[1]
