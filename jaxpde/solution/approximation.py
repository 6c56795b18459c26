"""An ansatz on its domain: all that a question to a solution needs."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.pointset import TIME, Columns, rows_of
from jaxpde.geometry.regions import locate
from jaxpde.physics.at import Read
from jaxpde.physics.conditions import Residual
from jaxpde.physics.terms.scope import Scope
from jaxpde.solution.ansatz import Ansatz, Nodes, values_at
from jaxpde.solution.grids import columns_of
from jaxpde.solution.quantities import Quantity
from jaxpde.training.machine import check_fits

# A point that misses the domain by one of these shares of its extent is taken for a point of the edge that
# a file has rounded. All but the last hold only where the gap is so many times as wide, so that a small
# hole or a slit stays empty.
ROUNDINGS, _WIDE = (1e-3, 1e-4, 1e-5), 4


@dataclass(frozen=True, eq=False)
class Approximation:
    """`interfaces` has the pairs of regions that each joins.

    The domain's last coordinates may be `ranged` constants, as those of a whole family are.
    """

    domain: Domain
    scope: Scope
    ansatz: Ansatz
    interfaces: Mapping[str, Any] = field(default_factory=dict)
    ranged: tuple[str, ...] = ()

    @property
    def fields(self) -> tuple[str, ...]:
        return self.ansatz.names.fields + self.ansatz.names.unknown_fields

    @property
    def mesh(self) -> Mesh | None:
        return getattr(self.ansatz, "mesh", None)

    @cached_property
    def truncation(self) -> Ansatz | None:
        truncated = getattr(self.ansatz, "truncated", None)
        return truncated(self.domain) if truncated else None

    def knots(self, tables: Iterable[str]) -> list[np.ndarray]:
        """For each coordinate, the places where the slope of one of these coefficients may jump."""
        knots = [np.empty(0) for _ in self.domain.coordinates]
        for name in tables:
            for axis, positions in self.scope.lookups[name].knots(self.scope.known):
                knots[axis] = np.union1d(knots[axis], positions)
        return knots

    def quantity(self, function: Residual, on_edge: bool = False) -> Quantity:
        return Quantity(function, self.scope, self.ansatz, on_edge, self.ranged)

    def holds(self, points: Float[np.ndarray, "n d"], part: Domain | None = None) -> Bool[np.ndarray, " n"]:
        """Whether points lie in the domain, or in a `part` of it, but for rounding and whole periods."""
        columns = dict(zip(self.domain.coordinates, points.T, strict=True))
        for name in self.ansatz.periodic:
            low, high = self.domain.bounds[name]
            beyond = (columns[name] < low) | (columns[name] > high)
            columns[name] = np.where(beyond, low + (columns[name] - low) % (high - low), columns[name])
        if TIME in columns:
            low, high = self.domain.bounds[TIME]
            is_near = np.abs(columns[TIME] - (low + high) / 2) <= (0.5 + ROUNDINGS[0]) * (high - low)
            columns[TIME] = np.where(is_near, columns[TIME].clip(low, high), columns[TIME])
        return _within(part or self.domain, columns)

    def sides(self, points: Float[np.ndarray, "n d"], home: Sequence[int]) -> np.ndarray:
        """The region of that home in which each point lies, edges included, or -1."""
        parts, found = list(self.scope.regions.values()), np.full(len(points), -1)
        for number in home:
            found[self.holds(points, parts[number])] = number
        own = locate(parts, points[:, : len(self.scope.names.coordinates)])
        return np.where((found >= 0) & np.isin(own, home), own, found)

    def values(self, reads: Sequence[Read], points: np.ndarray) -> Float[np.ndarray, "n reads"]:
        """As the ansatz gives them, but NaN where a field does not exist."""
        if not self.scope.homes:
            return self.ansatz.values(reads, points)
        found, homes = (
            np.full((len(points), len(reads)), np.nan),
            [self.scope.home_of([own]) for own in reads],
        )
        for home in set(homes):
            columns = [number for number, own in enumerate(homes) if own == home]
            regions = self.sides(points, home) if home else np.zeros(len(points), int)
            if len(rows := np.flatnonzero(regions >= 0)):
                own = (
                    [reads[number] for number in columns],
                    points[rows],
                    None,
                    regions[rows] if home else None,
                )
                found[rows[:, None], columns] = self.ansatz.values(*own)
        return found

    def fields_at(self, nodes: Nodes) -> Float[np.ndarray, "n fields"]:
        """The same for all fields, at nodes that know their regions."""
        found = values_at(self.ansatz, tuple((name, ()) for name in self.fields), nodes)
        if self.scope.homes:
            found[:, : len(self.scope.names.fields)][~self.scope.presence[nodes.regions]] = np.nan
        return found

    def at(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        size: int,
        coordinates: Mapping[str, ArrayLike],
        holds: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """The columns of `function(points)`, each in the shape to which the coordinates broadcast.

        They are NaN outside the domain, or where a test of the caller's own does not hold.
        """
        names, given = self.domain.coordinates, columns_of(self.domain, coordinates)
        if missing := [name for name in names if name not in given]:
            raise ValueError(f"The solution needs every coordinate, and {missing[0]!r} is missing.")
        self._warn_if_beyond(given)
        try:
            columns = np.broadcast_arrays(*(given[name] for name in names))
        except ValueError:
            shapes = ", ".join(f"{name} {given[name].shape}" for name in names)
            raise ValueError(
                f"The shapes {shapes} do not broadcast. For a grid, pass {names[0]}[:, None]."
            ) from None
        count = columns[0].size
        check_fits(
            f"Evaluating {count:,} points", 8 * count * (len(names) + 2 * size), "Ask for one part at a time."
        )
        points = np.stack(columns, axis=-1).reshape(count, len(names))
        inside, values = (holds or self.holds)(points), np.full((count, size), np.nan)
        if inside.any():
            kept: Any = slice(None) if inside.all() else inside
            values[kept] = function(points[kept])
        return [column.reshape(columns[0].shape) for column in values.T]

    def _warn_if_beyond(self, columns: Columns) -> None:
        for name, (low, high) in self.domain.bounds.items():
            beyond = np.abs(columns[name] - (low + high) / 2) > (0.5 + ROUNDINGS[0]) * (high - low)
            if name not in self.ansatz.periodic and beyond.any():
                warnings.warn(
                    f"{name} = {columns[name][beyond][0]:.6g} lies beyond the domain's {low:.6g} to "
                    f"{high:.6g}, where the solution is NaN. Solve on a larger domain.",
                    stacklevel=4,
                )


def _within(shape: Domain, points: Columns) -> np.ndarray:
    inside = shape.contains(points, 0)
    rest = np.flatnonzero(~inside)
    for share in ROUNDINGS:
        if not len(rest):
            break
        rest = rest[shape.contains(rows_of(points, rest), share)]
        for name in (name for name in shape.bounds if name != TIME):
            for step in np.array([-_WIDE, _WIDE]) * share * np.ptp(shape.bounds[name]):
                moved = rows_of(points, rest) | {name: points[name][rest] + step}
                inside[rest] = ~shape.contains(moved, _WIDE / 2 * share)
                rest = rest[~inside[rest]]
    inside[rest] = True
    return inside
