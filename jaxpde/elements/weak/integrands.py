"""What multiplies a test function and its gradient at one point: in a cell, and in conditions.

An integrand takes a point on each side, of which only a joint has two. Its result has an axis for the side
of the test function, one for the rows, and one for the test function's value and then its gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpde.elements.weak.divergence import Divergence
from jaxpde.elements.weak.points import Point, Pointwise


class Multipliers(NamedTuple):
    """`rows` multiplies the equation of each field in each region, and `diffusion` the gradients in a flux.

    `spacing` is that of the nodes, as a share of their cell. A change in a field changes each of its
    derivatives in time by a further factor of `shift`.
    """

    rows: Float[Array, "regions m"]
    diffusion: Float[Array, ""]
    spacing: Float[Array, ""]
    shift: Float[Array, ""]


class Integrand(Protocol):
    """It is hashable, and compiled once."""

    def __call__(self, sides: Sequence[Point], scales: Multipliers) -> Float[Array, "sides rows 1+d"]: ...


@dataclass(frozen=True)
class Interior:
    equation: Divergence

    @property
    def functions(self) -> tuple[Pointwise, ...]:
        return (self.equation.function,)

    def __call__(self, sides: Sequence[Point], scales: Multipliers) -> Array:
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

    def __call__(self, sides: Sequence[Point], scales: Multipliers | None = None) -> Array:
        rows = [function(sides[0]) for function in self.functions]
        if len(sides) > 1:
            each = zip(self.functions, self.sizes, rows, strict=True)
            rows = [own(sides[1])[:size] - first.reshape(-1, size).sum(axis=0) for own, size, first in each]
        for field, is_slope in self.matched:
            one, other = (
                jnp.sum(s.gradients[field] * s.normal) if is_slope else s.values[field] for s in sides
            )
            rows.append((other - one)[None])
        return jnp.concatenate(rows or [jnp.zeros(1)])[None, :, None]


@dataclass(frozen=True)
class PointEquations:
    """The rows of a condition at a point, each as the equation of one of the `count` fields."""

    functions: tuple[Pointwise]
    fields: tuple[int, ...]
    count: int

    def __call__(self, sides: Sequence[Point], scales: Multipliers) -> Array:
        return (
            jnp.zeros(self.count).at[jnp.array(self.fields)].set(self.functions[0](sides[0]))[None, :, None]
        )


@dataclass(frozen=True)
class StoredAmounts:
    """What stands inside each `at.d(..., "t")` of some functions."""

    functions: tuple[Pointwise, ...]
    in_cells: bool

    def __call__(self, sides: Sequence[Point], scales: Multipliers) -> Array:
        rows = [own(sides[0], key.number) for own in self.functions for key in own.stored]
        return jnp.stack(rows)[None, :, None]


@dataclass(frozen=True)
class SwitchLevel:
    """That of one of a term's "switches", "poles" or "ramps". Derivatives count as zero in them."""

    function: Pointwise
    kind: str
    number: int

    def __call__(self, sides: Sequence[Point], scales: Multipliers) -> Array:
        recording, fetch = self.function.recording, self.function.fetcher(sides[0])
        levels = recording.levels_from(lambda key: 0.0 if recording.order(key) else fetch(key), self.kind)
        return levels[self.number].reshape(1, 1, 1)
