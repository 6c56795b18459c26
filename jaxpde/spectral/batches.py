"""Many members of one family, marched as one batch and kept only as frames on a grid."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde import polynomials
from jaxpde.drivers.budget import Budget
from jaxpde.physics.formulation import Formulation
from jaxpde.solution.findings import NotConverged
from jaxpde.spectral.features import Features
from jaxpde.spectral.grid import FourierGrid, resized
from jaxpde.spectral.scheme import SpectralScheme, is_smooth_enough, unfit_values
from jaxpde.spectral.slabs import DEGREE, TO_LEGENDRE
from jaxpde.spectral.stepper import FourierStepper
from jaxpde.training.machine import on_cpu

# By the number of axes: members that stay in a processor's cache, and that keep a GPU busy.
_ON_A_CPU, _ON_A_GPU = {1: 32, 2: 2, 3: 1}, {1: 1024, 2: 32, 3: 2}
# The first goal and the aim of a further march, as shares of the tolerance; and the most marches.
_FIRST_SHARE, _AIM, _MARCHES = 0.5, 0.3, 2
# A field that varies by less than this share of its level is a constant, and is measured by that level.
_CONSTANT = 1e-10


def batch_size(problem: Formulation) -> int:
    return (_ON_A_CPU if on_cpu() else _ON_A_GPU)[len(problem.names.space)]


def frames_of(
    problems: Sequence[Formulation], size: int, times: np.ndarray, points: int, tolerance: float, dtype: type
) -> list[Float[np.ndarray, "times *points fields"] | None]:
    """Each member's, or None for one that it could not get within the tolerance.

    The batch is filled up to `size`, so that all batches share their compiled code.
    """
    found: list[Any] = [None] * len(problems)
    waiting, goal, least = np.arange(len(problems)), _FIRST_SHARE * tolerance, np.zeros((len(problems), 1))
    with SpectralScheme.context(), suppress(NotConverged):
        for march in range(_MARCHES):
            members = np.resize(waiting, size)
            features = Features([problems[number] for number in members.tolist()])
            if not march and (unfit_values(features) or not is_smooth_enough(features, tolerance)):
                break
            frames, errors, sizes = _marched(features, goal, least[members], times, points, dtype)
            is_right = (errors := errors[: len(waiting)]) <= tolerance
            for place in np.flatnonzero(is_right):
                found[waiting[place]] = frames[place]
            if is_right.all():
                break
            least = np.zeros((len(problems), sizes.shape[1]))
            least[members], waiting, goal = sizes, waiting[~is_right], goal * _AIM * tolerance / errors.max()
    return found


def _marched(
    features: Features, goal: float, least: np.ndarray, times: np.ndarray, points: int, dtype: type
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frames, each member's relative error, and what each field's is measured against."""
    stepper, budget, squares, done = FourierStepper.first(features, goal), Budget(), 0.0, 0
    shape = *[points] * len(stepper.repeats), len(features.names.fields)
    frames: np.ndarray = np.empty((len(features.problems), len(times), math.prod(shape)), dtype)
    while done < len(times):
        stepper, slab = stepper.advanced(goal, least, budget)
        squares += (slab.end - slab.start) / stepper.span * slab.error**2
        if (reached := int(np.searchsorted(times, slab.end, "right"))) > done:
            unit = 2 * (times[done:reached, None] - slab.start) / (slab.end - slab.start) - 1
            nodes = np.asarray(_on_points(slab.fields, slab.grid, stepper.repeats, points))
            weights = polynomials.lines(unit, DEGREE)[0].T @ TO_LEGENDRE
            frames[:, done:reached], done = weights @ nodes.reshape(*nodes.shape[:2], -1), reached
    norms = stepper.norms
    sizes = np.where(norms.variation < _CONSTANT * norms.rms, norms.rms, norms.variation) + 1e-290
    return frames.reshape(*frames.shape[:2], *shape), np.max(np.sqrt(squares) / sizes, axis=1), sizes


@partial(jax.jit, static_argnums=(1, 2, 3))
def _on_points(
    fields: Array, grid: FourierGrid, repeats: tuple[int, ...], points: int
) -> Float[Array, "members nodes *points fields"]:
    """The values at so many even points of the whole box, by way of a grid that has them all."""
    strides = [math.ceil(size / points) for size in grid.points]
    finer = FourierGrid(tuple(points * stride for stride in strides), grid.lengths)
    values = finer.to_values(resized(fields, finer.modes, jnp))
    for axis, stride, count in zip(grid.axes, strides, repeats, strict=True):
        values = jax.lax.slice_in_dim(values, 0, None, stride, axis)
        values = jnp.take(values, np.arange(points) * count % points, axis) if count > 1 else values
    return jnp.moveaxis(values, 2, -1)
