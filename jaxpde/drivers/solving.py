"""The course of one solve: which driver its problems need, what it has found so far, and how it resumes."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from jaxpde.drivers.accuracy import Goal, Norms, Sizes, references
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.continuation import reach
from jaxpde.drivers.fitting.experiment import Experiment, RefinedExperiment
from jaxpde.drivers.fitting.marching import MarchedExperiment
from jaxpde.drivers.fitting.readings import Sensors
from jaxpde.drivers.fitting.search import Search
from jaxpde.drivers.history import History
from jaxpde.drivers.marching.evolution import Evolution
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import Refinement
from jaxpde.drivers.report import sampled, solution_of
from jaxpde.drivers.scheme import Guess, MarchingScheme, Outcome, RefiningScheme, Scheme
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey, survey_of
from jaxpde.solution import Solution
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, Finding, NotConverged
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.interruptions import postponed

SECONDS_BETWEEN_SAVES = 30.0
_ROUGH_MARCH = 3e-3  # the tolerance of the march that gives a search in time its first mesh and fields


def solve(
    method: type[Scheme],
    problems: Sequence[Formulation],
    inits: Sequence[Solution | None],
    tolerance: float,
    deadline: float,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
    progress: bool = False,
    flaws: Sequence[Finding | None] = (),
) -> tuple[list[Solution], Cause | None]:
    """The solutions, and why they are not converged, if they are not.

    Several problems are ones that share unknowns. `deadline` is a time on the monotonic clock. `flaws` say
    what is wrong with a problem as stated, so that no solution of it counts as converged.
    """
    budget, history = Budget(deadline), History(method.name, progress)
    misstated = [flaw for flaw in flaws if flaw][:1]
    with method.context():
        guesses = [None if init is None else Guess(init.ansatz, init.domain) for init in inits]
        parameters = list(map(_first_parameters, problems, guesses))
        surveys = [
            Survey(own.problem, own.constants, seed) if own.vector.size else survey_of(own.problem, seed)
            for own in parameters
        ]
        schemes = [method.for_problem(own.problem)(own, budget, history) for own in surveys]
        job = _Job(schemes, parameters, guesses, tolerance)

        def judged(stop: Sequence[Finding]) -> list[Solution]:
            pairs = zip(schemes, job.so_far(), strict=True)
            wanted = job.evolution.tolerance if job.evolution else tolerance
            return [solution_of(scheme, outcome, misstated or stop, wanted) for scheme, outcome in pairs]

        def save(stop: Sequence[Finding]) -> None:
            if checkpoints and history.rounds:
                with postponed(enabled=True):
                    solutions = judged(stop)
                    checkpoints.save_result(solutions if len(solutions) > 1 else solutions[0])
                    checkpoints.save_arrays(method.name, job.to_arrays())

        if checkpoints and (arrays := checkpoints.restore_arrays(method.name)):
            job.restore(arrays)
        stop: Sequence[Finding] = [Finding(Cause.INTERRUPTED)]
        try:
            saved = time.monotonic()
            with budget.guarding():
                for _ in job.run():
                    if time.monotonic() > saved + SECONDS_BETWEEN_SAVES:
                        save(stop)
                        saved = time.monotonic()
            stop = []
        except NotConverged as stopped:
            if stopped.cause is Cause.MEMORY and not (history.rounds or job.outcomes):
                raise budget.refusal(stopped, "Solve on a simpler part of the domain.") from None
            stop = stopped.findings
        finally:
            save(stop)
        solutions = judged(stop)
    if stop := misstated or stop:
        return solutions, stop[0].cause
    return solutions, None if all(each.report.converged for each in solutions) else Cause.UNEXPLAINED


def migrated_errors(errors: Sizes, survey: Survey, ansatz: Ansatz) -> Sizes:
    """Those of an earlier release's checkpoint, which measured them with the field's level included."""
    values = sampled(survey, ansatz)
    norms = Norms(values.mean(axis=0), values.std(axis=0))
    return errors * np.maximum(norms.rms / references(norms, errors * norms.rms, survey.couplings), 1)


@dataclass
class _Job:
    schemes: list[Scheme]
    parameters: list[Parameters]
    guesses: list[Guess | None]
    tolerance: float
    outcomes: list[Outcome] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.searches, self.evolution = any(own.unknowns.size for own in self.parameters), None
        if not self.searches and _marches(scheme := self.schemes[0]):
            self.evolution = Evolution(scheme, self.parameters[0], self.tolerance, self.guesses[0])

    def run(self) -> Iterator[None]:
        """Yields wherever it can resume. It ends within the tolerance, or raises `NotConverged`."""
        for survey in (scheme.survey for scheme in self.schemes):
            for name in (survey.problem.fields[number] for number in survey.free_levels):
                if name in (survey.problem.observations or ()):
                    raise NotConverged.of(Cause.LEVEL_FROM_READINGS, name)
        if self.evolution:
            yield from self.evolution.run()
        else:
            rounds = (
                Search(list(self._experiments()), self.tolerance).run() if self.searches else self._steady()
            )
            for self.outcomes in rounds:
                yield

    def so_far(self) -> list[Outcome]:
        if self.evolution and (outcome := self.evolution.so_far()):
            return [outcome]
        pairs = zip(self.schemes, self.parameters, strict=True)
        return self.outcomes or [_unjudged(scheme.blank(own), own, Cause.NO_VALUES) for scheme, own in pairs]

    def to_arrays(self) -> dict[str, Any]:
        outcomes = [self.evolution.best] if self.evolution and self.evolution.best else self.outcomes
        found = {
            str(number): scheme.to_arrays(own.ansatz)
            | {"estimates": own.errors, "unknowns": own.parameters.vector}
            for number, (scheme, own) in enumerate(zip(self.schemes, outcomes, strict=False))
        }
        march = self.evolution.latest.to_arrays() if self.evolution and self.evolution.latest else {}
        return {"outcomes": found, "march": march}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        for number in range(len(arrays.get("outcomes", ()))):
            stored, scheme = arrays["outcomes"][str(number)], self.schemes[number]
            parameters = self.parameters[number] = self.parameters[number].with_vector(stored["unknowns"])
            ansatz = scheme.from_arrays(stored, parameters)
            is_old = "errors" in stored
            errors = (
                migrated_errors(stored["errors"], scheme.survey, ansatz) if is_old else stored["estimates"]
            )
            self.outcomes.append(Outcome(ansatz, parameters, errors))
            self.guesses[number] = Guess(ansatz, parameters.problem.domain)
        if (evolution := self.evolution) and "march" in arrays:
            evolution.best, evolution.latest = next(iter(self.outcomes), None), evolution.first_march()
            evolution.latest.restore(arrays["march"])

    def _refinement(self, scheme: Scheme, parameters: Parameters, guess: Guess | None) -> Refinement:
        assert isinstance(scheme, RefiningScheme)
        goal = Goal(self.tolerance)
        return Refinement(scheme, *scheme.start(parameters, goal, guess), parameters, goal)

    def _steady(self) -> Iterator[list[Outcome]]:
        (scheme,), (parameters,), (guess,) = self.schemes, self.parameters, self.guesses
        refinement = self._refinement(scheme, parameters, guess)
        try:
            reach(refinement, warm=guess is not None)
        except NotConverged as stop:
            if stop.cause is Cause.TIME and not self.outcomes:
                ansatz = refinement.discretisation.ansatz(refinement.weights, parameters)
                yield [_unjudged(ansatz, parameters, Cause.FIRST_GUESS)]
            raise
        yield from ([outcome] for outcome in refinement.run())

    def _experiments(self) -> Iterator[Experiment]:
        each = zip(self.schemes, self.parameters, self.guesses, _places(self.parameters), strict=True)
        for scheme, parameters, guess, places in each:
            has_mesh = guess and isinstance(scheme, RefiningScheme) and scheme.is_own(guess.ansatz)
            if _marches(scheme) and not has_mesh:
                rough = Evolution(scheme, parameters, max(self.tolerance, _ROUGH_MARCH), guess)
                list(rough.run())
                if not isinstance(scheme, RefiningScheme):
                    yield MarchedExperiment.of(places, rough, self.tolerance)
                    continue
                assert rough.best
                guess = Guess(rough.best.ansatz, parameters.problem.domain)
            refinement = self._refinement(scheme, parameters, guess)
            if sensors := Sensors.of(parameters.problem):
                reach(refinement, warm=guess is not None)
            yield RefinedExperiment(sensors, places, refinement)


def _marches(scheme: Scheme) -> TypeGuard[MarchingScheme]:
    return isinstance(scheme, MarchingScheme) and scheme.survey.evolves


def _unjudged(ansatz: Ansatz, parameters: Parameters, cause: Cause) -> Outcome:
    return Outcome(ansatz, parameters, np.full(len(parameters.problem.fields), np.inf), (Finding(cause),))


def _first_parameters(problem: Formulation, guess: Guess | None) -> Parameters:
    """With the unknowns that the guess has found."""
    first = Parameters.first(problem)
    unknowns, vector = first.unknowns, first.vector.copy()
    for form in set(unknowns.forms) & set(guess.ansatz.unknowns if guess else ()):
        assert guess
        if form.of:
            points = problem.domain.sample(2048, method="uniform")
            table, (found,) = unknowns.table(form.name, points), guess.values([form.name], points)
            modes = np.linalg.lstsq(table.T, found, rcond=1e-8)[0]
            # A polynomial rings round a rough field, and no step leads back from below zero.
            if not form.positive or (modes @ table).min() > found.min() / 2:
                vector[unknowns.places[form.name]] = modes
        else:
            value = float(guess.ansatz.constants()[form.name])
            vector[unknowns.places[form.name]] = np.log(value) if form.positive else value
    return first.with_vector(vector)


def _places(parameters: Sequence[Parameters]) -> Iterator[np.ndarray]:
    """One `Unknown` object has one place, whichever problems and names it stands under."""
    known: dict[int, np.ndarray] = {}
    for each in parameters:
        sought, places = each.problem.unknowns, [np.zeros(0, int)]
        for name, own in each.unknowns.places.items():
            taken = sum(map(len, known.values()))
            places.append(known.setdefault(id(sought[name]), np.arange(taken, taken + own.stop - own.start)))
        yield np.concatenate(places)
