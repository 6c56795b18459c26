"""The arrays that a steady operator reads, in one form whether they lie on a grid or at points."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxpde.data import ragged
from jaxpde.data.axes import SPACE
from jaxpde.data.clouds import checked_points
from jaxpde.data.trajectories import real_array

_CHANNEL_AXIS = "Channels come last, and a single one needs its axis too, as in array[..., None]."


@dataclass(frozen=True)
class SampleSet:
    """`points` are (p, dimensions), or (n, p, dimensions) if each sample has its own.

    Samples that came as a list of different lengths have `counts`, and NaN follows each shorter one. `axes`
    are the coordinates of a grid, if they were given.
    """

    values: Float[Any, "n *space c"]
    points: np.ndarray | None = None
    counts: np.ndarray | None = None
    axes: tuple[np.ndarray, ...] | None = None

    @classmethod
    def of(cls, given: Any, points: Any, grid: Any) -> "SampleSet":
        if points is None:
            if given is None:
                raise ValueError("given may be None only where each sample has its own points. Pass points=.")
            values, counts = stacked("given", given)
            if counts is not None:
                raise ValueError("The samples of given differ in length. Pass the points of each as points=.")
            return cls(values, axes=None if grid is None else _axes(grid, values.shape[1:-1]))
        if grid is not None:
            raise ValueError(
                "Give points for scattered values, or grid for the axes of a grid, and not both."
            )
        is_own = isinstance(points, list | tuple) and len(points) and np.ndim(points[0]) == 2
        if not (is_own := is_own or np.ndim(points) == 3) and given is None:
            raise ValueError("With nothing given, each sample needs its own points: (n, p, dimensions).")
        values, counts = stacked(
            "given", [np.zeros((len(own), 0)) for own in points] if given is None else given
        )
        if values.ndim != 3:
            raise ValueError(
                f"given has the shape {values.shape}, and at points it must be (n, p, channels)."
            )
        if not is_own and counts is None:
            return cls(values, checked_points(points, values.shape[1]))
        if not is_own or len(points) != len(values):
            raise ValueError(
                f"given has {len(values)} samples. Give points as a list, with an array for each."
            )
        lengths = np.full(len(values), values.shape[1]) if counts is None else counts
        each = [checked_points(own, lengths[at], f"points[{at}]") for at, own in enumerate(points)]
        return cls(values, stacked("points", each)[0], counts)

    @property
    def lengths(self) -> np.ndarray:
        return np.full(len(self.values), self.values.shape[1]) if self.counts is None else self.counts

    def as_given(self, answers: Any) -> Any:
        """A list again, if the samples differ in length."""
        return (
            answers
            if self.counts is None
            else [own[:end] for own, end in zip(answers, self.counts, strict=True)]
        )


def stacked(what: str, given: Any) -> tuple[Any, np.ndarray | None]:
    """As (n, *space, channels), with the samples' lengths if those differ."""
    counts = None
    if isinstance(given, list | tuple) and len({np.shape(own) for own in given}) > 1:
        if len({np.shape(own)[1:] for own in given}) > 1 or np.ndim(given[0]) != 2:
            raise ValueError(
                f"The samples of {what} may differ only in their count of points, as (p, channels)."
            )
        counts = np.array([len(own) for own in given])
        given = ragged.padded([real_array(what, own) for own in given])
    is_traced = isinstance(given, jax.core.Tracer)
    values = given if is_traced else real_array(what, given)
    if not 3 <= values.ndim <= 2 + len(SPACE) or not len(values) or min(values.shape[1:-1]) < 2:
        raise ValueError(
            f"{what} has the shape {values.shape}. It must be (n, *space, channels), with one to three axes "
            f"of space that have two or more points. {_CHANNEL_AXIS}"
        )
    if not is_traced and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Sample {np.argwhere(infinite)[0, 0]} of {what} holds infinity. Replace it with NaN."
        )
    return values, counts


def wanted_for(samples: SampleSet, wanted: Any) -> np.ndarray:
    (values, counts), given = stacked("wanted", wanted), samples.values
    if values.shape[:-1] != given.shape[:-1] or not values.shape[-1]:
        raise ValueError(
            f"wanted has the shape {values.shape}, and given {given.shape}. They must have the same samples, "
            f"on the same grid or points. {_CHANNEL_AXIS}"
        )
    if (other := SampleSet(values, counts=counts).lengths != samples.lengths).any():
        raise ValueError(f"Sample {other.argmax()} of wanted does not have one row for each of its points.")
    is_bare = samples.points is None and samples.axes is None
    if is_bare and values.shape == given.shape and values.shape[-1] == values.shape[-2] > len(SPACE):
        raise ValueError(
            f"The shape {values.shape} may lack its channels. {_CHANNEL_AXIS} If it does have "
            f"{values.shape[-1]} channels, say so by passing the coordinates of each axis as grid=."
        )
    for what, own in ("given", given), ("wanted", values):
        if (empty := np.isnan(own).all(axis=tuple(range(1, own.ndim - 1)))).any():
            sample, channel = np.argwhere(empty)[0]
            raise ValueError(f"Channel {channel} of {what} is all NaN in sample {sample}. Leave that out.")
    return values


def _axes(grid: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    listed = grid if isinstance(grid, list | tuple) and len(grid) and np.ndim(grid[0]) else [grid]
    axes = tuple(real_array("grid", own).astype(float) for own in listed)
    if [own.shape for own in axes] != [(size,) for size in shape]:
        raise ValueError(
            f"grid has the shapes {[own.shape for own in axes]}, and the values lie on {shape}. "
            "Give a vector of coordinates for each axis, as in grid=(x, y)."
        )
    if not all(np.isfinite(own).all() and abs(np.sign(np.diff(own)).sum()) == len(own) - 1 for own in axes):
        raise ValueError("The coordinates of grid must rise or fall throughout. Sort the values by them.")
    return axes
