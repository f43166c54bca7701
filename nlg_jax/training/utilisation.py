"""Model FLOP utilisation: the arithmetic that a model needs, as a share of what the chips could do."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

# Dense bfloat16 TFLOP/s of one device, as the makers give them, by JAX's name for it.
PEAK_TERAFLOPS = {
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5": 459,
    "TPU v5p": 459,
    "TPU v6 lite": 918,
    "NVIDIA A100-SXM4-40GB": 312,
    "NVIDIA A100-SXM4-80GB": 312,
    "NVIDIA H100 PCIe": 756,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H200": 989,
}
PASSES = 3  # the backward pass costs twice the forward one. Rematerialisation earns nothing


class Utilisation:
    def __init__(self, forward: Callable[[Any, Any], Any], params: Any, devices: int) -> None:
        self._forward, self._params = forward, params
        self._peak = PEAK_TERAFLOPS.get(jax.devices()[0].device_kind, 0) * 1e12 * devices
        self._by_shape: dict[Any, int] = {}
        self._done = 0

    def count(self, batch: Any) -> None:
        if self._peak:
            leaves, structure = jax.tree.flatten(batch)
            shape = structure, *(leaf.shape for leaf in leaves)
            if shape not in self._by_shape:
                self._by_shape[shape] = product_flops(
                    jax.make_jaxpr(self._forward)(self._params, batch).jaxpr
                )
            self._done += PASSES * self._by_shape[shape]

    def since_last(self, seconds: float) -> dict[str, float]:
        """In %, or nothing on a chip that is not known."""
        done, self._done = self._done, 0
        return {"model_flop_utilisation": 100 * done / seconds / self._peak} if self._peak else {}


def product_flops(program: core.Jaxpr) -> int:
    """Counts matrix products. XLA's own estimate takes a loop's body only once."""
    total = 0
    for equation in program.eqns:
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            left, result = (each[0].aval.shape for each in (equation.invars, equation.outvars))  # type: ignore[attr-defined]
            total += 2 * math.prod(result) * math.prod(left[axis] for axis in summed)
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += repeats * sum(map(product_flops, core.jaxprs_in_params(equation.params)))
    return total
