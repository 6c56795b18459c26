"""Newton's method on one discretisation. A Jacobian serves for as long as its steps shrink quickly."""

from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Couplings, Goal, Sizes
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.discretisation import Discretisation, NewtonResult, Weights
from jaxpde.drivers.parameters import Parameters
from jaxpde.physics.scales.balance import natural_sizes
from jaxpde.solution.findings import Cause, NotConverged

PATIENCE = 25  # Jacobians, beyond which another start is the better use of time
# The last step is this share of the tolerance, and so short that the linearised residual is a true one.
_LAST_STEP, _LONGEST_LAST_STEP = 0.03, 1e-3
_SHARE_OF_UNRESOLVED = 0.1  # there is no use in steps far below what the mesh cannot hold anyway
NEGLIGIBLE = 1e-3  # the share of the tolerance that a linear solve may leave
_SLOWEST_REUSE = 0.3  # above this ratio of one step to the last, a new Jacobian pays
_SHORTEST_SHARE = 1 / 300  # of a step, below which its direction is of no use
_GROWTH = 3.0  # of the fields, in a step that says only that they must grow
_ROUNDING = 1e-9  # of the whole field: steps below it that do not shrink are noise
_DIGITS_OF_LEVEL = 3e-13  # however little a field varies, no tolerance asks for less than this of its level
_SHARE_OF_NATURAL = 1e-2  # a field that is smaller than this beside the others is measured by it
# Levenberg-Marquardt: the first damping, its fall after a good step, its rise after a bad one, its bounds.
_DAMPING, _RELAXING, _TIGHTENING, _DAMPINGS, _DAMPED_STEPS = 1e-2, 5.0, 8.0, (1e-11, 1e4), 40


def newton(
    discretisation: Discretisation,
    weights: Weights,
    parameters: Parameters,
    goal: Goal,
    budget: Budget,
    patience: int = PATIENCE,
    leeway: float = _LAST_STEP,
) -> NewtonResult:
    """It has DIVERGED if no step helps, or if the steps are above `leeway` after `patience` Jacobians."""
    residual, steps, linear = _finite(discretisation.residual(weights, parameters)), 0, True
    norms, jacobian = discretisation.norms, None

    def finished(last_step: Weights, error: Sizes) -> NewtonResult:
        reached = weights + last_step, jacobian, residual, last_step
        return NewtonResult(discretisation, parameters, goal, *reached, error, steps + 1, linear)

    def scales(couplings: Couplings, *states: Weights, level: float = 0.0) -> Sizes:
        """What a change in each field is measured against: its variation, or a share of its `level`."""
        level = min(max(level, _DIGITS_OF_LEVEL / goal.tolerance), 1)
        sizes = np.max([np.maximum(own.variation, level * own.rms) for own in map(norms, states)], axis=0)
        beside_others = _SHARE_OF_NATURAL * natural_sizes(couplings, sizes)
        return np.maximum(np.maximum(sizes, goal.least), beside_others) + 1e-290

    for _ in range(patience):
        jacobian = None  # its memory is needed for the next one
        jacobian = discretisation.jacobian(residual)
        couplings = jacobian.couplings
        step = jacobian.step(residual, NEGLIGIBLE * goal.tolerance * scales(couplings, weights))
        against, change = scales(couplings, weights, weights + step), norms(step).rms
        share, reused, ratio = 1.0, False, 0.0
        while True:
            size, unresolved = _length(change, against), discretisation.unresolved(weights + step)
            wanted = _LAST_STEP * max(goal.tolerance, _SHARE_OF_UNRESOLVED * _length(unresolved, against))
            if size <= min(wanted, _LONGEST_LAST_STEP):
                return finished(step, change * max(min(3 * ratio, 1), size))
            budget.check_time()
            moved = weights + share * step
            trial, ratio = discretisation.residual(moved, parameters), np.inf
            if is_finite := not trial.flaw:
                linear = linear and jacobian.holds_at(trial)
                following = jacobian.step(
                    trial, NEGLIGIBLE * goal.tolerance * scales(couplings, weights + step)
                )
                # A field that only another's square drives, as Joule's heat does, sets off a step later.
                has_set_off = change > _ROUNDING * size * against
                ratio = _length(norms(following).rms * has_set_off, against) / size
            # A step is good if the next, by the same Jacobian, is shorter. The residual's size is no guide.
            if ratio < 1 - share / 4:
                weights, residual, steps, reused = moved, trial, steps + 1, True
                step, change = following, norms(following).rms
                if share < 1 or ratio > _SLOWEST_REUSE or jacobian.is_stale(weights):
                    break
            elif linear and is_finite and not steps:  # a free mode is what keeps the steps from shrinking
                weights, residual = moved, trial
                return finished(0 * step, change * min(ratio, 1))
            elif (linear and is_finite) or _length(change, scales(couplings, weights, level=1)) < _ROUNDING:
                return finished(0 * step, change)
            elif reused:
                break
            elif (share := share * (0.5 if ratio < 4 else 0.2)) < _SHORTEST_SHARE:
                # A step that dwarfs the fields, as from a cold start on radiation, gives only a direction.
                growth = _GROWTH * _length(norms(weights).rms, against) / size
                if not 0 < growth < 10 * _SHORTEST_SHARE:
                    raise NotConverged.of(Cause.DIVERGED)
                weights, steps = weights + growth * step, steps + 1
                if (residual := discretisation.residual(weights, parameters)).flaw:
                    raise NotConverged.of(Cause.DIVERGED)
                break
    if _length(change, against) < leeway:
        return finished(0 * step, change)
    raise NotConverged.of(Cause.DIVERGED)


def descend(discretisation: Discretisation, weights: Weights, parameters: Parameters) -> Weights:
    """Damped steps, which always lower the residual, towards a start that `newton` can use."""
    residual, damping = _finite(discretisation.residual(weights, parameters)), _DAMPING
    for _ in range(_DAMPED_STEPS):
        jacobian = discretisation.jacobian(residual, damping)
        moved = weights + jacobian.step(residual, np.zeros(len(parameters.problem.fields)))
        trial = discretisation.residual(moved, parameters)
        if not trial.flaw and jacobian.norm(trial) < jacobian.norm(residual):
            weights, residual, damping = moved, trial, damping / _RELAXING
        else:
            damping *= _TIGHTENING
        del jacobian
        if not _DAMPINGS[0] < damping < _DAMPINGS[1]:
            break
    return weights


def _finite(residual: Any) -> Any:
    if residual.flaw:
        raise NotConverged(residual.flaw)
    return residual


def _length(change: Sizes, against: Sizes) -> float:
    return float(np.linalg.norm(change / against))
