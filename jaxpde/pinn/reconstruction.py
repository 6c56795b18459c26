"""The default solver's way with a rich field that only readings pin down: a deep network, by SOAP.

Gauss-Newton can afford a few thousand weights. Those blur a flow's small eddies, and the blur is then
taken for viscosity. Descent affords a deeper network, and new points at every step.
"""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import optax

from jaxpde.optim.soap import scale_by_soap
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.pinn.gradient.stages import Training, descend_stage
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.growth import Outcome
from jaxpde.pinn.newton.rounds import ScoredNetwork, best, scored
from jaxpde.pinn.run import Run
from jaxpde.solution.completeness import missing_information
from jaxpde.solution.findings import Cause, Finding

_WIDTHS, _POINTS, _RATE = (48,) * 5, 256, 5e-3
_FIRST_STEPS, _DEFAULT_STAGES, _MOST_STAGES = 10_000, 4, 9
_GOAL = 1e-3
_LEAST_WEIGHT, _MOST_WEIGHT = 0.1, 3.0
# With fewer, Gauss-Newton resolves the field, and gains digits that descent never reaches.
_FEWEST_COORDINATES = 3


@dataclass
class Reconstruction:
    """`moves` says how far each unknown may still go as the blur clears, which no linearisation knows."""

    problem: Formulation
    run: Run
    moves: dict[str, float] = field(default_factory=dict)

    def __call__(self, first: ScoredNetwork) -> Outcome | None:
        """The best model and why training ended; or None, to widen the `first` instead."""
        if not self._suits(first):
            return None
        fits: list[ScoredNetwork] = []
        timed, weight, seconds, spare = self.run.trainer.deadline < math.inf, _LEAST_WEIGHT, 0.0, 0.0
        ending = Finding.of(Cause.DEFAULT_STEPS_USED)
        for number in range(_MOST_STAGES if timed else _DEFAULT_STAGES):
            # A stage that is cut off ends at a high rate, and so worse than the one before.
            if not (self._saved(number) or self.run.trainer.seconds_left > 2 * seconds + spare):
                ending = Finding.of(Cause.TIME)
                break
            if not self._has_steps_for(number):
                ending = Finding.of(Cause.STEPS_USED, steps=self.run.steps)
                break
            began = self.run.trainer.devices.now()
            model, finished = self._stage(number, fits[-1].model if fits else None, weight)
            seconds = self.run.trainer.devices.now() - began
            # The standard errors of so large a network take about as long as its first stage.
            spare = spare or seconds * bool(model.unknowns and self.run.recipe.standard_errors)
            found = model.examine(self.problem, self.run.rng("reconstruction"))
            fit = ScoredNetwork(model, *scored(found))
            if finished or not fits or best(fits[-1], fit) is fit:
                fits.append(fit)
            goal = self.run.recipe.tolerance or (0 if timed else _GOAL)
            if fit.error < goal and len(fits) > 1 and not self._saved(number + 1):
                break
            # Each side counts by the inverse of its own scatter, so that noise cannot bend the physics.
            weight = float(np.clip((found.misfit / max(fit.error, 1e-12)) ** 2, _LEAST_WEIGHT, _MOST_WEIGHT))
        if not fits or best(first, fits[-1]) is first:
            return first.model, ending
        self.moves = _moves_to_come([first, *fits])
        return fits[-1].model, ending

    def _suits(self, first: ScoredNetwork) -> bool:
        problem, recipe = self.problem, self.run.recipe
        return self._saved(0) or (
            problem.observations is not None
            and len(problem.domain.coordinates) >= _FEWEST_COORDINATES
            and first.error > _GOAL
            and recipe.auto_scale
            and not (recipe.network or recipe.hidden)  # which fix the network, so that no other may follow
            and self._has_steps_for(0)
            and bool(missing_information(problem))
        )

    def _has_steps_for(self, number: int) -> bool:
        return self.run.steps + _FIRST_STEPS * 2**number <= (self.run.recipe.steps or math.inf)

    def _saved(self, number: int) -> bool:
        return self.run.trainer.has_saved(_name(number))

    def _stage(self, number: int, start: NetworkAnsatz | None, weight: float) -> tuple[NetworkAnsatz, bool]:
        """Each has twice the steps of the one before. The physics has `weight`, beside the readings' 1."""
        steps, given = _FIRST_STEPS * 2**number, self.run.recipe.weights
        physics = (term.name for term in self.problem.terms if term.name != OBSERVATIONS)
        recipe = replace(
            self.run.recipe,
            optimizer=_soap(steps),
            hidden=_WIDTHS,
            points=self.run.recipe.points or _POINTS,
            boundary_points=self.run.recipe.boundary_points or _POINTS,
            precision="float32",
            weights={**given, **{name: weight * given.get(name, 1.0) for name in physics}},
        )
        training = Training(self.problem, replace(self.run, recipe=recipe), start)
        (model,), final = descend_stage(_name(number), [training], steps)
        return model, final.step == steps


def _moves_to_come(fits: list[ScoredNetwork]) -> dict[str, float]:
    """The last stage's move, or if more, the move of all stages carried on to a residual of zero."""
    first, before, last = (fits[index].model.constants() for index in (0, -2, -1))
    left = fits[-1].error / max(fits[0].error - fits[-1].error, fits[-1].error, 1e-12)
    return {
        name: float(max(abs(value - before[name]), left * abs(value - first[name])))
        for name, value in last.items()
    }


def _name(number: int) -> str:
    return f"descent {number + 1}"


@lru_cache(maxsize=_MOST_STAGES)
def _soap(steps: int) -> optax.GradientTransformation:
    rates = optax.warmup_cosine_decay_schedule(0, _RATE, steps // 50, steps)
    return optax.chain(scale_by_soap(b1=0.97), optax.scale_by_learning_rate(rates))
