"""Fields over time, in one layout whatever the source."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

AXES = "ntxyzc"
_AXES_HELP = (
    "Name each axis in the array's order with n (trajectory), t (time), x, y, z (space) or c (channel), "
    'as in "n t x".'
)


class Trajectories:
    """Runs of a system on a regular grid, at even steps of time.

    `axes` names the axes of `array` in order, from n (trajectory), t, x, y, z and c (channel); n and c
    may be absent. `values` is always (n, t, *space, c), with space in the order x, y, z, and shares
    memory with the array where it can. `parameters` holds what is known about each trajectory; it
    is for analysis, and training never reads it.

    `data[:800]` selects trajectories and `data[:, :100]` frames.
    """

    def __init__(
        self, array: ArrayLike, axes: str, *, parameters: Mapping[str, ArrayLike] | None = None
    ) -> None:
        values = real_array("The array", array)
        letters = _parse_axes(axes, values.shape)
        values = values.transpose([letters.index(letter) for letter in AXES if letter in letters])
        values = values if "n" in letters else values[None]
        self.values: np.ndarray = values if "c" in letters else values[..., None]
        if not self.values.size:
            raise ValueError(f"There are no values: the shape (n, t, *space, c) is {self.values.shape}.")
        self.parameters = {name: np.asarray(column) for name, column in (parameters or {}).items()}
        for name, column in self.parameters.items():
            if column.shape[:1] != (len(self),):
                raise ValueError(
                    f"Parameter {name!r} has the shape {column.shape}. "
                    f"Give one value for each of the {len(self)} trajectories."
                )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Trajectories":
        runs, frames, *rest = (*index, slice(None)) if isinstance(index, tuple) else (index, slice(None))
        if len(rest) > 1 or not isinstance(frames, slice):
            raise ValueError("Select as data[trajectories, start:stop]. For anything else, use data.values.")
        runs = runs if isinstance(runs, slice) else np.atleast_1d(runs)
        axes = "nt" + "xyz"[: self.values.ndim - 3] + "c"
        parameters = {name: column[runs] for name, column in self.parameters.items()}
        return Trajectories(self.values[:, frames][runs], axes, parameters=parameters)

    def __repr__(self) -> str:
        n, frames, *space, channels = self.values.shape
        return f"Trajectories(n={n}, frames={frames}, grid={tuple(space)}, channels={channels})"


def real_array(what: str, array: ArrayLike) -> np.ndarray:
    """`array` as native float32 or float64, with masked entries as NaN."""
    values = np.asarray(array)
    if not np.can_cast(values.dtype, np.float64, "same_kind"):
        raise ValueError(
            f"{what} must hold real numbers, not {values.dtype}. "
            "Give a complex field as two channels, its real and imaginary parts."
        )
    values = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, copy=False)
    return np.where(np.ma.asarray(array).mask, np.nan, values) if np.ma.is_masked(array) else values


def check_finite(what: str, values: np.ndarray) -> None:
    """Refuse NaN and infinity in an array laid out as `Trajectories.values`."""
    bad = ~np.isfinite(values)
    if bad.any():
        run, frame, *_ = np.unravel_index(bad.argmax(), bad.shape)
        raise ValueError(
            f"{what} holds NaN or infinity in {bad.sum()} of {bad.size} values, first in trajectory {run}, "
            f"frame {frame}. Fill them, or cut them away."
        )


def _parse_axes(axes: str, shape: tuple[int, ...]) -> str:
    if not isinstance(axes, str):
        raise ValueError(f"axes must be a string, not {axes!r}. {_AXES_HELP}")
    letters = "".join(axes.replace(",", " ").split())
    faults = [
        (set(letters) - set(AXES), f"has letters other than {', '.join(AXES)}"),
        (len(set(letters)) < len(letters), "repeats a letter"),
        (len(letters) != len(shape), f"names {len(letters)} axes, but the array has the shape {shape}"),
        ("t" not in letters, "has no time axis"),
        (not set(letters) & set("xyz"), "has no space axis"),
    ]
    for found, fault in faults:
        if found:
            raise ValueError(f"axes={axes!r} {fault}. {_AXES_HELP}")
    return letters
