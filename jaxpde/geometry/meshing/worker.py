"""Netgen's side of meshing. It runs as a script in a process of its own, and imports nothing of jaxpde.

A shape arrives as nested tuples, each the name of a function in `_BUILDERS` and its arguments.
"""

import pickle
import re
import sys
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from netgen import meshing, occ

# How fast cells may grow away from small features. Near one, the mesh is as coarse as Netgen makes any.
_GRADING = 0.8
# A curved cell is well shaped if its map nowhere shrinks volumes below this share of the straight cell's.
_SQUEEZED = 0.1
# With this share of the cells inverted, as in a thin curved wall, all curves get shorter edges.
_WIDESPREAD = 0.03
# The most meshes that are tried, and the most after one that will do.
_ATTEMPTS, _IMPROVEMENTS = 14, 3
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
    return occ.Compound([]) if whole is None else whole


def _loaded(content: bytes, suffix: str) -> Any:
    Path(f"part{suffix}").write_bytes(content)
    return occ.OCCGeometry(f"part{suffix}")


def _cad(bodies: list[str], factor: float, shift: list[float]) -> Any:
    whole = _glued([_loaded(body.encode(), ".brep").shape for body in bodies])
    return whole.Scale(occ.Pnt(0, 0, 0), factor).Move(occ.Vec(*shift))


def _sewn(faces: list[Any]) -> Any:
    solid = occ.Solid(occ.Sew([face for shape in faces for face in _built(shape).faces]).shells[0])
    return solid if solid.mass > 0 else solid.Reversed()


def _glued(shapes: list[Any]) -> Any:
    return occ.Glue(shapes) if len(shapes) > 1 else shapes[0]


_BUILDERS: dict[str, Any] = {
    "loop": _loop,
    "layers": _layers,
    "cad": _cad,
    "sewn": _sewn,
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
    best, found, fault, patience = 0.0, None, "", _IMPROVEMENTS
    for _ in range(_ATTEMPTS):
        options = meshing.MeshingParameters(
            maxh=size, grading=_GRADING, curvaturesafety=1 / turn, segmentsperedge=0.3, parallel_meshing=False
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
            sides, names = _elements(mesh, dimension - 1).NumPy(), np.array(mesh.GetRegionNames(codim=1))
            found["sides"] = sides["nodes"][:, :dimension] - 1, names[sides["index"] - 1]
            found["places"], found["materials"] = _placed(mesh, nodes), mesh.GetRegionNames(codim=0)
        patience -= best > 0
        if best > _SQUEEZED or not patience:
            break
        fault = "its curved cells turn inside out"
        if np.mean(squeeze <= 0) > _WIDESPREAD:
            # A bulge grows with the square of its edge's length.
            turn /= np.clip(np.sqrt(1 - np.median(squeeze[squeeze <= 0])), 1.5, 4)
            continue
        if finer and not best:  # a closed face, such as a sphere's, takes no notice of those
            turn /= 1.3
        for own in corners[squeeze <= _SQUEEZED]:
            length = np.linalg.norm(own[:, None] - own, axis=2).max() / 2
            finer += [(place.tolist(), length) for place in (own.mean(axis=0), *own)]
    if found is None:
        raise ValueError(fault)
    return found


def mesh_shapes(shapes: list[Any], dimension: int, periods: dict[int, Any], **options: Any) -> Any:
    whole = _glued([body for shape in shapes for body in _bodies(_built(shape), dimension)])
    return _meshed(_made_periodic(whole, dimension, periods), dimension, **options)


def fill_surface(points: np.ndarray, triangles: np.ndarray) -> Any:
    """Tetrahedra within a closed surface, whose triangles stay as they are."""
    mesh = meshing.Mesh(dim=3)
    mesh.AddPoints(points)
    mesh.Add(meshing.FaceDescriptor(surfnr=1, domin=1, domout=0, bc=1))
    mesh.AddElements(dim=2, index=1, data=triangles.astype(np.int32), base=0)
    mesh.GenerateVolumeMesh(grading=_GRADING, parallel_meshing=False)
    if not len(cells := mesh.Elements3D().NumPy()["nodes"][:, :4] - 1):
        raise ValueError("its surface crosses itself, or its triangles are slivers")
    corners = mesh.Coordinates()[cells]
    return {"cells": cells, "corners": corners, "places": corners, "bodies": np.zeros(len(cells), int)}


def _given(name: str | None) -> str | None:
    """A name, unless it is one that CAD programs write where there is none."""
    name = (name or "").strip()
    return None if re.fullmatch(r"(?i)|none|solid|compound|Open CASCADE.*|(NAUO)?\d+|=>.*", name) else name


def _name_of(shape: Any) -> str | None:
    """In an assembly, a name stays with the shape as it was before it was placed."""
    return _given(shape.name) or _given(shape.Located(occ.Compound([]).location).name)


def _with_product_names(step: str) -> str:
    """Netgen gives each part of an assembly the name of its instance, which is often only a number."""
    text = r"\s*'(?:[^']|'')*'\s*,"
    products = dict(re.findall(rf"(#\d+)\s*=\s*PRODUCT\s*\({text}({text})", step))
    links = dict(re.findall(rf"(#\d+)\s*=\s*PRODUCT_DEFINITION\w*\s*\({text}[^#;]*(#\d+)", step))

    def renamed(found: re.Match[str]) -> str:
        name = products.get(links.get(links.get(found[3])), "")
        return found[1] + 2 * name + found[2] + found[3] if _given(name.strip("', \r\n")) else found[0]

    usage = rf"(NEXT_ASSEMBLY_USAGE_OCCURRENCE\s*\({text}){text}(?:{text}|\s*\$\s*,)(\s*#\d+\s*,\s*)(#\d+)"
    return re.sub(usage, renamed, step)


def _name_by_products(node: Any, depth: int = 0) -> None:
    """A part of an assembly goes by its product's name, unless it has several solids with their own."""
    for child in node.children:
        _name_by_products(child, depth + 1)
    solids = list(node.shape.solids) if node.shape is not None and not node.children else []
    for solid in solids:
        names = _name_of(solid), _given(node.name)
        solid.name = next(filter(None, names[::-1] if depth > 1 and len(solids) == 1 else names), "")


def mesh_file(
    content: bytes, suffix: str, nodes: dict[int, Any], degrees: dict[int, int], **options: Any
) -> Any:
    if suffix == ".step":
        content = _with_product_names(content.decode("latin-1")).encode("latin-1")
    try:
        geometry = _loaded(content, suffix)
        faces = list(geometry.shape.faces)
    except Exception:
        faces = []
    if not faces:
        raise ValueError(f"it is no {suffix[1:].upper()} file with faces, or it is cut short")
    shape, dimension = geometry.shape, 3 if len(geometry.shape.solids) else 2
    if tree := getattr(geometry, "GetAssemblyTree", lambda: None)():
        _name_by_products(tree)
    low, high = (np.array([point[k] for k in range(3)]) for point in shape.bounding_box)
    size = 2.0 ** np.ceil(np.log2((high - low).max()))
    if dimension == 2 and high[2] - low[2] > _SAME * max(size, 1):
        raise ValueError(
            "its faces neither close round a solid nor lie in a plane z = 0. Sew them into a solid"
        )
    # Round numbers lose no digits on the way back.
    origin = np.where(
        np.arange(3) < dimension, np.round((low + high) / size * 4) * size / 8, (low + high) / 2
    )
    bodies, (body, side) = (
        _bodies(shape, dimension),
        ("solid", "face") if dimension == 3 else ("face", "edge"),
    )
    sides = list(dict.fromkeys(faces if dimension == 3 else shape.edges))
    given = [_name_of(own) for own in bodies]
    regions = [name or f"{body}_{k + 1}" for k, name in enumerate(given)]
    boundaries = [_name_of(own) or f"{side}_{k + 1}" for k, own in enumerate(sides)]
    placed, numbers = [], {own: str(k) for k, own in enumerate(sides)}
    for name, own in zip(regions, bodies, strict=True):
        # Instances of one part share their properties, so each is numbered after it has been copied.
        copy = own.Move(occ.Vec(*-origin)).Scale(occ.Pnt(0, 0, 0), 1 / size)
        for old, new in zip(
            *(each.faces if dimension == 3 else each.edges for each in (own, copy)), strict=True
        ):
            new.name = numbers[old]
        if dimension == 3 and (copy.mass <= 0 or _is_open(copy)):
            raise ValueError(
                f"its solid {name!r} is not closed, or is inside out. Repair it in the CAD program"
            )
        copy.name = name
        placed.append(copy)
    whole = _glued(placed)
    pieces = _bodies(whole, dimension)
    if sum(own.mass for own in pieces) < (1 - 1e-5) * sum(own.mass for own in placed):
        raise ValueError(f"its {body}s overlap. Cut each out of the others, or join them, in the CAD program")
    names = list(dict.fromkeys(regions))
    found = _meshed(whole, dimension, nodes[dimension], degrees[dimension], **options)
    found["bodies"] = np.array([names.index(name) for name in found["materials"]])[found["bodies"]]
    found["sides"] = found["sides"][0], found["sides"][1].astype(int)
    found |= {"breps": [], "origin": origin, "size": float(size), "boundaries": boundaries}
    for name in names:
        occ.Compound([own for own in pieces if own.name == name]).WriteBrep("body.brep", withTriangles=False)
        found["breps"].append(Path("body.brep").read_text())
    return found | {"regions": names if len(bodies) > 1 or given[0] else []}


def _is_open(solid: Any) -> bool:
    """Whether an edge has a face on one side only. That at a sphere's pole has no length."""
    uses = Counter(edge for face in solid.faces for edge in face.edges)
    return any(count == 1 and edge.mass > _SAME for edge, count in uses.items())


if __name__ == "__main__":
    task, arguments = pickle.load(sys.stdin.buffer)
    tasks: dict[str, Any] = {"shapes": mesh_shapes, "surface": fill_surface, "file": mesh_file}
    try:
        answer = tasks[task](**arguments)
    except Exception as error:
        answer = str(error) or type(error).__name__
    Path("answer").write_bytes(pickle.dumps(answer))
