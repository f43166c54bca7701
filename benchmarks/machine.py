"""This machine: its device, the settings of PyTorch that suit it, and how to name them in a report."""

import importlib.metadata
import platform
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import jax
import torch

from nlg_jax.errors import UsageError

PACKAGES = ("jax", "jaxlib", "flax", "optax", "torch", "transformers", "ctranslate2")


class Peer(NamedTuple):
    """One way to run PyTorch."""

    device: str
    bfloat16: bool
    compiled: bool

    @property
    def dtype(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    @property
    def name(self) -> str:
        return f"PyTorch {self.dtype}{' compiled' if self.compiled else ''}"

    def for_inference(self, model: torch.nn.Module) -> Any:
        """Weights in bfloat16 beat autocast, which casts them again and again."""
        model = model.eval().to(self.device, getattr(torch, self.dtype))
        return torch.compile(model, dynamic=True) if self.compiled else model


def jax_name(dtype: str) -> str:
    return f"JAX {dtype}"


class Field(NamedTuple):
    """Who takes part in a row, and how often."""

    repeats: int
    dtypes: Sequence[str]  # JAX's
    peers: Sequence[Peer]

    @classmethod
    def of(cls, repeats: int, peers: Sequence[Peer]) -> Self:
        return cls(repeats, list(dict.fromkeys(peer.dtype for peer in peers)), peers)


def choose_device() -> str:
    """PyTorch's name for the device that JAX has."""
    backend = jax.default_backend()
    if backend == "cpu":
        return "cpu"
    if backend != "gpu" or not torch.cuda.is_available():
        raise UsageError(f"JAX is on a {backend} that PyTorch cannot use; JAX_PLATFORMS=cpu times the CPU")
    torch.set_float32_matmul_precision("high")  # TF32
    return "cuda"


def choose_peers(device: str, dtypes: Sequence[str] | None, also_compiled: bool) -> list[Peer]:
    if dtypes is None and device == "cuda":
        dtypes = ["bfloat16"]
    elif dtypes is None:  # emulated bfloat16 is many times slower than float32
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        dtypes = ["float32", "bfloat16"] if native else ["float32"]
    modes = [False, True] if also_compiled else [False]
    return [Peer(device, dtype == "bfloat16", compiled) for dtype in dtypes for compiled in modes]


def describe(device: str) -> list[str]:
    hardware = f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()} "
    hardware += f"({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} cores"
    if device == "cuda":
        hardware = f"{torch.cuda.get_device_name()}; {hardware}"
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES if find_spec(name))
    return [
        f"Hardware: {hardware}.",
        f"Versions: Python {platform.python_version()}, {versions}.",
    ]
