"""One class for each kind of term. A term draws its own points, and gives its own residuals there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.at import Read
from jaxpde.physics.domain import TIME
from jaxpde.physics.terms.rows import Row, Rows, join, take
from jaxpde.physics.terms.tracing import Formula

if TYPE_CHECKING:
    from jaxpde.physics.problem import Problem

EQUATION = "residual"
OBSERVATIONS = "observations"

# `reader(reads, point, normal)` gives the fields' values, with the reads along the first axis.
Reader = Callable[..., Any]


@dataclass(frozen=True)
class Term(ABC):
    """`size` residuals that depend on the fields through `reads` alone.

    Terms that compute the same thing are equal, so a family of problems shares compiled code.
    """

    name: str
    reads: tuple[Read, ...]
    size: int
    where: tuple[str, ...] = ()
    formula: Formula | None = None
    points_to_judge: ClassVar[int] = 8192

    @abstractmethod
    def draw(self, problem: "Problem", count: int, rng: np.random.Generator, method: str = "halton") -> Rows:
        """`count` rows, any run of which is evenly spread."""

    def draw_early(self, problem: "Problem", count: int, rng: np.random.Generator, horizon: float) -> Rows:
        """`count` rows within the first share `horizon` of the time span."""
        if horizon >= 1:
            return self.draw(problem, count, rng)
        start, end = problem.domain.bounds[TIME]
        rows = self.draw(problem, int(count / horizon) + 1, rng)
        times = rows["point"][:, problem.domain.coordinates.index(TIME)]
        early = np.flatnonzero(times <= max(start + horizon * (end - start), times.min()))
        return take(rows, np.resize(early, count))

    def read(self, reader: Reader, row: Row) -> Any:
        """The values that `evaluate` takes."""
        return reader(self.reads, row["point"], row.get("normal"))

    def evaluate(self, values: Float[Array, " reads"], row: Row, constants: Mapping[str, Array]) -> Array:
        """The residuals at one row."""
        assert self.formula
        return self.formula(values, row, constants)

    @property
    def identity(self) -> str:
        """What a checkpoint knows the term by."""
        return f"{self.name} {self.where} {self.reads} {self.formula.digest if self.formula else ''}"


class Equation(Term):
    """The PDE, inside the domain."""

    def draw(self, problem: "Problem", count: int, rng: np.random.Generator, method: str = "halton") -> Rows:
        return {"point": problem.domain.sample(count, seed=rng, method=method)}


class Boundary(Term):
    """A condition on the boundaries `where`. Its rows have the outward "normal"."""

    points_to_judge = 2048

    def draw(self, problem: "Problem", count: int, rng: np.random.Generator, method: str = "halton") -> Rows:
        # Half by length and half equally, so that a short edge, or one in other units, is never starved.
        measures = np.array([problem.domain.measure(name) for name in self.where])
        shares = (measures / measures.sum() + 1 / len(self.where)) / 2
        parts, ranks = [], []
        for name, share in zip(self.where, shares, strict=True):
            own = int(np.ceil(share * count))
            points, normals = problem.domain.sample_boundary(name, own, seed=rng, method=method)
            parts.append({"point": points, "normal": normals})
            ranks.append(np.arange(own) / share)
        return take(join(parts), np.argsort(np.concatenate(ranks), kind="stable")[:count])


class Seam(Term):
    """Periodicity in the coordinate `where[0]`. Its values are the jumps from a point's "mirror" to it."""

    points_to_judge = 1024

    def draw(self, problem: "Problem", count: int, rng: np.random.Generator, method: str = "halton") -> Rows:
        domain, (coordinate,) = problem.domain, self.where
        points, _ = domain.sample_boundary(f"{coordinate}_min", count, seed=rng, method=method)
        mirror = points.copy()
        mirror[:, domain.coordinates.index(coordinate)] = domain.bounds[coordinate][1]
        return {"point": points, "mirror": mirror}

    def read(self, reader: Reader, row: Row) -> Any:
        return reader(self.reads, row["point"], None) - reader(self.reads, row["mirror"], None)

    def evaluate(self, values: Array, row: Row, constants: Mapping[str, Array]) -> Array:
        return values


class Readings(Term):
    """The observations, of which it draws at most all. Rows have a "target" and whether it was "seen"."""

    def draw(self, problem: "Problem", count: int, rng: np.random.Generator, method: str = "halton") -> Rows:
        assert problem.observations is not None
        chosen = rng.choice(problem._readings, min(count, problem._readings), replace=False)
        points, readings = (
            np.column_stack([problem.observations[name][chosen] for name in names])
            for names in (problem.domain.coordinates, [name for name, _ in self.reads])
        )
        return {"point": points, "target": np.nan_to_num(readings), "seen": 1.0 * ~np.isnan(readings)}

    def evaluate(self, values: Array, row: Row, constants: Mapping[str, Array]) -> Array:
        return (values - row["target"]) * row["seen"]


def share_points(
    problem: "Problem", terms: Sequence[Term], inside: int, boundary: int, readings: int
) -> dict[str, int]:
    """How many rows each term gets. The conditions share the `boundary` points equally."""
    counts = {EQUATION: inside, OBSERVATIONS: min(readings, problem._readings)}
    each = max(boundary // max(sum(term.name not in counts for term in terms), 1), 1)
    if len(problem.domain.coordinates) == 1:  # a boundary is then a point or two
        each = min(each, 8)
    return {term.name: counts.get(term.name, each) for term in terms}
