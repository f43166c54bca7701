"""Turns SIGTERM and Ctrl-C into a request to stop, which all hosts act on after the same step."""

import collections
import signal
import threading
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from nlg_jax import hosts
from nlg_jax.training.mesh import AXES, replicated


class Interruption:
    def __init__(self, mesh: Mesh) -> None:
        self._signal, self._handlers = 0, dict[int, Any]()
        self._each_device, self._devices = NamedSharding(mesh, PartitionSpec(AXES)), mesh.size
        self._highest = jax.jit(jnp.max, out_shardings=replicated(mesh))
        self._votes = collections.deque[Any]([0])

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            self._handlers = {n: signal.signal(n, self._note) for n in (signal.SIGTERM, signal.SIGINT)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def poll(self) -> int:
        """The signal that any host has had, or 0. Every host must call this once in each step."""
        if hosts.count() == 1:
            return self._signal
        own = np.array([self._signal], np.int32)
        self._votes.append(
            self._highest(jax.make_array_from_callback((self._devices,), self._each_device, lambda _: own))
        )
        return int(self._votes.popleft())  # a step late, so that the devices never wait

    def agreed(self) -> int:
        """As `poll`, but up to this moment. It waits for the other hosts."""
        return max(hosts.on_each(lambda: self._signal))

    def _note(self, number: int, _: object) -> None:
        if number == self._signal == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait for the step
        self._signal = number
