"""From a surface of triangles to a solid: an exact extrusion with round holes where it is one."""

import math
from collections.abc import Sequence

import numpy as np

from jaxpde.geometry.domain import Domain, Layers, Product
from jaxpde.geometry.figures import Figure
from jaxpde.geometry.meshes.elements import Middles
from jaxpde.geometry.meshes.polyhedron import Polyhedron
from jaxpde.geometry.meshes.shapes import Span
from jaxpde.geometry.meshes.skin import Skin, grouped
from jaxpde.geometry.primitives.curves import MOST_TURN, ON_CURVE, chains, fitted
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.surfaces import dot


class Solids:
    """Turns skins into domains. `circles` takes even first-order facets for circles."""

    def __init__(self, coordinates: Sequence[str], middles: Middles, circles: bool) -> None:
        self.coordinates, self.middles, self.circles = coordinates, middles, circles
        self.size = float(np.ptp(middles.points, axis=0).max())
        self.tolerance = ON_CURVE * self.size

    def exact(self, skin: Skin) -> tuple[Domain, bool]:
        """The solid, and whether it is free of facets that stand for a curved surface."""
        if prism := self._prism(skin):
            return prism, True
        skin, holes = self._plugged(skin) if self.circles or self.middles.present else (skin, [])
        prism = self._prism(skin) if holes else None
        solid = Layers.of([prism or self.faceted(skin), *holes], [True] + [False] * len(holes))
        assert solid is not None
        bends = dot(skin.normals[:, None], skin.normals[skin.neighbours])
        return solid, prism is not None or not ((bends > math.cos(MOST_TURN)) & (bends < 1 - 1e-12)).any()

    def faceted(self, skin: Skin) -> Domain:
        """With each triangle cut in four at its second-order nodes, if any of those bends a side."""
        middles, _ = self.middles.of(skin.sides)
        if np.abs(middles - skin.points[skin.sides].mean(axis=2)).max() <= self.tolerance:
            return Polyhedron(self.coordinates, skin.points, skin.triangles, skin.names)
        six = np.concatenate([skin.corners, middles], axis=1)
        points, nodes = np.unique(six.reshape(-1, 3), axis=0, return_inverse=True)
        quarters = nodes.reshape(-1, 6)[:, [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]].reshape(-1, 3)
        return Polyhedron(self.coordinates, points, quarters, np.repeat(skin.names, 4))

    def _prism(self, skin: Skin) -> Domain | None:
        for axis in 2, 1, 0:
            heights = skin.corners[:, :, axis]
            bottom, top = (heights == heights.min()).all(axis=1), (heights == heights.max()).all(axis=1)
            caps = set(skin.names[bottom]), set(skin.names[top])
            if len(caps[0]) == len(caps[1]) == 1:
                edges = self._profile(skin, np.flatnonzero(top), axis)
                if self._sweeps(edges, skin, np.flatnonzero(~bottom & ~top), axis):
                    ends = heights.min(), heights.max()
                    return self._extruded(edges, axis, ends, [cap.pop() for cap in caps])
        return None

    def _plugged(self, skin: Skin) -> tuple[Skin, list[Domain]]:
        """The skin without the round holes that go right through it along an axis, and those holes."""
        smooth = dot(skin.normals[:, None], skin.normals[skin.neighbours]) > math.cos(MOST_TURN)
        labels = skin.patches(smooth & (skin.names[:, None] == skin.names[skin.neighbours]))
        kept, triangles, names, holes = np.ones(len(labels), bool), [], [], []
        for label, wall in enumerate(grouped(labels)):
            rim = labels[skin.neighbours[wall]] != label
            sides, beyond = skin.sides[wall][rim], skin.neighbours[wall][rim]
            if not len(beyond):
                continue
            axis = int(np.argmax(np.abs(skin.normals[beyond[0]])))
            heights, facing = skin.points[sides[:, 0], axis], skin.normals[beyond, axis]
            ends = skin.corners[wall, :, axis].min(), skin.corners[wall, :, axis].max()
            if (np.abs(facing) < 1 - 1e-12).any() or (
                heights != np.where(facing > 0, ends[1], ends[0])
            ).any():
                continue
            rings = [sides[facing < 0], sides[facing > 0]]
            caps = [set(skin.names[beyond[facing * sign > 0]]) for sign in (-1, 1)]
            name = skin.names[wall[0]]
            if not len(caps[0]) == len(caps[1]) == 1:
                continue
            edges = self._edges(rings[1], [name] * len(rings[1]), axis)
            round_hole = len({edge[3:5] for edge in edges}) == 1 and edges[0].turn > 0
            if round_hole and self._sweeps(edges, skin, wall, axis):
                kept[wall] = False
                holes.append(self._extruded(edges, axis, ends, [name, name]))
                for ring, (cap,) in zip(rings, caps, strict=True):
                    fan = ring[(ring != ring[0, 0]).all(axis=1)]
                    triangles.append(np.column_stack([fan, np.full(len(fan), ring[0, 0])]))
                    names.append(np.full(len(fan), cap, object))
        plugged = (
            np.concatenate([skin.triangles[kept], *triangles]),
            np.concatenate([skin.names[kept], *names]),
        )
        return Skin(skin.points, *plugged), holes

    def _profile(self, skin: Skin, cap: np.ndarray, axis: int) -> list[Edge]:
        rim = ~np.isin(skin.neighbours[cap], cap)
        return self._edges(skin.sides[cap][rim], skin.names[skin.neighbours[cap][rim]].tolist(), axis)

    def _edges(self, sides: np.ndarray, names: list[str], axis: int) -> list[Edge]:
        edges = []
        for chain in chains(sides.tolist(), names):
            nodes = _flattened(self.middles.points[[*sides[chain, 0], sides[chain[-1], 1]]], axis)
            middles = _flattened(self.middles.of(sides[chain])[0], axis) if self.middles.present else None
            edges += fitted(nodes, middles, names[chain[0]], self.size, self.circles, nodes[0] == nodes[-1])
        return edges

    def _sweeps(self, edges: list[Edge], skin: Skin, walls: np.ndarray, axis: int) -> bool:
        """Whether each of these triangles lies on an edge of its own name, swept along the axis."""
        tilted = np.abs(skin.normals[walls, axis])
        if tilted.max(initial=0) > (math.sin(MOST_TURN) if any(edge.radius for edge in edges) else 1e-6):
            return False
        middles, given = self.middles.of(skin.sides[walls])
        nodes = np.concatenate(
            [skin.corners[walls], np.where(given[..., None], middles, skin.corners[walls])], axis=1
        )
        points, names = _flattened(nodes, axis), skin.names[walls]
        for edge in edges:
            start, end, middle = complex(*edge.start), complex(*edge.end), points.mean(axis=1)
            if edge.radius:
                center = complex(*edge.center)
                off, share = (
                    np.abs(points - center) - edge.radius,
                    np.angle((middle - center) / (start - center)) / edge.turn,
                )
            else:
                off, share = (
                    ((points - start) / (end - start)).imag * edge.length,
                    ((middle - start) / (end - start)).real,
                )
            on = (
                (np.abs(off).max(axis=1) <= 2 * self.tolerance)
                & (np.abs(share - 0.5) <= 0.5 + 1e-9)
                & (names == edge.name)
            )
            points, names = points[~on], names[~on]
        return not len(points)

    def _extruded(self, edges: list[Edge], axis: int, ends: Sequence[float], caps: Sequence[str]) -> Domain:
        across = [self.coordinates[(axis + step) % 3] for step in (1, 2)]
        return Product(Figure(across, edges), Span(self.coordinates[axis], ends, caps))


def _flattened(points: np.ndarray, axis: int) -> np.ndarray:
    """As complex numbers in the plane across an axis, seen from above."""
    return points[..., (axis + 1) % 3] + 1j * points[..., (axis + 2) % 3]
