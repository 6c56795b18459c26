"""The one form that every kind of file is opened in."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

_UNNAMED = "axis {} of {}"


@dataclass(frozen=True)
class Source:
    """A file's variables. A known layout adds the `letters` of its dimensions and the `state` to forecast."""

    name: str
    dataset: xr.Dataset
    letters: Mapping[str, str] = field(default_factory=dict)
    state: tuple[str, ...] = ()


def unnamed(variable: str, count: int) -> list[str]:
    """Dimensions that a file does not name, and that no other variable shares."""
    return [_UNNAMED.format(axis, variable) for axis in range(count)]


def is_unnamed(dimension: Any) -> bool:
    return bool(re.match(_UNNAMED.format(r"\d+", ""), str(dimension)))


def on_disk(
    dimensions: Sequence[str], shape: tuple[int, ...], dtype: np.dtype, read: Callable[[tuple], Any]
) -> xr.Variable:
    """A variable whose values `read` gives, for an index of slices and integers."""
    return xr.Variable(dimensions, indexing.LazilyIndexedArray(_OnDisk(shape, dtype, read)))


def in_natural_order(name: Any) -> list:
    """A sorting key under which run10 follows run9."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(name)))]


class _OnDisk(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[tuple], Any]) -> None:
        self.shape, self.dtype, self.read = shape, dtype, read  # type: ignore[misc]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, lambda k: np.array(self.read(k)))
