"""Pretrained networks, built on one attention block."""

from nlg_jax.backbones.bart import Bart, BartConfig

__all__ = ["Bart", "BartConfig"]
