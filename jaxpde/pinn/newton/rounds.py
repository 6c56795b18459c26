"""Gauss-Newton on one network, in rounds. Between rounds the fit is examined and gets new points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from jaxpde.optim.gauss_newton import Blocks, GaussNewtonState, gauss_newton_step
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS, Term
from jaxpde.physics.terms.rows import Row, Rows
from jaxpde.pinn.network.model import NetworkAnsatz, cast
from jaxpde.pinn.newton import prior
from jaxpde.pinn.newton.dense import DenseSquares
from jaxpde.pinn.run import Run
from jaxpde.pinn.sampling.collocation import CANDIDATES_PER_POINT, choose_rows, count_points
from jaxpde.solution.completeness import missing_information
from jaxpde.solution.examination import Examination
from jaxpde.training.checkpoints import Result, Snapshot
from jaxpde.training.loop import Callback, Info
from jaxpde.training.machine import memory

STEPS_PER_ROUND = 20
_SHORT_ROUND = 4
_REMEMBERED_ROUNDS = 16
HORIZON_STEP = 1 / 8
_ROUNDS_OF_A_STALL = 2
_MISFIT_SHARE = 0.1
# An entry of a whole Jacobian, which may take a third of the memory.
_BYTES_PER_ENTRY = 24


class Next(Enum):
    """What follows a round: another like it, another over a longer time span, or none."""

    REPEAT, ADVANCE, STOP = range(3)


class Progress(NamedTuple):
    """Each of the latest rounds' worst relative residual and misfit, newest first; inf before the first.

    Only the share `horizon` of the time span is fitted. `error_before` is the error at which the shorter
    one was left. `best` are the parameters to keep.
    """

    errors: Any
    misfits: Any
    horizon: Any
    error_before: Any
    best: Any
    best_score: Any

    def stalled(self, rounds: int, gain: float) -> bool:
        """Whether so many rounds have lowered neither the error nor the misfit by the factor `gain`."""
        return np.isfinite(np.asarray(self.misfits)[rounds]) and all(
            np.min(series[:rounds]) * gain >= np.min(series[rounds:])
            for series in (np.asarray(self.errors), np.asarray(self.misfits))
        )

    def misfit_settled(self, negligible: float) -> bool:
        latest, before = np.asarray(self.misfits)[:2]
        return latest <= negligible or 0.99 * before < latest < 1.01 * before < np.inf


class RoundState(NamedTuple):
    optimizer: GaussNewtonState
    rows: dict[str, Rows]
    progress: Progress


@struct.dataclass
class LeastSquares:
    """One Gauss-Newton step on the state's weighted rows.

    Compiled, it never holds its whole Jacobian. `on_host` it does, and needs no program for each width.
    """

    model: NetworkAnsatz
    known: Mapping[str, Array]
    terms: tuple[Term, ...] = struct.field(pytree_node=False)
    on_host: bool = struct.field(pytree_node=False)

    def blocks(self, rows: Mapping[str, Rows]) -> Blocks:
        def weighted(term: Term, params: Any, row: Row) -> Array:
            return self.model.with_params(params).residual(term, self.known, row) * row["weight"]

        return {term.name: (jax.jit(partial(weighted, term)), rows[term.name]) for term in self.terms}

    def step(self, key: PRNGKeyArray, state: RoundState) -> tuple[RoundState, Info]:
        if self.on_host:
            optimizer, info = self.dense(state.rows).step(cast(state.optimizer, "float64"))
        else:
            blocks = self.blocks(state.rows)
            held = self._prior(blocks, state.optimizer.params)
            optimizer, info = gauss_newton_step({**blocks, **held}, state.optimizer)
            info = {name: info[name] for name in blocks}
        # The next round's points may have slopes where these have none. If not, the verdict says so.
        loss = reduce(add, (info[term.name] for term in self.terms))
        return state._replace(optimizer=optimizer), info | {"loss": loss}

    def _prior(self, blocks: Blocks, now: Any) -> Blocks:
        if not len(held := prior.held_weights(self.model, self.terms)):
            return {}
        misfit, readings = blocks[OBSERVATIONS]
        pull = prior.stiffness(jax.vmap(partial(misfit, now))(readings))
        start = ravel_pytree(self.model.params)[0]
        return {
            "": (
                lambda params, place: pull * (ravel_pytree(params)[0] - start)[place, None],
                jnp.asarray(held),
            )
        }

    def dense(self, rows: Mapping[str, Rows]) -> DenseSquares:
        model, known, own = cast((self.model, self.known, rows), "float64")
        return DenseSquares(model, known, {term: own[term.name] for term in self.terms})


@dataclass(frozen=True)
class ScoredNetwork:
    """A model with its worst relative residual and its score, over the share `horizon` of the time span."""

    model: NetworkAnsatz
    error: float
    score: float
    horizon: float = 1.0
    damping: float = 1e-2
    stalled: bool = False


def best(*fits: ScoredNetwork) -> ScoredNetwork:
    """Of equals, the first."""
    return min(fits, key=lambda fit: (-fit.horizon, fit.score))


@dataclass(frozen=True)
class NewtonStage:
    """A run of rounds on one network, with a checkpoint of its own under `name`.

    It joins the `fits` of the earlier stages, and the best of them all is saved with each checkpoint.
    """

    problem: Formulation
    model: NetworkAnsatz
    run: Run
    name: str
    fits: list[ScoredNetwork] = field(default_factory=list)

    @cached_property
    def counts(self) -> dict[str, int]:
        return count_points(self.problem, self.model, self.run.recipe.points, self.run.recipe.boundary_points)

    @cached_property
    def algorithm(self) -> LeastSquares:
        terms = self.model.terms_to_fit(self.problem)
        entries = self.model.size * sum(term.size * self.counts[term.name] for term in terms)
        alone = self.run.trainer.devices.mesh is None
        on_host = self.model.suits_host and alone and _BYTES_PER_ENTRY * entries < memory()
        return LeastSquares(self.model, cast(self.problem.known, "float64"), terms, on_host)

    def fit(
        self,
        steps: int,
        decide: Callable[[Progress], Next],
        horizon: float = 1,
        damping: float = 1e-2,
        is_near: bool = False,
    ) -> ScoredNetwork:
        """Train over the share `horizon` of the time span. After each round, `decide` what follows.

        A model that `is_near` a solution may need only a few steps, so its first round is short.
        """

        def between_rounds(step: int, state: RoundState) -> tuple[RoundState, bool]:
            params = state.optimizer.params
            found = self.examine(params, step, state.progress.horizon)
            progress = _recorded(state.progress, params, found)
            decision = decide(progress)
            if decision is Next.ADVANCE:
                progress = _begun(params, min(progress.horizon + HORIZON_STEP, 1.0), progress.errors[0])
                found = self.examine(params, step, progress.horizon)
            return _on_device(
                RoundState(state.optimizer, self.rows(found, step), progress)
            ), decision is Next.STOP

        def so_far(snapshot: Snapshot[RoundState]) -> Result:
            return self.run.result_at([best(*self.fits, self._fit_at(snapshot)).model], snapshot)

        watch = partial(self.run.timer.watch, self.run.trainer.devices)
        final = self.run.train(
            self.name,
            self.algorithm,
            self.begin(horizon, damping),
            steps,
            chunk=1,
            callbacks=[Callback(1, watch), Callback(STEPS_PER_ROUND, between_rounds, _SHORT_ROUND * is_near)],
            so_far=so_far,
        )
        self.fits.append(self._fit_at(final))
        return self.fits[-1]

    def _fit_at(self, final: Snapshot[RoundState]) -> ScoredNetwork:
        optimizer, _, progress = cast(final.state, "float64")
        ends_a_round = final.stopped_early or not final.step % STEPS_PER_ROUND
        if not (ends_a_round and np.isfinite(progress.best_score)):
            progress = _recorded(
                progress, optimizer.params, self.examine(optimizer.params, -1, progress.horizon)
            )
        model = self.model.with_params(progress.best)
        error = self.examine(progress.best, -1, progress.horizon).worst[1]
        score, horizon, damping = map(float, (progress.best_score, progress.horizon, optimizer.damping))
        return ScoredNetwork(
            model, error, score, horizon, damping, progress.stalled(_ROUNDS_OF_A_STALL, gain=1.3)
        )

    def begin(self, horizon: float = 1, damping: float = 1e-2) -> RoundState:
        params = self.model.params
        rows = self.rows(self.examine(params, 0, horizon), 0)
        return _on_device(RoundState(GaussNewtonState(params, damping), rows, _begun(params, horizon)))

    def examine(self, params: Any, step: int, horizon: float) -> Examination:
        candidates = {name: CANDIDATES_PER_POINT * count for name, count in self.counts.items()}
        if step < 0 and self.run.trainer.seconds_left <= 0:  # no rows are chosen from these, and time is up
            candidates = {name: min(count, Term.points_to_judge) for name, count in candidates.items()}
        rng = self.run.rng(self.name, "candidates", step)
        return self.model.with_params(params).examine(self.problem, rng, candidates, float(horizon))

    def rows(self, found: Examination, step: int) -> dict[str, Rows]:
        rng, weights = self.run.rng(self.name, "rows", step), self.run.recipe.weights
        return choose_rows(self.problem, found, self.counts, weights, self._determined, rng)

    @cached_property
    def _determined(self) -> bool:
        return not missing_information(self.problem)


def _begun(params: Any, horizon: float, error_before: float = 0.0) -> Progress:
    never = np.full(_REMEMBERED_ROUNDS, np.inf)
    return Progress(never, never, horizon, error_before, params, np.inf)


def scored(found: Examination) -> tuple[float, float]:
    """The worst relative residual, and the score by which fits are compared."""
    error = np.nan_to_num(found.worst[1], nan=np.inf, posinf=np.inf)
    return error, error + _MISFIT_SHARE * found.misfit


def _recorded(progress: Progress, params: Any, found: Examination) -> Progress:
    error, score = scored(found)
    progress = progress._replace(
        errors=np.r_[error, np.asarray(progress.errors)[:-1]],
        misfits=np.r_[found.misfit, np.asarray(progress.misfits)[:-1]],
    )
    # With readings the weights shift from round to round, and the latest are the ones to trust.
    if found.misfit > 0 or error <= progress.best_score:
        return progress._replace(best=params, best_score=score)
    return progress


def _on_device(state: RoundState) -> RoundState:
    return jax.device_put(cast(state, "float64"))
