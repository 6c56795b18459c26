"""Seeding the built-in sine network from a survey, and widening it without changing what it computes."""

from typing import Any

import numpy as np

from jaxpde.nn.mlp import MLP
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.network.waves import Frequencies, snap

# The widths of the default network, as it grows. Each has about twice the weights of the one before.
WIDTHS = ((20, 14, 14), (28, 22, 22), (40, 32, 32), (56, 44, 44))

_SMOOTH = 2.0
_FIRST_OUTPUT = 0.01


def seed_weights(network: MLP, inputs: int, found: Frequencies, rng: np.random.Generator) -> dict[str, Any]:
    """Up to half of the sines take the frequencies `found`; the rest are smooth. The output is small."""
    chosen = found[: network.hidden[0] // 2]
    smooth = rng.normal(size=(network.hidden[0] - len(chosen), inputs)) * _SMOOTH
    first, *middle, last = network.layer_names
    params = {first: _sines(snap(np.concatenate([chosen, smooth]), network.periodic), rng)}
    for name, fan_in, width in zip(middle, network.hidden, network.hidden[1:], strict=False):
        params[name] = _tanhs(fan_in, width, rng)
    output = (
        rng.normal(size=(network.hidden[-1], network.outputs)) * _FIRST_OUTPUT / np.sqrt(network.hidden[-1])
    )
    params[last] = {"kernel": output, "bias": np.zeros(network.outputs)}
    if middle:
        params[last]["shortcut"] = np.zeros((network.hidden[0], network.outputs))
    return params


def next_widths(model: NetworkAnsatz) -> tuple[int, ...] | None:
    """The next size of the default network. None for the largest, and for any other network."""
    network = model.network
    if isinstance(network, MLP) and network.waves and network.hidden in WIDTHS[:-1]:
        return WIDTHS[WIDTHS.index(network.hidden) + 1]
    return None


def widen(model: NetworkAnsatz, hidden: tuple[int, ...], rng: np.random.Generator) -> NetworkAnsatz:
    """New units read the layer before them, and nothing old reads them yet."""
    assert isinstance(model.network, MLP)
    network, old = model.network.clone(hidden=hidden), model.params["network"]
    frequencies = old[network.layer_names[0]]["kernel"].T
    parents = frequencies[rng.integers(len(frequencies), size=hidden[0])]
    children = parents * rng.uniform(0.5, 2.0, parents.shape) + rng.normal(size=parents.shape) * _SMOOTH
    params = seed_weights(network, frequencies.shape[1], frequencies[:0], rng)
    params[network.layer_names[0]] = _sines(snap(children, network.periodic), rng)
    for layer, arrays in old.items():
        for name, values in arrays.items():
            target = params[layer][name]
            target[..., : values.shape[-1]] = 0
            target[tuple(map(slice, values.shape))] = values
    return model.replace(network=network, params={**model.params, "network": params})  # type: ignore[attr-defined]


def _sines(frequencies: Frequencies, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"kernel": frequencies.T.copy(), "bias": rng.uniform(-np.pi, np.pi, len(frequencies))}


def _tanhs(fan_in: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "kernel": rng.normal(size=(fan_in, width)) * 0.7 / np.sqrt(fan_in),
        "bias": rng.normal(size=width) * 0.3,
    }
