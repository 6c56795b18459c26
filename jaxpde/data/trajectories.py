"""Fields over time, in one layout whatever the source."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data import times
from jaxpde.data.axes import AXES, parse_axes
from jaxpde.data.inspection import Inspection, inspect
from jaxpde.data.labels import Labels
from jaxpde.data.lazy import Lazy, Values, in_parts, select
from jaxpde.validation import check_mapping

if TYPE_CHECKING:
    import xarray as xr


class Trajectories:
    """Runs of a system on a regular grid, at even steps of time. NaN marks a missing value, such as land.

    `axes` names the axes of `array` in order, from n (trajectory), t, x, y, z and c (channel); n and c
    may be absent. `values` is always (n, t, *space, c), with space in the order x, y, z, and shares
    memory with the array where it can. For a large file it reads the parts that are indexed.
    A complex field becomes two channels, its real and imaginary parts. `parameters` holds what is known
    about each trajectory; training reads only those that it is told to.

    `data[:800]` selects trajectories and `data[:, :100]` frames.
    """

    _given_labels: Labels | None = None

    def __init__(
        self, array: ArrayLike, axes: str, *, parameters: Mapping[str, ArrayLike] | None = None
    ) -> None:
        is_complex = np.iscomplexobj(array)
        values = np.ma.filled(np.ma.asarray(array), np.nan) if is_complex else real_array("The array", array)
        letters = parse_axes(axes, values.shape)
        values = values.transpose([letters.index(letter) for letter in AXES if letter in letters])
        values = values if "n" in letters else values[None]
        parameters = {} if parameters is None or not len(parameters) else parameters
        check_mapping("parameters", parameters, '{"viscosity": values}')
        values = values if "c" in letters else values[..., None]
        if is_complex:
            values = real_array(
                "The array", in_parts(values).reshape(*values.shape[:-1], 2 * values.shape[-1])
            )
        self._fill(values, None, dict(parameters))

    @classmethod
    def _labelled(
        cls, values: Values, labels: Labels | None, parameters: Mapping[str, Any]
    ) -> "Trajectories":
        data = cls.__new__(cls)
        data._fill(values, labels, parameters)
        return data

    def _fill(self, values: Values, labels: Labels | None, parameters: Mapping[str, Any]) -> None:
        if not values.size:
            raise ValueError(f"There are no values: the shape (n, t, *space, c) is {values.shape}.")
        self.values: np.ndarray = values  # type: ignore[assignment]  # a Lazy acts as one
        self._given_labels = labels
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
    def times(self) -> np.ndarray | None:
        """Each frame's date or time, if the file gave them. If trajectories differ, a row for each."""
        return self._labels.times

    @property
    def channels(self) -> list[str]:
        """Each channel's name, such as t2m or t[level=500]."""
        return list(self._labels.channels())

    def inspect(self) -> Inspection:
        """Look through all the values for faults. Print the result."""
        return inspect(self.values, self._labels)

    def following(self, forecast: ArrayLike) -> "Trajectories":
        """A forecast (n, frames, *space, c) of these trajectories, with their labels and the next times."""
        values, shape = real_array("The forecast", forecast), self.values.shape
        if values.shape[:1] + values.shape[2:] != shape[:1] + shape[2:]:
            raise ValueError(f"The forecast has the shape {values.shape}, and does not continue {self}.")
        known = self.times is not None and shape[1] > 1
        later = times.continued(np.asarray(self.times), values.shape[1]) if known else None
        lasting = {k: v for k, v in self._labels.attributes.items() if not k.startswith("time_coverage_")}
        return self._labelled(values, replace(self._labels, times=later, attributes=lasting), self.parameters)

    def to_xarray(self) -> "xr.Dataset":
        """With the names, coordinates and units of the file that this came from."""
        return self._labels.dataset(np.asarray(self.values), self.parameters)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Trajectories":
        runs, frames, *rest = (*index, slice(None)) if isinstance(index, tuple) else (index, slice(None))
        if len(rest) > 1 or not isinstance(frames, slice):
            raise ValueError("Select as data[trajectories, start:stop]. For anything else, use data.values.")
        runs = runs if isinstance(runs, slice) else np.atleast_1d(runs)
        parameters = {name: column[runs] for name, column in self.parameters.items()}
        labels = self._given_labels and self._given_labels.at(frames, runs)
        return self._labelled(select(self.values, runs, frames), labels, parameters)

    def __repr__(self) -> str:
        n, frames, *space, channels = self.values.shape
        return f"Trajectories(n={n}, frames={frames}, grid={tuple(space)}, channels={channels})"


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
    masked = not isinstance(array, Lazy) and np.ma.is_masked(array)
    return np.where(np.ma.asarray(array).mask, np.nan, values) if masked else values
