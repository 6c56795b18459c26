"""The modes of one space beside those of poorer ones, whose order and whose mixes may differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse.csgraph import connected_components

from jaxpde.drivers.modes.eigenpairs import Block
from jaxpde.drivers.modes.spectrum import RIGID, Spectrum, missed_shares, mixes_of

# A value within so many times its changes may be zero. One below this share of the next is zero anyway.
_UNRESOLVED, _ROUNDING = 5.0, 1e-10


class Comparison(NamedTuple):
    """`changes` are those of each eigenvalue from one space down to the next, for each poorer space.

    The `vectors` of a repeated eigenvalue are orthogonal. Each has its `counterparts` in the poorer spaces,
    and its `projections` on all their modes, which leave out how close modes mix, and so show where the
    spaces differ. `missed` is the share of its square that the first projection lacks.
    """

    vectors: Block
    changes: Float[np.ndarray, "poorer k"]
    counterparts: list[Block]
    projections: list[Block]
    missed: Float[np.ndarray, " k"]
    is_zero: Bool[np.ndarray, " k"]


def compared(inner: Any, own: Spectrum, poorer: Sequence[Spectrum]) -> Comparison:
    """The poorer ones' vectors must have been raised to this space."""
    from scipy.optimize import linear_sum_assignment

    partners, levels = [], [own.values]
    for other in poorer:
        sizes = np.sqrt(np.abs(np.vecdot(other.vectors.T, (inner @ other.vectors).T)))
        parts = (mixes_of(inner, own.vectors, other.vectors).T * sizes) ** 2
        parts /= parts.sum(axis=1, keepdims=True) + 1e-300
        rows, columns = linear_sum_assignment(parts, maximize=True)
        partners.append(parts.argmax(axis=1))
        partners[-1][rows] = columns
        levels.append(other.values[partners[-1]])
    changes, missed = np.abs(np.diff(levels, axis=0)), missed_shares(inner, own.vectors, poorer[0].vectors)
    is_zero = _zeros(np.abs(own.values), changes.sum(axis=0))

    # Modes that the poorer space does not tell apart count as one repeated eigenvalue.
    widths = changes[0] * (missed < 0.5) + _ROUNDING * np.abs(own.values)
    is_close = np.abs(own.values.real[:, None] - own.values.real) <= widths + np.abs(own.values.imag)
    labels = connected_components(is_close | (is_zero[:, None] & is_zero), directed=False)[1]
    vectors, counterparts = own.vectors.copy(), [np.empty(own.vectors.shape) for _ in poorer]
    for group in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        vectors[:, group] = mine = _orthogonal(inner, vectors[:, group])
        for found, other, theirs in zip(counterparts, poorer, partners, strict=True):
            basis = other.vectors[:, np.unique(theirs[group])]
            found[:, group] = basis @ mixes_of(inner, mine, basis)
    projections = [other.vectors @ mixes_of(inner, vectors, other.vectors) for other in poorer]
    return Comparison(vectors, changes, counterparts, projections, missed, is_zero)


def _zeros(sizes: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The smallest values, if they are far below the next and cannot be told from zero."""
    for following in np.sort(sizes)[::-1]:
        is_below = sizes < following
        bounds = np.clip(_UNRESOLVED * changes, _ROUNDING * following, RIGID * following)
        if (sizes <= bounds)[is_below].all():
            return is_below
    return np.zeros(len(sizes), bool)


def _orthogonal(inner: Any, vectors: Block) -> Block:
    """By Löwdin's method, which moves each as little as it can."""
    gram = vectors.T @ (inner @ vectors)
    scales = np.diag(gram) ** -0.5
    sizes, directions = np.linalg.eigh(scales[:, None] * gram * scales)
    return (vectors * scales) @ (directions / np.sqrt(sizes.clip(1e-16))) @ directions.T
