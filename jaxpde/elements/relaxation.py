"""Of several solutions, the one to which the fields would settle from their boundary values.

They are followed in pseudo-time by linearly implicit steps. A step is kept only if the equations are nearly
linear over it, if it passes no pole, and if it is too short to turn a growing mode into a decaying one.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.adapt.marking import Marks
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.elements.algebra.system import GalerkinJacobian, WeakResidual
from jaxpde.elements.discretisation import ElementDiscretisation
from jaxpde.physics.scales.balance import natural_sizes

_MOST_STEPS = 600
# The most by which a second Newton iteration may correct a step, beside the step, and the share aimed for.
_NONLINEAR, _AIM = 0.4, 0.15
_FASTEST_CHANGE = 10.0
# Rates are in units of one over the time of diffusion across the domain. Given values are approached at this.
_RATE_OF_VALUES, _HIGHEST_RATE = 30.0, 1e30
# Fields are at rest once a step moves them by this share of the farthest that one has.
_AT_REST = 1e-7
# An unstable state of rest is disturbed by this share of the fields' size.
_DISTURBANCE = 1e-3
# A cell is halved if its highest degrees are this share of a field's range, or a denominator falls this far.
_UNRESOLVED, _CLEARANCE = {1: 1e-3, 2: 0.05}, 0.2
_MOST_CELLS = {1: 2000, 2: 1000, 3: 0}


def relaxed(
    discretisation: ElementDiscretisation, weights: np.ndarray, parameters: Parameters
) -> tuple[ElementDiscretisation, np.ndarray] | None:
    """A mesh and fields from which Newton's method goes straight there, or None if they never settle."""
    rate, is_last, farthest, is_disturbed = 1.0, False, np.zeros(weights.shape[1]), False
    # The share of the first fields' distance from the given values that is still to be made up.
    first, owed = discretisation.system.residual(weights, parameters), 1.0
    for _ in range(_MOST_STEPS * (not first.flaw)):
        tried = 0.0 if is_last else rate
        left = owed * tried / (tried + _RATE_OF_VALUES)
        target = replace(first, misses=left * first.misses, totals=left * first.totals)
        step, nonlinearity = _step(discretisation, weights, target, tried)
        change = np.clip(nonlinearity / _AIM, 1 / _FASTEST_CHANGE, _FASTEST_CHANGE)
        if step is None:
            rate, is_last = rate if is_last else rate * change, False
            if rate > _HIGHEST_RATE:
                return None
            continue
        weights, moved, owed = weights + step, np.abs(step).max(axis=0), left
        farthest, coarse = np.maximum(farthest, moved), _coarse_cells(discretisation, weights, parameters)
        if coarse.any():
            discretisation, both = discretisation.finer(
                np.hstack([weights, first.weights]), Marks(1 * coarse, None, discretisation.degree)
            )
            weights, start = np.hsplit(both, 2)
            first = discretisation.system.residual(start, parameters)
        elif is_last and nonlinearity < _AIM:
            return discretisation, weights
        elif (moved <= _AT_REST * farthest).all() and not _is_stable(discretisation, weights, parameters):
            if is_disturbed and rate > _AT_REST:
                return discretisation, weights
            sizes = np.abs(weights).max(axis=0)
            weights, is_disturbed = weights + _DISTURBANCE * np.where(sizes > 0, sizes, 1), True
        rate, is_last = rate * change, nonlinearity < _AIM / 2 and rate < 1
    return None


def _step(
    discretisation: ElementDiscretisation, weights: np.ndarray, target: WeakResidual, rate: float
) -> tuple[np.ndarray | None, float]:
    """The step, or None if it is too long, and how nonlinear the equations are over it.

    It leaves the `target`'s misses of the given values.
    """
    survey, exactly = discretisation.system.form.survey, np.zeros(weights.shape[1])
    jacobian = GalerkinJacobian(
        discretisation.system, weights, target.parameters, rate / np.max(survey.high - survey.low) ** 2
    )
    if not jacobian.is_stable:
        return None, 2 * _AIM

    def cancelling(residual: WeakResidual, inertia: Any = 0.0) -> np.ndarray:
        rest = residual.vector + inertia, residual.misses - target.misses, residual.totals - target.totals
        return jacobian.step(WeakResidual(weights, target.parameters, *rest), exactly)

    step = cancelling(jacobian.residual)
    if (end := discretisation.residual(weights + step, target.parameters)).flaw:
        return None, 4 * _AIM
    correction = cancelling(end, jacobian.rate * (jacobian.inertia @ step.ravel()).reshape(step.shape))
    sizes = np.abs(step).max(axis=0) + 1e-9 * np.abs(weights).max(axis=0)
    sizes = np.maximum(sizes, natural_sizes(jacobian.couplings, sizes)) + 1e-300
    nonlinearity = float(np.nan_to_num(np.max(np.abs(correction) / sizes), nan=np.inf))
    return step if nonlinearity < _NONLINEAR else None, nonlinearity


def _is_stable(discretisation: ElementDiscretisation, weights: np.ndarray, parameters: Parameters) -> bool:
    return GalerkinJacobian(discretisation.system, weights, parameters).is_stable


def _coarse_cells(
    discretisation: ElementDiscretisation, weights: np.ndarray, parameters: Parameters
) -> np.ndarray:
    system = discretisation.system
    if len(system.mesh) > _MOST_CELLS[system.mesh.dimension]:
        return np.zeros(len(system.mesh), bool)
    ranges = np.ptp(weights, axis=0) + 1e-9 * np.abs(weights).max(axis=0)
    space, lower = system.space, LagrangeSpace(system.mesh, max(system.degree - 2, 1))
    ripples = weights - space.converted(lower.converted(weights, space), lower)
    is_rough = (np.abs(ripples) > _UNRESOLVED[system.mesh.dimension] * ranges).any(axis=1)
    return is_rough[system.space.nodes].any(axis=1) | (
        discretisation.poles.clearances(system, weights, parameters) < _CLEARANCE
    )
