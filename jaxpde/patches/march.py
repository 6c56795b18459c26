"""Marching through time in slabs, each solved and refined by itself.

The error travels with the solution: each slab's linearised rows carry the error that it began with, and add
their own.
"""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxpde import polynomials
from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.discretisation import NewtonResult
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import Refinement
from jaxpde.drivers.scheme import Guess, March, Scheme
from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.discretisation import Collocation
from jaxpde.patches.layout.cells import PatchCell
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Cutter, Patch
from jaxpde.patches.layout.rebuilding import patches_of
from jaxpde.patches.rounds import starts
from jaxpde.patches.rounds.estimate import PatchEstimate
from jaxpde.patches.rounds.refine import Cuts, first_degree
from jaxpde.patches.rows.mesh import Coefficients, PatchMesh
from jaxpde.patches.rows.placing import START
from jaxpde.patches.rows.ties import ENRICHMENT
from jaxpde.solution.findings import NO_SOLUTION, STALLED, Cause, NotConverged

_FIRST_SLABS = 8  # few, since shortening a slab costs only one round
_PATIENCE = 6  # Jacobians, beyond which a shorter slab is the better use of time
_SHARE_OF_TIME = 0.4  # of what is left, for one slab
_MOST_SHORTENINGS = 3  # beyond which the trouble is at the slab's start, and needs cuts
_SHORTEST_SLAB = 1e-12  # of the time itself, which rounding blurs below that
_USABLE = 0.1  # the error at which a slab that has stalled is still worth marching on from
_LARGEST_LINEAR = 1e-2  # the relative error up to which it travels as the linearised equation says
_MERGE_BELOW = 0.02  # the share of the tolerance that joining two cells may lose


class Slabs(March):
    """`front` has the latest patches' fields and then their corrections.

    `length` is the next slab's. It doubles once the slabs have been `calm` for `patience` of them.
    """

    def __init__(
        self,
        scheme: Scheme,
        cutter: Cutter,
        workspace: Workspace,
        parameters: Parameters,
        goal: Goal,
        guess: Guess | None,
    ) -> None:
        super().__init__(scheme.survey, goal)
        self.scheme, self.cutter, self.parameters, self.guess = scheme, cutter, parameters, guess
        self.workspace, self.degree = workspace, first_degree(cutter.layout, goal.tolerance)
        self.length, self.calm, self.patience = (cutter.layout.high[-1] - self.start) / _FIRST_SLABS, 0, 1
        self.cells: list[PatchCell] = []
        self.front: Piecewise | None = None
        self.slabs: tuple[Piecewise, ...] = ()

    def advance(self) -> None:
        result, found, shortened = self._slab()
        mesh, carried = result.jacobian.mesh, _carried(result, self.front, found)
        error, end = found.correction + carried, mesh.high[:, -1].max()
        absolute = np.maximum(found.absolute, np.sqrt(np.einsum("kf,knf->f", found.counted, error**2)))
        self.record(end, found.norms, absolute, result.jacobian.couplings)
        self.inherited = float(np.max(mesh.rms(carried) / found.references))
        self.slabs += (mesh.piecewise(result.weights).at_degree(mesh.degree),)
        last = np.flatnonzero(mesh.high[:, -1] == end)
        self.front = mesh.piecewise(np.concatenate([result.weights, mesh.to_legendre(error)], axis=2)).select(
            last
        )
        self.degree, self.cells = mesh.degree, [mesh.patches[patch].cell for patch in last.tolist()]
        _choose_length(self, mesh, shortened)
        if end < mesh.layout.high[-1]:
            self.cells = _merged(self.cells, self, found.references)

    def ansatz(self) -> Patchwork:
        layout = self.cutter.layout
        rest = [layout.blank(self.time)] if self.time < layout.high[-1] else []
        return Patchwork.of(layout, Piecewise.joined([*self.slabs, *rest]), self.parameters.vector)

    def to_arrays(self) -> dict[str, Any]:
        assert self.front
        numbers = [self.goal.tolerance, self.degree, self.time, self.length, self.calm, self.patience]
        return {
            "numbers": np.array(numbers),
            "least": np.asarray(self.goal.least),
            "squares": self.squares[None],
            "front": self.front.to_arrays(),
            "slabs": Piecewise.joined(self.slabs).to_arrays(),
        }

    def restore(self, arrays: Mapping[str, Any]) -> None:
        """It takes no notice of the deadline, since what was stored is the best answer so far."""
        tolerance, degree, self.time, self.length, self.calm, self.patience = arrays["numbers"].tolist()
        self.goal, self.degree, self.squares = (
            Goal(tolerance, arrays["least"]),
            int(degree),
            arrays["squares"][0],
        )
        self.front, slabs = Piecewise.from_arrays(arrays["front"]), Piecewise.from_arrays(arrays["slabs"])
        layout, self.slabs, self.steps = Layout(self.scheme.survey), (slabs,), 1
        whole = PatchMesh(layout, patches_of(layout, slabs), slabs.degree - ENRICHMENT)
        self.norms = whole.norms(slabs.coefficients)
        self.couplings = (self.time - self.start) * layout.survey.couplings

    def _first_cells(self) -> list[PatchCell]:
        cells = self.cutter.first_cells(1)
        if not self.front:
            return cells
        span = self.front.low[:, -1].max(), self.time
        return [patch.cell for patch in self.cutter.like([Patch(cell, span) for cell in cells], self.front)]

    def _slab(self) -> tuple[NewtonResult, PatchEstimate, bool]:
        """The next slab's last round, and whether the slab is shorter than was planned."""
        layout = self.cutter.layout
        cells = self.cells or self._first_cells()
        shortenings = 0
        planned = self.length
        budget, began = layout.budget, time.monotonic()
        allowed = _SHARE_OF_TIME * budget.seconds_left if self.hurries else np.inf
        while True:
            span = self.time, _end(self)
            mesh = PatchMesh(layout, [Patch(cell, span) for cell in cells], self.degree, self.front)
            weights = starts.first_fields(mesh, self.parameters, self.guess)
            first = Collocation(mesh, self.cutter, self.workspace)
            refinement = Refinement(self.scheme, first, weights, self.parameters, self.goal_of_step)
            try:
                while True:
                    result, found, since = None, None, time.monotonic()
                    result = refinement.solve(patience=_PATIENCE)
                    found = result.discretisation.estimate(result)
                    if (cuts := refinement.judge(found)) is None:
                        return result, found, self.length < planned
                    if shortens := shortenings < _MOST_SHORTENINGS and _is_too_long(mesh, cuts):
                        cells = _cut_in_space(self.cutter, mesh, cuts)
                        growth = len(cells) / len(mesh)
                    else:
                        refinement.refine(cuts)
                        finer = refinement.discretisation.mesh  # type: ignore[attr-defined]
                        growth = len(finer) * (finer.modes / mesh.modes) ** 1.5 / len(mesh)
                    budget.check_room(result.jacobian.numbers * growth**1.4)
                    now = time.monotonic()
                    if now - began + (now - since) * growth**1.3 > allowed and found.worst < 1:
                        self.loosen(found.worst)
                        return result, found, self.length < planned
                    if shortens:
                        shortenings += 1
                        break
                    mesh = finer
                    if _is_one_span(mesh):
                        cells = [patch.cell for patch in mesh.patches]
            except NotConverged as stop:
                is_short = stop.cause is Cause.MEMORY or (
                    stop.cause in STALLED and found and found.worst < _USABLE
                )
                if result and found and is_short:
                    self.stalled = NotConverged(stop.finding)  # without the frames, which hold the factors
                    self.loosen(found.worst)
                    return result, found, False
                may_be_too_long = stop.cause in NO_SOLUTION and result and not result.linear
                if not (may_be_too_long or stop.cause in {Cause.DIVERGED, *STALLED}):
                    raise
                if span[1] - span[0] < _SHORTEST_SLAB * np.abs([layout.low[-1], layout.high[-1]]).max():
                    raise NotConverged.of(Cause.BLOW_UP, place={layout.axes[-1]: self.time}) from None
            self.length = min(self.length, 1.0001 * (span[1] - span[0])) / 2


def _is_one_span(mesh: PatchMesh) -> bool:
    return len({patch.span for patch in mesh.patches}) == 1


def _is_too_long(mesh: PatchMesh, cuts: Cuts) -> bool:
    """Whether a shorter slab is cheaper than these cuts in time. Few are cheap on a plane or in space."""
    in_time = sum(mesh.layout.space_dimension in cut.axes for cut in cuts.values())
    return _is_one_span(mesh) and in_time > len(mesh) / (2 if mesh.layout.space_dimension < 2 else 6)


def _end(march: Slabs) -> float:
    """The slab ends at the next break, or at a near knot, so that no sliver is left before either."""
    last, reach = march.cutter.layout.high[-1], march.time + 1.3 * march.length
    breaks, knots = march.cutter.breaks[-1], march.cutter.knots[-1]
    near = march.time + 1e-9 * march.length
    if (first := breaks[breaks > near].min(initial=last)) <= reach:
        return float(min(first, last))
    within = knots[(knots > near) & (knots <= reach)]
    return (
        float(within[np.abs(within - march.time - march.length).argmin()])
        if len(within)
        else march.time + march.length
    )


def _carried(result: NewtonResult, front: Piecewise | None, found: PatchEstimate) -> Coefficients:
    """The correction that follows, in this slab, from the one at the end of the slab before."""
    if front is None:
        return np.zeros_like(result.weights)
    system, mesh = result.jacobian, result.jacobian.mesh
    number, block = next((n, b) for n, b in enumerate(mesh.blocks) if b.term.name == START)
    plains = [(mesh.layout.fields + field, orders) for field, orders in block.expansion.plains]
    rows = np.zeros(len(found.rows))
    rows[mesh.offsets[number] : mesh.offsets[number + 1]] = -front.at(
        plains, block.points, block.regions
    ).ravel()
    carried = system.cancel(system.weights(rows), True)
    # The factor is of earlier fields, and where errors grow and shrink by turns that matters.
    for _ in range(0 if result.linear else 4):
        size = np.max(mesh.rms(carried) / found.references)
        if (
            not size < _LARGEST_LINEAR
            or (moved := mesh.evaluate(result.weights + mesh.to_legendre(carried), result.parameters)).flaw
        ):
            break
        change = system.cancel(system.weights(moved.residual + rows) - found.rows, True)
        carried = carried + change
        if np.max(mesh.rms(change) / found.references) < 0.02 * size + 1e-14:
            break
    return carried


def _choose_length(march: Slabs, mesh: PatchMesh, shortened: bool) -> None:
    """Try twice the length after some slabs with no cut in time, and wait longer after each failure."""
    spans = mesh.high[:, -1] - mesh.low[:, -1]
    in_parts = np.mean(spans < 0.99 * (mesh.high[:, -1].max() - mesh.low[:, -1].min()))
    if shortened or in_parts > 0.5:
        march.patience = min(2 * march.patience, 16) if march.calm == 0 and march.steps > 1 else 1
        march.calm = -1
        if not shortened and np.median(spans) > 0.2 * march.length:
            march.length /= 2
    elif in_parts < 0.2:
        march.patience = 1 if march.calm == 0 else march.patience
        march.calm = max(march.calm, 0) + 1
        if march.calm >= march.patience and spans.max() > 0.5 * march.length:
            march.length, march.calm = 2 * march.length, 0


def _cut_in_space(cutter: Cutter, mesh: PatchMesh, cuts: Cuts) -> list[PatchCell]:
    axes = {
        patch: [axis for axis in own.axes if axis < mesh.layout.space_dimension]
        for patch, own in cuts.items()
    }
    return [
        part.cell for n, patch in enumerate(mesh.patches) for part, _ in cutter.split(patch, axes.get(n, []))
    ]


def _merged(cells: list[PatchCell], march: Slabs, references: np.ndarray) -> list[PatchCell]:
    """Join the halves of each cell on which the fields have become smooth."""
    assert march.front
    dimension, tried = len(cells[0].low), set()
    while True:
        present = set(cells)
        parents = list(
            dict.fromkeys(
                c.parent
                for c in cells
                if c.parent and c.parent not in tried and present.issuperset(c.siblings)
            )
        )
        if not parents:
            return cells
        tried.update(parents)
        own = starts.in_space(
            parents, march.front.degree, march.time, starts.fields_of(march.front, len(references))
        )
        lost = np.linalg.norm(own[:, polynomials.count(dimension, march.degree) :], axis=1) / references
        joined = {
            parent
            for parent, part in zip(parents, lost, strict=True)
            if part.max() < _MERGE_BELOW * march.goal.tolerance
        }
        for cell in cells:
            if cell.parent in joined:
                cell.forget()
        cells = list(dict.fromkeys(cell.parent if cell.parent in joined else cell for cell in cells))  # type: ignore[misc]
