"""The one form that every kind of file is opened in."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

# The dimension along which groups such as 0000, 0001, ... are stacked.
GROUPS = "trajectory"
NAMELESS = "u"
_UNNAMED = "axis {} of {}"


@dataclass(frozen=True)
class RawFile:
    """A file as it is stored, before anything is read, masked or unpacked.

    The attributes of a group go by "group/name". `groups` are those that were stacked.
    """

    variables: Mapping[str, xr.Variable]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    groups: Sequence[str] = ()
    is_netcdf: bool = False
    close: Callable[[], None] | None = None


@dataclass(frozen=True)
class OpenFile:
    """A file's variables.

    A known layout adds the `letters` of its dimensions, the `state` to forecast, and `constants` that are
    one number or one for each trajectory.
    """

    name: str
    dataset: xr.Dataset
    groups: Sequence[str] = ()
    letters: Mapping[str, str] = field(default_factory=dict)
    state: tuple[str, ...] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)


def unnamed(variable: str, count: int) -> list[str]:
    """Dimensions that a file does not name, and that no other variable shares."""
    return [_UNNAMED.format(axis, variable) for axis in range(count)]


def is_unnamed(dimension: Any) -> bool:
    return bool(re.match(_UNNAMED.format(r"\d+", ""), str(dimension)))


def on_disk(
    dimensions: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype, read: Callable[[tuple], Any]
) -> xr.Variable:
    """A variable whose values `read` gives, for an index of slices and integers."""
    return xr.Variable(dimensions, indexing.LazilyIndexedArray(_OnDisk(shape, dtype, read)))


def in_natural_order(name: Any) -> list:
    """A sorting key under which run10 follows run9."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(name)))]


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the names differ only in a number at their end, as run1 and run2 do."""
    stems = {re.sub(r"\d+$", "#", name) for name in names}
    return len(stems) == 1 and stems != set(names)


def of_arrays(arrays: Mapping[str, Any], attributes: Mapping[str, Any] | None = None) -> RawFile:
    """Of arrays by their paths. Numbered groups that hold the same arrays are stacked."""
    arrays = {name: a for name, a in arrays.items() if getattr(a, "dtype", np.dtype("O")).kind in "biufc"}
    members: dict[str, dict[str, Any]] = {}
    for path, array in arrays.items():
        group, _, name = path.partition("/")
        members.setdefault(group, {})[name] = array
    groups = sorted(members, key=in_natural_order)
    contents = {tuple(sorted((name, a.shape) for name, a in own.items())) for own in members.values()}
    if not are_numbered(groups) or len(contents) != 1 or "" in members[groups[0]]:
        variables = {
            name: on_disk(unnamed(name, a.ndim), a.shape, a.dtype, a.__getitem__)
            for name, a in arrays.items()
        }
        return RawFile(variables, attributes or {})
    variables = {
        name: stacked(name, [members[group][name] for group in groups]) for name in members[groups[0]]
    }
    return RawFile(variables, attributes or {}, groups)


def stacked(name: str, arrays: Sequence[Any], dimension: str = GROUPS) -> xr.Variable:
    """Arrays of one shape as trajectories. MATLAB's matrices of one number are numbers."""
    single = arrays[0].shape == (1, 1)
    shape = () if single else arrays[0].shape
    dtype = np.result_type(*{array.dtype for array in arrays})
    return on_disk(
        [dimension, *unnamed(name, len(shape))], (len(arrays), *shape), dtype, _Stack(arrays, single)
    )


def of_one_length(stacks: Mapping[str, xr.Variable]) -> dict[str, xr.Variable]:
    """Those with as many trajectories as the largest has. The others are lists of something else."""
    largest = max(stacks.values(), key=lambda stack: stack.size, default=())
    return {name: stack for name, stack in stacks.items() if len(stack) == len(largest)}


@dataclass(frozen=True)
class _Stack:
    arrays: Sequence[Any]
    single: bool

    def __call__(self, index: tuple) -> Any:
        within = (0, 0) if self.single else index[1:]
        if isinstance(index[0], slice):
            return [array[within] for array in self.arrays[index[0]]]
        return self.arrays[index[0]][within]


class _OnDisk(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[tuple], Any]) -> None:
        self.shape, self.dtype, self.read = shape, dtype, read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._copy)

    def _copy(self, index: tuple) -> np.ndarray:
        values = np.array(self.read(index))
        if values.dtype.names:  # how MATLAB and NetCDF store complex numbers
            real, imaginary = values.dtype.names
            values = values[real] + 1j * values[imaginary]
        return values.astype(self.dtype, copy=False)


def number_type(dtype: np.dtype) -> np.dtype:
    """Complex for a pair of a real and an imaginary part, and otherwise the same."""
    if dtype.names in (("real", "imag"), ("r", "i"), ("re", "im")):
        return np.result_type(dtype[0], np.complex64)
    return dtype
