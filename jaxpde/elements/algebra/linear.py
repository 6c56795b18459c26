"""Sparse solves: by a factor where that is cheap, and else by Krylov's methods with multigrid in degree."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse import linalg

from jaxpde.drivers.budget import Budget
from jaxpde.elements.algebra.constraints import Reduction

Vector = Float[np.ndarray, " n"]
LinearMap = Callable[[Vector], Vector]

# Added to a diagonal of one where pivots may vanish, so that the order of elimination need not change.
_SHIFT, _SHIFT_IF_SINGULAR = 1e-10, 1e-15
# A small pivot spreads rounding errors, which stall a Krylov method. A cycle need not be exact anyway.
_SHIFT_IN_CYCLES = 1e-5
_REFINEMENTS, _REFINED, _HOPELESS = 5, 1e-7, 1e-2
# Chebyshev's smoother: its degree, the share of the spectrum that it leaves, and steps to find that's top.
_SMOOTHINGS, _LEFT_TO_COARSE, _LANCZOS_STEPS = 3, 0.06, 10
_MOST_ITERATIONS, _RESTART = 300, 100
_ROWS_AT_ONCE = 4096


class ReducedMatrix:
    """A matrix on the free directions, scaled to a diagonal of one. `shifted` is for a singular one.

    `pressures` has the numbers of those unknowns.
    """

    def __init__(self, matrix: Any, reduction: Reduction, pressures: np.ndarray, shifted: bool) -> None:
        self.full, trial, test = matrix, reduction.trial, reduction.test
        self.trial, self.test = _narrow(trial), _narrow(test.T)
        diagonal = self.test.multiply(trial.T) @ matrix.diagonal()
        self.is_pressure = np.zeros(len(diagonal), bool)
        if len(pressures):  # whose diagonal is that which eliminating its neighbours would give it
            plain = self._product()
            diagonal, both_ways = plain.diagonal(), plain[pressures].multiply(plain[:, pressures].T)
            schur = -both_ways @ np.divide(1, diagonal, np.zeros_like(diagonal), where=diagonal > 0)
            self.is_pressure[pressures] = vanishes = np.abs(diagonal[pressures]) < 1e-6 * np.abs(schur)
            diagonal[self.is_pressure] = schur[vanishes]
        self.signs, self.scales = (
            np.where(diagonal < 0, -1.0, 1.0),
            np.where(diagonal != 0, np.abs(diagonal), 1) ** -0.5,
        )
        self.shifts = _SHIFT * self.signs * (self.is_pressure | shifted)
        self.shifts_in_cycles = _SHIFT_IN_CYCLES / _SHIFT * self.shifts
        scaling = sparse.diags_array(self.scales)
        self.trial, self.test = _narrow(trial @ scaling), _narrow(scaling @ self.test)
        if len(pressures):
            for start in range(0, len(self), _ROWS_AT_ONCE):
                ends = plain.indptr[start : start + _ROWS_AT_ONCE + 1]
                own, scales = slice(ends[0], ends[-1]), self.scales[start : start + _ROWS_AT_ONCE]
                plain.data[own] *= np.repeat(scales, np.diff(ends)) * self.scales[plain.indices[own]]
            self.explicit = plain

    def __len__(self) -> int:
        return self.test.shape[0]

    def __matmul__(self, vector: Vector) -> Vector:
        if "explicit" in vars(self):
            return self.explicit @ vector
        return self.test @ (self.full @ (self.trial @ vector))

    @cached_property
    def explicit(self) -> Any:
        return self._product()

    @cached_property
    def is_symmetric(self) -> bool:
        one, other = np.random.default_rng(0).normal(size=(2, len(self)))
        return bool(abs(one @ (self @ other) - other @ (self @ one)) < 1e-6 * len(self) ** 0.5)

    def _product(self) -> Any:
        """A few rows at a time, so that no copy of the whole is made on the way."""
        if not isinstance(full := self.full, sparse.bsr_array) or len(self) <= _ROWS_AT_ONCE:
            return self.test @ (full.tocsr() @ self.trial)
        fields, parts = full.blocksize[0], []
        blocks = sparse.csr_array((np.arange(len(full.data), dtype=np.int32), full.indices, full.indptr))
        for start in range(0, len(self), _ROWS_AT_ONCE):
            test = self.test[start : start + _ROWS_AT_ONCE]
            used = np.unique(test.indices)
            own = blocks[used // fields]
            entries = full.data[own.data, np.repeat(used % fields, np.diff(own.indptr))]
            rows = sparse.bsr_array((entries[:, None], own.indices, own.indptr), (len(used), full.shape[1]))
            parts.append(test[:, used] @ (rows.tocsr() @ self.trial))
        return sparse.vstack(parts, "csr")


class SparseFactor:
    """SuperLU is quick in a symmetric order without pivoting, which suits all but a few matrices."""

    def __init__(self, matrix: Any, shifts: np.ndarray, pivots: bool = False) -> None:
        options: Any = {
            "permc_spec": "MMD_AT_PLUS_A",
            "diag_pivot_thresh": 0.0,
            "options": {"SymmetricMode": True},
        }
        for least in 0.0, _SHIFT_IF_SINGULAR, 1.0:
            with suppress(RuntimeError):
                shifted = sparse.csr_array(matrix + sparse.diags_array(shifts + least))
                # The transpose of a matrix by rows is one by columns, which is what SuperLU takes.
                self.lu = linalg.splu(shifted.T, **({} if pivots else options))
                break

    def __call__(self, vector: Vector) -> Vector:
        return self.lu.solve(vector, "T")

    @property
    def negative_pivots(self) -> int:
        """For a symmetric matrix, its negative eigenvalues."""
        return int(np.sum(self.lu.U.diagonal() < 0))


class Coarse(NamedTuple):
    """The next degree down: its approximate inverse, and the maps to its vectors and back."""

    inverse: LinearMap
    down: Any
    up: Any

    def __call__(self, vector: Vector) -> Vector:
        return self.up @ self.inverse(self.down @ vector)


@dataclass
class ChebyshevCycle:
    """For a symmetric, positive matrix. It needs only products with it."""

    operator: ReducedMatrix
    coarse: Coarse

    def __call__(self, vector: Vector) -> Vector:
        found = self._smoothed(vector)
        found += self.coarse(vector - self.operator @ found)
        return found + self._smoothed(vector - self.operator @ found)

    def _smoothed(self, vector: Vector) -> Vector:
        found = self._steps[0] * vector
        for step in self._steps[1:]:
            found += step * (vector - self.operator @ found)
        return found

    @cached_property
    def _steps(self) -> np.ndarray:
        start, shape = np.random.default_rng(0).normal(size=len(self.operator)), (len(self.operator),) * 2
        matrix = linalg.LinearOperator(shape, self.operator.__matmul__, dtype=float)
        top = (
            1.1 * linalg.eigsh(matrix, 1, v0=start, ncv=_LANCZOS_STEPS, tol=0.1, return_eigenvectors=False)[0]
        )
        roots = np.cos(np.pi * (np.arange(_SMOOTHINGS) + 0.5) / _SMOOTHINGS)
        return 2 / (top * (1 + _LEFT_TO_COARSE + (1 - _LEFT_TO_COARSE) * roots))


class SchwarzCycle:
    """For any matrix: the coarse correction, and then an exact solve on each subdomain in turn."""

    def __init__(
        self, operator: ReducedMatrix, coarse: Coarse, subdomains: list[np.ndarray], budget: Budget
    ) -> None:
        self.coarse, self.parts = coarse, []
        for own in subdomains:
            budget.check_time()
            rows, shifts = operator.explicit[own], operator.shifts_in_cycles[own]
            factor = SparseFactor(rows[:, own], shifts)
            rows.data[np.isin(rows.indices, own)] = 0
            rows.eliminate_zeros()
            self.parts.append((own, rows.copy(), shifts, factor))

    def __call__(self, vector: Vector) -> Vector:
        found = self.coarse(vector)
        for own, from_outside, shifts, factor in self.parts:
            found[own] = factor(vector[own] - from_outside @ found + shifts * found[own])
        return found


def _narrow(matrix: Any) -> Any:
    """With indices of 32 bits. Wider ones would spread to every product, and take a third more memory."""
    matrix = matrix.tocsr()
    return sparse.csr_array(
        (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
    )


def transposed(matrix: Any) -> Any:
    """One that is symmetric to rounding stays as it is, and so need not be assembled."""
    one, other = np.random.default_rng(0).normal(size=(2, len(matrix.diagonal())))
    product = matrix @ other
    if abs(one @ product - other @ (matrix @ one)) < 1e-13 * np.linalg.norm(product):
        return matrix
    return matrix.tocsr().T.tocsr()


def bordered(
    operator: LinearMap, inverse: LinearMap, rows: np.ndarray, columns: np.ndarray
) -> tuple[LinearMap, LinearMap]:
    """The product with the matrix that has these further rows and columns, and its approximate inverse."""
    size = rows.shape[1]
    if not len(rows):
        return operator, inverse
    responses = np.array([inverse(column) for column in columns])
    schur = np.linalg.pinv(rows @ responses.T, rcond=1e-15)

    def product(vector: Vector) -> Vector:
        return np.concatenate([operator(vector[:size]) + vector[size:] @ columns, rows @ vector[:size]])

    def eliminated(vector: Vector) -> Vector:
        found = inverse(vector[:size])
        multipliers = schur @ (rows @ found - vector[size:])
        return np.concatenate([found - multipliers @ responses, multipliers])

    return product, eliminated


def refined(product: LinearMap, inverse: LinearMap, vector: Vector) -> tuple[Vector, bool]:
    """Iterative refinement, and whether it settled."""
    found = inverse(vector)
    for _ in range(_REFINEMENTS):
        found += (change := inverse(vector - product(found)))
        if np.linalg.norm(change) <= _REFINED * np.linalg.norm(found):
            break
    return found, bool(np.linalg.norm(change) <= _HOPELESS * np.linalg.norm(found))


def krylov(
    product: LinearMap,
    inverse: LinearMap,
    vector: Vector,
    share: float,
    is_positive: bool,
    tick: Callable[[], None],
) -> tuple[Vector, bool]:
    """Until that share of the residual is left, and whether it got there. `tick` hears of each iteration."""
    shape = (len(vector),) * 2
    if is_positive:
        matrix, cycle = (linalg.LinearOperator(shape, own, dtype=float) for own in (product, inverse))
        found, failed = linalg.cg(
            matrix, vector, rtol=share, maxiter=_MOST_ITERATIONS, M=cycle, callback=lambda _: tick()
        )
        return found, not failed
    matrix = linalg.LinearOperator(shape, lambda own: product(inverse(own)), dtype=vector.dtype)
    options = {"restart": _RESTART, "maxiter": _MOST_ITERATIONS // _RESTART, "callback_type": "pr_norm"}
    found, failed = linalg.gmres(matrix, vector, rtol=share, callback=lambda _: tick(), **options)
    return inverse(found), not failed
