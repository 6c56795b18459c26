"""The function that a family fits: a few members on a common mesh, blended by functions of the ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde import polynomials
from jaxpde.family.rational import Quotient
from jaxpde.family.space import ReducedBasis
from jaxpde.physics.at import Names, Read
from jaxpde.physics.coefficients import Range
from jaxpde.solution.ansatz import Ansatz, UnknownForm

_NUMBERS_AT_ONCE = 2**21  # so that any number of points needs only megabytes


@dataclass(frozen=True, eq=False)
class Blend:
    """The weight of each kept member in each field: on each subrange, Legendre modes with these `powers`."""

    low: Float[np.ndarray, "subranges ranges"]
    high: Float[np.ndarray, "subranges ranges"]
    powers: Int[np.ndarray, "modes ranges"]
    series: Float[np.ndarray, "subranges modes fields rank"]

    def at(self, unit: Float[np.ndarray, "n ranges"], maps: Mapping[int, Any] | None = None) -> np.ndarray:
        """`maps` gives, for some axes, a polynomial in the derivative along it, the lowest order first."""
        subranges, degree = _subrange_of(unit, self.low, self.high, np), max(int(self.powers.max()), 1)
        low, high = self.low[subranges], self.high[subranges]
        lines, modes = polynomials.lines(polynomials.to_unit(unit, low, high), degree), np.ones(1)
        for axis, line in enumerate(lines):
            if maps and axis in maps:
                line = sum(
                    factor
                    * (2 / (high - low)[:, axis]) ** order
                    * (polynomials.derivative(degree, order).T @ line)
                    for order, factor in enumerate(maps[axis])
                )
            modes = modes * line[self.powers[:, axis]]
        weights = np.empty((len(unit), *self.series.shape[2:]))
        for subrange in np.unique(subranges):
            weights[subranges == subrange] = np.tensordot(
                modes.T[subranges == subrange], self.series[subrange], 1
            )
        return weights

    def traced(self, unit: Float[Array, "n ranges"]) -> Float[Array, "n fields rank"]:
        low, high, series = (
            jnp.asarray(polynomials.fresh(own)) for own in (self.low, self.high, self.series)
        )
        subranges = _subrange_of(unit, low, high, jnp)
        modes = polynomials.products(polynomials.to_unit(unit, low[subranges], high[subranges]), self.powers)
        if len(self.series) == 1:
            return jnp.tensordot(modes, series[0], 1, precision="highest")
        return jnp.sum(modes[..., None, None] * series[subranges], axis=1)


@dataclass(frozen=True, eq=False)
class Interpolant:
    """`method` names the one that made `kept`. Points have coordinates, then ranges."""

    kind: ClassVar[str] = "family.solution"
    unknowns: ClassVar[tuple[UnknownForm, ...]] = ()

    method: str
    kept: ReducedBasis
    blend: Blend | Quotient
    ranges: Mapping[str, Range]

    @property
    def names(self) -> Names:
        return self.kept.names

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.kept.periodic

    def constants(self) -> dict[str, float]:
        return {}

    def member(self, values: Mapping[str, float]) -> Ansatz:
        (weights,) = self._weights(np.array([[values[name] for name in self.ranges]]))
        return self.kept.blended(weights)

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        """A read may have derivatives along the ranges too."""
        coordinates, given = np.split(points, [len(self.names.coordinates)], axis=1)
        found = np.empty((len(points), len(reads)))
        along = [tuple(d for d in derivative if d in self.ranges) for _, derivative in reads]
        for directions in set(along):
            columns = [number for number, own in enumerate(along) if own == directions]
            spatial = [(reads[n][0], tuple(d for d in reads[n][1] if d not in self.ranges)) for n in columns]
            found[:, columns] = self._values(spatial, directions, coordinates, given, normals, regions)
        return found

    def traced(self, points: Float[Array, "n d"], given: Float[Array, "m ranges"], members: Array) -> Array:
        """The fields at points, each of the member that has its number among those `given`."""
        # The barrier keeps XLA from blending a constant member as it compiles, which it does slowly.
        unit = jax.lax.optimization_barrier(self.to_unit(given, jnp))
        return self.kept.traced(points, self.blend.traced, unit, members)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        description, arrays = self.kept.to_stored()
        ranges = [[name, *astuple(own)] for name, own in self.ranges.items()]
        description = {"method": self.method, "kept": description, "ranges": ranges}
        return description, {"kept": arrays, "blend": vars(self.blend)}

    @classmethod
    def from_stored(
        cls, description: Mapping[str, Any], arrays: Mapping[str, Any], bases: Mapping[str, Any]
    ) -> "Interpolant":
        """`bases` has each method's class of `ReducedBasis`. A save that names no method is of patches."""
        ranges = {name: Range(low, high, log=log) for name, low, high, log in description["ranges"]}
        method = description.get("method", "patches")
        kept = bases[method].from_stored(description["kept"], arrays["kept"])
        blend = Quotient if "factors" in arrays["blend"] else Blend
        return cls(method, kept, blend(**arrays["blend"]), ranges)

    def to_unit(self, given: Any, library: Any) -> Any:
        pairs = zip(self.ranges.values(), given.T, strict=True)
        return library.column_stack([own.to_unit(values, library) for own, values in pairs])

    def _weights(self, given: Float[np.ndarray, "n ranges"], directions: Sequence[str] = ()) -> np.ndarray:
        maps, factors = {}, np.ones(len(given))
        for axis, (name, own) in enumerate(self.ranges.items()):
            if order := directions.count(name):
                # In the logarithm's derivative D, the nth derivative is D (D - 1) ... (D - n + 1) / value^n.
                roots = np.arange(order) * own.log
                length = math.log(own.high / own.low) if own.log else own.high - own.low
                maps[axis] = np.poly(roots)[::-1] * (2 / length) ** np.arange(order + 1)
                factors = factors / given[:, axis] ** (order * own.log)
        return self.blend.at(self.to_unit(given, np), maps) * factors[:, None, None]

    def _values(
        self,
        reads: Sequence[Read],
        directions: Sequence[str],
        points: np.ndarray,
        given: np.ndarray,
        normals: Any,
        regions: Any,
    ) -> np.ndarray:
        if np.all(given == given[0]):
            return self.kept.blended(self._weights(given[:1], directions)[0]).values(
                reads, points, normals, regions
            )
        fields, rank = [self.names.fields.index(name) for name, _ in reads], self.blend.series.shape[-1]
        found, step = [], max(_NUMBERS_AT_ONCE // (len(reads) * rank + self.blend.series.shape[-3]), 1)
        for part in (slice(start, start + step) for start in range(0, len(points), step)):
            own = self.kept.values(
                reads, points[part], *(None if c is None else c[part] for c in (normals, regions))
            )
            found.append(np.sum(own * self._weights(given[part], directions)[:, fields], axis=2))
        return np.concatenate(found)


def _subrange_of(unit: Any, low: Any, high: Any, library: Any) -> Any:
    return library.maximum(low - unit[:, None], unit[:, None] - high).max(axis=2).argmin(axis=1)
