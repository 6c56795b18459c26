"""A mesh's elements and named groups, reduced to the facets that part one region from another."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

OUTSIDE = -1
UNNAMED_EDGE, UNNAMED_REGION = "edge", "rest"

_CORNERS = {"line": 2, "triangle": 3, "quad": 4, "tetra": 4, "hexahedron": 8, "wedge": 6, "pyramid": 5}
_FACETS = {
    "triangle": "01 12 20",
    "quad": "01 12 23 30",
    "tetra": "012 013 023 123",
    "hexahedron": "0123 4567 0154 1265 2376 3047",
    "wedge": "012 345 0143 1254 2035",
    "pyramid": "0123 014 124 234 304",
}
# The sides that have second-order nodes, in the order of those nodes.
_SIDES = {
    "tetra10": "01 12 20 03 13 23",
    "hexahedron20": "01 12 23 30 45 56 67 74 04 15 26 37",
    "hexahedron27": "01 12 23 30 45 56 67 74 04 15 26 37",
    "wedge15": "01 12 20 34 45 53 03 14 25",
    "wedge18": "01 02 03 12 14 25 34 35 45",
    "pyramid13": "01 12 23 30 04 14 24 34",
} | {kind: _FACETS[kind[:-1]] for kind in ("triangle6", "triangle7", "quad8", "quad9")}
# Elements of higher order have this many nodes on each side, of which one is read.
_NODES_A_SIDE = {"triangle10": 2, "triangle15": 3, "triangle21": 4, "quad16": 2, "quad25": 3, "quad36": 4}


@dataclass(frozen=True)
class Block:
    """Elements of one type, and the indices of those in each named group."""

    type: str
    dimension: int
    nodes: np.ndarray
    groups: dict[str, np.ndarray]

    @property
    def family(self) -> str:
        family = self.type.rstrip("0123456789")
        if family not in _CORNERS:
            raise ValueError(
                f"Elements of the type {self.type!r} cannot be read. Mesh with triangles or tetrahedra."
            )
        return family

    @property
    def corners(self) -> np.ndarray:
        return self.nodes[:, : _CORNERS[self.family]]


@dataclass(frozen=True)
class Facets:
    """Segments or triangles, each facing from the region `inner` to the region `outer`."""

    nodes: np.ndarray
    inner: np.ndarray
    outer: np.ndarray
    names: np.ndarray
    regions: list[str]


class Middles:
    """The second-order node of each side that has one."""

    def __init__(self, blocks: list[Block], points: np.ndarray) -> None:
        rows = [np.array([[len(points), len(points), 0]])]
        for block in blocks:
            count = _NODES_A_SIDE.get(block.type, 1)
            sides = _FACETS[block.family] if count > 1 else _SIDES.get(block.type, "")
            for rank, side in enumerate(sides.split()):
                middle = _CORNERS[block.family] + rank * count + count // 2
                rows.append(block.nodes[:, [*map(int, side), middle]])
        table, self.points, self.present = np.concatenate(rows), points, len(rows) > 1
        self._keys, first = np.unique(self._key(table[:, :2]), return_index=True)
        self._nodes = table[first, 2]

    def _key(self, sides: np.ndarray) -> np.ndarray:
        return np.sort(sides, axis=-1).astype(np.int64) @ [len(self.points), 1]

    def of(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each pair of nodes, and whether the file gives it."""
        keys = self._key(sides)
        at = np.searchsorted(self._keys, keys)
        given = self._keys[at] == keys
        return np.where(
            given[..., None], self.points[self._nodes[at]], self.points[sides].mean(axis=-2)
        ), given


def blocks_of(mesh: Any, numbers: np.ndarray) -> list[Block]:
    """The blocks of a meshio mesh, with node `i` as `numbers[i]`. A nameless group goes by its number."""
    tags = mesh.cell_data.get("gmsh:physical")
    titles = {
        (int(v[0]), int(v[1])): name for name, v in mesh.field_data.items() if tags and np.shape(v) == (2,)
    }
    blocks = []
    for index, cells in enumerate(mesh.cells):
        groups = {
            name: np.asarray(members[index], int)
            for name, members in mesh.cell_sets.items()
            if not name.startswith("gmsh:") and members[index] is not None and len(members[index])
        }
        for tag in np.unique(tags[index]).tolist() if tags else ():
            if tag:
                groups[titles.get((tag, cells.dim), str(tag))] = np.flatnonzero(tags[index] == tag)
        if len(cells.data):
            blocks.append(Block(cells.type, cells.dim, numbers[cells.data], groups))
    return blocks


def facets_of(blocks: list[Block], points: np.ndarray) -> Facets:
    dimension = points.shape[1]
    cells = [block for block in blocks if block.dimension == dimension]
    corners, labels, regions = _labelled(cells, UNNAMED_REGION)
    faces, inner = [], []
    for family in dict.fromkeys(block.family for block in cells):
        own = (corners >= 0).sum(axis=1) == _CORNERS[family]
        middle = points[corners[own, : _CORNERS[family]]].mean(axis=1)
        for facet in _FACETS[family].split():
            faces.append(_padded(_facing_out(corners[own][:, list(map(int, facet))], points, middle), 4))
            inner.append(labels[own])
    nodes, inner_labels = np.concatenate(faces), np.concatenate(inner)
    order, fresh = _sorted_sets(nodes)
    first = np.flatnonzero(fresh)
    if (counts := np.diff(first, append=len(order))).max() > 2:
        place = points[nodes[order[first[np.argmax(counts)]], 0]]
        raise ValueError(
            f"The mesh's elements overlap near {place.tolist()}. Fuse the shapes before meshing them."
        )
    one, other = order[first], order[first + counts - 1]
    one, other = np.where(inner_labels[one] <= inner_labels[other], [one, other], [other, one])
    outer = np.where(counts == 2, inner_labels[other], OUTSIDE)
    parting = inner_labels[one] != outer
    nodes, inner_labels, outer = nodes[one[parting]], inner_labels[one[parting]], outer[parting]
    names = np.where(
        outer == OUTSIDE, names_of(nodes, [b for b in blocks if b.dimension == dimension - 1]), ""
    )
    quads = np.flatnonzero(nodes[:, 3] >= 0)
    rows = np.concatenate([np.arange(len(nodes)), quads])
    nodes = np.concatenate([nodes[:, :dimension], nodes[quads][:, [0, 2, 3][:dimension]]])
    return Facets(nodes, inner_labels[rows], outer[rows], names[rows], regions)


def surface_of(blocks: list[Block]) -> tuple[np.ndarray, np.ndarray]:
    """The triangles of a mesh that has only a surface, and their names."""
    nodes, labels, names = _labelled([block for block in blocks if block.dimension == 2], UNNAMED_EDGE)
    quads = np.flatnonzero(nodes[:, 3] >= 0)
    labels = np.concatenate([labels, labels[quads]])
    return np.concatenate([nodes[:, :3], nodes[quads][:, [0, 2, 3]]]), np.array(names, object)[labels]


def names_of(facets: np.ndarray, blocks: list[Block]) -> np.ndarray:
    known = {}
    if blocks:
        nodes, labels, names = _labelled(blocks, UNNAMED_EDGE)
        known = {
            frozenset(row): names[label] for row, label in zip(nodes.tolist(), labels.tolist(), strict=True)
        }
    return np.array([known.get(frozenset([*row, -1]), UNNAMED_EDGE) for row in facets.tolist()], object)


def _labelled(blocks: list[Block], unnamed: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each element's corners once, padded with -1; the index of its group; and the groups' names."""
    corners = np.concatenate([_padded(block.corners, 8) for block in blocks])
    order, fresh = _sorted_sets(corners)
    # Gmsh 2.2 repeats an element for each group that it is in.
    element = np.empty(len(order), int)
    element[order] = np.cumsum(fresh) - 1
    members, offset = defaultdict(list), 0
    for block in blocks:
        for name, indices in block.groups.items():
            members[name].append(element[offset + indices])
        offset += len(block.nodes)
    groups = {name: np.unique(np.concatenate(parts)) for name, parts in members.items()}
    names = [*groups, *([] if unnamed in groups else [unnamed])]
    labels = np.full(fresh.sum(), names.index(unnamed))
    for name in sorted(groups, key=lambda name: -len(groups[name])):
        labels[groups[name]] = names.index(name)
    for name, elements in groups.items():
        if taken := sorted({names[label] for label in np.unique(labels[elements])} - {name}):
            warnings.warn(
                f"The mesh's group {name!r} overlaps {', '.join(map(repr, taken))}. An element has one name, "
                f"that of its smallest group, so {name!r} means only what the others leave.",
                stacklevel=2,
            )
    used, labels = np.unique(labels, return_inverse=True)
    return corners[order[fresh]], labels, [names[label] for label in used]


def _facing_out(facets: np.ndarray, points: np.ndarray, middle: np.ndarray) -> np.ndarray:
    spokes = points[facets[:, : points.shape[1]]] - middle[:, None]
    return np.where((np.linalg.det(spokes) > 0)[:, None], facets, facets[:, ::-1])


def _padded(nodes: np.ndarray, width: int) -> np.ndarray:
    return np.pad(nodes, [(0, 0), (0, width - nodes.shape[1])], constant_values=-1)


def _sorted_sets(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings rows with the same entries together, and where in it a new set begins."""
    keys = np.sort(rows[:, (rows >= 0).any(axis=0)], axis=1)
    order = np.lexsort(keys.T)
    return order, np.concatenate([[True], (np.diff(keys[order], axis=0) != 0).any(axis=1)])
