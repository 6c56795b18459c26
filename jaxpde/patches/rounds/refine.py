"""From an estimate to the next grid: which patches are cut, along which axes, or whether the degree rises."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.patches.algebra.system import System
from jaxpde.patches.layout.patches import Cutter, Patch, Trail
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.rounds.estimate import Blame, PatchEstimate
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.ties import ENRICHMENT

AIM = 0.4  # the share of the tolerance that a round aims for
_LEAST_UNMARKED = 0.02
_PHASE_PER_DEGREE = 0.4
_LEAST_BLAME = 0.01  # beside the largest
_WEAKEST_AXIS = 0.3
_MANY_PARTS = 100
_MOST_EXTRA_CUTS = 4
_HIGHEST_DEGREE = {1: 20, 2: 16, 3: 10, 4: 8}
_MOST_UNKNOWNS_IN_A_PATCH = 1010

_LEADING, _NO_GAIN, _LAYER, _TOO_THIN = 0.6, 0.7, 1.01, 0.2


class Cut(NamedTuple):
    """A patch is halved along the axes, and `extra` times more towards the end that its trail leads to."""

    axes: list[int]
    extra: int = 0
    trail: Trail = Trail()


Cuts = dict[int, Cut]


def first_degree(plan: Plan, tolerance: float) -> int:
    digits = -np.log10(tolerance)
    wanted = {1: 8 + digits, 2: 3.5 + digits - (plan.fields > 1), 3: 2.5 + 0.8 * digits, 4: 2 + 0.5 * digits}
    degree = round(wanted[plan.dimension])
    if plan.time and plan.dimension < 4:  # a low degree leaves little for time, and so needs many slabs
        degree = max(degree + (plan.dimension == 3), 9 if plan.dimension < 3 else 5)
    least = plan.orders.max() + (4 if plan.dimension < 3 else 2) + 2 * (plan.orders.max() > 2)
    return int(max(min(degree, _highest_degree(plan)), least, 4))


def first_resolution(plan: Plan, tolerance: float) -> tuple[np.ndarray, int]:
    """How often to halve each axis, and the degree.

    Waves that a grid cannot hold die out and mislead its estimate.
    """
    degree = first_degree(plan, tolerance)
    phases = plan.from_problem(plan.survey.wavenumbers[None])[0] * (plan.high - plan.low) / 2
    halvings = np.full(plan.dimension, 2 if plan.dimension < 3 else 1)
    if np.any(phases / 2**halvings > _PHASE_PER_DEGREE * degree):
        degree = max(degree, min(degree + 3 * ENRICHMENT, _highest_degree(plan)))
    return np.maximum(halvings, np.ceil(np.log2(phases / (_PHASE_PER_DEGREE * degree) + 1e-9))), degree


def choose_cuts(system: System, blame: Blame, excess: float) -> Cuts:
    """`excess` is the error over the tolerance. The smaller it is, the more patches are left alone."""
    grid, shares = system.grid, blame.shares / (blame.shares.sum() + 1e-300)
    order = np.argsort(shares)
    marked = order[np.cumsum(shares[order]) > np.clip((AIM / excess) ** 1.5, _LEAST_UNMARKED, 0.3)]
    marked = marked[shares[marked] >= _LEAST_BLAME * shares.max()]
    by_family: dict[object, float] = defaultdict(float)
    for patch, share in zip(grid.patches, shares, strict=True):
        by_family[patch.trail.family] += share
    cuts = {}
    for number in map(int, marked):
        axes = _axes(grid, number, blame.detail[number], shares[marked[0]] / shares[number])
        # Blame that keeps to one end of a patch, cut after cut, marks a corner or a layer there.
        trail, defect = grid.patches[number].trail, blame.defects[number]
        trail = trail if shares[number] > _LEADING * by_family[trail.family] else Trail()
        useful = int(np.log(max(shares[number] / shares.max() * excess / AIM, 1)) / np.log(3))
        extra = min(trail.streak, useful, _MOST_EXTRA_CUTS) if trail.streak > 1 else 0
        # At a corner, a patch that is thinner than any layer of the equation gains nothing by more such cuts.
        slack = system.weights.slackness[number]
        if trail.streak and defect > _NO_GAIN * trail.defect and slack[axes].min() < min(_LAYER, slack.max()):
            axes = np.flatnonzero(slack > _TOO_THIN * slack.max()).tolist()
            extra *= len(axes) > 1
        cuts[number] = Cut(axes, extra, trail._replace(defect=defect))
    return cuts


def wants_higher_degree(grid: Grid, estimate: PatchEstimate, cuts: Cuts, tolerance: float) -> bool:
    """Where most patches are smooth and a little too coarse, two more degrees cost less than cutting them."""
    rises = (_highest_degree(grid.plan) - grid.degree) // ENRICHMENT
    if rises < 1 or estimate.worst <= tolerance:
        return False
    parts = sum(2 ** len(cut.axes) for cut in cuts.values())
    if grid.plan.dimension > 2 and parts > max(3 * len(grid), _MANY_PARTS) and estimate.gain < 0.4:
        return True
    is_even = len(cuts) > 0.5 * len(grid) and grid.volumes[list(cuts)].sum() > 0.5
    return is_even and estimate.gain < 0.3 and estimate.worst * estimate.gain**rises < AIM * tolerance


def cut(cutter: Cutter, grid: Grid, cuts: Cuts) -> tuple[list[Patch], list[int]]:
    """The new patches, and the old one that each lies in."""
    patches, parents = [], []
    for number, patch in enumerate(grid.patches):
        parts = (
            list(_graded(cutter, patch, *cuts[number])) if number in cuts else [patch._replace(trail=Trail())]
        )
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
        return in_space * bool(spatial > _WEAKEST_AXIS * timely) + [len(widths)] * bool(
            timely > _WEAKEST_AXIS * spatial
        )
    shares, axes, left = detail @ powers**2, [], detail
    for axis in np.argsort(-shares):
        if shares[axis] < _WEAKEST_AXIS * shares.max() or left.sum() < 1e-2 * wanted * detail.sum():
            break
        axes.append(int(axis))
        left = left * 0.25 ** powers[:, axis]
    return axes


def _graded(cutter: Cutter, patch: Patch, axes: list[int], extra: int, trail: Trail) -> Iterator[Patch]:
    family, before = object(), trail.sides or (0,) * cutter.plan.dimension
    for part, sides in cutter.split(patch, axes):
        follows = all(now * then >= 0 for now, then in zip(sides, before, strict=True))
        merged = tuple(now or then for now, then in zip(sides, before, strict=True))
        own = Trail(merged if follows else sides, 1 + trail.streak * follows, family, trail.defect)
        if follows and extra and all(before[axis] for axis in axes) and any(sides):
            yield from _graded(cutter, part, axes, extra - 1, own)
        else:
            yield part._replace(trail=own)
