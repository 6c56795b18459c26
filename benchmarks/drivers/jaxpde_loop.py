"""The training loop as a call to time."""

from collections.abc import Callable
from typing import Any

import jax

from jaxpde.training.devices import Devices
from jaxpde.training.loop import Algorithm, train


def training(algorithm: Algorithm, state: Any, steps: int, chunk: int = 100) -> Callable[[], Any]:
    """Every call takes the same steps from the same state, on all of JAX's devices."""
    devices, key = Devices.first(jax.local_device_count()), jax.random.key(0)
    algorithm, state = devices.replicated(jax.device_put(algorithm)), jax.device_put(state)
    return lambda: train(algorithm, state, key=key, steps=steps, stage="", chunk=chunk, devices=devices).state
