"""Products of Legendre polynomials of bounded total degree, each with a mean square of one on [-1, 1].

Modes are sorted by degree, so those of a lower degree always come first.
"""

from functools import cache, lru_cache, reduce
from itertools import product
from math import comb
from operator import mul
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.polynomial import legendre

Orders = tuple[int, ...]


def count(dimension: int, degree: int) -> int:
    return comb(degree + dimension, dimension) if degree >= 0 else 0


@cache
def exponents(dimension: int, degree: int) -> Int[np.ndarray, "modes dimension"]:
    """Modes that share their last exponent are in the order that they have without that axis."""
    modes = [mode for mode in product(range(degree + 1), repeat=dimension) if sum(mode) <= degree]
    modes.sort(key=lambda mode: [sum(mode[:end]) for end in range(dimension, 0, -1)])
    return np.array(modes, int).reshape(len(modes), dimension)


@cache
def without_last_axis(dimension: int, degree: int) -> Int[np.ndarray, " modes"]:
    """For each mode, the number of its factor in all the axes but the last."""
    numbers = {tuple(mode): number for number, mode in enumerate(exponents(dimension - 1, degree))}
    return np.array([numbers[tuple(mode[:-1])] for mode in exponents(dimension, degree)])


def swept(matrix: np.ndarray, dimension: int, degree: int) -> Float[np.ndarray, "modes modes"]:
    """A map of the modes in all the axes but the last, as a map of the modes in all."""
    factors, last = without_last_axis(dimension, degree), exponents(dimension, degree)[:, -1]
    return matrix[factors][:, factors] * (last[:, None] == last)


@cache
def gauss(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes on [-1, 1], and weights that sum to one."""
    nodes, weights = legendre.leggauss(points)
    return nodes, weights / 2


def lines(unit: Float[np.ndarray, "m d"], degree: int) -> Float[np.ndarray, "d degree+1 m"]:
    """Each polynomial of one variable, along each axis."""
    return np.ascontiguousarray((legendre.legvander(unit.T, degree) * _norms(degree)).transpose(0, 2, 1))


def table(along: Float[np.ndarray, "d degree+1 m"], orders: Orders) -> Float[np.ndarray, "modes m"]:
    """A derivative of each mode, at the points whose `lines` are given."""
    dimension, degree = len(along), along.shape[1] - 1
    result = None
    for line, order, powers in zip(along, orders, exponents(dimension, degree).T, strict=True):
        factor = (derivative(degree, order).T @ line if order else line)[powers]
        result = factor if result is None else np.multiply(result, factor, out=result)
    return np.ones((1, along.shape[2])) if result is None else result


@cache
def derivative(degree: int, order: int) -> Float[np.ndarray, "degree+1 degree+1"]:
    """From the coefficients of a polynomial in one variable to those of its derivative."""
    first = np.zeros((degree + 1, degree + 1))
    first[:degree] = legendre.legder(np.diag(_norms(degree)))[:degree]
    return np.linalg.matrix_power(first / _norms(degree)[:, None], order)


@lru_cache(maxsize=64)
def differentiation(degree: int, orders: Orders) -> Float[np.ndarray, "modes modes"]:
    return combined([derivative(degree, order) for order in orders], degree)


@lru_cache(maxsize=4096)
def restriction(degree: int, low: float, high: float) -> Float[np.ndarray, "degree+1 degree+1"]:
    """From coefficients on [-1, 1] to those of the same polynomial on the part from `low` to `high`."""
    if (low, high) == (-1, 1):
        return np.eye(degree + 1)
    nodes, weights = gauss(degree + 1)
    own, whole = lines(np.column_stack([nodes, from_unit(nodes, low, high)]), degree)
    matrix = np.triu((own * weights) @ whole.T)
    matrix[0, 0] = 1  # exactly, so that a large constant level leaks into nothing else
    return matrix


def combined(matrices: list[np.ndarray], degree: int) -> Float[np.ndarray, "modes modes"]:
    """One map for each axis, as a map of the modes."""
    powers = exponents(len(matrices), degree).T
    return reduce(mul, (matrix[own][:, own] for matrix, own in zip(matrices, powers, strict=True)))


def to_unit(points: Any, low: Any, high: Any) -> Any:
    return ((points - low) - (high - points)) / (high - low)


def from_unit(unit: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """The ends map exactly, as a condition such as `at.y == 1` needs."""
    return low * (1 - unit) / 2 + high * (1 + unit) / 2


def products(unit: Float[Array, "n d"], powers: Int[np.ndarray, "modes d"]) -> Float[Array, "n modes"]:
    """Products of the Legendre polynomials, one factor for each axis, as pure JAX."""

    def following(pair: tuple[Array, Array], n: Array) -> tuple[tuple[Array, Array], Array]:
        return (pair[1], ((2 * n + 1) * unit * pair[1] - n * pair[0]) / (n + 1)), pair[1]

    # Unrolled, the recurrence would be fused into every mode, and repeated for each.
    degrees = jnp.arange(powers.max() + 1, dtype=unit.dtype)
    _, lines = jax.lax.scan(following, (jnp.zeros_like(unit), jnp.ones_like(unit)), degrees)
    result = jnp.asarray(mode_norms(powers)[:, None], unit.dtype)
    for axis, own in enumerate(powers.T):
        result = result * lines[:, :, axis][own]
    return result.T


def fresh(array: np.ndarray) -> Any:
    """JAX remembers the precision in which it first traced an array object, whatever x64 says later."""
    return array.view()


def mode_norms(powers: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * powers + 1.0).prod(axis=1)


def _norms(degree: int) -> np.ndarray:
    return np.sqrt(2 * np.arange(degree + 1) + 1)
