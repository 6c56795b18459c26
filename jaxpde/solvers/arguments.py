"""Checks of the arguments that the solvers share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.training.machine import check_fits

Profile = Callable[[np.ndarray], ArrayLike] | float

_MOST_STEPS = 1e9


def initial_state(name: str, values: ArrayLike, dimensions: int) -> np.ndarray:
    state = np.asarray(values, float)
    grid = state.shape[-dimensions:]
    if len(grid) < dimensions or min(grid) < 2 or not state.size or not np.isfinite(state).all():
        raise ValueError(
            f"{name} must hold finite values, with at least 2 points on each of {dimensions} space axes; "
            f"its shape is {state.shape}."
        )
    return state


def intervals_between(times: ArrayLike, start: np.ndarray) -> np.ndarray:
    """The time from each frame to the next, starting at t = 0, if that many frames like `start` fit."""
    times = np.asarray(times, float)
    intervals = np.diff(times.ravel(), prepend=0.0)
    if times.ndim != 1 or not times.size or not np.all(np.isfinite(times) & (intervals >= 0)):
        raise ValueError("times must be a list of finite times from 0 on, in rising order.")
    work = f"Keeping {len(times):,} frames of shape {start.shape}"
    check_fits(work, 2 * len(times) * start.nbytes, "Ask for fewer times, or solve the batch in parts.")
    return intervals


def check_steps(count: float) -> None:
    if count > _MOST_STEPS:
        raise ValueError(
            f"A stable solution would take {count:.0e} time steps, and the most is {_MOST_STEPS:.0e}. "
            "Check the units, or use a coarser grid or shorter times."
        )


def cell_faces(extent: tuple[float, float], cells: int) -> tuple[np.ndarray, float]:
    """The faces of even cells, and their spacing."""
    if np.shape(extent) != (2,) or not -np.inf < extent[0] < extent[1] < np.inf:
        raise ValueError(f"extent must be (left, right) with left < right, not {extent!r}.")
    faces, spacing = np.linspace(*extent, cells + 1, retstep=True)
    return faces, float(spacing)


def sample(name: str, profile: Profile, x: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.asarray(profile(x) if callable(profile) else profile, float)
    except TypeError as error:
        raise ValueError(f"{name} must be a number, or a function of the array x alone: {error}") from error
    if values.shape not in ((), x.shape, (*batch, len(x))) or not np.isfinite(values).all():
        raise ValueError(
            f"{name} must be a number, or a function that gives a finite value for each x. "
            f"For {len(x)} points it gave the shape {values.shape}."
        )
    return values * np.ones_like(x)
