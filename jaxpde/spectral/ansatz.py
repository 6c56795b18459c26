"""What a spectral march leaves: Fourier modes in space, times polynomials in each slab of time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxpde import polynomials
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names, Read
from jaxpde.physics.expansion import expand
from jaxpde.solution.ansatz import UnknownForm
from jaxpde.spectral.grid import marginals, powers, resized, tails, wave_counts
from jaxpde.training.machine import check_fits

Series = Complex[np.ndarray, "fields degrees *modes"]

# The most numbers that an evaluation holds at once.
_CHUNK = 2**22
# Points that share a coordinate are summed together if there are so many, and so many terms are left.
_WORTH_SHARING = 2**13
# A box spans so many of the shortest waves along each axis, unless that would make too many.
_WAVES_IN_A_BOX, _MOST_BOXES = 4, {1: 256, 2: 12, 3: 4}
# A truncation, which stands in for a poorer solution, leaves out so many times the error.
_POORER = 2.0


@dataclass(frozen=True, eq=False)
class FourierSeries:
    """Each of the `slabs` lies between two of the `ends`, and it is NaN beyond the last.

    A slab has the coefficients of normalised Legendre polynomials in time, and of the modes of `lengths`
    from `origin`. The fields repeat so often within the box. `errors` has each slab's, for each field.
    """

    kind: ClassVar[str] = "spectral.solution"
    unknowns: ClassVar[tuple[UnknownForm, ...]] = ()

    names: Names
    origin: tuple[float, ...]
    lengths: tuple[float, ...]
    repeats: tuple[int, ...]
    ends: tuple[float, ...]
    slabs: tuple[Series, ...] = ()
    errors: tuple[np.ndarray, ...] = ()

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.names.space

    def constants(self) -> dict[str, float]:
        return {}

    def extended(self, end: float, slab: Series, error: np.ndarray) -> "FourierSeries":
        return replace(self, ends=(*self.ends, end), slabs=(*self.slabs, slab), errors=(*self.errors, error))

    def truncated(self, domain: Domain) -> "FourierSeries":
        return replace(
            self,
            slabs=tuple(trimmed(own, _POORER * e) for own, e in zip(self.slabs, self.errors, strict=True)),
        )

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """It is smooth all over each slab, but a rule of few points can follow only a few waves."""
        corners: list[Any] = []
        for number, slab in enumerate(self.slabs):
            cuts = {TIME: np.array(self.ends[number : number + 2])}
            each = zip(
                self.names.space,
                wave_counts(slab.shape[2:]),
                self.origin,
                self.lengths,
                self.repeats,
                strict=True,
            )
            for name, waves, low, length, repeats in each:
                count = np.clip(waves.max() * repeats // _WAVES_IN_A_BOX, 1, _MOST_BOXES[len(self.origin)])
                cuts[name] = np.linspace(low, low + length * repeats, count + 1)
            sides = [cuts[name] for name in self.names.coordinates]
            corners += zip(
                product(*(own[:-1] for own in sides)), product(*(own[1:] for own in sides)), strict=True
            )
        lows, highs = np.reshape(corners, (-1, 2, len(self.names.coordinates))).swapaxes(0, 1)
        return lows, highs

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        expansion = expand(tuple(reads), self.names, (TIME, *self.names.space))
        own, plain = (
            np.asarray(points, float)[:, self._columns],
            np.full((len(expansion.plains), len(points)), np.nan),
        )
        numbers = self._slab_numbers(own[:, 0], np)
        order = np.argsort(numbers, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            if len(rows) and (number := numbers[rows[0]]) < len(self.slabs):
                for field, slab in enumerate(self.slabs[number]):
                    if wanted := [n for n, (read, _) in enumerate(expansion.plains) if read == field]:
                        orders = np.array([expansion.plains[n][1] for n in wanted])
                        plain[np.array(wanted)[:, None], rows] = self._summed(
                            number, slab, [*range(slab.ndim)], own[rows], orders
                        )
        return expansion.to_reads(plain, None if normals is None else np.asarray(normals)[:, self._columns]).T

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        if not self.slabs:
            return jnp.full((len(points), len(self.names.fields)), jnp.nan, points.dtype)
        slabs, ends = (
            jnp.asarray(self._padded, jnp.result_type(points, 1j)),
            jnp.asarray(self.ends, points.dtype),
        )

        def at_point(point: Array) -> Array:
            number = self._slab_numbers(point[0], jnp)
            own = jnp.minimum(number, len(slabs) - 1)
            series, unit = slabs[own], 2 * (point[0] - ends[own]) / (ends[own + 1] - ends[own]) - 1
            for axis in range(len(point) - 1, 0, -1):
                series = jnp.sum(series * self._waves(slabs.shape[3:], axis - 1, point[axis], jnp), axis=-1)
            lines = [jnp.ones_like(unit), unit]
            for n in range(1, series.shape[1]):
                lines.append(((2 * n + 1) * unit * lines[n] - n * lines[n - 1]) / (n + 1))
            found = sum(math.sqrt(2 * n + 1) * lines[n] * part for n, part in enumerate(series.real.T))
            return jnp.where(number < len(slabs), found, jnp.nan)

        return jax.lax.map(at_point, points[:, self._columns], batch_size=max(_CHUNK // slabs[0].size, 1))

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"names": asdict(self.names)}, self.to_arrays()

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "FourierSeries":
        return cls.from_arrays(
            Names(**{key: tuple(own) for key, own in description["names"].items()}), arrays
        )

    def to_arrays(self) -> dict[str, Any]:
        arrays = {name: np.array(getattr(self, name)) for name in ("origin", "lengths", "repeats", "ends")}
        if self.slabs:
            flat = np.concatenate([own.ravel() for own in self.slabs])
            arrays |= {"shapes": np.array([own.shape for own in self.slabs]), "errors": np.array(self.errors)}
            arrays["coefficients"] = flat.view(flat.real.dtype)
        return arrays

    @classmethod
    def from_arrays(cls, names: Names, arrays: Mapping[str, Any]) -> "FourierSeries":
        made = cls(
            names, *(tuple(arrays[name].tolist()) for name in ("origin", "lengths", "repeats", "ends"))
        )
        if "shapes" not in arrays:
            return made
        flat, shapes = np.ascontiguousarray(arrays["coefficients"]), arrays["shapes"]
        parts = np.split(flat.view(np.result_type(flat, 1j)), np.cumsum(shapes.prod(axis=1))[:-1])
        return replace(made, slabs=tuple(map(np.reshape, parts, shapes)), errors=tuple(arrays["errors"]))

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([self.names.coordinates.index(name) for name in (TIME, *self.names.space)])

    @property
    def _padded(self) -> np.ndarray:
        fields, degrees, *modes = np.max([own.shape for own in self.slabs], axis=0)
        needed = 32.0 * len(self.slabs) * fields * degrees * math.prod(modes)
        check_fits("This solution as a JAX function", needed, "Call the solution itself.")
        padded = np.zeros((len(self.slabs), fields, degrees, *modes), complex)
        for slab, own in zip(padded, self.slabs, strict=True):
            slab[:, : own.shape[1]] = resized(own, modes)
        return padded

    def _slab_numbers(self, times: Any, library: Any) -> Any:
        """A time just beyond the last end, as rounding leaves one, still counts."""
        ends = np.array(self.ends[1:])
        ends[-1:] += 1e-3 * (self.ends[-1] - self.ends[-2]) if self.slabs else 0
        return library.searchsorted(library.asarray(ends), times)

    def _waves(self, modes: Sequence[int], axis: int, places: Any, library: Any, order: int = 0) -> Any:
        """Each mode along an axis of space, at the places."""
        rates = 2j * np.pi * wave_counts(modes)[axis] / self.lengths[axis]
        factors = rates**order * (powers(np.ones(len(rates))) if axis == len(modes) - 1 else 1)
        return factors * library.exp((places - self.origin[axis])[..., None] * rates)

    def _table(
        self, number: int, axis: int, places: np.ndarray, orders: Sequence[int] | np.ndarray
    ) -> Complex[np.ndarray, "orders n size"]:
        """Some derivatives of a slab's basis along time, which is axis 0, or along an axis of space."""
        _, degrees, *modes = self.slabs[number].shape
        if axis:
            distinct, back = np.unique(places, return_inverse=True)
            rates = 2j * np.pi * wave_counts(modes)[axis - 1] / self.lengths[axis - 1]
            return (self._waves(modes, axis - 1, distinct, np) * rates ** np.reshape(orders, (-1, 1, 1)))[
                :, back
            ]
        low, high = self.ends[number : number + 2]
        lines = polynomials.lines((2 * (places[:, None] - low) / (high - low) - 1).clip(-1, 1), degrees - 1)
        return np.array([polynomials.table(lines, (n,)).T * (2 / (high - low)) ** n for n in orders])

    def _summed(
        self, number: int, series: np.ndarray, axes: list[int], points: np.ndarray, orders: np.ndarray
    ) -> Float[np.ndarray, "orders n"]:
        """Derivatives of a series along some `axes`. The axis that leaves least to do is summed first.

        So a grid of points, or a section, costs far less than as many scattered ones.
        """
        distinct = [np.unique(points[:, axis], return_inverse=True) for axis in axes]
        first = int(
            np.argmin([len(own) / size for (own, _), size in zip(distinct, series.shape, strict=True)])
        )
        (places, back), axis, rest = distinct[first], axes[first], axes[:first] + axes[first + 1 :]
        left, found = series.size // series.shape[first], np.empty((len(orders), len(points)))
        is_shared = (
            rest and len(points) / len(places) * left > _WORTH_SHARING and len(points) > 2 * len(places)
        )
        chunk = max(_CHUNK // (max(series.shape[first], left) * len(orders)), 1)
        groups = back // chunk if is_shared or not rest else np.argsort(np.argsort(back)) // chunk
        for rows in (np.flatnonzero(groups == group) for group in range(groups.max() + 1)):
            low, high = back[rows].min(), back[rows].max() + 1
            kinds = np.unique(orders[:, axis])
            others = (
                []
                if is_shared
                else [self._table(number, own, points[rows, own], orders[:, own]) for own in rest]
            )
            for order, table in zip(kinds, self._table(number, axis, places[low:high], kinds), strict=True):
                part, wanted = (
                    np.tensordot(table, series, (1, first)),
                    np.flatnonzero(orders[:, axis] == order),
                )
                if is_shared:
                    for place, own in enumerate(part, start=low):
                        at = rows[back[rows] == place]
                        found[np.ix_(wanted, at)] = self._summed(
                            number, own, rest, points[at], orders[wanted]
                        )
                    continue
                part = part[back[rows] - low]
                for n in wanted:
                    own = part
                    for tables in reversed(others):
                        own = np.einsum("n...k,nk->n...", own, tables[n])
                    found[n, rows] = own.real
        return found


def trimmed(slab: Series, allowed: Float[np.ndarray, " fields"]) -> Series:
    """Less its highest modes and degrees, and in half the bytes, as far as the loss is allowed."""
    share = (allowed[:, None] / slab.ndim) ** 2
    by_degree = powers(slab).sum(axis=tuple(range(2, slab.ndim)))
    degrees = np.sum(np.cumsum(by_degree[:, ::-1], axis=1) > share, axis=1).max()
    waves = [
        max(np.sum(own.sum(axis=1) > share, axis=1).max(), 1) for own in tails(marginals(slab, slab.ndim - 2))
    ]
    kept = resized(slab[:, : max(degrees, 1)], (*(2 * own - 1 for own in waves[:-1]), waves[-1]))
    size = by_degree.sum(axis=1, keepdims=True)
    is_single = (np.finfo(np.float32).eps ** 2 * size <= share).all() and (
        (size == 0) | (np.abs(np.log10(size + 1e-300)) < 30)
    ).all()
    return kept.astype(np.complex64 if is_single else slab.dtype)
