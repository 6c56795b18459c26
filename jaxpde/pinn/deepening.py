"""The default solver's way past the few thousand weights that Gauss-Newton affords: a deep network, by SOAP.

Those weights resolve little beyond two coordinates. They blur a flow's small eddies, and the blur is then
taken for viscosity. Descent affords a deeper network, and new points at every step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import optax

from jaxpde.optim.soap import scale_by_soap
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.pinn.gradient.descent import State
from jaxpde.pinn.gradient.stages import Training, descend_stage
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.growth import Outcome
from jaxpde.pinn.newton.rounds import ScoredNetwork, best, scored
from jaxpde.pinn.run import Run
from jaxpde.solution.completeness import missing_information
from jaxpde.solution.examination import ACCEPTED_RESIDUAL, Examination
from jaxpde.solution.findings import Cause, Finding
from jaxpde.training.loop import Callback
from jaxpde.training.trainer import Trainer

WIDTHS, _POINTS, _RATE = (48,) * 5, 256, 5e-3
_FIRST_STEPS, _MOST_STAGES = 10_000, 9
# With no time given. A fit that only readings pin down gets more, since they have no other method.
_DEFAULT_STAGES, _STAGES_FOR_READINGS = 2, 4
# With less than this, compiling would take most of the time.
_FEWEST_SECONDS = 25
_GOAL = 1e-3
_LEAST_WEIGHT, _MOST_WEIGHT = 0.1, 3.0
# With fewer, Gauss-Newton resolves the field, and gains digits that descent never reaches.
_FEWEST_COORDINATES = 3
# The rate follows a count up to `_END`, which `_Pace` sets. So stages of any length share one program.
_END, _STEPS_AT_ONE_RATE = 10**8, 50
_SOAP = optax.chain(
    scale_by_soap(b1=0.97),
    optax.scale_by_learning_rate(optax.warmup_cosine_decay_schedule(0, _RATE, _END // 50, _END)),
)


@dataclass
class Deepening:
    """`moves` says how far each unknown may still go as the blur clears, which no linearisation knows."""

    problem: Formulation
    run: Run
    moves: dict[str, float] = field(default_factory=dict)

    def __call__(self, first: ScoredNetwork) -> Outcome | None:
        """The best model and why training ended; or None, to go on with the `first` instead.

        A `first` that an earlier descent made is trained further.
        """
        is_deep = getattr(first.model.network, "hidden", None) == WIDTHS and not self.run.recipe.hidden
        if not (is_deep or self._suits(first)):
            return None
        fits, ending = self.descend(
            first.model if is_deep else None,
            lambda model: model.examine(self.problem, self.run.rng("reconstruction")),
            _STAGES_FOR_READINGS if self._rests_on_readings else _DEFAULT_STAGES,
        )
        if not fits or best(first, fits[-1]) is first:
            return first.model, ending
        self.moves = _moves_to_come([first, *fits])
        return fits[-1].model, ending

    def descend(
        self,
        start: NetworkAnsatz | None,
        examine: Callable[[NetworkAnsatz], Examination],
        stages: int,
        accepts: Callable[[NetworkAnsatz], bool] = lambda model: True,
    ) -> tuple[list[ScoredNetwork], Finding]:
        """The fit after each stage, and why they ended. With a deadline, time takes the place of `stages`.

        They end early at a model whose residual is small enough, if the caller `accepts` it.
        """
        fits: list[ScoredNetwork] = []
        trainer, weight, seconds, spare = self.run.trainer, _LEAST_WEIGHT, 0.0, 0.0
        timed = trainer.deadline < math.inf
        for number in range(_MOST_STAGES if timed else stages):
            # Each stage begins by undoing some of the last one's polish, so a short one would lose.
            if not (self._saved(number) or trainer.seconds_left > seconds / 2 + spare):
                return fits, Finding.of(Cause.TIME)
            if not self._has_steps_for(number):
                return fits, Finding.of(Cause.STEPS_USED, steps=self.run.steps)
            began, steps = trainer.devices.now(), _FIRST_STEPS * 2**number
            if trainer.seconds_left < 6 * seconds + spare and not self.run.recipe.steps:
                steps *= 8  # the next would not fit, so this one takes all the time
            model = self._stage(
                number, fits[-1].model if fits else start, weight, _Pace(trainer, steps, spare)
            )
            seconds = trainer.devices.now() - began
            # The standard errors of so large a network take about as long as its first stage.
            spare = spare or seconds * bool(self.problem.scope.sought and self.run.recipe.standard_errors)
            found = examine(model)
            fit = ScoredNetwork(model, *scored(found))
            if not fits or trainer.seconds_left > spare + 1 or best(fits[-1], fit) is fit:
                fits.append(fit)
            goal = self.run.recipe.tolerance or (0 if timed else _GOAL)
            if fit.error < goal and len(fits) > 1 and not self._saved(number + 1) and accepts(fits[-1].model):
                break
            # Each side counts by the inverse of its own scatter, so that noise cannot bend the physics.
            weight = float(np.clip((found.misfit / max(fit.error, 1e-12)) ** 2, _LEAST_WEIGHT, _MOST_WEIGHT))
        return fits, Finding.of(Cause.DEFAULT_STEPS_USED)

    def _suits(self, first: ScoredNetwork) -> bool:
        recipe = self.run.recipe
        return self._saved(0) or (
            len(self.problem.domain.coordinates) >= _FEWEST_COORDINATES
            and first.error > (_GOAL if self._rests_on_readings else ACCEPTED_RESIDUAL)
            and recipe.auto_scale
            and not (recipe.network or recipe.hidden)  # which fix the network, so that no other may follow
            and self._has_steps_for(0)
            and self.run.trainer.seconds_left > _FEWEST_SECONDS
        )

    @property
    def _rests_on_readings(self) -> bool:
        return self.problem.observations is not None and bool(missing_information(self.problem))

    def _has_steps_for(self, number: int) -> bool:
        return self.run.steps + _FIRST_STEPS * 2**number <= (self.run.recipe.steps or math.inf)

    def _saved(self, number: int) -> bool:
        return self.run.trainer.has_saved(_name(number))

    def _stage(self, number: int, start: NetworkAnsatz | None, weight: float, pace: "_Pace") -> NetworkAnsatz:
        """The physics has `weight`, beside the readings' 1."""
        given = self.run.recipe.weights
        physics = (term.name for term in self.problem.terms if term.name != OBSERVATIONS)
        recipe = replace(
            self.run.recipe,
            optimizer=_SOAP,
            hidden=WIDTHS,
            points=self.run.recipe.points or _POINTS,
            boundary_points=self.run.recipe.boundary_points or _POINTS,
            precision="float32",
            weights={**given, **{name: weight * given.get(name, 1.0) for name in physics}},
        )
        training = Training(self.problem, replace(self.run, recipe=recipe), start)
        (model,), _ = descend_stage(
            _name(number), [training], pace.steps, [Callback(_STEPS_AT_ONE_RATE, pace)]
        )
        return model


@dataclass
class _Pace:
    """Moves the rate along its schedule, so that it falls to zero by the last step or the last second."""

    trainer: Trainer
    steps: int
    spare: float
    left: float = math.inf

    def __call__(self, step: int, state: State) -> tuple[State, bool]:
        directions, schedule = state.moments
        before, self.left = self.left, self.trainer.seconds_left - self.spare
        done = step / self.steps
        if before < math.inf:
            done = max(done, 1 - (1 - int(schedule.count) / _END) * max(self.left, 0) / max(before, 1e-9))
        elif self.left < math.inf:
            done = max(done, int(schedule.count) / _END)
        moments = directions, schedule._replace(count=np.int32(_END * min(done, 1)))
        return state._replace(moments=moments), done >= 1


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
