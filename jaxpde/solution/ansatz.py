"""What a solution needs of the function that was fitted, and of the method that fitted it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names, Read


class UnknownForm(NamedTuple):
    """An `Unknown` without its guess: the part that shapes the computation."""

    name: str
    positive: bool
    of: tuple[str, ...]


class Nodes(NamedTuple):
    """Points (n, d), with what else is known of them. Those of a mesh have their place in its `cells`."""

    points: np.ndarray
    normals: np.ndarray | None = None
    regions: np.ndarray | None = None
    cells: np.ndarray | None = None
    barycentric: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        return cls(*(None if own[0] is None else np.concatenate(own) for own in zip(*parts, strict=True)))  # type: ignore[arg-type]

    def take(self, which: Any) -> "Nodes":
        return Nodes(*(None if column is None else column[which] for column in self))  # type: ignore[arg-type]


class Ansatz(Protocol):
    """Fields and their derivatives at points, in physical units: a network, patches or elements.

    `jp.load` finds the class by its `kind`, and calls its `from_stored(description, arrays)`. It may have
    any of these too. One that is None counts as absent.

    mesh: A `Mesh` of the coordinates in space, in the domain's order, on whose cells it is smooth. Questions
        are then answered cell by cell, by `values_in(reads, cells, barycentric, normals)`, with a row of each
        for each point. If the domain has a time that the mesh lacks, that call also gets `times=`.
    times: The ends of the steps, beside a mesh, within which it is smooth in time.
    lifetimes: If that mesh changes in time, it has the cells of all times, and these are each one's ends.
    boxes(): The low and high corners of boxes on which it is smooth, if it has no mesh.
    richer, poorer: An ansatz that solves the same problem better, or less well. Errors come from either.
    carrying(coefficients, names): Other polynomials on its mesh, in place of its own `coefficients`.
    truncated(domain): Its own best fit at a lower degree, which gives rougher errors if it has neither.
    """

    kind: ClassVar[str]

    @property
    def names(self) -> Names: ...

    @property
    def unknowns(self) -> tuple[UnknownForm, ...]: ...

    @property
    def periodic(self) -> tuple[str, ...]:
        """The coordinates in which it repeats by construction."""

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        """In float64, at points (n, d). An index in `regions` picks a point's side of an interface."""

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        """The fields and then any unknown fields, as pure JAX, in the precision of the points."""

    def constants(self) -> Mapping[str, Any]:
        """The unknowns that are one number."""

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A JSON description and a nested dict of arrays."""


def values_at(ansatz: Any, reads: Sequence[Read], nodes: Nodes) -> Float[np.ndarray, "n reads"]:
    """Nodes that know their cells, which must be those of its own mesh, need not be located."""
    if nodes.cells is None:
        return ansatz.values(reads, nodes.points, nodes.normals, nodes.regions)
    names = ansatz.names.coordinates
    apart = {"times": nodes.points[:, names.index(TIME)]} if ansatz.mesh.dimension < len(names) else {}
    return ansatz.values_in(reads, nodes.cells, nodes.barycentric, nodes.normals, **apart)


def values_by_column(
    kept: Any, rank: int, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any
) -> Float[np.ndarray, "n reads rank"]:
    """Of an ansatz with `rank` columns for each field. Each column is read as a field of its own."""
    labels = {name: [f"{name} {n}" for n in range(rank)] for name in kept.names.fields}
    names = Names(kept.names.coordinates, tuple(label for own in labels.values() for label in own))
    each = [(label, derivative) for name, derivative in reads for label in labels[name]]
    found = replace(kept, names=names).values(each, points, normals, regions)
    return found.reshape(len(points), len(reads), rank)
