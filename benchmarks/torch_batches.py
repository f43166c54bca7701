"""Token lists as padded tensors for the PyTorch PLANET.

Every index is worked out here, on the host, so that the model never waits for a GPU to learn a shape.
"""

from collections.abc import Container, Sequence, Sized
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from input_pipeline.packing import pad_rows

Tokens = Sequence[int]
# A source, and its texts: the target, then the negatives. An absent negative is empty.
Example = tuple[Tokens, Sequence[Tokens]]


class TokenRoles(NamedTuple):
    pad: int
    segmenter: int  # before each keyphrase; it also opens the source
    sn: int
    content: Container[int]  # the tokens that may enter a bag


class TorchBatch(NamedTuple):
    source: Tensor  # [examples, length]
    source_mask: Tensor
    bank_places: Tensor  # [examples, phrases], in the source; 0 is padding
    inputs: Tensor  # [examples, versions, length]
    input_mask: Tensor
    label_places: Tensor  # [labels], in the flattened inputs
    labels: Tensor
    sn_places: Tensor  # [sentences that have a bag], in the flattened inputs
    bags: Tensor  # [sentences that have a bag, words]
    bag_mask: Tensor

    def to(self, device: str) -> Self:
        if device == "cpu":
            return self
        return type(self)(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in self))


def collate(examples: Sequence[Example], roles: TokenRoles) -> TorchBatch:
    sources = [source for source, _ in examples]
    banks = [[at for at, token in enumerate(source) if at and token == roles.segmenter] for source in sources]
    source = padded(sources, roles.pad)
    inputs = padded([text[:-1] for _, texts in examples for text in texts], roles.pad)
    inputs = inputs.view(len(examples), -1, inputs.shape[1])

    label_places: list[int] = []
    labels: list[int] = []
    bag_at: dict[int, set[int]] = {}  # by the place of its [SN]
    for index, (_, (target, *_)) in enumerate(examples):
        start = index * inputs.stride(0)
        label_places += range(start, start + len(target) - 1)
        labels += target[1:]
        for place, token in enumerate(target, start):
            if token == roles.sn:
                bag = bag_at[place] = set()
            elif token in roles.content:
                bag.add(token)
    bag_at = {place: bag for place, bag in bag_at.items() if bag}
    bags = padded([sorted(bag) for bag in bag_at.values()], roles.pad)
    return TorchBatch(
        source=source,
        source_mask=source != roles.pad,
        bank_places=padded(banks, 0),
        inputs=inputs,
        input_mask=inputs != roles.pad,
        label_places=torch.tensor(label_places),
        labels=torch.tensor(labels),
        sn_places=torch.tensor(list(bag_at), dtype=torch.long),
        bags=bags,
        bag_mask=bags != roles.pad,
    )


def padded(rows: Sequence[Tokens], fill: int) -> Tensor:
    """As wide as the longest row, and never empty."""
    return torch.from_numpy(pad_rows(rows, (len(rows), max([1, *map(len, rows)])), fill, np.int64))


def by_length(rows: Sequence[Sized], batch_size: int) -> list[list[int]]:
    """Batches of indices, with the least padding."""
    order = sorted(range(len(rows)), key=lambda at: len(rows[at]))
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
