"""How `c["k"]` is computed at a point from a flat dict of arrays, the leaves.

A lookup holds only names, so the values can change, and be differentiated, without a new compilation.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpde.physics.coefficients import Table
from jaxpde.physics.terms.sources import RecordedSource, Source

Leaves = Mapping[str, Any]

_ROUNDING = 1e-6
# The hull of points on a curved edge cuts off a little of it.
_SLIVER = 1e-3


@dataclass(frozen=True)
class Lookup:
    """A number, an array or an unknown: the leaf `name` itself."""

    name: str
    axes: tuple[int, ...] = ()
    parts: tuple["Lookup", ...] = ()

    def __call__(self, leaf: Callable[[str], Array], point: Array, region: Array) -> Array:
        return leaf(self.name)

    def is_beyond(self, leaves: Leaves, points: np.ndarray, regions: Any) -> np.ndarray:
        """Whether each point lies outside the range in which there are values."""
        return np.zeros(len(points), bool)

    def knots(self, leaves: Leaves) -> Iterator[tuple[int, np.ndarray]]:
        """The places along an axis at which the slope may jump."""
        for part in self.parts:
            yield from part.knots(leaves)

    def describe(self) -> list[Any]:
        return [type(self).__name__, self.name, self.axes, [part.describe() for part in self.parts]]


class Regional(Lookup):
    """One of the `parts` in each region."""

    def __call__(self, leaf: Callable[[str], Array], point: Array, region: Array) -> Array:
        return jnp.stack([part(leaf, point, region) for part in self.parts])[region.astype(jnp.int32)]

    def is_beyond(self, leaves: Leaves, points: np.ndarray, regions: Any) -> np.ndarray:
        beyond = [
            (regions == i) & part.is_beyond(leaves, points, regions) for i, part in enumerate(self.parts)
        ]
        return np.any(beyond, axis=0)


class RegionNumber(Lookup):
    """It has no leaf. Its `parts` only show that it differs among regions."""

    def __call__(self, leaf: Callable[[str], Array], point: Array, region: Array) -> Array:
        return region.astype(point.dtype)


class Grid(Lookup):
    """Multilinear in the leaf `name`, whose knots along each of the `axes` are the leaf `name.AXIS`."""

    def leaves(self, table: Table) -> dict[str, np.ndarray]:
        knots = {f"{self.name}.{axis}": own for axis, own in zip(self.axes, table._knots, strict=True)}
        return {self.name: table._values.reshape([*map(len, table._knots)]), **knots}

    def __call__(self, leaf: Callable[[str], Array], point: Array, region: Array) -> Array:
        cells, shares = [], []
        for axis in self.axes:
            knots = leaf(f"{self.name}.{axis}")
            cells.append(cell := jnp.searchsorted(knots[1:-1], point[axis], side="right"))
            shares.append((point[axis] - knots[cell]) / (knots[cell + 1] - knots[cell]))
        block = jax.lax.dynamic_slice(leaf(self.name), cells, (2,) * len(cells))
        for share in shares:
            block = block[0] + share * (block[1] - block[0])
        return block

    def is_beyond(self, leaves: Leaves, points: np.ndarray, regions: Any) -> np.ndarray:
        shares = [(points[:, axis] - knots[0]) / np.ptp(knots) for axis, knots in self.knots(leaves)]
        return np.any(np.abs(np.array(shares) - 0.5) > 0.5 + _ROUNDING, axis=0)

    def knots(self, leaves: Leaves) -> Iterator[tuple[int, np.ndarray]]:
        return ((axis, leaves[f"{self.name}.{axis}"]) for axis in self.axes)


class Scattered(Lookup):
    """Linear on Delaunay's triangles. A grid of buckets lists the few that may hold a point."""

    def leaves(self, table: Table) -> dict[str, np.ndarray]:
        from scipy.spatial import ConvexHull, Delaunay, QhullError

        box = np.array([table._points.min(axis=0), np.ptp(table._points, axis=0)])
        points = (table._points - box[0]) / box[1]
        try:
            mesh, hull = Delaunay(points), ConvexHull(points)
        except QhullError:
            raise ValueError(
                f"The points of the Table {self.name!r} lie on one line or plane. Give it fewer coordinates."
            ) from None
        solid = np.isfinite(mesh.transform).all(axis=(1, 2))
        corners, side = mesh.simplices[solid], int(len(points) ** (1 / len(self.axes)))
        cells = np.minimum(points[corners] * side, side - 1).astype(int)
        listed: dict[tuple[int, ...], list[int]] = {}
        for number, (low, high) in enumerate(zip(cells.min(axis=1), cells.max(axis=1) + 1, strict=True)):
            for cell in product(*map(range, low, high)):
                listed.setdefault(cell, []).append(number)
        buckets = np.zeros((*[side] * len(self.axes), max(map(len, listed.values()))))
        for cell, numbers in listed.items():
            buckets[cell] = np.resize(numbers, buckets.shape[-1])
        arrays = {"box": box, "hull": hull.equations, "buckets": buckets, "corners": 1.0 * corners}
        arrays["transforms"] = mesh.transform[solid]
        return {self.name: table._values} | {f"{self.name}.{part}": array for part, array in arrays.items()}

    def __call__(self, leaf: Callable[[str], Array], point: Array, region: Array) -> Array:
        box, buckets, corners, transforms = (
            leaf(f"{self.name}.{part}") for part in ("box", "buckets", "corners", "transforms")
        )
        place = (point[np.array(self.axes)] - box[0]) / box[1]
        cell = jnp.clip(place * len(buckets), 0, len(buckets) - 1).astype(jnp.int32)
        near = buckets[tuple(cell)].astype(jnp.int32)
        shares = jnp.sum(transforms[near, :-1] * (place - transforms[near, -1:]), axis=-1)
        shares = jnp.column_stack([shares, 1 - shares.sum(axis=1)])
        best = shares.min(axis=1).argmax()
        inside = jnp.where(shares[best] < -_ROUNDING, 0, shares[best])
        return jnp.sum(inside * leaf(self.name)[corners[near[best]].astype(jnp.int32)]) / inside.sum()

    def is_beyond(self, leaves: Leaves, points: np.ndarray, regions: Any) -> np.ndarray:
        box, beyond = leaves[f"{self.name}.box"], np.zeros(len(points), bool)
        places = (points[:, self.axes] - box[0]) / box[1]
        for *normal, offset in leaves[f"{self.name}.hull"]:
            beyond |= places @ normal + offset > _SLIVER
        return beyond


@dataclass(frozen=True)
class Computed(Lookup):
    """The leaf `name`, which is one, times a `source` that is a function of the place.

    A save cannot hold the source. Until it is given another, one that was loaded refuses to be read.
    """

    source: Source | None = None

    def __call__(self, leaf: Callable[[str], Array], point: Array, region: Array) -> Array:
        if not self.source:
            raise ValueError(
                f"The coefficient {self.name!r} was a function or a solution, which this save does not hold. "
                "Solve again from it, by jp.solve(problem, init=solution)."
            )
        return leaf(self.name) * self.source(leaf, point, region)

    def is_beyond(self, leaves: Leaves, points: np.ndarray, regions: Any) -> np.ndarray:
        return self.source.is_beyond(points) if self.source else np.zeros(len(points), bool)

    def __reduce__(self) -> tuple[Any, ...]:
        is_traced = isinstance(self.source, RecordedSource)
        return Computed, (self.name, self.axes, (), None if is_traced else self.source)


def from_description(kind: str, name: str, axes: list[int], parts: list[Any]) -> Lookup:
    classes = {own.__name__: own for own in (Lookup, Regional, RegionNumber, Grid, Scattered, Computed)}
    return classes[kind](name, tuple(axes), tuple(from_description(*part) for part in parts))
