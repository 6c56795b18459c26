"""The shapes of a mesh, from their descriptions."""

from collections.abc import Mapping
from typing import Any

from jaxpde.physics.domain import Domain
from jaxpde.physics.geometry.edges import Edge
from jaxpde.physics.meshes.polyhedron import Polyhedron
from jaxpde.physics.meshes.shapes import Figure, Meshed, Span
from jaxpde.physics.shapes import from_description


def rebuild(description: Mapping[str, Any]) -> Domain:
    if (kind := description["kind"]) == "mesh":
        regions = {name: from_description(shape) for name, shape in description["regions"]}
        return Meshed(from_description(description["shape"]), description["coordinates"], regions)
    arguments = description["arguments"]
    if kind == "figure":
        rows = [[tuple(x) if isinstance(x, list) else x for x in row] for row in arguments["edges"]]
        return Figure(arguments["coordinates"], [Edge(*row) for row in rows])  # type: ignore[arg-type]
    return (Span if kind == "span" else Polyhedron)(**arguments)
