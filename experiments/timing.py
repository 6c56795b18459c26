"""Timing that keeps compilation apart from steady work."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import jax

from jaxpde.training.devices import Devices
from jaxpde.training.loop import Algorithm, train


def steady_seconds(calls: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each call's median after a first one that compiles. They take turns, so noise treats them alike."""

    def seconds(call: Callable[[], Any]) -> float:
        began = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - began

    _, *later = [{name: seconds(call) for name, call in calls.items()} for _ in range(1 + rounds)]
    return {name: median(times[name] for times in later) for name in calls}


def training(algorithm: Algorithm, state: Any, steps: int, chunk: int = 100) -> Callable[[], Any]:
    """The loop as a call to time: the same steps from the same state each time, on all of JAX's devices."""
    devices, key = Devices.first(jax.local_device_count()), jax.random.key(0)
    algorithm, state = devices.replicated(jax.device_put(algorithm)), jax.device_put(state)
    return lambda: train(algorithm, state, key=key, steps=steps, stage="", chunk=chunk, devices=devices).state
