"""Which variables of a file to read, and which axis each of their dimensions is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from jaxpde.data import times
from jaxpde.data.axes import SPACE, VERSIONS, letter_of, parse_axes
from jaxpde.data.files.hdf5 import GROUPS
from jaxpde.data.files.source import Source, is_unnamed
from jaxpde.data.labels import Labels, Quantity, kept
from jaxpde.data.trajectories import real_type
from jaxpde.validation import choices

_MOST_LISTED = 40
# What files without named dimensions call their coordinates.
_VECTORS = {"t": ("t", "tt", "time", "times"), "x": ("x",), "y": ("y",), "z": ("z",)}


@dataclass(frozen=True)
class Piece:
    """One variable of one file. Its dimensions are renamed to letters, and its components to c0, c1, ..."""

    file: str
    variable: xr.Variable
    labels: Labels
    parameters: dict[str, np.ndarray]


def choose_pieces(
    sources: Sequence[Source], variable: str | Sequence[str] | None, axes: str | None
) -> list[list[Piece]]:
    """For each variable, its piece in every file that holds it."""
    names = _chosen_names(sources, variable)
    for source in sources:
        if not any(name in source.dataset for name in names):
            raise ValueError(f"{source.name} does not hold {' or '.join(names)}. Leave that file out.")
    # Variables with fewer dimensions, such as a fixed height map, share those of the fullest.
    fullest = max((s.dataset[name] for s in sources for name in names if name in s.dataset), key=np.ndim)
    pieces = [
        [_piece(source, name, axes, fullest) for source in sources if name in source.dataset]
        for name in names
    ]
    if not any("t" in own[0].variable.dims for own in pieces):
        raise _unknown_axes(sources[0], fullest)
    return pieces


def _chosen_names(sources: Sequence[Source], variable: str | Sequence[str] | None) -> list[str]:
    where = sources[0].name + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    arrays = {
        str(name): (source, own)
        for source in sources
        for name, own in source.dataset.data_vars.items()
        if own.ndim >= 2 or any(_letter(source, d) in set(SPACE) for d in own.dims)
    }
    if not arrays:
        raise ValueError(f"{where} has no variable with both a time and a space dimension. Check the file.")
    if variable is None:
        if sources[0].state:
            return list(sources[0].state)
        fields = [name for name, found in arrays.items() if _may_be_a_field(*found)] or list(arrays)
        if len(fields) > 1:
            listed = ", ".join(fields[:_MOST_LISTED]) + ", ..." * (len(fields) > _MOST_LISTED)
            raise ValueError(
                f"{where} holds several fields. Give the variable, one of: {listed}. Several become channels."
            )
        return fields

    def in_full(name: Any) -> str:
        found = [known for known in arrays if f"/{known}".endswith(f"/{str(name).lstrip('/')}")]
        if name not in arrays and len(found) != 1:
            fault = "Ambiguous" if found else "Unknown"
            raise ValueError(
                f"{fault} variable {name!r}. {choices(name, (found or [*arrays])[:_MOST_LISTED])}"
            )
        return name if name in arrays else found[0]

    names = [in_full(name) for name in (variable if isinstance(variable, list | tuple) else [variable])]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"variable={variable!r} must name each field once.")
    return names


def _may_be_a_field(source: Source, array: xr.DataArray) -> bool:
    """Not a vector, which MATLAB stores as a matrix, nor a variable that is known to lack time or space."""
    letters = {_letter(source, dimension) for dimension in array.dims}
    if None not in letters:
        return "t" in letters and bool(letters & set(SPACE))
    return sum(size > 1 for dimension, size in array.sizes.items() if dimension != GROUPS) > 1


def _letter(source: Source, dimension: object) -> str | None:
    name, coordinate = str(dimension), source.dataset.variables.get(dimension)
    if coordinate is None or coordinate.dims != (name,):
        return source.letters.get(name) or letter_of(name, {}, dated=False)
    return source.letters.get(name) or letter_of(name, coordinate.attrs, times.is_dated(coordinate.values))


def _letters(source: Source, array: xr.DataArray, axes: str | None, fullest: xr.DataArray) -> list[str]:
    if axes is not None:
        like = fullest if set(array.dims) < set(fullest.dims) else array
        stacked = like.dims[0] == GROUPS and is_unnamed(like.dims[-1]) and "n" not in str(axes)
        given = "n" * stacked + parse_axes(axes, like.shape[stacked:])
        return [given[like.dims.index(dimension)] for dimension in array.dims]
    # A named dimension of length 1, such as a height of 2 m, is harmless as a channel.
    letters = [
        _letter(source, name) or ("c" if size == 1 and not is_unnamed(name) else "?")
        for name, size in array.sizes.items()
    ]
    single = [letter for letter in letters if letter != "c"]
    if "?" in letters or len(set(single)) < len(single) or not set(single) & set(SPACE):
        raise _unknown_axes(source, array)
    return letters


def _unknown_axes(source: Source, array: xr.DataArray) -> ValueError:
    if any(map(is_unnamed, array.dims)):
        fault = f"{source.name} does not say what the axes {array.shape} of {array.name} are"
    else:
        fault = (
            f"The dimensions of {array.name} in {source.name} are {dict(array.sizes)}, "
            "and their names do not say which is time and which is space"
        )
    return ValueError(f'{fault}. Give axes, in that order, from n, t, x, y, z and c, as in "n t x".')


def _piece(source: Source, name: str, axes: str | None, fullest: xr.DataArray) -> Piece:
    array = source.dataset[name]
    real_type(f"{name} in {source.name}", array.dtype)
    letters = _letters(source, array, axes, fullest)
    short = name.rsplit("/", 1)[-1]
    renamed = {
        str(d): (f"{short}_c" if letter == "c" else letter) if is_unnamed(d) else str(d)
        for d, letter in zip(array.dims, letters, strict=True)
    }
    dimension_of = {
        letter: str(d) for d, letter in zip(array.dims, letters, strict=True) if letter in "ntxyz"
    }
    components = {
        renamed[d]: array.sizes[d] for d, letter in zip(renamed, letters, strict=True) if letter == "c"
    }

    def vector(letter: str) -> xr.Variable | None:
        return _coordinate(source, array, dimension_of[letter], letter) if letter in dimension_of else None

    steady = {d for d, letter in zip(array.dims, letters, strict=True) if letter not in ("n", "t", VERSIONS)}
    coordinates = {str(k): own.variable for k, own in array.coords.items() if set() < set(own.dims) <= steady}
    coordinates |= {str(own.dims[0]): own for own in map(vector, SPACE) if own is not None}
    stamps = None if (raw := vector("t")) is None else times.decoded(raw)
    labels = Labels(
        {letter: renamed[dimension] for letter, dimension in dimension_of.items()},
        (Quantity(short, components, kept(array.attrs), tuple(renamed.values())),),
        {key: xr.Variable(own.dims, own.values, kept(own.attrs)) for key, own in coordinates.items()},
        None if stamps is None else stamps.values,
        {} if stamps is None else kept(stamps.attrs),
    )
    runs = dimension_of.get("n")
    parameters = {str(k): own.values for k, own in source.dataset.variables.items() if own.dims == (runs,)}
    variable = array.variable.copy(deep=False)
    variable.dims = tuple(f"c{axis}" if letter == "c" else letter for axis, letter in enumerate(letters))
    return Piece(source.name, variable, labels, parameters)


def _coordinate(source: Source, array: xr.DataArray, dimension: str, letter: str) -> xr.Variable | None:
    """Beside an array with unnamed axes, a vector that is named for the axis and has its length."""
    if not is_unnamed(dimension):
        own = array.coords[dimension].variable.to_base_variable() if dimension in array.coords else None
        return own if own is None or own.dtype.kind in "iufmM" or times.is_dated(own.values) else None
    size, group = array.sizes[dimension], "".join(str(array.name).rpartition("/")[:2])
    for name in _VECTORS[letter]:
        own = source.dataset.variables.get(group + name, source.dataset.variables.get(name))
        if own is not None and own.dtype.kind in "iuf":
            own = own.isel({GROUPS: 0}, missing_dims="ignore")
            if own.squeeze().shape in ((size,), (size + (letter == "t"),)):
                return xr.Variable(letter, own.values.ravel()[:size], own.attrs)
    return None
