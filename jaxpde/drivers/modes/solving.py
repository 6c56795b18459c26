"""The course of a search for modes: solve on a mesh and its poorer spaces, estimate, refine, and report."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxpde.drivers.accuracy import Goal, Norms
from jaxpde.drivers.discretisation import Estimate, Marks
from jaxpde.drivers.modes.comparison import Comparison, compared
from jaxpde.drivers.modes.eigenpairs import Pencil
from jaxpde.drivers.modes.spectrum import GUARDS, ModeSearch, Spectrum
from jaxpde.drivers.modes.statement import Eigenproblem
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import Refinement
from jaxpde.drivers.report import relative_residuals
from jaxpde.drivers.scheme import Outcome, Scheme
from jaxpde.solution import Report, Solution
from jaxpde.solution.findings import Cause, Finding, NotConverged, reason

# An imaginary part is the problem's own if it is so many times the error, and a guard's rank is safe then.
_SURELY = 3.0
# A guard whose shape the poorer space lacks by more than this share has no counterpart there.
_UNMATCHED = 0.1


class Shapes(Protocol):
    """What a space says of its modes' errors. It holds no matrix.

    `tails` has each eigenvalue's error over its last change, and `ratios` that change over the one before.
    """

    @property
    def tails(self) -> np.ndarray: ...
    @property
    def ratios(self) -> np.ndarray: ...
    @property
    def floor(self) -> float:
        """A relative error that no space shows."""

    def place(self, excesses: np.ndarray) -> dict[str, float]:
        """Where most of the error comes from, given each mode's over what it may be."""

    def marks(self, excesses: np.ndarray, tolerance: float) -> Marks: ...

    def outcome(self, number: int, parameters: Parameters) -> Outcome:
        """One mode, at its stated size, with the errors of its fields."""


class ModalDiscretisation(Protocol):
    @property
    def degree(self) -> int: ...

    def __len__(self) -> int: ...

    def pencils(self) -> Sequence[Pencil]:
        """That of its own space, after those of one or two poorer ones."""

    def shapes(self, pencil: Any, comparison: Comparison) -> Shapes: ...

    def finer(self, marks: Marks) -> "ModalDiscretisation | None": ...


class ModalScheme(Scheme):
    """A method that finds modes. Its survey is that of the problem with the eigenvalue at zero."""

    @abstractmethod
    def first(self, statement: Eigenproblem, count: int, near: float, goal: Goal) -> ModalDiscretisation:
        """Fine enough for so many modes, and for the waves of the eigenvalue `near`."""


class _Round(NamedTuple):
    """The chosen modes' `numbers` among the shapes, their eigenvalues, and the unknown's relative errors."""

    shapes: Shapes
    numbers: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    excesses: np.ndarray
    mesh: str
    proof: tuple[Finding, ...] = ()
    steps: int = 1


def find_modes(scheme: ModalScheme, search: ModeSearch) -> list[Solution]:
    statement, goal, rounds = search.statement, Goal(search.tolerance), None
    parameters, stop = Parameters.first(scheme.survey.problem), tuple[Finding, ...]()
    near = statement.scale if search.near is None else statement.raised(search.near)
    try:
        with scheme.budget.guarding():
            rounds = _Rounds(search, scheme.first(statement, search.count + 2 * GUARDS, near, goal))
            rounds.run(Refinement(scheme, rounds, np.zeros(0), parameters, goal))  # type: ignore[arg-type]
    except NotConverged as stopped:
        if stopped.cause is Cause.MEMORY and not (rounds and rounds.latest):
            remedy = "Ask for fewer or lower modes, or solve on a simpler part of the domain."
            raise scheme.budget.refusal(stopped, remedy) from None
        stop = stopped.findings
    if not (last := rounds and rounds.latest):
        unknown = parameters.with_vector(np.full(1, np.nan))
        errors = np.full(len(statement.problem.fields), np.inf)
        blank = Outcome(scheme.blank(unknown), unknown, errors, (Finding(Cause.NO_VALUES),))
        return [_solution(scheme, search, blank, np.inf, [], stop) for _ in range(search.count)]
    if not stop:
        _check_real(statement, last)
    solutions = []
    for rank, (number, value, error) in enumerate(zip(last.numbers, last.values, last.errors, strict=True)):
        own = float(statement.rooted(value.real)) if value.real >= 0 or statement.power == 1 else np.nan
        outcome = last.shapes.outcome(number, parameters.with_vector(np.array([own])))
        findings = [Finding.of(Cause.MODE, place={statement.name: own}, number=rank + 1)]
        if not stop:
            within = Finding.of(Cause.WITHIN_TOLERANCE, error=error, tolerance=goal.tolerance, mesh=last.mesh)
            findings += [within, *last.proof]
        elif error > goal.tolerance:
            findings.append(Finding.of(Cause.ABOVE_TOLERANCE, error=error, tolerance=goal.tolerance))
        solutions.append(_solution(scheme, search, outcome, error, findings, stop))
    return solutions


@dataclass
class _Rounds:
    """To `Refinement`, which judges when to stop, it is a discretisation."""

    search: ModeSearch
    discretisation: ModalDiscretisation
    latest: _Round | None = None

    @property
    def degree(self) -> int:
        return self.discretisation.degree

    def __len__(self) -> int:
        return len(self.discretisation)

    def run(self, judge: Refinement) -> None:
        while True:
            self._solve(judge.scheme.history.describe(len(self), self.degree))
            assert self.latest
            judge.result, nothing = self.latest, np.zeros(1)  # type: ignore[assignment]
            estimate = Estimate(
                absolute=nothing,
                references=nothing + 1,
                norms=Norms(nothing, nothing),
                place=self.latest.shapes.place(self.latest.excesses),
                drift=self.search.tolerance * float(self.latest.excesses.max()),
            )
            if (marks := judge.judge(estimate)) is None:
                return
            judge.refine(marks)

    def audit(self, result: _Round, estimates: Sequence[Estimate], stalled: bool) -> None:
        if self.search.tolerance < result.shapes.floor > estimates[-1].worst / _SURELY:
            raise NotConverged.of(Cause.SLOW_CONVERGENCE, place=estimates[-1].place)

    def mark(self, result: _Round, estimate: Estimate) -> Marks:
        return result.shapes.marks(result.excesses, self.search.tolerance)

    def refined(
        self, result: _Round, estimate: Estimate, marks: Marks
    ) -> "tuple[_Rounds, np.ndarray] | None":
        if (finer := self.discretisation.finer(marks)) is None:
            return None
        self.discretisation = finer
        return self, np.zeros(0)

    def _solve(self, mesh: str) -> None:
        search, spectra = self.search, list[Spectrum]()
        for pencil in self.discretisation.pencils():
            found = search.solve(pencil, spectra[0] if spectra else None)
            spectra = [found, *(own._replace(vectors=pencil.raised(own.vectors)) for own in spectra)]
        comparison = compared(pencil.inner, found, spectra[1:])
        shapes = self.discretisation.shapes(pencil, comparison)
        values = np.where(comparison.is_zero, 0, found.values)
        # A rigid mode's error counts beside the first eigenvalue that is not zero.
        sizes = np.maximum(np.abs(values), np.abs(values[~comparison.is_zero]).min())
        # A change may be small by chance, unless the matrices are symmetric.
        changes = comparison.changes[0]
        if not pencil.is_symmetric:
            changes = np.maximum(changes, comparison.changes[-1] * shapes.ratios)
        errors = np.maximum(shapes.tails * changes / sizes, comparison.missed) + shapes.floor
        errors = errors / search.statement.power

        excesses = self._excesses(found, comparison, errors)
        chosen = found.chosen
        self.latest = _Round(shapes, chosen, values[chosen], errors[chosen], excesses, mesh)
        if excesses.max() <= 1:
            self.latest = self.latest._replace(proof=(search.certified(pencil, found),))

    def _excesses(self, found: Spectrum, comparison: Comparison, errors: np.ndarray) -> np.ndarray:
        """Each error over what it may be. A guard's must not be able to bring it among the chosen."""
        search, ranks = self.search, self.search.ranks(found.values)
        leads = (ranks - ranks[found.chosen].max()) / search.statement.rooted(np.abs(found.values))
        allowed = np.where(comparison.missed < _UNMATCHED, leads / _SURELY, np.inf)
        allowed[found.chosen] = 0
        return errors / np.fmax(allowed, search.tolerance)


def _check_real(statement: Eigenproblem, last: _Round) -> None:
    for number, (value, error) in enumerate(zip(last.values, last.errors, strict=True), start=1):
        name = statement.name + "**2" * (statement.power == 2)
        if abs(value.imag) > _SURELY * statement.power * max(error, 1e-10) * abs(value):
            raise ValueError(
                f"Mode {number} has the complex eigenvalue {name} = {value:.5g}, as in flutter, and an "
                "Unknown is real. Ask for the modes before it, or check the equation's signs."
            )
        if statement.power == 2 and value.real < 0:
            raise ValueError(
                f"Mode {number} has {name} = {value.real:.5g}, which no real value gives, as when a body is "
                "unstable. Check the equation's signs, or make the square itself the Unknown."
            )


def _solution(
    scheme: Scheme,
    search: ModeSearch,
    outcome: Outcome,
    error: float,
    findings: Sequence[Finding],
    stop: Sequence[Finding],
) -> Solution:
    problem, history = search.statement.problem, scheme.history.columns()
    errors = dict(zip(problem.fields, outcome.errors.tolist(), strict=True))
    findings = (*findings, *stop, *outcome.findings)
    report = Report(
        not stop,
        reason(findings),
        relative_residuals(scheme.survey, outcome.ansatz, outcome.parameters),
        int(history["steps"].sum()),
        scheme.history.seconds,
        scheme.name,
        {search.statement.name: float(error), **errors},
        findings,
    )
    return Solution.of(problem, outcome.ansatz, report, history=history)
