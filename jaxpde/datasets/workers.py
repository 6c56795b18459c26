"""Solving many problems: in batches that share their compiled code, here or on an executor."""

import math
import pickle
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jaxpde.data.clouds import Cloud
from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.domain import is_box
from jaxpde.geometry.pointset import TIME, Columns
from jaxpde.physics.fields import parted
from jaxpde.physics.problem import Problem
from jaxpde.solution.grids import GriddedFields
from jaxpde.solving import solve
from jaxpde.spectral.batches import batch_size, frames_of
from jaxpde.spectral.scheme import unfit_statement
from jaxpde.training.machine import on_cpu

# A run's values, or why it has none.
Run = np.ndarray | str

_ENVIRONMENT = {"JAX_PLATFORMS": "cpu"} | dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


class Job(NamedTuple):
    """The `numbers` of some members of one family. With a `size`, they take the spectral method together."""

    numbers: list[int]
    size: int = 0


@dataclass(frozen=True)
class Request:
    """`axes` has the times, and then each coordinate in space, unless `nodes` take the place of those."""

    axes: Columns
    tolerance: float
    dtype: type
    nodes: Cloud | None

    def run_all(self, problems: Sequence[Problem], size: int) -> list[Run]:
        """A member that its batch leaves without frames is solved alone."""
        found: list[Any] = [None] * len(problems)
        if size:
            members, (times, places, *_) = [own.formulation for own in problems], self.axes.values()
            found = frames_of(members, size, times, len(places), self.tolerance, self.dtype)
        return [
            self.run(own) if frames is None else frames for own, frames in zip(problems, found, strict=True)
        ]

    def run(self, problem: Problem) -> Run:
        solution = solve(problem, tolerance=self.tolerance, progress=False)
        if not solution.report.converged:
            return solution.report.reason
        if self.nodes:
            fields = parted(solution(**{TIME: self.axes[TIME][:, None]}, **self.nodes.columns))
            return np.stack(list(fields.values()), axis=-1).astype(self.dtype)
        grid = GriddedFields.of(problem.domain, solution, None, self.axes)
        order = [list(grid.axes).index(name) for name in self.axes]
        channels = [own.transpose(order) for own in parted(grid.fields).values()]
        return np.stack(channels, axis=-1).astype(self.dtype)


def solve_all(
    problems: Mapping[int, Problem], request: Request, workers: int, executor: Executor | None
) -> Generator[tuple[int, Run], None, None]:
    """Each problem's number and run, as they finish. One that cannot travel is solved in this process."""
    waiting = dict(enumerate(_jobs(problems)))
    # Our own workers have no GPU, and this process's serves a batch better than they would.
    sent = {key: own for key, own in waiting.items() if executor or on_cpu() or not own.size}
    with ExitStack() as stack:
        if executor is None and (workers := min(workers, len(sent))) > 1:
            # JAX does not survive a fork, and a small solve holds the GIL. Loky's fresh processes do not
            # import the user's script, so that it needs no main guard.
            import loky

            executor = pool = loky.ProcessPoolExecutor(workers, env=_ENVIRONMENT)
            stack.callback(pool.shutdown, kill_workers=True)
        futures: dict[Any, int] = {}
        stack.callback(lambda: [future.cancel() for future in futures])
        for key, batch in sent.items():
            if executor and (parcel := _packed([problems[number] for number in batch.numbers])):
                futures[executor.submit(_run, request, batch.size, *parcel)] = key
        for future in as_completed(futures):
            key = futures.pop(future)
            if (found := future.result()) is not None:
                yield from zip(waiting.pop(key).numbers, found, strict=True)
    for numbers, size in waiting.values():
        yield from zip(numbers, request.run_all([problems[number] for number in numbers], size), strict=True)


def _jobs(problems: Mapping[int, Problem]) -> Iterator[Job]:
    families: dict[Any, list[int]] = {}
    for number, problem in problems.items():
        own = problem.formulation
        key = (
            own.stated,
            *own.scope.lookups.items(),
            *own.scope.shapes.items(),
            *own.regions,
            is_box(own.domain),
        )
        families.setdefault(key, []).append(number)
    for numbers in families.values():
        if unfit_statement(first := problems[numbers[0]].formulation):
            yield from (Job([number]) for number in numbers)
        else:
            size = math.ceil(len(numbers) / math.ceil(len(numbers) / batch_size(first)))
            yield from (Job(numbers[start : start + size], size) for start in range(0, len(numbers), size))


def _packed(problems: Sequence[Problem]) -> tuple[bytes, bytes, list[dict[str, Any]]] | None:
    """Their shapes, the rest of what the user stated, and their identities. Programs cannot be pickled."""
    import cloudpickle

    first = problems[0]
    shapes = first.domain.describe(), {name: shape.describe() for name, shape in first.regions.items()}
    stated = {name: getattr(first, name) for name in ("fields", "residual", "conditions")}
    try:
        functions = cloudpickle.dumps((stated, [dict(own.coefficients) for own in problems]))
    except (pickle.PicklingError, TypeError):  # a function holds something such as an open file
        return None
    return pickle.dumps(shapes), functions, [own.formulation.identity for own in problems]


def _run(
    request: Request, size: int, shapes: bytes, functions: bytes, identities: list[dict[str, Any]]
) -> list[Run] | None:
    """None if the functions have changed since the problems were made, as a loop's lambdas do."""
    domain, regions = _shapes(shapes)
    try:
        stated, coefficients = pickle.loads(functions)
        first = Problem(domain, regions=regions, coefficients=coefficients[0], **stated)
        problems = [first, *(first.with_coefficients(**own) for own in coefficients[1:])]
    except (ValueError, ImportError):
        return None
    is_same = [own.formulation.identity for own in problems] == identities
    return request.run_all(problems, size) if is_same else None


@lru_cache(maxsize=2)
def _shapes(described: bytes) -> tuple[Any, dict[str, Any]]:
    """A domain keeps what has been worked out about its geometry, so one object serves all runs."""
    domain, regions = pickle.loads(described)
    return from_description(domain), {name: from_description(shape) for name, shape in regions.items()}
