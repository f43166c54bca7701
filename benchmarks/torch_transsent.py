"""TransSent (Wu et al., 2019) above its encoder, in PyTorch: the speed peer."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from input_pipeline.packing import pad_rows
from transsent_jax.losses import RATIO_EPSILON
from transsent_jax.vocabulary import END, START, UNKNOWN


def pack(clauses: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """As in a PackedSequence: each cell's label, input and clause, and how many clauses each step has."""
    order = np.argsort([-len(clause) for clause in clauses], kind="stable")
    labels = pad_rows([clauses[at] for at in order], (len(order), len(clauses[order[0]])), -1, np.int64).T
    cells = np.stack(np.broadcast_arrays(labels, np.insert(labels[:-1], 0, START, axis=0), order))
    return torch.from_numpy(cells[:, labels >= 0]), torch.from_numpy((labels >= 0).sum(axis=1))


class TorchTransSent(nn.Module):
    def __init__(self, joined: int, width: int, markers: int, vocab_size: int, dropout: float) -> None:
        super().__init__()
        self.width, self.dropout = width, nn.Dropout(dropout)
        self.centre = nn.Buffer(torch.zeros(joined))
        self.projection = nn.Linear(joined, width, bias=False)
        self.marker_matrices = nn.Linear(width, markers * width, bias=False)
        self.marker_vectors = nn.Embedding(markers, width)
        self.translation = nn.Linear(2 * width, width, bias=False)
        self.standardise = nn.LayerNorm(width, 1e-6, elementwise_affine=False)
        self.back = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), self.standardise, nn.Linear(width, width), self.standardise
        )
        self.output = nn.Linear(width, vocab_size)  # also the embedding
        self.lstm = nn.LSTM(2 * width, width)  # reads a token and the vector

    def forward(self, encodings: Tensor, markers: Tensor, cells: Tensor, sizes: Tensor) -> Tensor:
        """`encodings` has each head and then its tail. `cells` and `sizes` come from `pack`."""
        z = self._represent(encodings)
        projected = self._project(z, markers.repeat_interleave(2))
        head, tail = projected[0::2], projected[1::2]
        translated = self._translate(head, markers)
        to_tail, to_head = ((translated - each.detach()).square().mean(dim=1) for each in (tail, head))
        vectors = self.dropout(torch.cat([z, self.back(translated)]))

        wanted, read, owner = cells
        hidden = self._unroll(self.dropout(self._embed(read)), vectors, owner, sizes)
        surprise = F.cross_entropy(
            self.output(self.dropout(hidden)), wanted, reduction="none", ignore_index=UNKNOWN
        )
        likelihood = (surprise * torch.where(owner < len(z), 0.5, 1.0)).sum() / len(markers)
        return likelihood + (to_tail + to_tail / (to_head + RATIO_EPSILON)).mean()

    def generate(self, encodings: Tensor, markers: Tensor, tokens: int) -> Tensor:
        """Greedy, for a fixed number of tokens."""
        head = self._project(self._represent(encodings), markers)
        for_token, guidance = self._split_inputs(self.back(self._translate(head, markers)))
        hidden = cell = torch.zeros_like(head)
        written = [torch.full_like(markers, START)]
        for _ in range(tokens):
            hidden, cell = self._step(
                torch.addmm(guidance, self._embed(written[-1]), for_token.T), hidden, cell
            )
            logits = self.output(hidden)
            logits[:, [START, END, UNKNOWN]] = -torch.inf
            written.append(logits.argmax(dim=1))
        return torch.stack(written[1:], dim=1)

    def _represent(self, encodings: Tensor) -> Tensor:
        return self.standardise(F.relu(self.projection(encodings - self.centre)))

    def _project(self, z: Tensor, markers: Tensor) -> Tensor:
        projected = self.marker_matrices(z).view(len(z), -1, self.width)[torch.arange(len(z)), markers]
        return F.rms_norm(projected, (self.width,))

    def _translate(self, head: Tensor, markers: Tensor) -> Tensor:
        return self.translation(torch.cat([head, self.marker_vectors(markers)], dim=1))

    def _embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.output.weight) * self.width**0.5

    def _split_inputs(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The input matrix for tokens, and each vector's share of the gates."""
        for_token, for_vector = self.lstm.weight_ih_l0.chunk(2, dim=1)
        return for_token, F.linear(vectors, for_vector, self.lstm.bias_ih_l0)

    def _unroll(self, embedded: Tensor, vectors: Tensor, owner: Tensor, sizes: Tensor) -> Tensor:
        """Packed, with no padding. A GPU has cuDNN. On a CPU, projecting each vector only once is faster."""
        if embedded.is_cuda:
            return self.lstm(PackedSequence(torch.cat([embedded, vectors[owner]], dim=1), sizes))[0].data
        for_token, guidance = self._split_inputs(vectors)
        hidden = cell = guidance.new_zeros(len(vectors), self.width)
        states = []
        for drive in (F.linear(embedded, for_token) + guidance.index_select(0, owner)).split(sizes.tolist()):
            hidden, cell = self._step(drive, hidden[: len(drive)], cell[: len(drive)])
            states.append(hidden)
        return torch.cat(states)

    def _step(self, drive: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        enter, forget, candidate, leave = (drive + F.linear(hidden, self.lstm.weight_hh_l0)).chunk(4, dim=1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
        return leave.sigmoid() * cell.tanh(), cell
