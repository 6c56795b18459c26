"""A domain as the nested tuples from which `worker.py` builds it, moved and scaled to a size near one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from jaxpde.geometry.domain import Box, Domain, Layers, Product
from jaxpde.geometry.figures import Flat
from jaxpde.geometry.meshes.meshed import Meshed
from jaxpde.geometry.meshes.polyhedron import Polyhedron
from jaxpde.geometry.meshes.skin import Skin, grouped
from jaxpde.geometry.pointset import Bounds
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.quadrature.tracing import trace
from jaxpde.geometry.regions import Part
from jaxpde.geometry.shapes import Disk

Tree = tuple[Any, ...]

# An axis that is shorter beside the longest is stretched to this share of it, and its cells are flat.
_SLENDER = 1 / 32


class Blueprint:
    """Lengths are measured from `origin` in `units`, which are the same on axes that a circle ties."""

    def __init__(self, domain: Domain, shapes: Sequence[Domain]) -> None:
        self.names = domain.coordinates
        low, high = np.transpose(list(domain.bounds.values()))
        extents = high - low
        for shape in [*filter(_is_round, shapes)] * 2:
            tied = np.isin(self.names, shape.coordinates)
            extents[tied] = extents[tied].max()
        self.origin, self.units = (low + high) / 2, np.minimum(extents / _SLENDER, extents.max())
        margin = (high - low) / 8
        self.reach: Bounds = dict(zip(self.names, zip(low - margin, high + margin, strict=True), strict=True))

    def scaled(self, point: dict[str, float]) -> tuple[float, ...]:
        own = (np.array([point[name] for name in self.names]) - self.origin) / self.units
        return (*own.tolist(), 0.0)[:3]

    def tree(self, shape: Domain, reach: Bounds | None = None) -> Tree:
        """A shape that lacks a coordinate spans the `reach` on it."""
        reach = reach or self.reach
        if isinstance(shape, Meshed) and shape.cad and len(shape.bounds) == 3:
            bodies, origin, size = shape.cad
            return (
                "cad",
                bodies,
                size / self.units[0],
                self.scaled(dict(zip(self.names, origin, strict=False))),
            )
        if len(shape.bounds) == 2:
            return self._plane(shape, reach)
        if isinstance(shape, Box):
            ranges = reach | {
                c: (max(a, self.reach[c][0]), min(b, self.reach[c][1])) for c, (a, b) in shape.bounds.items()
            }
            if any(a >= b for a, b in ranges.values()):
                ranges = reach | shape.bounds
            low, high = (self.scaled({c: ends[k] for c, ends in ranges.items()}) for k in (0, 1))
            if len(self.names) == 2:
                corners = [low, (high[0], low[1], 0.0), high, (low[0], high[1], 0.0)]
                return "loop", list(zip(corners, corners[1:] + corners[:1], strict=True))
            return "box", low, high
        if isinstance(shape, Meshed | Polyhedron):
            return self._faceted(shape._plain if isinstance(shape, Meshed) else shape)
        if isinstance(shape, Disk):
            return "ball", self.scaled(shape.center), shape.radius / self.units[0]
        if isinstance(shape, Product):
            for one, other in (shape.first, shape.second), (shape.second, shape.first):
                if isinstance(other, Box):
                    return self.tree(one, reach | other.bounds)
            return "common", self.tree(shape.first, reach), self.tree(shape.second, reach)
        if isinstance(shape, Part):
            own, *later = shape.layers
            first = self.tree(shape.whole, reach)
            if own is not shape.whole:
                first = "common", first, self.tree(own, reach)
            return "layers", [(True, [first]), *((False, [self.tree(other, reach)]) for other in later)]
        assert isinstance(shape, Layers)
        boxes = [np.transpose([(reach | part.bounds)[c] for c in self.names]) for part in shape.parts]
        return _layers([self.tree(part, reach) for part in shape.parts], shape.adds, boxes)

    def _plane(self, shape: Domain, reach: Bounds) -> Tree:
        """From its exact outline: larger loops come first, and each adds or removes by its direction."""
        x, y = shape.coordinates
        floor = {c: ends[0] for c, ends in reach.items()}

        def lifted(edge: Edge) -> list[tuple[float, ...]]:
            middle = edge.place(np.array([0.5]))[0][0]
            points = [edge.start, *[(middle.real, middle.imag)] * bool(edge.radius), edge.end]
            return [self.scaled(floor | {x: a, y: b}) for a, b in points]

        loops = list(_loops(trace(shape, (x, y), list(shape._slack.values())).edges))
        loops.sort(key=lambda loop: -abs(_area(loop)))
        ends = [np.array([edge.start for edge in loop]) for loop in loops]
        base = _layers(
            [("loop", list(map(lifted, loop))) for loop in loops],
            [_area(loop) > 0 for loop in loops],
            [np.array([own.min(axis=0), own.max(axis=0)]) for own in ends],
        )
        if len(self.names) == 2:
            return base
        top = floor | {c: ends[1] for c, ends in reach.items() if c not in shape.bounds}
        return "prism", base, np.subtract(self.scaled(top), self.scaled(floor)).tolist()

    def _faceted(self, shape: Any) -> Tree:
        """Each shell is sewn from its flat faces. Larger ones come first, and those of voids remove."""
        skin, (faces, normals, _) = shape._skin, shape._planes
        points = [self.scaled(dict(zip(shape.bounds, row, strict=True))) for row in skin.points]

        def flat(own: np.ndarray) -> Tree:
            rim = skin.sides[own][faces[skin.neighbours[own]] != faces[own[0]]]
            loops = [[edge[0] for edge in loop] for loop in _loops(rim.tolist())]
            corners = [skin.points[loop] - skin.points[loop[0]] for loop in loops]
            areas = [
                np.cross(c, np.roll(c, -1, axis=0)).sum(axis=0) @ normals[faces[own[0]]] for c in corners
            ]
            wires = [[(points[a], points[b]) for a, b in pairwise([*loop, loop[0]])] for loop in loops]
            return "layers", [(areas[k] > 0, [("loop", wires[k])]) for k in np.argsort(-np.abs(areas))]

        shells = grouped(skin.patches(skin.neighbours >= 0))
        volumes = [Skin(skin.points, skin.triangles[own], skin.names[own]).volume for own in shells]
        sewn = [
            [flat(own[rows]) for rows in grouped(np.unique(faces[own], return_inverse=True)[1])]
            for own in shells
        ]
        return "layers", [(volumes[k] > 0, [("sewn", sewn[k])]) for k in np.argsort(-np.abs(volumes))]


def meshes_in(domain: Domain) -> list[Meshed]:
    """The read meshes from which a domain is built."""
    if isinstance(domain, Meshed):
        return [domain]
    parts: Sequence[Domain] = domain.parts if isinstance(domain, Layers) else ()
    if isinstance(domain, Product | Part):
        parts = (
            (domain.first, domain.second) if isinstance(domain, Product) else (domain.whole, *domain.layers)
        )
    return [mesh for part in parts for mesh in meshes_in(part)]


def _is_round(shape: Domain) -> bool:
    if isinstance(shape, Flat):
        return any(edge.radius for edge in shape._outline.edges)
    return not isinstance(shape, Box)


def _layers(trees: Sequence[Tree], adds: Sequence[bool], boxes: Sequence[np.ndarray]) -> Tree:
    """Shapes in a row that are apart share a layer, as one Boolean operation is far quicker than many."""
    layers: list[tuple[bool, list[Tree]]] = []
    low, high = (np.array([box[k] for box in boxes]) for k in (0, 1))
    for index, (tree, add) in enumerate(zip(trees, adds, strict=True)):
        last = slice(index - len(layers[-1][1]) if layers else 0, index)
        touches = ((low[last] <= high[index]) & (low[index] <= high[last])).all(axis=1).any()
        if not layers or layers[-1][0] != add or touches:
            layers.append((add, []))
        layers[-1][1].append(tree)
    return "layers", layers


def _loops(edges: Sequence[Any]) -> Iterator[list[Any]]:
    """Closed runs of edges, none of which passes a point twice. An edge begins with its two ends."""
    leaving = defaultdict(list)
    for edge in edges:
        leaving[edge[0]].append(edge)
    for point in list(leaving):
        path: list[Any] = []
        seen = {}
        while leaving[point]:
            seen[point] = len(path)
            path.append(leaving[point].pop())
            if (point := path[-1][1]) in seen:
                path, loop = path[: seen[point]], path[seen[point] :]
                for edge in loop:
                    del seen[edge[0]]
                yield loop


def _area(loop: Sequence[Edge]) -> float:
    """Positive anticlockwise."""
    start, end = (np.array([edge[k] for edge in loop]) - loop[0].start for k in (0, 1))
    bulges = sum(edge.radius**2 * (edge.turn - np.sin(edge.turn)) for edge in loop)
    return float(np.sum(start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) + bulges) / 2
