"""A part of a domain or of its edges, as windows on which a solution is smooth."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpde.geometry.quadrature.gauss import gauss
from jaxpde.solution.ansatz import Nodes

_NODES_AT_ONCE = 2**16


class Windows(NamedTuple):
    """Boxes in the parameters of a site's `charts`. One that is flat along an axis has no extent there."""

    charts: Int[np.ndarray, " n"]
    low: Float[np.ndarray, "n m"]
    high: Float[np.ndarray, "n m"]

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.charts)

    @property
    def measures(self) -> Float[np.ndarray, " n"]:
        return np.where(self.high > self.low, self.high - self.low, 1.0).prod(axis=1)

    def take(self, which: Any) -> "Windows":
        return Windows(*(column[which] for column in self))

    def place(self, which: np.ndarray, shares: Float[np.ndarray, "k m"]) -> Float[np.ndarray, "k m"]:
        return self.low[which] + shares * (self.high - self.low)[which]

    def halved(self, along: Bool[np.ndarray, "n m"] | bool = True) -> "Windows":
        windows, along = self, along & (self.high > self.low)
        for axis, across in enumerate(np.eye(self.low.shape[1], dtype=bool)):
            cut, middle = along[:, axis], (windows.low + windows.high) / 2
            first = windows._replace(high=np.where(cut[:, None] & across, middle, windows.high))
            second = windows._replace(low=np.where(across, middle, windows.low)).take(cut)
            windows, along = Windows.joined([first, second]), np.concatenate([along, along[cut]])
        return windows

    def batches(self, order: int) -> Iterator[np.ndarray]:
        """Their numbers, a few at a time, so that `order` points to an axis take little memory."""
        step = max(_NODES_AT_ONCE // order ** self.low.shape[1], 1)
        return (np.arange(start, min(start + step, self.size)) for start in range(0, self.size, step))


class SiteRule(NamedTuple):
    """Nodes with their weights, and with the window and the parameters of each."""

    nodes: Nodes
    weights: Float[np.ndarray, " n"]
    windows: Int[np.ndarray, " n"]
    parameters: Float[np.ndarray, "n m"]

    @classmethod
    def joined(cls, parts: Sequence["SiteRule"]) -> "SiteRule":
        nodes, *columns = zip(*([part for part in parts if len(part.weights)] or parts[:1]), strict=True)
        return cls(Nodes.joined(nodes), *map(np.concatenate, columns))

    def take(self, which: Any) -> "SiteRule":
        return SiteRule(self.nodes.take(which), *(column[which] for column in self[1:]))

    def among(self, numbers: np.ndarray) -> "SiteRule":
        """If its windows were picked from others by these numbers, with those numbers."""
        return self._replace(windows=numbers[self.windows])

    def sums(self, values: Float[np.ndarray, "n k"], count: int) -> Float[np.ndarray, "count k"]:
        """The integral over each window."""
        return np.column_stack([np.bincount(self.windows, self.weights * own, count) for own in values.T])


class Site(ABC):
    """It lies at the `fixed` coordinates, and has `dimension` parameters."""

    fixed: Mapping[str, float]

    @property
    @abstractmethod
    def dimension(self) -> int: ...

    @property
    @abstractmethod
    def orders(self) -> tuple[int, ...]:
        """The Gauss orders that a window climbs before it is halved."""

    @property
    @abstractmethod
    def limits(self) -> Float[np.ndarray, "2 m"]:
        """The least and the greatest of each parameter."""

    @abstractmethod
    def windows(self, tables: Iterable[str] = (), fineness: int = 1) -> Windows:
        """They cover it, and are cut at every seam of the solution and, where they can be, of the tables."""

    @abstractmethod
    def nodes(self, charts: np.ndarray, parameters: Float[np.ndarray, "n m"]) -> Nodes: ...

    @abstractmethod
    def rule(self, windows: Windows, order: int) -> SiteRule:
        """Gauss points on what the windows hold of the site."""

    @abstractmethod
    def rim(self, windows: Windows, order: int) -> SiteRule:
        """Points on its edges there, which Gauss points never reach. Their weights mean nothing."""

    @abstractmethod
    def closer(self, windows: Windows, order: int) -> SiteRule:
        """Points inside and on the edges, in windows that may reach beyond the site."""

    @abstractmethod
    def spans(self, windows: Windows) -> Float[np.ndarray, "n d"]:
        """How finely the solution is resolved there: a length for each coordinate."""

    def narrowed(self, windows: Windows) -> tuple[Windows, Bool[np.ndarray, " n"]]:
        """Those that hold any of the site, and whether it fills each, so that any rule on the box serves."""
        return windows, np.ones(windows.size, bool)

    def weighed(
        self, windows: Windows, which: np.ndarray, shares: np.ndarray, weights: np.ndarray
    ) -> SiteRule:
        """From a rule on the unit cube of windows that it fills."""
        parameters = windows.place(which, shares)
        weights = weights * windows.measures[which] * self.density(windows.charts[which], parameters)
        return SiteRule(self.nodes(windows.charts[which], parameters), weights, which, parameters)

    def density(self, charts: np.ndarray, parameters: Float[np.ndarray, "n m"]) -> Any:
        """The site's measure for each unit of the parameters'."""
        return 1.0


def lattice(steps: np.ndarray, dimension: int) -> Float[np.ndarray, "n dimension"]:
    """Every choice of one of the steps for each axis."""
    return steps[np.indices((len(steps),) * dimension).reshape(dimension, len(steps) ** dimension).T]


def gauss_cube(order: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = gauss(order)
    return lattice(points, dimension), lattice(weights, dimension).prod(axis=1)
