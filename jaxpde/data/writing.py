"""Data sets under names that NetCDF accepts, and back."""

import importlib.util
import numbers
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_OWN_NAME = "jaxpde_name"
_LONGEST_NAME = 60  # of up to four bytes each, where 256 are allowed


def write(dataset: "xr.Dataset", path: Path) -> None:
    """A variable such as %RH is renamed, and keeps its own name as an attribute."""
    dataset, renamed = dataset.copy(), dict[Hashable, str]()
    taken = {*dataset.variables, *dataset.dims}
    for name in sorted(taken, key=str):
        if (legal := _legal(str(name))) != name:
            while legal in taken:
                legal += "_"
            taken.add(legal)
            renamed[name] = legal
    for name, variable in dataset.variables.items():
        variable.attrs = _writable(variable.attrs) | ({_OWN_NAME: str(name)} if name in renamed else {})
    dataset.attrs = _writable(dataset.attrs)
    has_version_4 = any(map(importlib.util.find_spec, ("netCDF4", "h5netcdf")))
    dataset.rename(renamed).to_netcdf(path, engine=None if has_version_4 else "scipy")


def with_own_names(dataset: "xr.Dataset") -> "xr.Dataset":
    own = {name: v.attrs.pop(_OWN_NAME) for name, v in dataset.variables.items() if _OWN_NAME in v.attrs}
    return dataset.rename(own) if own else dataset


def _legal(name: str) -> str:
    """SciPy's writer, which serves where netCDF4 is absent, accepts less."""
    from xarray.backends.netcdf3 import is_valid_nc3_name

    if importlib.util.find_spec("netCDF4"):
        is_legal = re.fullmatch(r"\w[^/\x00-\x1f\x7f]*(?<! )", name)
    else:
        is_legal = name and name.isascii() and is_valid_nc3_name(name)  # type: ignore[assignment]
    if is_legal and len(name.encode()) < 4 * _LONGEST_NAME:
        return name
    word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:_LONGEST_NAME]
    return word if word and is_valid_nc3_name(word) else f"{word}_values".lstrip("_")


def _writable(attributes: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """Text and numbers as they are, and anything else, such as a dict in a Zarr store, as text."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple) and value and all(isinstance(v, numbers.Real) for v in value):
            value = np.asarray(value)
        is_number = isinstance(value, numbers.Real | np.ndarray | np.bool_)
        if not is_number or (array := np.asarray(value)).dtype.kind not in "biuf" or array.ndim > 1:
            return str(value)
        if array.dtype.kind in "biu":  # NetCDF-3 has no wider whole numbers
            return array.astype("i4" if np.all(array.astype("i4") == array) else float)[()]
        return array.astype(np.result_type(array, np.float32))[()]

    return {_legal(str(name)): plain(value) for name, value in attributes.items()}
