"""Eigenpairs of K x = e M x near a shift: by Arnoldi's method with a factor, or by LOBPCG with a cycle."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Complex, Float
from scipy.sparse import linalg

from jaxpde.drivers.budget import Budget

Block = Float[np.ndarray, "n k"]
BlockMap = Callable[[Block], Block]

# Up to so many rows of M, all the eigenvalues are found at once.
_DENSE = 150
# Arnoldi's residuals: for the pairs that are kept, and for a look at the nearest one that is left.
_ACCURATE, _LOOK = 1e-13, 1e-3
# Beside the nearest eigenvalue, one that is this much farther from the shift is infinite.
_INFINITE = 1e14
# A direction that keeps less than this share of its squared length beside the others is dropped.
_DEPENDENT = 1e-12
# A residual's energy under a cycle is about this many times too low as the error of its eigenvalue.
_UNDERSTATED, _MOST_ITERATIONS = 5.0, 80


class Pencil(Protocol):
    """The sparse matrices K and M of one space. `inner` is that of the product in which modes are compared.

    `sign` is that of M if it is semidefinite, and else zero. One that `is_large` is dear to factor.
    """

    stiffness: Any
    mass: Any

    @property
    def inner(self) -> Any: ...
    @property
    def sign(self) -> int: ...
    @property
    def is_symmetric(self) -> bool: ...
    @property
    def is_large(self) -> bool: ...

    def inverse(self, shift: float) -> BlockMap:
        """Of K - shift M."""

    def cycle(self, shift: float) -> BlockMap:
        """An approximate inverse, for a shift at which that matrix is positive."""

    def negative_pivots(self, shift: float) -> int | None:
        """Of that matrix, or None if they say nothing. If it is symmetric, they are its inertia."""

    def raised(self, vectors: Block) -> Block:
        """From the next poorer space."""


class Eigenpairs(NamedTuple):
    """No eigenvalue but these lies within `radius` of the shift. They are sorted by their distance from it.

    A complex pair has the real and the imaginary part of its vector.
    """

    values: Complex[np.ndarray, " k"]
    vectors: Block
    radius: float


def by_factor(
    pencil: Pencil, shift: float, count: int, is_enough: Callable[[np.ndarray, float], bool], budget: Budget
) -> Eigenpairs:
    """At least `count`, and more until the values and the radius are enough.

    One Krylov space holds a repeated eigenvalue only once. So what is found is deflated, and a fresh start
    tells how near the rest lie. The vectors iterated on are the loads M x, in which no other field's units
    and no infinite eigenvalue have a part.
    """
    inverse, rows = pencil.inverse(shift), np.flatnonzero(np.diff(pencil.mass.indptr))
    loading, rng = pencil.mass[rows], np.random.default_rng(0)
    basis, responses = np.zeros((len(rows), 0)), np.zeros((pencil.mass.shape[0], 0))

    def response(loads: np.ndarray) -> np.ndarray:
        budget.check_time()
        spread = np.zeros((len(responses), *loads.shape[1:]))
        spread[rows] = loads
        return inverse(spread)

    def deflated(loads: np.ndarray) -> np.ndarray:
        image = loading @ response(loads - basis @ (basis.T @ loads))
        return image - basis @ (basis.T @ image)

    def arnoldi(count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        # ARPACK's test of convergence is absolute for small eigenvalues, so they are brought near one.
        start = deflated(rng.normal(size=len(rows)))
        gain = np.linalg.norm(deflated(start)) / np.linalg.norm(start)
        operator = linalg.LinearOperator((len(rows),) * 2, lambda own: deflated(own) / gain, dtype=float)
        values, vectors = linalg.eigs(operator, count, v0=start, tol=tolerance)
        return gain * values, vectors

    while True:
        if is_whole := len(rows) <= max(_DENSE, 2 * (basis.shape[1] + count)):
            budget.check_room(3 * len(rows) * len(responses))
            basis = np.eye(len(rows))
            responses = response(basis)
        else:
            budget.check_room(6 * (basis.shape[1] + count) * len(responses))
            found = arnoldi(count, _ACCURATE)[1]
            found = np.hstack([found.real, found.imag])
            further = _orthonormal(found - basis @ (basis.T @ found))
            basis, responses = np.hstack([basis, further]), np.hstack([responses, response(further)])
        gains, mixes = np.linalg.eig(basis.T @ (loading @ responses))
        order = np.argsort(-np.abs(gains))[: np.sum(_INFINITE * np.abs(gains) > np.abs(gains).max())]
        values = shift + 1 / gains[order].astype(complex)
        radius = np.inf if is_whole else 1 / np.abs(arnoldi(1, _LOOK)[0][0])
        if is_whole or is_enough(values, radius):
            return Eigenpairs(
                values, responses @ np.where(gains.imag < 0, mixes.imag, mixes.real)[:, order], radius
            )
        count = max(count // 2, 2)


def by_cycles(
    pencil: Pencil, shift: float, start: Block, allowed: Callable[[np.ndarray], np.ndarray], budget: Budget
) -> Eigenpairs | None:
    """As many as the `start` has, each within the error that is `allowed` to it, or None if they stall.

    K - shift M must be symmetric and positive.
    """
    cycle, count = pencil.cycle(shift), start.shape[1]
    budget.check_room(18 * start.size)

    def with_products(vectors: Block) -> Float[np.ndarray, "3 n k"]:
        loads = pencil.mass @ vectors
        return np.stack([vectors, pencil.stiffness @ vectors - shift * loads, loads])

    space, is_active = with_products(start), np.ones(count, bool)
    # The energy of each residual over its squared length, as it last was.
    quotients = np.full(count, np.inf)
    for _ in range(_MOST_ITERATIONS):
        budget.check_time()
        gains, mixes = _ritz(space[0].T @ space[1], space[0].T @ space[2], count)
        steps = space[:, :, count:] @ mixes[count:]
        current = space[:, :, :count] @ mixes[:count] + steps
        residuals, values = current[1] - current[2] / gains, shift + 1 / gains
        squares, most = np.vecdot(residuals.T, residuals.T), allowed(values) * np.abs(gains) / _UNDERSTATED
        if not (is_active := ~(quotients * squares <= most)).any():
            return Eigenpairs(values.astype(complex), current[0], abs(1 / gains[-1]))
        corrections = cycle(np.ascontiguousarray(residuals[:, is_active]))
        quotients[is_active] = np.abs(np.vecdot(residuals.T[is_active], corrections.T)) / squares[is_active]
        corrections -= current[0] @ (current[1].T @ corrections)
        space = np.concatenate([current, with_products(corrections), steps[:, :, is_active]], axis=2)
    return None


def _ritz(energies: np.ndarray, masses: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest quotients of the two, and the mixes of unit energy that have them."""
    diagonal = np.diag(energies)
    scales = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    sizes, directions = np.linalg.eigh(scales[:, None] * (energies + energies.T) / 2 * scales)
    kept = sizes > _DEPENDENT
    unit = scales[:, None] * directions[:, kept] / np.sqrt(sizes[kept])
    gains, mixes = np.linalg.eigh(unit.T @ (masses + masses.T) @ unit / 2)
    order = np.argsort(-np.abs(gains))[:count]
    return gains[order], unit @ mixes[:, order]


def _orthonormal(vectors: Block) -> Block:
    """A basis of the span of vectors that were of unit length."""
    basis, sizes, _ = np.linalg.svd(vectors, full_matrices=False)
    return basis[:, sizes**2 > _DEPENDENT]
