"""A problem's observations, and how far a mosaic is from them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.patches.basis.mosaic import REACH, Mosaic
from jaxpde.patches.basis.unknowns import Unknowns
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.rows.grid import Grid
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
        if not isinstance(term := plan.problem.terms[-1], Readings):
            return None
        rows = term.draw(plan.problem, plan.problem.readings, np.random.default_rng(0))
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

    def misfits(self, mosaic: Mosaic, member: Member) -> Float[np.ndarray, "reads m"]:
        plains = self.plan.expansion(self.term.reads).plains
        boxes = mosaic.tree.find(self.points, self.regions)
        values = member.unknowns.with_fields(
            mosaic, member.vector, self.plan.names, plains, self.points, boxes
        )
        return (values - self.targets) * self.seen

    def changes(
        self, grid: Grid, own: Float[np.ndarray, "patches modes fields k"], unknowns: Unknowns | None = None
    ) -> Float[np.ndarray, "reads m k"]:
        """How the misfits follow k changes in the fields. With `unknowns`, change k is of unknown k too."""
        plan, boxes = self.plan, grid.boxes.tree.find(self.points, self.regions)
        unit = polynomials.to_unit(self.points, grid.low[boxes], grid.high[boxes]).clip(-REACH, REACH)
        modes = polynomials.table(polynomials.lines(unit, grid.boxes.degree), (0,) * plan.dimension)
        legendre = grid.to_legendre(own.reshape(*own.shape[:2], -1)).reshape(own.shape)
        changes = np.zeros((*self.seen.shape, own.shape[3]))
        for read, (field, orders) in enumerate(plan.expansion(self.term.reads).plains):
            if field < plan.fields:
                for box in np.unique(boxes):
                    changes[read, boxes == box] = modes[:, boxes == box].T @ legendre[box, :, field]
            elif unknowns:
                name = plan.names.unknown_fields[field - plan.fields]
                changes[read, :, unknowns.places[name]] = unknowns.table(name, orders, self.points).T
        return changes * self.seen[..., None]

    def relative_misfit(self, mosaic: Mosaic, member: Member) -> float:
        """That of the worst field, beyond any noise that was stated."""
        means = np.abs(self.misfits(mosaic, member)).sum(axis=1) / np.maximum(self.counts, 1)
        return float(np.max(means / np.maximum(self.spreads, 0 if self.noise is None else 4 * self.noise)))
