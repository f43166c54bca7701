"""Hands freed memory back, so that one row's peak does not add to the next one's."""

import ctypes
import gc
import platform

import torch


def release() -> None:
    """Not for use between turns: faulting its memory in again slows a PyTorch step by a fifth or more."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":  # it keeps gigabytes of PyTorch's freed activations
        ctypes.CDLL(None).malloc_trim(0)
