"""Pretrained networks, built on one attention block, and an LSTM."""

from nlg_jax.backbones.bart import Bart, BartConfig
from nlg_jax.backbones.bert import Bert, BertConfig
from nlg_jax.backbones.gpt2 import Gpt2, Gpt2Config

__all__ = ["Bart", "BartConfig", "Bert", "BertConfig", "Gpt2", "Gpt2Config"]
