"""Which variables of a file to read, and which axis each of their dimensions is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxpde.data import times
from jaxpde.data.axes import POINTS, SPACE, letter_of, parse_axes
from jaxpde.data.files.pieces import VECTORS, FileVariable, coordinates_of_points, piece_of
from jaxpde.data.files.source import GROUPS, OpenFile, are_numbered, is_unnamed
from jaxpde.validation import choices

_MOST_LISTED = 40


def choose_pieces(
    sources: Sequence[OpenFile], variable: str | Sequence[str] | None, axes: str | None, fields: bool = True
) -> list[list[FileVariable]]:
    """For each variable, its piece in every file that holds it. `fields` must have time and space."""
    names = _chosen_names(sources, variable)
    for source in sources:
        if not any(name in source.dataset for name in names):
            raise ValueError(f"{source.name} does not hold {' or '.join(names)}. Leave that file out.")
    # Variables with fewer dimensions, such as a fixed height map, share those of the fullest.
    fullest = max((s.dataset[name] for s in sources for name in names if name in s.dataset), key=np.ndim)
    if fullest.sizes.get(GROUPS) == 1 and _names_own_runs(axes, fullest):
        sources = [replace(s, dataset=s.dataset.isel({GROUPS: 0}, missing_dims="ignore")) for s in sources]
        fullest = fullest[0]
    shorts = [name.rsplit("/", 1)[-1] for name in names]
    labels = names if len(set(shorts)) < len(shorts) else shorts
    pieces = [
        [
            piece_of(source, name, label, _letters(source, source.dataset[name], axes, fullest))
            for source in sources
            if name in source.dataset
        ]
        for name, label in zip(names, labels, strict=True)
    ]
    held = {dimension for own in pieces for dimension in own[0].variable.dims}
    if fields and ("t" not in held or not held & set(SPACE)):
        raise _unknown_axes(sources[0], fullest)
    return pieces


def _names_own_runs(axes: str | None, array: xr.DataArray) -> bool:
    """Whether `axes` is for the array within one group, such as sim1, and has the trajectories there."""
    letters = [letter for letter in str(axes or "") if letter.isalpha()]
    return "n" in letters and len(letters) == array.ndim - 1 and is_unnamed(array.dims[-1])


def _chosen_names(sources: Sequence[OpenFile], variable: str | Sequence[str] | None) -> list[str]:
    where = sources[0].name + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    arrays = {
        str(name): (source, own)
        for source in sources
        for name, own in source.dataset.data_vars.items()
        if own.ndim >= 2 or any(_letter(source, d) in {*SPACE, *"t" * bool(variable)} for d in own.dims)
    }
    if not arrays:
        raise ValueError(f"{where} has no variable with both a time and a space dimension. Check the file.")
    if variable is None:
        if sources[0].state:
            return list(sources[0].state)
        fields = [name for name, found in arrays.items() if _may_be_a_field(*found)] or list(arrays)
        if len(fields) > 1 and are_numbered(groups := [name.partition("/")[0] for name in fields]):
            _check_alike(where, groups, [arrays[name][1] for name in fields])
        if len(fields) > 1:
            listed = ", ".join(fields[:_MOST_LISTED]) + ", ..." * (len(fields) > _MOST_LISTED)
            raise ValueError(
                f"{where} holds several fields. Give the variable, one of: {listed}. Several become channels."
            )
        return fields

    def in_full(name: Any) -> str:
        if len(sources[0].groups) == 1 and name not in arrays:
            name = str(name).lstrip("/").removeprefix(f"{sources[0].groups[0]}/")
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


def _check_alike(where: str, groups: list[str], fields: list[xr.DataArray]) -> None:
    """Numbered groups were not stacked, so they differ."""
    other = next((field for field in fields if field.shape != fields[0].shape), None)
    if other is not None and len(set(groups)) == len(groups):
        raise ValueError(
            f"In {where}, {fields[0].name} has the shape {fields[0].shape} and {other.name} has "
            f"{other.shape}. Groups are read together only if they are alike. Give one as the variable, "
            "or save each as a file of its own, which may differ in length."
        )


def _may_be_a_field(source: OpenFile, array: xr.DataArray) -> bool:
    """Not a vector, which MATLAB stores as a matrix, nor a variable that is known to lack time or space."""
    letters = {_letter(source, dimension) for dimension in array.dims}
    if None not in letters:
        return "t" in letters and bool(letters & set(SPACE + POINTS))
    if array.ndim == 2 and str(array.name).rsplit("/", 1)[-1] in VECTORS["t"]:
        return False  # each trajectory's times
    return sum(size > 1 for dimension, size in array.sizes.items() if dimension != GROUPS) > 1


def _letter(source: OpenFile, dimension: object) -> str | None:
    name, coordinate = str(dimension), source.dataset.variables.get(dimension)
    if coordinate is None or coordinate.dims != (name,):
        letter = letter_of(name, {}, dated=False)
    else:
        letter = letter_of(name, coordinate.attrs, times.is_dated(coordinate.values))
    return source.letters.get(name) or letter or (POINTS if coordinates_of_points(source, name) else None)


def _letters(source: OpenFile, array: xr.DataArray, axes: str | None, fullest: xr.DataArray) -> list[str]:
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
    if (
        "?" in letters
        or len(set(single)) < len(single)
        or not set(single) & {*SPACE, POINTS, "t"}
        or (POINTS in single and set(single) & set(SPACE))
    ):
        raise _unknown_axes(source, array)
    return letters


def _unknown_axes(source: OpenFile, array: xr.DataArray) -> ValueError:
    if any(map(is_unnamed, array.dims)):
        fault = f"{source.name} does not say what the axes {array.shape} of {array.name} are"
    else:
        fault = (
            f"The dimensions of {array.name} in {source.name} are {dict(array.sizes)}, "
            "and their names do not say which is time and which is space"
        )
    return ValueError(f'{fault}. Give axes, in that order, from n, t, x, y, z, p and c, as in "n t x".')
