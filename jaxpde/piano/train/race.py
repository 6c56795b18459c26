"""The marching network's stages, and its race against the gated one, which it leaves as soon as it trails."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import NetworkWeights
from jaxpde.piano.train.pushforward import Best, OperatorState
from jaxpde.piano.train.shooting import Shooting, ShootingSettings
from jaxpde.piano.train.stages import Outcome, Stages
from jaxpde.piano.train.validation import Validation
from jaxpde.training.checkpoints import Snapshot
from jaxpde.training.loop import Streaming

# With less time than this, compiling two networks would leave too little for either.
_FEWEST_SECONDS = 90
# Of the time that is left, the most for each stage but the last.
_RATES_SHARE, _TRIAL_SHARE, _GATED_SHARE = 0.3, 0.2, 0.12
# Shares of persistence's error. Rates that leave more than the first lack some state, or are
# lost in noise. A forecast that leaves less than the second is beyond what the gated network reaches.
_HOPELESS, _CONVINCING = 0.2, 0.05
# The gated network starts slowly, and gains about this much more from the rest of the time.
_HANDICAP = 0.75
_PROBES, _PROBE_STEPS = ("probe", "probe with memory"), 800
_CASES_JUDGED, _SAMPLED = 8, 128
# Scoring and calibrating the result take about so many forecasts of each validation case.
_FINAL_FORECASTS = 5


@dataclass(frozen=True)
class MarchingPlan:
    """The `architectures` are tried in turn. If it `races`, the gated network may win."""

    architectures: tuple[Architecture, ...]
    rates: ShootingSettings
    rollouts: ShootingSettings
    races: bool


def marching_network(
    plan: MarchingPlan, stages: Stages, key: PRNGKeyArray
) -> tuple[Architecture, Outcome] | None:
    """None if it loses the race."""
    if (
        plan.races
        and stages.trainer.seconds_left < _FEWEST_SECONDS
        and not stages.trainer.has_saved(_PROBES[0])
    ):
        return None
    probes = []
    for shape in plan.architectures:
        entrant = _Entrant(plan, shape, stages, key)
        probes.append((*entrant.probed(), entrant))
        if probes[-1][0] < _HOPELESS:
            break
    unexplained, weights, entrant = min(probes, key=lambda own: own[0])
    outcome = entrant.trained(weights) if unexplained < _HOPELESS or not plan.races else None
    return outcome and (entrant.shape, outcome)


@dataclass(frozen=True)
class _Entrant:
    plan: MarchingPlan
    shape: Architecture
    stages: Stages
    key: PRNGKeyArray

    def probed(self) -> tuple[float, NetworkWeights]:
        """The share of the data's changes that the rates leave after a short while, and their weights."""
        steps = min(_PROBE_STEPS, self.plan.rates.descent.steps)
        run = self._train(
            _PROBES[self.shape.memory], self.plan.rates, self._first_weights(), _RATES_SHARE, steps=steps
        )
        return _lately(run, "loss") / _lately(run, "persistence"), run.state.weights

    def trained(self, weights: NetworkWeights) -> Outcome | None:
        plan, trainer, whole = self.plan, self.stages.trainer, self.stages.validation(self.shape, ())
        later = self._algorithm(plan.rollouts, 0), OperatorState.at_start(weights, plan.rollouts.descent)
        self.stages.compile_ahead(*later)
        run = self._train("rates", plan.rates, weights, _RATES_SHARE)
        judge = whole.on_the_first(_CASES_JUDGED)
        trial = self._train("marching trial", plan.rollouts, run.state.weights, _TRIAL_SHARE, judge)
        began = trainer.devices.now()
        best = self._best(trial, judge)
        seconds_per_case = (trainer.devices.now() - began) / len(judge.cases)
        if plan.races and not self._leads(best.error, judge):
            return None

        last = self._keeping_back(_FINAL_FORECASTS * len(whole.cases) * seconds_per_case)
        weights = NetworkWeights(best.weights.operator)
        run = last._train("marching operator", plan.rollouts, weights, 1.0, judge, best.error)
        best = self._best(run, judge)
        error = jnp.float32(whole.error_with(best.weights))
        return Best(best.weights, error, trial.step + best.step), trial.step + run.step

    def _leads(self, error: Any, judge: Validation) -> bool:
        if error < _CONVINCING * judge.persistence_error():
            return True
        gated = self.stages.plain_trial(self.key, _GATED_SHARE).weights
        plain = self.stages.validation(self.stages.plan.architecture.plain(), ())
        return bool(error < _HANDICAP * plain.on_the_first(_CASES_JUDGED).error_with(gated))

    def _keeping_back(self, seconds: float) -> "_Entrant":
        if (end := self.stages.end) is None:
            return self
        return replace(
            self, stages=replace(self.stages, end=min(end, self.stages.trainer.deadline - seconds))
        )

    def _best(self, run: Snapshot[OperatorState], judge: Validation) -> Best:
        best = self._judged(judge)(run.step, run.state)[0].best
        return best._replace(weights=self._tied(best.weights))

    def _train(
        self,
        name: str,
        settings: ShootingSettings,
        weights: NetworkWeights,
        share: float,
        judge: Validation | None = None,
        error: Any = np.inf,
        steps: int = 0,
    ) -> Snapshot[OperatorState]:
        """`error` is that of the `weights`, if it is known."""
        stages, shape, steps = self.stages, self.shape, steps or settings.descent.steps
        state = OperatorState.at_start(weights, settings.descent)
        state = state._replace(best=state.best._replace(error=jnp.float32(error)))
        rounds = Streaming(
            stages.pool.steps_per_round(1 + settings.frames, settings.batch, steps),
            partial(self._algorithm, settings),
        )
        key = jax.random.fold_in(self.key, sum(name.encode()))
        if judge is None:
            return stages.train(name, rounds, state, key, steps, share=share)

        def so_far(run: Snapshot[OperatorState]) -> Any:
            return stages.model(shape, (), [(self._best(run, judge), run.step)])

        return stages.train(name, rounds, state, key, steps, self._judged(judge), so_far, share)

    def _algorithm(self, settings: ShootingSettings, round_: int) -> Shooting:
        values, _, lengths = self.stages.draw(round_)
        ends = None if lengths is None else jnp.asarray(lengths)
        return Shooting(values, self.shape.rates, settings, ends)

    def _judged(self, judge: Validation) -> Callable[[int, OperatorState], tuple[OperatorState, bool]]:
        return lambda step, state: state.judged(
            judge.error_with(self._tied(state.weights)), step, judge.patience
        )

    def _tied(self, weights: NetworkWeights) -> NetworkWeights:
        return weights._replace(encoders=[weights.operator] * len(self.shape.encoders))

    def _first_weights(self) -> NetworkWeights:
        (values, _, lengths), generator = self.stages.draw(0), np.random.default_rng(0)
        runs = generator.integers(len(values), size=_SAMPLED)
        starts = generator.integers(
            (values.shape[1] if lengths is None else lengths[runs]) - 2, size=len(runs)
        )
        frames = np.asarray(values)[runs[:, None], starts[:, None] + np.arange(3)]
        return NetworkWeights(self.shape.rates.first_weights(self.key, np.moveaxis(frames, -1, 2)))


def _lately(run: Snapshot[OperatorState], name: str) -> float:
    """The mean over the stage's last tenth."""
    return float(np.mean(run.history.get(name, np.ones(1))[-max(run.step // 10, 1) :]))
