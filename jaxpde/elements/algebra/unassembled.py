"""A matrix that is never formed: its product goes through the slopes at the quadrature points of each cell.

In a solid of high degree that takes several times less work and memory than a sparse matrix does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpde.elements.algebra.blocks import Block

# Slopes that differ over a cell by less than this share are the same but for rounding.
_EVEN = 1e-12
# Numbers in the jets of one group of cells: few enough to stay in a CPU's cache.
_AT_ONCE = 2**15


class CellSlopes(NamedTuple):
    """Those of some cells, with a row and a column for each entry of each field's jet.

    Jets leave out the value where no slope involves it. A straight cell of one material has the same slopes
    all over, and then they have no axis for the points, and `tested` has the points' weights.
    """

    entries: Int[np.ndarray, "cells m nodes"]
    slopes: Float[np.ndarray, "cells jets jets *q"]
    tried: Float[np.ndarray, "nodes jet q"]
    tested: Float[np.ndarray, "nodes jet q"]

    @classmethod
    def of(cls, block: Block, slopes: np.ndarray) -> Iterator["CellSlopes"]:
        """From `kernels.linearise`'s."""
        cells, count, fields = len(block.cells), block.count, slopes.shape[1]
        slopes = slopes[0, :, :, 0, ..., : cells * count]
        first = int(not (slopes[:, 0].any() or slopes[:, :, :, 0].any()))
        table = np.ascontiguousarray(block.tables[0, 0, first:].transpose(2, 0, 1))
        size = fields * table.shape[1]
        slopes = slopes[:, first:, :, first:].reshape(size, size, cells, count)
        entries = block.nodes.astype(np.intp) * fields + np.arange(fields)[:, None]
        shares = block.rule / block.rule[0]
        is_even = _is_even(slopes.reshape(size**2, cells, count), shares)
        if is_even.any():
            yield cls(entries[is_even], slopes[:, :, is_even, 0].transpose(2, 0, 1), table, table * shares)
        if not is_even.all():
            yield cls(entries[~is_even], slopes.transpose(2, 0, 1, 3)[~is_even], table, table)

    def times(self, vector: np.ndarray) -> Float[np.ndarray, "cells*m nodes"]:
        cells, _, nodes = self.entries.shape
        local = vector.take(self.entries).reshape(-1, nodes)
        # A high level would leave the gradients few digits.
        jets = ((local - local[:, :1]) @ self.tried.reshape(nodes, -1)).reshape(-1, *self.tried.shape[1:])
        if jets.shape[1] > 3:  # a value, beside the three derivatives
            jets[:, 0] += local[:, :1]
        jets = jets.reshape(cells, -1, jets.shape[2])
        found = self.slopes @ jets if self.slopes.ndim == 3 else np.einsum("cabq,cbq->caq", self.slopes, jets)
        return found.reshape(len(local), -1) @ self.tested.reshape(nodes, -1).T

    def diagonal(self) -> Float[np.ndarray, "cells*m nodes"]:
        cells, fields, nodes = self.entries.shape
        jet, products = self.tried.shape[1], self.tested[:, :, None] * self.tried[:, None]
        own = np.einsum("cmambq->cmabq", self.slopes.reshape(cells, fields, jet, fields, jet, -1))
        products = products.sum(axis=-1) if self.slopes.ndim == 3 else products
        return own.reshape(cells * fields, -1) @ products.reshape(nodes, -1).T


@dataclass(frozen=True, eq=False)
class UnassembledMatrix:
    """That of the cells, and a sparse one for the `rest`. `assembled` gives the first as a sparse one too."""

    groups: Sequence[CellSlopes]
    rest: Any
    assembled: Callable[[], Any]

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        found = self.rest @ vector
        for group in self.groups:
            np.add.at(found, group.entries.ravel(), group.times(vector).ravel())
        return found

    def __add__(self, other: Any) -> "UnassembledMatrix":
        return replace(self, rest=self.rest + other)

    def diagonal(self) -> np.ndarray:
        found = self.rest.diagonal()
        for group in self.groups:
            np.add.at(found, group.entries.ravel(), group.diagonal().ravel())
        return found

    def tocsr(self) -> Any:
        return self.assembled().tocsr() + self.rest


def regrouped(parts: Iterator[CellSlopes]) -> Iterator[CellSlopes]:
    """Those of one kind joined, since a call on a few cells costs as much as one on many."""
    waiting: dict[tuple[int, ...], list[CellSlopes]] = {}

    def joined(own: list[CellSlopes]) -> CellSlopes:
        entries, slopes, tried, tested = zip(*own, strict=True)
        return CellSlopes(
            np.concatenate(entries), np.ascontiguousarray(np.concatenate(slopes)), tried[0], tested[0]
        )

    for part in parts:
        (own := waiting.setdefault(kind := part.slopes.shape[1:], [])).append(part)
        if sum(len(each.slopes) for each in own) * kind[0] * part.tried.shape[2] > _AT_ONCE:
            yield joined(waiting.pop(kind))
    yield from map(joined, waiting.values())


def _is_even(slopes: Float[np.ndarray, "k cells q"], shares: np.ndarray) -> np.ndarray:
    """By a random mix in which each slope counts alike, whatever its units."""
    sizes = np.abs(slopes[:, :, 0])
    mix = np.random.default_rng(0).uniform(1, 2, len(slopes)) / (sizes.max(axis=1) + 1e-300)
    mixed = np.tensordot(mix, slopes, 1) / shares
    return np.ptp(mixed, axis=1) <= _EVEN * (mix @ sizes)
