"""Fields over time, in one layout whatever the source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data import ragged, times
from jaxpde.data.axes import AXES, POINTS, parse_axes
from jaxpde.data.clouds import Cloud, checked_points
from jaxpde.data.inspection import Inspection, inspect
from jaxpde.data.labels import Labels
from jaxpde.data.lazy import LazyArray, Values, in_parts, select
from jaxpde.data.writing import write_series
from jaxpde.validation import as_path, check_mapping

if TYPE_CHECKING:
    import xarray as xr


class Trajectories:
    """Runs of a system on a grid or at points, at even steps of time. NaN marks a missing value.

    `axes` names the axes of `array` in order, from n (trajectory), t, x, y, z and c (channel); n and c
    may be absent. `values` is always (n, t, *space, c), with space in the order x, y, z, and shares
    memory with the array where it can. For a large file it reads the parts that are indexed.
    A complex field becomes two channels, its real and imaginary parts. `channels` names the channels.
    `parameters` holds what is known about each trajectory; training reads only those that it is told to.

    In place of x, y and z, the axis p counts the nodes of a mesh, or scattered sensors. Their coordinates
    are then `points`, as (p, dimensions), and `values` is (n, t, p, c).

    Runs of different lengths are given as a list, with the axes of one run. In `values`, NaN then follows
    the end of each shorter run.

    `data[:800]` selects trajectories, and `data[:, -20:]` the last 20 frames of each.

    >>> runs = Trajectories([np.ones((5, 8, 2)), np.ones((3, 8, 2))], "t x c", channels=["T", "power"])
    >>> runs.lengths.tolist(), runs[:, -2:].values.shape
    ([5, 3], (2, 2, 8, 2))
    """

    _given_labels: Labels | None = None
    _lengths: np.ndarray | None = None

    def __init__(
        self,
        array: ArrayLike,
        axes: str,
        *,
        channels: Sequence[str] | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
        points: ArrayLike | None = None,
    ) -> None:
        lengths = None
        if ragged.is_list_of_runs(array, axes):
            runs = [_laid_out(run, axes.replace("n", ""))[0] for run in array]  # type: ignore[union-attr]
            values, lengths = ragged.padded(runs), np.array([len(run) for run in runs])
        else:
            values = _laid_out(array, axes)
        parameters = {} if parameters is None or not len(parameters) else parameters
        check_mapping("parameters", parameters, '{"viscosity": values}')
        labels = None if channels is None else Labels.named(values.shape, channels)
        if (POINTS in axes) != (points is not None):
            raise ValueError(
                'The axis p and points= go together, as in Trajectories(array, "n t p c", points=xy), '
                f"where xy is (p, dimensions). Here axes is {axes!r}."
            )
        if points is not None:
            labels = (labels or Labels.plain(values.shape)).on(Cloud(checked_points(points, values.shape[2])))
        self._fill(values, labels, dict(parameters), lengths)

    @classmethod
    def _labelled(
        cls, values: Values, labels: Labels | None, parameters: Mapping[str, Any], lengths: Any = None
    ) -> "Trajectories":
        data = cls.__new__(cls)
        data._fill(values, labels, parameters, lengths)
        return data

    def _fill(
        self, values: Values, labels: Labels | None, parameters: Mapping[str, Any], lengths: Any
    ) -> None:
        if not values.size:
            raise ValueError(f"There are no values: the shape (n, t, *space, c) is {values.shape}.")
        self.values: np.ndarray = values  # type: ignore[assignment]  # a LazyArray acts as one
        self._given_labels = labels
        self._lengths = lengths if lengths is not None and lengths.min() < values.shape[1] else None
        self.parameters = {name: np.asarray(column) for name, column in parameters.items()}
        for name, column in self.parameters.items():
            if column.shape[:1] != (len(self),):
                raise ValueError(
                    f"Parameter {name!r} has the shape {column.shape}. "
                    f"Give one value for each of the {len(self)} trajectories."
                )

    @property
    def _labels(self) -> Labels:
        return self._given_labels or Labels.plain(self.values.shape)

    @property
    def lengths(self) -> np.ndarray:
        """The frames in each trajectory."""
        return np.full(len(self), self.values.shape[1]) if self._lengths is None else self._lengths

    @property
    def times(self) -> np.ndarray | None:
        """Each frame's date or time, if the file gave them. If trajectories differ, a row for each."""
        return self._labels.times

    @property
    def channels(self) -> list[str]:
        """Each channel's name, such as t2m or t[level=500]."""
        return list(self._labels.channels())

    @property
    def points(self) -> np.ndarray | None:
        """The coordinates (p, dimensions) of the nodes or sensors, or None on a grid."""
        return self._labels.cloud.points if self._labels.cloud else None

    def inspect(self) -> Inspection:
        """Look through all the values for faults. Print the result."""
        return inspect(self.values, self._labels, self.lengths)

    def following(self, forecast: ArrayLike, *, without: Sequence[str] = ()) -> "Trajectories":
        """A forecast (n, frames, *space, c) of these trajectories, with their labels and the next times.

        `without` names the channels that it lacks, such as a model's `inputs`.
        """
        values, labels = real_array("The forecast", forecast), self._labels.without(without)
        n, frames, *space, _ = self.values.shape
        if values.shape[:1] + values.shape[2:] != (n, *space, len(labels.channels())):
            raise ValueError(f"The forecast has the shape {values.shape}, and does not continue {self}.")
        later = None
        if self.times is not None and self.lengths.min() > 1:
            rows = [self.times] if self._lengths is None else np.broadcast_to(self.times, (n, frames))
            ends = [
                times.continued(row[..., :end], values.shape[1])
                for row, end in zip(rows, self.lengths, strict=False)
            ]
            later = ends[0] if self._lengths is None else times.once_if_alike(np.stack(ends))
        lasting = {k: v for k, v in labels.attributes.items() if not k.startswith("time_coverage_")}
        return self._labelled(values, replace(labels, times=later, attributes=lasting), self.parameters)

    def to_xarray(self) -> "xr.Dataset":
        """With the names, coordinates and units of the file that this came from."""
        return self._labels.dataset(np.asarray(self.values), self.parameters)

    def export(
        self, path: str | os.PathLike[str], *, bounds: tuple[ArrayLike, ArrayLike] | None = None
    ) -> list[Path]:
        """Write data at points for ParaView, as NAME.pvd and the folder NAME_frames. Returns the .pvd files.

        Several trajectories become NAME_0.pvd, NAME_1.pvd and so on. The `bounds` from `Model.interval` add
        fields whose names end in _low and _high.
        """
        both = {
            end: real_array("A bound", own) for end, own in zip(("_low", "_high"), bounds or (), strict=False)
        }
        if bounds and [own.shape for own in both.values()] != [self.values.shape] * len(bounds):
            raise ValueError(
                f"bounds must be two arrays of the shape {self.values.shape}, as interval gives."
            )
        return write_series(as_path(path), self._labels, self.lengths, {"": self.values} | both)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Trajectories":
        runs, frames, *rest = (*index, slice(None)) if isinstance(index, tuple) else (index, slice(None))
        if len(rest) > 1 or not isinstance(frames, slice):
            raise ValueError("Select as data[trajectories, start:stop]. For anything else, use data.values.")
        runs = runs if isinstance(runs, slice) else np.atleast_1d(runs)
        parameters = {name: column[runs] for name, column in self.parameters.items()}
        lengths = self.lengths[runs]
        if (
            self._lengths is None
            or not len(lengths)
            or (frames.start is frames.step is None and (frames.stop or 0) >= 0)
        ):
            # Counted from the start, the frames are the same ones in each trajectory.
            if self._lengths is not None and len(lengths):
                frames = slice(lengths.max() if frames.stop is None else min(frames.stop, lengths.max()))
                lengths = np.minimum(lengths, frames.stop)
            labels = self._given_labels and self._given_labels.at(frames, runs)
            values = select(self.values, runs, frames)
            return self._labelled(values, labels, parameters, None if self._lengths is None else lengths)
        labels = self._given_labels and self._given_labels.at(slice(None), runs)
        stamps = labels.times if labels else None
        values, stamps, lengths = ragged.cut_each(select(self.values, runs), stamps, lengths, frames)
        return self._labelled(values, labels and replace(labels, times=stamps), parameters, lengths)

    def __repr__(self) -> str:
        n, frames, *space, channels = self.values.shape
        span = frames if self._lengths is None else f"{self._lengths.min()} to {frames}"
        where = f"grid={tuple(space)}" if self.points is None else f"points={space[0]}"
        return f"Trajectories(n={n}, frames={span}, {where}, channels={channels})"


def labels_of(data: Trajectories) -> Labels:
    """Its names, units and coordinates, which are plain ones for a bare array."""
    return data._labels


def has_labels(data: Trajectories) -> bool:
    return data._given_labels is not None


def labelled(
    values: Values, labels: Labels, parameters: Mapping[str, Any], lengths: Any = None
) -> Trajectories:
    """From values that are already (n, t, *space, c)."""
    return Trajectories._labelled(values, labels, parameters, lengths)


def _laid_out(array: Any, axes: str) -> np.ndarray:
    is_complex = np.iscomplexobj(array)
    values = np.ma.filled(np.ma.asarray(array), np.nan) if is_complex else real_array("The array", array)
    letters = parse_axes(axes, values.shape).replace(POINTS, "x")
    values = values.transpose([letters.index(letter) for letter in AXES if letter in letters])
    values = values if "n" in letters else values[None]
    values = values if "c" in letters else values[..., None]
    if is_complex:
        return real_array("The array", in_parts(values).reshape(*values.shape[:-1], 2 * values.shape[-1]))
    return values


def check_is_trajectories(name: str, given: Any) -> None:
    if not isinstance(given, Trajectories):
        raise ValueError(
            f"{name} must be Trajectories, not {type(given).__name__}. "
            'Name the axes of an array, as in jp.Trajectories(array, axes="n t x").'
        )


def real_type(what: str, dtype: np.dtype) -> np.dtype:
    """Native float32 if that holds every number of this type, and otherwise float64."""
    if not np.can_cast(dtype, np.float64, "same_kind"):
        remedy = (
            "Give a complex field as two channels, its real and imaginary parts."
            if dtype.kind == "c"
            else "Give an array, or open a file with jp.read_trajectories."
        )
        raise ValueError(f"{what} must hold real numbers, not {dtype}. {remedy}")
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def part_type(what: str, dtype: np.dtype) -> np.dtype:
    """The `real_type` of a field's channels, of which a complex field has two."""
    return real_type(what, np.finfo(dtype).dtype if dtype.kind == "c" else dtype)


def real_array(what: str, array: ArrayLike) -> np.ndarray:
    """`array` in its `real_type`, with masked entries as NaN."""
    values = np.asarray(array)
    values = values.astype(real_type(what, values.dtype), copy=False)
    masked = not isinstance(array, LazyArray) and np.ma.is_masked(array)
    return np.where(np.ma.asarray(array).mask, np.nan, values) if masked else values
