"""The surfaces on which a problem's terms switch or change steeply, from their own conditions and knots."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Float

from jaxpde.elements.weak.form import WeakForm
from jaxpde.elements.weak.integrands import Integrand, SwitchLevel
from jaxpde.elements.weak.points import Pointwise
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.mesh.refinement import Refined, bisected, cut
from jaxpde.physics.terms.switches import Switch

# A level counts as straight across a cell if it strays from that by this share of its change there.
_STRAIGHT = 0.1
# One that itself jumps gets no straighter: halving stops after failing so often to leave only this share.
_STRIKES, _STRAIGHTER = 3, 0.7
# A ramp, such as tanh or exp, has done its changing beyond these levels.
_RAMP = np.array([-16.0, -5.0, 0.0, 5.0, 16.0])
# One that takes more than this share of the domain for a step between them needs no help to be seen.
_WIDE = 0.03
# The most planes along an axis, by dimension, and the most cells that following one surface may add.
_MOST_PLANES, _MOST_CELLS = {1: 8192, 2: 128, 3: 24}, 10_000
_ALONG_AN_AXIS, _MOST_HALVINGS = 256, 40


@dataclass(frozen=True, eq=False)
class LevelSets:
    """Where `level(points, regions)` has one of the ascending `values`."""

    level: Callable[[np.ndarray, np.ndarray], np.ndarray]
    values: np.ndarray
    is_ramp: bool = False
    is_flat: bool = False

    def cut(self, mesh: Mesh, where: np.ndarray | None = None) -> Refined:
        """The mesh with sides on them, in those cells. A cell is first halved until the level is straight."""
        refined, wanted = Refined.unchanged(mesh), np.ones(len(mesh), bool) if where is None else where
        before, strikes = np.full(len(mesh), np.inf), np.where(wanted, 0, _STRIKES)
        for _ in range(0 if self.is_flat else _MOST_HALVINGS):
            strays, going = np.zeros(len(refined.mesh)), strikes < _STRIKES
            strays[going] = self._strays(refined.mesh.select(going))
            strikes += strays > _STRAIGHTER * before
            if not (due := (strays > 0) & (strikes < _STRIKES)).any() or len(due) > len(mesh) + _MOST_CELLS:
                break
            finer = bisected(refined.mesh, mesh.dimension * due)
            before, strikes = np.where(due, strays, np.inf)[finer.parents], strikes[finer.parents]
            refined = refined.then(finer)
        regions, where = refined.mesh.regions, wanted[refined.parents]
        return refined.then(
            cut(refined.mesh, lambda at, cells: self.level(at, regions[cells]), self.values, where)
        )

    def sides(self, points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """A number that changes at each surface."""
        return np.searchsorted(self.values, self.level(points, regions))

    def sampled(
        self, mesh: Mesh, inwards: float = 1e-9
    ) -> tuple[np.ndarray, Float[np.ndarray, "cells nodes"]]:
        """A few barycentric points, and the level at them in each cell."""
        nodes = simplex.nodes(mesh.dimension, 3)
        points = mesh.place(nodes + inwards * (1 / nodes.shape[1] - nodes)).reshape(-1, mesh.dimension)
        return nodes, self.level(points, np.repeat(mesh.regions, len(nodes))).reshape(len(mesh), len(nodes))

    def _strays(self, mesh: Mesh) -> np.ndarray:
        """From straight, or zero if that is little, or no surface could dip between the cell's samples."""
        nodes, levels = self.sampled(mesh)
        corners = levels[:, nodes.argmax(axis=0)]
        strays = np.abs(levels - corners @ nodes.T).max(axis=1)
        low, high = np.searchsorted(self.values, [levels.min(axis=1) - strays, levels.max(axis=1) + strays])
        return strays * ((low < high) & (strays > _STRAIGHT * np.ptp(corners, axis=1)))


def surfaces_of(form: WeakForm) -> list[LevelSets]:
    """The planes across each axis are gathered into one set of switches and one of ramps, and come first."""
    problem, others = form.problem, []
    planes = {(axis, kind): np.zeros(0) for kind in ("switches", "ramps") for axis in range(form.dimension)}
    for function in dict.fromkeys(form.pointwise(term) for term in problem.stated if term.formula):
        for kind in "switches", "ramps":
            for number, switch in enumerate(function.recording.watched(kind)):
                if switch.hidden or switch.sources.fields:
                    continue
                local = [name for name in switch.sources.coefficients if problem.scope.is_local(name)]
                if not (local or switch.sources.coordinates):
                    continue
                surfaces = _of_switch(form, function, kind, number, switch)
                if local or len(switch.sources.coordinates) > 1:
                    others.append(surfaces)
                    continue
                axis = problem.domain.coordinates.index(min(switch.sources.coordinates))
                places = _along(form, axis, surfaces, planes[axis, "switches"])
                planes[axis, kind] = np.union1d(planes[axis, kind], places)
    for axis, knots in _kinks(form):
        planes[axis, "switches"] = np.union1d(planes[axis, "switches"], knots)
    flat = [
        LevelSets(partial(_coordinate, axis), own, kind == "ramps", True)
        for (axis, kind), own in planes.items()
    ]
    return [own for own in (*flat, *others) if len(own.values)]


def integrands_of(form: WeakForm) -> Iterator[tuple[Integrand, list[str] | None]]:
    """What a switch may show in, with the boundaries on which it holds, or None for anywhere."""
    yield form.interior, None
    for edge in form.edges:
        for term in edge.terms:
            if term.formula and term.formula.is_piecewise(form.problem.scope):
                yield form.conditions([term]), edge.boundaries or None
    yield from ((form.conditions([term]), None) for term in form.totals)


def _coordinate(axis: int, points: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return points[:, axis]


def _of_switch(form: WeakForm, function: Pointwise, kind: str, number: int, switch: Switch) -> LevelSets:
    def level(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        if not len(points):
            return np.zeros(0)
        return np.nan_to_num(
            form.probe(SwitchLevel(function, kind, number), points, None, regions[None])[0][0, 0, 0]
        )

    if not switch.repeats:
        return LevelSets(level, _RAMP if kind == "ramps" else np.zeros(1), kind == "ramps")
    at = form.survey.samples[form.problem.equation]
    found = level(at.points, at.regions)
    low = np.floor(found.min())
    return LevelSets(level, np.arange(low, min(found.max() + 2, low + _MOST_PLANES[1])))


def _along(form: WeakForm, axis: int, surfaces: LevelSets, earlier: np.ndarray) -> np.ndarray:
    """Where a level of one coordinate has its values. It may itself jump at the `earlier` places."""
    low, high = form.survey.low, form.survey.high

    def level(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        return surfaces.level(np.where(np.arange(len(low)) == axis, points, (low + high) / 2), regions)

    line = LevelSets(level, surfaces.values)
    ends = np.union1d(np.linspace(low[axis], high[axis], _ALONG_AN_AXIS + 1), earlier)
    mesh = line.cut(grid_mesh([ends], "ab")).mesh
    order = np.argsort(middles := mesh.corners.mean(axis=1)[:, 0])
    places = mesh.corners[order].max(axis=(1, 2))[:-1][
        np.diff(line.sides(middles[order, None], mesh.regions)) != 0
    ]
    if not surfaces.is_ramp:
        return places
    gaps = np.diff([low[axis], *places, high[axis]])
    return places[np.minimum(gaps[:-1], gaps[1:]) < _WIDE * (high - low)[axis]]


def _kinks(form: WeakForm) -> Iterator[tuple[int, np.ndarray]]:
    """The knots at which a gridded table bends. Of too many, those at which it bends far the most."""
    known = form.problem.known
    for lookup in (own for each in form.problem.scope.lookups.values() for own in each.parts or [each]):
        for number, (axis, knots) in enumerate(lookup.knots(known)):
            table = np.moveaxis(known[lookup.name], number, -1).reshape(-1, len(knots))
            slopes = np.diff(table) / np.diff(knots)
            bends = np.abs(np.diff(slopes)).max(axis=0)
            kept = bends > 1e-12 * np.abs(slopes).max()
            if kept.sum() > (most := _MOST_PLANES[form.dimension]):
                kept = bends > max(10 * np.median(bends), np.sort(bends)[-most - 1])
            yield axis, knots[1:-1][kept]
