"""One class for each kind of term."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpde.geometry import quadrature
from jaxpde.geometry.domain import Box, Domain
from jaxpde.geometry.regions import joint, locate
from jaxpde.physics.at import Read
from jaxpde.physics.terms.rows import Row, Rows, join, take
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.term import Reader, Setting, Term

_ROUNDED = 1e-6
_NODES = 600
# Positions are often rounded, so a sensor on a curved edge may seem to lie just outside.
SENSOR_TOLERANCE = 1e-3


class Equation(Term):
    """The PDE, inside the domain."""

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        if not problem.scope.regions:
            return {"point": problem.domain.sample(count, seed=rng, method=method)}
        # Equally, since a small region matters as much as a large one.
        own = -(-count // len(problem.scope.regions))
        points = np.stack(
            [part.sample(own, seed=rng, method=method) for part in problem.scope.regions.values()], axis=1
        )
        return {"point": np.concatenate(points)[:count], "region": np.arange(count) % points.shape[1]}

    def reach(self, problem: Setting) -> list[Rows]:
        parts = problem.scope.regions.values() or [problem.domain]
        edges = [part.sample_boundary(name, 512)[0] for part in parts for name in part.boundaries]
        numbers = [number for number, part in enumerate(parts) for _ in part.boundaries]
        return [{"point": np.concatenate(edges), "region": np.repeat(numbers, 512)}]


@dataclass(frozen=True)
class Boundary(Term):
    """A condition on the boundaries `where`. Its rows have the outward "normal".

    If it holds only `within` some regions, it draws its points there, and is zero at any others.
    """

    within: tuple[int, ...] = ()
    points_to_judge = 2048

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        # Half by length and half equally, so that a short edge, or one in other units, is never starved.
        shapes = [list(problem.scope.regions.values())[number] for number in self.within] or [problem.domain]
        pieces = [(shape, name) for name in self.where for shape in shapes if name in shape.boundaries]
        measures = np.array([shape.measure(name) for shape, name in pieces])
        shares = (measures / measures.sum() + 1 / len(pieces)) / 2
        parts, ranks = [], []
        for (shape, name), share in zip(pieces, shares, strict=True):
            own = int(np.ceil(share * count))
            points, normals = shape.sample_boundary(name, own, seed=rng, method=method)
            parts.append({"point": points, "normal": normals})
            ranks.append(np.arange(own) / share)
        return take(join(parts), np.argsort(np.concatenate(ranks), kind="stable")[:count])


class Seam(Term):
    """Periodicity in the coordinate `where[0]`. Its values are the jumps from a point's "mirror" to it."""

    points_to_judge = 1024

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        domain, (coordinate,) = problem.domain, self.where
        points, _ = domain.sample_boundary(f"{coordinate}_min", count, seed=rng, method=method)
        mirror = points.copy()
        mirror[:, domain.coordinates.index(coordinate)] = domain.bounds[coordinate][1]
        other: Any = {"other": problem.scope.locate(mirror)} if problem.scope.regions else {}
        return {"point": points, "mirror": mirror, **other}

    def read(self, reader: Reader, row: Row) -> Any:
        return super().read(reader, row) - reader(self.reads, row["mirror"], None, row.get("other"))

    def evaluate(self, values: Array, row: Row, constants: Mapping[str, Array]) -> Array:
        return values


class Readings(Term):
    """The observations, of which it draws at most all. Rows have a "target", and "seen" is 0 or 1.

    Where uncertainties are stated, "seen" is a weight, which gives every residual the deviation "noise".
    """

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        assert problem.observations is not None
        chosen = rng.choice(problem.readings, min(count, problem.readings), replace=False)
        points, readings = (
            np.column_stack([problem.observations[name][chosen] for name in names])
            for names in (problem.domain.coordinates, [name for name, _ in self.reads])
        )
        rows = {"point": points, "target": np.nan_to_num(readings), "seen": 1.0 * ~np.isnan(readings)}
        if problem.noise is not None:
            typical = np.nanmean(problem.noise**-2, axis=0) ** -0.5
            rows["seen"] = np.nan_to_num(typical / problem.noise[chosen])
            rows["noise"] = np.tile(typical, (len(chosen), 1))
        if problem.scope.homes:
            seen = dict(zip((name for name, _ in self.reads), rows["seen"].T > 0, strict=True))
            rows["region"] = regions_of_sensors(problem.scope, points, seen)
        return rows

    def evaluate(self, values: Array, row: Row, constants: Mapping[str, Array]) -> Array:
        return (values - row["target"]) * row["seen"]


def regions_of_sensors(scope: Scope, points: np.ndarray, seen: Mapping[str, np.ndarray]) -> np.ndarray:
    """One on a joint lies on a side that has the fields `seen` there. It is -1 if no region has them all."""
    columns, parts = dict(zip(scope.names.coordinates, points.T, strict=True)), scope.regions.values()
    suits = np.array([part.contains(columns, SENSOR_TOLERANCE) for part in parts])
    for name in scope.homes.keys() & seen.keys():
        suits &= scope.presence[:, [scope.names.fields.index(name)]] | ~seen[name]
    own = locate(scope.regions, points)
    return np.select([suits[own, range(len(own))], suits.any(axis=0)], [own, suits.argmax(axis=0)], -1)


@dataclass(frozen=True)
class Joint(Term):
    """An interface between the regions `where`, which have the numbers `sides`.

    Its reads are the first side's and then the same for the second. The formula gives what is equal and
    then any jumps; without one, the reads themselves are equal. If it `is_one_sided`, it is a condition on
    the edge of a field's region, and its formula is zero on the other side.
    """

    sides: tuple[int, int] = (0, 1)
    is_one_sided: bool = False
    points_to_judge = 2048

    @property
    def side_reads(self) -> tuple[Read, ...]:
        return self.reads[: len(self.reads) // 2]

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        first, second = self.where
        points, normals = problem.scope.regions[first].sample_boundary(
            joint(second), count, seed=rng, method=method
        )
        region, other = (np.full(count, side) for side in self.sides)
        return {"point": points, "normal": normals, "region": region, "other": other}

    def reach(self, problem: Setting) -> list[Rows]:
        return [
            rows | {"region": rows[side]} for rows in super().reach(problem) for side in ("region", "other")
        ]

    def read(self, reader: Reader, row: Row) -> Any:
        sides = [
            reader(self.side_reads, row["point"], row["normal"], row[side]) for side in ("region", "other")
        ]
        return (np if isinstance(sides[0], np.ndarray) else jnp).concatenate(sides)

    def regions(self, rows: Rows, read: int) -> Any:
        return rows["region" if read < len(self.side_reads) else "other"]

    def evaluate(self, values: Array, row: Row, constants: Mapping[str, Array]) -> Array:
        first, second = (
            self.formula(own, {**row, "region": side}, constants) if self.formula else own
            for own, side in zip(jnp.split(values, 2), self.sides, strict=True)
        )
        return second[: self.size] - first.reshape(-1, self.size).sum(axis=0)


@dataclass(frozen=True)
class Pin(Term):
    """A condition where some or all of the coordinates have the values `fixed`."""

    fixed: tuple[tuple[str, float], ...] = ()
    points_to_judge = 256

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        domain, fixed = problem.domain, dict(self.fixed)
        box = Box(name=None, **domain.bounds)
        for tried in count, 64 * max(count, 1024):
            points = box.sample(tried, seed=rng, method=method)
            points[:, [domain.coordinates.index(name) for name in fixed]] = list(fixed.values())
            points = points[domain.contains(dict(zip(domain.coordinates, points.T, strict=True)), _ROUNDED)]
            if len(points) > count / 4:
                break
        if not len(points):
            raise ValueError(f"Condition {self.name!r}: {fixed} lies outside the domain {domain!r}.")
        return {"point": points[np.arange(count) % len(points)]}

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.fixed}"


@dataclass(frozen=True)
class Total(Term):
    """An integral over the boundaries or regions `where`, or the domain. `evaluate` gives the integrand.

    Its rows are the nodes of one quadrature rule, each with its "measure". A fit takes them all as one row.
    """

    equals: tuple[float, ...] = (0.0,)
    is_global = True

    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        parts: Mapping[str, Domain] = problem.scope.regions or {"": problem.domain}
        order = int(np.clip(_NODES ** (1 / len(problem.domain.bounds)), 4, 64))
        found = []
        for number, (region, part) in enumerate(parts.items()):
            low, high = np.transpose(list(part.bounds.values()))
            if self.where and self.where[0] not in parts:
                rules = [
                    own
                    for name, own in quadrature.boundary_rules(part, low, high, order).items()
                    if name in self.where
                ]
            else:
                rules = (
                    [quadrature.volume_rule(part, low, high, order)]
                    if region in (self.where or parts)
                    else []
                )
            for rule in rules:
                columns = {"point": rule.points, "measure": rule.weights, "normal": rule.normals}
                columns["region"] = np.full(len(rule), number) if problem.scope.regions else None
                found.append({name: column for name, column in columns.items() if column is not None})
        return join(found)

    def combine(self, residuals: Any, rows: Row) -> Any:
        """The integrand's mean less the mean that it should have, at every row."""
        measure = rows["measure"]
        missing = (measure[:, None] * residuals).sum(axis=0) - np.asarray(self.equals, residuals.dtype)
        return 0 * residuals + missing / measure.sum()

    def residual(self, reader: Reader, row: Row, constants: Mapping[str, Array]) -> Array:
        nodes = {name: row[name] for name in ("point", "normal", "region") if name in row}
        return self.combine(super().residuals(reader, nodes, constants), row)[0]

    def residuals(self, reader: Reader, rows: Row, constants: Mapping[str, Array]) -> Array:
        return jax.vmap(lambda row: self.residual(reader, row, constants))(rows)

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.equals}"
