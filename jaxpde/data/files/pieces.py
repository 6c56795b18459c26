"""One variable of one file, with its coordinates, times and parameters."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from jaxpde.data import limits, times
from jaxpde.data.axes import OF_EACH_RUN, PARTS, POINT, POINTS, SPACE, VERSIONS, angle_of, letter_of
from jaxpde.data.clouds import Cloud, checked_points
from jaxpde.data.files.source import GROUPS, OpenFile, is_unnamed
from jaxpde.data.labels import Labels, VariableLabel, kept
from jaxpde.data.trajectories import part_type

# What files without named dimensions call their coordinates.
VECTORS = {"t": ("t", "tt", "time", "times"), "x": ("x",), "y": ("y",), "z": ("z",)}
# What files call the coordinates of points.
_OF_POINTS = (("x", "y", "z"), ("longitude", "latitude"), ("lon", "lat"))


@dataclass(frozen=True)
class FileVariable:
    """One variable of one file. Its dimensions are renamed to letters, and its components to c0, c1, ..."""

    file: str
    variable: xr.Variable
    labels: Labels
    parameters: dict[str, np.ndarray]


def piece_of(source: OpenFile, name: str, label: str, axes: Sequence[str]) -> FileVariable:
    """The variable `name`, whose dimensions are the letters `axes`, and whose channels go by `label`."""
    array, what = source.dataset[name], f"{name} in {source.name}"
    part_type(what, array.dtype)
    cloud = _cloud(source, array, str(array.dims[axes.index(POINTS)])) if POINTS in axes else None
    letters = {
        str(d): "x" if letter == POINTS else letter for d, letter in zip(array.dims, axes, strict=True)
    }
    plain = {"c": f"{label}_c", "x": POINT if cloud else "x"}
    renamed = {d: plain.get(letter, letter) if is_unnamed(d) else d for d, letter in letters.items()}
    dimension_of = {letter: d for d, letter in letters.items() if letter in "ntxyz"}
    components = {renamed[d]: array.sizes[d] for d, letter in letters.items() if letter == "c"}
    components |= {PARTS: 2} if array.dtype.kind == "c" else {}
    sizes = {letter: array.sizes[d] for letter, d in dimension_of.items()}
    limits.check_sizes(what, sizes, math.prod(components.values()))

    along = {
        letter: _widened(_coordinate(source, array, dimension_of, letter))
        for letter in dimension_of
        if letter != "n" and not (cloud and letter == "x")
    }
    steady = {d for d, letter in letters.items() if letter not in ("n", "t", VERSIONS)}
    coordinates = {
        str(key): xr.Variable(own.dims, own.values, kept(own.attrs))
        for key, own in array.coords.items()
        if set() < set(own.dims) <= steady or (not own.ndim and _is_lasting(key, own))
    }
    for letter in filter(along.__contains__, SPACE):
        dimension = renamed[dimension_of[letter]]
        if (own := along[letter]) is not None and own.ndim == 1:
            coordinates[dimension] = xr.Variable(dimension, own.values, kept(own.attrs))
        elif own is not None:
            coordinates.pop(dimension, None)
            warnings.warn(
                f"The trajectories of {what} lie on grids that differ in {dimension}, and training takes "
                "them as one. Put them on one grid, or train on each grid's alone.",
                stacklevel=2,
            )
    coordinates |= {PARTS: xr.Variable(PARTS, ["real", "imag"])} if array.dtype.kind == "c" else {}
    projections = _projections(source, array)
    stamps = None if (raw := along.get("t")) is None else times.decoded(raw)
    attributes = kept(array.attrs) | ({"grid_mapping": _grid_mapping(array)} if projections else {})
    labels = Labels(
        {letter: renamed[dimension] for letter, dimension in dimension_of.items()},
        (VariableLabel(label, components, attributes, tuple(renamed.values())),),
        coordinates | projections,
        None if stamps is None else stamps.values,
        {} if stamps is None else kept(stamps.attrs),
        {str(k): v for k, v in source.dataset.attrs.items() if "/" not in str(k) and str(k)[:1] != "_"},
        _periodic(source, [renamed[dimension_of[d]] for d in SPACE if d in dimension_of], coordinates),
        cloud,
    )
    runs = dimension_of.get("n")
    parameters = {k: np.broadcast_to(value, sizes.get("n", 1)) for k, value in source.constants.items()}
    columns = {str(k): own.values for k, own in source.dataset.variables.items() if own.dims == (runs,)}
    if source.groups or runs == GROUPS:  # as of a struct array, whose name says nothing
        columns = {k.removeprefix(name.rpartition("/")[0] + "/"): own for k, own in columns.items()}
    variable = array.variable.copy(deep=False)
    variable.dims = tuple(f"c{at}" if letter == "c" else letter for at, letter in enumerate(letters.values()))
    return FileVariable(
        source.name, variable, labels, columns | {k: own for k, own in parameters.items() if k not in columns}
    )


def coordinates_of_points(source: OpenFile, dimension: str) -> dict[str, xr.Variable]:
    """Those that lie along a dimension which counts points, such as weather stations."""
    along = {str(name): own for name, own in source.dataset.variables.items() if own.dims == (dimension,)}
    names = next((own for own in _OF_POINTS if own[0] in along and own[0] != dimension), ())
    return {name: along[name] for name in names if name in along}


def _cloud(source: OpenFile, array: xr.DataArray, dimension: str) -> Cloud:
    """Beside an array with unnamed axes, the coordinates go by their names alone."""
    variables, what = source.dataset.variables, f"the points of {array.name} in {source.name}"
    named = coordinates_of_points(source, dimension)
    if not named and "points" in variables:
        return Cloud(checked_points(variables["points"].values, array.sizes[dimension], what))
    named = named or {name: variables[name].squeeze() for name in SPACE if name in variables}
    if not named:
        raise ValueError(
            f"{source.name} does not say where the points of {array.name} lie. It needs their x, y and z, "
            "their longitude and latitude, or an array (p, dimensions) called points."
        )
    columns = [
        checked_points(own.values, array.sizes[dimension], f"{name} of {what}") for name, own in named.items()
    ]
    return Cloud(checked_points(np.hstack(columns), len(columns[0]), what), tuple(named))


def _periodic(source: OpenFile, space: Sequence[str], coordinates: dict[str, xr.Variable]) -> dict[str, bool]:
    """By The Well's boundary conditions, a coordinate's attribute, or degrees of latitude or longitude."""
    said, attributes = dict[str, bool](), source.dataset.attrs
    for key, kind in attributes.items():
        if str(key).startswith("boundary_conditions/") and str(key).endswith("/bc_type"):
            along = np.atleast_1d(attributes.get(str(key).replace("/bc_type", "/associated_dims"), []))
            said |= dict.fromkeys(map(str, along), str(kind).lower() == "periodic")
    for name in filter(coordinates.__contains__, space):
        own, angle = coordinates[name], angle_of(coordinates[name].attrs)
        if "periodic" in own.attrs:
            said[name] = own.attrs["periodic"].lower() in ("1", "true", "yes")
        elif angle == "latitude":
            said[name] = False
        elif (angle == "longitude" or "modulo" in own.attrs) and own.size > 1:
            turn = float(text) if (text := own.attrs.get("modulo", "")).replace(".", "").isdigit() else 360
            step = np.median(np.abs(np.diff(own.values.astype(float))))
            said[name] = bool(abs(own.size * step - turn) < step / 2)
    return {name: said[name] for name in space if name in said}


def _is_lasting(name: object, value: xr.DataArray) -> bool:
    """Whether a single value, such as a level, holds for a forecast too, as a date does not."""
    is_time = letter_of(str(name), value.attrs, False) == "t" or name == "step"
    return value.dtype.kind in "iuf" and not is_time and "grid_mapping_name" not in value.attrs


def _grid_mapping(array: xr.DataArray) -> str:
    return str(array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping", ""))


def _projections(source: OpenFile, array: xr.DataArray) -> dict[str, xr.Variable]:
    """The variables that `grid_mapping` names, as in "crs" or "crs: x y", with all their attributes."""
    named = (
        (name, source.dataset.variables.get(name)) for name in _grid_mapping(array).replace(":", " ").split()
    )
    return {
        name: xr.Variable((), np.int32(0), own.attrs)
        for name, own in named
        if own is not None and not own.ndim
    }


def _coordinate(
    source: OpenFile, array: xr.DataArray, dimension_of: dict[str, str], letter: str
) -> xr.Variable | None:
    """The values along an axis, with a row for each trajectory if theirs differ.

    Beside an array with unnamed axes, they are a vector that is named for the axis and has its length.
    """
    dimension, runs, variables = dimension_of[letter], dimension_of.get("n"), source.dataset.variables
    size, count = array.sizes[dimension], array.sizes.get(runs, 1)
    if not is_unnamed(dimension):
        names = OF_EACH_RUN.format(dimension), *(VECTORS["t"] if letter == "t" else ())
        each = [
            variables[name]
            for name in names
            if name in variables and {*variables[name].dims} == {runs, dimension}
        ]
        if each:
            return _once_if_alike(each[0].transpose(runs, dimension), source.name)
        own = array.coords[dimension].variable.to_base_variable() if dimension in array.coords else None
        return own if own is None or own.dtype.kind in "iufmM" or times.is_dated(own.values) else None
    group = "".join(str(array.name).rpartition("/")[:2])
    for name in VECTORS[letter]:
        own = variables.get(group + name, variables.get(name))
        if own is None or own.dtype.kind not in "iuf" or own is variables[array.name]:
            continue
        lengths = size, size + (letter == "t")
        is_stack = own.dims[:1] == (GROUPS,)
        if (is_stack or own.ndim < 3) and (own[0] if is_stack else own).squeeze().shape in zip(lengths):
            rows = len(own) if is_stack else 1
        elif letter == "t" and own.ndim == 2 and own.shape[1] in lengths and len(own) == count not in lengths:
            rows = count
        else:
            continue
        limits.check_count(f"{name} in {source.name}", own.size, "values", limits.MOST_FRAMES)
        values = own.values.reshape(rows, -1)[:, :size]
        return _once_if_alike(xr.Variable(("n", letter), values, own.attrs), source.name)
    return None


def _widened(axis: xr.Variable | None) -> xr.Variable | None:
    """Steps and continued times would wrap around in a small or unsigned type."""
    return axis.astype(np.int64) if axis is not None and axis.dtype.kind in "iu" else axis


def _once_if_alike(rows: xr.Variable, file: str) -> xr.Variable:
    limits.check_count(f"A coordinate in {file}", rows.size, "values", limits.MOST_FRAMES)
    rows = rows.compute()
    return rows[0] if times.once_if_alike(rows.values).ndim == 1 else rows
