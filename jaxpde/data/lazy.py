"""Values that stay in their files until they are asked for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from jaxpde.data.axes import AXES, VERSIONS
from jaxpde.data.limits import check_memory

if TYPE_CHECKING:
    import xarray as xr

_BYTES_PER_BLOCK = 2**24


@dataclass(frozen=True)
class Concatenation:
    """One variable, in pieces from one or more files. Their dimensions are letters, then components.

    Each row of `runs` and of `frames` is a piece's number and an index into it. Pieces follow each other
    along one of the two, and the other's numbers are zero. A piece repeats along a dimension that it lacks,
    and is NaN after its last frame.
    """

    pieces: Sequence["xr.Variable"]
    runs: np.ndarray
    frames: np.ndarray
    channels: int

    def read_into(self, values: np.ndarray, space: dict[str, slice]) -> None:
        for runs, run_piece, own_runs in _stretches(self.runs):
            for frames, frame_piece, own_frames in _stretches(self.frames):
                where = {"n": own_runs, "t": own_frames, **space}
                piece = self.pieces[run_piece + frame_piece]
                if (lacking := own_frames.stop - piece.sizes.get("t", own_frames.stop)) > 0:
                    values[runs, frames] = np.nan
                    frames = slice(frames.start, frames.stop - lacking)
                    if frames.stop <= frames.start:
                        continue
                part = piece.isel(where, missing_dims="ignore").compute()
                if VERSIONS in part.dims:
                    part = reduce(lambda final, other: final.fillna(other), part.transpose(VERSIONS, ...))
                components = [name for name in map(str, part.dims) if name not in AXES]
                block = part.set_dims([*where, *components]).values
                block = in_parts(block) if block.dtype.kind == "c" else block
                values[runs, frames] = block.reshape(*block.shape[: len(where)], -1)


class LazyArray(NDArrayOperatorsMixin):
    """An array (n, t, *space, c). Indexing reads just that part; anything else reads it all."""

    def __init__(self, series: Sequence[Concatenation], space: dict[str, int], dtype: np.dtype) -> None:
        self._series, self._space, self.dtype = series, space, dtype
        channels = sum(one.channels for one in series)
        self.shape = (len(series[0].runs), len(series[0].frames), *space.values(), channels)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * dtype.itemsize

    def select(self, runs: Any, frames: Any) -> "LazyArray":
        series = [replace(one, runs=one.runs[runs], frames=one.frames[frames]) for one in self._series]
        return LazyArray(series, self._space, self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, LazyArray) for target in options.get("out", ())):
            raise ValueError("These values are in a file, and cannot change. Copy them with np.array.")
        return getattr(ufunc, method)(*(x[:] if isinstance(x, LazyArray) else x for x in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)

    def __getitem__(self, index: Any) -> Any:
        keys = list(index) if isinstance(index, tuple) else [index]
        if any(key is None or (np.ndim(key) > 1 and np.asarray(key).dtype == bool) for key in keys):
            return self[:][index]
        at = next((place for place, key in enumerate(keys) if key is Ellipsis), len(keys))
        given = keys[:at], keys[at + 1 :]
        keys = [*given[0], *[slice(None)] * (self.ndim - sum(map(len, given))), *given[1]]

        wanted, space = [], dict.fromkeys(self._space, slice(None))
        for axis in 0, 1:
            chosen = np.arange(self.shape[axis])[keys[axis]]
            if isinstance(keys[axis], slice):
                keys[axis] = slice(None)
            else:
                chosen, keys[axis] = np.unique(chosen, return_inverse=True)
            wanted.append(chosen)
        for axis, letter in enumerate(space, start=2):
            if isinstance(keys[axis], slice) and (keys[axis].step or 1) > 0:
                space[letter], keys[axis] = keys[axis], slice(None)
        return self.select(*wanted)._read(space)[tuple(keys)]

    def __repr__(self) -> str:
        return f"<values in files, of shape {self.shape} and type {self.dtype}>"

    def _read(self, space: dict[str, slice]) -> np.ndarray:
        grid = [len(range(size)[space[letter]]) for letter, size in self._space.items()]
        shape = (*self.shape[:2], *grid, self.shape[-1])
        remedy = "Take some trajectories, frames or points, as in data.values[:10]."
        check_memory(f"Reading values of the shape {shape}", math.prod(shape) * self.dtype.itemsize, remedy)
        values = np.empty(shape, self.dtype)
        ends = np.cumsum([one.channels for one in self._series])
        for one, own in zip(self._series, np.split(values, ends[:-1], axis=-1), strict=True):
            one.read_into(own, space)
        return values


Values: TypeAlias = np.ndarray | LazyArray


def in_parts(values: np.ndarray) -> np.ndarray:
    """Complex values with one more axis, for their real and imaginary parts. A gap is one in both."""
    parts = np.stack([values.real, values.imag], axis=-1)
    parts[np.isnan(values)] = np.nan
    return parts


def select(values: Values, runs: Any = slice(None), frames: Any = slice(None)) -> Values:
    """Some trajectories and frames, which are not read yet if they were not before."""
    return values.select(runs, frames) if isinstance(values, LazyArray) else values[:, frames][runs]


def blocks(values: Values, lengths: np.ndarray | None = None) -> Iterator[tuple[int, int, np.ndarray]]:
    """All the values in order, some megabytes at a time, each with its first trajectory and frame."""
    n, frames = values.shape[:2]
    lengths = np.full(n, frames) if lengths is None else lengths
    most = max(_BYTES_PER_BLOCK * n * frames // max(values.nbytes, 1), 1)
    runs = max(most // frames, 1) if lengths.min() == frames else 1
    for run in range(0, n, runs):
        for frame in range(0, lengths[run], most):
            yield run, frame, values[run : run + runs, frame : min(frame + most, lengths[run])]


def _stretches(rows: np.ndarray) -> Iterator[tuple[slice, int, slice]]:
    """Rows that one read can serve: where they go, their piece, and where they lie in it."""
    breaks = np.flatnonzero((np.diff(rows, axis=0) != (0, 1)).any(axis=1)) + 1
    for first, end in zip([0, *breaks], [*breaks, len(rows)], strict=True):
        if end > first:
            piece, index = map(int, rows[first])
            yield slice(first, end), piece, slice(index, index + int(end - first))
