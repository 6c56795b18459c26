"""E1 in py-pde, which compiles with numba."""

import time
from collections.abc import Callable

import numpy as np
import pde

from benchmarks.drivers import Entry
from benchmarks.works import Simulation


def simulate(work: Simulation, reuse: bool) -> Entry:
    """`solve`, as in its tutorial, compiles for each trajectory. With `reuse`, one stepper serves all."""
    grid, began = pde.CartesianGrid([work.extent], len(work.force)), time.perf_counter()
    constants = {"D": work.diffusivity, "f": pde.ScalarField(grid, work.force)}
    equation = pde.PDE({"u": "f + D * laplace(u) - u * d_dx(u)"}, bc={"value": 0}, consts=constants)
    starts = [pde.ScalarField(grid, start) for start in work.starts]
    stepper = pde.solvers.EulerSolver(equation, adaptive=False).make_stepper
    interval, chosen = work.times[0], {}

    def by_stepper(steps: int) -> Callable[[], np.ndarray]:
        nonlocal began
        began, chosen["dt"] = time.perf_counter(), interval / steps
        advance = stepper(starts[0], interval / steps)

        def frames(state: pde.ScalarField) -> list[np.ndarray]:
            return [(advance(state, 0.0, interval), state.data.copy())[1] for _ in work.times]

        return lambda: np.array([frames(start.copy()) for start in starts])

    def by_solve() -> np.ndarray:
        storage = pde.MemoryStorage()
        equation.solve(starts[0], work.times[-1], chosen["dt"], storage.tracker(interval), adaptive=False)
        return np.array([storage.data[1:]])

    call = work.coarsest(by_stepper)
    if not reuse:
        return Entry(by_solve, lambda: {"error": work.error(by_solve())})
    return Entry(call, lambda: {"error": work.error(call())}, len(starts), time.perf_counter() - began)
