"""The easier members of a family, from which a start is learned or through which a curriculum leads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.physics.coefficients import Range
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.problem import Problem
from jaxpde.training.checkpoints import fingerprint

# Values for some coefficients, or a whole member with its own observations.
Task = Mapping[str, ArrayLike] | Problem

_TASKS_FOR_ONE_RANGE, _MORE_FOR_EACH_OTHER = 8, 4


def with_ranges(
    problem: Formulation, tasks: Iterable[Task] | Mapping[str, Range] | None
) -> Iterable[Task | Formulation]:
    """Tasks that are left out, or given as ranges, become members that are spread over the ranges."""
    if isinstance(tasks, Mapping) and any(isinstance(value, Range) for value in tasks.values()):
        problem, tasks = problem.with_coefficients(**tasks), None
    if tasks is not None or not problem.ranges:
        return tasks  # type: ignore[return-value]
    rng, unobserved = np.random.default_rng(0), problem.with_observations(None)
    steps = np.linspace(-1, 1, _TASKS_FOR_ONE_RANGE + _MORE_FOR_EACH_OTHER * (len(problem.ranges) - 1))
    columns: dict[str, np.ndarray] = {}
    for name, own in problem.ranges.items():
        # Each task starts from the one before, and a range of decades is usually hardest at its small end.
        in_order = steps[::-1] if own.log else steps
        columns[name] = own.from_unit(rng.permutation(steps) if columns else in_order)
    return [
        unobserved.member(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    ]


def listed_tasks(what: str, tasks: Iterable[Any]) -> tuple[Any, ...]:
    listed = tuple(tasks) if isinstance(tasks, Iterable) else ()
    if not listed or not all(isinstance(task, Mapping | Problem | Formulation) and task for task in listed):
        raise ValueError(
            f'{what} must list coefficient values, as in [{{"nu": 0.1}}, {{"nu": 0.05}}], or Problems, '
            f"not {tasks!r}."
        )
    return listed


def members_for(problem: Formulation, tasks: Sequence[Task | Formulation]) -> list[Formulation]:
    """The problem's observations belong to one member, so tasks given by their values do without them."""
    unobserved = problem.with_observations(None)
    whole = (task.formulation if isinstance(task, Problem) else task for task in tasks)
    members = [unobserved.with_coefficients(**t) if isinstance(t, Mapping) else t for t in whole]
    by_values = [(number, task) for number, task in enumerate(tasks, start=1) if isinstance(task, Mapping)]
    for number, task in by_values[1:]:
        first, names = by_values[0]
        if set(task) != set(names):
            raise ValueError(
                f"Task {first} sets {sorted(names)} but task {number} sets {sorted(task)}. Make them alike."
            )
    for number, member in enumerate(members, start=1):
        member.refuse_ranges(f"Give it a value in task {number}, or leave the tasks out.")
        if member.unknowns:
            raise ValueError(
                f"Task {number} leaves {next(iter(member.unknowns))!r} unknown. Give it a value."
            )
    if (members[0].fields, members[0].domain.coordinates) != (problem.fields, problem.domain.coordinates):
        raise ValueError(f"Task 1 is {members[0]!r}, which is not of the family of {problem!r}.")
    check_one_family("task", members)
    return members


def check_one_family(what: str, members: Sequence[Formulation]) -> None:
    """Members that are trained together may differ in the values of coefficients and observations alone."""

    def traits(member: Formulation) -> dict[str, object]:
        return {
            "domain": member.domain.describe(),
            "regions": [part.describe() for part in member.regions.values()],
            "fields": member.fields,
            "unknowns": {name: (u.positive, u.of) for name, u in member.unknowns.items()},
            "coefficients' shapes": member.scope.shapes,
            "equation or conditions": member.stated,
            "observed fields": member.terms[len(member.stated) :],
        }

    first = traits(members[0])
    for number, member in enumerate(members[1:], start=2):
        if differing := [name for name, trait in traits(member).items() if trait != first[name]]:
            raise ValueError(
                f"{what.capitalize()} {number} differs from {what} 1 in its {differing[0]}. "
                "Make them all from one problem, by with_coefficients and with_observations."
            )


def nearest_first(members: Sequence[Formulation], number: int) -> list[int]:
    """The members before this one, by how far their coefficients lie from its own. Of equals, the latest."""
    distances = np.zeros(number)
    for name in members[0].known:
        values = np.stack([np.ravel(member.known[name]) for member in members])
        spreads = np.ptp(values, axis=0)
        distances += np.mean(
            ((values[:number] - values[number]) / np.where(spreads, spreads, 1)) ** 2, axis=1
        )
    return sorted(range(number), key=lambda earlier: (distances[earlier], -earlier))


def identity(member: Formulation) -> str:
    """A digest of what tells one member of a family from another."""
    guesses = {name: np.asarray(unknown.guess) for name, unknown in member.unknowns.items()}
    return fingerprint([member.known | guesses, dict(member.observations or {}), member.noise])
