"""What no estimate of the error shows: that a problem has many solutions, or none."""

import numpy as np

from jaxpde.drivers.discretisation import Estimate, NewtonResult
from jaxpde.elements.algebra.system import GalerkinJacobian
from jaxpde.solution.findings import Cause, NotConverged

# A mode whose residual falls by this factor from one degree to the next may have none at all.
_STILL_FALLING = 0.05
# The imbalance, in units of the error, that the mesh may account for.
_OF_THE_MESH = 10.0


def check_unique(jacobian: GalerkinJacobian) -> None:
    if not (factored := jacobian.factored).is_singular:
        return
    system, mode, start = factored.system, factored.weakest_mode[0], jacobian.residual
    effects = np.abs(mode) * (
        jacobian.couplings / (jacobian.couplings.max(axis=1, keepdims=True) + 1e-300)
    ).max(axis=0)
    node, field = np.unravel_index(np.argmax(effects), mode.shape)
    is_driven = start.weights.any() or start.vector.any() or start.misses.any() or start.totals.any()
    raise NotConverged.of(
        Cause.FREE_MODE if is_driven else Cause.UNDRIVEN_MODE,
        system.form.problem.fields[field],
        system.form.place(system.space.places[node]),
    )


def is_near_resonance(jacobian: GalerkinJacobian) -> bool:
    """A mode that is free, but no polynomial, costs a residual that only a finer mesh takes away."""
    factored = jacobian.factored
    return (
        factored.system.degree > 2
        and factored.weakest_mode[1] < _STILL_FALLING * factored.lower.weakest_mode[1]
    )


def check_balance(jacobian: GalerkinJacobian, result: NewtonResult, estimate: Estimate) -> None:
    """Each integral, point or anchor is held by a source of its own, which a true solution does not need."""
    system, form = jacobian.system, jacobian.form
    if not len(jacobian.rows):
        return
    jacobian.step(
        system.residual(result.weights, result.parameters), result.goal.tolerance * estimate.references / 100
    )
    spread = (
        np.abs(jacobian.sources).reshape(len(jacobian.rows), -1, form.fields).sum(axis=1)
        / system.mesh.volumes.sum()
    )
    parts = (jacobian.couplings @ estimate.references)[list(form.interior.equation.order)] * np.abs(
        form.rows
    ).max(axis=0)
    imbalances = (np.abs(jacobian.multipliers)[:, None] * spread / parts).max(axis=1)
    if imbalances.max() > _OF_THE_MESH * max(result.goal.tolerance, min(estimate.worst, 1e-3)):
        raise NotConverged.of(Cause.CONTRADICTION, term=system.totals.names[imbalances.argmax()])
