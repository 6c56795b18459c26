"""The fields at all times, kept as the few shapes that they take on each mesh, and each step's mix of those.

Fields that settle or repeat need no further shapes, so a long run takes little more memory than a short one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.marching.radau import series_at
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.geometry.mesh import Mesh

# With more shapes than this for a column, to look through them would take longer than a step.
_MOST_SHAPES = 128
# What is left of a vector once its known parts are taken out is rounding, below this share of it.
_ROUNDING = 3e-15


@dataclass(frozen=True, eq=False)
class Epoch:
    """The steps between these `times`, on one space. Each column has `shapes` of its own, and their `series`
    in Legendre's polynomials on each step. A step holds its end, and only the first of all its beginning.
    """

    space: LagrangeSpace
    times: Float[np.ndarray, " steps+1"]
    shapes: Sequence[Float[np.ndarray, "size rank"]]
    series: Sequence[Float[np.ndarray, "steps modes rank"]]

    def steps_at(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.times[1:-1], times)

    def mix(self, column: int, times: np.ndarray, order: int = 0) -> Float[np.ndarray, "n rank"]:
        """Of the column's shapes, in its derivative of that order in time."""
        steps, series = self.steps_at(times), self.series[column]
        lengths = np.diff(self.times)[steps]
        modes = series_at((times - self.times[steps]) / lengths, series.shape[1] - 1, order)
        return np.einsum("nk,nkr->nr", modes / lengths[:, None] ** order, series[steps])

    def blended(self, shares: Sequence[Mapping[int, float]]) -> "Epoch":
        """With a column for each of these sums of columns."""
        shapes = [np.hstack([self.shapes[n] for n in own]) for own in shares]
        series = [np.concatenate([a * self.series[n] for n, a in own.items()], axis=2) for own in shares]
        return replace(self, shapes=shapes, series=series)


@dataclass(frozen=True, eq=False)
class Recorder:
    """An epoch that grows, after the `earlier` ones.

    `steps` is shared with its later selves, and it has the first `count` of them.
    """

    space: LagrangeSpace
    begin: float
    shapes: tuple[Float[np.ndarray, "rank size"], ...]
    steps: list[tuple[float, list[np.ndarray]]] = field(default_factory=list)
    count: int = 0
    earlier: tuple[Epoch, ...] = ()

    @classmethod
    def empty(cls, space: LagrangeSpace, begin: float, columns: int) -> "Recorder":
        return cls(space, begin, (np.full((1, space.size), space.size**-0.5),) * columns)

    @classmethod
    def of(cls, epochs: "Epochs") -> "Recorder":
        *earlier, epoch = epochs.each
        steps = list(zip(epoch.times[1:], map(list, zip(*epoch.series, strict=True)), strict=True))
        shapes = tuple(own.T for own in epoch.shapes)
        return cls(epoch.space, epoch.times[0], shapes, steps, len(steps), tuple(earlier))

    @property
    def numbers(self) -> int:
        return sum(
            own.size for shapes in (self.shapes, *(each.shapes for each in self.earlier)) for own in shapes
        )

    @property
    def epochs(self) -> "Epochs":
        return Epochs((*self.earlier, self._epoch))

    def on(self, space: LagrangeSpace) -> "Recorder":
        """With a new epoch, unless the present one has that space and room for more shapes."""
        if space is self.space and max(map(len, self.shapes)) <= _MOST_SHAPES:
            return self
        begin, earlier = (
            (self._epoch.times[-1], self.epochs.each) if self.count else (self.begin, self.earlier)
        )
        return replace(Recorder.empty(space, begin, len(self.shapes)), earlier=tuple(earlier))

    def added(
        self, end: float, series: Float[np.ndarray, "modes size columns"], errors: np.ndarray
    ) -> "Recorder":
        """With one more step. No node of a column is off by more than its entry of `errors`."""
        shapes, mixes = [], []
        for known, own, error in zip(self.shapes, np.moveaxis(series, 2, 0).copy(), errors, strict=True):
            rest = own - (mix := own @ known.T) @ known
            error, new = max(error, _ROUNDING * np.abs(own).max()), list[np.ndarray]()
            while len(new) < len(own) and (peaks := np.abs(rest).max(axis=1)).max() > error:
                shape = rest[peaks.argmax()]
                rest = rest - np.outer(rest @ (shape := shape / np.linalg.norm(shape)), shape)
                new.append(shape)
            if new := new[: known.shape[1] - len(known)]:
                # Once more, since what was left may be mostly the rounding errors of the known parts.
                further = np.linalg.qr((new - (new @ known.T) @ known).T)[0].T
                known, mix = np.vstack([known, further]), np.hstack([mix, own @ further.T])
            shapes.append(known)
            mixes.append(mix)
        self.steps[self.count :] = [(end, mixes)]
        return replace(self, shapes=tuple(shapes), count=self.count + 1)

    @cached_property
    def _epoch(self) -> Epoch:
        ends, mixes = zip(*self.steps[: self.count], strict=True)
        series = [np.zeros((self.count, len(mixes[0][0]), len(own))) for own in self.shapes]
        for number, each in enumerate(mixes):
            for own, mix in zip(series, each, strict=True):
                own[number, :, : mix.shape[1]] = mix
        return Epoch(self.space, np.array([self.begin, *ends]), [own.T for own in self.shapes], series)


@dataclass(frozen=True, eq=False)
class Epochs:
    """One after another. `mesh` has the cells of all, each of which lives for its epoch alone."""

    each: Sequence[Epoch]

    @cached_property
    def ends(self) -> np.ndarray:
        return np.array([self.each[0].times[0], *(own.times[-1] for own in self.each)])

    @cached_property
    def first_cells(self) -> np.ndarray:
        return np.cumsum([0, *(len(own.space.mesh) for own in self.each)])

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh.joined([own.space.mesh for own in self.each])

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends[1:-1], times)

    def to_arrays(self) -> dict[str, Any]:
        """A few flat arrays, since many small ones are slow to store."""
        each = self.each
        sizes = [[len(own.space.mesh), own.space.degree, *own.series[0].shape[:2]] for own in each]
        return {
            "mesh": self.mesh.to_arrays(),
            "sizes": np.array(sizes),
            "ranks": np.array([[part.shape[1] for part in own.shapes] for own in each]),
            "times": np.concatenate([self.ends[:1], *(own.times[1:] for own in each)]),
            "shapes": np.concatenate([part.ravel() for own in each for part in own.shapes]),
            "series": np.concatenate([part.ravel() for own in each for part in own.series]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], boundaries: Sequence[str]) -> "Epochs":
        whole, each, done = Mesh.from_arrays(arrays["mesh"], boundaries), [], dict.fromkeys(arrays, 0)

        def taken(name: str, *shape: int) -> np.ndarray:
            done[name] += (count := int(np.prod(shape)))
            return arrays[name][done[name] - count : done[name]].reshape(shape)

        for (cells, degree, steps, modes), ranks in zip(
            arrays["sizes"].tolist(), arrays["ranks"], strict=True
        ):
            space = LagrangeSpace(whole.select(np.arange(cells) + done["mesh"]), degree)
            times = np.append(arrays["times"][done["times"]], arrays["times"][done["times"] + 1 :][:steps])
            done["mesh"], done["times"] = done["mesh"] + cells, done["times"] + steps
            shapes = [taken("shapes", space.size, rank) for rank in ranks]
            each.append(Epoch(space, times, shapes, [taken("series", steps, modes, rank) for rank in ranks]))
        return cls(each)
