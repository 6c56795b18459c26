"""A mode through one period, as the frames of an animation."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.geometry.pointset import Columns
from jaxpde.plot import modes, solutions
from jaxpde.solution.ansatz import Ansatz, Nodes, values_at
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.grids import GriddedFields
from jaxpde.solution.sites import sites
from jaxpde.solution.sites.tiling import skin, tiled

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation

_PHASE, _DEGREES = "phase in degrees", np.arange(0, 360, 15)
_GRID_POINTS, _PLANE_POINTS, _SKIN_TRIANGLES = 151, 61, 4000
# By the coordinates, the fields that are a displacement along them.
_DISPLACEMENTS = {"xy": "uv", "rz": "uw", "xyz": "uvw"}


def film(
    mode: Approximation,
    shown: Callable[[Ansatz, Nodes], Columns] | None,
    fixed: Columns,
    converged: bool,
    path: Any,
) -> "FuncAnimation":
    """`shown(ansatz, nodes)` gives what is drawn in place of the fields."""
    ansatz: Any = mode.ansatz
    axes, factors = sorted(mode.domain.coordinates), np.cos(np.radians(_DEGREES))
    is_displaced = {*mode.fields} == {*_DISPLACEMENTS.get("".join(axes), "")}

    def frames(nodes: Nodes) -> Columns:
        if not shown:
            values = values_at(ansatz, [(name, ()) for name in mode.fields], nodes)
            return {name: np.outer(factors, own) for name, own in zip(mode.fields, values.T, strict=True)}
        each = [
            shown(ansatz.carrying(factor * ansatz.coefficients, ansatz.names), nodes) for factor in factors
        ]
        return {name: np.array([own[name] for own in each]) for name in each[0]}

    if fixed or not (is_displaced or len(axes) == 3):
        return _on_a_grid(mode, frames, fixed, converged, path)
    nodes, faces = (
        skin(mode, {}, _SKIN_TRIANGLES) if len(axes) == 3 else tiled(sites(mode, None, {}), _PLANE_POINTS, {})
    )
    points = {name: nodes.points[:, mode.domain.coordinates.index(name)] for name in axes}
    moves = np.zeros((len(factors), *nodes.points.shape))
    if is_displaced:
        reads = [(name, ()) for name in _DISPLACEMENTS["".join(axes)]]
        moves = factors[:, None, None] * values_at(ansatz, reads, nodes)
    fields = {"displacement": np.linalg.norm(moves, axis=2)} if is_displaced and not shown else frames(nodes)
    titles = [f"{_PHASE} = {degrees}" for degrees in _DEGREES]
    return modes.swinging_body(points, faces, fields, moves, titles, converged, path)


def _on_a_grid(
    mode: Approximation,
    frames: Callable[[Nodes], Columns],
    fixed: Mapping[str, Any],
    converged: bool,
    path: Any,
) -> "FuncAnimation":
    if any(values.size != 1 for values in fixed.values()):
        raise ValueError("An animation of a mode holds each coordinate at one number. Use plot for several.")
    held = solutions.held_coordinates(mode.domain.bounds, dict(fixed))
    grid = GriddedFields.of(mode.domain, lambda **at: {}, _GRID_POINTS, held)
    points = np.stack(np.meshgrid(*grid.axes.values(), indexing="ij"), axis=-1)[grid.inside]
    ansatz: Any = mode.ansatz
    cells, places = ansatz.mesh.locate(points)
    stacks = {}
    for name, values in frames(Nodes(points, None, ansatz.mesh.regions[cells], cells, places)).items():
        stacks[name] = np.full((len(_DEGREES), *grid.inside.shape), np.nan)
        stacks[name][:, grid.inside] = values
    return solutions.film({_PHASE: _DEGREES} | grid.axes, stacks, [_PHASE, *held], converged, path)
