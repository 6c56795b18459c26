"""A problem's observations, and how far a mosaic is from them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.rows.member import Member
from jaxpde.physics.terms import Readings


@dataclass(frozen=True)
class Sensors:
    """`seen` weighs each reading, and is zero for a missing one.

    `noise` is each field's, if it was stated.
    """

    plan: Plan
    term: Readings
    points: Float[np.ndarray, "m d"]
    regions: np.ndarray
    targets: Float[np.ndarray, "reads m"]
    seen: Float[np.ndarray, "reads m"]
    noise: Float[np.ndarray, " reads"] | None

    @classmethod
    def of(cls, plan: Plan) -> "Sensors | None":
        if not isinstance(term := plan.problem._terms[-1], Readings):
            return None
        rows = term.draw(plan.problem, plan.problem._readings, np.random.default_rng(0))
        points, noise = plan.from_problem(rows["point"]), rows["noise"][0] if "noise" in rows else None
        return cls(plan, term, points, plan.locate(points), rows["target"].T, rows["seen"].T, noise)

    @property
    def counts(self) -> np.ndarray:
        return np.count_nonzero(self.seen, axis=1)

    @property
    def spreads(self) -> Float[np.ndarray, " reads"]:
        """How much each field's readings vary or, if they hardly do, how large they are."""
        given = np.ma.masked_where(self.seen == 0, self.targets)
        spreads = np.maximum(given.std(axis=1), 1e-3 * np.abs(given).max(axis=1)).filled(1.0)
        return np.where(spreads > 0, spreads, 1.0)

    def read(self, mosaic: Mosaic, member: Member, vector: np.ndarray) -> Float[np.ndarray, "reads m"]:
        """The weighted values that these fields and unknowns predict. They are linear in both."""
        plains, boxes = (
            self.plan.expansion(self.term.reads).plains,
            mosaic.tree.find(self.points, self.regions),
        )
        return (
            member.unknowns.with_fields(mosaic, vector, self.plan.names, plains, self.points, boxes)
            * self.seen
        )

    def misfits(self, mosaic: Mosaic, member: Member) -> Float[np.ndarray, "reads m"]:
        return self.read(mosaic, member, member.vector) - self.targets * self.seen

    def relative_misfit(self, mosaic: Mosaic, member: Member) -> float:
        """That of the worst field, beyond any noise that was stated."""
        means = np.abs(self.misfits(mosaic, member)).sum(axis=1) / np.maximum(self.counts, 1)
        return float(np.max(means / np.maximum(self.spreads, 0 if self.noise is None else 4 * self.noise)))
