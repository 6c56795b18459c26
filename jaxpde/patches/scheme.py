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
from jaxpde.drivers.scheme import Guess, MarchingScheme, RefiningScheme
from jaxpde.drivers.solving import solve
from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.discretisation import Collocation
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Cutter, Patch
from jaxpde.patches.layout.rebuilding import slab_times
from jaxpde.patches.march import Slabs
from jaxpde.patches.rounds import starts
from jaxpde.patches.rounds.refine import first_resolution
from jaxpde.patches.rows.mesh import Coefficients, PatchMesh
from jaxpde.solution.ansatz import Ansatz


class PatchScheme(RefiningScheme, MarchingScheme):
    name = "patches"

    @staticmethod
    @contextmanager
    def context() -> Iterator[None]:
        """The algebra is on small dense blocks, where a second thread or a GPU costs more than it gives."""
        cpu = jax.local_devices(backend="cpu")[0]
        with MarchingScheme.context(), jax.default_device(cpu), threadpool_limits(1, "blas"):
            yield

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.survey, self.budget)

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.layout)

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace()

    def is_own(self, ansatz: Ansatz) -> bool:
        return self._piecewise_of(ansatz) is not None

    def start(
        self, parameters: Parameters, goal: Goal, guess: Guess | None
    ) -> tuple[Collocation, Coefficients]:
        layout = self.layout
        piecewise = self._piecewise_of(guess.ansatz if guess else None)
        halvings, degree = first_resolution(layout, goal.tolerance)
        self.budget.check_room(
            np.prod(2.0**halvings) * (layout.fields * polynomials.count(layout.dimension, degree)) ** 2
        )
        cells = self.cutter.first_cells(halvings)
        spans = list(pairwise(self._first_times(piecewise))) if layout.time else [()]
        patches = [Patch(cell, span) for span in spans for cell in cells]
        if piecewise:
            patches, degree = self.cutter.like(patches, piecewise), max(degree, piecewise.degree)
        mesh = PatchMesh(layout, patches, degree)
        return Collocation(mesh, self.cutter, self.workspace), starts.first_fields(mesh, parameters, guess)

    def march(self, parameters: Parameters, goal: Goal, guess: Guess | None) -> Slabs:
        return Slabs(self, self.cutter, self.workspace, parameters, goal, guess)

    def blank(self, parameters: Parameters) -> Patchwork:
        return Patchwork.of(self.layout, self.layout.blank(), parameters.vector)

    def size_of(self, ansatz: Patchwork) -> tuple[int, int]:
        return len(ansatz.piecewise.low), ansatz.piecewise.degree

    def to_arrays(self, ansatz: Patchwork) -> dict[str, Any]:
        return {"mosaic": ansatz.piecewise.to_arrays()}

    def from_arrays(self, arrays: Mapping[str, Any], parameters: Parameters) -> Patchwork:
        return Patchwork.of(self.layout, Piecewise.from_arrays(arrays["mosaic"]), parameters.vector)

    def _piecewise_of(self, ansatz: Ansatz | None) -> Piecewise | None:
        if isinstance(ansatz, Patchwork) and ansatz.sought.axes == self.layout.axes:
            return ansatz.piecewise if np.isfinite(ansatz.piecewise.coefficients).all() else None
        return None

    def _first_times(self, guess: Piecewise | None) -> list[float]:
        """The ends of the first slabs: those of the guess, if it spans the same times."""
        low, high, breaks = self.layout.low[-1], self.layout.high[-1], self.cutter.breaks[-1]
        if guess and len(times := slab_times(guess)) > 2 and (times[0], times[-1]) == (low, high):
            return times
        return np.union1d([low, (low + high) / 2, high], breaks[(low < breaks) & (breaks < high)]).tolist()


solve_by_patches = partial(solve, PatchScheme)
