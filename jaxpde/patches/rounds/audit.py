"""What no estimate shows: a problem with no solution or many, and a feature between a patch's points."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.discretisation import NewtonResult
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.rounds import diagnoses
from jaxpde.patches.rounds.causality import check_damping, check_edges
from jaxpde.patches.rounds.estimate import SATURATED, PatchEstimate, indicators_of
from jaxpde.patches.rounds.refine import Cut, Cuts, choose_cuts
from jaxpde.patches.rounds.uniqueness import Uniqueness, many_solutions, uniqueness_of
from jaxpde.physics.scales.planes import KINDS
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms import Term

# A mode whose residual has fallen for so many rounds is free, and a residual that has not is a contradiction.
_ROUNDS_OF_DOUBT, _ROUNDS_OF_CONTRADICTION = 7, 3
_EXCESS_OF_DOUBT = 10.0  # a doubtful mode is refined for as an error this far above the tolerance would be
_SURPRISE = 10.0  # a residual at random points that is this far above the fit's own is a missed feature
# A residual that covers a patch moves the smooth modes about this much more than its weight says.
_REACH = 100.0


def audit(result: NewtonResult, estimates: Sequence[PatchEstimate], stalled: bool) -> Cuts | None:
    system, estimate, tolerance = result.jacobian, estimates[-1], result.goal.tolerance
    mesh, is_within = system.mesh, estimate.worst <= tolerance
    if len(estimates) == 1:
        check_damping(result)
        check_edges(result)
    # A later slab is as unique as the first, and a milder problem is only a start.
    is_trusted = mesh.before is not None or result.parameters.diffusion != 1
    if not is_trusted and (is_within or stalled or len(estimates) == 1 or estimates[-2].doubts):
        found, mode = uniqueness_of(system)
        estimate.doubts.extend([found] * (found is not Uniqueness.UNIQUE))
        if found is Uniqueness.BLURRED:
            system.workspace.use_orthogonal_factors()
            return {}
        rounds = len(list(takewhile(lambda own: Uniqueness.FALLING in own.doubts, reversed(estimates))))
        if found is Uniqueness.FREE or rounds > _ROUNDS_OF_DOUBT or (rounds and stalled):
            undriven = not (result.weights.any() or estimate.rows.any())
            raise diagnoses.resonance(result, estimate) or many_solutions(system, mode, undriven)
        if rounds and is_within:
            return choose_cuts(system, indicators_of(system, mode.own), _EXCESS_OF_DOUBT)
    latest = estimates[-_ROUNDS_OF_CONTRADICTION:]
    if (
        sum(own.saturation > SATURATED and own.worst > tolerance for own in latest)
        == _ROUNDS_OF_CONTRADICTION
    ):
        raise diagnoses.contradiction(mesh, estimate)
    diagnoses.check_for_shock(result, is_within or stalled)
    missed = np.flatnonzero(_missed_features(result, estimate)) if is_within else ()
    return {int(patch): Cut(list(range(mesh.layout.dimension))) for patch in missed} or None


def _missed_features(result: NewtonResult, estimate: PatchEstimate) -> Float[np.ndarray, " patches"]:
    """The squared residual at random points, on each patch where it is far larger than the fit saw."""
    system, mesh, missed = result.jacobian, result.jacobian.mesh, np.zeros(len(result.weights))
    layout, seen = mesh.layout, mesh.squares(estimate.rows)
    ansatz = Patchwork.of(layout, mesh.piecewise(result.weights), result.parameters.vector)
    allowed = result.goal.tolerance * np.min(estimate.references / system.proportions)
    for block, weights in zip(mesh.blocks, system.weights.blocks, strict=True):
        if not (block.term in layout.survey.varying or _switches_with_a_field(block.term, layout.survey)):
            continue
        at = layout.survey.samples[block.term]
        times = layout.from_problem(at.points)[:, -1]
        at = at[(mesh.low[:, -1].min() <= times) & (times <= mesh.high[:, -1].max())]
        if not len(at.points):
            continue
        patches = mesh.boxes.tree.find(layout.from_problem(at.points), at.regions)
        values = ansatz.values(block.term.reads, at.points, at.normals, at.regions).T
        found = result.parameters.linearise(block.term, values, at)
        least = np.full((len(mesh), len(weights)), np.inf)
        np.minimum.at(
            least,
            block.owners[0],
            np.minimum.reduceat(weights / np.sqrt(block.shares), block.ends[:-1], axis=1).T,
        )
        weighted = np.nan_to_num(
            found[:, 0].T * np.where(np.isinf(least), 0, least)[patches], posinf=0, neginf=0
        )
        squares = np.bincount(patches, np.sum(weighted**2, axis=1), len(mesh))
        missed += squares / np.maximum(np.bincount(patches, minlength=len(mesh)), 1)
    return missed * (missed > np.maximum(_SURPRISE**2 * seen, (allowed / _REACH) ** 2))


def _switches_with_a_field(term: Term, survey: Survey) -> bool:
    """As a latent heat does, in a range that a field may cross between two points."""
    recording = term.formula.recording if term in survey.samples and term.formula else None
    return bool(recording and any(own.sources.fields for kind in KINDS for own in recording.watched(kind)))
