"""The built-in network in NumPy: its derivatives at points, and the slopes of those in its weights.

XLA takes ten seconds to compile these for each width, which is most of an easy solve.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxpde.nn.mlp import MLP
from jaxpde.physics.at import Read
from jaxpde.physics.derivatives import NORMAL, Derivative, Jet

UNKNOWN_FIELD = MLP(hidden=(10, 10), outputs=1, waves=True)
_POINTS_IN_THE_CACHE = 1024

# For each derivative, the slopes of some residuals in a layer's units: (residuals, units, points).
Cotangents = dict[Derivative, np.ndarray]


def values(
    model: Any, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any
) -> Float[np.ndarray, "n reads"]:
    """Of a `NetworkAnsatz`."""
    found = np.zeros((len(points), len(reads)))
    for rows, own in _passes(model, reads, points, normals, regions):
        for number, (derivative, outputs) in own.reads.items():
            if derivative in own.result.parts:
                part = np.broadcast_to(own.result.parts[derivative], own.result.parts[()].shape)
                found[rows, number] = part[outputs, np.arange(part.shape[1])]
    return found


def write_slopes(
    model: Any, place: tuple[Any, ...], slopes: Float[np.ndarray, "n size reads"], into: Mapping[str, Any]
) -> None:
    """Carry `slopes` in the reads back to the weights. `place` has the arguments of `values`.

    `into` is like the model's params, with the axes (n, size) before each array's own.
    """
    for rows, own in _passes(model, *place):
        shape = own.result.parts[()].shape
        cotangents: dict[Any, np.ndarray] = {}
        for number, (derivative, outputs) in own.reads.items():
            part = cotangents.setdefault(derivative, np.zeros((slopes.shape[1], *shape)))
            part[:, outputs, np.arange(shape[1])] += slopes[rows, :, number].T
        views = into["unknowns"][own.unknown] if own.unknown else into["network"]
        own.write_slopes(own.slope.pull_back(cotangents), jax.tree.map(lambda view, r=rows: view[r], views))


@dataclass
class _Pass:
    """One network at a few points. `reads` has, by number, the derivative and the output at each point."""

    network: MLP
    weights: Mapping[str, Mapping[str, np.ndarray]]
    reads: dict[int, tuple[Derivative, Any]]
    unknown: str | None = None

    def run(self, x: Jet, size: Any, offset: Any, positive: bool = False) -> "_Pass":
        self.inputs, self.sums = [x], []
        for number, name in enumerate(self.network.layer_names):
            kernel = self.weights[name]["kernel"]
            if axes := self._rounded(number):
                kernel = kernel.copy()
                kernel[axes] = np.pi * np.round(kernel[axes] / np.pi)
            self.sums.append(self.inputs[-1] @ kernel + self.weights[name]["bias"])
            if number < len(self.network.hidden):
                self.inputs.append(self._activation(number))
        output = self.sums[-1]
        if "shortcut" in self.weights[name]:
            output = output + self.inputs[1] @ self.weights[name]["shortcut"]
        self.result = output.exp() * size if positive else output * size + offset
        self.slope = self.result if positive else Jet({(): np.reshape(size, (-1, 1))}, (), x.space, np)
        return self

    def write_slopes(self, cotangents: Cotangents, into: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        shortcut: Cotangents = {}
        for number, name in reversed(list(enumerate(self.network.layer_names))):
            _write_products(self.inputs[number], cotangents, into[name]["kernel"])
            into[name]["kernel"][:, :, self._rounded(number)] = 0
            if () in cotangents:
                into[name]["bias"][...] = np.moveaxis(cotangents[()], -1, 0)
            if "shortcut" in self.weights[name]:
                _write_products(self.inputs[1], cotangents, into[name]["shortcut"])
                shortcut = {d: self.weights[name]["shortcut"] @ part for d, part in cotangents.items()}
            if number:
                cotangents = {d: self.weights[name]["kernel"] @ part for d, part in cotangents.items()}
                if number == 1:
                    cotangents |= {d: cotangents[d] + part for d, part in shortcut.items()}
                cotangents = self._activation(number - 1, 1).pull_back(cotangents)

    def _activation(self, layer: int, differentiated: int = 0) -> Jet:
        sums = self.sums[layer]
        return sums.sin(differentiated) if self.network.waves and not layer else sums.tanh(differentiated)

    def _rounded(self, layer: int) -> list[int]:
        return list(self.network.periodic) if self.network.waves and not layer else []


def _passes(
    model: Any, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any
) -> Iterator[tuple[slice, _Pass]]:
    names, (params, scales) = model.names, jax.tree.map(np.asarray, (model.params, model.scales))
    points, pieces = np.asarray(points, float), len(model.regions.parts) or 1
    axes = np.eye(points.shape[1])
    for start in range(0, len(points), _POINTS_IN_THE_CACHE):
        rows = slice(start, start + _POINTS_IN_THE_CACHE)
        directions = dict(zip(names.coordinates, axes[..., None], strict=False))
        if normals is not None:
            directions[NORMAL] = axes[:, : normals.shape[1]] @ normals[rows].T
        first = 0 if pieces == 1 else len(names.fields) * np.asarray(regions[rows], int)
        for unknown in None, *(own for own in model.unknowns if own.of):
            fields = (unknown.name,) if unknown else names.fields
            own = {
                number: (derivative, 0 if unknown else first + fields.index(name))
                for number, (name, derivative) in enumerate(reads)
                if name in fields
            }
            if not own:
                continue
            x = Jet.at(points[rows].T, [d for d, _ in own.values()], directions, names.space, np)
            x = (x + -scales.center) * (1 / scales.half)
            if not unknown:
                size, offset = np.tile(scales.size, pieces), np.tile(scales.offset, pieces)
                yield rows, _Pass(model.network, params["network"], own).run(x, size, offset)
                continue
            x, name = x @ axes[:, [names.coordinates.index(c) for c in unknown.of]], unknown.name
            size = (scales.guess if unknown.positive else scales.step)[name]
            found = _Pass(UNKNOWN_FIELD, params["unknowns"][name], own, name)
            yield rows, found.run(x, size, scales.guess[name], unknown.positive)


def _write_products(inputs: Jet, cotangents: Cotangents, into: Float[np.ndarray, "n size in out"]) -> None:
    """A kernel's slopes: its inputs times the cotangents of its outputs, summed over the derivatives."""
    shared = [d for d in cotangents if d in inputs.parts]
    count, size, fan_in, fan_out = into.shape
    left, right = np.empty((count, 1, len(shared), fan_in)), np.empty((count, size, len(shared), fan_out))
    for number, d in enumerate(shared):
        left[:, 0, number], right[:, :, number] = inputs.parts[d].T, np.moveaxis(cotangents[d], -1, 0)
    np.matmul(left.swapaxes(2, 3), right, out=into)
