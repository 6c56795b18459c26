"""Finer meshes by splitting edges: at their middles to refine, or where they cross a surface."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpde.geometry.mesh.mesh import INSIDE, Mesh

# A surface that passes a vertex by less than this share of an edge goes through it.
_THROUGH = 1e-9
_HALVINGS = 52
_KEY = 2**31

# A function's values at points, each of which lies in the given cell.
Level = Callable[[Float[np.ndarray, "m d"], Int[np.ndarray, " m"]], Float[np.ndarray, " m"]]

# A cell is coarser than another if its volume is this many times as great. A bisection makes it two.
COARSER = 1.5


class Refined(NamedTuple):
    """`shares` has the barycentric coordinates of each cell's vertices in its parent."""

    mesh: Mesh
    parents: Int[np.ndarray, " n"]
    shares: Float[np.ndarray, "n d+1 d+1"]

    @classmethod
    def unchanged(cls, mesh: Mesh) -> "Refined":
        count = mesh.dimension + 1
        return cls(mesh, np.arange(len(mesh)), np.broadcast_to(np.eye(count), (len(mesh), count, count)))

    def then(self, later: "Refined") -> "Refined":
        return Refined(later.mesh, self.parents[later.parents], later.shares @ self.shares[later.parents])


def bisected(mesh: Mesh, times: np.ndarray, towards: np.ndarray | None = None) -> Refined:
    """Each cell halved so many `times`, and the cells round each vertex as often as `towards` says.

    A cell is always halved across its longest edge. That bounds its angles, and makes the two cells at a
    face cut it alike. Neighbours are halved until no vertex hangs.
    """
    return _halved(mesh, times, towards).result()


def bisected_with_edges(mesh: Mesh, times: np.ndarray) -> tuple[Refined, Int[np.ndarray, "new 2"]]:
    """As `bisected`, with the edge that each new vertex has halved."""
    split = _halved(mesh, times, None)
    return split.result(), np.column_stack(np.divmod(split.marked[np.argsort(split.vertices)], _KEY))


def pieces_after(mesh: Mesh, times: np.ndarray, towards: np.ndarray | None = None) -> Int[np.ndarray, " n"]:
    """How many cells `bisected` would make of each."""
    return np.bincount(_halved(mesh, times, towards).parents)


def _halved(mesh: Mesh, times: np.ndarray, towards: np.ndarray | None) -> "_Splitter":
    split, ends = _Splitter(mesh), np.zeros((mesh.cells.max() + 1, mesh.dimension))
    ends[mesh.cells] = mesh.corners
    towards = np.append(np.zeros(len(ends), int) if towards is None else towards, 0)
    period = np.where(mesh.periods > 0, mesh.periods, np.inf)

    def spans(keys: np.ndarray) -> np.ndarray:
        along = ends[keys % _KEY] - ends[keys // _KEY]
        return along - mesh.periods * np.round(along / period)

    while True:
        wanted = np.maximum(
            times[split.parents], towards[np.minimum(split.cells, len(towards) - 1)].max(axis=1)
        )
        due = split.depths < wanted
        due[split.hanging()[0]] = True
        if not len(cells := np.flatnonzero(due)):
            return split
        keys = split.keys(cells)
        longest = np.sum((spans(keys) / mesh.units) ** 2, axis=2).argmax(axis=1)
        new = split.mark(keys[np.arange(len(cells)), longest], 0.5)
        ends = np.concatenate([ends, ends[new // _KEY] + spans(new) / 2])
        split.split(cells, longest)


def cut(mesh: Mesh, level: Level, values: np.ndarray, where: Bool[np.ndarray, " n"] | None = None) -> Refined:
    """With a vertex wherever the `level` passes one of the ascending `values` on an edge of those cells."""
    refined = Refined.unchanged(mesh)
    # Once every other value has been cut, an edge passes at most one of the rest.
    for stride in 2 ** np.arange(len(values).bit_length())[::-1]:
        refined = refined.then(_cut_once(refined, level, values[stride - 1 :: 2 * stride], where))
    return refined


def _cut_once(so_far: Refined, level: Level, values: np.ndarray, where: np.ndarray | None) -> Refined:
    mesh, parents, _ = so_far
    cells = np.arange(len(mesh)) if where is None else np.flatnonzero(where[parents])
    split, count = _Splitter(mesh), mesh.dimension + 1
    # A level may jump at a vertex, and counts there as it is within the cell.
    inner = mesh.place(np.eye(count) + _THROUGH / 10 * (1 / count - np.eye(count)), cells)
    heights = level(inner.reshape(-1, mesh.dimension), np.repeat(parents[cells], count)).reshape(-1, count)
    first, second = (heights[:, end] for end in split.edges.T)
    low, high = np.minimum(first, second), np.maximum(first, second)
    margin = _THROUGH * np.maximum(high - low, np.ptp(heights, axis=1, keepdims=True))
    passed = np.append(values, np.inf)[np.searchsorted(values, low + margin, "right")]
    rows, edges = np.nonzero(passed < high - margin)
    keys, once = np.unique(split.keys(cells)[rows, edges], return_index=True)
    if not len(keys):
        return Refined.unchanged(mesh)
    rows, edges = rows[once], edges[once]
    begin, end = (np.eye(count)[own] for own in split.edges[edges].T)
    value, rises, shares = passed[rows, edges], (first < second)[rows, edges], np.full(len(rows), 0.5)
    for halving in range(2, _HALVINGS):
        points = mesh.place((begin + shares[:, None] * (end - begin))[:, None], cells[rows])[:, 0]
        shares += np.where((level(points, parents[cells[rows]]) < value) == rises, 1, -1) * 0.5**halving
    # An edge whose ends are already on the surface, up to rounding, is left whole.
    kept = np.abs(shares - 0.5) < 0.5 - _THROUGH
    split.mark(keys[kept], shares[kept])
    # The order is the same for all cells, so those at one face cut it alike.
    while len((found := split.hanging())[0]):
        split.split(
            found[0], np.where(found[1] < 0, np.inf, np.abs(split.places[found[1]] - 0.5)).argmin(axis=1)
        )
    return split.result()


class _Splitter:
    """Cells as they are being split, and the edges that have a new vertex."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.cells, self.tags = mesh, mesh.cells, mesh.tags
        _, self.parents, self.shares = Refined.unchanged(mesh)
        self.depths, self.count = np.zeros(len(mesh), int), int(mesh.cells.max()) + 1
        self.edges = np.array(list(combinations(range(mesh.dimension + 1), 2)))
        self.marked, self.vertices, self.places = np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        self.touched = np.zeros(self.count, bool)

    def keys(self, cells: np.ndarray) -> Int[np.ndarray, "m edges"]:
        return self.cells[cells][:, self.edges] @ [_KEY, 1]

    def mark(self, keys: np.ndarray, places: np.ndarray | float) -> np.ndarray:
        """Give a vertex to each of these edges that has none, and return those."""
        new, first = np.unique(keys, return_index=True)
        fresh = ~np.isin(new, self.marked)
        new, places = new[fresh], np.broadcast_to(places, keys.shape)[first[fresh]]
        order = np.argsort(marked := np.concatenate([self.marked, new]))
        self.marked, self.places = marked[order], np.concatenate([self.places, places])[order]
        self.vertices = np.concatenate([self.vertices, self.count + np.arange(len(new))])[order]
        self.count, self.touched = self.count + len(new), np.pad(self.touched, (0, len(new)))
        self.touched[new // _KEY] = self.touched[new % _KEY] = True
        return new

    def hanging(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells with a marked edge, and each of their edges' place among the marked, or -1."""
        cells = np.flatnonzero(self.touched[self.cells].sum(axis=1) > 1)
        keys = self.keys(cells)
        found = np.searchsorted(self.marked, keys).clip(max=len(self.marked) - 1)
        found = np.where(self.marked[found] == keys, found, -1)
        hangs = (found >= 0).any(axis=1)
        return cells[hangs], found[hangs]

    def split(self, cells: np.ndarray, edges: np.ndarray) -> None:
        rows, ends = np.arange(len(cells)), self.edges[edges]
        mark = np.searchsorted(self.marked, self.keys(cells)[rows, edges])
        first, second = (self.shares[cells, end] for end in ends.T)
        middle = first + self.places[mark, None] * (second - first)
        kept = np.delete(np.arange(len(self.cells)), cells)
        parts = [(self.cells[kept], self.shares[kept], self.tags[kept])]
        for replaced, other in ends.T, ends.T[::-1]:
            own, shares, tags = self.cells[cells], self.shares[cells], self.tags[cells]
            own[rows, replaced], shares[rows, replaced], tags[rows, other] = (
                self.vertices[mark],
                middle,
                INSIDE,
            )
            order = rows[:, None], np.argsort(own, axis=1)
            parts.append((own[order], shares[order], tags[order]))
        self.cells, self.shares, self.tags = map(np.concatenate, zip(*parts, strict=True))
        self.parents = self.parents[np.concatenate([kept, cells, cells])]
        self.depths = np.concatenate([self.depths[kept], *[self.depths[cells] + 1] * 2])

    def result(self) -> Refined:
        order = np.argsort(self.parents, kind="stable")
        parents, shares = self.parents[order], self.shares[order]
        return Refined(
            self.mesh.within(parents, shares, cells=self.cells[order], tags=self.tags[order]), parents, shares
        )


def as_fine_as(mesh: Mesh, other: Mesh) -> Mesh:
    """Bisected until no cell is coarser than one of the other's whose middle lies in it."""
    middle, waiting = np.full((1, mesh.dimension + 1), 1 / (mesh.dimension + 1)), np.arange(len(other))
    while mesh is not other:
        cells = mesh.locate(other.place(middle, waiting)[:, 0], other.regions[waiting])[0]
        if not (is_coarser := mesh.volumes[cells] > COARSER * other.volumes[waiting]).any():
            break
        mesh = bisected(mesh, np.isin(np.arange(len(mesh)), cells[is_coarser])).mesh
        waiting = waiting[is_coarser]
    return mesh
