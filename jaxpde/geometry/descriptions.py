"""The inverse of `Domain.describe`."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxpde.geometry.domain import EVERYWHERE, Box, Domain, combine, plain_box
from jaxpde.geometry.figures import Figure
from jaxpde.geometry.meshes.meshed import Meshed
from jaxpde.geometry.meshes.polyhedron import Polyhedron
from jaxpde.geometry.meshes.stored import Packed, WithRegions, span
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.regions import Part
from jaxpde.geometry.shapes import Disk, Polygon


def _figure(coordinates: list[str], edges: list[list[Any]]) -> Figure:
    rows: Any = [[tuple(x) if isinstance(x, list) else x for x in row] for row in edges]
    return Figure(coordinates, [Edge(*row) for row in rows])


def _polyhedron(coordinates: list[str], arrays: str, names: list[str]) -> Polyhedron:
    own = Packed(arrays).arrays()
    return Polyhedron(coordinates, own["points"], own["triangles"], [names[k] for k in own["labels"]])


_PLAIN: dict[str, Callable[..., Domain]] = {
    "box": Box,
    "disk": Disk,
    "polygon": Polygon,
    "figure": _figure,
    "span": span,
    "sided box": lambda bounds, sides: plain_box({c: (a, b) for c, (a, b) in bounds.items()}, None, sides),
    "cells": Meshed.unpacked,
    "facets": _polyhedron,
    "polyhedron": Polyhedron,
}


def from_description(description: Mapping[str, Any]) -> Domain:
    kind = description["kind"]
    regions = {name: from_description(shape) for name, shape in description.get("regions", ())}
    if kind == "part":
        return Part(from_description(description["whole"]), regions, description["name"])
    if kind == "mesh":
        return WithRegions(from_description(description["shape"]), description["coordinates"], regions)
    if kind == "everywhere":
        return EVERYWHERE
    if "parts" in description:
        domain, *others = map(from_description, description["parts"])
        for symbol, other in zip(kind, others, strict=True):
            domain = combine(domain, symbol, other)
        return domain
    return _PLAIN[kind](**description["arguments"])
