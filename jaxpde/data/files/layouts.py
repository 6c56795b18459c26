"""The HDF5 layouts of The Well, PDEBench and PDEArena, whose axes are known though not named."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxpde.data.axes import SPACE
from jaxpde.data.files.hdf5 import GROUPS
from jaxpde.data.files.source import Source, is_unnamed

_COMPONENTS = ("component", "second_component")
_COMPRESSIBLE = ("density", "pressure", "Vx", "Vy", "Vz")


def recognised(source: Source) -> Source:
    """With named dimensions if it has one of the layouts, and every size agrees with that. Else as it is."""
    for layout in _well, _coordinates_at_the_root, _group_per_trajectory, _incompressible, _arena:
        try:
            found = layout(source)
        except (KeyError, ValueError):
            continue
        if found.state:
            return found
    return source


def _well(source: Source) -> Source:
    given, attributes = source.dataset.variables, source.dataset.attrs
    space = _listed(attributes["dimensions/spatial_dims"])
    variables, state = dict[str, xr.Variable](), []
    for rank, group in (0, "t0_fields"), (1, "t1_fields"), (2, "t2_fields"), (None, "scalars"):
        for name in _listed(attributes.get(f"{group}/field_names", [])):
            own = given[f"{group}/{name}"]
            leading = [d for d, flag in (("n", "sample"), ("time", "time")) if own.attrs[f"{flag}_varying"]]
            if rank is None:
                variables |= (
                    {} if "time" in leading else {name: _named(own if leading else own.squeeze(), leading)}
                )
                continue
            varying = np.broadcast_to(own.attrs.get("dim_varying", True), len(space))
            # A direction in which a field is uniform is either absent or of length 1.
            uniform = [d for d, varies in zip(space, varying, strict=True) if not varies]
            held = [d for d in space if d not in uniform or own.ndim == len(leading) + len(space) + rank]
            named = _named(own, [*leading, *held, *_COMPONENTS[:rank]])
            variables[f"{group}/{name}"] = named.isel(dict.fromkeys(uniform, 0), missing_dims="ignore")
            state += [f"{group}/{name}"] * ("time" in leading)
    coordinates = {name: given[f"dimensions/{name}"] for name in ("time", *space)}
    letters = dict(zip(space, SPACE, strict=False)) | dict.fromkeys(_COMPONENTS, "c")
    return replace(_laid_out(source, variables, coordinates, state), letters=letters)


def _coordinates_at_the_root(source: Source) -> Source:
    """PDEBench's `tensor`, or its compressible fields."""
    given = source.dataset.variables
    space = [letter for letter in SPACE if f"{letter}-coordinate" in given]
    coordinates = {letter: given[f"{letter}-coordinate"] for letter in ("t", *space)}
    variables = {}
    for name in filter(given.__contains__, ("tensor", *_COMPRESSIBLE)):
        # Its generators can leave an axis for their one device in front.
        own = given[name][0] if given[name].shape[: -len(space) - 2] == (1,) else given[name]
        variables[name] = _named(own, ["n", "t", *space])
    return _laid_out(source, variables, coordinates, list(variables))


def _group_per_trajectory(source: Source) -> Source:
    given = source.dataset.variables
    if given["data"].dims[0] != GROUPS:
        return source
    space = [letter for letter in SPACE if f"grid/{letter}" in given]
    coordinates = {letter: given[f"grid/{letter}"][0] for letter in ("t", *space)}
    return _laid_out(
        source, {"data": _named(given["data"], [GROUPS, "t", *space, "c"])}, coordinates, ["data"]
    )


def _incompressible(source: Source) -> Source:
    given = source.dataset.variables
    dimensions = {"velocity": "n t x y component", "particles": "n t x y c", "force": "n x y component"}
    variables = {name: _named(given[name], own.split()) for name, own in dimensions.items()}
    return _laid_out(source, variables, {"t": given["t"]}, ["velocity", "particles"])


def _arena(source: Source) -> Source:
    given = source.dataset.variables
    (split,) = {str(name).partition("/")[0] for name in given}
    variables = {f"{split}/{name}": _named(given[f"{split}/{name}"], "ntxy") for name in ("u", "vx", "vy")}
    known = {"buo_y": _named(given[f"{split}/buo_y"], "n")} if f"{split}/buo_y" in given else {}
    return _laid_out(source, variables | known, {d: given[f"{split}/{d}"] for d in "txy"}, list(variables))


def _laid_out(
    source: Source,
    variables: Mapping[str, xr.Variable],
    coordinates: Mapping[str, xr.Variable],
    state: Sequence[str],
) -> Source:
    """A coordinate may have a row for each trajectory, and PDEBench's times one entry too many."""
    dataset = xr.Dataset(variables)
    for name, own in coordinates.items():
        values = own.values if own.ndim == 1 else own[0].values
        spare = name == "t" and len(values) == dataset.sizes[name] + 1
        dataset.coords[name] = values[:-1] if spare else values
    constants = {name: v for name, v in source.dataset.attrs.items() if isinstance(v, numbers.Real)}
    constants |= {name: own.item() for name, own in dataset.data_vars.items() if not own.ndim}
    for name, value in constants.items():
        if "n" in dataset.sizes and "/" not in name and not name.startswith("n_"):
            dataset[name] = "n", np.full(dataset.sizes["n"], value)
    # Other arrays stay within reach, for a user who names them and their axes.
    others = {name: own for name, own in source.dataset.data_vars.items() if name not in dataset.variables}
    dataset = dataset.assign({name: own for name, own in others.items() if all(map(is_unnamed, own.dims))})
    return Source(source.name, dataset, state=tuple(state))


def _named(variable: xr.Variable, dimensions: Sequence[str]) -> xr.Variable:
    named = variable.copy(deep=False)
    named.dims = tuple(dimensions)
    return named


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
