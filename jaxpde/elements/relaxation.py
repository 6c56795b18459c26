"""Of several solutions, the one to which the fields would settle from their boundary values.

They are followed in pseudo-time by linearly implicit steps. A step is kept only if the equations are nearly
linear over it, if it passes no pole, and if it is too short to turn a growing mode into a decaying one.
"""

from dataclasses import replace

import numpy as np

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.adapt.marking import Marks
from jaxpde.elements.algebra.system import GalerkinJacobian
from jaxpde.elements.discretisation import ElementDiscretisation
from jaxpde.physics.scales.balance import natural_sizes

_MOST_STEPS = 600
# The most by which a second Newton iteration may correct a step, beside the step, and the share aimed for.
_NONLINEAR, _AIM = 0.3, 0.12
_FASTEST_CHANGE = 10.0
# Rates are in units of one over the time of diffusion across the domain. Given values are approached at this.
_RATE_OF_VALUES, _HIGHEST_RATE = 30.0, 1e30
# Fields are at rest once a step moves them by this share of the farthest that one has.
_AT_REST = 1e-7
# An unstable state of rest is disturbed by this share of the fields' size.
_DISTURBANCE = 1e-3
# A cell is halved if its highest degree is this share of a field's range, or a denominator falls this far.
_UNRESOLVED, _CLEARANCE, _MOST_CELLS = 0.02, 0.2, {1: 2000, 2: 3000, 3: 0}


def relaxed(
    discretisation: ElementDiscretisation, weights: np.ndarray, parameters: Parameters
) -> tuple[ElementDiscretisation, np.ndarray] | None:
    """A mesh and fields from which Newton's method goes straight there, or None if they never settle."""
    survey = discretisation.system.form.survey
    unit, rate, is_last = np.max(survey.high - survey.low) ** -2, 1.0, False
    farthest, is_disturbed = np.zeros(weights.shape[1]), False
    for _ in range(_MOST_STEPS):
        step, nonlinearity = _step(discretisation, weights, parameters, 0.0 if is_last else rate, unit)
        change = np.clip(nonlinearity / _AIM, 1 / _FASTEST_CHANGE, _FASTEST_CHANGE)
        if step is None:
            rate, is_last = rate if is_last else rate * change, False
            if rate > _HIGHEST_RATE:
                return None
            continue
        weights, moved = weights + step, np.abs(step).max(axis=0)
        farthest, coarse = np.maximum(farthest, moved), _coarse_cells(discretisation, weights, parameters)
        if coarse.any():
            discretisation, weights = discretisation.finer(
                weights, Marks(1 * coarse, None, discretisation.degree)
            )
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
    discretisation: ElementDiscretisation,
    weights: np.ndarray,
    parameters: Parameters,
    rate: float,
    unit: float,
) -> tuple[np.ndarray | None, float]:
    """The step, or None if it is too long, and how nonlinear the equations are over it."""
    jacobian = GalerkinJacobian(discretisation.system, weights, parameters, rate * unit)
    if not jacobian.is_stable:
        return None, 2 * _AIM
    start, left, exactly = jacobian.residual, rate / (rate + _RATE_OF_VALUES), np.zeros(weights.shape[1])
    step = jacobian.step(
        replace(start, misses=(1 - left) * start.misses, totals=(1 - left) * start.totals), exactly
    )
    if (end := discretisation.residual(weights + step, parameters)).flaw:
        return None, 4 * _AIM
    vector = end.vector + (rate * unit * (jacobian.inertia @ step.ravel())).reshape(step.shape)
    end = replace(
        end, vector=vector, misses=end.misses - left * start.misses, totals=end.totals - left * start.totals
    )
    sizes = np.abs(step).max(axis=0) + 1e-9 * np.abs(weights).max(axis=0)
    sizes = np.maximum(sizes, natural_sizes(jacobian.couplings, sizes)) + 1e-300
    nonlinearity = float(np.nan_to_num(np.max(np.abs(jacobian.step(end, exactly)) / sizes), nan=np.inf))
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
    is_rough = (np.abs(discretisation.highest_degree(weights)) > _UNRESOLVED * ranges).any(axis=1)
    return is_rough[system.space.nodes].any(axis=1) | (
        discretisation.poles.clearances(system, weights, parameters) < _CLEARANCE
    )
