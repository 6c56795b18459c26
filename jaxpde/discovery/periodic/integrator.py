"""A sum of terms as a rate of change for the spectral stepper, and each term apart for the regression.

A unit of time is a frame.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxpde.data.resampling import between_grids
from jaxpde.discovery.periodic.terms import Derivative, Term
from jaxpde.spectral.etdrk import COURANT, etdrk4
from jaxpde.spectral.grid import FourierGrid

Spectra = Complex[Array, "fields *modes"]
# Each input's mean over a step, its change, and its second difference.
Drive = Complex[Array, "3 inputs *modes"]

# A finer grid than the data's keeps products from aliasing, and holds some of what the data cannot show.
_REFINEMENT = 1.5
# In cycles per cell of the data: waves that are compared with it, and waves that may grow.
_COMPARED, _GROWING = 0.45, 0.3
_FILTER_RATE, _FILTER_ORDER, _MOST_GROWTH = 100, 24, 2


@dataclass(frozen=True)
class Integrator:
    """`cells` are the widths of a grid cell along each axis, relative to the first."""

    grid: tuple[int, ...]
    cells: tuple[float, ...]
    states: int
    terms: tuple[Term, ...]

    @cached_property
    def fine(self) -> FourierGrid:
        points = tuple(2 * math.ceil(_REFINEMENT * size / 2) for size in self.grid)
        return FourierGrid(points, tuple(np.multiply(self.grid, self.cells)))

    @cached_property
    def cycles(self) -> Float[np.ndarray, "axes *modes"]:
        """Of each mode of the fine grid, per cell of the data."""
        return np.array(np.broadcast_arrays(*map(np.divide, self.fine.counts, self.grid)))

    @cached_property
    def band(self) -> np.ndarray:
        """The flat indices of the modes that the data shows."""
        return np.flatnonzero(np.abs(self.cycles).max(axis=0) <= _COMPARED)

    @cached_property
    def factors(self) -> tuple[Derivative, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms if len(term) > 1 for factor in term))

    @cached_property
    def diagonal(self) -> np.ndarray:
        """By channel and term: whether it is linear in that channel, and so is integrated exactly."""
        alone = [term[0].field if len(term) == 1 else -1 for term in self.terms]
        return np.arange(self.states)[:, None] == np.array(alone, int)

    @cached_property
    def feedbacks(self) -> list[tuple[int, Derivative, Term]]:
        """Each way that a wave acts on itself: a term's number, the wave's factor, and the other factors."""
        return [
            (number, factor, term[:at] + term[at + 1 :])
            for number, term in enumerate(self.terms)
            for at, factor in enumerate(term)
            if factor.field < self.states and not factor.potential
        ]

    def symbol(self, factor: Derivative) -> np.ndarray:
        symbol = np.broadcast_to(self.fine.symbol(factor.orders, np), self.fine.modes)
        if factor.potential:
            laplacian = sum(self.fine.symbol(own, np) for own in 2 * np.eye(len(self.grid), dtype=int))
            symbol = symbol / np.where(laplacian == 0, 1, laplacian)
        return symbol.astype(np.complex64)

    def to_spectra(self, frames: Float[Array, "*lead c"]) -> Array:
        """Of frames (..., *grid, c), as (..., c, *modes)."""
        fields = jnp.moveaxis(frames, -1, -len(self.grid) - 1)
        return self.fine.to_spectra(self._regridded(fields, self.grid, self.fine.points))

    def to_frames(self, spectra: Array) -> Array:
        fields = self._regridded(self.fine.to_values(spectra), self.fine.points, self.grid)
        return jnp.moveaxis(fields, -len(self.grid) - 1, -1)

    def drives(self, inputs: Float[Array, "frames *grid inputs"]) -> Array:
        """A `Drive` for each step but the first, which only gives the second its bend."""
        if not inputs.size:
            return jnp.zeros((len(inputs) - 2, 3, 0, *self.cycles.shape[1:]), jnp.complex64)
        spectra = self.to_spectra(inputs)
        earlier, before, after = spectra[:-2], spectra[1:-1], spectra[2:]
        return jnp.stack([(before + after) / 2, after - before, after - 2 * before + earlier], axis=1)

    def fields(self, state: Spectra, drive: Drive, time: Any) -> Spectra:
        """All that a `Derivative` can name, at a `time` from 0 to 1 within a step."""
        mean, change, bend = drive
        return jnp.concatenate([state, mean + (time - 0.5) * change, change, (time - 0.5) * change, bend])

    def factor_values(self, fields: Spectra) -> Float[Array, "factors *fine"]:
        symbols = np.stack([self.symbol(factor) for factor in self.factors])
        return self.fine.to_values(symbols * fields[np.array([factor.field for factor in self.factors])])

    def factor_peaks(self, fields: Spectra) -> Float[Array, " factors"]:
        return jnp.abs(self.factor_values(fields)).reshape(len(self.factors), -1).max(axis=1)

    def each_term(self, fields: Spectra) -> Complex[Array, "terms *modes"]:
        products = iter(self.fine.to_spectra(jnp.stack(self._products(fields))) if self.factors else ())
        return jnp.stack(
            [
                next(products) if term[1:] else self.symbol(term[0]) * fields[term[0].field]
                for term in self.terms
            ]
        )

    def linear_rates(self, coefficients: Float[Array, "states terms"]) -> Spectra:
        symbols = np.stack([self.symbol(term[0]) for term in self.terms])
        rates = jnp.tensordot(
            (coefficients * self.diagonal).astype(symbols.dtype), symbols, 1, precision="highest"
        )
        most = np.float32(np.where(np.abs(self.cycles).max(axis=0) <= _GROWING, _MOST_GROWTH, 0))
        shares = (
            2 * np.abs(c) * size / fine
            for c, size, fine in zip(self.cycles, self.grid, self.fine.points, strict=True)
        )
        damping = np.float32(_FILTER_RATE * sum(share**_FILTER_ORDER for share in shares))
        return jax.lax.complex(jnp.minimum(rates.real, most) - damping, rates.imag)

    def stepper(
        self, coefficients: Float[Array, "states terms"], force: Spectra, substeps: Any, braked: bool = False
    ) -> Any:
        """`step(state, drive)`, through one frame. A gradient needs `substeps` as a plain number."""
        size = 1 / jnp.float32(substeps)
        linear = self.linear_rates(coefficients)
        by_term = jnp.expand_dims(coefficients * ~self.diagonal, range(2, 2 + len(self.grid))).swapaxes(0, 1)

        def rate(drive: Drive, brake: Any, state: Spectra, time: Array) -> Spectra:
            fields, total = self.fields(state, drive, time), force
            for number, term in enumerate(self.terms):
                if not term[1:] and not self.diagonal[:, number].all():
                    total = total + by_term[number] * self.symbol(term[0]) * fields[term[0].field]
            weights = [by_term[number] for number, term in enumerate(self.terms) if term[1:]]
            products = map(jnp.multiply, weights, self._products(fields))
            return total + brake * self.fine.to_spectra(reduce(jnp.add, products)) if weights else total

        def step(state: Spectra, drive: Drive) -> Spectra:
            brake = self._brake(coefficients, self.fields(state, drive, 0.5), size) if braked else 1
            return etdrk4(linear, partial(rate, drive, brake), size)(state, 0, substeps)

        return step

    def _brake(self, coefficients: Float[Array, "states terms"], fields: Spectra, size: Array) -> Array:
        """Below 1 for the waves that the products would turn faster than a substep can follow.

        The substeps suit the training data. A flow that grows faster thus loses detail, and stays finite.
        """
        if not self.factors:
            return jnp.float32(1)
        peak, rates = dict(zip(self.factors, self.factor_peaks(fields), strict=True)), jnp.float32(0)
        for number, factor, others in self.feedbacks:
            if others:
                strength = jnp.abs(coefficients[:, number]) * math.prod(peak[other] for other in others)
                rates = rates + jnp.tensordot(strength, np.abs(self.symbol(factor)), 0)
        return jax.lax.stop_gradient(COURANT / jnp.maximum(rates * size, COURANT))

    def _products(self, fields: Spectra) -> list[Array]:
        if not self.factors:
            return []
        values = dict(zip(self.factors, self.factor_values(fields), strict=True))
        return [reduce(jnp.multiply, map(values.__getitem__, term)) for term in self.terms if term[1:]]

    def _regridded(self, fields: Array, source: tuple[int, ...], target: tuple[int, ...]) -> Array:
        for axis, sizes in enumerate(zip(source, target, strict=True), start=-len(source)):
            points, wanted = (np.arange(size) / size for size in sizes)
            matrix = np.float32(between_grids(points, wanted, periodic=True))
            fields = jnp.moveaxis(jnp.tensordot(fields, matrix, (axis, 1), precision="highest"), -1, axis)
        return fields
