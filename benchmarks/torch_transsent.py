"""TransSent (Wu et al., 2019) above its encoder, in PyTorch: the speed peer."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from transsent_jax.losses import RATIO_EPSILON
from transsent_jax.vocabulary import END, START, UNKNOWN


class TorchTransSent(nn.Module):
    def __init__(self, joined: int, width: int, markers: int, vocab_size: int, dropout: float) -> None:
        super().__init__()
        self.width, self.dropout = width, nn.Dropout(dropout)
        self.projection = nn.Linear(joined, width)
        self.marker_matrices = nn.Linear(width, markers * width, bias=False)
        self.marker_vectors = nn.Embedding(markers, width)
        self.translation = nn.Linear(2 * width, width, bias=False)
        self.back = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.output = nn.Linear(width, vocab_size)  # also the embedding
        self.lstm = nn.LSTM(2 * width, width)  # reads a token and the vector

    def forward(self, encodings: Tensor, markers: Tensor, labels: Sequence[Tensor]) -> Tensor:
        """`encodings` has each head and then its tail; `labels` has the same, and then the tails again."""
        z = F.relu(self.projection(encodings.float()))
        projected = self._project(z, markers.repeat_interleave(2))
        head, tail = projected[0::2], projected[1::2]
        translated = self._translate(head, markers)
        to_tail, to_head = ((translated - each.detach()).square().mean(dim=1) for each in (tail, head))
        vectors = self.dropout(torch.cat([z, self.back(translated)]))

        rows = [
            torch.stack([each, F.pad(each[:-1], (1, 0), value=START), each * 0 + at], 1)
            for at, each in enumerate(labels)
        ]
        packed = pack_sequence(rows, enforce_sorted=False)
        wanted, read, owner = packed.data.to(z.device).unbind(1)
        hidden = self._unroll(self.dropout(self._embed(read)), vectors, owner, packed.batch_sizes)
        surprise = F.cross_entropy(
            self.output(self.dropout(hidden)), wanted, reduction="none", ignore_index=UNKNOWN
        )
        likelihood = (surprise * torch.where(owner < len(z), 0.5, 1.0)).sum() / len(markers)
        return likelihood + (to_tail + to_tail / (to_head + RATIO_EPSILON)).mean()

    def generate(self, encodings: Tensor, markers: Tensor, tokens: int) -> Tensor:
        """Greedy, for a fixed number of tokens."""
        head = self._project(F.relu(self.projection(encodings)), markers)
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
