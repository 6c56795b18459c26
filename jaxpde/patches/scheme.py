"""Patches as a method that the drivers can run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from jaxpde import polynomials
from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Guess, Scheme
from jaxpde.drivers.solving import solve
from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.discretisation import Collocation
from jaxpde.patches.layout.patches import Cutter, Patch
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.layout.rebuilding import slab_times
from jaxpde.patches.march import Slabs
from jaxpde.patches.rounds import starts
from jaxpde.patches.rounds.refine import first_resolution
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.solution.ansatz import Ansatz


class PatchScheme(Scheme):
    name = "patches"

    @staticmethod
    @contextmanager
    def context() -> Iterator[None]:
        """The algebra is on small dense blocks, where a second thread or a GPU costs more than it gives."""
        cpu = jax.local_devices(backend="cpu")[0]
        with Scheme.context(), jax.default_device(cpu), threadpool_limits(1, "blas"):
            yield

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.survey, self.budget)

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.plan)

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace()

    def is_own(self, ansatz: Ansatz) -> bool:
        is_alike = isinstance(ansatz, Patchwork) and ansatz.sought.axes == self.plan.axes
        return is_alike and bool(np.isfinite(ansatz.mosaic.coefficients).all())  # type: ignore[attr-defined]

    def start(
        self, parameters: Parameters, goal: Goal, guess: Guess | None
    ) -> tuple[Collocation, Coefficients]:
        plan = self.plan
        mosaic = guess.ansatz.mosaic if guess and self.is_own(guess.ansatz) else None  # type: ignore[attr-defined]
        halvings, degree = first_resolution(plan, goal.tolerance)
        self.budget.check_room(
            np.prod(2.0**halvings) * (plan.fields * polynomials.count(plan.dimension, degree)) ** 2
        )
        cells = self.cutter.first_cells(halvings)
        spans = list(pairwise(self._first_times(mosaic))) if plan.time else [()]
        patches = [Patch(cell, span) for span in spans for cell in cells]
        if mosaic:
            patches, degree = self.cutter.like(patches, mosaic), max(degree, mosaic.degree)
        grid = Grid(plan, patches, degree)
        return Collocation(grid, self.cutter, self.workspace), starts.first_fields(grid, parameters, guess)

    def march(
        self, parameters: Parameters, goal: Goal, guess: Guess | None, stored: Mapping[str, Any] | None = None
    ) -> Slabs:
        march = Slabs.begin(self, self.cutter, self.workspace, parameters, goal, guess)
        return march.resumed(stored) if stored else march

    def blank(self, parameters: Parameters) -> Patchwork:
        return Patchwork.of(self.plan, self.plan.blank(), parameters.vector)

    def size_of(self, ansatz: Patchwork) -> tuple[int, int]:
        return len(ansatz.mosaic.low), ansatz.mosaic.degree

    def to_arrays(self, ansatz: Patchwork) -> dict[str, Any]:
        return {"mosaic": ansatz.mosaic.to_arrays()}

    def from_arrays(self, arrays: Mapping[str, Any], parameters: Parameters) -> Patchwork:
        return Patchwork.of(self.plan, Mosaic.from_arrays(arrays["mosaic"]), parameters.vector)

    def _first_times(self, guess: Mosaic | None) -> list[float]:
        """The ends of the first slabs: those of the guess, if it spans the same times."""
        low, high, breaks = self.plan.low[-1], self.plan.high[-1], self.cutter.breaks[-1]
        if guess and len(times := slab_times(guess)) > 2 and (times[0], times[-1]) == (low, high):
            return times
        return np.union1d([low, (low + high) / 2, high], breaks[(low < breaks) & (breaks < high)]).tolist()


solve_by_patches = partial(solve, PatchScheme)
