"""The multiplier of every row: how much an integral would change if that row's residual did."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.drivers.parameters import Parameters
from jaxpde.patches.algebra.system import System, Workspace
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.layout.rebuilding import slab_times
from jaxpde.patches.rows.mesh import Coefficients, PatchMesh
from jaxpde.patches.rows.placing import START
from jaxpde.patches.rows.ties import ENRICHMENT
from jaxpde.patches.sensitivity.pullbacks import Weighted
from jaxpde.physics.terms import Term
from jaxpde.polynomials import Orders

_POINTS_AT_ONCE = 2048  # so that their table of modes stays small
_MOST_CORRECTIONS, _SETTLED = 5, 1e-6  # each correction gains about three digits


class Load(NamedTuple):
    """An integral's slopes in plain derivatives of the fields, at points in the given boxes."""

    plains: Sequence[tuple[int, Orders]]
    slopes: Float[np.ndarray, "plains m"]
    points: Float[np.ndarray, "m d"]
    boxes: np.ndarray

    def add_to(self, pulls: Coefficients, piecewise: Piecewise) -> None:
        """As slopes in the polynomials' coefficients."""
        by_box = np.argsort(self.boxes, kind="stable")
        for part in np.split(by_box, np.arange(_POINTS_AT_ONCE, len(by_box), _POINTS_AT_ONCE)):
            low, high = piecewise.low[self.boxes[part]], piecewise.high[self.boxes[part]]
            boxes, starts = np.unique(self.boxes[part], return_index=True)
            lines = polynomials.lines(polynomials.to_unit(self.points[part], low, high), piecewise.degree)
            for (field, orders), slopes in zip(self.plains, self.slopes[:, part], strict=True):
                table = (
                    polynomials.table(lines, orders) * slopes * np.prod((2 / (high - low)) ** orders, axis=1)
                )
                pulls[boxes, :, field] += np.add.reduceat(table, starts, axis=1).T


def weighted_rows(
    layout: Layout, parameters: Parameters, patches: Sequence[Patch], piecewise: Piecewise, load: Load
) -> Iterator[Weighted]:
    """Those of the terms that read a coefficient. The adjoint has the degree of `piecewise`.

    An evolution goes backwards: what the integral asks of one slab's start is a load on the slab before.
    """
    begins, workspace = piecewise.low[:, -1], Workspace()
    times = slab_times(piecewise) if layout.survey.evolves else [-np.inf, np.inf]
    slabs = [np.flatnonzero((first <= begins) & (begins < last)) for first, last in pairwise(times)]
    pulls = np.zeros_like(piecewise.coefficients)
    load.add_to(pulls, piecewise)
    for slab, earlier in reversed(list(zip(slabs, [None, *slabs], strict=False))):
        if not pulls[slab].any():
            continue
        before = None if earlier is None else piecewise.select(earlier)
        mesh = PatchMesh(
            layout, [patches[number] for number in slab.tolist()], piecewise.degree - ENRICHMENT, before
        )
        coefficients = piecewise.coefficients[slab]
        system = System(mesh.evaluate(coefficients, parameters), workspace)
        for block, multipliers in zip(mesh.blocks, _multipliers(system, pulls[slab]), strict=True):
            if earlier is not None and before and block.term.name == START:
                boxes = earlier[before.tree.find(block.points, block.regions)]
                Load(block.expansion.plains, -multipliers, block.points, boxes).add_to(pulls, piecewise)
            elif isinstance(block.term, Term) and block.term.formula and block.term.formula.coefficients:
                sides = (block.read(coefficients, side) for side in range(len(block.sides)))
                values = np.concatenate([block.expansion.to_reads(own, block.normals) for own in sides])
                place = block.points, block.normals, block.regions, slab[block.patches[0]]
                yield Weighted(
                    block.term, values, multipliers * (block.shares if block.summed else 1), *place
                )


def _multipliers(system: System, pull: Coefficients) -> Iterator[Float[np.ndarray, "size m"]]:
    """For each block: the least y with A^T y = -pull, for the weighted slopes A, weighted back."""
    mesh, weights = system.mesh, system.weights
    for number, frame in mesh.frames.items():
        pull[number] = frame.to_legendre.T @ pull[number]
    wanted, rows = -pull.reshape(len(mesh), -1, 1), np.zeros((mesh.gather.shape[0], 1))
    for _ in range(_MOST_CORRECTIONS):
        change = system.times(system.solve(None, True, wanted - system.transposed(rows)))
        rows += change
        if np.linalg.norm(change) <= _SETTLED * np.linalg.norm(rows):
            break
    for number, block in enumerate(mesh.blocks):
        own = rows[mesh.offsets[number] : mesh.offsets[number + 1]].reshape(block.term.size, -1)
        for piece in range(0 if block.summed else len(block.sizes)):
            weights.boost(number, piece, own[:, block.part(piece)])
        yield own * weights.blocks[number]
