"""What every term does: it draws its own points, and gives its own residuals there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpde.data.observations import Observations
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Read
from jaxpde.physics.terms.rows import Row, Rows, take
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.tracing import Formula

EQUATION = "residual"
OBSERVATIONS = "observations"

# `reader(reads, point, normal, region)` gives the fields' values, with the reads along the first axis.
Reader = Callable[..., Any]


class Setting(Protocol):
    """What a term needs of its formulation to draw its points."""

    @property
    def domain(self) -> Domain: ...
    @property
    def scope(self) -> Scope: ...
    @property
    def observations(self) -> Observations | None: ...
    @property
    def noise(self) -> np.ndarray | None: ...
    @property
    def readings(self) -> int: ...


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
    # Whether the residual belongs to all the rows together, which a fit must then take as one.
    is_global: ClassVar[bool] = False

    @abstractmethod
    def _draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str) -> Rows:
        """The points, and the columns that this kind adds."""

    def draw(self, problem: Setting, count: int, rng: np.random.Generator, method: str = "halton") -> Rows:
        """`count` rows, any run of which is evenly spread. With regions, each has its "region" by number."""
        rows = self._draw(problem, count, rng, method)
        if problem.scope.regions and "region" not in rows:
            rows["region"] = problem.scope.locate(rows["point"])  # type: ignore[assignment]
        return rows

    def draw_early(self, problem: Setting, count: int, rng: np.random.Generator, horizon: float) -> Rows:
        """`count` rows within the first share `horizon` of the time span."""
        if horizon >= 1:
            return self.draw(problem, count, rng)
        start, end = problem.domain.bounds[TIME]
        rows = self.draw(problem, int(count / horizon) + 1, rng)
        times = rows["point"][:, problem.domain.coordinates.index(TIME)]
        early = np.flatnonzero(times <= max(start + horizon * (end - start), times.min()))
        return take(rows, np.resize(early, count))

    def reach(self, problem: Setting) -> list[Rows]:
        """Rows that come close to all the ends of where the term holds."""
        return [self.draw(problem, 2048, np.random.default_rng(0))]

    def read(self, reader: Reader, row: Row) -> Any:
        """The values that `evaluate` takes."""
        return reader(self.reads, row["point"], row.get("normal"), row.get("region"))

    def regions(self, rows: Rows, read: int) -> Any:
        """The region in which a read is made, at each row."""
        return rows["region"]

    def evaluate(self, values: Float[Array, " reads"], row: Row, constants: Mapping[str, Array]) -> Array:
        """The residuals at one row."""
        assert self.formula
        return self.formula(values, row, constants)

    def combine(self, residuals: np.ndarray, rows: Rows) -> np.ndarray:
        """What should vanish at each row, given what `evaluate` gives at all of them."""
        return residuals

    def residual(self, reader: Reader, row: Row, constants: Mapping[str, Array]) -> Float[Array, " size"]:
        """Read and evaluate one row of a fit."""
        return self.evaluate(self.read(reader, row), row, constants)

    def residuals(self, reader: Reader, rows: Row, constants: Mapping[str, Array]) -> Float[Array, "n size"]:
        """The same for many rows, which the reader gets as columns."""
        values = self.read(reader, {name: column.T for name, column in rows.items()})
        return jax.vmap(self.evaluate, (1, 0, None))(values, rows, constants)

    @property
    def identity(self) -> str:
        """What a checkpoint knows the term by."""
        return f"{self.name} {self.where} {self.reads} {self.formula.digest if self.formula else ''}"


def share_points(
    problem: Setting, terms: Sequence[Term], inside: int, boundary: int, readings: int, ranges: int = 0
) -> dict[str, int]:
    """How many rows each term gets. The conditions share the `boundary` points equally.

    The rows may also spread over so many `ranges`.
    """
    counts = {EQUATION: inside, OBSERVATIONS: min(readings, problem.readings)}
    each = max(boundary // max(sum(term.name not in counts for term in terms), 1), 1)
    if len(problem.domain.coordinates) + ranges == 1:  # a boundary is then a point or two
        each = min(each, 8)
    return {term.name: counts.get(term.name, each) for term in terms}
