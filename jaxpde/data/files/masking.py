"""The marks of a missing value that xarray leaves as numbers: NetCDF's default fill, and a valid range."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from jaxpde.data.files.source import number_type, on_disk

# Bytes have none: they are so few that NetCDF takes every one as a value, unless the file says otherwise.
_DEFAULT_FILLS = {
    **dict.fromkeys(("f4", "f8"), 9.969209968386869e36),
    **{"i2": -32767, "i4": -2147483647, "i8": -9223372036854775806},
    **{"u2": 65535, "u4": 4294967295, "u8": 18446744073709551614},
}
_MARKS = ("_FillValue", "missing_value")


def masked(variable: xr.Variable, is_netcdf: bool, is_stored: bool = True) -> xr.Variable:
    """With one mark in every missing cell: NaN, or for whole numbers a `_FillValue`, which xarray masks.

    A variable in a user's xarray object, which has been unpacked as a rule, is not `is_stored`.
    """
    dtype, attributes = variable.dtype, dict(variable.attrs)
    if variable.ndim < 2 or " since " in str(attributes.get("units")):
        return variable
    if dtype.names:
        return _read_by(variable, number_type(dtype), attributes, partial(_read, variable))
    if dtype.kind not in "iuf":
        return variable
    marks = [mark for name in _MARKS for mark in _numbers(attributes.pop(name, ()), dtype)]
    default = None if _is_unsigned(variable) else _DEFAULT_FILLS.get(dtype.str[1:])
    if default and "_FillValue" not in variable.attrs and (is_netcdf or dtype.kind == "f"):
        marks.append(dtype.type(default))
    # Arithmetic in xarray keeps a range that no longer holds, but drops the encoding.
    is_stored = is_stored or "scale_factor" in attributes
    least, most = (
        _valid_range(variable, is_stored) if is_stored or "dtype" in variable.encoding else (None, None)
    )
    if not marks and least is None and most is None:
        return variable
    if dtype.kind != "f" and marks:
        fill = attributes["_FillValue"] = marks[0]
    else:  # with no mark to spare, whole numbers become floats
        dtype = np.result_type(dtype, np.float32) if dtype.kind != "f" else dtype
        fill = dtype.type(np.nan)
        attributes.pop("_Unsigned", None)
    marks = [mark for mark in marks if not np.isnan(mark)]
    return _read_by(variable, dtype, attributes, partial(_read_masked, variable, marks, least, most, fill))


def _read_by(variable: xr.Variable, dtype: np.dtype, attributes: dict, read: Any) -> xr.Variable:
    new = on_disk(variable.dims, variable.shape, dtype, read)
    new.attrs, new.encoding = attributes, variable.encoding
    return new


def _read(variable: xr.Variable, index: tuple) -> np.ndarray:
    return variable[index].values


def _read_masked(
    variable: xr.Variable, marks: list, least: Any, most: Any, fill: Any, index: tuple
) -> np.ndarray:
    values = _read(variable, index)
    bad = np.zeros(values.shape, bool)
    for mark in marks:
        bad |= values == mark
    meant = values.view(values.dtype.str.replace("i", "u")) if _is_unsigned(variable) else values
    if least is not None:
        bad |= meant < least
    if most is not None:
        bad |= meant > most
    values = meant if fill.dtype.kind == "f" else values
    return np.where(bad, fill, values) if bad.any() else values


def _is_unsigned(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "i" and str(variable.attrs.get("_Unsigned")).lower() == "true"


def _numbers(given: Any, dtype: np.dtype) -> list:
    """In the variable's own type, as a mark of 1e20 in float64 never equals one in float32."""
    with suppress(ValueError, TypeError), np.errstate(all="ignore"):
        values = np.ravel(given) if np.asarray(given).dtype.kind in "iuf" else np.ravel(given).astype(float)
        cast = values.astype(dtype)
        return list(
            cast if dtype.kind == "f" or values.dtype.itemsize == dtype.itemsize else cast[cast == values]
        )
    return []


def _valid_range(variable: xr.Variable, is_stored: bool) -> tuple[Any, Any]:
    """In the variable's numbers. A range of whole numbers is packed, and one of floats is not."""
    attributes = variable.attrs
    given: Any = attributes.get("valid_range")
    ends = given if np.shape(given) == (2,) else [attributes.get("valid_min"), attributes.get("valid_max")]
    packing = attributes if is_stored else variable.encoding
    scale, offset = float(packing.get("scale_factor", 1)), float(packing.get("add_offset", 0))
    is_packed = (scale, offset) != (1, 0) and scale != 0

    def bound(end: Any, outwards: int) -> Any:
        if end is None or (end := np.asarray(end)).dtype.kind not in "iuf" or end.size != 1:
            return None
        end = end.reshape(())
        if _is_unsigned(variable) and end.dtype == variable.dtype:
            return end.view(end.dtype.str.replace("i", "u"))
        if is_packed and not is_stored:
            return (end * scale + offset if end.dtype.kind != "f" else end) + outwards * abs(scale) / 2
        if is_packed and end.dtype.kind == "f" and variable.dtype.kind != "f":
            return (float(end) - offset + outwards * abs(scale) / 2) / scale
        with np.errstate(over="ignore"):
            return end.astype(variable.dtype) if variable.dtype.kind == "f" else end

    least, most = bound(ends[0], -1), bound(ends[1], 1)
    return (most, least) if least is not None and most is not None and least > most else (least, most)
