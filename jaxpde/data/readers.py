"""Read trajectories from files."""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.validation import check_choice

if TYPE_CHECKING:
    import xarray as xr

# Latitude comes first, so that a map keeps the (latitude, longitude) order of CF files.
_DIMENSION_NAMES = {
    "n": ("n", "trajectory", "sample", "run", "member", "number", "realization"),
    "t": ("t", "time", "valid_time"),
    "x": ("x", "latitude", "lat"),
    "y": ("y", "longitude", "lon"),
    "z": ("z",),
    "c": ("c", "channel", "component"),
}
_LETTERS = {name: letter for letter, names in _DIMENSION_NAMES.items() for name in names}


def read_trajectories(
    path: str | os.PathLike[str], *, variable: str | None = None, axes: str | None = None
) -> Trajectories:
    """Read a `.npy` file, or one variable of a NetCDF file.

    `axes` is as in `Trajectories`. A NetCDF file needs it only where its dimensions have unusual names,
    and `variable` only where it holds several fields. Its coordinates along the trajectory axis
    become `parameters`.
    """
    file = Path(path).expanduser()
    if not file.exists():
        raise FileNotFoundError(f"{file} does not exist. Check the path.")
    if file.suffix.lower() not in _READERS:
        raise ValueError(
            f"{file} is not a kind of file that jaxpde reads ({', '.join(_READERS)}). "
            "Load it yourself, and pass the array to jp.Trajectories or save it with numpy.save."
        )
    return _READERS[file.suffix.lower()](file, variable, axes)


def _read_npy(file: Path, variable: str | None, axes: str | None) -> Trajectories:
    if variable is not None:
        raise ValueError(f"{file} holds one array, which has no name. Leave out the variable.")
    try:
        with file.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            f"{file} is not a NumPy array of numbers ({error}). Save it with numpy.save."
        ) from error
    if axes is None:
        raise ValueError(
            f"{file} does not say what its axes {array.shape} are. "
            'Give axes, in order, from n, t, x, y, z and c, as in "n t x".'
        )
    return Trajectories(array, axes)


def _read_netcdf(file: Path, variable: str | None, axes: str | None) -> Trajectories:
    import xarray as xr

    try:
        # Training needs no dates, and unusual calendars would need another package.
        dataset = xr.open_dataset(file, decode_times=False, decode_timedelta=False, decode_coords="all")
    except (ValueError, OSError) as error:
        remedy = (
            "Check that it is a whole NetCDF file"
            if importlib.util.find_spec("netCDF4")
            else 'A NetCDF-4 file needs an extra: pip install "jaxpde[netcdf]"'
        )
        raise ValueError(f"{file} could not be opened as NetCDF. {remedy}.") from error
    with dataset:
        field = _choose_field(file, dataset, variable).load()
    axes = _axes_by_name(file, field) if axes is None else axes
    values = Trajectories(field.values, axes)
    runs = [name for name, letter in zip(field.dims, filter(str.isalpha, axes), strict=True) if letter == "n"]
    values.parameters = {
        str(name): column.values
        for name, column in field.coords.items()
        if runs and list(column.dims) == runs
    }
    return values


def _choose_field(file: Path, dataset: "xr.Dataset", variable: str | None) -> "xr.DataArray":
    fields = [str(name) for name, array in dataset.data_vars.items() if array.ndim >= 2]
    if not fields:
        raise ValueError(f"{file} has no variable with both a time and a space dimension. Check the file.")
    if variable is None and len(fields) > 1:
        raise ValueError(f"{file} holds several fields. Give the variable, one of: {', '.join(fields)}.")
    variable = fields[0] if variable is None else variable
    check_choice("variable", variable, fields)
    return dataset[variable]


def _axes_by_name(file: Path, field: "xr.DataArray") -> str:
    letters = [_LETTERS.get(str(name).lower(), "?") for name in field.dims]
    if "?" in letters or "t" not in letters or len(set(letters)) < len(letters):
        raise ValueError(
            f"The dimensions of {field.name} in {file} are {dict(field.sizes)}, and their names do not say "
            'which is which. Give axes, in that order, from n, t, x, y, z and c, as in "t x y".'
        )
    return " ".join(letters)


def write_netcdf(data: Trajectories, path: str | os.PathLike[str]) -> None:
    """Write `data` as the variable u, with its parameters, so that it reads back as it is."""
    import xarray as xr

    dimensions = ("n", "t", *"xyz"[: data.values.ndim - 3], "c")
    coordinates = {name: ("n", column) for name, column in data.parameters.items()}
    xr.Dataset({"u": (dimensions, data.values)}, coordinates).to_netcdf(path)


_READERS: dict[str, Callable[[Path, str | None, str | None], Trajectories]] = {
    ".npy": _read_npy,
    ".nc": _read_netcdf,
    ".nc4": _read_netcdf,
}
