"""NumPy's and PyTorch's files."""

import math
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from jaxpde.data.files.source import NAMELESS, RawFile, of_arrays, on_disk, unnamed
from jaxpde.data.limits import check_memory


def open_npy(file: Path) -> RawFile:
    mapped = np.lib.format.open_memmap(file, "r")
    dimensions = unnamed(NAMELESS, mapped.ndim)
    return RawFile({NAMELESS: on_disk(dimensions, mapped.shape, mapped.dtype, partial(_read_npy, file))})


def _read_npy(file: Path, index: tuple) -> np.ndarray:
    """Mapped anew for each read, so that the pages which were read do not stay in the process."""
    return np.lib.format.open_memmap(file, "r")[index]


def open_npz(file: Path) -> RawFile:
    """Pickled objects, such as a dict of settings, are passed over."""
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if _holds_numbers(archive, member)]
        remedy = "Save each array as .npy, which is read in parts."
        check_memory(f"Loading {file}", sum(member.file_size for member in members), remedy)
        read = np.lib.format.read_array
        return of_arrays({own.filename.removesuffix(".npy"): read(archive.open(own)) for own in members})


def _holds_numbers(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if not member.filename.endswith(".npy"):
        return False
    with archive.open(member) as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        )(stream)
    if dtype.kind in "biufc" and math.prod(shape) * dtype.itemsize > member.file_size:
        raise ValueError(
            f"{member.filename} declares the shape {shape}, and holds {member.file_size:,} bytes"
        )
    return dtype.kind in "biufc"


def open_torch(file: Path) -> RawFile:
    """A tensor, or dicts and lists of them. The loader builds nothing else, so it runs no stored code."""
    import torch

    try:
        loaded = torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    except pickle.UnpicklingError as error:
        raise ValueError("it must hold only tensors, and dicts and lists of them") from error

    def walk(path: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(value, Real):
            yield path, np.asarray(value)
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
            value = value.detach().resolve_conj()
            yield path or NAMELESS, (value.float() if value.dtype == torch.bfloat16 else value).numpy()
        elif isinstance(value, Mapping):
            for name, member in value.items():
                yield from walk(f"{path}/{name}".lstrip("/"), member)
        elif isinstance(value, list | tuple):
            for number, member in enumerate(value):
                inner = f"/{NAMELESS}" * isinstance(member, torch.Tensor)
                yield from walk(f"{path}{number}{inner}", member)

    return of_arrays(dict(walk("", loaded)))
