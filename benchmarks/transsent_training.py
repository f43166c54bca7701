"""The marker step and the TransSent step. Both sides get cached encodings and the small vocabulary."""

import functools

import numpy as np
import torch
import transformers

from benchmarks.pair_workload import PairWorkload
from benchmarks.torch_batches import padded
from benchmarks.torch_transsent import pack
from benchmarks.training import Step, Training
from nlg_jax import settings
from transsent_jax.backbone import clauses_of
from transsent_jax.batches import Clause, Triple, TripleLayout
from transsent_jax.config import ENCODER
from transsent_jax.encodings import side_by_side
from transsent_jax.losses import transsent_loss
from transsent_jax.marker_judge import PairLayout, make_pairs, marker_loss


def bert_inputs(rows: list[list[int]], workload: PairWorkload, device: str) -> dict[str, torch.Tensor]:
    ids = padded(rows, workload.backbone.config.pad_token_id).to(device)
    is_separator = (ids == workload.backbone.edges[1]).long()
    segments = (is_separator.cumsum(dim=1) - is_separator).clamp(max=1)
    mask = ids != workload.backbone.config.pad_token_id
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}


def marker_training(workload: PairWorkload) -> Training:
    model = workload.config.model
    pairs = make_pairs(workload.records, workload.backbone, model.positions)

    def torch_loss(judge: torch.nn.Module, step: Step, device: str) -> torch.Tensor:
        labels = torch.tensor([pair.marker for pair in step], device=device)
        return judge(**bert_inputs([pair.ids for pair in step], workload, device), labels=labels).loss

    return Training(
        "the marker judge",
        settings.for_stage(workload.config, ENCODER).train,
        lambda rng: pairs[rng.integers(len(pairs))],
        PairLayout(model.positions),
        workload.judge,
        functools.partial(marker_loss, dropout=model.dropout),
        lambda: transformers.BertForSequenceClassification(workload.torch_bert_config()),
        torch_loss,
    )


def transsent_training(workload: PairWorkload) -> Training:
    backbone, positions = workload.backbone, workload.config.model.positions
    width = backbone.config.hidden_size
    states = np.random.default_rng(0).standard_normal((positions, width)).astype(np.float16)
    labels = backbone.labels(clauses_of(workload.records), positions)
    clauses = [Clause(states[: len(each) - 1], each) for each in labels]
    markers = [backbone.marker_id(record["marker"]) for record in workload.records]
    triples = list(map(Triple, clauses[::2], markers, clauses[1::2]))

    def torch_loss(model: torch.nn.Module, step: Step, device: str) -> torch.Tensor:
        both = [clause for triple in step for clause in (triple.head, triple.tail)]
        encodings = side_by_side([clause.encoding for clause in both], (len(both), positions, width))
        markers = torch.tensor([triple.marker for triple in step], device=device)
        cells, sizes = pack([clause.labels for clause in both + both[1::2]])
        return model(torch.from_numpy(encodings).to(device), markers, cells.to(device), sizes)

    return Training(
        "TransSent",
        workload.config.train,
        lambda rng: triples[rng.integers(len(triples))],
        TripleLayout(positions, width),
        workload.transsent,
        functools.partial(transsent_loss, config=workload.config),
        workload.torch_transsent,
        torch_loss,
    )
