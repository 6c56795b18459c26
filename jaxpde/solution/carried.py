"""Coefficients that are functions or other solutions, in a save: interpolated on the solution's own mesh."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpde.geometry.mesh import simplex
from jaxpde.physics.at import Names
from jaxpde.physics.terms.lookups import Computed
from jaxpde.physics.terms.sources import FieldSource
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation

# Nodes are drawn in by this share of their cell, to be on its side of any jump.
_INWARDS = 0.02


def interpolated(approximation: Approximation) -> dict[str, np.ndarray]:
    """Bernstein's coefficients in each cell, by name. An ansatz that cannot carry them has none."""
    ansatz: Any = approximation.ansatz
    names = [
        name
        for name, lookup in approximation.scope.lookups.items()
        if any(isinstance(own, Computed) and own.source for own in lookup.parts or [lookup])
    ]
    if not (names and hasattr(ansatz, "carrying")):
        return {}
    mesh, found = ansatz.mesh, {}
    places = simplex.nodes(mesh.dimension, ansatz.degree) * (1 - _INWARDS) + _INWARDS / (mesh.dimension + 1)
    nodes = Nodes(np.concatenate(mesh.place(places)), None, np.repeat(mesh.regions, len(places)))
    for name in names:
        quantity = approximation.quantity(lambda at, c, name=name: c[name])  # type: ignore[misc]
        values = quantity.from_reads(quantity.reads_at(nodes), nodes).reshape(len(mesh), -1, 1)
        found[name] = np.linalg.inv(simplex.bernstein(places, ansatz.degree)) @ values
    return found


def restored(approximation: Approximation, arrays: Mapping[str, np.ndarray]) -> Approximation:
    ansatz: Any = approximation.ansatz
    scope, coordinates = approximation.scope, approximation.domain.coordinates
    axes, lookups = tuple(range(len(coordinates))), dict(scope.lookups)
    for name, coefficients in arrays.items():
        carrier = replace(approximation, ansatz=ansatz.carrying(coefficients, Names(coordinates, (name,))))
        lookups[name] = Computed(name, axes, (), FieldSource(carrier, name, axes, bool(scope.regions)))
    known = scope.known | dict.fromkeys(arrays, np.ones(()))
    return replace(approximation, scope=replace(scope, lookups=lookups, known=known))
