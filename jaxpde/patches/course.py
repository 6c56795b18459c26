"""The course of one solve: which strategy its problems need, what it has found so far, and how it resumes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxpde.patches.algebra.budget import Budget
from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.patches import Cutter
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rounds.adapt import Context, Refinement
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.rounds.newton import Goal
from jaxpde.patches.rows.grid import Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.strategies.evolution import Evolution
from jaxpde.patches.strategies.experiment import Experiment
from jaxpde.patches.strategies.outcome import Outcome
from jaxpde.patches.strategies.readings import Sensors
from jaxpde.patches.strategies.search import Search
from jaxpde.patches.strategies.starts import Guess
from jaxpde.patches.strategies.steady import Position, reach, solve_steady

_ROUGH_MARCH = 3e-3


@dataclass
class Course:
    """Several members are problems that share unknowns."""

    members: list[Member]
    guesses: list[Guess | None]
    tolerance: float
    budget: Budget
    seed: int
    note: Callable[[Grid, int, float], None]
    outcomes: list[Outcome] = field(default_factory=list)

    def __post_init__(self) -> None:
        surveys = [Survey(member.plan, member.constants, self.seed) for member in self.members]
        self.contexts = [
            Context(survey, Cutter(survey), Workspace(self.budget), self.note) for survey in surveys
        ]
        self.searches = any(member.unknowns.size for member in self.members)
        marches = not self.searches and self.members[0].plan.evolves
        self.evolution = (
            Evolution(self.contexts[0], self.members[0], self.tolerance, self.guesses[0]) if marches else None
        )

    def run(self) -> Iterator[None]:
        """Yields wherever it can resume. It ends within the tolerance, or raises an `Ending`."""
        for context in self.contexts:
            _check_levels(context.survey)
        if self.evolution:
            yield from self.evolution.run()
        elif self.searches:
            for self.outcomes in Search(list(self._experiments()), self.tolerance).run():  # noqa: B020
                yield
        else:
            for outcome in solve_steady(
                self.contexts[0], self.members[0], Goal(self.tolerance), self.guesses[0]
            ):
                self.outcomes = [outcome]
                yield

    def so_far(self) -> list[Outcome]:
        """Before the first round the fields are NaN."""
        if self.evolution and (outcome := self.evolution.so_far()):
            return [outcome]
        return self.outcomes or [Outcome.blank(member) for member in self.members]

    def to_arrays(self) -> dict[str, Any]:
        outcomes = [self.evolution.best] if self.evolution and self.evolution.best else self.outcomes
        found = {
            str(number): {
                "mosaic": each.mosaic.to_arrays(),
                "errors": each.errors,
                "unknowns": each.member.vector,
            }
            for number, each in enumerate(outcomes)
        }
        return {"outcomes": found, "march": self.evolution.to_arrays() if self.evolution else {}}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        for number in range(len(arrays.get("outcomes", ()))):
            stored = arrays["outcomes"][str(number)]
            mosaic, member = (
                Mosaic.from_arrays(stored["mosaic"]),
                self.members[number].with_vector(stored["unknowns"]),
            )
            self.outcomes.append(Outcome(mosaic, member, stored["errors"]))
            self.members[number], self.guesses[number] = member, Guess.of(mosaic, member.plan.fields)
        if self.evolution and "march" in arrays:
            self.evolution.best = next(iter(self.outcomes), None)
            self.evolution.restore(arrays["march"])

    def _experiments(self) -> Iterator[Experiment]:
        goal = Goal(self.tolerance)
        for context, member, guess, places in zip(
            self.contexts, self.members, self.guesses, _places(self.members), strict=True
        ):
            if member.plan.evolves and not (guess and guess.mosaic):
                rough = Evolution(context, member, max(self.tolerance, _ROUGH_MARCH), guess)
                for _ in rough.run():
                    pass
                assert rough.best
                guess = Guess.of(rough.best.mosaic, member.plan.fields)
            position, sensors = Position.first(context, member, goal, guess), Sensors.of(member.plan)
            fit = reach(context, position, member, goal, guess is not None) if sensors else None
            position.coefficients = fit.coefficients if fit else position.coefficients
            yield Experiment(Refinement(context, goal), position, member, sensors, places, fit)


def _places(members: Sequence[Member]) -> Iterator[np.ndarray]:
    """One `Unknown` object has one place, whichever problems and names it stands under."""
    known: dict[int, np.ndarray] = {}
    for member in members:
        sought, places = member.plan.problem.unknowns, [np.zeros(0, int)]
        for name, own in member.unknowns.places.items():
            taken = sum(map(len, known.values()))
            places.append(known.setdefault(id(sought[name]), np.arange(taken, taken + own.stop - own.start)))
        yield np.concatenate(places)


def _check_levels(survey: Survey) -> None:
    observed = survey.plan.problem.observations or ()
    for name in (survey.plan.names.fields[number] for number in survey.free_levels):
        if name in observed:
            raise Ending(
                Cause.MANY_SOLUTIONS,
                f"Only the readings fix the level of {name!r}. Add a condition that does.",
            )
