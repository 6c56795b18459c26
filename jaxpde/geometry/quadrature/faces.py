"""The surfaces of each kind of shape, in three coordinates."""

from collections.abc import Iterator

import numpy as np

from jaxpde.geometry.domain import Box, Domain
from jaxpde.geometry.figures import Flat
from jaxpde.geometry.pointset import Bounds
from jaxpde.geometry.primitives.surfaces import Surface
from jaxpde.geometry.shapes import Disk


def surfaces_of(shape: Domain, reach: Bounds) -> Iterator[Surface]:
    low, high = np.transpose(list(reach.values()))
    axes = [list(reach).index(name) for name in shape.bounds]
    if isinstance(shape, Box):
        for axis, (name, ends) in zip(axes, shape.bounds.items(), strict=True):
            across = np.arange(3) == axis
            for side, end in zip(("min", "max"), ends, strict=True):
                corner = np.where(across, end, low)
                yield Surface(shape._face(name, side), corner, np.where(across, end, high), corner, across)
    elif isinstance(shape, Disk):
        center = [shape.center.get(name, ends[0]) for name, ends in reach.items()]
        yield Surface(shape.name, low, high, center, squares=np.isin(range(3), axes), radius=shape.radius)
    elif isinstance(shape, Flat):
        yield from _walls(shape, axes, low, high)
    else:
        yield from shape._surfaces(tuple(reach))


def _walls(shape: Flat, axes: list[int], low: np.ndarray, high: np.ndarray) -> Iterator[Surface]:
    def lifted(pair: tuple[float, float] | np.ndarray, rest: np.ndarray) -> np.ndarray:
        point = rest.copy()
        point[axes] = pair
        return point

    outline, zero = shape._outline, np.zeros(3)
    leaving = {edge.start: edge for edge in outline.edges}
    for edge, least, most in zip(outline.edges, outline.low, outline.high, strict=True):
        box, normal = (lifted(least, low), lifted(most, high)), edge.normal(edge.end)
        if edge.radius:
            yield Surface(
                edge.name, *box, lifted(edge.center, low), squares=lifted((1, 1), zero), radius=edge.radius
            )
        else:
            yield Surface(edge.name, *box, lifted(edge.start, low), lifted((normal.real, normal.imag), zero))
        if edge.end in leaving and abs(leaving[edge.end].normal(edge.end) - normal) < 1e-3:
            foot = lifted(edge.end, low)
            yield Surface("", foot, lifted(edge.end, high), foot, lifted((-normal.imag, normal.real), zero))
