"""Solving many problems in fresh processes. JAX does not survive a fork, and a small solve holds the GIL."""

import pickle
from collections.abc import Generator, Mapping
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from jaxpde.data.clouds import Cloud
from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.pointset import TIME, Columns
from jaxpde.physics.fields import parted
from jaxpde.physics.problem import Problem
from jaxpde.solution.grids import GriddedFields
from jaxpde.solving import solve

# A run's values, or why it has none.
Run = np.ndarray | str

_ENVIRONMENT = {"JAX_PLATFORMS": "cpu"} | dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


@dataclass(frozen=True)
class Request:
    """`axes` has the times, and then each coordinate in space, unless `nodes` take the place of those."""

    axes: Columns
    tolerance: float
    dtype: type
    nodes: Cloud | None

    def run(self, problem: Problem) -> Run:
        solution = solve(problem, tolerance=self.tolerance, method="patches", progress=False)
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
    problems: Mapping[int, Problem], request: Request, workers: int
) -> Generator[tuple[int, Run], None, None]:
    """Each problem's number and run, as they finish. One that cannot travel is solved in this process."""
    waiting = dict(problems)
    if workers > 1:
        import loky  # whose processes do not import the user's script, so that it needs no main guard

        pool = loky.ProcessPoolExecutor(workers, env=_ENVIRONMENT)
        try:
            parcels = {number: _packed(problem) for number, problem in problems.items()}
            futures = {pool.submit(_run, request, *own): number for number, own in parcels.items() if own}
            for future in as_completed(futures):
                number = futures.pop(future)
                if (found := future.result()) is not None:
                    del waiting[number]
                    yield number, found
        finally:
            pool.shutdown(kill_workers=True)
    for number, problem in waiting.items():
        yield number, request.run(problem)


def _packed(problem: Problem) -> tuple[bytes, bytes, dict[str, Any]] | None:
    """Its shapes, the rest of what the user stated, and its identity. Traced programs cannot be pickled."""
    import cloudpickle

    shapes = problem.domain.describe(), {name: shape.describe() for name, shape in problem.regions.items()}
    stated = {name: getattr(problem, name) for name in ("fields", "residual", "coefficients", "conditions")}
    try:
        return pickle.dumps(shapes), cloudpickle.dumps(stated), problem.formulation.identity
    except (pickle.PicklingError, TypeError):  # a function holds something such as an open file
        return None


def _run(request: Request, shapes: bytes, stated: bytes, identity: dict[str, Any]) -> Run | None:
    """None if the functions have changed since the problem was made, as a loop's lambdas do."""
    domain, regions = _shapes(shapes)
    try:
        problem = Problem(domain, regions=regions, **pickle.loads(stated))
    except (ValueError, ImportError):
        return None
    return request.run(problem) if problem.formulation.identity == identity else None


@lru_cache(maxsize=2)
def _shapes(described: bytes) -> tuple[Any, dict[str, Any]]:
    """A domain keeps what has been worked out about its geometry, so one object serves all runs."""
    domain, regions = pickle.loads(described)
    return from_description(domain), {name: from_description(shape) for name, shape in regions.items()}
