"""Backbones, training, decoding and evaluation that every model here shares."""
