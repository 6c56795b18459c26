"""A mesh file's nodes, and its elements with their named groups, whichever format holds them."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxpde.geometry.reading import abaqus
from jaxpde.geometry.reading.kinds import ElementBlock

# The cell arrays in which meshio and the common writers of VTK files put a group's number.
_TAGS = re.compile(
    r"(.*:)?(physical|ref|tag|(cell_?)?(tags?|markers?)|mat(erial)?(_?ids?)?|cellentityids|regions?|attribute)",
    re.I,
)
_FROM_GMSH = " From Gmsh, mesh the shape and save it as .msh, of version 2.2 or 4.1, without Mesh.SaveAll."
_LAGRANGE = {"curve": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}


def read_file(path: Path) -> tuple[np.ndarray, list[ElementBlock]]:
    import meshio
    from meshio._mesh import topological_dimension

    suffix = path.suffix.lower()
    # meshio knows these elements in every table but this one.
    topological_dimension.update(triangle7=2, wedge15=3, pyramid13=3)
    # It prints its complaints, and ends the process when it cannot read a file.
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said), np.errstate(all="ignore"):
            if suffix == ".inp":
                return abaqus.read(path)
            mesh = meshio.read(path)
            if suffix == ".msh" and "gmsh:bounding_entities" in mesh.cell_sets:
                with path.open("rb") as file:
                    return mesh.points, blocks_of(mesh, entities=_gmsh_entities(file))
            return mesh.points, blocks_of(mesh, markers=_su2_markers(path) if suffix == ".su2" else None)
    except (Exception, SystemExit) as error:
        reason = " ".join((said.getvalue() if isinstance(error, SystemExit) else str(error)).split())
        raise ValueError(
            f"{str(path)!r} cannot be read as a mesh: {reason.rstrip('.')}."
            + _FROM_GMSH * (suffix in (".msh", ".geo"))
        ) from error


def blocks_of(
    mesh: Any,
    entities: dict[tuple[int, int], list[int]] | None = None,
    markers: dict[int, list[str]] | None = None,
) -> list[ElementBlock]:
    """Those of a meshio mesh. A group with no name goes by its number, and zero is no group."""
    arrays = [own for name, own in mesh.cell_data.items() if _TAGS.fullmatch(name)]
    tags = next(
        (own for own in arrays if all(np.size(a) == len(a) and (a % 1 == 0).all() for a in own)), None
    )
    titles = {
        tuple(map(int, v)): name
        for name, v in mesh.field_data.items()
        if np.shape(v) == (2,) and "gmsh:physical" in mesh.cell_data
    }
    markers = markers or getattr(mesh, "cell_tags", None)
    blocks = []
    for index, cells in enumerate(mesh.cells):
        groups: list[tuple[str, Any]] = [
            (name, members[index]) for name, members in mesh.cell_sets.items() if not name.startswith("gmsh:")
        ]
        numbers = np.ravel(tags[index]).astype(int) if tags else np.zeros(0, int)
        for number in np.unique(numbers[numbers != 0]).tolist():
            # Gmsh negates a group's number on a curve or surface that runs the other way.
            own = entities[cells.dim, mesh.cell_data["gmsh:geometrical"][index][0]] if entities else [number]
            names = (
                markers.get(number, [])
                if markers
                else [titles.get((abs(k), cells.dim), str(abs(k))) for k in own]
            )
            groups += [(name, np.flatnonzero(numbers == number)) for name in names]
        family = cells.type.lower().removeprefix("vtk_lagrange_").rstrip("0123456789")
        if len(cells.data) and cells.dim:
            kept = [(name, np.asarray(own, int)) for name, own in groups if own is not None and len(own)]
            blocks.append(ElementBlock(_LAGRANGE.get(family, family), cells.dim, cells.data, kept))
    return blocks


def _gmsh_entities(file: BinaryIO) -> dict[tuple[int, int], list[int]]:
    """All the groups of each curve, surface and volume in format 4.1. meshio keeps only the first."""
    header = next(line for line in iter(file.readline, b"") if line[:1].isdigit()).split()
    next(line for line in iter(file.readline, b"") if line.startswith(b"$Entities"))
    size, found = f"u{int(header[2])}", {}

    def take(kind: str, count: int) -> list[Any]:
        return np.fromfile(file, kind, count, sep="" if int(header[1]) else " ").tolist()

    for dimension, count in enumerate(take(size, 4)):
        for _ in range(count):
            (entity,), _ = take("i4", 1), take("f8", 6 if dimension else 3)
            found[dimension, entity] = take("i4", *take(size, 1))
            if dimension:
                take("i4", *take(size, 1))
    return found


def _su2_markers(path: Path) -> dict[int, list[str]]:
    """meshio replaces a marker's name by the number after the last."""
    markers, number = {}, 0
    for name in re.findall(r"^\s*MARKER_TAG\s*=\s*(.*?)\s*$", path.read_text("utf-8"), re.M):
        markers[number := int(name) if name.isdigit() else number + 1] = [name]
    return markers
