"""Netgen's side of meshing. It runs as a script in a process of its own, and imports nothing of jaxpde.

A shape arrives as nested tuples, each the name of a function in `_BUILDERS` and its arguments.
"""

import pickle
import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from netgen import meshing, occ

# How fast cells may grow away from small features. Near one, the mesh is as coarse as Netgen makes any.
_GRADING = 0.8
# A curved cell is well shaped if its map nowhere shrinks volumes below this share of the straight cell's.
_SQUEEZED = 0.2
# With this share of the cells inverted, as in a thin curved wall, all curves get shorter edges.
_WIDESPREAD = 0.03
_ATTEMPTS = 9
# Shapes have sizes near one, and OpenCascade takes points that are this close for one.
_SAME = 1e-6


def _loop(edges: list[Any]) -> Any:
    curves = [(occ.Segment if len(edge) == 2 else occ.ArcOfCircle)(*map(occ.Pnt, edge)) for edge in edges]
    return occ.Face(occ.Wire(curves))


def _layers(layers: list[tuple[bool, list[Any]]]) -> Any:
    """A layer adds or removes shapes that are apart. A union keeps its faces, whose names may differ."""
    whole: Any = None
    for adds, shapes in layers:
        layer = occ.Compound([_built(shape) for shape in shapes])
        if whole is None or not len(whole.faces):
            whole = layer if adds else whole
        else:
            whole = occ.Glue([whole, layer - whole]) if adds else whole - layer
    return whole


_BUILDERS: dict[str, Any] = {
    "loop": _loop,
    "layers": _layers,
    "box": lambda low, high: occ.Box(occ.Pnt(*low), occ.Pnt(*high)),
    "ball": lambda center, radius: occ.Sphere(occ.Pnt(*center), radius),
    "prism": lambda base, along: occ.Prism(_built(base), occ.Vec(*along)),
    "common": lambda first, second: _built(first) * _built(second),
}


def _built(shape: tuple[Any, ...]) -> Any:
    return _BUILDERS[shape[0]](*shape[1:])


def _bodies(shape: Any, dimension: int) -> list[Any]:
    return list(dict.fromkeys(shape.solids if dimension == 3 else shape.faces))


def _ends(shape: Any, dimension: int, axis: int, place: float) -> list[Any]:
    sides = dict.fromkeys(shape.faces if dimension == 3 else shape.edges)
    return [side for side in sides if abs(side.center[axis] - place) < _SAME]


def _made_periodic(shape: Any, dimension: int, periods: dict[int, tuple[float, float]]) -> Any:
    """Each end is stamped with the edges of the other, so that the two can be meshed alike."""
    steps = {axis: (high - low) * np.eye(3)[axis] for axis, (low, high) in periods.items()}
    for axis, ends in periods.items():
        for place, sign in zip(ends, (1, -1), strict=True):
            stamps = [end.Move(occ.Vec(*sign * steps[axis])) for end in _ends(shape, dimension, axis, place)]
            shape = occ.Compound(_bodies(occ.Glue([shape, *stamps]), dimension))
    for axis, ends in periods.items():
        low, high = (occ.ListOfShapes(_ends(shape, dimension, axis, place)) for place in ends)
        low.Identify(high, f"period {axis}", trafo=occ.Translation(occ.Vec(*steps[axis])))
    return shape


def _placed(mesh: Any, points: np.ndarray) -> np.ndarray:
    places = np.zeros((len(_elements(mesh, mesh.dim)), len(points), mesh.dim))
    mesh.CalcElementMapping(np.ascontiguousarray(points[:, : mesh.dim]), places)
    return places


def _elements(mesh: Any, dimension: int) -> Any:
    return (mesh.Elements1D, mesh.Elements2D, mesh.Elements3D)[dimension - 1]()


def _squeeze(mesh: Any, corners: np.ndarray) -> np.ndarray:
    """Each cell's least Jacobian over its straight one, just within it: at a cusp it is rightly zero."""
    dimension, step = mesh.dim, 1e-6
    lattice = np.array([row for row in product(range(5), repeat=dimension + 1) if sum(row) == 4]) / 4
    points = 0.98 * lattice[:, :dimension] + 0.02 / (dimension + 1)
    here = _placed(mesh, points)
    slopes = np.stack([_placed(mesh, points + step * axis) - here for axis in np.eye(dimension)], axis=2)
    return (np.linalg.det(slopes / step) / np.linalg.det(corners[:, :-1] - corners[:, -1:])[:, None]).min(
        axis=1
    )


def _meshed(shape: Any, dimension: int, nodes: np.ndarray, degree: int, turn: float, size: float) -> Any:
    """The coarsest mesh that is well shaped once curved, or else the best that is not inverted."""
    geometry = occ.OCCGeometry(shape, dim=dimension)
    finer: list[tuple[Any, float]] = []
    best, found, fault = 0.0, None, ""
    for _ in range(_ATTEMPTS):
        options = meshing.MeshingParameters(
            maxh=size, grading=_GRADING, curvaturesafety=1 / turn, segmentsperedge=0.3
        )
        for place, length in finer:
            options.RestrictH(*place, *[0.0] * (3 - dimension), length)
        try:
            mesh = geometry.GenerateMesh(options, closeedgefac=None, minedgelen=None)
            table = _elements(mesh, dimension).NumPy()
            if len(set(table["index"])) < len(_bodies(shape, dimension)):
                raise RuntimeError("a part of it was left empty")
        except Exception as error:
            size, turn, fault = size / 1.2, turn / 1.5, str(error)
            continue
        cells = table["nodes"][:, : dimension + 1] - 1
        corners = mesh.Coordinates()[cells][..., :dimension]
        mesh.Curve(degree)
        squeeze = np.nan_to_num(_squeeze(mesh, corners), nan=-1.0)
        if squeeze.min() > best:
            best = squeeze.min()
            found = {"cells": cells, "corners": corners, "bodies": table["index"] - 1}
            found["places"] = _placed(mesh, nodes)
        if best > _SQUEEZED:
            break
        fault = "its curved cells turn inside out"
        if np.mean(squeeze <= 0) > _WIDESPREAD:
            turn /= 1.5
            continue
        for own in corners[squeeze <= _SQUEEZED]:
            length = np.linalg.norm(own[:, None] - own, axis=2).max() / 2
            finer += [(place.tolist(), length) for place in (own.mean(axis=0), *own)]
    if found is None:
        raise ValueError(fault)
    return found


def mesh_shapes(shapes: list[Any], dimension: int, periods: dict[int, Any], **options: Any) -> Any:
    bodies = [body for shape in shapes for body in _bodies(_built(shape), dimension)]
    whole = occ.Glue(bodies) if len(bodies) > 1 else bodies[0]
    return _meshed(_made_periodic(whole, dimension, periods), dimension, **options)


if __name__ == "__main__":
    task, arguments = pickle.load(sys.stdin.buffer)
    try:
        answer = {"shapes": mesh_shapes}[task](**arguments)
    except Exception as error:
        answer = str(error) or type(error).__name__
    Path("answer").write_bytes(pickle.dumps(answer))
