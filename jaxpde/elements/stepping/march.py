"""One pass through time. Each step is as long, and its mesh as coarse, as its own highest modes allow."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Goal, Norms, Sizes
from jaxpde.drivers.history import History
from jaxpde.drivers.marching.radau import Tableau, mixed, radau
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import March, ShockFound
from jaxpde.elements.algebra.system import GalerkinSystem, Setup
from jaxpde.elements.history.ansatz import ElementHistory
from jaxpde.elements.history.epochs import Epochs, Recorder
from jaxpde.elements.stages import following
from jaxpde.elements.stages.equations import MarchState, Span
from jaxpde.elements.stages.following import Remeshing
from jaxpde.elements.stages.growth import GrowthLimit
from jaxpde.elements.stages.smearing import strengths_for
from jaxpde.elements.stepping.assessing import SHOCK_WIDTH, Assessor, Verdict
from jaxpde.elements.stepping.pair import Pair, TrialStep
from jaxpde.elements.stepping.watching import Spots
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.mesh.hierarchy import Hierarchy
from jaxpde.geometry.pointset import TIME
from jaxpde.solution.completeness import missing_information
from jaxpde.solution.findings import Cause, NotConverged

# Shares of a step's tolerance: for the iteration, and for what is lost in storing it.
_FOR_ITERATION, _FOR_STORING = 0.05, 0.05
# The first step that is tried, as a share of the span, unless one Jacobian serves all. It is long, to show
# how large the fields will be.
_FIRST_STEP = 1 / 8
# The factors on a step's length: at least, at most, the least that is worth new factors, and after a failure.
_SHORTEST, _LONGEST, _WORTHWHILE, _AFTER_FAILURE, _SAFETY = 0.05, 4.0, 1.35, 0.3, 0.85
# After a failure, steps grow by no more than these factors, the greater if so few iterations were enough.
_RECOVERY, _EASY = (1.03, 1.25, 3.0), (4, 2)
# Cells that were needed are kept until the time has doubled, or for so many steps, for each halving of width.
_STEPS_KEPT = 25
# They are given up at once if a deadline has loosened the tolerance by this factor.
_HURRIED = 4.0
# A coarser mesh is made if it would have this share of the cells, and there are at least so many.
_WORTH_COARSENING, _FEW_CELLS = 0.55, 100
# Coordinates and times have too few digits below these shares of them.
_SMALLEST_CELL, _SHORTEST_STEP = 1e-12, 1e-13
_MOST_MESHES_IN_A_STEP, _MOST_FAILURES = 30, 25
# Of the time left, for one step.
_SHARE_OF_TIME = 0.2


class Lines(March):
    """`length` is the next step's. `wanted` has the logarithm of the volume that each cell has lately needed.

    `unseen` is the error of steps that the poorer solution could not take, and `floor` the first mesh's own.
    """

    def __init__(
        self,
        setup: Setup,
        history: History,
        parameters: Parameters,
        goal: Goal,
        mesh: Mesh,
        degree: int,
        tableau: Tableau,
    ) -> None:
        super().__init__(setup.form.survey, goal)
        self.setup, self.form, self.history, self.parameters = setup, setup.form, history, parameters
        self.stops, self.spots, self.unseen = self.form.stops, Spots(self.form), np.zeros(self.form.fields)
        self.hierarchy, self.end = Hierarchy.of(mesh), self.stops.breaks[-1]
        self.length = (self.end - self.start) * (1 if self.form.is_invariant else _FIRST_STEP)
        self.wanted = np.log2(mesh.volumes)
        system = GalerkinSystem(setup, mesh, degree, (self.start + self.stops.landings[1]) / 2)
        self.pair = Pair.on(system, tableau, parameters)
        self.assessor = Assessor(setup, self.start, np.zeros(self.form.fields))
        self.recorder = Recorder.empty(system.space, self.start, 2 * self.form.fields)
        self.steps_on_mesh, self.meshed_for, self.floor = 0, goal.tolerance, 0.0
        self.ceiling, self.growth = math.inf, GrowthLimit()
        if self.has_shocks and goal.tolerance < (least := SHOCK_WIDTH[mesh.dimension]):
            self.goal, self.stalled = goal._replace(tolerance=least), NotConverged.of(Cause.SHOCK_TOO_WIDE)

    def advance(self) -> None:
        began, meshes, failures = time.monotonic(), 0, 0
        while True:
            span = self._span()
            if self._looks_ahead(span) and (meshes := meshes + 1) < _MOST_MESHES_IN_A_STEP:
                continue
            sizes, accuracy = (
                self.assessor.sizes(self.assessor.foreseen, self.goal),
                _FOR_ITERATION * self.goal.tolerance,
            )
            self._smear()
            if not (trial := self.pair.attempt(span, sizes, accuracy)):
                is_short = self.length < _FIRST_STEP * (self.end - self.start)
                self.setup.smears |= self.form.has_fronts and is_short
                is_routine = not failures and self.time not in self.stops.breaks
                self._shorten(span, 0.5 if is_routine else _AFTER_FAILURE, failures := failures + 1)
                self.ceiling = self.length if is_routine else math.inf
                continue
            reach = self.assessor.bands.longest(trial.step.tableau.nodes, trial.values)
            verdict, is_late = (
                self.assessor.verdict(self.pair, trial, self.norms, self.goal),
                self._is_late(began),
            )
            # At a shock that is there from the start, no step is short enough for cells that are too wide.
            is_too_coarse = self.has_shocks and self.time == self.start and verdict.in_space > 1
            if reach is not None or (verdict.in_time > 1 and not is_late and not is_too_coarse):
                self.pair = replace(self.pair, latest=trial.course)
                factor = self._factor(verdict.in_time) if reach is None else np.clip(reach, _SHORTEST, 0.7)
                self._shorten(span, factor, failures)
                continue
            if verdict.in_space > 1 and not is_late and self._refined(trial, verdict, meshes := meshes + 1):
                continue
            if self._outruns_growth(trial, verdict):
                self.pair, self.length = replace(self.pair, latest=trial.course), self.growth.longest
                continue
            step, poorer = self.pair.checked(trial, verdict.sizes, accuracy)
            if poorer.has_converged or (failures := failures + 1) > 1:
                break
            self.pair = replace(self.pair, latest=trial.course)
            self._shorten(span, 0.5, failures)
        if (worst := max(verdict.in_time, verdict.in_space)) > 1:
            self.loosen(worst * self.goal.tolerance)
        if self.form.forgets and self.form.has_fronts:  # as what is misplaced in a layer leaves by its wall
            self.unseen = self.unseen * math.sqrt((span.begin - self.start) / (span.end - self.start))
        if not poorer.has_converged:
            self.unseen = self.unseen + self._lasting(step.start.values[0], trial)
        lag = self.assessor.lag(self.pair, trial)
        self.pair, gaps = self.pair.advanced(trial, step, poorer.stages, verdict.sizes, lag)
        self._record(trial, verdict, gaps)
        if self.form.carried.any() and (self.steps.bit_count() == 1 or self.time == self.end):
            gap = missing_information(self.form.problem, self.ansatz())
            if gap and gap.cause is Cause.MISSING_CONDITION:  # where something flows in
                raise NotConverged(gap)
        self._prepare(trial, verdict, has_failed=failures > 0)

    def ansatz(self) -> ElementHistory:
        epochs, parameters = self.recorder.epochs, self.parameters
        return ElementHistory(parameters.problem.names, epochs, parameters.unknowns, parameters.vector)

    def to_arrays(self) -> dict[str, Any]:
        orders = self.pair.system.degree, len(self.pair.own.tableau)
        numbers = [self.goal.tolerance, self.time, self.length, self.steps, *orders]
        sums = [np.broadcast_to(self.goal.least, self.squares.shape), self.squares, *self.norms, self.unseen]
        return {
            "numbers": np.array([*numbers, self.pair.states[0].time]),
            "sums": np.array(sums),
            "epochs": self.ansatz().epochs.to_arrays(),
            "hierarchy": self.hierarchy.to_arrays(),
            "states": {
                str(n): {"values": own.values} | ({} if own.local is None else {"local": own.local})
                for n, own in enumerate(self.pair.states)
            },
            "wanted": self.wanted,
            "smearing": np.array([self.setup.smears, self.has_shocks], int),
        }

    def restore(self, arrays: Mapping[str, Any]) -> None:
        tolerance, self.time, self.length, steps, degree, stages, last = arrays["numbers"].tolist()
        least, self.squares, mean, variation, self.unseen = arrays["sums"]
        self.goal, self.steps, self.norms = Goal(tolerance, least), int(steps), Norms(mean, variation)
        self.couplings = (self.time - self.start) * self.form.survey.couplings
        self.assessor = Assessor(self.setup, self.time, variation)
        boundaries = self.hierarchy.mesh.boundaries
        self.hierarchy, self.wanted = Hierarchy.from_arrays(arrays["hierarchy"], boundaries), arrays["wanted"]
        self.recorder = Recorder.of(Epochs.from_arrays(arrays["epochs"], boundaries))
        self.setup.smears, self.setup.has_shocks = map(bool, arrays["smearing"])
        system = GalerkinSystem(self.setup, self.hierarchy.mesh, int(degree), last)
        states = tuple(MarchState(last, own["values"], own.get("local")) for own in arrays["states"].values())
        self.pair = Pair.at(system, radau(int(stages)), states, self.parameters)

    @property
    def has_shocks(self) -> bool:
        return self.setup.has_shocks

    def _outruns_growth(self, trial: TrialStep, verdict: Verdict) -> bool:
        if self.growth.is_due(span := trial.step.span, self.end - self.start) and self.pair.strengths is None:
            seen = self.pair.own, span, trial.course.series[-1], verdict.sizes
            self.growth = self.growth.renewed(*seen, self.end - span.begin, self.goal.tolerance)
        return span.length > 1.5 * self.growth.longest

    def _smear(self) -> None:
        if self.setup.smears and self.pair.strengths is None:
            is_later = self.time not in self.stops.breaks
            none = np.zeros(len(self.wanted)) if is_later else None
            self.pair = replace(
                self.pair, strengths=strengths_for(self.pair.system, self.pair.states[0].values[:1], none)
            )
        self.pair.smear()

    def _lasting(self, poorer: np.ndarray, trial: TrialStep) -> Sizes:
        """Of the gap that is lost when the poorer solution has to begin anew."""
        system = trial.step.system
        assert system.lower
        gap = trial.step.start.values[0] - system.space.converted(poorer, system.lower.space)
        mean = system.mesh.volumes @ system.means(gap) / system.mesh.volumes.sum()
        return np.abs(mean) if self.form.forgets else system.rms(gap)

    def _span(self) -> Span:
        """Steps of one length up to the next stop, which then share their factors."""
        stop = self.stops.landings[np.searchsorted(self.stops.landings, self.time, "right")]
        count = math.ceil((stop - self.time) / self.length - 0.05)
        end = stop if count <= 1 else self.time + (self.length if count > 20 else (stop - self.time) / count)
        return Span(self.time, end, self.stops.before(end))

    def _looks_ahead(self, span: Span) -> bool:
        """Whether what the terms will do over the span has called for another system."""
        system, middle = self.pair.system, (span.begin + span.end) / 2
        if self.form.has_conditions_that_switch and not system.constraints.hold_at(middle):
            self.pair = self.pair.moved(GalerkinSystem(self.setup, system.mesh, system.degree, middle), None)
        if (hiding := self.spots.hiding(system.space, span.times(self.pair.own.tableau))).any():
            volumes = np.log2(system.mesh.volumes) - system.mesh.dimension
            self.wanted = np.where(hiding, np.minimum(self.wanted, volumes), self.wanted)
            self._remesh(Remeshing.towards(self.hierarchy, self.wanted))
        return bool(hiding.any())

    def _factor(self, error: float) -> float:
        """After a rough start the error falls far more slowly than the order says."""
        is_rough = self.pair.is_fresh and self.time in self.stops.breaks and error > 1
        order = 1.5 if is_rough else len(self.pair.own.tableau)
        return float(np.clip(_SAFETY * (error + 1e-300) ** (-1 / order), _SHORTEST, _LONGEST))

    def _shorten(self, span: Span, factor: float, failures: int) -> None:
        self.length = factor * span.length
        if failures and (flaw := self.pair.flaw(span)):
            raise NotConverged(flaw)
        least = _SHORTEST_STEP * max(abs(self.time), 1e-9 * (self.end - self.start))
        if self.length < least or failures > _MOST_FAILURES:
            raise NotConverged.of(Cause.BLOW_UP, place={TIME: self.time})

    def _is_late(self, began: float) -> bool:
        return self.hurries and time.monotonic() - began > _SHARE_OF_TIME * self.setup.budget.seconds_left

    def _refined(self, trial: TrialStep, verdict: Verdict, meshes: int) -> bool:
        """False if no finer mesh can be had."""
        mesh, needed = self.pair.system.mesh, self.assessor.needed(self.pair, verdict, self.goal)
        worst = verdict.shares.argmax()
        place = self.form.place(mesh.corners[worst].mean(axis=0)) | {TIME: self.time}
        widths = np.ptp(mesh.corners[worst], axis=0)
        field = (verdict.ripples.squares[worst] / verdict.sizes**2).argmax()
        is_jump = self.form.carried[field] and verdict.ripples.ratios[worst, field] > following.SLOW
        if (
            is_jump
            and not self.has_shocks
            and (widths < SHOCK_WIDTH[mesh.dimension] * self.form.lengths).all()
        ):
            if not self.form.is_conservative:
                raise NotConverged.of(Cause.SHOCK, place=place)
            self.setup.smears = self.setup.has_shocks = True
            raise ShockFound(place)
        if (
            meshes > _MOST_MESHES_IN_A_STEP
            or (widths < _SMALLEST_CELL * np.abs(mesh.corners[worst]).max(axis=0)).all()
        ):
            self.stalled = NotConverged.of(Cause.SINGULARITY, place=place)
            return False
        has_moved = self.time not in self.stops.breaks
        self.wanted = np.minimum(self.wanted, following.graded(mesh, needed) if has_moved else needed)
        self.pair = replace(self.pair, latest=trial.course)
        try:
            self._remesh(Remeshing.towards(self.hierarchy, self.wanted))
        except NotConverged as stop:
            if stop.cause is not Cause.MEMORY:
                raise
            self.stalled = NotConverged(stop.finding)
            return False
        return True

    def _remesh(self, remeshing: Remeshing) -> None:
        old, strengths = self.pair.system, self.pair.strengths
        self.pair = self.pair.moved(
            GalerkinSystem(self.setup, remeshing.hierarchy.mesh, old.degree, old.time), remeshing
        )
        if self.form.pressures and self.time not in self.stops.breaks:
            self.pair = self.pair.consistent(self._span())
        self.hierarchy, self.wanted, self.steps_on_mesh = remeshing.hierarchy, remeshing.least(self.wanted), 0
        if strengths is not None and self.time not in self.stops.breaks:
            self.pair = replace(self.pair, strengths=-remeshing.least(-strengths))

    def _record(self, trial: TrialStep, verdict: Verdict, gaps: np.ndarray) -> None:
        system, course, span = self.pair.system, trial.course, trial.step.span
        error = np.hypot(self.assessor.errors(trial, verdict, gaps), self.floor * verdict.sizes) + self.unseen
        self.record(span.end, course.norms, error, self.form.survey.couplings)
        self.history.note(
            len(system.mesh), system.degree, trial.iterations, float(np.max(self.absolute / verdict.sizes))
        )
        # The rates within a short step need more of its digits.
        lost = _FOR_STORING * self.goal.tolerance * verdict.sizes
        errors = [
            lost * min(1e3 * span.length / (self.end - self.start), 1),
            np.maximum(np.abs(gaps).max(axis=(0, 1)) / 8, lost),
        ]
        gains = np.concatenate(
            [mixed(trial.step.tableau.to_modes, gaps), course.series[-1:] * following.LEAST_TAIL]
        )
        self.recorder = self.recorder.on(system.space).added(
            span.end, np.concatenate([course.series, gains], axis=2), np.concatenate(errors)
        )
        self.setup.budget.check_room(self.recorder.numbers)

    def _prepare(self, trial: TrialStep, verdict: Verdict, has_failed: bool) -> None:
        """Choose the next step's length, and its mesh if a far coarser one will do."""
        span, mesh = trial.step.span, self.pair.system.mesh
        factor = min(self._factor(verdict.in_time), 1 if has_failed else _LONGEST)
        if factor < 1 or span.length > 0.7 * self.length:
            self.length = span.length * (1 if _SAFETY < factor < _WORTHWHILE else factor)
        self.ceiling *= _RECOVERY[sum(trial.iterations <= own for own in _EASY)]
        self.length = min(self.length, self.ceiling, self.growth.longest)
        if (earlier := self.pair.strengths) is not None:
            self.pair = replace(
                self.pair, strengths=strengths_for(self.pair.system, trial.course.stages[-2:], earlier)
            )
        if self.time in self.stops.breaks:
            self.pair = replace(self.pair, is_fresh=True, latest=None, strengths=None)
        fading = mesh.dimension * max(
            math.log2((span.end - self.start) / max(span.begin - self.start, span.length)), 1 / _STEPS_KEPT
        )
        if self.goal.tolerance > _HURRIED * self.meshed_for:
            self.wanted, self.steps_on_mesh, self.meshed_for = self.wanted + np.inf, 0, self.goal.tolerance
        self.meshed_for = min(self.meshed_for, self.goal.tolerance)
        self.wanted = np.minimum(self.wanted + fading, self.assessor.needed(self.pair, verdict, self.goal))
        self.steps_on_mesh += 1
        cells = np.sum(2.0 ** np.maximum(following.halvings_to(mesh, self.wanted), -self.hierarchy.depths))
        is_due = self.steps_on_mesh.bit_count() == 1 and self.time < self.end and len(mesh) > _FEW_CELLS
        if (is_due or not self.steps_on_mesh % _STEPS_KEPT) and cells < _WORTH_COARSENING * len(mesh):
            remeshing = Remeshing.towards(self.hierarchy, self.wanted)
            if len(remeshing.hierarchy.mesh) < (1 + _WORTH_COARSENING) / 2 * len(mesh):
                self._remesh(remeshing)
