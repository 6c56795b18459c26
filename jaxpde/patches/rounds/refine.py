"""From an estimate to the next mesh: which patches are cut, along which axes, or whether the degree rises."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.patches.algebra.system import System
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Cutter, Lineage, Patch
from jaxpde.patches.rounds.estimate import Indicators, PatchEstimate
from jaxpde.patches.rows.mesh import PatchMesh
from jaxpde.patches.rows.ties import ENRICHMENT

_AIM = 0.4  # the share of the tolerance that a round aims for
# The share of the error that a round leaves alone: the aim over the excess, to this power, within bounds.
_BOLDNESS, _UNMARKED = 1.5, (0.02, 0.3)
_LEAST_INDICATOR = 0.01  # beside the largest: a patch with less is not worth its cost
_PHASE_PER_DEGREE = 0.4  # radians of a wave over half a patch that each degree can hold
_WEAKEST_AXIS = 0.3  # an axis with less of the missing modes than this, beside the strongest, is not cut
_ENOUGH = 1e-2  # nor is one more, once the missing modes would be this far below what is wanted
_NEARLY_WIDEST = 0.65  # a cut cell is halved along the axes that are this wide beside its widest
# By dimension, and for many fields: beyond these, factoring a patch costs more than its degree gains.
_HIGHEST_DEGREE, _MOST_UNKNOWNS_IN_A_PATCH = {1: 20, 2: 16, 3: 10, 4: 8}, 1010
# The degree rises if the richer one leaves this share of the residual, and most patches are to be cut. In
# three dimensions a little less gain will do, where the cuts would make many parts.
_SMOOTH, _NEARLY_SMOOTH, _MANY_PARTS = 0.3, 0.4, 100
# A patch with this share of its siblings' error is at a corner or a layer. It gets some cuts at once, of
# which each lowers the error by about this factor.
_LEADING, _MOST_EXTRA_CUTS, _GAIN_OF_A_CUT = 0.6, 4, 3.0
# If a cut left this much of the defect, and the patch is thinner than the equation's layers, it is cut along
# the other axes instead, but for those with this little slack beside the most.
_NO_GAIN, _LAYER, _TOO_THIN = 0.7, 1.01, 0.2


class Cut(NamedTuple):
    """A patch is halved along the axes, and `extra` times more towards the end that its lineage leads to."""

    axes: list[int]
    extra: int = 0
    lineage: Lineage = Lineage()


Cuts = dict[int, Cut]


def first_degree(layout: Layout, tolerance: float) -> int:
    """About one for each digit, and fewer in more dimensions, where a degree costs more."""
    digits = -np.log10(tolerance)
    wanted = {
        1: 8 + digits,
        2: 3.5 + digits - (layout.fields > 1),
        3: 2.5 + 0.8 * digits,
        4: 2 + 0.5 * digits,
    }
    degree = round(wanted[layout.dimension])
    if layout.time and layout.dimension < 4:  # a low degree leaves little for time, and so needs many slabs
        degree = max(degree + (layout.dimension == 3), 9 if layout.dimension < 3 else 5)
    least = layout.orders.max() + (4 if layout.dimension < 3 else 2) + 2 * (layout.orders.max() > 2)
    return int(max(min(degree, _highest_degree(layout)), least, 4))


def first_resolution(layout: Layout, tolerance: float) -> tuple[np.ndarray, int]:
    """How often to halve each axis, and the degree.

    Waves that a mesh cannot hold die out and mislead its estimate.
    """
    degree = first_degree(layout, tolerance)
    phases = layout.from_problem(layout.survey.wavenumbers[None])[0] * (layout.high - layout.low) / 2
    halvings = np.full(layout.dimension, 2 if layout.dimension < 3 else 1)
    if np.any(phases / 2**halvings > _PHASE_PER_DEGREE * degree):
        degree = max(degree, min(degree + 3 * ENRICHMENT, _highest_degree(layout)))
    return np.maximum(halvings, np.ceil(np.log2(phases / (_PHASE_PER_DEGREE * degree) + 1e-9))), degree


def choose_cuts(system: System, indicators: Indicators, excess: float) -> Cuts:
    """`excess` is the error over the tolerance. The smaller it is, the more patches are left alone."""
    mesh, shares = system.mesh, indicators.shares / (indicators.shares.sum() + 1e-300)
    order = np.argsort(shares)
    marked = order[np.cumsum(shares[order]) > np.clip((_AIM / excess) ** _BOLDNESS, *_UNMARKED)]
    marked = marked[shares[marked] >= _LEAST_INDICATOR * shares.max()]
    by_family: dict[object, float] = defaultdict(float)
    for patch, share in zip(mesh.patches, shares, strict=True):
        by_family[patch.lineage.family] += share
    cuts = {}
    for number in map(int, marked):
        axes = _axes(mesh, number, indicators.detail[number], shares[marked[0]] / shares[number])
        # Error that keeps to one end of a patch, cut after cut, marks a corner or a layer there.
        lineage, defect = mesh.patches[number].lineage, indicators.defects[number]
        lineage = lineage if shares[number] > _LEADING * by_family[lineage.family] else Lineage()
        useful = int(np.log(max(shares[number] / shares.max() * excess / _AIM, 1)) / np.log(_GAIN_OF_A_CUT))
        extra = min(lineage.streak, useful, _MOST_EXTRA_CUTS) if lineage.streak > 1 else 0
        # At a corner, a patch that is thinner than any layer of the equation gains nothing by more such cuts.
        slack = system.weights.slackness[number]
        if (
            lineage.streak
            and defect > _NO_GAIN * lineage.defect
            and slack[axes].min() < min(_LAYER, slack.max())
        ):
            axes = np.flatnonzero(slack > _TOO_THIN * slack.max()).tolist()
            extra *= len(axes) > 1
        cuts[number] = Cut(axes, extra, lineage._replace(defect=defect))
    return cuts


def wants_higher_degree(mesh: PatchMesh, estimate: PatchEstimate, cuts: Cuts, tolerance: float) -> bool:
    """Where most patches are smooth and a little too coarse, two more degrees cost less than cutting them."""
    rises = (_highest_degree(mesh.layout) - mesh.degree) // ENRICHMENT
    if rises < 1 or estimate.worst <= tolerance:
        return False
    parts = sum(2 ** len(cut.axes) for cut in cuts.values())
    if (
        mesh.layout.dimension > 2
        and parts > max(3 * len(mesh), _MANY_PARTS)
        and estimate.gain < _NEARLY_SMOOTH
    ):
        return True
    is_even = len(cuts) > 0.5 * len(mesh) and mesh.volumes[list(cuts)].sum() > 0.5
    return is_even and estimate.gain < _SMOOTH and estimate.worst * estimate.gain**rises < _AIM * tolerance


def cut(cutter: Cutter, mesh: PatchMesh, cuts: Cuts) -> Iterator[Patch]:
    for number, patch in enumerate(mesh.patches):
        if number in cuts:
            yield from _graded(cutter, patch, *cuts[number])
        else:
            yield patch._replace(lineage=Lineage())


def _highest_degree(layout: Layout) -> int:
    degree = _HIGHEST_DEGREE[layout.dimension]
    while (
        layout.fields * polynomials.count(layout.dimension, degree + ENRICHMENT) > _MOST_UNKNOWNS_IN_A_PATCH
        and degree > 4
    ):
        degree -= 1
    return degree


def _axes(mesh: PatchMesh, patch: int, detail: Float[np.ndarray, " modes"], wanted: float) -> list[int]:
    """Those along which the missing modes vary most, until their size would fall by the factor `wanted`."""
    layout, cell = mesh.layout, mesh.patches[patch].cell
    powers = polynomials.exponents(layout.dimension, mesh.boxes.degree)[mesh.low_modes :]
    detail = detail + 1e-300
    if not cell.full:  # its own modes mix the axes of space, so its shape decides among them
        widths = (cell.high - cell.low) / (
            1 if layout.space_is_uniform else (layout.high - layout.low)[: len(cell.low)]
        )
        in_space = np.flatnonzero(widths > _NEARLY_WIDEST * widths.max()).tolist()
        if not layout.time:
            return in_space
        timely, spatial = detail @ powers[:, -1] ** 2, detail @ powers[:, :-1].sum(axis=1) ** 2 / len(widths)
        return in_space * bool(spatial > _WEAKEST_AXIS * timely) + [len(widths)] * bool(
            timely > _WEAKEST_AXIS * spatial
        )
    shares, axes, left = detail @ powers**2, [], detail
    for axis in np.argsort(-shares):
        if shares[axis] < _WEAKEST_AXIS * shares.max() or left.sum() < _ENOUGH * wanted * detail.sum():
            break
        axes.append(int(axis))
        left = left * 0.25 ** powers[:, axis]
    return axes


def _graded(cutter: Cutter, patch: Patch, axes: list[int], extra: int, lineage: Lineage) -> Iterator[Patch]:
    family, before = object(), lineage.sides or (0,) * cutter.layout.dimension
    for part, sides in cutter.split(patch, axes):
        follows = all(now * then >= 0 for now, then in zip(sides, before, strict=True))
        merged = tuple(now or then for now, then in zip(sides, before, strict=True))
        own = Lineage(merged if follows else sides, 1 + lineage.streak * follows, family, lineage.defect)
        if follows and extra and all(before[axis] for axis in axes) and any(sides):
            yield from _graded(cutter, part, axes, extra - 1, own)
        else:
            yield part._replace(lineage=own)
