"""Sensitivities at two degrees, on patches that are cut until the two agree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from jaxpde.drivers import adjoint
from jaxpde.drivers.adjoint import Derivatives, Leaves
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.parameters import Parameters
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.overlay import restricted
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Cutter, Patch
from jaxpde.patches.layout.rebuilding import patches_of
from jaxpde.patches.rows.mesh import PatchMesh
from jaxpde.patches.rows.ties import ENRICHMENT
from jaxpde.patches.scheme import PatchScheme
from jaxpde.patches.sensitivity.adjoint import Load, weighted_rows
from jaxpde.patches.sensitivity.pullbacks import Weighted
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms import Equation
from jaxpde.solution import Solution
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.questions.integrals import settled_samples
from jaxpde.solution.sites import Site

# The adjoint's patches may be so many times the solution's and some more, or more yet for a table's knots.
_MOST_GROWTH, _MOST_FURTHER, _MOST_FOR_KNOTS = 4, 500, 4000
_UNMARKED = 0.05  # the share of the two degrees' difference that a round leaves alone


def sensitivities(
    problem: Formulation,
    solution: Solution,
    quantity: Quantity,
    sites: Callable[[Approximation], Sequence[Site]],
) -> Leaves:
    """The derivative of the integral over the sites, in each leaf that a user gave."""
    error, made = (
        max(solution.report.error.values()),
        partial(_Adjoint, problem, solution, quantity, sites(solution.approximation)),
    )
    with PatchScheme.context():
        return adjoint.sensitivities(problem, quantity, error, made)


@dataclass
class _Adjoint:
    problem: Formulation
    solution: Solution
    quantity: Quantity
    sites: Sequence[Site]
    names: Sequence[str]
    budget: Budget

    def __post_init__(self) -> None:
        assert isinstance(self.solution.ansatz, Patchwork)
        self.parameters, self.ansatz = Parameters.first(self.problem), self.solution.ansatz
        self.layout, self.rng = Layout(Survey(self.problem), self.budget), np.random.default_rng(0)
        self.patches = self._cut_at_knots(patches_of(self.layout, self.ansatz.piecewise))
        self.most = _MOST_GROWTH * len(self.patches) + _MOST_FURTHER

    def derivatives(self) -> Derivatives:
        piecewise = self._on(self.patches)
        load, direct = self._load(piecewise)
        self.high, self.low = (
            list(weighted_rows(self.layout, self.parameters, self.patches, piecewise.at_degree(degree), load))
            for degree in (piecewise.degree + ENRICHMENT, piecewise.degree)
        )
        high, low = ({n: own[n] + direct[n] for n in own} for own in map(self._total, (self.high, self.low)))
        return Derivatives(high, low, self._total(self.high, scrambled=True))

    def refine(self, direction: Mapping[str, np.ndarray]) -> bool:
        if may_grow := len(self.patches) <= self.most:
            self.patches = self._refined(self.patches, self._indicators(direction, len(self.patches)))
        return may_grow

    def _on(self, patches: Sequence[Patch]) -> Piecewise:
        boxes = PatchMesh(self.layout, patches, self.ansatz.piecewise.degree - ENRICHMENT).boxes
        return boxes.with_coefficients(restricted(self.ansatz.piecewise, boxes))

    def _load(self, piecewise: Piecewise) -> tuple[Load, Leaves]:
        """The integral's slopes in the fields, and its own in the coefficients."""
        layout, formula = self.layout, self.quantity.formula
        finer = replace(self.solution.approximation, ansatz=replace(self.ansatz, piecewise=piecewise))
        columns = []
        for site in self.sites:
            own = replace(site, approximation=finer)  # type: ignore[type-var]
            nodes, weights, *_ = settled_samples(self.quantity, own, self.solution.report.error)
            normals = 0 * nodes.points if nodes.normals is None else nodes.normals
            regions = np.zeros(len(weights), int) if nodes.regions is None else nodes.regions
            columns.append((nodes.points, normals, regions, weights))
        points, normals, regions, weights = map(np.concatenate, zip(*columns, strict=True))
        points, normals = layout.from_problem(points), layout.from_problem(normals)
        # A time at which one slab ends and the next begins belongs to the first.
        earlier = 1e-13 * (layout.high - layout.low) * [name == layout.time for name in layout.axes]
        boxes, expansion = piecewise.tree.find(points - earlier, regions), layout.expansion(formula.reads)
        values = expansion.to_reads(piecewise.within(expansion.plains, points, boxes), normals)
        term = Equation("quantity", formula.reads, 1, (), formula)
        rows = Weighted(
            term, values if formula.reads else weights[None], weights[None], points, normals, regions, boxes
        )
        slopes, direct = rows.gradient(layout, self.parameters.constants)
        if not np.isfinite(slopes).all():
            raise ValueError(
                "The quantity has no finite slope in the fields. Look for a root or a norm of zero."
            )
        return Load(expansion.plains, expansion.to_plain(slopes[None], normals)[0], points, boxes), direct

    def _total(self, rows: Sequence[Weighted], scrambled: bool = False) -> Leaves:
        """With `scrambled`, the rows get random signs, so that the sum has the size of its parts."""
        total = {name: np.zeros(self.layout.problem.known[name].shape) for name in self.names}
        for own in rows:
            signs = self.rng.choice([-1.0, 1.0], own.multipliers.shape) if scrambled else 1.0
            _, leaves = own.gradient(self.layout, self.parameters.constants, signs)
            total = {name: total[name] + leaves[name] for name in total}
        return total

    def _indicators(self, direction: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        """How much the two degrees differ on each patch, for a small change of the coefficients."""
        known = self.layout.problem.known
        step = 1e-5 * min((np.abs(known[n]).max() or 1) / np.abs(own).max() for n, own in direction.items())
        moved = self.parameters.constants | {
            name: known[name] + step * own for name, own in direction.items()
        }
        indicators = np.zeros(count)
        for sign, rows in (1, self.high), (-1, self.low):
            for own in rows:
                indicators += sign * (
                    own.sums(self.layout, moved, count)
                    - own.sums(self.layout, self.parameters.constants, count)
                )
        return np.abs(indicators)

    @cached_property
    def _cutter(self) -> Cutter:
        """It also knows the steps of terms that a coefficient of zero has switched off."""
        known = self.layout.problem.known
        stirred = {name: np.where(known[name] == 0, 1e-3, known[name]) for name in self.names}
        return Cutter(Layout(Survey(self.problem, stirred)))

    def _refined(self, patches: Sequence[Patch], indicators: np.ndarray) -> list[Patch]:
        order = np.argsort(indicators)
        marked = set(order[np.cumsum(indicators[order]) >= _UNMARKED * indicators.sum()].tolist())
        return [
            part
            for number, patch in enumerate(patches)
            for part, _ in self._cutter.split(patch, range(self.layout.dimension * (number in marked)))
        ]

    def _cut_at_knots(self, patches: list[Patch]) -> list[Patch]:
        """Each entry of a table has its own kinks, and the adjoint has one where a coordinate is held."""
        layout, fixed = self.layout, self.sites[0].fixed
        held = [np.array([fixed[name]] if name in fixed else []) for name in layout.axes]
        knots = [
            np.union1d(own, layout.problem.knots.get(n, [])) for own, n in zip(held, layout.axes, strict=True)
        ]
        count = sum(np.prod([len(_inner(p, *pair)) + 1.0 for pair in enumerate(knots)]) for p in patches)
        for axis, places in enumerate(knots if count <= len(patches) + _MOST_FOR_KNOTS else held):
            patches = [part for patch in patches for part in _sliced(patch, axis, places)]
        return patches


def _inner(patch: Patch, axis: int, places: np.ndarray) -> np.ndarray:
    low, high = patch.ends(axis)
    return places[np.abs(places - (low + high) / 2) < (0.5 - 1e-4) * (high - low)]


def _sliced(patch: Patch, axis: int, places: np.ndarray) -> Iterator[Patch]:
    if not len(inner := _inner(patch, axis, places)):
        yield patch
        return
    place = float(inner[len(inner) // 2])
    if axis < len(patch.cell.low):
        halves = [patch._replace(cell=cell) for cell in patch.cell.halves(axis, place)]
    else:
        halves = [patch._replace(span=span) for span in ((patch.span[0], place), (place, patch.span[1]))]
    for half in halves:
        yield from _sliced(half, axis, inner)
