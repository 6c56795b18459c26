"""Integrals of terms against test functions, which take the derivatives in the data's place.

A test function is a product of one bump along each axis. The bumps come in several widths, so that a fit can
rest on the scales at which the data is best. Each integral is a row of the regression.
"""

import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial import Polynomial, legendre
from scipy import ndimage, sparse

from jaxpde.discovery.samples import STENCIL, NoisyFields, interpolation
from jaxpde.discovery.terms import HIGHEST_ORDER, Product, Symbols, named

# A bump is (1 - s²) to this power, in time and in space. Its derivatives below that order vanish at its ends.
_TIME_POWER, _SPACE_POWER = 4, HIGHEST_ORDER
# The narrowest bump in cells, and how many of a width cover each point.
_NARROWEST, _OVERLAP = 6, 4
# A bump of so many cells averages out the errors of a grid, such as those at a shock that it cannot resolve.
_WIDE = 40
# A cell that is so much wider than those around it stands for missing points.
_SKIP = 3.5
_GAUSS_POINTS, _LEVELS = 8, 20
# The rows that are kept, those times the terms, and how many times as many may be computed.
_MOST_ROWS, _MOST_ENTRIES, _MOST_COMPUTED = 16_000, 1_200_000, 12


class Bumps(NamedTuple):
    """Along one axis: the first and last point of each, and the number of its width."""

    grid: np.ndarray
    ends: np.ndarray
    scales: np.ndarray

    @classmethod
    def along(cls, grid: np.ndarray) -> "Bumps":
        cells, widths = len(grid) - 1, np.diff(grid)
        skips = np.append(0, np.cumsum(widths > _SKIP * ndimage.median_filter(widths, 7, mode="mirror")))
        sizes = [size for level in range(1, _LEVELS) if (size := cells // 2**level) >= _NARROWEST]
        found = [
            (first, first + size, scale)
            for scale, size in enumerate([cells] * (len(sizes) < 2) + sizes)
            for first in np.linspace(0, cells - size, round(_OVERLAP * (cells / size - 1)) + 1).astype(int)
            if skips[first] == skips[first + size]
        ]
        table = np.array(found, int).reshape(-1, 3)
        return cls(grid, table[:, :2], table[:, 2])

    def wider(self) -> "Bumps":
        kept = self.scales < self.scales.max()
        return Bumps(self.grid, self.ends[kept], self.scales[kept])

    def weights(self, order: int, power: int) -> sparse.csr_array:
        """From values to the integral of each bump times a derivative of their local polynomials."""
        nodes, shares = legendre.leggauss(_GAUSS_POINTS)
        halves = np.diff(self.grid)[:, None] / 2
        points, shares = (self.grid[:-1, None] + halves * (1 + nodes)).ravel(), (halves * shares).ravel()
        shape, rows = (Polynomial([1, 0, -1]) ** max(power, order)).deriv(order), []
        for ends in self.ends:
            (left, right), inside = self.grid[ends], np.arange(*ends * _GAUSS_POINTS)
            half = (right - left) / 2
            rows.append(
                (inside, shape((points[inside] - left) / half - 1) * shares[inside] / half / (-half) ** order)
            )
        places, values = map(np.concatenate, zip(*rows, strict=True))
        starts = np.cumsum([0, *(len(own) for own, _ in rows)])
        return sparse.csr_array((values, places, starts), (len(rows), len(points))) @ interpolation(
            self.grid, points
        )


class TestFunctions:
    """`scales` numbers each row's combination of widths, and `clear` tells whether it misses the holes.

    `wide` marks those that are wide along every axis of space.
    """

    def __init__(self, samples: NoisyFields, symbols: Symbols, terms: int) -> None:
        self.samples, self.symbols = samples, symbols
        bumps = [Bumps.along(grid) for grid in samples.coordinates]
        most = min(_MOST_ROWS, _MOST_ENTRIES // terms) / len(samples.holes)
        while math.prod(len(own.ends) for own in bumps) > _MOST_COMPUTED * most and any(
            spare := [len(own.ends) * (np.ptp(own.scales) > 0) for own in bumps]
        ):
            axis = int(np.argmax(spare))
            bumps[axis] = bumps[axis].wider()
        self._weights = cache(
            lambda axis, order: bumps[axis].weights(order, _SPACE_POWER if axis else _TIME_POWER)
        )
        # Where not all can be kept, those that are narrow along several axes at once go first.
        codes = reduce(lambda a, b: np.add.outer(_LEVELS * a, b), [own.scales for own in bumps]).ravel()
        _, scales, counts = np.unique(codes, return_inverse=True, return_counts=True)
        order = np.argsort(counts, kind="stable")
        self._kept = np.flatnonzero(np.isin(scales, order[np.cumsum(counts[order]) - counts[order] < most]))
        self.scales = scales[self._kept]
        wide = [
            np.diff(own.ends)[:, 0] >= min(_WIDE, len(own.grid) // 2 - 1) * bool(axis)
            for axis, own in enumerate(bumps)
        ]
        self.wide = reduce(np.logical_and.outer, wide).ravel()[self._kept]
        self.clear = np.ones((len(samples.holes), len(self.scales)), bool)
        if self.scales.size and samples.holes.any():
            # Differences reach as far beyond a bump as the local polynomials do.
            reach = [abs(self._weights(axis, 0)) for axis in range(len(bumps))]
            near = ndimage.maximum_filter(samples.holes, (1, *[STENCIL + 1] * len(bumps)))
            self.clear = self._contracted(1.0 * near, reach) < 1e-5
        self.wide |= (self.clear & self.wide).sum() < 4 * terms

    def measured(self, terms: Sequence[Product], draws: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The integrals (n, rows, terms), and for each draw of noise like the data's what that adds to them.

        Noise biases a nonlinear term. Adding it once more, with either sign, shows by how much.
        """
        generator, values = np.random.default_rng(seed), self.samples.values
        plain, bias, changes = self._integrals(values, terms), 0.0, []
        for _ in range(draws):
            noise = self.samples.noise * (2 * generator.integers(2, size=values.shape, dtype=np.int8) - 1)
            more, less = (self._integrals(values + sign * noise, terms) for sign in (1, -1))
            # Noise may carry a value out of a function's domain, as of a root at zero.
            bias += np.nan_to_num((more + less) / 2 - plain, posinf=0, neginf=0) / draws
            changes.append(np.nan_to_num((more - less) / 2, posinf=0, neginf=0))
        for term, column in zip(terms, plain[self.clear].T, strict=True):
            if not np.isfinite(column).all():
                raise ValueError(f"The term {named(term)} is not finite at all of the data. Leave it out.")
        return np.where(self.clear[..., None], plain - bias, 0), np.where(self.clear[..., None], changes, 0)

    def _integrals(self, values: np.ndarray, terms: Sequence[Product]) -> Float[np.ndarray, "n rows terms"]:
        symbols, grids = self.symbols, self.samples.coordinates

        @cache
        def look_up(name: str) -> np.ndarray:
            if not (derivative := symbols.derivative(name)):
                axis = symbols.axes.index(name)
                return grids[axis].reshape(-1, *[1] * (len(grids) - 1 - axis))
            found = values[derivative[0]]
            for axis, (grid, order) in enumerate(zip(grids, derivative[1], strict=True), 1):
                found = _along(interpolation(grid, grid, order, STENCIL + 1), found, axis) if order else found
            return found

        def integral(term: Product) -> np.ndarray:
            orders, power = (0,) * len(grids), 1
            # As u**2*u_x is the derivative of u**3 / 3, the test function can take that derivative too.
            if term and (last := symbols.derivative(term[-1])):
                field = symbols.fields[last[0]]
                if len(term) == 1 or (sum(last[1]) == 1 and set(term[:-1]) == {field}):
                    term, orders, power = (field,) * len(term), last[1], len(term)
            product = reduce(np.multiply, [symbols.value(own, look_up, np) for own in term] or [1.0])
            if self.samples.holes.any():
                product = np.where(self.samples.holes, 0, product)
            weights = [self._weights(axis, order) for axis, order in enumerate(orders)]
            return self._contracted(np.broadcast_to(product, values.shape[1:]), weights) / power

        with np.errstate(all="ignore"):
            return np.stack(list(map(integral, terms)), axis=-1)

    def _contracted(self, values: np.ndarray, matrices: list[sparse.csr_array]) -> np.ndarray:
        for axis, matrix in enumerate(matrices, 1):
            values = _along(matrix, values, axis)
        return values.reshape(len(values), -1)[:, self._kept]


def _along(matrix: sparse.csr_array, values: np.ndarray, axis: int) -> np.ndarray:
    lines = np.moveaxis(values, axis, 0)
    return np.moveaxis((matrix @ lines.reshape(len(lines), -1)).reshape(-1, *lines.shape[1:]), 0, axis)
