"""A problem's observations, and how far some fields are from them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.discretisation import Response
from jaxpde.drivers.unknowns import UnknownBasis
from jaxpde.physics.fields import pooled
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import Readings
from jaxpde.solution.ansatz import Ansatz

_LEAST_SPREAD = 1e-3  # of their size, for readings that are all alike
_DEVIATIONS_EXPLAINED = 4.0  # so that a misfit of the stated noise is a small one


@dataclass(frozen=True)
class Sensors:
    """`seen` weighs each reading, and is zero for a missing one. `noise` is each field's, if stated."""

    problem: Formulation
    term: Readings
    points: Float[np.ndarray, "m d"]
    regions: np.ndarray
    targets: Float[np.ndarray, "reads m"]
    seen: Float[np.ndarray, "reads m"]
    noise: Float[np.ndarray, " reads"] | None

    @classmethod
    def of(cls, problem: Formulation) -> "Sensors | None":
        if not isinstance(term := problem.terms[-1], Readings):
            return None
        rows = term.draw(problem, problem.readings, np.random.default_rng(0))
        regions = rows.get("region", np.zeros(len(rows["point"]), int))
        noise = rows["noise"][0] if "noise" in rows else None
        return cls(problem, term, rows["point"], regions, rows["target"].T, rows["seen"].T, noise)

    @property
    def counts(self) -> np.ndarray:
        return np.count_nonzero(self.seen, axis=1)

    @property
    def spreads(self) -> Float[np.ndarray, " reads"]:
        """How much each field's readings vary or, if they hardly do, how large they are."""
        given = np.ma.masked_where(self.seen == 0, self.targets)
        spreads = np.maximum(given.std(axis=1), _LEAST_SPREAD * np.abs(given).max(axis=1)).filled(1.0)
        spreads = pooled(spreads, [name for name, _ in self.term.reads])
        return np.where(spreads > 0, spreads, 1.0)

    @property
    def units(self) -> Float[np.ndarray, " reads"]:
        """What misfits are measured in before their scatter is known."""
        return self.spreads if self.noise is None else self.noise

    def misfits(self, ansatz: Ansatz) -> Float[np.ndarray, "reads m"]:
        return (ansatz.values(self.term.reads, self.points, None, self.regions).T - self.targets) * self.seen

    def slopes(self, response: Response, unknowns: UnknownBasis) -> Float[np.ndarray, "reads m unknowns"]:
        """Those of the misfits. A reading may be of an unknown field itself."""
        by_field = dict(zip(self.problem.fields, response.at(self.points, self.regions), strict=True))
        slopes = np.zeros((*self.seen.shape, unknowns.size))
        for own, (name, _) in zip(slopes, self.term.reads, strict=True):
            if name in by_field:
                own[:] = by_field[name]
            else:
                own[:, unknowns.places[name]] = unknowns.table(name, self.points).T
        return slopes * self.seen[..., None]

    def relative_misfit(self, ansatz: Ansatz) -> float:
        """That of the worst field, beyond any noise that was stated."""
        means = np.abs(self.misfits(ansatz)).sum(axis=1) / np.maximum(self.counts, 1)
        explained = 0 if self.noise is None else _DEVIATIONS_EXPLAINED * self.noise
        return float(np.max(means / np.maximum(self.spreads, explained)))
