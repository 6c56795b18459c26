"""Sensitivities at two degrees, on patches that are cut until the two agree."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxpde.patches.algebra.budget import OutOfMemory
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.basis.overlay import restricted
from jaxpde.patches.layout.patches import Cutter, Patch
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rebuilding import patches_of
from jaxpde.patches.rows.grid import Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.rows.ties import ENRICHMENT
from jaxpde.patches.sensitivity.adjoint import Load, weighted_rows
from jaxpde.patches.sensitivity.pullbacks import Leaves, Weighted
from jaxpde.patches.solving import on_the_host
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import Equation
from jaxpde.solution import Solution
from jaxpde.solution.integrals import settled_rule
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites import Site

# The two degrees must agree to this many times the solution's error. The higher is far better than that.
_AGREEMENT, _CLOSEST = 50.0, 1e-6
_MOST_ROUNDS, _MOST_GROWTH, _MOST_NEW_PATCHES = 12, 4, 4000
_UNMARKED = 0.05
# A derivative that is the small difference of its parts is measured against this share of them.
_SHARE_OF_PARTS = 0.1


def sensitivities(
    problem: Formulation, solution: Solution, quantity: Quantity, sites: Sequence[Site]
) -> Leaves:
    """The derivative of the integral over the sites, in each leaf that a user gave."""
    wanted = max(_AGREEMENT * max(solution.report.error.values()), _CLOSEST)
    formulas = [quantity.formula, *(term.formula for term in problem.terms if term.formula)]
    moving = {name for formula in formulas for name in formula.moving_jumps(problem.scope)}
    names = [name for name in problem.scope.given if name not in moving]
    with on_the_host():
        try:
            found, gaps = _Adjoint(Member.first(Plan(problem)), solution, quantity, sites, names).settle(
                wanted
            )
        except OutOfMemory as error:
            raise ValueError(f"{error} Take the sensitivity of a solution with a looser tolerance.") from None
    if rough := [name for name in names if not gaps[name] <= wanted]:
        warnings.warn(
            f"The sensitivity to {', '.join(map(repr, rough))} settled only to "
            f"{max(gaps[name] for name in rough):.0e} of its size. The quantity may be singular, as a "
            "flux is at a corner, or a table may be too fine or scattered for the patches to follow.",
            stacklevel=5,
        )
    for name in [name for name in problem.scope.given if name in moving]:
        found[name] = np.full(problem.known[name].shape, np.nan)
        warnings.warn(
            f"The sensitivity to {name!r} is NaN: it moves the place of a switch, such as jnp.where, and a "
            "jump there has no derivative. Write a kink with jnp.maximum, and a step with jnp.tanh.",
            stacklevel=5,
        )
    return found


@dataclass
class _Adjoint:
    member: Member
    solution: Solution
    quantity: Quantity
    sites: Sequence[Site]
    names: Sequence[str]

    def __post_init__(self) -> None:
        assert isinstance(self.solution.ansatz, Patchwork)
        self.plan, self.ansatz = self.member.plan, self.solution.ansatz
        self.survey, self.rng = Survey(self.plan, self.member.constants, 0), np.random.default_rng(0)

    def settle(self, wanted: float) -> tuple[Leaves, dict[str, float]]:
        """The derivatives, and by what share of each the lower degree differs."""
        patches = self._cut_at_knots(patches_of(self.plan, self.ansatz.mosaic))
        most = _MOST_GROWTH * len(patches) + _MOST_NEW_PATCHES // 8
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            mosaic = self._on(patches)
            load, direct = self._load(mosaic)
            high, low = (
                list(weighted_rows(self.survey, self.member, patches, mosaic.at_degree(degree), load))
                for degree in (mosaic.degree + ENRICHMENT, mosaic.degree)
            )
            first, second, parts = self._total(high), self._total(low), self._total(high, scrambled=True)
            found = {name: first[name] + direct[name] for name in self.names}
            sizes = {n: np.linalg.norm(found[n]) + _SHARE_OF_PARTS * np.linalg.norm(parts[n]) for n in found}
            changes = {name: (first[name] - second[name]) / (sizes[name] + 1e-300) for name in found}
            gaps = {name: float(np.linalg.norm(own)) for name, own in changes.items()}
            rough = {name: changes[name] / sizes[name] for name in found if gaps[name] > wanted}
            if not (rough and rounds_left and len(patches) <= most):
                break
            patches = self._refined(patches, self._blame(high, low, rough, len(patches)))
        return found, gaps

    def _on(self, patches: Sequence[Patch]) -> Mosaic:
        boxes = Grid(self.survey, patches, self.ansatz.mosaic.degree - ENRICHMENT).boxes
        return boxes.with_coefficients(restricted(self.ansatz.mosaic, boxes))

    def _load(self, mosaic: Mosaic) -> tuple[Load, Leaves]:
        """The integral's slopes in the fields, and its own in the coefficients."""
        plan, formula = self.plan, self.quantity.formula
        finer, columns = replace(self.solution.approximation, ansatz=replace(self.ansatz, mosaic=mosaic)), []
        for site in self.sites:
            rule = settled_rule(finer, self.quantity, site, self.solution.report.error)
            normals = np.zeros((len(rule), plan.dimension))
            normals[:, site.axes] = 0 if rule.normals is None else rule.normals
            columns.append(
                (site.lifted(rule.points), normals, np.full(len(rule), site.region or 0), rule.weights)
            )
        points, normals, regions, weights = map(np.concatenate, zip(*columns, strict=True))
        points, normals = plan.from_problem(points), plan.from_problem(normals)
        # A time at which one slab ends and the next begins belongs to the first.
        earlier = 1e-13 * (plan.high - plan.low) * [name == plan.time for name in plan.axes]
        boxes, expansion = mosaic.tree.find(points - earlier, regions), plan.expansion(formula.reads)
        values = expansion.to_reads(mosaic.within(expansion.plains, points, boxes), normals)
        term = Equation("quantity", formula.reads, 1, (), formula)
        rows = Weighted(
            term, values if formula.reads else weights[None], weights[None], points, normals, regions, boxes
        )
        slopes, direct = rows.gradient(plan, self.member.constants)
        if not np.isfinite(slopes).all():
            raise ValueError(
                "The quantity has no finite slope in the fields. Look for a root or a norm of zero."
            )
        return Load(expansion.plains, expansion.to_plain(slopes[None], normals)[0], points, boxes), direct

    def _total(self, rows: Sequence[Weighted], scrambled: bool = False) -> Leaves:
        """With `scrambled`, the rows get random signs, so that the sum has the size of its parts."""
        total = {name: np.zeros(self.plan.problem.known[name].shape) for name in self.names}
        for own in rows:
            signs = self.rng.choice([-1.0, 1.0], own.multipliers.shape) if scrambled else 1.0
            _, leaves = own.gradient(self.plan, self.member.constants, signs)
            total = {name: total[name] + leaves[name] for name in total}
        return total

    def _blame(
        self,
        high: Sequence[Weighted],
        low: Sequence[Weighted],
        direction: Mapping[str, np.ndarray],
        count: int,
    ) -> np.ndarray:
        """How much the two degrees differ on each patch, for a small change of the coefficients."""
        known = self.plan.problem.known
        step = 1e-5 * min((np.abs(known[n]).max() or 1) / np.abs(own).max() for n, own in direction.items())
        moved = self.member.constants | {name: known[name] + step * own for name, own in direction.items()}
        blame = np.zeros(count)
        for sign, rows in (1, high), (-1, low):
            for own in rows:
                blame += sign * (
                    own.sums(self.plan, moved, count) - own.sums(self.plan, self.member.constants, count)
                )
        return np.abs(blame)

    @cached_property
    def _cutter(self) -> Cutter:
        """It also knows the steps of terms that a coefficient of zero has switched off."""
        known = self.plan.problem.known
        stirred = {name: np.where(known[name] == 0, 1e-3, known[name]) for name in self.names}
        return Cutter(Survey(self.plan, self.member.constants | stirred, 0))

    def _refined(self, patches: Sequence[Patch], blame: np.ndarray) -> list[Patch]:
        order = np.argsort(blame)
        marked = set(order[np.cumsum(blame[order]) >= _UNMARKED * blame.sum()].tolist())
        return [
            part
            for number, patch in enumerate(patches)
            for part, _ in self._cutter.split(patch, range(self.plan.dimension * (number in marked)))
        ]

    def _cut_at_knots(self, patches: list[Patch]) -> list[Patch]:
        """Each entry of a table has its own kinks, and the adjoint has one where a coordinate is held."""
        plan, fixed = self.plan, self.sites[0].fixed
        held = [np.array([fixed[name]] if name in fixed else []) for name in plan.axes]
        knots = [
            np.union1d(own, plan.problem.knots.get(n, [])) for own, n in zip(held, plan.axes, strict=True)
        ]
        count = sum(np.prod([len(_inner(p, *pair)) + 1.0 for pair in enumerate(knots)]) for p in patches)
        for axis, places in enumerate(knots if count <= len(patches) + _MOST_NEW_PATCHES else held):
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
