"""Open each kind of file."""

import glob
import importlib.util
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import xarray as xr

from jaxpde.data.files.hdf5 import open_hdf5
from jaxpde.data.files.layouts import recognised
from jaxpde.data.files.source import Source, in_natural_order, on_disk, unnamed
from jaxpde.validation import install

NAMELESS = "u"
_ZARR_MARKERS = (".zgroup", "zarr.json")
_DAMAGE = (ValueError, OSError, EOFError, IndexError, TypeError, zipfile.BadZipFile, zlib.error)
# Dates are decoded later and alone, so that an unusual calendar cannot stop a file from opening.
_DECODING: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "decode_coords": "all"}


def open_sources(given: Any) -> list[Source]:
    """Of a path, a pattern, a folder, an xarray object, or a list of them."""
    if isinstance(given, xr.DataArray):
        given = given.to_dataset(name=NAMELESS if given.name is None else given.name)
    if isinstance(given, xr.Dataset):
        return [Source("the xarray object", xr.decode_cf(given, **_DECODING))]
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
    path = Path(given).expanduser()
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.is_dir():
        found = [f for f in path.iterdir() if f.suffix.lower() in _OPENERS and not f.name.startswith(".")]
        if not found:
            raise ValueError(f"The folder {path} holds no file that jaxpde reads ({', '.join(_OPENERS)}).")
    elif not (found := list(map(Path, glob.glob(str(path))))):
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    return sorted(found, key=in_natural_order)


def _is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in _ZARR_MARKERS)


def _open(file: Path) -> Source:
    suffix = ".zarr" if _is_zarr(file) else file.suffix.lower()
    if suffix not in _OPENERS:
        raise ValueError(
            f"{file} is not a kind of file that jaxpde reads ({', '.join(_OPENERS)}). "
            "Load it yourself, and pass the array to jp.Trajectories or save it with numpy.save."
        )
    opener, fault, extra = _OPENERS[suffix]
    try:
        opened = opener(file.resolve())
    except PermissionError:
        raise
    except (*_DAMAGE, ImportError, scipy.io.matlab.MatReadError) as error:
        remedy = f"Check that it is whole ({error})"
        if extra and not importlib.util.find_spec(extra):
            remedy = f"If it is whole, it needs {extra}. {install(_EXTRAS[extra])}"
        raise ValueError(f"{file} {fault}. {remedy}.") from error
    return recognised(Source(str(file), opened))


def _of_arrays(arrays: Mapping[str, Any]) -> xr.Dataset:
    numeric = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray) and a.dtype.kind in "biufc"}
    return xr.Dataset({name: (unnamed(name, a.ndim), a) for name, a in numeric.items()})


def _open_npy(file: Path) -> xr.Dataset:
    mapped = np.lib.format.open_memmap(file, "r")
    dimensions = unnamed(NAMELESS, mapped.ndim)
    return xr.Dataset({NAMELESS: on_disk(dimensions, mapped.shape, mapped.dtype, partial(_read_npy, file))})


def _read_npy(file: Path, index: tuple) -> np.ndarray:
    """Mapped anew for each read, so that the pages which were read do not stay in the process."""
    return np.lib.format.open_memmap(file, "r")[index]


def _open_npz(file: Path) -> xr.Dataset:
    arrays = {}
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:  # type: ignore[arg-type]
        for name in archive:
            with suppress(ValueError):  # pickled objects, such as a dict of settings
                arrays[name] = archive[name]
    return _of_arrays(arrays)


def _open_mat(file: Path) -> xr.Dataset:
    return open_hdf5(file, matlab=True) if h5py.is_hdf5(file) else _of_arrays(scipy.io.loadmat(file))


def _open_hdf5(file: Path) -> xr.Dataset:
    return xr.decode_cf(open_hdf5(file), **_DECODING)


def _open_netcdf(file: Path) -> xr.Dataset:
    if h5py.is_hdf5(file) and not importlib.util.find_spec("netCDF4"):
        return _open_hdf5(file)
    return xr.open_dataset(file, cache=False, **_DECODING)


def _open_zarr(store: Path) -> xr.Dataset:
    return xr.open_dataset(store, engine="zarr", consolidated=False, cache=False, **_DECODING)


_EXTRAS = {"netCDF4": "netcdf", "zarr": "zarr"}
# By suffix: the opener, what to say if it fails, and the optional package that it may need.
_OPENERS: dict[str, tuple[Callable[[Path], xr.Dataset], str, str]] = {
    ".npy": (_open_npy, "is not a NumPy array of numbers", ""),
    ".npz": (_open_npz, "could not be opened as a NumPy archive", ""),
    ".mat": (_open_mat, "could not be opened as a MATLAB file", ""),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), (_open_hdf5, "could not be opened as HDF5", "")),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), (_open_netcdf, "could not be opened as NetCDF", "netCDF4")),
    ".zarr": (_open_zarr, "could not be opened as Zarr", "zarr"),
}
