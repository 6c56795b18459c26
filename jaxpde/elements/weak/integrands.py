"""What multiplies a test function and its gradient at one point: in a cell, on an edge, and at a joint.

An integrand takes a point on each side, of which only a joint has two. Its result has an axis for the side
of the test function, one for the rows, and one for the test function's value and then its gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.elements.weak.divergence import Divergence
from jaxpde.elements.weak.points import Point, Pointwise

# A row that keeps less than this share of its length, once the earlier ones are taken out, adds nothing.
DEPENDENT = 1e-7


class Scales(NamedTuple):
    """`rows` multiplies the equation of each field in each region, and `diffusion` the gradients in a flux.

    `spacing` is that of the nodes, as a share of their cell.
    """

    rows: Float[Array, "regions m"]
    diffusion: Float[Array, ""]
    spacing: Float[Array, ""]


class Integrand(Protocol):
    """It is hashable, and compiled once."""

    def __call__(self, sides: Sequence[Point], scales: Scales) -> Float[Array, "sides rows 1+d"]: ...


@dataclass(frozen=True)
class Interior:
    equation: Divergence

    def __call__(self, sides: Sequence[Point], scales: Scales) -> Array:
        source, flux = self.equation(sides[0], scales.diffusion)
        return (scales.rows[sides[0].region, :, None] * jnp.column_stack([source, -flux]))[None]


@dataclass(frozen=True)
class Conditions:
    """The rows of all the conditions that hold at one place, or the integrand of an `Integral`.

    At a joint each function gives the rows that are equal, and then any jumps; with none, the `matched`
    values and normal derivatives are equal.
    """

    functions: tuple[Pointwise, ...]
    sizes: tuple[int, ...]
    matched: tuple[tuple[int, bool], ...] = ()

    def __call__(self, sides: Sequence[Point], scales: Scales | None = None) -> Array:
        rows = [function(sides[0]) for function in self.functions]
        if len(sides) > 1:
            each = zip(self.functions, self.sizes, rows, strict=True)
            rows = [own(sides[1])[:size] - first.reshape(-1, size).sum(axis=0) for own, size, first in each]
        for field, is_slope in self.matched:
            one, other = (
                jnp.sum(s.gradients[field] * s.normal) if is_slope else s.values[field] for s in sides
            )
            rows.append((other - one)[None])
        return jnp.concatenate([jnp.zeros(0), *rows])[None, :, None]


@dataclass(frozen=True)
class EdgeFlux:
    """The flux through an edge, less the multiples of the conditions that cancel its normal derivatives.

    That covers given fluxes, convection, radiation, tractions, open outlets and contacts alike. A pressure's
    value counts as a normal derivative does. Where a condition fixes a value, the test functions are zero.
    """

    equation: Divergence
    conditions: Conditions
    pressures: tuple[int, ...]

    def __call__(self, sides: Sequence[Point], scales: Scales) -> Array:
        def both(bends: Array) -> tuple[tuple[Array, Array], ...]:
            bent = [self._bent(side, own) for side, own in zip(sides, bends, strict=True)]
            fluxes = [
                sign
                * scales.rows[side.region]
                * jnp.sum(self.equation(side, scales.diffusion)[1] * side.normal, axis=1)
                for sign, side in zip((1, -1), bent, strict=False)
            ]
            return ((jnp.concatenate(fluxes), self.conditions(bent).ravel()),) * 2

        slopes, (flux, misses) = jax.jacfwd(both, has_aux=True)(
            np.zeros((len(sides), len(self.equation.order)))
        )
        by_flux, by_miss = (own.reshape(len(own), len(flux)) for own in slopes)
        return _cancelled(flux, by_flux, misses, by_miss).reshape(len(sides), -1, 1)

    def _bent(self, point: Point, bends: Array) -> Point:
        values, gradients = list(point.values), list(point.gradients)
        for field, bend in enumerate(bends):
            if field in self.pressures:
                values[field] += bend
            else:
                gradients[field] += bend * point.normal
        return point._replace(values=values, gradients=gradients)


@dataclass(frozen=True)
class Levels:
    """That of one of a term's "switches", "poles" or "ramps". Derivatives count as zero in them."""

    function: Pointwise
    kind: str
    number: int

    def __call__(self, sides: Sequence[Point], scales: Scales) -> Array:
        recording, fetch = self.function.recording, self.function.fetcher(sides[0])
        levels = recording.levels_from(lambda key: 0.0 if recording.order(key) else fetch(key), self.kind)
        return levels[self.number].reshape(1, 1, 1)


def _cancelled(flux: Array, by_flux: Array, misses: Array, by_miss: Array) -> Array:
    """By Gram-Schmidt on the conditions' slopes, in units in which each bend moves the flux alike."""
    units = _inverse_root(jnp.sum(by_flux**2, axis=0))
    by_flux, basis = by_flux * units, list[tuple[Array, Array]]()
    for row, miss in zip(by_miss * units, misses, strict=True):
        whole = jnp.sum(row**2)
        for earlier, its_miss in basis:
            share = jnp.sum(row * earlier)
            row, miss = row - share * earlier, miss - share * its_miss
        scale = _inverse_root(jnp.sum(row**2), DEPENDENT**2 * whole)
        basis.append((scale * row, scale * miss))
        flux -= jnp.sum(by_flux * basis[-1][0], axis=1) * basis[-1][1]
    return flux


def _inverse_root(squares: Array, least: Array | float = 0.0) -> Array:
    """Zero up to the `least`, with a finite slope there."""
    return jnp.where(squares > least, jax.lax.rsqrt(jnp.where(squares > least, squares, 1.0)), 0.0)
