"""From an estimate to the next grid: which patches are cut, along which axes, or whether the degree rises."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from jaxpde.patches.basis import polynomials
from jaxpde.patches.layout.patches import Cutter, Patch, Trail
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rounds.estimate import Estimate
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.ties import ENRICHMENT

AIM = 0.4  # the share of the tolerance that a round aims for
_LEAST_UNMARKED = 0.02
_PHASE_PER_DEGREE = 0.4
_LEAST_BLAME = 0.01  # beside the largest
_WEAKEST_AXIS = 0.3
_MOST_EXTRA_CUTS = 4
_HIGHEST_DEGREE = {1: 20, 2: 16, 3: 10, 4: 7}
_MOST_UNKNOWNS_IN_A_PATCH = 900

Cuts = dict[int, list[int]]


def first_degree(plan: Plan, tolerance: float) -> int:
    digits = -np.log10(tolerance)
    wanted = {1: 8 + digits, 2: 3.5 + digits - (plan.fields > 1), 3: 2.5 + 0.8 * digits, 4: 2 + 0.75 * digits}
    degree = min(round(wanted[plan.dimension]), _highest_degree(plan))
    return int(max(degree, plan.orders.max() + 2, 4))


def first_resolution(survey: Survey, tolerance: float) -> tuple[np.ndarray, int]:
    """How often to halve each axis, and the degree. Waves that a grid cannot hold die out and mislead its estimate."""
    plan, degree = survey.plan, first_degree(survey.plan, tolerance)
    phases = survey.wavenumbers * (plan.high - plan.low) / 2
    halvings = np.full(plan.dimension, 2 if plan.dimension < 3 else 1)
    if np.any(phases / 2**halvings > _PHASE_PER_DEGREE * degree):
        degree = max(degree, min(degree + 3 * ENRICHMENT, _highest_degree(plan)))
    return np.maximum(halvings, np.ceil(np.log2(phases / (_PHASE_PER_DEGREE * degree) + 1e-9))), degree


def choose_cuts(grid: Grid, blame: np.ndarray, detail: np.ndarray, unmarked: float) -> Cuts:
    """The axes along which to cut each patch, leaving alone those that share `unmarked` of the blame."""
    order = np.argsort(blame)
    marked = order[np.cumsum(blame[order]) > np.clip(unmarked, _LEAST_UNMARKED, 0.3) * blame.sum()]
    marked = marked[blame[marked] >= _LEAST_BLAME * blame.max()]
    return {int(p): _axes(grid, p, detail[p], blame[marked[0]] / blame[p]) for p in marked}


def wants_higher_degree(grid: Grid, estimate: Estimate, cuts: Cuts, tolerance: float) -> bool:
    """Where nearly all patches are smooth and slightly too coarse, two more degrees cost less than cutting them."""
    is_even = len(cuts) > 0.5 * len(grid) and grid.volumes[list(cuts)].sum() > 0.5
    rises = (_highest_degree(grid.plan) - grid.degree) // ENRICHMENT
    return (
        is_even
        and rises > 0
        and estimate.gain < 0.3
        and estimate.worst * estimate.gain**rises < AIM * tolerance
    )


def cut(
    cutter: Cutter, grid: Grid, cuts: Cuts, blame: np.ndarray, excess: float
) -> tuple[list[Patch], list[int]]:
    """The new patches, and the old one that each lies in. `excess` is the error over the tolerance."""
    by_family: dict[object, float] = defaultdict(float)
    for patch, own in zip(grid.patches, blame, strict=True):
        by_family[patch.trail.family] += own
    patches, parents = [], []
    for number, patch in enumerate(grid.patches):
        parts = [patch._replace(trail=Trail())]
        if number in cuts:
            # Blame that keeps to one end of a patch, cut after cut, marks a corner or a layer there.
            leads = blame[number] > 0.6 * by_family[patch.trail.family]
            trail = patch.trail if leads else Trail()
            useful = int(np.log(max(blame[number] * excess / AIM, 1)) / np.log(3))
            extra = min(trail.streak, useful, _MOST_EXTRA_CUTS) if trail.streak > 1 else 0
            parts = list(_graded(cutter, patch, cuts[number], trail, extra))
        patches += parts
        parents += [number] * len(parts)
    return patches, parents


def transferred(old: Grid, coefficients: Coefficients, new: Grid, parents: Sequence[int]) -> Coefficients:
    """The same fields on the new grid."""
    mosaic = old.mosaic(coefficients).at_degree(new.boxes.degree).select(np.array(parents))
    spans = np.stack(
        [polynomials.to_unit(end, mosaic.low, mosaic.high) for end in (new.low, new.high)], axis=2
    )
    result = mosaic.coefficients
    for number in np.flatnonzero(np.any(spans != (-1, 1), axis=(1, 2))):
        maps = [polynomials.restriction(mosaic.degree, *ends) for ends in spans[number].round(14).tolist()]
        result[number] = polynomials.combined(maps, mosaic.degree) @ result[number]
    return result


def _highest_degree(plan: Plan) -> int:
    degree = _HIGHEST_DEGREE[plan.dimension]
    while (
        plan.fields * polynomials.count(plan.dimension, degree + ENRICHMENT) > _MOST_UNKNOWNS_IN_A_PATCH
        and degree > 4
    ):
        degree -= 1
    return degree


def _axes(grid: Grid, patch: int, detail: Float[np.ndarray, " modes"], wanted: float) -> list[int]:
    """Those along which the missing modes vary most, until their size would fall by the factor `wanted`."""
    plan, cell = grid.plan, grid.patches[patch].cell
    powers = polynomials.exponents(plan.dimension, grid.boxes.degree)[grid.low_modes :]
    detail = detail + 1e-300
    if not cell.full:  # its own modes mix the axes of space, so its shape decides among them
        widths = (cell.high - cell.low) / (
            1 if plan.space_is_uniform else (plan.high - plan.low)[: len(cell.low)]
        )
        in_space = np.flatnonzero(widths > 0.65 * widths.max()).tolist()
        if not plan.time:
            return in_space
        timely, spatial = detail @ powers[:, -1] ** 2, detail @ powers[:, :-1].sum(axis=1) ** 2 / len(widths)
        return in_space * (spatial > _WEAKEST_AXIS * timely) + [len(widths)] * (
            timely > _WEAKEST_AXIS * spatial
        )
    shares, axes, left = detail @ powers**2, [], detail
    for axis in np.argsort(-shares):
        if shares[axis] < _WEAKEST_AXIS * shares.max() or left.sum() < 1e-2 * wanted * detail.sum():
            break
        axes.append(int(axis))
        left = left * 0.25 ** powers[:, axis]
    return axes


def _graded(cutter: Cutter, patch: Patch, axes: list[int], trail: Trail, extra: int) -> Iterator[Patch]:
    family, before = object(), trail.sides or (0,) * cutter.plan.dimension
    for part, sides in cutter.split(patch, axes):
        follows = all(now * then >= 0 for now, then in zip(sides, before, strict=True))
        merged = tuple(now or then for now, then in zip(sides, before, strict=True))
        own = Trail(merged, trail.streak + 1, family) if follows else Trail(sides, 1, family)
        if follows and extra and all(before[axis] for axis in axes) and any(sides):
            yield from _graded(cutter, part, axes, own, extra - 1)
        else:
            yield part._replace(trail=own)
