"""A Cholesky factor of the equations on the faces between patches, by nested dissection.

Each face's variables belong to exactly two patches. Groups of patches merge in pairs, and a merge eliminates
the faces between its two groups with dense LAPACK.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import blas, block_diag, lapack

from jaxpde.drivers.budget import Budget

_LEAST_SHIFT = 1e-15  # beside a diagonal near one, so that a free mode still has a factor
_OPERATIONS_A_SECOND = 5e10  # of a fast core. A merge cannot be stopped, and a large one takes minutes


class Merge(NamedTuple):
    """Two groups, with the variables of each in an order that puts the common, `inner` ones first."""

    groups: tuple[int, int]
    orders: tuple[np.ndarray, np.ndarray]
    inner: np.ndarray
    outer: np.ndarray


def dissect(
    centres: Float[np.ndarray, "patches d"], pairs: Int[np.ndarray, "faces 2"]
) -> list[tuple[int, int]]:
    """The groups to merge, in order. Patch k is group k, and each merge makes the next group."""
    merges: list[tuple[int, int]] = []
    rank = np.empty(len(centres), int)

    def merged(first: int, second: int) -> int:
        merges.append((first, second))
        return len(centres) + len(merges) - 1

    def group(patches: np.ndarray, faces: np.ndarray) -> int:
        if len(patches) <= 2:
            return int(patches[0]) if len(patches) == 1 else merged(*patches.tolist())
        count, best = len(patches), (np.inf, patches, 1)
        sizes = np.arange(1, count)
        for axis in range(centres.shape[1]):
            order = patches[np.argsort(centres[patches, axis], kind="stable")]
            rank[order] = np.arange(count)
            ends = np.sort(rank[faces], axis=1)
            cut = np.cumsum(
                np.bincount(ends[:, 0], minlength=count) - np.bincount(ends[:, 1], minlength=count)
            )
            costs = (cut[:-1] + 1) / (sizes * (count - sizes))
            best = min(best, (costs.min(), order, costs.argmin() + 1), key=lambda option: option[0])
        _, order, size = best
        rank[order] = np.arange(count) >= size
        sides = rank[faces].sum(axis=1)
        return merged(group(order[:size], faces[sides == 0]), group(order[size:], faces[sides == 2]))

    group(np.arange(len(centres)), pairs)
    return merges


def plan_merges(
    variables: Sequence[np.ndarray], groups: Sequence[tuple[int, int]], count: int
) -> list[Merge]:
    """`variables` has those of each patch, among `count` in all."""
    variables, merges, place = list(variables), [], np.full(count, -1)
    for pair in groups:
        first, second = (variables[group] for group in pair)
        place[first] = np.arange(len(first))
        in_first = place[second]
        place[first] = -1
        common, rest = in_first >= 0, np.ones(len(first), bool)
        rest[in_first[common]] = False
        orders = (
            np.concatenate([in_first[common], np.flatnonzero(rest)]),
            np.concatenate([np.flatnonzero(common), np.flatnonzero(~common)]),
        )
        variables.append(np.concatenate([first[rest], second[~common]]))
        merges.append(Merge(pair, orders, second[common], variables[-1]))
    return merges


def numbers_needed(merges: Sequence[Merge]) -> float:
    """Those of the factor, and of the largest merge while it is made."""
    sizes = np.array([(len(merge.inner), len(merge.outer)) for merge in merges], float).reshape(-1, 2)
    return float(sizes[:, 0] @ sizes.sum(axis=1) + 3 * np.max(sizes.sum(axis=1), initial=0) ** 2)


class Skeleton:
    def __init__(
        self, merges: Sequence[Merge], of_patch: Callable[[int], np.ndarray], budget: Budget, orthogonal: bool
    ) -> None:
        """`of_patch` gives the identity less a patch's normal matrix or, if `orthogonal`, its rows."""
        self.steps = []
        matrices: dict[int, np.ndarray] = {}
        for number, merge in enumerate(merges, start=len(merges) + 1):
            inner, whole = len(merge.inner), len(merge.inner) + len(merge.outer)
            budget.check_time(inner * whole**2 / _OPERATIONS_A_SECOND)
            pair = [matrices.pop(group) if group in matrices else of_patch(group) for group in merge.groups]
            inverse, coupling, matrices[number] = (_by_rows if orthogonal else _by_normals)(merge, pair)
            if inner:
                self.steps.append((merge.inner, merge.outer, inverse, coupling))

    def solve(self, values: Float[np.ndarray, "variables k"]) -> None:
        """In place."""
        for inner, outer, inverse, coupling in self.steps:
            values[inner] = own = inverse @ values[inner]
            values[outer] += coupling @ own
        for inner, outer, inverse, coupling in reversed(self.steps):
            values[inner] = inverse.T @ (values[inner] + coupling.T @ values[outer])


def inverse_factor(matrix: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
    """The inverse of the lower Cholesky factor, with as small a multiple of `shift` added as will do.

    A singular problem thus still has a factor, and conjugate gradients make up for the shift.
    """
    diagonal = matrix.diagonal().copy()
    for _ in range(10):
        np.fill_diagonal(matrix, diagonal + shift)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=True)
        if not failed:
            return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        shift = 100 * shift
    raise FloatingPointError("The linearised problem has no finite factor.")


def triangle(rows: np.ndarray) -> np.ndarray:
    """The square R of a QR factorisation."""
    upper = np.linalg.qr(rows, "r")
    return np.pad(upper, [(0, rows.shape[1] - len(upper)), (0, 0)])


def _by_normals(merge: Merge, pair: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The inverse factor of the inner variables, their coupling to the outer ones, and the merged matrix."""
    # In place. Any mode but the default spares NumPy a check of each index.
    first, second = (
        m.take(o, 0).take(o, 1, out=m, mode="clip") for m, o in zip(pair, merge.orders, strict=True)
    )
    inner, split = len(merge.inner), len(first) - len(merge.inner)
    coupling = np.concatenate([first[inner:, :inner], second[inner:, :inner]])
    inverse = 2 * np.eye(inner) - first[:inner, :inner] - second[:inner, :inner]
    if inner:
        inverse = inverse_factor(inverse, _LEAST_SHIFT)
    if coupling.size:
        coupling = blas.dtrmm(1.0, inverse, coupling.T, lower=True, overwrite_b=True).T
    rest = coupling @ coupling.T
    rest[:split, :split] += first[inner:, inner:]
    rest[split:, split:] += second[inner:, inner:]
    return inverse, coupling, rest


def _by_rows(merge: Merge, pair: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    first, second = (rows.take(order, 1) for rows, order in zip(pair, merge.orders, strict=True))
    inner = len(merge.inner)
    shift = _LEAST_SHIFT * np.eye(len(merge.inner), len(merge.inner) + len(merge.outer))
    common = np.vstack([first[:, :inner], second[:, :inner]])
    upper = triangle(np.vstack([np.hstack([common, block_diag(first[:, inner:], second[:, inner:])]), shift]))
    return np.linalg.inv(upper[:inner, :inner]).T, -upper[:inner, inner:].T, upper[inner:, inner:]
