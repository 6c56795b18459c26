"""The function that a family fits: a few members on common boxes, blended by polynomials in the ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde import polynomials
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis import compiled
from jaxpde.physics.at import Names, Read
from jaxpde.physics.coefficients import Range
from jaxpde.solution.ansatz import UnknownForm

_NUMBERS_AT_ONCE = 2**21
_MOST_BLENDED_BOXES = 2**15


@dataclass(frozen=True, eq=False)
class Blend:
    """The weight of each kept member in each field: on each piece, Legendre modes with these `powers`."""

    low: Float[np.ndarray, "pieces ranges"]
    high: Float[np.ndarray, "pieces ranges"]
    powers: Int[np.ndarray, "modes ranges"]
    series: Float[np.ndarray, "pieces modes fields rank"]

    def at(self, unit: Float[np.ndarray, "n ranges"], maps: Mapping[int, Any] | None = None) -> np.ndarray:
        """`maps` gives, for some axes, a polynomial in the derivative along it, the lowest order first."""
        pieces, degree = _piece_of(unit, self.low, self.high, np), max(int(self.powers.max()), 1)
        low, high = self.low[pieces], self.high[pieces]
        lines, modes = polynomials.lines(polynomials.to_unit(unit, low, high), degree), 1.0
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
        for piece in np.unique(pieces):
            weights[pieces == piece] = np.tensordot(modes.T[pieces == piece], self.series[piece], 1)  # type: ignore[attr-defined]
        return weights

    def traced(self, unit: Float[Array, "n ranges"]) -> Float[Array, "n fields rank"]:
        low, high, series = (
            jnp.asarray(polynomials.fresh(own)) for own in (self.low, self.high, self.series)
        )
        pieces = _piece_of(unit, low, high, jnp)
        modes = polynomials.products(polynomials.to_unit(unit, low[pieces], high[pieces]), self.powers)
        if len(self.series) == 1:
            return jnp.tensordot(modes, series[0], 1, precision="highest")
        return jnp.sum(modes[..., None, None] * series[pieces], axis=1)


@dataclass(frozen=True, eq=False)
class Interpolant:
    """The mosaic of `kept` has `rank` columns for each field. Points have coordinates, then ranges."""

    kind: ClassVar[str] = "family.solution"
    unknowns: ClassVar[tuple[UnknownForm, ...]] = ()

    kept: Patchwork
    blend: Blend
    ranges: Mapping[str, Range]

    @property
    def names(self) -> Names:
        return self.kept.names

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.kept.periodic

    def constants(self) -> dict[str, float]:
        return {}

    def member(self, values: Mapping[str, float]) -> Patchwork:
        (weights,) = self._weights(np.array([[values[name] for name in self.ranges]]))
        return self._blended(weights)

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
        mosaic, (points, regions) = self.kept.mosaic, self.kept.located(points)
        basis = jnp.asarray(self._basis.transpose(0, 2, 3, 1))
        # The barrier keeps XLA from blending a constant member as it compiles, which it does slowly.
        unit = jax.lax.optimization_barrier(self.to_unit(given, jnp))
        if len(unit) * len(basis) <= min(len(points), max(_MOST_BLENDED_BOXES, len(basis))):
            # With many points for each member, it is cheaper to blend each box once.
            blended = jnp.einsum("kfr,bfrm->kbfm", self.blend.traced(unit), basis, precision="highest")
            sets = blended.reshape(-1, *blended.shape[2:])
            return compiled.fields_at(mosaic, sets, points, regions, members * len(basis))

        def chunk(points: Array, regions: Array, unit: Array) -> Array:
            boxes, place = compiled.placed(mosaic, points, regions)
            own = jnp.einsum("nfrm,nfr->nfm", basis[boxes], self.blend.traced(unit), precision="highest")
            return compiled.summed(own, place, mosaic.degree, len(members))

        return compiled.in_chunks(chunk, basis.size // len(basis), points, regions, unit[members])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        description, arrays = self.kept.to_stored()
        ranges = [[name, *astuple(own)] for name, own in self.ranges.items()]
        return {"kept": description, "ranges": ranges}, {"kept": arrays, "blend": vars(self.blend)}

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Interpolant":
        ranges = {name: Range(low, high, log=log) for name, low, high, log in description["ranges"]}
        return cls(
            Patchwork.from_stored(description["kept"], arrays["kept"]), Blend(**arrays["blend"]), ranges
        )

    @property
    def _rank(self) -> int:
        return self.blend.series.shape[-1]

    @property
    def _basis(self) -> Float[np.ndarray, "boxes modes fields rank"]:
        coefficients = self.kept.mosaic.coefficients
        return coefficients.reshape(*coefficients.shape[:2], -1, self._rank)

    def to_unit(self, given: Any, library: Any) -> Any:
        pairs = zip(self.ranges.values(), given.T, strict=True)
        return library.column_stack([own.to_unit(values, library) for own, values in pairs])

    def _blended(self, weights: Float[np.ndarray, "fields rank"]) -> Patchwork:
        coefficients = np.einsum("bmfr,fr->bmf", self._basis, weights)
        return replace(self.kept, mosaic=self.kept.mosaic.with_coefficients(coefficients))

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
            return self._blended(self._weights(given[:1], directions)[0]).values(
                reads, points, normals, regions
            )
        # Each kept member is read as a field of its own.
        labels = [[f"{name} {number}" for number in range(self._rank)] for name in self.names.fields]
        apart = replace(self.kept, names=Names(self.names.coordinates, tuple(np.ravel(labels).tolist())))
        fields = [self.names.fields.index(name) for name, _ in reads]
        each = [
            (label, read[1]) for field, read in zip(fields, reads, strict=True) for label in labels[field]
        ]
        found, step = [], max(_NUMBERS_AT_ONCE // (len(each) + len(self.blend.powers)), 1)
        for part in (slice(start, start + step) for start in range(0, len(points), step)):
            own = apart.values(
                each, points[part], *(None if c is None else c[part] for c in (normals, regions))
            )
            weights = self._weights(given[part], directions)[:, fields]
            found.append(np.sum(own.reshape(weights.shape) * weights, axis=2))
        return np.concatenate(found)


def _piece_of(unit: Any, low: Any, high: Any, library: Any) -> Any:
    return library.maximum(low - unit[:, None], unit[:, None] - high).max(axis=2).argmin(axis=1)
