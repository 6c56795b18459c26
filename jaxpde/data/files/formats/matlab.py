"""MATLAB files. A struct's fields go by their paths, and the cells of an array are trajectories."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from jaxpde.data.files.formats.hdf5 import open_hdf5
from jaxpde.data.files.source import RawFile, of_arrays, of_one_length, stacked
from jaxpde.data.limits import check_memory

_BEST_COMPRESSION = 1100  # zlib's


def open_mat(file: Path) -> RawFile:
    if h5py.is_hdf5(file):
        return open_hdf5(file, matlab=True)
    declared = sum(
        math.prod(shape) for _, shape, kind in scipy.io.whosmat(file) if kind not in ("sparse", "logical")
    )
    if declared > _BEST_COMPRESSION * file.stat().st_size:
        raise ValueError(f"it declares {declared:,} values, more than it can hold")
    check_memory(f"Loading {file}", declared, "Save it with -v7.3, which is read in parts.")
    found = dict(pair for name, value in scipy.io.loadmat(file).items() for pair in _walk(name, [value]))
    raw = of_arrays({path: arrays[0] for path, arrays in found.items() if len(arrays) == 1})
    lists = {path: stacked(path, arrays) for path, arrays in found.items() if len(arrays) > 1}
    return raw if raw.groups else replace(raw, variables={**raw.variables, **of_one_length(lists)})


def _walk(path: str, values: list[Any]) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each path under `values`, with the arrays of numbers there: several, of one shape, within a list."""
    if path.startswith("__") or not values or not all(isinstance(value, np.ndarray) for value in values):
        return
    first = values[0]
    if any((value.shape, value.dtype.names) != (first.shape, first.dtype.names) for value in values):
        return
    if all(value.dtype.kind in "biufc" for value in values):
        yield from [(path, values)] if first.size else []
    elif len(values) == 1 or first.size == 1:
        entries = [entry for value in values for entry in value.ravel("F")]
        for name in first.dtype.names or ():
            yield from _walk(f"{path}/{name}", [entry[name] for entry in entries])
        if first.dtype.kind == "O":
            yield from _walk(path, entries)
