"""Curved grids that together fill the part of a box in a domain, and follow its edges. For drawing."""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.quadrature.cells import cells_along, flattest_axis, heights
from jaxpde.geometry.quadrature.factors import Factor, factors
from jaxpde.geometry.quadrature.gauss import Floats, Orders
from jaxpde.geometry.quadrature.line import Line
from jaxpde.geometry.quadrature.plane import Plane
from jaxpde.geometry.quadrature.space import Space
from jaxpde.geometry.quadrature.sweep import Sweep
from jaxpde.geometry.quadrature.window import Window

# The angle of an arc that one straight side may stand for.
_FACET = math.radians(4)


def tiles(domain: Domain, low: ArrayLike, high: ArrayLike, steps: Orders) -> list[np.ndarray]:
    """Grids of points, of shape (n_1, ..., n_d, d), with about `steps` cells across the box."""
    start, end, counts = np.asarray(low, float), np.asarray(high, float), np.asarray(steps)
    parts = factors(domain)
    found = []
    for grids in product(
        *(_of(f, start[axes].tolist(), end[axes].tolist(), counts[axes].tolist()) for axes, f in parts)
    ):
        tile = np.empty((*(size for grid in grids for size in grid.shape[:-1]), len(start)))
        after = len(start)
        for (axes, _), grid in zip(parts, grids, strict=True):
            after -= len(axes)
            tile[..., axes] = grid.reshape(*grid.shape[:-1], *[1] * after, len(axes))
        found.append(tile)
    return found


def _of(factor: Factor, low: Floats, high: Floats, steps: Orders) -> list[np.ndarray]:
    if factor.is_full(low, high, "both"):
        lines = [
            np.linspace(start, end, count + 1) for start, end, count in zip(low, high, steps, strict=True)
        ]
        return [np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)]
    if isinstance(factor, Line):
        return [np.linspace(*span, steps[0] + 1)[:, None] for span in factor.within(low, high, "both")]
    if isinstance(factor, Plane):
        return _in_plane(factor, low, high, steps)
    assert isinstance(factor, Space)
    if (window := factor.window(low, high)) is None:
        return []
    sweep, counts = window.sweep(), [steps[axis] for axis in window.axes]
    return [
        tile
        for ends in zip(sweep.layers.start, sweep.layers.end, strict=True)
        for tile in _in_layer(window, sweep, *ends, counts)
    ]


def _in_plane(plane: Plane, low: Floats, high: Floats, steps: Orders) -> list[np.ndarray]:
    edges = plane.cutting(low, high)
    axis, found = flattest_axis(edges, low, high), []
    for cell in cells_along(axis, edges, plane.outline, low, high, plane.slack):
        count = math.ceil(steps[axis] * (cell.end - cell.start) / (high[axis] - low[axis]))
        along = np.linspace(cell.start, cell.end, count + 1)
        for arc in (wall for wall in (cell.floor, cell.roof) if isinstance(wall, Edge) and wall.radius):
            first, last = np.arcsin(((along[[0, -1]] - arc.center[axis]) / arc.radius).clip(-1, 1))
            angles = np.linspace(first, last, math.ceil((last - first) / _FACET) + 1)[1:-1]
            along = np.union1d(along, arc.center[axis] + arc.radius * np.sin(angles))
        floor, roof = (
            np.broadcast_to(heights(wall, axis, along), along.shape) for wall in (cell.floor, cell.roof)
        )
        tile = np.empty((len(along), steps[1 - axis] + 1, 2))
        tile[..., axis], tile[..., 1 - axis] = (
            along[:, None],
            np.linspace(floor, roof, steps[1 - axis] + 1, axis=1),
        )
        found.append(tile)
    return found


def _in_layer(window: Window, sweep: Sweep, bottom: float, top: float, steps: Orders) -> list[np.ndarray]:
    """Every slice of a layer has the same strips, and every line of a strip the same runs: join them up."""
    curved = bool(window.local.radius.any())
    rises = _shares(steps[2] * (top - bottom), curved)
    # At the very ends a strip or a run shrinks to nothing, so they are read from just within.
    for inset in 1e-6, 1e-3, 1e-1:
        z = bottom + (top - bottom) * rises.clip(inset, 1 - inset)
        strips, _ = sweep.strips(z, sweep.scene.stops(z)[0])
        if np.ptp(np.bincount(strips.group, minlength=len(z))):
            continue
        found = []
        for start, end in zip(
            *(ends.reshape(len(z), -1).T[..., None] for ends in (strips.start, strips.end)), strict=True
        ):
            shares = _shares(steps[1] * (end - start).max(), curved)
            y = start + (end - start) * shares.clip(inset, 1 - inset)
            runs = window.runs(y.ravel(), np.repeat(z, len(shares)))
            if np.ptp(np.bincount(runs.line, minlength=y.size)):
                break
            for first, last in zip(
                *(ends.reshape(y.size, -1).T for ends in (runs.start, runs.end)), strict=True
            ):
                x = np.linspace(first, last, math.ceil(steps[0] * (last - first).max()) + 1).reshape(
                    -1, *y.shape
                )
                points = window.points(
                    x, start + (end - start) * shares, bottom + (top - bottom) * rises[:, None]
                )
                found.append(points.reshape(*x.shape, 3))
        else:
            return found
    return []


def _shares(steps: float, curved: bool) -> np.ndarray:
    """From 0 to 1. Where surfaces are curved they crowd to the ends, at which those turn fastest."""
    if not curved:
        return np.linspace(0, 1, math.ceil(steps) + 1)
    return (1 - np.cos(np.linspace(0, np.pi, math.ceil(steps) + 4))) / 2
