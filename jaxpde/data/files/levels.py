"""Files that hold one variable at different levels, and variables whose channels go by the same name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxpde.data.axes import letter_of
from jaxpde.data.files.pieces import FileVariable
from jaxpde.data.labels import Labels

_PRESSURES = ("hPa", "Pa", "mb", "mbar", "millibar", "millibars")


def by_level(pieces: Sequence[FileVariable], join: str | None) -> tuple[list[list[FileVariable]], Labels]:
    """One variable's pieces in groups that follow each other as channels, and the labels of them all.

    Where files differ in any other single value, such as a member's number, that is a parameter.
    """
    first = pieces[0].labels
    marks = [_marks(piece.labels) for piece in pieces]
    shared = [name for name in marks[0] if all(name in own for own in marks)]
    differing = [name for name in shared if len({own[name] for own in marks}) > 1]
    levels = [name for name in differing if join != "n" and _is_level(name, first.coordinates[name].attrs)]
    single = [name for name in differing if name not in levels and all(len(own[name]) == 1 for own in marks)]
    pieces = [_as_parameters(piece, single) for piece in pieces]
    first = pieces[0].labels
    if not levels:
        return [pieces], first
    name, (quantity,) = levels[0], first.quantities
    groups: dict[tuple, list[FileVariable]] = {}
    for piece, own in zip(pieces, marks, strict=True):
        groups.setdefault(own[name], []).append(piece)
    values = [value for group in groups for value in group]
    inner = {other: size for other, size in quantity.components.items() if other != name}
    outermost = [other for other, size in quantity.components.items() if size > 1 or other == name][:1]
    is_split = all(len(group) == 1 for group in groups) or outermost == [name]
    if len(levels) > 1 or len(set(values)) < len(values) or not is_split:
        raise ValueError(
            f"{pieces[0].file} and the other files hold {quantity.name} at levels that overlap or do not "
            f"follow each other: {name} is {', '.join(str(list(own)) for own in groups)}. Give each once."
        )
    coordinate = xr.Variable(name, np.array(values), first.coordinates[name].attrs)
    quantity = replace(quantity, components={name: len(values), **inner})
    labels = replace(first, quantities=(quantity,), coordinates={**first.coordinates, name: coordinate})
    return list(groups.values()), labels


def side_by_side(variables: Sequence[Labels]) -> tuple[tuple, dict[str, xr.Variable]]:
    """The quantities and coordinates of all. With t at 500 hPa and u at 850, the second has `level_u`."""
    quantities, coordinates, sizes = [], dict[str, xr.Variable](), dict[str, int]()
    for labels in variables:
        (quantity,), renamed = labels.quantities, {}
        for name, own in _marks(labels).items():
            if name in coordinates and tuple(coordinates[name].values.ravel().tolist()) != own:
                renamed[name] = f"{name}_{quantity.name}"
        for name, size in quantity.components.items():
            if sizes.setdefault(name, size) != size:
                renamed[name] = f"{name}_{quantity.name}"
        for name, coordinate in labels.coordinates.items():
            dimensions = [renamed.get(str(d), d) for d in coordinate.dims]
            coordinates[renamed.get(name, name)] = xr.Variable(
                dimensions, coordinate.values, coordinate.attrs
            )
        components = {renamed.get(name, name): size for name, size in quantity.components.items()}
        order = tuple(renamed.get(name, name) for name in quantity.order)
        quantities.append(replace(quantity, components=components, order=order))
    return tuple(quantities), coordinates


def _marks(labels: Labels) -> dict[str, tuple]:
    """The values that tell a variable's channels apart, or that hold for all of them."""
    (quantity,) = labels.quantities
    return {
        name: tuple(own.values.ravel().tolist())
        for name, own in labels.coordinates.items()
        if name in quantity.components
        or (not own.ndim and name not in quantity.attributes.get("grid_mapping", ""))
    }


def _is_level(name: str, attributes: Mapping[Any, Any]) -> bool:
    is_vertical = "positive" in attributes or attributes.get("units") in _PRESSURES
    return (
        is_vertical
        or letter_of(name, attributes, False) == "c"
        or name.lower().startswith(("height", "alt", "pres"))
    )


def _as_parameters(piece: FileVariable, names: Sequence[str]) -> FileVariable:
    coordinates, runs = dict(piece.labels.coordinates), piece.variable.sizes.get("n", 1)
    parameters = {name: np.repeat(coordinates.pop(name).values, runs) for name in names}
    return replace(
        piece, labels=replace(piece.labels, coordinates=coordinates), parameters=piece.parameters | parameters
    )
