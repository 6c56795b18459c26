"""The layouts of The Well, PDEBench, PDEArena and neuraloperator, whose axes are known though not named."""

import numbers
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from jaxpde.data.axes import OF_EACH_RUN, SPACE
from jaxpde.data.files.source import GROUPS, OpenFile, is_unnamed, on_disk, unnamed

_COMPONENTS = ("component", "second_component")
_COMPRESSIBLE = ("density", "pressure", "Vx", "Vy", "Vz")


def recognised(source: OpenFile) -> OpenFile:
    """With named dimensions if it has one of the layouts, and every size agrees with that. Else as it is."""
    for layout in (
        _well,
        _coordinates_at_the_root,
        _data_and_grid,
        _incompressible,
        _arena,
        _inputs_and_outputs,
    ):
        try:
            found = layout(source)
        except (KeyError, ValueError):
            continue
        if found is not source:
            return found
    return source


def _well(source: OpenFile) -> OpenFile:
    given, attributes = source.dataset.variables, source.dataset.attrs
    space = _listed(attributes["dimensions/spatial_dims"])
    variables, state, constants = dict[str, xr.Variable](), [], {}
    for rank, group in (0, "t0_fields"), (1, "t1_fields"), (2, "t2_fields"), (None, "scalars"):
        for name in _listed(attributes.get(f"{group}/field_names", [])):
            own = given[f"{group}/{name}"]
            leading = [d for d, flag in (("n", "sample"), ("time", "time")) if own.attrs[f"{flag}_varying"]]
            if rank is None:
                if leading == ["n"]:
                    variables[name] = _named(own, leading)
                elif not leading and own.size == 1:
                    constants[name] = own.values.item()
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
    found = _laid_out(source, variables, coordinates, state)
    return replace(found, letters=letters, constants={**found.constants, **constants}) if state else source


def _coordinates_at_the_root(source: OpenFile) -> OpenFile:
    """PDEBench's `tensor`, or its compressible fields, of many runs or of one."""
    given = source.dataset.variables
    sizes = {
        letter: given[f"{letter}-coordinate"].size for letter in SPACE if f"{letter}-coordinate" in given
    }
    space = [letter for letter, size in sizes.items() if size > 1]
    coordinates = {letter: given[f"{letter}-coordinate"] for letter in ("t", *space)}
    variables = {}
    for name in filter(given.__contains__, ("tensor", *_COMPRESSIBLE)):
        own = given[name]
        # Its generators can leave axes for the directions that they lack, and in front for their one device.
        while own.ndim > len(space) + 1 and own.shape[-1] == 1:
            own = own[..., 0]
        own = own[0] if own.shape[: -len(space) - 2] == (1,) else own
        variables[name] = _named(own, ["n", "t", *space][own.ndim == len(space) + 1 :])
    return _laid_out(source, variables, coordinates, list(variables))


def _data_and_grid(source: OpenFile) -> OpenFile:
    """PDEBench's `data` beside `grid`: in a group for each run, or of one run at the root."""
    given = source.dataset.variables
    runs = [GROUPS] * (given["data"].dims[:1] == (GROUPS,))
    space = [letter for letter in SPACE if f"grid/{letter}" in given]
    coordinates = {letter: given[f"grid/{letter}"] for letter in ("t", *space)}
    dimensions = [*runs, "t", *space, "c"][: max(given["data"].ndim, len(runs) + 1 + len(space))]
    known = {str(name): own for name, own in given.items() if own.dims == (GROUPS,)}
    return _laid_out(source, known | {"data": _named(given["data"], dimensions)}, coordinates, ["data"])


def _incompressible(source: OpenFile) -> OpenFile:
    given = source.dataset.variables
    dimensions = {"velocity": "n t x y component", "particles": "n t x y c", "force": "n x y component"}
    single = given["velocity"].ndim == 4
    variables = {name: _named(given[name], own.split()[single:]) for name, own in dimensions.items()}
    return _laid_out(source, variables, {"t": given["t"]}, ["velocity", "particles"])


def _arena(source: OpenFile) -> OpenFile:
    given = source.dataset.variables
    (split,) = {str(name).partition("/")[0] for name in given}
    variables = {f"{split}/{name}": _named(given[f"{split}/{name}"], "ntxy") for name in ("u", "vx", "vy")}
    known = {"buo_y": _named(given[f"{split}/buo_y"], "n")} if f"{split}/buo_y" in given else {}
    return _laid_out(source, variables | known, {d: given[f"{split}/{d}"] for d in "txy"}, list(variables))


def _inputs_and_outputs(source: OpenFile) -> OpenFile:
    """neuraloperator's `x` and `y`: a first state, and either the frames from it on or one later state."""
    given = source.dataset.variables
    x, y = given["x"], given["y"]
    if not source.name.lower().endswith((".pt", ".pth")) or x.ndim < 2:
        return source
    constants = {str(name): own.values.item() for name, own in given.items() if own.size == 1}
    if x.shape == y.shape:

        def read(index: tuple) -> np.ndarray:
            both = np.stack(
                [own[index[0], *index[2:]].values for own in (x, y)], int(isinstance(index[0], slice))
            )
            return both[:, index[1]] if isinstance(index[0], slice) else both[index[1]]

        pair = on_disk(unnamed("pair", x.ndim + 1), (len(x), 2, *x.shape[1:]), y.dtype, read)
        return replace(source, dataset=source.dataset.assign(pair=pair), constants=constants)
    if x.shape != y.shape[:1] + y.shape[2:]:
        return source
    # The second axis of y could be channels, unless x is where it begins.
    is_time = x.ndim == 2 and np.allclose(x[:1], y[:1, 0])
    dataset = xr.Dataset({"y": _named(y, ["n", "t", "space"])}) if is_time else source.dataset
    return replace(source, dataset=dataset, letters={"space": "x"}, state=("y",), constants=constants)


def _laid_out(
    source: OpenFile,
    variables: Mapping[str, xr.Variable],
    coordinates: Mapping[str, xr.Variable],
    state: Sequence[str],
) -> OpenFile:
    """A coordinate may have a row for each trajectory, and PDEBench's times one entry too many."""
    if not state:
        return source
    dataset = xr.Dataset(variables)
    runs = GROUPS if GROUPS in dataset.sizes else "n"
    for name, own in coordinates.items():
        spare = name == "t" and own.shape[-1:] == (dataset.sizes[name] + 1,)
        own = own[..., :-1] if spare else own
        if own.ndim == 2 and len(own) > 1:
            dataset.coords[OF_EACH_RUN.format(name)] = _named(own, [runs, name])
        dataset.coords[name] = (own if own.ndim == 1 else own[0]).values
    attributes = source.dataset.attrs
    constants = {
        name: value
        for name, value in attributes.items()
        if isinstance(value, numbers.Real) and "/" not in name and not name.startswith("n_")
    }
    constants = {
        name: value
        for name, value in (_configured(attributes) | constants).items()
        if name not in {*dataset.dims, "n"}
    }
    # Other arrays stay within reach, for a user who names them and their axes.
    others = {name: own for name, own in source.dataset.data_vars.items() if name not in dataset.variables}
    dataset = dataset.assign({name: own for name, own in others.items() if all(map(is_unnamed, own.dims))})
    dataset.attrs = {name: value for name, value in attributes.items() if name != "config"}
    return replace(source, dataset=dataset, state=tuple(state), constants=constants)


def _configured(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers in PDEBench's `config`, of the file or of each run."""
    if f"{GROUPS}/config" not in attributes:
        return dict(_numbers_in(str(attributes.get("config", ""))))
    each = [_numbers_in(_simulation(str(text))) for text in attributes[f"{GROUPS}/config"]]
    return {
        name: np.array([own[name] for own in each]) for name in each[0] if all(name in own for own in each)
    }


def _simulation(config: str) -> str:
    """Its short section `sim`, if it has one: a file can hold ten thousand of these."""
    return found[0] if (found := re.search(r"(?m)^sim:.*(?:\n(?: .*)?$)*", config)) else config


@lru_cache(maxsize=16)
def _numbers_in(config: str) -> dict[str, float]:
    import yaml

    found = {}
    with suppress(yaml.YAMLError, AttributeError):  # it is some other text
        settings = yaml.load(config, getattr(yaml, "CBaseLoader", yaml.BaseLoader))  # builds only text
        for name, value in settings.get("sim", settings).items():
            with suppress(ValueError, TypeError):
                found[name] = float(value)
    return found


def _named(variable: xr.Variable, dimensions: Sequence[str]) -> xr.Variable:
    named = variable.copy(deep=False)
    named.dims = tuple(dimensions)
    return named


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
