"""Sparse interpolation on Leja points, in which each new member adds exactly one polynomial.

An index has a degree for each range. It names both a node and the polynomial that vanishes at all earlier
nodes. A set of indices always holds those below each of its own.
"""

from collections.abc import Container, Iterator
from functools import cache

import numpy as np
from jaxtyping import Float, Int

from jaxpde import polynomials

Index = tuple[int, ...]

HIGHEST_DEGREE = 48  # beyond which halving a range is cheaper, and Newton's form loses digits


@cache
def nodes() -> Float[np.ndarray, " degrees"]:
    """From -1 to 1, each as far as can be from those before it, by the product of its distances."""
    candidates, found = np.cos(np.linspace(0, np.pi, 2**14 + 1)).round(9), [0.0, 1.0, -1.0]
    while len(found) <= HIGHEST_DEGREE:
        found.append(candidates[np.abs(candidates[:, None] - found).prod(axis=1).argmax()])
    return np.array(found)


def surpluses(of: Int[np.ndarray, "k d"], indices: Int[np.ndarray, "n d"]) -> Float[np.ndarray, "k n"]:
    """From the values at the nodes to what each polynomial `of` adds to the earlier ones at its own node."""
    return _by_axis(_differences(), of, indices)


def cardinal(unit: Float[np.ndarray, "m d"], indices: Int[np.ndarray, "n d"]) -> Float[np.ndarray, "m n"]:
    """From the values at the nodes to the interpolant's at other points."""
    factors = [_newton(along)[:, own] for along, own in zip(unit.T, indices.T, strict=True)]
    return np.prod(factors, axis=0) @ surpluses(indices, indices)


def to_legendre(indices: Int[np.ndarray, "n d"]) -> Float[np.ndarray, "n n"]:
    """From the values at the nodes to the interpolant's Legendre modes, which have the same indices."""
    places, weights = polynomials.gauss(HIGHEST_DEGREE + 1)
    modes = np.triu((polynomials.lines(places[:, None], HIGHEST_DEGREE)[0] * weights) @ _newton(places))
    return _by_axis(modes, indices, indices) @ surpluses(indices, indices)


def spread(numbers: Int[np.ndarray, " n"], count: int, seed: int) -> Float[np.ndarray, "n count"]:
    """Those points of an additive sequence, any run of which is even in the unit cube and along each axis."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (count + 1))
    return (
        np.random.default_rng(seed).random(count) + numbers[:, None] * ratio ** -np.arange(1.0, count + 1)
    ) % 1


def moved(index: Index, axis: int, step: int) -> Index:
    return (*index[:axis], index[axis] + step, *index[axis + 1 :])


def following(index: Index, present: Container[Index]) -> Iterator[Index]:
    """The indices just above this one that may now be added."""
    for axis in range(len(index)):
        above = moved(index, axis, 1)
        if all(moved(above, other, -1) in present for other, degree in enumerate(above) if degree):
            yield above


def _by_axis(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    result = np.ones((len(rows), len(columns)))
    for down, across in zip(rows.T, columns.T, strict=True):
        result *= matrix[down][:, across]
    return result


def _newton(places: Float[np.ndarray, " m"]) -> Float[np.ndarray, "m degrees"]:
    """Each polynomial of one variable, which is one at its own node."""

    def monic(at: np.ndarray) -> np.ndarray:
        return np.cumprod(np.column_stack([np.ones(len(at)), at[:, None] - nodes()[:-1]]), axis=1)

    return monic(places) / monic(nodes()).diagonal()


@cache
def _differences() -> np.ndarray:
    return np.tril(np.linalg.inv(_newton(nodes())))
