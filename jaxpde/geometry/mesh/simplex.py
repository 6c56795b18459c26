"""Polynomials and quadrature on a point, a line, a triangle or a tetrahedron, in barycentric coordinates.

A polynomial is held by its Bernstein coefficients, in the order of `indices`. Saves rely on that order.
Derivatives are along the edges from the first vertex.
"""

import math
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int


class Quadrature(NamedTuple):
    """The weights add up to the measure of the unit simplex."""

    points: Float[np.ndarray, "q d+1"]
    weights: Float[np.ndarray, " q"]


@cache
def indices(dimension: int, degree: int) -> Int[np.ndarray, "n d+1"]:
    """The power of each barycentric coordinate. At degree one they are the vertices in turn."""
    rows = [row for row in product(range(degree, -1, -1), repeat=dimension + 1) if sum(row) == degree]
    return np.array(rows).reshape(-1, dimension + 1)


def degree_of(dimension: int, count: int) -> int:
    return next(degree for degree in range(count) if math.comb(dimension + degree, degree) == count)


def bernstein(points: Any, degree: int, library: Any = np) -> Any:
    """The basis at points (..., d+1), along a new last axis. The `library` is NumPy or jax.numpy."""
    powers = indices(points.shape[-1] - 1, degree)
    counts = np.array([math.factorial(degree) // math.prod(map(math.factorial, row)) for row in powers])
    # With the points along the last axis, each step is a long run over memory.
    rows = library.moveaxis(points, -1, 0).reshape(points.shape[-1], -1)
    table = [library.ones_like(rows)]
    for _ in range(degree):
        table.append(table[-1] * rows)
    stacked, found = library.stack(table, axis=1), counts.astype(points.dtype)[:, None]
    for each, own in zip(stacked, powers.T, strict=True):
        found = found * each[own]
    return found.T.reshape(*points.shape[:-1], len(powers))


@cache
def derivatives(dimension: int, degree: int) -> Float[np.ndarray, "d lower n"]:
    """From a polynomial's coefficients to those of its derivatives, which have one degree less."""
    raised = indices(dimension, degree - 1)[None] + np.eye(dimension + 1, dtype=int)[:, None]
    picks = (raised[:, :, None] == indices(dimension, degree)).all(axis=-1)
    return degree * (1.0 * picks[1:] - picks[0])


def jets(points: Float[np.ndarray, "q d+1"], degree: int) -> Float[np.ndarray, "1+d q n"]:
    """The basis, and then its derivatives."""
    slopes = bernstein(points, degree - 1) @ derivatives(points.shape[1] - 1, degree)
    return np.concatenate([bernstein(points, degree)[None], slopes])


@cache
def nodes(dimension: int, degree: int) -> Float[np.ndarray, "n d+1"]:
    """A point for each index, symmetric and well spaced for interpolation."""
    import modepy

    powers = indices(dimension, degree)
    if degree < 3:
        return powers / degree
    unit = (
        modepy.warp_and_blend_nodes(dimension, degree, list(map(tuple, powers[:, 1:].tolist()))).T + 1
    ) / 2
    points = np.column_stack([1 - unit.sum(axis=1), unit]) * (powers > 0)
    return points / points.sum(axis=1, keepdims=True)


@cache
def from_nodes(dimension: int, degree: int) -> Float[np.ndarray, "n n"]:
    """From the values at the `nodes` to the coefficients."""
    return np.linalg.inv(bernstein(nodes(dimension, degree), degree))


@cache
def quadrature(dimension: int, degree: int) -> Quadrature:
    """Exact to that degree, with positive weights and no point on the edge."""
    import modepy

    if not dimension:
        return Quadrature(np.ones((1, 1)), np.ones(1))
    if dimension == 1:
        rule: Any = modepy.LegendreGaussQuadrature(degree // 2, force_dim_axis=True)
    else:
        rule = modepy.XiaoGimbutasSimplexQuadrature(max(degree, 1), dimension)
    unit = (rule.nodes.T + 1) / 2
    return Quadrature(np.column_stack([1 - unit.sum(axis=1), unit]), rule.weights / 2**dimension)


def on_side(points: Float[np.ndarray, "q d"], side: int) -> Float[np.ndarray, "q d+1"]:
    """Points of a facet as points of the cell, on the side that faces the vertex `side`."""
    return np.insert(points, side, 0.0, axis=-1)


def side_normals(dimension: int) -> Float[np.ndarray, "d+1 d"]:
    """Outward, each as long as its side is large beside the unit simplex of one dimension less."""
    return np.vstack([np.ones(dimension), -np.eye(dimension)])


def inverted(matrices: Float[np.ndarray, "*n d d"]) -> tuple[np.ndarray, np.ndarray]:
    """The inverses and the determinants, by cofactors: LAPACK is slow on many small matrices."""
    if (dimension := matrices.shape[-1]) == 3:
        cofactors = np.cross(matrices[..., [1, 2, 0], :], matrices[..., [2, 0, 1], :])
    else:
        cofactors = (
            matrices[..., ::-1, ::-1] * [[1, -1], [-1, 1]] if dimension == 2 else np.ones_like(matrices)
        )
    determinants = np.einsum("...a,...a->...", matrices[..., 0, :], cofactors[..., 0, :])
    with np.errstate(divide="ignore", invalid="ignore"):
        return cofactors.swapaxes(-1, -2) / determinants[..., None, None], determinants
