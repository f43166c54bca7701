"""PLANET (Hu et al., 2022) in PyTorch, on transformers' BART: the speed peer, and the tests' oracle."""

import torch
import torch.nn.functional as F
from ml_collections import ConfigDict
from torch import Tensor, nn
from transformers import BartConfig, BartModel
from transformers.models.bart.modeling_bart import BartAttention

from benchmarks.torch_batches import TorchBatch


class TorchPlanet(nn.Module):
    """`loss` is that part of a PLANET config. Without a contrastive weight, this is `no_cl`."""

    def __init__(self, config: BartConfig, loss: ConfigDict) -> None:
        super().__init__()
        width, size = config.d_model, config.vocab_size
        self.margin, self.bow_reduction = loss.margin, loss.bow_reduction
        self.weights = {"generation": 1.0, "bow": loss.bow_weight, "contrastive": loss.contrastive_weight}
        self.bart = BartModel(config)
        self.output_bias = nn.Parameter(torch.zeros(size))
        self.bank_attention = BartAttention(width, config.decoder_attention_heads, config=self.bart.config)
        self.w_h = nn.Linear(width, width)
        self.w_c = nn.Linear(width, width, bias=False)
        self.w_s = nn.Linear(width, width, bias=False)
        self.plan_mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.plan_words = nn.Linear(width, size)
        if loss.contrastive_weight:
            self.scorer = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))

    def forward(self, batch: TorchBatch) -> dict[str, Tensor]:
        """`loss`, and each of its terms as `<term>_loss`."""
        source_mask = batch.source_mask[:, None, None, :]
        encoded = self.bart.encoder(batch.source, attention_mask=source_mask).last_hidden_state
        hidden = self._decode(batch.inputs, encoded, source_mask)
        selected = self._select(hidden, encoded, batch.bank_places)
        terms = {"generation": self._generation(selected, batch), "bow": self._bag_of_words(hidden, batch)}
        if self.weights["contrastive"]:
            terms["contrastive"] = self._contrastive(selected, batch.input_mask)
        loss = sum(self.weights[name] * term for name, term in terms.items())  # section 3.6
        return {"loss": loss} | {f"{name}_loss": term for name, term in terms.items()}

    def _decode(self, inputs: Tensor, encoded: Tensor, source_mask: Tensor) -> Tensor:
        """BartDecoder, [examples, versions, length] -> [examples, versions * length, width].

        Cross-attention reads all versions of an example as one row, so it projects the source once.
        Padding is on the right, so self-attention needs no mask and takes the causal kernel.
        """
        decoder, ids = self.bart.decoder, inputs.flatten(0, 1)
        by_example = (len(encoded), -1, encoded.shape[2])

        def drop(x: Tensor, rate: float = decoder.dropout) -> Tensor:
            return F.dropout(x, rate, self.training)

        x = drop(decoder.layernorm_embedding(decoder.embed_tokens(ids) + decoder.embed_positions(ids[:1])))
        for layer in decoder.layers:
            x = layer.self_attn_layer_norm(x + drop(layer.self_attn(x)[0]))
            attended, _ = layer.encoder_attn(x.view(by_example), encoded, attention_mask=source_mask)
            x = layer.encoder_attn_layer_norm(x + drop(attended.view_as(x)))
            inner = drop(layer.activation_fn(layer.fc1(x)), layer.activation_dropout)
            x = layer.final_layer_norm(x + drop(layer.fc2(inner)))
        return x.view(by_example)

    def _select(self, hidden: Tensor, encoded: Tensor, places: Tensor) -> Tensor:
        bank = encoded.gather(1, places[:, :, None].expand(-1, -1, encoded.shape[2]))
        has_phrases = places[:, :1] > 0
        visible = (places > 0) | ~has_phrases  # a wholly masked row is NaN in some kernels
        context, _ = self.bank_attention(hidden, bank, attention_mask=visible[:, None, None, :])  # Eq 2
        chosen = self.w_s(torch.tanh(self.w_h(hidden) + self.w_c(context)))  # Eq 3
        return hidden + chosen * has_phrases[:, :, None]

    def _generation(self, selected: Tensor, batch: TorchBatch) -> Tensor:
        """Eq 4, at the targets' real tokens only."""
        states = selected.flatten(0, 1).index_select(0, batch.label_places)
        return F.cross_entropy(F.linear(states, self.bart.shared.weight, self.output_bias), batch.labels)

    def _bag_of_words(self, hidden: Tensor, batch: TorchBatch) -> Tensor:
        """Eq 5-6, at [SN] only."""
        latent = hidden.flatten(0, 1).index_select(0, batch.sn_places)
        log_p = self.plan_words(latent + self.plan_mlp(latent)).float().log_softmax(dim=1)
        surprise = -(log_p.gather(1, batch.bags) * batch.bag_mask).sum(dim=1)
        if self.bow_reduction == "mean":
            surprise = surprise / batch.bag_mask.sum(dim=1)
        return surprise.mean()

    def _contrastive(self, selected: Tensor, mask: Tensor) -> Tensor:
        """Eq 7-9. The mean comes before W_cl, which gives the same for less work."""
        lengths = mask.sum(dim=2)
        shares = mask / lengths.clamp(min=1)[:, :, None]
        pooled = (shares[:, :, None, :] @ selected.view(*mask.shape, -1)).squeeze(2)
        scores = self.scorer(pooled).squeeze(2).float().sigmoid()
        hinges = F.relu(self.margin + scores[:, 1:] - scores[:, :1])
        return (hinges * (lengths[:, 1:] > 0)).sum(dim=1).mean()
