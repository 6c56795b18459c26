"""Any HDF5 file as variables named by their paths. The file is open only during a read."""

import numbers
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from jaxpde.data.files.source import (
    GROUPS,
    RawFile,
    are_numbered,
    in_natural_order,
    number_type,
    of_one_length,
    on_disk,
    unnamed,
)
from jaxpde.data.limits import MOST_ALONG_AN_AXIS

_NO_COORDINATE = "This is a netCDF dimension but not"


def open_hdf5(file: Path, matlab: bool = False) -> RawFile:
    """MATLAB stores every axis in reverse."""
    with h5py.File(file, "r") as root:
        groups = _numbered_groups(root)
        top = root[groups[0]] if groups else root
        attributes, variables, sizes = _attributes(root), {}, dict[str, int]()
        lists = {}
        for name, node in _members(top).items():
            own = _attributes(node)
            reverse = matlab or "MATLAB_class" in own
            if isinstance(node, h5py.Group):
                attributes |= {f"{name}/{key}": value for key, value in own.items()}
            elif _holds_numbers(node, own):
                paths = [f"{group}/{name}" for group in groups]
                variables[name] = _variable(file, paths, name, node, reverse, sizes)
                variables[name].attrs = own
            elif reverse and not groups and (paths := _cells(root, node)):
                lists[name] = _variable(file, paths, name, root[paths[0]], reverse, sizes)
        variables |= of_one_length(lists)
        if groups:
            _add_from_groups([_attributes(root[group]) for group in groups], variables, attributes)
    return RawFile(variables, attributes, groups, is_netcdf="_NCProperties" in attributes)


def _add_from_groups(each: list[dict], variables: dict[str, xr.Variable], attributes: dict[str, Any]) -> None:
    """A number that every group has as an attribute is a parameter. PDEBench keeps its own in `config`."""
    for name in each[0]:
        values = [own.get(name) for own in each]
        if name == "config":
            attributes[f"{GROUPS}/config"] = values
        elif all(isinstance(value, numbers.Real) for value in values) and not name.startswith("MATLAB_"):
            variables.setdefault(name, xr.Variable(GROUPS, values))


def _members(group: h5py.Group) -> dict[str, Any]:
    found: dict[str, Any] = {}
    group.visititems(lambda name, node: found.update({name: node}))
    return {name: node for name, node in found.items() if not name.startswith("#")}


def _numbered_groups(root: h5py.File) -> list[str]:
    """The root's members, if they are groups that differ only in a number and hold the same arrays."""
    names = sorted((name for name in root if not name.startswith("#")), key=in_natural_order)
    if not are_numbered(names) or not all(isinstance(root.get(name), h5py.Group) for name in names):
        return []
    contents = (
        {k: getattr(node, "shape", None) for k, node in _members(root[n]).items() if not _is_text(node)}
        for n in names
    )
    first = next(contents)
    return names if all(other == first for other in contents) else []


def _is_text(node: Any) -> bool:
    return getattr(node, "dtype", None) == np.uint16 and node.attrs.get("MATLAB_class") in (b"char", "char")


def _cells(root: h5py.File, node: Any) -> list[str]:
    """The paths of the arrays in a MATLAB cell array or a field of a struct array, if they are alike."""
    is_list = isinstance(node, h5py.Dataset) and h5py.check_ref_dtype(node.dtype) and node.shape
    if not is_list or node.size > MOST_ALONG_AN_AXIS or not all(references := node[()].ravel()):
        return []
    cells = [root[reference] for reference in references]
    alike = all(_holds_numbers(cell, _attributes(cell)) and cell.shape == cells[0].shape for cell in cells)
    return [cell.name for cell in cells] if alike else []


def _holds_numbers(node: Any, attributes: dict[str, Any]) -> bool:
    if not isinstance(node, h5py.Dataset) or node.shape is None or attributes.get("MATLAB_empty"):
        return False
    left_out = attributes.get("MATLAB_class") == "char" or _NO_COORDINATE in str(attributes.get("NAME"))
    return not left_out and number_type(node.dtype).kind in "biufc"


def _variable(
    file: Path, stack: list[str], name: str, node: h5py.Dataset, reverse: bool, sizes: dict[str, int]
) -> xr.Variable:
    """Of `node`, or of the arrays like it whose paths are `stack`."""
    order = slice(None, None, -1 if reverse else 1)
    shape, dimensions, dtype = node.shape[order], unnamed(name, node.ndim), number_type(node.dtype)
    for axis, (dimension, size) in enumerate(zip(list(node.dims)[order], shape, strict=True)):
        scale = node if node.is_scale and node.ndim == 1 else dimension[0] if len(dimension) else None
        label = dimension.label or ("" if scale is None else scale.name.rsplit("/", 1)[-1])
        if label and label not in dimensions and sizes.setdefault(label, size) == size:
            dimensions[axis] = label
    if not stack:
        return on_disk(dimensions, shape, dtype, partial(_read, file, name, reverse))
    variable = on_disk(
        [GROUPS, *dimensions], (len(stack), *shape), dtype, partial(_read_stack, file, stack, reverse)
    )
    return variable[:, 0, 0] if reverse and shape == (1, 1) else variable


def _read(file: Path, name: str, reverse: bool, index: tuple) -> np.ndarray:
    with h5py.File(file, "r") as root:
        return _part(root[name], reverse, index)


def _read_stack(file: Path, names: list[str], reverse: bool, index: tuple) -> Any:
    with h5py.File(file, "r") as root:
        if isinstance(index[0], slice):
            return [_part(root[name], reverse, index[1:]) for name in names[index[0]]]
        return _part(root[names[index[0]]], reverse, index[1:])


def _part(node: h5py.Dataset, reverse: bool, index: tuple) -> np.ndarray:
    return node[index[::-1]].T if reverse else node[index]


def _attributes(node: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return plain(value.flat[0]) if value.size == 1 else [plain(entry) for entry in value.flat]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {name: plain(node.attrs[name]) for name in node.attrs if not name.endswith("_LIST")}
