"""A march on a fixed schedule, which is a smooth function of the coefficients, and its derivatives in them.

Each derivative is the difference to a companion with one coefficient nudged. The companion takes the same
steps with the same factors, and stops at the same residual, so no error of the iteration enters it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Norms, Sizes
from jaxpde.drivers.marching.radau import radau
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.system import GalerkinSystem, Setup
from jaxpde.elements.history.ansatz import ElementHistory
from jaxpde.elements.history.epochs import Recorder
from jaxpde.elements.history.schedule import Schedule
from jaxpde.elements.stages.equations import MarchState, Span, Step
from jaxpde.elements.stages.integrator import RadauSteps
from jaxpde.elements.stages.judging import Course
from jaxpde.elements.stages.smearing import strengths_for
from jaxpde.elements.stages.start import InitialValues
from jaxpde.elements.stepping.pair import admissible, allowance
from jaxpde.geometry.pointset import TIME
from jaxpde.solution.findings import Cause, NotConverged

# Of the tolerance, for the iteration; and of a difference, for its own iteration and for storing it.
_FOR_ITERATION, _FOR_DIFFERENCES = 2e-3, 0.03
# The share of a field that is rounding. A difference is best where that is as large as the curvature.
_ROUNDING = 1e-13
# A nudge is tried again, at most so often, if it moves the fields this many times too much or too little.
_MOST_TRIES, _WITHIN = 3, 100.0
# A nudge is at most this share of a coefficient that is not zero.
_GREATEST_NUDGE = 1e-3
# A step that fails is halved, at most so often.
_MOST_HALVINGS = 12


@dataclass
class Replay:
    """`norms` are the fields', roughly. `nudges` are kept from one call to the next."""

    setup: Setup
    schedule: Schedule
    norms: Norms
    tolerance: float
    nudges: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.form, self.stops = self.setup.form, self.setup.form.stops
        self.sizes = np.maximum(self.norms.variation, _ROUNDING * self.norms.rms) + 1e-290
        self.reach = min(np.sqrt(_ROUNDING * np.max(1 + self.norms.rms / self.sizes)), _GREATEST_NUDGE)
        self._steps: RadauSteps | None = None

    def fields(self, parameters: Parameters) -> ElementHistory:
        return self._marched(parameters, [])[0][0]

    def slopes(
        self, parameters: Parameters, values: np.ndarray, nudged: Callable[[int, float], Parameters]
    ) -> list[ElementHistory]:
        """The fields, and their derivative in each of the `values`. `nudged` adds an amount to one."""
        if self.nudges is None:
            self.nudges = self.reach * np.where(values, np.abs(values), 1)
        most = np.where(values, _GREATEST_NUDGE * np.abs(values), np.inf)
        for tries_left in reversed(range(_MOST_TRIES)):
            nudges = self.nudges
            each = [nudged(*own) for own in enumerate(nudges)]
            (fields, *differences), moves = self._marched(parameters, each)
            better = np.minimum(nudges * self.reach / np.where(moves > 0, moves, self.reach), most)
            if not tries_left or np.all(np.abs(np.log(better / nudges)) < np.log(_WITHIN)):
                break
            self.nudges = better
        return [
            fields,
            *(own.mixed(np.eye(self.form.fields) / h) for own, h in zip(differences, nudges, strict=True)),
        ]

    def _marched(
        self, parameters: Parameters, nudged: Sequence[Parameters]
    ) -> tuple[list[ElementHistory], Float[np.ndarray, " nudged"]]:
        """The fields and each companion's difference to them; and the size of each, beside the fields'."""
        times, count = self.schedule.times, self.form.fields
        system = self._steps_at(times[:2].mean()).system
        start = InitialValues(self.form)
        states = [admissible(system, start.state(system.space, own)) for own in (parameters, *nudged)]
        recorder = Recorder.empty(space := system.space, times[0], len(states) * count)
        moves, ends, strengths = np.zeros(len(nudged)), list(times[:0:-1]), None
        begin, rates = times[0], np.zeros_like(states[0].values[0])
        while ends:
            span = Span(begin, ends[-1], self.stops.before(ends[-1]))
            steps, is_fresh = self._steps_at((begin + span.end) / 2), begin in self.stops.breaks
            if self.setup.smears:
                strengths = strengths_for(system, states[0].values[:1], None if is_fresh else strengths)
                steps.smear(strengths)
            step = steps.step(states[0], span, parameters)
            guess = np.multiply.outer(step.times - begin, rates * (not is_fresh))
            found = steps.solve(
                step, guess, partial(allowance, step, self.sizes, _FOR_ITERATION * self.tolerance)
            )
            if not found.has_converged:
                if (
                    span.length
                    < np.diff(times)[np.searchsorted(times, begin, "right") - 1] / 2**_MOST_HALVINGS
                ):
                    raise NotConverged.of(Cause.BLOW_UP, place={TIME: begin})
                ends.append((begin + span.end) / 2)
                continue
            series = [Course.of(step, found.stages).series]
            residual = steps.residual(step, found.stages) if nudged else None
            for number, own in enumerate(nudged):
                other = steps.step(states[number + 1], span, own)
                allowed = partial(self._allowed, step, other, found.stages, moves[number])
                changes = steps.follow(other, found.stages, allowed, residual)
                # As the difference itself is smooth or not, since it may jump where the fields do not.
                gap = replace(step, start=MarchState(begin, other.start.values - step.start.values))
                series.append(Course.of(gap, changes - found.stages).series)
                moves[number] = max(moves[number], np.max(system.rms(series[-1][0]) / self.sizes))
                states[number + 1] = other.end(changes)
            states[0], begin = step.end(found.stages), ends.pop()
            rates = (found.stages[-1] - found.stages[-2]) / np.diff(step.times)[-1]
            lost = np.outer([_FOR_ITERATION, *(_FOR_DIFFERENCES * moves)], self.tolerance * self.sizes)
            recorder = recorder.on(space).added(span.end, np.concatenate(series, axis=2), lost.ravel())
            self.setup.budget.check_room(recorder.numbers)
        whole = ElementHistory(
            parameters.problem.names, recorder.epochs, parameters.unknowns, parameters.vector
        )
        return [whole.columns(count * number) for number in range(len(states))], moves

    def _allowed(self, step: Step, other: Step, changes: np.ndarray, move: float, found: np.ndarray) -> Sizes:
        gap = other.start.values[0] - step.start.values[0] + found - changes
        move = max(move, np.max(np.sqrt(np.mean(gap**2, axis=(0, 1))) / self.sizes))
        return allowance(step, self.sizes, _FOR_DIFFERENCES * self.tolerance * move, changes)

    def _steps_at(self, time: float) -> RadauSteps:
        """They change only where other rows of the conditions fix values."""
        steps, schedule = self._steps, self.schedule
        if not steps or (self.form.has_conditions_that_switch and not steps.system.constraints.hold_at(time)):
            system = GalerkinSystem(self.setup, schedule.mesh, schedule.degree, time)
            steps = self._steps = RadauSteps(system, radau(schedule.stages))
        return steps
