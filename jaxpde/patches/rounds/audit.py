"""The fit on random points that it never saw, where a narrow feature may hide from a patch's own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.survey import Probes, Survey
from jaxpde.patches.rounds.newton import Fit
from jaxpde.patches.rows.member import Member
from jaxpde.physics.terms import Term

_SURPRISE = 10.0
# A residual that covers a patch moves the smooth modes about this much more than its weight says.
_REACH = 100.0
_POINTS_TO_REPORT = 2048


class Probed(NamedTuple):
    patches: np.ndarray
    values: Float[np.ndarray, "reads m"]
    found: Float[np.ndarray, "size 1+slopes m"]


def missed_features(fit: Fit, member: Member, allowed: float) -> Float[np.ndarray, " patches"]:
    """The squared residual on each patch where it is far larger than the fit saw, and zero elsewhere.

    `allowed` is the error that does not matter, in the unit of the weighted rows.
    """
    grid, missed = fit.system.grid, np.zeros(len(fit.coefficients))
    mosaic, seen = grid.mosaic(fit.coefficients), grid.squares(fit.residual)
    for block, weights in zip(grid.blocks, fit.system.weights.blocks, strict=True):
        if block.term not in grid.survey.varying:
            continue
        probes = grid.survey.probes[block.term]
        times = probes.points[:, -1]
        probes = probes[(grid.low[:, -1].min() <= times) & (times <= grid.high[:, -1].max())]
        if not len(probes.points):
            continue
        patches, _, found = _probed(mosaic, member, block.term, probes)
        least = np.full((len(grid), len(weights)), np.inf)
        np.minimum.at(
            least,
            block.owners[0],
            np.minimum.reduceat(weights / np.sqrt(block.shares), block.ends[:-1], axis=1).T,
        )
        weighted = np.nan_to_num(
            found[:, 0].T * np.where(np.isinf(least), 0, least)[patches], posinf=0, neginf=0
        )
        squares = np.bincount(patches, np.sum(weighted**2, axis=1), len(grid))
        missed += squares / np.maximum(np.bincount(patches, minlength=len(grid)), 1)
    return missed * (missed > np.maximum(_SURPRISE**2 * seen, (allowed / _REACH) ** 2))


def relative_residuals(survey: Survey, mosaic: Mosaic, member: Member) -> Iterator[tuple[str, float]]:
    """Each term's mean residual, over the size of the parts that should cancel in it."""
    plan, inside = survey.plan, survey.probes[survey.plan.equation][:_POINTS_TO_REPORT]
    plains = [(field, (0,) * plan.dimension) for field in range(plan.fields)]
    deviations = mosaic.at(plains, inside.points, inside.regions).std(axis=1)
    spreads, length = dict(zip(plan.names.fields, deviations, strict=True)), np.max(plan.high - plan.low)
    for term, probes in survey.probes.items():
        _, values, found = _probed(mosaic, member, term, probes[:_POINTS_TO_REPORT])
        # A field's own zero is arbitrary, so its value counts by its spread.
        sizes = [
            np.maximum(
                np.abs(own) * (bool(along) or not spreads.get(name)),
                spreads.get(name, 0) / length ** len(along),
            )
            for own, (name, along) in zip(values, term.reads, strict=True)
        ]
        parts = np.einsum("erm,rm->e", np.abs(found[:, 1 : 1 + len(sizes)]), sizes)
        yield term.name, float(np.max(np.abs(found[:, 0]).sum(axis=1) / (parts + 1e-300)))


def _probed(mosaic: Mosaic, member: Member, term: Term, probes: Probes) -> Probed:
    plan, patches = member.plan, mosaic.tree.find(probes.points, probes.regions)
    expansion = plan.expansion(term.reads)
    plain = member.unknowns.with_fields(
        mosaic, member.vector, plan.names, expansion.plains, probes.points, patches
    )
    values = expansion.to_reads(plain, probes.normals)
    return Probed(
        patches, values, member.linearise(term, values, probes.points, probes.normals, probes.regions)
    )
