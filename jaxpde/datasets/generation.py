"""`generate`: a data set in batches, each of which a cache can keep."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.datasets import flows, intervals, unclosed
from jaxpde.datasets.distribution import Distribution, Physics
from jaxpde.training.drafts import replacing
from jaxpde.training.interruptions import resumable
from jaxpde.training.machine import check_fits
from jaxpde.validation import as_path, check_choice, check_count

_FAMILIES = intervals.FAMILIES | flows.FAMILIES | unclosed.FAMILIES
# Raise it with any change to the numbers, so that no cache mixes old batches with new.
_EDITION = 1


def generate(
    name: str,
    *,
    n: int = 1000,
    frames: int = 200,
    seed: int = 0,
    points: int = 64,
    solver_points: int | None = None,
    unseen: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Trajectories:
    """Simulate `n` trajectories, with their hidden values in `.parameters`.

    name  equation                     parameters
    e1    Burgers, 1-D                 force, an index of `E1_FORCES`
    e2    Burgers, 1-D                 diffusivity, an index of `E2_DIFFUSIVITIES`
    e3    reaction and diffusion, 1-D  walls, an index of `E3_WALLS`
    e4    Navier-Stokes, 2-D           viscosity, from 1e-5 to 1e-2
    e5    Navier-Stokes, 2-D           viscosity likewise, and the force's amplitude, from 0 to 0.2
    e6    Kolmogorov flow, 2-D         viscosity, from 1e-4 to 1e-2

    In three more sets, all in 2-D, no equation holds for what is seen.

    name           what is seen                                       parameters
    turbulence     vorticity, as means over 8 x 8 cells               viscosity
    reaction       one of FitzHugh and Nagumo's two species           recovery, the other's rate
    shallow-water  surface and velocities, in a basin with a mound    mound_x, mound_y, mound_height

    A larger `n` or `frames` extends the data that the same seed gave.

    Args:
        points: Grid points kept on each axis.
        solver_points: Those that are solved on, a multiple of `points`. By default twice as many, four
            times for e4 to e6 as in the paper, and eight for turbulence. A CPU is much faster with fewer.
        unseen: Draw physics from outside the usual set: for e1 the forces cos 4x and sin 4x, numbered 14
            and 15, and for e4 viscosities from 1e-2 to 1e-1.
        cache_dir: A folder that keeps each finished batch. The same call resumes from it, or just reads it.
    """
    from rich.console import Console
    from rich.progress import track

    check_choice("data set", name, _FAMILIES)
    family = _FAMILIES[name]
    for what, count, least in ("n", n, 1), ("frames", frames, 1), ("seed", seed, 0), ("points", points, 4):
        check_count(what, count, least)
    fine = family.refinement * points if solver_points is None else solver_points
    check_count("solver_points", fine, points)
    if fine % points:
        raise ValueError(f"solver_points must be a multiple of points={points}, not {fine}.")
    draw = family.draw_unseen if unseen else family.draw
    if draw is None:
        raise ValueError(f"{name} has no unseen physics. Use e1 or e4.")
    kept, solved = n * points**family.dimensions, min(n, family.batch) * fine**family.dimensions
    remedy = "Lower n, frames or points, or make several sets with different seeds."
    check_fits(
        f"{name} with n={n} and frames={frames}", frames * family.channels * (4 * kept + 8 * solved), remedy
    )
    label = f"{name}{'-unseen' * bool(unseen)}-seed{seed}-{frames}frames-{points}of{fine}-v{_EDITION}"
    folder = None if cache_dir is None else as_path(cache_dir).expanduser() / label
    if folder:
        if folder.parent.is_file():
            raise ValueError(f"cache_dir {cache_dir} is a file. Choose a folder.")
        folder.mkdir(parents=True, exist_ok=True)

    start_generator, physics_generator = np.random.default_rng(seed).spawn(2)
    physics = draw(physics_generator, n)
    values = np.empty((n, frames, *[points] * family.dimensions, family.channels), np.float32)
    batches = range(0, n, family.batch)
    with resumable(cache_dir, shared=True):
        for first in track(batches, name, console=Console(stderr=True), disable=not progress):
            end = min(first + family.batch, n)
            starts = family.random_starts(start_generator, end - first, fine)
            own = {key: column[first:end] for key, column in physics.items()}
            solve = partial(_solve, family, starts, own, frames, fine // points)
            solved = _cached(folder / f"{first}-{end}.npy", solve) if folder else solve()
            values[first:end] = solved.reshape(-1, *values.shape[1:])
    return Trajectories(values, axes="ntxy"[: values.ndim - 1] + "c", parameters=physics)


def _solve(
    family: Distribution, starts: np.ndarray, physics: Physics, frames: int, stride: int
) -> np.ndarray:
    fine = family.solve(starts, family.frame_interval * np.arange(1, frames + 1), **physics)
    for axis in range(2, 2 + family.dimensions):
        cells = fine.reshape(*fine.shape[:axis], -1, stride, *fine.shape[axis + 1 :])
        fine = cells.mean(axis + 1) if family.averaged else cells.take(0, axis + 1)
    return fine.astype(np.float32)


def _cached(path: Path, solve: Callable[[], np.ndarray]) -> np.ndarray:
    try:
        return np.load(path)
    except (FileNotFoundError, EOFError, ValueError):  # not made yet, or cut short
        values = solve()
    with replacing(path) as draft:
        np.save(draft, values)
    return values
