"""NetCDF and Zarr, opened below the level at which xarray reads coordinates."""

import base64
import importlib.util
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from jaxpde.data.files.formats.hdf5 import open_hdf5
from jaxpde.data.files.source import NAMELESS, RawFile, of_arrays, on_disk, unnamed

_DIMENSIONS = "_ARRAY_DIMENSIONS"
# Numbers that stand for a gap by custom: nines, the ends of 16 and 32 bits, and anything from 1e20 on.
_CODE = re.compile(r"-?(?:99+(?:\.9+|\.25)?|3276[78]|65535|214748364[78]|\S+e\+(?:[2-9]\d|\d{3})|inf)")


def open_netcdf(file: Path) -> RawFile:
    is_hdf5, has_library = h5py.is_hdf5(file), importlib.util.find_spec("netCDF4")
    if is_hdf5 and not has_library:
        return replace(open_hdf5(file), is_netcdf=True)
    store: Any = (xr.backends.NetCDF4DataStore.open if has_library else xr.backends.ScipyDataStore)(str(file))
    try:
        variables, attributes = store.load()
        # The library reads zeros past the end of a NetCDF-3 file, as of a download that broke off.
        declared = sum(variable.nbytes for variable in variables.values())
        if not is_hdf5 and declared > (size := file.stat().st_size):
            raise ValueError(f"it declares {declared:,} bytes of values, and holds {size:,}")
    except BaseException:
        store.close()
        raise
    return RawFile(variables, attributes, is_netcdf=True, close=store.close)


def open_zarr(folder: Path) -> RawFile:
    """A lone array or a group, with or without the names of dimensions."""
    import zarr

    root = zarr.open(store=zarr.storage.LocalStore(folder, read_only=True), mode="r")
    if isinstance(root, zarr.Array):
        arrays, attributes = {NAMELESS: root}, {}
    else:
        root = zarr.open_group(root.store, mode="r", use_consolidated=False)
        members = sorted(root.members(max_depth=None))
        arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}
        attributes = dict(root.attrs)
    named = {name: own for name, array in arrays.items() if "/" not in name and (own := _dimensions(array))}
    raw = of_arrays({name: array for name, array in arrays.items() if name not in named}, attributes)
    variables = dict(raw.variables)
    for name, dimensions in named.items():
        array = arrays[name]
        dimensions = [own or other for own, other in zip(dimensions, unnamed(name, array.ndim), strict=True)]
        dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
        variables[name] = on_disk(dimensions, array.shape, dtype, array.__getitem__)
    for name, variable in variables.items():
        variable.attrs = _attributes(arrays[f"{raw.groups[0]}/{name}" if name not in arrays else name])
    return replace(raw, variables=variables)


def _dimensions(array: Any) -> Any:
    return array.attrs.get(_DIMENSIONS) or getattr(array.metadata, "dimension_names", None)


def _attributes(array: Any) -> dict[str, Any]:
    attributes = {name: value for name, value in array.attrs.items() if name != _DIMENSIONS}
    fill = array.metadata.fill_value
    if array.dtype.kind not in "iuf":
        attributes.pop("_FillValue", None)
    elif isinstance(marked := attributes.get("_FillValue"), str):  # xarray's form of a float in version 3
        is_word = marked.lstrip("-").lower() in ("nan", "infinity")
        attributes["_FillValue"] = (
            float(marked) if is_word else struct.unpack("<d", base64.b64decode(marked))[0]
        )
    elif array.metadata.zarr_format == 2 and fill is not None and _marks_gaps(fill, array):
        attributes.setdefault("_FillValue", fill)
    return attributes


def _marks_gaps(fill: Any, array: Any) -> bool:
    """Version 2 has one field for the mark of a gap and for what unwritten cells hold, such as 0, 1 or 293.

    An array with named dimensions may come from xarray, which always means a mark, as with -1 or 255.
    """
    is_unlikely = fill < 0 or (array.dtype.kind in "iu" and fill == np.iinfo(array.dtype).max)
    is_code = _CODE.fullmatch(str(fill).removesuffix(".0"))
    return bool(is_code or "scale_factor" in array.attrs or (is_unlikely and _dimensions(array)))
