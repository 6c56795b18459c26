"""A solution on its way through time, with a poorer one beside it that tells its error.

The poorer one has the same cells and steps, and one degree less. It is also given each step's error in time,
so the gap between the two has all that the dynamics make of either.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Sizes
from jaxpde.drivers.marching.radau import Iterate, Tableau, mixed
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import conversion, moments
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.stages.equations import MarchState, Span, Step
from jaxpde.elements.stages.following import Remeshing
from jaxpde.elements.stages.integrator import RadauSteps
from jaxpde.elements.stages.judging import Course, without_impulse
from jaxpde.elements.stages.smearing import Strengths
from jaxpde.elements.stages.start import InitialValues
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.scales.balance import natural_sizes
from jaxpde.solution.findings import Cause, Finding

# The error of the cells' means, over their gap to the poorer solution's. That adds up from step to step.
TAIL_OF_DRIFT = 0.4
_MORE_SMEARED = 2.0
# The share of the gap that the poorer solution's iteration may leave.
_SHARE_OF_GAP = 0.02
# No iteration is asked for less than this of a field's level, or this of what would matter beside the others.
_DIGITS_OF_LEVEL, _SHARE_OF_NATURAL = 3e-14, 1e-3


class TrialStep(NamedTuple):
    """A step that has been solved, and may yet be refused."""

    step: Step
    changes: Float[np.ndarray, "s size m"]
    course: Course
    iterations: int

    @property
    def values(self) -> Float[np.ndarray, "1+s size m"]:
        return np.concatenate([self.step.start.values[:1], self.course.stages])


@dataclass(frozen=True, eq=False)
class Pair:
    """`taken` is the last step, and `latest` the last that was tried, whose series up to `degree` foretells
    the next.

    It `is_fresh` after the start, a switch or a change of mesh. `strengths` are those of any smearing.
    """

    own: RadauSteps
    poorer: RadauSteps
    states: tuple[MarchState, MarchState]
    parameters: Parameters
    taken: Course | None = None
    latest: Course | None = None
    degree: int = 2
    is_fresh: bool = True
    strengths: Strengths | None = None

    @classmethod
    def at(cls, system: GalerkinSystem, tableau: Tableau, states: Any, parameters: Parameters) -> "Pair":
        assert system.lower
        systems = system, system.lower
        own, poorer = (RadauSteps(each, tableau) for each in systems)
        return cls(own, poorer, tuple(map(admissible, systems, states)), parameters)  # type: ignore[arg-type]

    @classmethod
    def on(cls, system: GalerkinSystem, tableau: Tableau, parameters: Parameters) -> "Pair":
        """At the start."""
        assert system.lower
        states = [InitialValues(system.form).state(each.space, parameters) for each in (system, system.lower)]
        return cls.at(system, tableau, states, parameters)

    @property
    def system(self) -> GalerkinSystem:
        return self.own.system

    def moved(self, system: GalerkinSystem, remeshing: Remeshing | None) -> "Pair":
        """To another mesh, or to other kinds of condition on the same."""
        assert system.lower
        if self.states[0].time == InitialValues(system.form).time:
            fresh = Pair.on(system, self.own.tableau, self.parameters)
        else:
            old, new = (self.system.space, self.poorer.system.space), (system.space, system.lower.space)
            states = map(remeshing.moved, self.states, old, new) if remeshing else self.states
            fresh = Pair.at(system, self.own.tableau, states, self.parameters)
            fresh = replace(fresh, degree=self.degree)
        if not (self.latest and remeshing) or not self._needs_guess:
            return fresh
        series = remeshing.moved(MarchState(0, self.latest.series), self.system.space, system.space).values
        return replace(
            fresh, latest=self.latest._replace(series=np.array(list(map(system.admissible, series))))
        )

    def consistent(self, span: Span) -> "Pair":
        each = zip((self.own, self.poorer), self.states, strict=True)
        states = [steps.consistent(steps.step(state, span, self.parameters)) for steps, state in each]
        return replace(self, states=tuple(states))  # type: ignore[arg-type]

    def smear(self) -> None:
        """The poorer solution is smeared more, so that the gap shows what the smearing does."""
        self.own.smear(strengths := self.strengths)
        self.poorer.smear(None if strengths is None else _MORE_SMEARED * strengths)

    def attempt(self, span: Span, sizes: Sizes, accuracy: float) -> TrialStep | None:
        """The iteration leaves that share of each field's size, or of its variation if that is greater."""
        step = self.own.step(self.states[0], span, self.parameters)
        allowed = partial(allowance, step, sizes, accuracy)
        found = self.own.solve(step, guess := self._guess(step), allowed)
        if not found.has_converged and guess.any():
            is_first = span.begin == InitialValues(self.system.form).time
            if is_first or not np.isfinite(step.residual(guess).vector.sum()):
                found = self.own.solve(step, 0 * guess, allowed)
        if not found.has_converged:
            return None
        return TrialStep(step, found.stages, Course.of(step, found.stages), found.iterations)

    def flaw(self, span: Span) -> Finding | None:
        """A term that has no value even for the fields as they are, just after the beginning of the span."""
        soon = span.begin + 1e-6 * span.length
        step = self.own.step(self.states[0], Span(span.begin, soon, soon), self.parameters)
        for name, place in step.flaws(np.zeros((len(step.times), *step.start.values.shape[1:]))):
            return Finding.of(
                Cause.NOT_FINITE, place=self.system.form.place(place) | {TIME: span.begin}, term=name
            )
        return None

    def checked(self, trial: TrialStep, sizes: Sizes, accuracy: float) -> tuple[Step, Iterate]:
        """The poorer solution's step. If that fails, it takes the trial's values."""
        system, step = self.system, self.poorer.step(self.states[1], trial.step.span, self.parameters)
        gap = system.lowered(self.states[0].values[0]) - step.start.values[0]
        least = _SHARE_OF_GAP * np.sqrt(np.mean(gap**2, axis=0)) * (not self.is_fresh)
        guess = np.array([system.lowered(own) for own in trial.changes])
        found = self.poorer.solve(
            step, guess, lambda own: np.maximum(allowance(step, sizes, accuracy, own), least)
        )
        return step, found if found.has_converged else found._replace(stages=guess + gap)

    def advanced(
        self, trial: TrialStep, step: Step, changes: np.ndarray, sizes: Sizes, lag: np.ndarray
    ) -> tuple["Pair", np.ndarray]:
        """Past the trial and the poorer solution's step; and the gap between them at each stage."""
        system, lower, course = self.system, step.system, trial.course
        stages = step.start.values[0] + without_impulse(step, changes)
        gaps = course.stages - np.array([system.space.converted(own, lower.space) for own in stages])
        states = trial.step.end(trial.changes), step.end(changes)
        states[0].values[0], states[1].values[0] = course.stages[-1], stages[-1]
        if step.follows_break and states[1].local is None and not system.form.pressures:
            states = states[0], states[1]._replace(local=states[1].values[:, lower.space.nodes])
        states[1].values[0] += system.lowered(lag) / TAIL_OF_DRIFT
        if (
            states[1].local is not None
        ):  # by the best fit, since to interpolate a thin layer changes its amount
            up = conversion(system.mesh.dimension, lower.degree, system.degree)
            tested = up.T @ moments(system.mesh.dimension, system.degree)[0, :, 0]
            states[1].local[0] += (
                np.linalg.solve(tested @ up, tested) @ lag[system.space.nodes] / TAIL_OF_DRIFT
            )
        degree = self.degree
        if self.latest and self.latest.span.end == course.span.begin and self._needs_guess:
            degree = self.latest.best_degree(step.times, trial.changes, sizes)
        return replace(self, states=states, taken=course, latest=course, degree=degree, is_fresh=False), gaps

    @property
    def _needs_guess(self) -> bool:
        """One solve with a factor is exact from any."""
        return not self.system.form.is_invariant or self.system.form.dimension == 3

    def _guess(self, step: Step) -> np.ndarray:
        latest, start = self.latest, step.start.values[0]
        if not latest:
            return np.zeros((len(step.times), *start.shape))
        if latest.span.end > step.span.begin:
            return latest.at(step.times.clip(max=latest.span.end)) - start
        return mixed(latest.onward(step.times)[:, : self.degree + 1], latest.series[: self.degree + 1])


def admissible(system: GalerkinSystem, state: MarchState) -> MarchState:
    return state._replace(values=np.array([system.admissible(own) for own in state.values]))


def allowance(step: Step, sizes: Sizes, accuracy: float, changes: np.ndarray) -> Sizes:
    values = (step.start.values[0] + changes).reshape(-1, len(sizes)).T.copy()
    # A first correction can be wild, so a field that has a size is held to that.
    sizes = np.where(sizes > 1e-3 * (spreads := values.std(axis=1)), sizes, spreads)
    sizes = np.maximum(sizes, _SHARE_OF_NATURAL * natural_sizes(step.form.survey.couplings, sizes))
    return accuracy * sizes + _DIGITS_OF_LEVEL * np.abs(values).max(axis=1) + 1e-290
