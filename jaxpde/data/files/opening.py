"""Find the files at a path, and open each by its kind."""

import glob
import importlib.util
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import xarray as xr

from jaxpde.data import limits
from jaxpde.data.files import meshes
from jaxpde.data.files.formats.arrays import open_npy, open_npz, open_torch
from jaxpde.data.files.formats.hdf5 import open_hdf5
from jaxpde.data.files.formats.matlab import open_mat
from jaxpde.data.files.formats.stores import open_netcdf, open_zarr
from jaxpde.data.files.layouts import recognised
from jaxpde.data.files.masking import masked
from jaxpde.data.files.source import NAMELESS, OpenFile, RawFile, in_natural_order, is_unnamed
from jaxpde.data.writing import with_own_names
from jaxpde.validation import as_path, install

_ZARR_MARKERS = (".zgroup", ".zarray", "zarr.json")
_DAMAGE = (
    *(ValueError, OSError, EOFError, LookupError, TypeError, RuntimeError, OverflowError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, struct.error, scipy.io.matlab.MatReadError),
)
# Dates are decoded later and alone, so that an unusual calendar cannot stop a file from opening.
_DECODING: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "decode_coords": "all"}
_TORCH = (".pt", ".pth")
_EXTRAS = {"netCDF4": "netcdf", "zarr": "zarr", "torch": "torch"}
# By suffix: the opener, what to say if it fails, and the optional package that it may need.
_OPENERS: dict[str, tuple[Callable[[Path], RawFile], str, str]] = {
    ".npy": (open_npy, "is not a NumPy array of numbers", ""),
    ".npz": (open_npz, "could not be opened as a NumPy archive", ""),
    ".mat": (open_mat, "could not be opened as a MATLAB file", ""),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), (open_hdf5, "could not be opened as HDF5", "")),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), (open_netcdf, "could not be opened as NetCDF", "netCDF4")),
    ".zarr": (open_zarr, "could not be opened as Zarr", "zarr"),
    **dict.fromkeys(_TORCH, (open_torch, "could not be opened as PyTorch tensors", "torch")),
}
_KINDS = ", ".join([*_OPENERS, *meshes.SUFFIXES])


def mesh_files(given: Any) -> list[Path]:
    """Those at the paths that are `given`, if they hold fields on a mesh."""
    paths = given if isinstance(given, list | tuple | set) else [given]
    files = [file for own in paths if isinstance(own, str | os.PathLike) for file in files_at(own)]
    found = [file for file in files if file.suffix.lower() in meshes.SUFFIXES]
    if found and len(found) < len(files):
        other = next(file for file in files if file not in found)
        raise ValueError(f"{found[0]} holds a mesh, and cannot be joined with {other}. Give only one kind.")
    return found


def open_sources(given: Any) -> list[OpenFile]:
    """Of a path, a pattern, a folder, an xarray object, or a list of them."""
    if isinstance(given, xr.DataArray):
        given = given.to_dataset(name=NAMELESS if given.name is None else given.name)
    if isinstance(given, xr.Dataset):
        fields = {name: masked(own.variable, is_netcdf=False, is_stored=False) for name, own in given.items()}
        return [OpenFile("the xarray object", xr.decode_cf(given.assign(fields), **_DECODING))]
    if isinstance(given, str | os.PathLike):
        return [_open(file) for file in files_at(given)]
    if isinstance(given, np.ndarray | bytes | Mapping) or not hasattr(given, "__iter__"):
        raise ValueError(
            f"Give a path, a list of paths or an xarray object, not {type(given).__name__}. "
            'For an array, use jp.Trajectories(array, axes="n t x").'
        )
    sources = [source for each in given for source in open_sources(each)]
    if not sources:
        raise ValueError("The list of files is empty. Check the pattern that made it.")
    return sources


def files_at(given: str | os.PathLike[str]) -> list[Path]:
    path = as_path(given)
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.is_dir():
        listed = [f for f in path.iterdir() if not f.name.startswith(".")]
        found = [f for f in listed if f.suffix.lower() in _OPENERS]
        found = [f for f in found if f.suffix.lower() not in _TORCH] or found  # beside others, it is a model
        if not (found := meshes.in_folder(listed, found)):
            raise ValueError(f"The folder {path} holds no file that jaxpde reads ({_KINDS}).")
    elif not (found := _matching(path)):
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    return sorted(found, key=in_natural_order)


def _matching(pattern: Path) -> list[Path]:
    """Folders that exist are no part of the pattern, and brackets are a set only if no name has them."""
    folder = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    rest = str(pattern.relative_to(folder))
    names = glob.glob(rest.replace("[", "[[]"), root_dir=folder) or glob.glob(rest, root_dir=folder)
    return [folder / name for name in names]


def _is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in _ZARR_MARKERS)


def _open(file: Path) -> OpenFile:
    suffix = ".zarr" if _is_zarr(file) else file.suffix.lower()
    if suffix not in _OPENERS:
        raise ValueError(
            f"{file} is not a kind of file that jaxpde reads ({_KINDS}). "
            "Load it yourself, and pass the array to jp.Trajectories or save it with numpy.save."
        )
    opener, fault, extra = _OPENERS[suffix]
    try:
        raw = opener(file.resolve())
        dataset = _decoded(raw, file)
    except (PermissionError, limits.TooLarge):
        raise
    except (*_DAMAGE, ImportError) as error:
        remedy = f"Check that it is whole ({error})"
        if extra and not importlib.util.find_spec(extra):
            remedy = f"If it is whole, it needs {extra}. {install(_EXTRAS[extra])}"
        raise ValueError(f"{file} {fault}. {remedy}.") from error
    return recognised(OpenFile(str(file), dataset, raw.groups))


def _decoded(raw: RawFile, file: Path) -> xr.Dataset:
    """Sizes are checked first, because a data set reads its coordinates as it is made."""
    variables = {}
    for name, variable in raw.variables.items():
        longest = max(variable.shape, default=1)
        if longest > limits.MOST_ALONG_AN_AXIS and variable.ndim == 1 and is_unnamed(variable.dims[0]):
            continue  # a long log beside the fields
        limits.check_count(f"{name} in {file}", longest, "entries along an axis", limits.MOST_ALONG_AN_AXIS)
        variables[name] = masked(variable, raw.is_netcdf)
    dataset = with_own_names(xr.decode_cf(xr.Dataset(variables, attrs=raw.attributes), **_DECODING))
    dataset.set_close(raw.close)
    return dataset
