"""The solvers that `generate` calls, and the works on which their peers are judged."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import resample

import jaxpde as jp
from benchmarks.drivers import Entry
from benchmarks.works import Simulation

# A peer may be this much less accurate than we are.
_LENIENCY = 1.5


def simulate(work: Simulation) -> Entry:
    return Entry(lambda: _frames(work), lambda: {"error": work.error(_frames(work))}, len(work.starts))


def e1(cells: int = 128) -> Simulation:
    """One batch, with the force cos x."""
    extent, times = (-3.14, 3.14), 0.025 * np.arange(1, 201)
    starts = np.float64(jp.datasets.generate("e1", n=50, frames=1, points=cells).values[:, 0, :, 0])
    x, finer = (np.linspace(*extent, 2 * count + 1)[1::2] for count in (cells, 3 * cells))
    fine = Simulation(CubicSpline(x, starts, 1)(finer), times, 0.1, np.cos(finer) / 10, starts, extent=extent)
    return _judged(replace(fine, starts=starts, force=np.cos(x) / 10, truth=_frames(fine)[..., 1::3]))


def e4(points: int = 128) -> Simulation:
    """One trajectory, at a viscosity from the middle of the range."""
    starts = np.float64(jp.datasets.generate("e4", n=1, frames=1, points=points, solver_points=points).values)
    starts, diagonal = starts[:, 0, ..., 0], np.pi * np.indices((2 * points,) * 2).sum(axis=0) / points
    finer = resample(resample(starts, 2 * points, axis=1), 2 * points, axis=2)
    fine = Simulation(
        finer, 0.1 * np.arange(1, 201), 3e-4, (np.sin(diagonal) + np.cos(diagonal)) / 10, starts
    )
    return _judged(
        replace(fine, starts=starts, force=fine.force[::2, ::2], truth=_frames(fine)[..., ::2, ::2])
    )


def _judged(work: Simulation) -> Simulation:
    return replace(work, allowed=_LENIENCY * work.error(_frames(work)))


def _frames(work: Simulation) -> np.ndarray:
    if work.force.ndim == 2:
        return jp.solvers.vorticity(work.starts, work.times, viscosity=work.diffusivity, force=work.force)
    physics = {"extent": work.extent, "diffusivity": work.diffusivity, "force": lambda _: work.force}
    return jp.solvers.burgers(work.starts, work.times, **physics)
