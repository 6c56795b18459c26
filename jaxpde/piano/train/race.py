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

# Of the time that is left, the most for each stage but the last.
_RATES_SHARE, _TRIAL_SHARE, _GATED_SHARE = 0.35, 0.2, 0.12
# Shares of persistence's error. Rates that leave more than the first lack some state, such as a hidden
# species. A forecast that leaves less than the second is beyond what the gated network reaches.
_HOPELESS, _CONVINCING = 0.2, 0.05
# The gated network starts slowly, and gains about this much more from the rest of the time.
_HANDICAP = 0.75
_CASES_JUDGED, _PAIRS_SAMPLED = 8, 128
# Scoring and calibrating the result take about so many forecasts of each validation case.
_FINAL_FORECASTS = 3


@dataclass(frozen=True)
class MarchingPlan:
    """If it `races`, the gated network may win."""

    architecture: Architecture
    rates: ShootingSettings
    rollouts: ShootingSettings
    races: bool


@dataclass(frozen=True)
class Race:
    plan: MarchingPlan
    stages: Stages
    key: PRNGKeyArray

    def run(self) -> Outcome | None:
        """That of the marching network, unless it loses."""
        plan, stages, shape = self.plan, self.stages, self.plan.architecture
        whole = stages.validation(shape, ())
        judge = whole.on_the_first(_CASES_JUDGED)
        weights = self._first_weights()
        stages.compile_ahead(
            self._algorithm(plan.rollouts, 0), OperatorState.at_start(weights, plan.rollouts.descent)
        )
        run = self._train("rates", plan.rates, weights, _RATES_SHARE)
        if plan.races and not self._last(run, "loss") < _HOPELESS * self._last(run, "persistence"):
            return None
        run = self._train("marching trial", plan.rollouts, run.state.weights, _TRIAL_SHARE, judge)
        began = stages.trainer.devices.now()
        best, steps = self._judged(judge)(run.step, run.state)[0].best, run.step
        reserve = (
            _FINAL_FORECASTS * len(whole.cases) / len(judge.cases) * (stages.trainer.devices.now() - began)
        )
        if plan.races and not best.error < _CONVINCING * judge.persistence_error():
            gated = stages.plain_trial(self.key, _GATED_SHARE).weights
            plain = stages.validation(stages.plan.architecture.plain(), ()).on_the_first(_CASES_JUDGED)
            if not best.error < _HANDICAP * plain.error_with(gated):
                return None
        if stages.end is not None and (deadline := stages.trainer.deadline) - reserve < stages.end:
            self = replace(self, stages=replace(stages, end=deadline - reserve))
        run = self._train("marching operator", plan.rollouts, best.weights, 1.0, judge, best.error)
        best = self._judged(judge)(run.step, run.state)[0].best
        weights = self._tied(best.weights)
        return Best(weights, jnp.float32(whole.error_with(weights)), best.step + steps), run.step + steps

    def _train(
        self,
        name: str,
        settings: ShootingSettings,
        weights: NetworkWeights,
        share: float,
        judge: Validation | None = None,
        error: Any = np.inf,
    ) -> Snapshot[OperatorState]:
        """`error` is that of the `weights`, if it is known."""
        stages, shape, steps = self.stages, self.plan.architecture, settings.descent.steps

        def so_far(run: Snapshot[OperatorState]) -> Any:
            best = self._judged(judge)(run.step, run.state)[0].best  # type: ignore[arg-type]
            return stages.model(shape, (), [(best._replace(weights=self._tied(best.weights)), run.step)])

        state = OperatorState.at_start(weights, settings.descent)
        state = state._replace(best=state.best._replace(error=jnp.float32(error)))
        rounds = Streaming(
            stages.pool.steps_per_round(1 + settings.frames, settings.batch, steps),
            partial(self._algorithm, settings),
        )
        key = jax.random.fold_in(self.key, sum(name.encode()))
        return stages.train(
            name, rounds, state, key, steps, judge and self._judged(judge), judge and so_far, share
        )

    def _algorithm(self, settings: ShootingSettings, round_: int) -> Shooting:
        values, _, lengths = self.stages.draw(round_)
        ends = None if lengths is None else jnp.asarray(lengths)
        return Shooting(values, self.plan.architecture.rates, settings, ends)

    def _judged(self, judge: Validation) -> Callable[[int, OperatorState], tuple[OperatorState, bool]]:
        return lambda step, state: state.judged(
            judge.error_with(self._tied(state.weights)), step, judge.patience
        )

    def _tied(self, weights: NetworkWeights) -> NetworkWeights:
        return weights._replace(encoders=[weights.operator] * len(self.plan.architecture.encoders))

    def _first_weights(self) -> NetworkWeights:
        (values, _, lengths), generator = self.stages.draw(0), np.random.default_rng(0)
        runs = generator.integers(len(values), size=_PAIRS_SAMPLED)
        starts = generator.integers(
            (values.shape[1] if lengths is None else lengths[runs]) - 1, size=len(runs)
        )
        pairs = np.asarray(values)[runs[:, None], starts[:, None] + np.arange(2)]
        return NetworkWeights(self.plan.architecture.rates.first_weights(self.key, np.moveaxis(pairs, -1, 2)))

    @staticmethod
    def _last(run: Snapshot[OperatorState], name: str) -> float:
        """The mean over the stage's last tenth."""
        return float(np.mean(run.history.get(name, np.ones(1))[-max(run.step // 10, 1) :]))
