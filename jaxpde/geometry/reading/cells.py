"""From a file's elements to a checked mesh of simplices, with its regions and boundaries."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from jaxpde.geometry.mesh import INSIDE, Facets, Mesh, simplex
from jaxpde.geometry.mesh.mesh import number_rows
from jaxpde.geometry.meshes.borders import facing_out
from jaxpde.geometry.reading.kinds import (
    ElementBlock,
    corners_of,
    faces_of,
    in_order,
    order_of,
    shape_functions,
)

UNNAMED_EDGE, UNNAMED_REGION = "edge", "rest"
# An element is cut from its middle if a cut from a corner leaves a simplex so much smaller than the mean.
_SLIVER = 0.2
_HIGHEST_DEGREE = 6
_EDGES = [[0, 1], [0, 2], [1, 2]]
# In barycentric coordinates: how far beyond an outer side there must be no cell.
_CLEAR = 1e-4
_JOIN = "Fuse the shapes before meshing them, so that they share their nodes."


def labelled(blocks: Sequence[ElementBlock], unnamed: str) -> tuple[list[np.ndarray], list[str]]:
    """For each block, each element's group, or -1 where it repeats another; and the groups' names."""
    corners = [np.pad(b.corners + 1, [(0, 0), (0, 8 - b.corners.shape[1])]) for b in blocks]
    # Gmsh 2.2 repeats an element for each group that it is in.
    elements = number_rows(np.sort(np.concatenate([np.zeros((0, 8), int), *corners])))
    starts, members = np.cumsum([0, *map(len, corners)]), defaultdict(list)
    for block, start in zip(blocks, starts, strict=False):
        for name, indices in block.groups:
            members[name].append(elements[start + indices])
    groups = {name: np.unique(np.concatenate(parts)) for name, parts in members.items()}
    while unnamed in groups:
        unnamed = f"unnamed_{unnamed}"
    names, first = [*groups, unnamed], np.unique(elements, return_index=True)[1]
    labels, each = np.full(len(first), len(groups)), np.full(len(elements), -1)
    for name in sorted(groups, key=lambda name: -len(groups[name])):
        labels[groups[name]] = names.index(name)
    for name, own in groups.items():
        if taken := sorted({names[label] for label in np.unique(labels[own])} - {name}):
            warnings.warn(
                f"The mesh's group {name!r} overlaps {', '.join(map(repr, taken))}. An element has one name, "
                f"that of its smallest group, so {name!r} means only what the others leave.",
                stacklevel=2,
            )
    each[first] = labels
    return np.split(each, starts[1:-1]), names


def filled(blocks: Sequence[ElementBlock], points: np.ndarray) -> tuple[Mesh, list[str]]:
    """The mesh of the blocks that have the points' dimension, and its regions' names if it has any."""
    dimension = points.shape[1]
    solid = [block for block in blocks if block.dimension == dimension]
    labels, names = labelled(solid, UNNAMED_REGION)
    solid = [
        in_order(block._replace(nodes=block.nodes[own >= 0]), points)
        for block, own in zip(solid, labels, strict=True)
        if (own >= 0).any()
    ]
    mesh = _split(solid, points)
    used, regions = np.unique(
        np.concatenate([own[own >= 0] for own in labels])[mesh.regions], return_inverse=True
    )
    mesh = replace(mesh, regions=regions.astype(np.int32))
    if mesh.degree == 1 and dimension == 3:
        mesh = _warped(mesh, solid, points)
    check(mesh)
    walls = [block for block in blocks if block.dimension == dimension - 1]
    labels, boundaries = labelled(walls, UNNAMED_EDGE)
    sides = [
        (block.corners[own >= 0][:, some], own[own >= 0])
        for block, own in zip(walls, labels, strict=False)
        for some in combinations(range(block.corners.shape[1]), dimension)
    ]
    mesh = with_sides(mesh, sides, boundaries)
    mesh = replace(mesh, cells=np.unique(mesh.cells, return_inverse=True)[1].reshape(mesh.cells.shape))
    return mesh, [names[label] for label in used] if len(names) > 1 else []


def _degree(block: ElementBlock) -> int:
    """On a triangle, a curved quadrilateral's map has twice its order."""
    order = order_of(block)
    if order == 1 or block.corners.shape[1] == block.dimension + 1:
        return order
    return max(order, min(2 * order, _HIGHEST_DEGREE))


def _split(blocks: Sequence[ElementBlock], points: np.ndarray) -> Mesh:
    """Simplices with their elements' maps. Its `regions` number the elements."""
    count, degree = points.shape[1] + 1, max(map(_degree, blocks))
    triangles = [b.corners[:, face] for b in blocks for face in faces_of(b.family) if len(face) == 3]
    drawn = _keys(np.concatenate([np.zeros((0, 3), int), *triangles])[:, _EDGES])
    nodes, first = (
        np.vstack([np.eye(count), simplex.nodes(count - 1, degree)[: None if degree > 1 else 0]]),
        0,
    )
    parts = []
    for block in blocks:
        own, vertices = _simplices(block, points, drawn)
        middles = len(points) + first + np.arange(len(block.nodes))
        numbers = np.column_stack([block.corners, middles])[own[:, None], vertices]
        reference = np.vstack([corners_of(block.family), corners_of(block.family).mean(axis=0)])
        _, examples, kinds = np.unique(number_rows(vertices), return_index=True, return_inverse=True)
        functions = shape_functions(block.family, block.nodes.shape[1], nodes @ reference[vertices[examples]])
        found = np.zeros((len(own), len(nodes), count - 1))
        for kind, shares in enumerate(functions):
            given = points[block.nodes[own[kinds == kind]]]
            found[kinds == kind] = given[:, :1] + shares @ (given - given[:, :1])
        found[:, :count][numbers < len(points)] = points[numbers[numbers < len(points)]]
        parts.append((numbers, found, first + own))
        first += len(block.nodes)
    cells, places, elements = map(np.concatenate, zip(*parts, strict=True))
    place = (lambda _: places[:, count:]) if degree > 1 else None
    return Mesh.of(
        cells, places[:, :count], elements, np.full_like(cells, INSIDE), (), place=place, degree=degree
    )


def _keys(pairs: np.ndarray) -> np.ndarray:
    return np.sort(pairs, axis=-1).astype(np.int64) @ [2**31, 1]


def _simplices(block: ElementBlock, points: np.ndarray, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each simplex's element, and its vertices among that element's corners and then its middle.

    A face is cut from its lowest-numbered corner, so that neighbours agree, unless other elements have
    `drawn` its other diagonal. The faces are then joined to the element's own lowest corner, or its middle.
    """
    numbers, rows = block.corners, np.arange(len(block.nodes))
    count, dimension = numbers.shape[1], block.dimension
    if count == dimension + 1:
        return rows, np.tile(np.arange(count), (len(rows), 1))
    lowest, facets, unusual = numbers.argmin(axis=1), [], np.zeros(len(rows), bool)
    for face in map(np.array, faces_of(block.family)):
        first = numbers[:, face].argmin(axis=1)[:, None] * (len(face) == 4)
        own = face[(first + np.arange(len(face))) % len(face)]
        if len(face) == 4:
            diagonals = (np.isin(_keys(numbers[rows[:, None], own[:, k::2]]), drawn) for k in (0, 1))
            other = np.less(*diagonals) & (np.diff(np.sort(numbers[:, face])) > 0).all(axis=1)
            own[other], unusual = np.roll(own[other], 1, axis=1), unusual | other
        facets += [own[:, [0, 1, 2]], own[:, [0, 2, 3]]] if len(face) == 4 else [own]
    sides = np.stack(facets, axis=1)
    nodes = numbers[rows[:, None, None], sides]
    # An element may list a node twice, as when a wedge is written as a hexahedron.
    proper = (np.diff(np.sort(nodes)) > 0).all(axis=2)
    apart = proper & (nodes != numbers[rows, lowest, None, None]).all(axis=2)
    volumes = simplex.inverted(points[nodes] - points[numbers[rows, lowest], None, None])[1] * apart
    with np.errstate(all="ignore"):
        shares = volumes / volumes.sum(axis=1, keepdims=True) * apart.sum(axis=1, keepdims=True)
    unusual |= (apart & ~(shares > _SLIVER)).any(axis=1)
    own, side = np.nonzero(np.where(unusual[:, None], proper, apart))
    return own, np.column_stack([np.where(unusual, count, lowest)[own], sides[own, side]])


def _warped(mesh: Mesh, blocks: Sequence[ElementBlock], points: np.ndarray) -> Mesh:
    """A quadrilateral on a boundary or a joint need not be flat: its diagonal bends through its middle."""
    quads = [b.corners[:, face] for b in blocks for face in faces_of(b.family) if len(face) == 4]
    if not quads:
        return mesh
    faces = np.concatenate(quads)
    faces = faces[(np.diff(np.sort(faces)) > 0).all(axis=1)]
    a, b, c, d = points[faces].swapaxes(0, 1)
    faces = faces[
        np.abs(np.sum(np.cross(c - a, d - b) * (b - a), axis=1)) > 1e-9 * np.linalg.norm(c - a, axis=1) ** 3
    ]
    shown = np.nonzero((mesh.neighbours < 0) | (mesh.regions[mesh.neighbours // 4] != mesh.regions[:, None]))
    outer = _keys(_side_vertices(mesh, Facets(*shown))[:, _EDGES])
    diagonals = _keys(np.concatenate([faces[:, ::2], faces[:, 1::2]]))
    keys, first = np.unique(np.where(np.isin(diagonals, outer), diagonals, -1), return_index=True)
    if keys.max(initial=-1) < 0:
        return mesh
    places, middles = mesh.place(simplex.nodes(3, 2)), np.tile(points[faces].mean(axis=1), (2, 1))[first]
    for node, powers in enumerate(simplex.indices(3, 2)):
        if powers.max() == 1:
            bent = np.isin(edges := _keys(mesh.cells[:, powers > 0]), keys)
            places[bent, node] = middles[np.searchsorted(keys, edges[bent])]
    return Mesh.of(mesh.cells, mesh.corners, mesh.regions, mesh.tags, (), place=lambda _: places, degree=2)


def _side_vertices(mesh: Mesh, facets: Facets) -> np.ndarray:
    others = np.arange(mesh.dimension + 1) != facets.sides[:, None]
    return mesh.cells[facets.cells][others].reshape(-1, mesh.dimension)


def with_sides(mesh: Mesh, sides: Sequence[tuple[np.ndarray, np.ndarray]], names: Sequence[str]) -> Mesh:
    """`sides` has rows of vertices, each with its place in `names`. Other outer sides get the last name."""
    outer = Facets(*np.nonzero(mesh.neighbours < 0))
    numbers = number_rows(np.vstack([_side_vertices(mesh, outer), *(np.sort(rows) for rows, _ in sides)]))
    labels, tags = np.full(numbers.max() + 1, len(names) - 1), np.full_like(mesh.tags, INSIDE)
    labels[numbers[len(outer.cells) :]] = np.concatenate([np.zeros(0, int), *(own for _, own in sides)])
    used, tags[outer] = np.unique(labels[numbers[: len(outer.cells)]], return_inverse=True)
    return replace(mesh, tags=tags, boundaries=tuple(names[label] for label in used))


def check(mesh: Mesh) -> None:
    """The cells must fill their space once. Which way round each lists its nodes does not matter."""
    count = mesh.dimension + 1

    def refuse(cells: np.ndarray, fault: str, remedy: str) -> None:
        if len(cells):
            place = ", ".join(f"{x:.6g}" for x in mesh.corners[cells[0]].mean(axis=0))
            raise ValueError(f"The mesh {fault} near ({place}). {remedy}")

    sides = mesh.corners[:, 1:] - mesh.corners[:, :1]
    straight = simplex.inverted(sides)[1]
    flat = np.abs(straight) <= 1e-13 * np.abs(sides).max(axis=1).prod(axis=1)
    refuse(np.flatnonzero(flat), "has a flat element, which fills nothing,", "Mesh the shape again.")
    cells, own = np.nonzero(mesh.neighbours >= 0)
    across = mesh.neighbours[cells, own]
    refuse(cells[mesh.neighbours.ravel()[across] != cells * count + own], "has elements that overlap", _JOIN)
    folded = facing_out(mesh, Facets(cells, own)) == facing_out(mesh, Facets(*np.divmod(across, count)))
    refuse(cells[folded], "has inverted elements, which fold over their neighbours,", "Mesh the shape again.")
    curved = np.flatnonzero(mesh.bent >= 0)
    for part in np.array_split(curved, len(curved) // 4096 + 1) if len(curved) else ():
        jacobians = simplex.inverted(mesh.tangents(simplex.quadrature(mesh.dimension, 6).points, part))[1]
        inverted = part[(jacobians * straight[part, None] <= 0).any(axis=1)]
        refuse(
            inverted,
            "has a curved element that is inverted",
            "Mesh it more finely there, or have the mesher optimise curved elements.",
        )
    cells, own = np.nonzero(mesh.neighbours < 0)
    beyond = np.where(np.eye(count, dtype=bool), -_CLEAR, (1 + _CLEAR) / mesh.dimension)[own, None]
    holders, shares = mesh.locate(mesh.place(beyond, cells)[:, 0], nearest=False)
    depths = np.where(holders != cells, shares.min(axis=1), -1)
    refuse(cells[depths > 100 * _CLEAR], "is not fused: its parts overlap", _JOIN)
    refuse(
        cells[depths >= -1e-12],
        "has faces that do not match inside it, with hanging nodes or crossed diagonals,",
        _JOIN,
    )
