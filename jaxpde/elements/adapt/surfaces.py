"""The surfaces on which a problem's terms switch or change steeply, from their own conditions and knots."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from jaxpde.elements.weak.form import WeakForm
from jaxpde.elements.weak.integrands import Integrand, SwitchLevel
from jaxpde.elements.weak.points import Pointwise
from jaxpde.geometry.mesh.levels import LevelSets
from jaxpde.physics.recorded.switches import Switch
from jaxpde.physics.scales.planes import KINDS, axis_of, bends_of, is_placed, moves, planes_of, turning_values

# The most knots of a table that are followed along an axis, by dimension.
_MOST_KNOTS = {1: 8192, 2: 128, 3: 24}


def surfaces_of(form: WeakForm) -> list[LevelSets]:
    """The planes across each axis are gathered into one set of switches and one of ramps, and come first."""
    problem, planes, others = form.problem, planes_of(form.survey), []
    for function in dict.fromkeys(form.pointwise(term) for term in problem.stated if term.formula):
        for kind in KINDS:
            for number, switch in enumerate(function.recording.watched(kind)):
                is_still = is_placed(switch, problem.scope) and not moves(switch, problem.scope)
                if is_still and axis_of(switch, problem.scope) is None:
                    others.append(_of_switch(form, function, kind, number, switch))
    for axis, knots in _kinks(form):
        planes[axis, "switches"] = np.union1d(planes[axis, "switches"], knots)
    flat = [
        LevelSets(partial(_coordinate, number), planes[axis, kind], kind == "ramps", True)
        for kind in KINDS
        for number, axis in enumerate(form.axes.tolist())
    ]
    return [own for own in (*flat, *others) if len(own.values)]


def integrands_of(form: WeakForm) -> Iterator[tuple[Integrand, list[str] | None]]:
    """What a switch may show in, with the boundaries on which it holds, or None for anywhere."""
    yield form.interior, None
    for edge in form.edges:
        for term in edge.terms:
            if term.formula and term.formula.is_piecewise(form.problem.scope):
                yield form.conditions([term]), edge.boundaries or None
    yield from ((form.conditions([term]), None) for term in (*form.totals, *form.rough_starts))


def _coordinate(axis: int, points: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return points[:, axis]


def _of_switch(form: WeakForm, function: Pointwise, kind: str, number: int, switch: Switch) -> LevelSets:
    def level(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        if not len(points):
            return np.zeros(0)
        return np.nan_to_num(
            form.probe(SwitchLevel(function, kind, number), points, None, regions[None])[0][0, 0, 0]
        )

    at = form.survey.samples[form.problem.equation]
    return LevelSets(
        level, turning_values(switch, kind, lambda: level(at.points, at.regions)), kind == "ramps"
    )


def _kinks(form: WeakForm) -> Iterator[tuple[int, np.ndarray]]:
    """The knots at which a gridded table bends. Of too many, those at which it bends far the most."""
    for axis, knots, bends in bends_of(form.problem.scope):
        if axis in form.axes:
            kept = bends > 0
            if kept.sum() > (most := _MOST_KNOTS[form.dimension]):
                kept = bends > max(10 * np.median(bends), np.sort(bends)[-most - 1])
            yield axis, knots[kept]
