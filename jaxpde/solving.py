"""`jp.solve`: one door to all methods. It picks one, and tries the others if that one fails."""

import math
import os
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

from jaxpde.classical import (
    CLASSICAL,
    ELEMENTS,
    PATCHES,
    SOLVERS,
    SPECTRAL,
    can_take_over,
    check_classically,
    obstacle,
    patches_misled,
    preferred,
    refusal,
)
from jaxpde.drivers.accuracy import DefaultTolerance
from jaxpde.drivers.budget import EXHAUSTED
from jaxpde.drivers.modes.statement import is_eigenproblem
from jaxpde.family import Family, solve_family
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.migration import described
from jaxpde.physics.problem import Problem
from jaxpde.sensitivity import with_adjoint
from jaxpde.solution import Solution
from jaxpde.solution.findings import MANY_SOLUTIONS, STALLED, Cause, Finding
from jaxpde.solution.verdict import with_findings
from jaxpde.spectral.scheme import suits_spectral
from jaxpde.training.checkpoints import Checkpoints, stored_settings
from jaxpde.training.interruptions import resumable
from jaxpde.training.machine import within_memory
from jaxpde.validation import check_choice, check_count, check_positive

AUTO, NETWORK = "auto", "network"
METHODS = (AUTO, *SOLVERS, NETWORK)
# In up to two coordinates, and beyond them, where each digit is far dearer.
_DEFAULT_TOLERANCES = 1e-6, 1e-3
_TIGHTEST = 1e-14
# A method that stalls above this error has failed, rather than fallen short.
_FAILED = 0.05
_SECONDS_FOR_ANOTHER_METHOD, _SECONDS_FOR_A_NETWORK = 5.0, 20.0
_WORTH_ANOTHER_METHOD = (
    Cause.SINGULARITY,
    Cause.SLOW_CONVERGENCE,
    Cause.DIVERGED,
    Cause.UNSETTLED,
    Cause.SHOCK,
)
_FINAL_FOR_MODES = None, Cause.TIME, Cause.CHAOS, Cause.UNEXPLAINED
_SECONDS_TO_REPORT = 0.5


@overload
def solve(problem: Problem, **options: Any) -> Solution: ...
@overload
def solve(problem: Sequence[Problem], **options: Any) -> list[Solution]: ...
def solve(  # type: ignore[misc]
    problem: Problem | Sequence[Problem],
    *,
    tolerance: float | None = None,
    method: str = AUTO,
    init: Any = None,
    max_seconds: float | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Solution | list[Solution]:
    """Solve a problem and find its unknowns. `solution.report` has the estimated error and the verdict.

    It has converged only if the problem has one answer and an estimate of the error meets the tolerance.
    A list of problems gives a list of solutions. One `Unknown` object in several of them is one unknown.
    A problem with a `Range` gives one solution for all its values, which takes the range as an argument.

    Args:
        tolerance: The L2 error wanted in each field, relative to its variation. By default it is 1e-6
            in up to two coordinates, and 1e-3 in more or for a family by the network. At a shock it is
            1e-2, or 1e-1 beyond a line.
        method: "elements", "patches", "spectral", "network" or "auto". That takes patches for a smooth
            problem in up to two coordinates, time included, if it evolves, is a flow or is one linear
            equation. A smooth problem in time that is periodic along every axis takes the spectral method.
            All others take elements.
        init: A solution to start from, or a list with one for each problem. A start from
            `jp.pinn.learn_init` is for the network.
        max_seconds: Time for the whole call, after which it returns the best solution so far.
        checkpoint_dir: A folder where the run is saved as it goes, and from which it resumes.

    >>> import jaxpde as jp
    >>> rod = jp.Problem(
    ...     jp.Box(x=(0, 1)),
    ...     fields="T",
    ...     residual=lambda at, c: at.T_xx + 8,
    ...     conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T)},
    ... )
    >>> solution = jp.solve(rod, tolerance=1e-10)
    >>> solution.report.converged, round(float(solution(x=0.5)["T"]), 9)
    (True, 1.0)
    """
    given = [problem] if isinstance(problem, Problem) else problem
    if not isinstance(given, Sequence) or not given or not all(isinstance(p, Problem) for p in given):
        raise ValueError(f"problem must be a jp.Problem or a list of them, not {problem!r}.")
    problems = [each.formulation for each in given]
    call = _Call(tolerance, method, max_seconds, seed, checkpoint_dir, progress)
    inits = list(init) if isinstance(init, Sequence) and not isinstance(init, str) else [init] * len(problems)
    if len(inits) != len(problems):
        raise ValueError(
            f"init lists {len(inits)} for {len(problems)} problems. Give one for each, or one for all."
        )
    groups = _sharing_unknowns(problems)
    if checkpoint_dir is not None and len(groups) > 1:
        raise ValueError(
            "These problems share no unknown, so each needs a call and a checkpoint_dir of its own."
        )
    for each, start in zip(problems, inits, strict=True):
        _check_init(each, start, method)
        if len(problems) == 1 and (stated := is_eigenproblem(each)) and not stated.size:
            raise ValueError(
                f"The Unknown {stated.name!r} is an eigenvalue, since zero always solves the problem. "
                "Call jp.modes(problem, count=...) for its lowest values and their modes."
            )
        if each.ranges:
            _check_family(each, start, method)
    inits = [
        i.nearest_member(p.known) if isinstance(i, Family) and not (p.ranges and method == NETWORK) else i
        for p, i in zip(problems, inits, strict=True)
    ]

    solutions: dict[int, Solution] = {}
    for group in groups:
        with within_memory():
            solved = call.solve([problems[n] for n in group], [inits[n] for n in group])
        solutions |= zip(group, map(with_adjoint, solved), strict=True)
    return solutions[0] if isinstance(problem, Problem) else [solutions[n] for n in range(len(problems))]


def default_tolerance(problem: Formulation) -> float:
    return _DEFAULT_TOLERANCES[len(problem.domain.coordinates) > 2]


def check_tolerance(tolerance: float) -> None:
    check_positive("tolerance", tolerance)
    if not _TIGHTEST <= tolerance < 1:
        raise ValueError(f"tolerance is a relative error, from {_TIGHTEST:g} to below 1, not {tolerance!r}.")


@dataclass
class _Call:
    tolerance: float | None
    method: str
    max_seconds: float | None
    seed: int
    checkpoint_dir: str | os.PathLike[str] | None
    progress: bool

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_count("seed", self.seed, minimum=0)
        if self.max_seconds is not None:
            check_positive("max_seconds", self.max_seconds)
        if self.tolerance is not None:
            check_tolerance(self.tolerance)
        self.deadline = time.monotonic() + (self.max_seconds or math.inf)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @cached_property
    def _stored(self) -> list[dict[str, Any]]:
        return [] if self.checkpoint_dir is None else stored_settings(self.checkpoint_dir)

    def wanted(self, *problems: Formulation) -> float:
        return (
            float(self.tolerance)
            if self.tolerance
            else DefaultTolerance(min(map(default_tolerance, problems)))
        )

    def solve(self, problems: list[Formulation], inits: list[Any]) -> list[Solution]:
        began, method = time.monotonic(), self._method_for(problems, inits)
        if method == NETWORK:
            return [self._by_network(problems[0], inits[0])]
        if problems[0].ranges:
            return [self._family(method, problems[0], inits[0])]
        solutions, cause = self._classically(method, problems, inits)
        if (self.method, method) == (AUTO, SPECTRAL) and cause not in _FINAL_FOR_MODES:
            method, solutions, cause = self._after_modes(problems, inits, solutions, cause)
        if (
            cause
            and cause not in EXHAUSTED
            and _worst(solutions) > _FAILED
            and (stated := is_eigenproblem(problems[0]))
        ):
            advice = Finding.of(Cause.EIGENVALUE, stated.name)
            return [replace(each, report=with_findings(each.report, advice)) for each in solutions]
        if self.method == AUTO and cause in _WORTH_ANOTHER_METHOD:
            method, solutions, cause = self._better_of_both(method, problems, inits, solutions, cause)
        if (
            self.method == AUTO
            and len(problems) == 1
            and self._deserves_a_network(problems[0], solutions[0], cause)
        ):
            solutions = [self._second_try(method, problems[0], solutions[0], cause)]
        return [
            replace(each, report=replace(each.report, seconds=time.monotonic() - began)) for each in solutions
        ]

    def _method_for(self, problems: list[Formulation], inits: list[Any]) -> str:
        """The first classical method that is allowed and can take the problems, or else the network."""
        why_not = None
        for method in self._candidates(problems):
            if not (why_not := _obstacle(method, problems, inits)):
                return method
        if len(problems) > 1:
            raise ValueError(
                f"The network cannot find unknowns that several problems share. {why_not or ''}".strip()
            )
        if self.method in SOLVERS:
            raise ValueError(f'{why_not} Pass method="auto" or "network".')
        return NETWORK

    def _candidates(self, problems: list[Formulation]) -> list[str]:
        """A run resumes by the method that began it."""
        if self.method != AUTO:
            return [name for name in SOLVERS if name == self.method]
        begun = [name for name in SOLVERS if any(name in settings for settings in self._stored)]
        if begun == [SPECTRAL]:
            return begun + preferred(problems)
        if begun:
            return sorted(preferred(problems), key=lambda name: name not in begun)
        if not self._stored and (why_not := refusal(problems)):
            raise ValueError(why_not)
        return [SPECTRAL] * suits_spectral(problems[0], self.wanted(*problems)) + preferred(problems)

    def _after_modes(
        self, problems: list[Formulation], inits: list[Any], solutions: list[Solution], cause: Cause | None
    ) -> tuple[str, list[Solution], Cause | None]:
        """A mesh follows what is too sharp or too stiff for modes, and tells better why a solve fails."""
        for other in [name for name in preferred(problems) if not obstacle(name, problems)][:1]:
            found, its_cause = self._classically(other, problems, inits)
            if _worst(found) <= _worst(solutions):
                return other, found, its_cause
        return SPECTRAL, solutions, cause

    def _better_of_both(
        self,
        method: str,
        problems: list[Formulation],
        inits: list[Any],
        solutions: list[Solution],
        cause: Cause | None,
    ) -> tuple[str, list[Solution], Cause | None]:
        """The other method goes on from where this one stopped, if that is near a solution."""
        (other,), is_near = CLASSICAL.keys() - {method}, _worst(solutions) < _FAILED
        if self.seconds_left > _SECONDS_FOR_ANOTHER_METHOD and can_take_over(other, problems, is_near):
            with suppress(
                ValueError
            ):  # such as a mesh that cannot be made, which must not lose the first result
                found, its_cause = self._classically(other, problems, solutions if is_near else inits, False)
                if its_cause in (None, Cause.UNSTABLE) or _worst(found) < _worst(solutions):
                    return other, found, its_cause
        return method, solutions, cause

    def _classically(
        self, method: str, problems: list[Formulation], inits: list[Any], keep: bool = True
    ) -> tuple[list[Solution], Cause | None]:
        flaws = [_flaw(method, problem) for problem in problems]
        checkpoints = self._checkpoints(method, problems) if keep else None
        deadline = self.deadline - min(_SECONDS_TO_REPORT, 0.1 * self.seconds_left)
        with resumable(self.checkpoint_dir):
            return SOLVERS[method].solve(
                problems,
                inits,
                self.wanted(*problems),
                deadline,
                self.seed,
                checkpoints,
                self.progress,
                flaws,
            )

    def _family(self, method: str, problem: Formulation, init: Solution | None) -> Family:
        is_open_to_doubt = (self.method, method) == (AUTO, PATCHES) and not self._stored
        if is_open_to_doubt and (flaw := patches_misled(problem, self.wanted(problem), self.deadline)):
            method = ELEMENTS
            if why_not := obstacle(method, [problem]):
                problem.refuse_ranges(f"{why_not} {flaw} Solve each member apart, by with_coefficients.")
        limits = self.wanted(problem), self.deadline, self.seed, self._checkpoints(method, [problem])
        with resumable(self.checkpoint_dir):
            return solve_family(
                CLASSICAL[method].members, problem, init, *limits, self.progress, _flaw(method, problem)
            )

    def _checkpoints(self, method: str, problems: list[Formulation]) -> Checkpoints | None:
        if self.checkpoint_dir is None:
            return None
        then = [own["domain"] for settings in self._stored for own in settings.get(method, ())]
        identities = [
            p.identity | {"domain": described([p.domain, *p.regions.values()], then)} for p in problems
        ]
        return Checkpoints(self.checkpoint_dir, {method: identities, "seed": int(self.seed)}, mark=method)

    def _by_network(self, problem: Formulation, init: Any) -> Solution:
        # Here, to spare the classical methods the import of Flax.
        from jaxpde.pinn.fitting import FitOptions, fit, recipe_for
        from jaxpde.pinn.ranges.fitting import fit_family
        from jaxpde.pinn.recipe import GAUSS_NEWTON

        seconds = self.max_seconds and max(self.seconds_left, 1e-3)
        wanted = self.tolerance or _DEFAULT_TOLERANCES[-1] if problem.ranges else self.wanted(problem)
        options = FitOptions(check_classically, self.checkpoint_dir, self.progress, 1, seconds, wanted)
        if problem.ranges:
            found = fit_family(problem, init, self.seed, options)
            return Family.of(problem, found.ansatz, found.report, history=found.history)
        recipe = recipe_for(init, None)
        if self.tolerance and recipe.optimizer == GAUSS_NEWTON:
            recipe = replace(recipe, tolerance=self.tolerance)
        return fit(problem, init, recipe, self.seed, None, options)

    def _deserves_a_network(self, problem: Formulation, solution: Solution, cause: Cause | None) -> bool:
        has_failed = cause in (*STALLED, Cause.MEMORY) and _worst([solution]) > _FAILED
        needs_readings = cause in MANY_SOLUTIONS and problem.observations is not None
        return needs_readings or (
            (has_failed or cause in (Cause.DIVERGED, Cause.UNSETTLED))
            and self.seconds_left > _SECONDS_FOR_A_NETWORK
        )

    def _second_try(
        self, method: str, problem: Formulation, failed: Solution, cause: Cause | None
    ) -> Solution:
        """The network's solution or, if it converges from there, the classical method's."""
        fitted = self._by_network(problem, None)
        if cause in MANY_SOLUTIONS or fitted.report.converged:
            return fitted
        (polished,), cause = self._classically(method, [problem], [fitted], keep=False)
        if cause is None:
            return _with_remark(polished, Cause.NETWORK_AS_START)
        if max(fitted.report.error.values(), default=math.inf) < _FAILED:
            return fitted
        return _with_remark(failed, Cause.NETWORK_FAILED_TOO)


def _worst(solutions: Sequence[Solution]) -> float:
    return max(error for solution in solutions for error in solution.report.error.values())


def _flaw(method: str, problem: Formulation) -> Finding | None:
    """With a warning for a jump, since the solution then looks right."""
    if (flaw := SOLVERS[method].flaw(problem)) and flaw.cause is Cause.MISSTATED:
        warnings.warn(str(flaw), stacklevel=5)
    return flaw


def _obstacle(method: str, problems: Sequence[Formulation], inits: Sequence[Any]) -> str | None:
    if not all(isinstance(init, Solution | None) for init in inits):
        return "A learned start is a network's."
    return obstacle(method, problems)


def _check_init(problem: Formulation, init: Any, method: str) -> None:
    if init is None or type(init).__name__ == "LearnedStart":  # by name, to spare patches the import of Flax
        return
    if not isinstance(init, Solution):
        raise ValueError(
            f"init must come from solve or learn_init, not be {init!r}. Open a saved one with jp.load."
        )
    then, now = init.ansatz.names, problem.names
    if (then.coordinates, then.fields) != (now.coordinates, now.fields):
        raise ValueError(
            f"init is for the fields {then.fields} over {then.coordinates}, but the problem has "
            f"{now.fields} over {now.coordinates}. The names and their order must match."
        )


def _check_family(problem: Formulation, init: Any, method: str) -> None:
    if problem.unknowns:
        problem.refuse_ranges(
            f"A family cannot also find the Unknown {next(iter(problem.unknowns))!r}. Give that a "
            "Range too, and fit the readings through family.function."
        )
    if problem.observations is not None:
        problem.refuse_ranges("Observations belong to one member. Solve problem.with_observations(None).")
    why_not = [_obstacle(name, [problem], [init]) for name in CLASSICAL if method in (AUTO, name)]
    if all(why_not) and method != NETWORK:
        named = "spectral method" if method == SPECTRAL else method
        cause = why_not[-1] if why_not else f"It cannot be solved by the {named}."
        problem.refuse_ranges(
            f"A family is solved by {' or '.join(CLASSICAL)}. {cause} " + 'Try method="network".'
        )
    # A member at an end may have a fault that the middle one hides, such as a jump between regions.
    for name, own in problem.ranges.items():
        problem.member({other: float(problem.known[other]) for other in problem.ranges} | {name: own.low})


def _sharing_unknowns(problems: Sequence[Formulation]) -> list[list[int]]:
    """The problems' numbers, in groups that are joined by their unknowns."""
    groups: list[tuple[list[int], set[int]]] = []
    for number, problem in enumerate(problems):
        own = set(map(id, problem.unknowns.values()))
        joined = [group for group in groups if group[1] & own]
        groups = [group for group in groups if not group[1] & own]
        groups.append(
            (sorted([number, *(n for group in joined for n in group[0])]), own.union(*(g[1] for g in joined)))
        )
    return [numbers for numbers, _ in groups]


def _with_remark(solution: Solution, cause: Cause) -> Solution:
    return replace(
        solution, report=with_findings(solution.report, *solution.report.findings, Finding.of(cause))
    )
