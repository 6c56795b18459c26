"""Residuals on the host, with their slopes in what they read, and from those their natural sizes."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.at import Names
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL
from jaxpde.physics.terms import Seam, Term
from jaxpde.physics.terms.rows import Row, Rows, in_chunks, take


@dataclass(frozen=True)
class FieldScales:
    """What residuals are measured against: the domain's half-widths, and how much each field varies.

    A spread is a number, or an array with one for each region.
    """

    names: Names
    half: np.ndarray
    spreads: Mapping[str, Any]


@dataclass(frozen=True)
class Linearised:
    """A term at some rows: what it reads there, its residuals, and their slopes.

    Under an ansatz it also has each field's value and gradient at the rows.
    """

    term: Term
    rows: Rows
    values: Float[np.ndarray, "n reads"]
    residuals: Float[np.ndarray, "n size"]
    slopes: Float[np.ndarray, "n size reads"]
    constant_slopes: dict[str, np.ndarray]
    fields: Mapping[str, Float[np.ndarray, "n 1+d"]] | None = None

    def by_region(self) -> Iterator[tuple[Any, "Linearised"]]:
        """The rows of each region, with their index. Materials may differ by orders of magnitude."""
        if "region" not in self.rows or self.term.is_global:
            yield slice(None), self
            return
        for index in (self.rows["region"] == region for region in np.unique(self.rows["region"])):
            yield index, self.at(index)

    def at(self, index: Any) -> "Linearised":
        """Some of the rows. A term that takes all its rows as one keeps them."""
        if self.term.is_global:
            return self
        arrays = self.values, self.residuals, self.slopes, self.constant_slopes, self.fields
        return Linearised(self.term, take(self.rows, index), *jax.tree.map(itemgetter(index), arrays))

    def leverage(self, unknown: str) -> Float[np.ndarray, " size"]:
        """The mean slope of each residual in an unknown, be it a constant or a field."""
        if unknown in self.constant_slopes:
            return np.abs(self.constant_slopes[unknown]).mean(axis=0)
        return np.abs(self.slopes).mean(axis=0) @ [1.0 * (read == (unknown, ())) for read in self.term.reads]

    def least_magnitudes(self, scales: FieldScales) -> Float[np.ndarray, "n reads"]:
        """What each read would be for a field that changes by its spread over half of the domain."""
        return self._implied(scales, lambda name, spread: 1 / scales.half)

    def magnitudes(self, scales: FieldScales) -> Float[np.ndarray, "n reads"]:
        """How large each read is. A value counts by its field's spread, since its zero is arbitrary.

        A Laplacian or a flux may vanish where the field is far from flat, so the gradient has a say.
        """

        def rates(name: str, spread: Any) -> np.ndarray:
            gradient = np.abs(self.fields[name][:, 1:]) if self.fields else 0
            return np.maximum(1 / scales.half, gradient / np.maximum(spread, 1e-300)[..., None])

        is_derivative = [
            bool(derivative) and not isinstance(self.term, Seam) for _, derivative in self.term.reads
        ]
        return np.maximum(self._implied(scales, rates), np.abs(self.values) * is_derivative)

    def sizes(self, scales: FieldScales) -> Float[np.ndarray, "n size"]:
        """The size, at each row, of the parts that cancel in a residual. It has the residual's units."""
        return np.einsum("nmr,nr->nm", np.abs(self.slopes), self.magnitudes(scales))

    def _implied(self, scales: FieldScales, rates: Callable[[str, Any], np.ndarray]) -> np.ndarray:
        implied = np.empty(self.values.shape)
        for column, (name, derivative) in enumerate(self.term.reads):
            spread = scales.spreads[name]
            spread = spread[self.term.regions(self.rows, column)] if np.ndim(spread) else spread
            along = rates(name, spread)
            rate = dict(zip(scales.names.coordinates, along.T, strict=True))
            rate[LAPLACIAN[0]] = sum(rate[coordinate] ** 2 for coordinate in scales.names.space)
            rate[NORMAL] = np.sum(np.abs(self.rows.get("normal", 0)) * along, axis=-1)
            implied[:, column] = math.prod((rate[d] for d in derivative), start=spread)
        return implied


def linearise(term: Term, values: np.ndarray, rows: Rows, constants: Mapping[str, Any]) -> Linearised:
    residuals, slopes, constant_slopes = _with_slopes(term, values, rows, constants)
    return Linearised(term, rows, values, term.combine(residuals, rows), slopes, constant_slopes)


def lacks_slope(part: Linearised, constants: Mapping[str, Any], unknowns: tuple[str, ...]) -> np.ndarray:
    """Whether a backward pass gives no finite slope at each row, as for a root at zero."""
    _, slopes, by_name = _with_slopes(part.term, part.values, part.rows, constants, backward=True)
    return ~np.isfinite(slopes.sum(axis=2) + sum(by_name[name] for name in unknowns)).all(axis=1)


def natural_size(unknown: str, parts: list[Linearised], scales: FieldScales) -> float:
    """The least change in an unknown that would change some residual by its whole size."""
    sizes = [part.sizes(scales).mean(axis=0) for part in parts]
    leverage = max(
        np.max(p.leverage(unknown) / np.where(s > 0, s, np.inf)) for p, s in zip(parts, sizes, strict=True)
    )
    return float(1 / leverage) if leverage > 0 else 1.0


def _with_slopes(
    term: Term, values: np.ndarray, rows: Rows, constants: Mapping[str, Any], backward: bool = False
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The residuals, and their slopes in the reads and in each constant that is one number.

    Those constants go as one vector, as every output of its own would take its time to compile.
    """
    arrays = {name: np.asarray(value, float) for name, value in constants.items()}
    names = tuple(sorted(name for name, value in arrays.items() if not value.ndim))
    scalars = np.array([arrays.pop(name) for name in names])
    program = partial(_linearise, term, names, backward, scalars, arrays)
    residuals, (slopes, by_scalar) = in_chunks(program, (values, rows))
    return residuals, slopes, dict(zip(names, np.moveaxis(by_scalar, -1, 0), strict=True))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _linearise(
    term: Term,
    names: tuple[str, ...],
    backward: bool,
    scalars: Array,
    arrays: dict[str, Array],
    batch: tuple[Array, Row],
) -> Any:
    def one(values: Array, row: Row) -> Any:
        def residuals(values: Array, scalars: Array) -> Array:
            return term.evaluate(values, row, arrays | dict(zip(names, scalars, strict=True)))

        slopes = (jax.jacrev if backward else jax.jacfwd)(residuals, argnums=(0, 1))
        return residuals(values, scalars), slopes(values, scalars)

    return jax.vmap(one)(*batch)
