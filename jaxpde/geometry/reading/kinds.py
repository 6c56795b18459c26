"""The kinds of element in mesh files: their corners, their faces, and their maps at any order."""

from collections.abc import Iterator
from functools import cache
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np

# Each family's corners in the unit cube, in the order that all formats share, and its faces by those corners.
_FAMILIES = {
    "line": ("0 1", "0 1"),
    "triangle": ("00 10 01", "01 12 20"),
    "quad": ("00 10 11 01", "01 12 23 30"),
    "tetra": ("000 100 010 001", "021 013 032 123"),
    "pyramid": ("000 100 110 010 001", "0321 014 124 234 304"),
    "wedge": ("000 100 010 001 101 011", "021 345 0143 1254 2035"),
    "hexahedron": ("000 100 110 010 001 101 111 011", "0321 4567 0154 1265 2376 3047"),
}
# Elements of second order that have nodes on their edges alone.
_SERENDIPITY = {"quad": 8, "pyramid": 13, "wedge": 15, "hexahedron": 20}
_ELEMENTS_COMPARED = 200


class ElementBlock(NamedTuple):
    """Elements of one kind, and the indices of those in each named group."""

    family: str
    dimension: int
    nodes: Any
    groups: list[tuple[str, np.ndarray]]

    @property
    def corners(self) -> np.ndarray:
        return self.nodes[:, : len(corners_of(self.family))]


def _digits(words: str) -> list[list[int]]:
    return [list(map(int, word)) for word in words.split()]


def corners_of(family: str) -> np.ndarray:
    return np.array(_digits(_FAMILIES[family][0]), float)


def faces_of(family: str) -> list[list[int]]:
    """Their corners in turn, all the same way round."""
    return _digits(_FAMILIES[family][1])


def known(block: ElementBlock) -> ElementBlock:
    """A small polygon as a triangle or a quadrilateral, and a triangle without the node at its middle."""
    family, nodes = block.family, block.nodes
    if family == "polygon":
        family = {3: "triangle", 4: "quad"}.get(nodes.shape[1], family)
    if family not in _FAMILIES:
        raise ValueError(
            f"Elements of the type {family!r} cannot be read. Mesh with triangles or tetrahedra."
        )
    return block._replace(
        family=family, nodes=nodes[:, :6] if (family, nodes.shape[1]) == ("triangle", 7) else nodes
    )


def _degrees(family: str, powers: tuple[int, ...]) -> Iterator[int]:
    """A monomial's degree in each factor of which the element is a product."""
    if family == "pyramid":
        yield from (power + powers[2] for power in powers[:2])
    elif family == "wedge":
        yield from (powers[0] + powers[1], powers[2])
    else:
        yield from powers if family in ("quad", "hexahedron") else [sum(powers)]


@cache
def _space(family: str, nodes: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The order of the element with so many nodes, the powers in its monomials, and its nodes' places."""
    corners = corners_of(family)
    for order in count(1):
        rows = [
            p for p in product(range(order + 1), repeat=corners.shape[1]) if max(_degrees(family, p)) <= order
        ]
        places = np.array(rows) / order
        if order == 2 and nodes == _SERENDIPITY.get(family):
            rows = [
                p for p in rows if (p[:2] if family == "pyramid" else [*_degrees(family, p)]).count(2) < 2
            ]
            edges = [pair for face in faces_of(family) for pair in zip(face, np.roll(face, 1), strict=True)]
            places = np.unique(np.vstack([corners, corners[edges].mean(axis=1)]), axis=0)
        if len(rows) >= nodes:
            break
    if len(rows) != nodes:
        raise ValueError(f"A {family} with {nodes} nodes cannot be read. Mesh with complete elements.")
    inner = places[~(places[:, None] == corners).all(axis=2).any(axis=1)]
    return order, np.array(rows), np.vstack([corners, inner])


def order_of(block: ElementBlock) -> int:
    return _space(block.family, block.nodes.shape[1])[0]


def shape_functions(family: str, nodes: int, points: np.ndarray) -> np.ndarray:
    """At points of the reference element, along a new last axis, for nodes that are `in_order`."""
    _, powers, places = _space(family, nodes)

    def basis(at: np.ndarray) -> np.ndarray:
        if family != "pyramid":
            return np.prod((2 * at[..., None, :] - 1) ** powers, axis=-1)
        below = np.maximum(1 - at[..., 2:], 1e-30)
        return np.prod(at[..., None, :] ** powers, axis=-1) / below ** powers[:, :2].min(axis=1)

    return basis(points) @ np.linalg.inv(basis(places))


def in_order(block: ElementBlock, points: np.ndarray) -> ElementBlock:
    """Formats list the nodes beyond the corners in many orders, so they are matched by position."""
    from scipy.optimize import linear_sum_assignment

    corners, places = block.corners.shape[1], _space(block.family, block.nodes.shape[1])[2]
    some = points[block.nodes[:: len(block.nodes) // _ELEMENTS_COMPARED + 1]]
    some = (some - some[:, :1]) / np.ptp(some, axis=1).max(axis=1).clip(1e-300)[:, None, None]
    straight = shape_functions(block.family, corners, places[corners:]) @ some[:, :corners]
    columns = linear_sum_assignment(np.einsum("eia,eja->ij", straight, some[:, corners:]), maximize=True)[1]
    return block._replace(nodes=block.nodes[:, [*range(corners), *(corners + columns)]])
