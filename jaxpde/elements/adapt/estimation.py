"""The error of a solution, from how much it changed over its last degrees.

At a singularity each degree removes only a small part of the error, so the last change alone would be far too
low. The error is taken to fall as a power of the degree, which the ratio of the two changes gives. It has
two parts that fall at different rates: ripples within cells, and the drift of their means, which is what a
singularity spreads through the whole domain.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Norms, references
from jaxpde.drivers.discretisation import Estimate, NewtonResult
from jaxpde.elements.algebra.assembly import incidence_of
from jaxpde.elements.algebra.spaces import LagrangeSpace, shapes
from jaxpde.elements.algebra.system import GalerkinJacobian, GalerkinSystem
from jaxpde.geometry.mesh import INSIDE, simplex
from jaxpde.physics.fields import pooled
from jaxpde.physics.scales.balance import natural_sizes
from jaxpde.solution.findings import Cause, Finding

# The error over the last change, at least, for ripples and for drift; and the lowest power of each.
_LEAST_TAILS, _LOWEST_POWERS = (0.1, 0.35), (2.0, 0.5)
# The ratio where too few degrees tell it. Ripples fall ever faster, by about this factor, and the change
# before the last has this share in theirs. They were chosen on seed 101 of `benchmarks.elements.drawn`.
USUAL, _SPEEDING, _SAY_OF_THE_EARLIER = 0.35, 0.75, 0.25
# The share of the change that its solve may leave.
_ACCURACY = 0.02
# On a curved wall a slope may change by this times the root of the tolerance, unless the cell is this flat.
_SLOPES, _FLAT = 0.4, 0.01
# A pressure is unbounded where it is this many times its variation, and that uncertain.
_FAR_ABOVE, _UNCERTAIN = 5.0, 0.05


@dataclass(frozen=True, kw_only=True)
class CellEstimate(Estimate):
    """`shares` adds up to the squared relative error. `poorer` has the solution of the degree below.

    `ratios` has each cell's last change over the one before, and `gain` that of the whole. `steepest` is the
    vertex of each cell at which the last change is steepest. `raisers` are the cells that stresses ask for.
    """

    shares: Float[np.ndarray, " cells"]
    ratios: Float[np.ndarray, " cells"]
    gain: float
    steepest: np.ndarray
    poorer: np.ndarray
    raisers: np.ndarray


def norms_of(system: GalerkinSystem, weights: np.ndarray) -> Norms:
    mesh, problem = system.mesh, system.form.problem
    mean = mesh.volumes @ system.means(weights) / (mesh.volumes @ problem.scope.presence[mesh.regions])
    rest = weights - (mean * problem.scope.presence[system.space.regions] if problem.scope.homes else mean)
    return Norms(mean, pooled(system.rms(rest), problem.fields))


def lower_solutions(system: GalerkinSystem, result: NewtonResult) -> list[np.ndarray]:
    """The solutions of the next two degrees down, or of one, as weights of this degree."""
    found, jacobian, weights, own = list[np.ndarray](), result.jacobian, result.weights, system
    least = result.goal.tolerance * norms_of(system, weights).variation
    while own.lower and len(found) < 2:
        start = own.lowered(weights)
        negligible = _ACCURACY * np.maximum(
            own.rms(weights - own.space.converted(start, own.lower.space)), least
        )
        own = own.lower
        if "lower" in vars(jacobian):
            jacobian, residual = jacobian.lower, own.residual(start, result.parameters)
        else:
            jacobian = GalerkinJacobian(own, start, result.parameters)
            residual = jacobian.residual
        weights = start if residual.flaw else start + jacobian.step(residual, negligible)
        found.append(system.space.converted(weights, own.space))
    return found


def estimated(
    system: GalerkinSystem, result: NewtonResult, poorer: list[np.ndarray], floor: float
) -> CellEstimate:
    """`floor` is a relative error that no degree shows."""
    mesh, form, norms = system.mesh, system.form, norms_of(system, result.weights)
    changes = [one - other for one, other in pairwise([result.weights, *poorer])]
    degrees = system.degree - np.isin(range(form.fields), form.pressures) * (system.degree > 3)
    ripple, ratios = _ripples(system, changes, poorer[-1], degrees)
    drifts = [mesh.volumes[:, None] * system.means(own) ** 2 for own in changes]
    overall = np.sqrt(drifts[0].sum(axis=0) / (drifts[-1].sum(axis=0) + 1e-300)) * (
        1 if len(changes) > 1 else USUAL
    )
    drift = drifts[0] * tail(overall, degrees, 1) ** 2

    counted = _counted(system, result.weights, ripple + drift, norms)
    absolute = (
        np.sqrt(np.sum(counted * (ripple + drift), axis=0) / mesh.volumes.sum()) + result.algebraic_error
    )
    against = references(norms, absolute, form.survey.couplings, result.goal.least)
    # Drift is caused where the error's slopes are steep, whichever field it shows in.
    by_field = slopes_at_vertices(system, changes[0])
    slopes = np.sum(by_field / against / against, axis=2)
    energies = mesh.volumes * slopes.mean(axis=1) * stiffness_of(system)
    ripple, drift = (counted * own / against**2 / mesh.volumes.sum() for own in (ripple, drift))
    shares = ripple.sum(axis=1) + drift.sum() * energies / (energies.sum() + 1e-300)

    middles = mesh.corners.mean(axis=1)
    return CellEstimate(
        absolute=np.hypot(absolute, floor * against),
        references=against,
        norms=norms,
        place=form.place(middles[shares.argmax()]),
        findings=tuple(
            Finding.of(Cause.UNBOUNDED, name, form.place(middles[own.argmin()]))
            for name, own in zip(form.problem.fields, counted.T, strict=True)
            if own.min() < 0.99
        ),
        shares=shares,
        ratios=np.sum(ratios * ripple, axis=1) / (ripple.sum(axis=1) + 1e-300),
        gain=np.sqrt((np.sum(ripple * ratios**2) + np.sum(drift * overall**2)) / (shares.sum() + 1e-300)),
        steepest=mesh.cells[np.arange(len(mesh)), slopes.argmax(axis=1)],
        poorer=poorer[0],
        raisers=_stress_raisers(system, result.weights, by_field, result.goal.tolerance),
    )


def _ripples(
    system: GalerkinSystem, changes: list[np.ndarray], poorest: np.ndarray, degrees: np.ndarray
) -> tuple[Float[np.ndarray, "cells m"], Float[np.ndarray, "cells m"]]:
    """The squared error within each cell, and the ratio by which a degree lowers it.

    One change may be small by chance, as for an even function at an odd degree. So the ratio spans two
    degrees where there are enough, the cell's neighbours have a say, and so has the change before the last.
    """
    mesh = system.mesh
    if system.degree > 3:
        third = changes[-1] / USUAL  # for a pressure, which may have no degree so far down
        for degree in set(degrees[degrees > 3]):
            lowest, own = LagrangeSpace(mesh, degree - 3), degrees == degree
            kept = system.space.converted(lowest.converted(poorest[:, own], system.space), lowest)
            third[:, own] = poorest[:, own] - kept
        changes = [*changes, third]
    squares = [
        (system.squares(own) - mesh.volumes[:, None] * system.means(own) ** 2).clip(0) for own in changes
    ]
    if len(squares) == 1:
        return USUAL**2 * squares[0], np.full(squares[0].shape, USUAL)
    incidence = incidence_of(mesh.cells, mesh.cells.max() + 1).astype(float)
    around = [incidence @ (incidence.T @ own) + 1e-300 for own in squares]
    ratios = (around[0] / around[-1]) ** (0.5 / (len(squares) - 1))
    foretold = squares[1] * np.minimum(around[1] / around[-1], USUAL**2)
    last = squares[0] + _SAY_OF_THE_EARLIER * (foretold - squares[0])
    return last * (_SPEEDING * tail(_SPEEDING * ratios, degrees, 0)) ** 2, ratios


def tail(ratios: np.ndarray, degrees: np.ndarray, part: int) -> np.ndarray:
    """The error that is left, over the last change, if it falls as the power that gives that ratio."""
    tails, powers = np.empty(ratios.shape), np.geomspace(60, _LOWEST_POWERS[part], 40)
    for field, degree in enumerate(np.maximum(degrees, 3)):
        errors = (degree / (degree - np.arange(3.0)))[:, None] ** powers
        last, before = np.diff(errors, axis=0)
        tails[..., field] = np.interp(ratios[..., field], last / before, 1 / last)
    return np.maximum(tails, _LEAST_TAILS[part])


def _counted(system: GalerkinSystem, weights: np.ndarray, errors: np.ndarray, norms: Norms) -> np.ndarray:
    """A pressure may be unbounded at a point, as at the end of a moving lid, and then has no L2 norm.

    Where such a one is far above its variation, its error counts relative to its size there.
    """
    if not system.form.pressures:
        return np.ones(errors.shape)
    scales = system.mesh.volumes[:, None] * (_FAR_ABOVE * norms.variation) ** 2 + 1e-300
    sizes, errors = system.squares(weights - norms.mean) / scales, errors / scales
    is_unbounded = np.any((errors > 1) & (errors > _UNCERTAIN**2 * sizes), axis=0)
    return 1 / np.maximum(
        np.maximum(sizes, errors) * (is_unbounded & np.isin(range(len(norms.mean)), system.form.pressures)), 1
    )


def slopes_at_vertices(system: GalerkinSystem, weights: np.ndarray) -> Float[np.ndarray, "cells d+1 m"]:
    """Squared. Those of a pressure are zero."""
    mesh, weights = system.mesh, weights * ~np.isin(range(system.form.fields), system.form.pressures)
    table = shapes(np.eye(mesh.dimension + 1), system.degree)[1:]
    along_edges = (table.reshape(-1, table.shape[2]) @ weights[system.space.nodes]).reshape(
        len(mesh), mesh.dimension, -1
    )
    gradients = simplex.inverted((mesh.corners[:, 1:] - mesh.corners[:, :1]) / mesh.units)[0] @ along_edges
    return np.sum(gradients.reshape(len(mesh), mesh.dimension, mesh.dimension + 1, -1) ** 2, axis=1)


def _stress_raisers(
    system: GalerkinSystem, weights: np.ndarray, changes: np.ndarray, tolerance: float
) -> np.ndarray:
    """The cells at holes and fillets whose slopes are not yet good, beside the steepest at any of those.

    They are too small a part of the domain to count in its error, and yet their stresses are what people ask.
    """
    mesh, found = system.mesh, np.zeros(len(system.mesh), bool)
    curved = np.flatnonzero((mesh.bent >= 0) & (mesh.tags != INSIDE).any(axis=1))
    if len(curved):
        slopes = slopes_at_vertices(system, weights).max(axis=1)
        peaks = np.sqrt(np.maximum(slopes[curved].max(axis=0), mesh.volumes @ slopes / mesh.volumes.sum()))
        peaks = np.maximum(peaks, natural_sizes(system.form.survey.couplings, peaks))
        bends = np.abs(mesh.bends[mesh.bent[curved]]).max(axis=(1, 2)) / np.ptp(
            mesh.corners[curved], axis=1
        ).max(axis=1)
        found[curved] = (
            (changes[curved].max(axis=1) > _SLOPES**2 * tolerance * peaks**2).any(axis=1)
            & (bends > _FLAT)
            & (slopes[curved] > (peaks / 2) ** 2).any(axis=1)
        )
    return found


def stiffness_of(system: GalerkinSystem) -> np.ndarray | float:
    """Of each cell's material, as a share of the stiffest."""
    form, mesh = system.form, system.mesh
    if form.problem.equation not in form.survey.varying:
        return 1.0
    slopes = form.probe(form.interior, mesh.corners.mean(axis=1), None, mesh.regions[None])[1][0, :, :, 0]
    own = np.nan_to_num(np.abs(np.einsum("mamaq->maq", slopes)[:, 1:]).sum(axis=1))
    return (own / (own.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
