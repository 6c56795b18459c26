"""Steps of given lengths on one mesh, each with a Jacobian that serves for as long as it can."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Sizes
from jaxpde.drivers.marching.radau import Iterate, Tableau, accelerated, mixed
from jaxpde.drivers.parameters import Instant, Parameters
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.stages.equations import MarchState, Span, StageEquations, StageResidual, Step
from jaxpde.elements.stages.newton import StageNewton
from jaxpde.elements.stages.pencil import StepMatrices
from jaxpde.elements.stages.smearing import Strengths, viscosity
from jaxpde.solution.findings import Cause, NotConverged

# By dimension: the iterations beyond which the next step gets a new Jacobian, and the most with one Jacobian.
_SLOW, _MOST = {1: 4, 2: 9, 3: 9}, {1: 12, 2: 20, 3: 20}
# A step is given so many new Jacobians, as long as each leaves at most this share of the correction.
_MOST_JACOBIANS, _PROGRESS = 8, 0.5
# A step that took no more of Newton's own steps than this is followed by one with a single Jacobian.
_EASY = 2
# The share of the allowed error that one iterative solve may leave.
_LEFT_BY_A_SOLVE = 0.5


class RadauSteps:
    """`strengths` are those of the smearing in each cell, if there is any."""

    def __init__(self, system: GalerkinSystem, tableau: Tableau) -> None:
        self.system, self.tableau, self.form = system, tableau, system.form
        self.strengths: Strengths | None = None
        self.equations = StageEquations(system, tableau)
        self.pencil: StepMatrices | None = None
        self.is_slow = self.is_hard = False

    def smear(self, strengths: Strengths | None) -> None:
        strengths = strengths if strengths is not None and strengths.any() else None
        if strengths is not None or self.strengths is not None:
            self.strengths, self.pencil = strengths, None

    def step(self, start: MarchState, span: Span, parameters: Parameters) -> Step:
        return Step(self.equations, start, span, parameters)

    def solve(self, step: Step, guess: np.ndarray, allowed: Callable[[np.ndarray], Sizes]) -> Iterate:
        """For the changes. `allowed` gives the error that may be left in each field, from a rough answer."""
        found = Iterate(guess, False, 0, np.inf)
        try:
            if not self.is_hard:
                found = self._simplified(step, guess, allowed)
            if not found.has_converged and self.form.thresholded and self.form.order == 1:
                self.linearise(step, guess)
                assert self.pencil
                if self.pencil.is_direct and not len(self.pencil.reference.rows):
                    found = StageNewton(step, self.pencil, partial(self.residual, step)).solve(guess, allowed)
                    self.is_hard = found.iterations > _EASY
        except NotConverged as stop:
            if stop.cause not in (Cause.NOT_FINITE, Cause.NO_FINITE_SLOPE):
                raise
        self.pencil = self.pencil if found.has_converged else None
        return found

    def _simplified(self, step: Step, guess: np.ndarray, allowed: Callable[[np.ndarray], Sizes]) -> Iterate:
        is_fresh, before, count = False, np.inf, 0
        for _ in range(_MOST_JACOBIANS):
            if is_fresh := is_fresh or not self._serves(step):
                self.linearise(step, guess)
            found = self.iterate(step, guess, allowed)
            count += found.iterations
            if found.has_converged:
                self.is_slow = found.iterations > _SLOW[self.form.dimension]
                return found._replace(iterations=count)
            if is_fresh and (found.stages is guess or not found.size < _PROGRESS * before):
                break
            guess, before, is_fresh = found.stages, found.size if is_fresh else np.inf, True
        return Iterate(guess, False, count, np.inf)

    def iterate(
        self,
        step: Step,
        guess: np.ndarray,
        allowed: Callable[[np.ndarray], Sizes],
        less: StageResidual | None = None,
    ) -> Iterate:
        """With the present Jacobian, until the residual is the one that is given as `less`, or none."""
        assert self.pencil
        correction = partial(self._correction, step, _LEFT_BY_A_SOLVE * allowed(guess), less)
        if self.form.is_invariant and not self.form.pressures:
            found = guess + correction(guess)
            return (
                Iterate(found, True, 1, 0.0) if np.isfinite(found.sum()) else Iterate(guess, False, 1, np.inf)
            )
        return accelerated(correction, guess, allowed, _MOST[self.form.dimension])

    def consistent(self, step: Step) -> MarchState:
        """Its start, moved the least that meets the pressures' equations, so that they need no impulse."""
        values, nodes = step.start.values, self.system.space.nodes
        self.linearise(step, np.zeros((len(self.tableau), *values.shape[1:])))
        assert self.pencil
        instant = Instant(step.start.time, 0.0, np.concatenate(0 * values[:, nodes], axis=-1))
        missed = self.system.residual(values[0], replace(step.parameters, instant=instant))
        is_pressure = np.isin(range(self.form.fields), self.form.pressures)
        shifted = self.pencil.shifted(self.tableau, step.span.length)[0]
        change = shifted.step(0j + missed.vector * is_pressure, missed.misses, 0 * missed.totals, None).real
        return MarchState(step.start.time, np.array([values[0] + change * ~is_pressure, *values[1:]]))

    def follow(
        self, step: Step, changes: np.ndarray, allowed: Callable[[np.ndarray], Sizes], less: Any
    ) -> np.ndarray:
        """The changes that leave a step the residual `less`, as these leave one that is nearly the same."""
        found = self.iterate(step, changes, allowed, less)
        for _ in range(_MOST_JACOBIANS):
            if found.has_converged:
                return found.stages
            found = self.iterate(step, found.stages, allowed, less)
        raise NotConverged.of(Cause.DIVERGED)

    def residual(self, step: Step, changes: np.ndarray) -> StageResidual:
        assert self.pencil
        self.system.setup.budget.check_time()
        found = step.residual(changes)
        if (dissipation := self.pencil.dissipation) is not None:
            for vector, own in zip(found.vector, changes, strict=True):
                values = step.start.values[0] + own
                vector += (dissipation @ (values - values[0]).ravel()).reshape(own.shape)
        return found

    def linearise(self, step: Step, changes: np.ndarray) -> None:
        """At the middle stage."""
        self.pencil, self.is_slow, middle = None, False, len(self.tableau) // 2
        each = step.rates(changes)
        if self.form.stores:  # whose rates owe nothing to a jump at the start
            each[0] = mixed(self.tableau.slopes_alone / step.span.length, changes)
        rates = np.concatenate([own[middle] for own in each], axis=-1)[self.system.space.nodes]
        instant = Instant(step.times[middle], self._shift(step), rates)
        there = self.system, step.start.values[0] + changes[middle], replace(step.parameters, instant=instant)
        self.pencil = StepMatrices(
            *there, None if self.strengths is None else viscosity(*there, self.strengths)
        )

    def _serves(self, step: Step) -> bool:
        if not self.pencil or not self.pencil.reaches(self._shift(step)):
            return False
        if self.form.is_invariant:
            return self.pencil.parameters.vector is step.parameters.vector
        return not self.is_slow and self.pencil.has_factors(step.span.length)

    def _shift(self, step: Step) -> float:
        return float(np.abs(self.tableau.decoupled[0]).mean() / step.span.length)

    def _correction(
        self, step: Step, negligible: Sizes, less: StageResidual | None, changes: np.ndarray
    ) -> np.ndarray:
        assert self.pencil
        residual = self.residual(step, changes)
        if less:
            residual = StageResidual(*map(np.subtract, residual, less))
        if not np.isfinite(sum(own.sum() for own in residual)):
            return np.full(changes.shape, np.nan)
        return self.pencil.corrections(self.tableau, step.span.length, residual, negligible)
