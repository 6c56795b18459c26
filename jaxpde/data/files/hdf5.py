"""Any HDF5 file as variables named by their paths. The file is open only during a read."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from jaxpde.data.files.source import in_natural_order, on_disk, unnamed

# The dimension along which groups such as 0000, 0001, ... are stacked.
GROUPS = "trajectory"
_NO_COORDINATE = "This is a netCDF dimension but not"


def open_hdf5(file: Path, matlab: bool = False) -> xr.Dataset:
    """The attributes of a group go by "group/name". MATLAB stores every axis in reverse."""
    with h5py.File(file, "r") as root:
        groups = _numbered_groups(root)
        top = root[groups[0]] if groups else root
        attributes, variables, sizes = _attributes(root), {}, dict[str, int]()
        for name, node in _members(top).items():
            own = _attributes(node)
            if isinstance(node, h5py.Group):
                attributes |= {f"{name}/{key}": value for key, value in own.items()}
            elif _holds_numbers(node, own):
                variable = _variable(file, groups, name, node, matlab or "MATLAB_class" in own, sizes)
                variable.attrs = own
                variables[name] = variable
    return xr.Dataset(variables, attrs=attributes)


def _members(group: h5py.Group) -> dict[str, Any]:
    found: dict[str, Any] = {}
    group.visititems(lambda name, node: found.update({name: node}))
    return {name: node for name, node in found.items() if not name.startswith("#")}


def _numbered_groups(root: h5py.File) -> list[str]:
    """The root's members, if they are groups that differ only in a number and hold the same arrays."""
    names = sorted(root, key=in_natural_order)
    stems = {re.sub(r"\d+$", "#", name) for name in names}
    if len(stems) != 1 or stems == set(names) or not all(isinstance(root.get(n), h5py.Group) for n in names):
        return []
    contents = ({k: getattr(node, "shape", None) for k, node in _members(root[n]).items()} for n in names)
    first = next(contents)
    return names if all(other == first for other in contents) else []


def _holds_numbers(node: Any, attributes: dict[str, Any]) -> bool:
    if not isinstance(node, h5py.Dataset) or node.shape is None:
        return False
    left_out = attributes.get("MATLAB_class") == "char" or _NO_COORDINATE in str(attributes.get("NAME"))
    return not left_out and (node.dtype.kind in "biufc" or node.dtype.names == ("real", "imag"))


def _variable(
    file: Path, groups: list[str], name: str, node: h5py.Dataset, reverse: bool, sizes: dict[str, int]
) -> xr.Variable:
    order = slice(None, None, -1 if reverse else 1)
    shape, dimensions = node.shape[order], unnamed(name, node.ndim)
    for axis, (dimension, size) in enumerate(zip(list(node.dims)[order], shape, strict=True)):
        scale = node if node.is_scale and node.ndim == 1 else dimension[0] if len(dimension) else None
        label = dimension.label or ("" if scale is None else scale.name.rsplit("/", 1)[-1])
        if label and label not in dimensions and sizes.setdefault(label, size) == size:
            dimensions[axis] = label
    dtype = np.dtype(complex) if node.dtype.names else node.dtype
    if groups:
        read = partial(_read_groups, file, [f"{group}/{name}" for group in groups])
        return on_disk([GROUPS, *dimensions], (len(groups), *node.shape), dtype, read)
    return on_disk(dimensions, shape, dtype, partial(_read, file, name, reverse))


def _read(file: Path, name: str, reverse: bool, index: tuple) -> np.ndarray:
    with h5py.File(file, "r") as root:
        return root[name][index[::-1]].T if reverse else root[name][index]


def _read_groups(file: Path, names: list[str], index: tuple) -> Any:
    with h5py.File(file, "r") as root:
        if isinstance(index[0], slice):
            return [root[name][index[1:]] for name in names[index[0]]]
        return root[names[index[0]]][index[1:]]


def _attributes(node: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return plain(value.flat[0]) if value.size == 1 else [plain(entry) for entry in value.flat]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {name: plain(node.attrs[name]) for name in node.attrs if not name.endswith("_LIST")}
