"""The default solver's strategy: where to start, when to march in time, when to widen, when to stop."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from jaxpde.optim.gauss_newton import K
from jaxpde.physics.problem import Problem
from jaxpde.pinn.initial import fresh_model
from jaxpde.pinn.model import Model
from jaxpde.pinn.networks import WIDTHS, next_widths, widen
from jaxpde.pinn.posedness import is_initial_value_problem
from jaxpde.pinn.rounds import STEPS_PER_ROUND, Fit, Next, Progress, Stage
from jaxpde.pinn.run import Run
from jaxpde.pinn.verdict import ACCEPTED_RESIDUAL

MOST_WEIGHTS = 7000
_ROUNDING = 1e-13
_FIRST_HORIZON = 1 / 8
_PROMISING = K("PROM", 0.02)


@dataclass(frozen=True)
class _Budget:
    """What a network may take when the user gives no time: a cheap one is pushed further than a dear one."""

    steps: int
    good_enough: float
    patience: int


_BUDGETS = (_Budget(600, 1e-7, 4), _Budget(300, K("G1", 1e-5), 3), _Budget(120, K("G2", 1e-4), 2))
_WORTH_WIDENING = (K("W0", 1e-5), K("W1", 1e-4))


def minimise(problem: Problem, start: Model | None, run: Run) -> tuple[Model, str]:
    """The best model found, and why the search ended."""
    fit = _first_fit(problem, start, run)
    while (widths := _wider(fit, run)) and not _exhausted(run):
        wide = widen(fit.model, widths, run.rng("widen", widths))
        if wide.size > MOST_WEIGHTS:
            break
        wider = _train(problem, replace(fit, model=wide), run, f"width {widths[0]}")
        if _better(fit, wider) is fit:
            break
        fit = wider

    if run.recipe.steps is not None and run.steps >= run.recipe.steps:
        return fit.model, f"All {run.recipe.steps} steps were used. Allow more."
    if run.deadline < math.inf:
        return fit.model, "The time was too short, or the fit stalled. Try a larger max_seconds."
    return fit.model, (
        "The fit stalled. Look for conditions that contradict each other, or a jump or singularity. "
        "If there is none, pass max_seconds to allow a larger network, or start from an easier member."
    )


def _first_fit(problem: Problem, start: Model | None, run: Run) -> Fit:
    """A short trial decides how to begin: from the start, afresh, or afresh with early times first."""
    fit = _trial(problem, start or fresh_model(problem, run), run, "trial")
    if fit.error > _PROMISING and not _exhausted(run):
        fresh = start and run.recipe.auto_scale and _trial(problem, fresh_model(problem, run), run, "trial afresh")
        if fresh and fresh.score < fit.score:
            fit, start = fresh, None
    if fit.error > _PROMISING and is_initial_value_problem(problem) and _steps_left(run) > 10 * STEPS_PER_ROUND:
        # Fitting all times at once can settle on a late state that never followed from the early one.
        fit = replace(fit, model=fresh_model(problem, run), horizon=_FIRST_HORIZON, damping=1e-2, score=np.inf)
    if _exhausted(run) or fit.error < _goal(fit.model, run) and not problem.observations:
        return fit
    return _better(fit, _train(problem, fit, run, "solve"))


def _better(earlier: Fit, later: Fit) -> Fit:
    return later if later.horizon > earlier.horizon or later.score < earlier.score else earlier


def _wider(fit: Fit, run: Run) -> tuple[int, ...] | None:
    widths = None if run.recipe.hidden else next_widths(fit.model)
    if widths is None or (fit.horizon == 1 and fit.error < _goal(fit.model, run)):
        return None
    if run.deadline < math.inf:
        return widths if _affordable(fit.model, run) else None
    if run.recipe.tolerance:
        return widths
    level = _level(fit.model)
    return widths if level < len(_WORTH_WIDENING) and (fit.horizon < 1 or fit.error > _WORTH_WIDENING[level]) else None


def _trial(problem: Problem, model: Model, run: Run, name: str) -> Fit:
    def decide(progress: Progress) -> Next:
        return Next.STOP if progress.errors[0] < _PROMISING else Next.REPEAT

    steps = min(int(K("TRIAL", 2)) * STEPS_PER_ROUND, _steps_left(run))
    return Stage(problem, _checked(model), run, name).fit(steps, decide)


def _train(problem: Problem, fit: Fit, run: Run, name: str) -> Fit:
    model = fit.model
    goal, can_widen = _goal(model, run), not run.recipe.hidden and next_widths(model) is not None
    open_ended = run.deadline < math.inf or run.recipe.tolerance or run.recipe.steps
    budget = _BUDGETS[min(_level(model), len(_BUDGETS) - 1)]

    def decide(progress: Progress) -> Next:
        error, misfits = progress.errors[0], np.asarray(progress.misfits)
        widens = can_widen and (run.deadline == math.inf or _affordable(model, run))
        if progress.horizon < 1:
            stuck = progress.stalled(rounds=3, gain=1.3)
            # A fit that is poor from the outset lacks no weights: the problem has a jump at its start.
            if error < max(K("ADV", 1e-2), 1.1 * progress.error_before) or (stuck and not (widens and progress.error_before)):
                return Next.ADVANCE
            return Next.STOP if stuck else Next.REPEAT
        settled = misfits[0] <= 10 * goal or 0.99 * misfits[1] < misfits[0] < 1.01 * misfits[1] < np.inf
        patient = open_ended and not widens
        stalled = progress.stalled(12, 1.05) if patient else progress.stalled(int(K("SR", budget.patience)), K("SG", 1.3))
        return Next.STOP if stalled or (error < goal and settled) else Next.REPEAT

    steps = _steps_left(run) if open_ended else budget.steps * (1 if fit.horizon == 1 else 2)
    return Stage(problem, model, run, name).fit(steps, decide, fit.horizon, fit.damping)


def _goal(model: Model, run: Run) -> float:
    if run.recipe.tolerance or run.deadline < math.inf:
        return run.recipe.tolerance or _ROUNDING
    return _BUDGETS[min(_level(model), len(_BUDGETS) - 1)].good_enough


def _level(model: Model) -> int:
    widths = next_widths(model)
    return WIDTHS.index(widths) - 1 if widths else int(np.searchsorted([1000, 2000], model.size))


def _affordable(model: Model, run: Run) -> bool:
    """Whether the time left buys a compilation and a few rounds of the next network, at eight times the cost."""
    return run.seconds_left > 10 + K("AFF", 3) * STEPS_PER_ROUND * 7 * run.pace.seconds_per_step


def _steps_left(run: Run) -> int:
    return (run.recipe.steps or 100_000) - run.steps


def _exhausted(run: Run) -> bool:
    return _steps_left(run) <= 0 or run.seconds_left <= 0


def _checked(model: Model) -> Model:
    if model.size > MOST_WEIGHTS:
        raise ValueError(
            f"Gauss-Newton takes at most {MOST_WEIGHTS} weights, as its memory grows with their square, and this "
            f'network has {model.size}. Use a smaller one, or Recipe(optimizer="adam") or "lbfgs".'
        )
    return model
