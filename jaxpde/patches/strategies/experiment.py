"""One problem in a search for unknowns: how its fields, its readings and its spare conditions follow them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.patches.rounds.adapt import Refinement
from jaxpde.patches.rounds.newton import Fit, settle
from jaxpde.patches.rows.grid import Coefficients
from jaxpde.patches.rows.member import Member
from jaxpde.patches.strategies.readings import Sensors
from jaxpde.patches.strategies.steady import PATIENCE, Position

# Below this share, what the fields cannot absorb of an unknown's change is only the grid's own error.
_OVERDETERMINED = 0.02
_CONSTRAINT = 1e3


class Response(NamedTuple):
    """How a fit changes with each of its problem's unknowns, when the fields adjust."""

    fields: Float[np.ndarray, "patches modes fields unknowns"]
    rows: Float[np.ndarray, "rows unknowns"]
    readings: Float[np.ndarray, "reads m unknowns"]


@dataclass
class Experiment:
    """`places` has the place of each of its unknowns among those of all experiments."""

    refinement: Refinement
    position: Position
    member: Member
    sensors: Sensors | None
    places: np.ndarray
    fit: Fit | None = None

    def settled(self, member: Member, coefficients: Coefficients) -> "Experiment":
        goal, workspace = self.refinement.goal, self.refinement.context.workspace
        # Without readings the rows have no solution until the unknowns are right, so a few steps will do.
        patience, leeway = (PATIENCE, 0.03) if self.sensors else (3, np.inf)
        fit = settle(self.position.grid, coefficients, member, goal, workspace, patience, leeway)
        return replace(self, position=Position(self.position.grid, fit.coefficients), member=member, fit=fit)

    def moved(self, response: Response, change: np.ndarray) -> "Experiment":
        own, grid = change[self.places], self.position.grid
        predicted = self.position.coefficients + grid.to_legendre(response.fields @ own)
        return self.settled(self.member.with_vector(self.member.vector + own), predicted)

    def response(self) -> Response:
        assert self.fit
        system, grid, member = self.fit.system, self.position.grid, self.member
        direct = system.weights(grid.evaluate(self.fit.coefficients, member).by_unknowns())
        vectors = system.solve(-direct, False)
        rows = direct + system.times(vectors, False)
        rows *= np.linalg.norm(rows, axis=0) > _OVERDETERMINED * np.linalg.norm(direct, axis=0)
        fields = vectors.reshape(*self.fit.coefficients.shape, -1)
        if not self.sensors:
            return Response(fields, rows, np.zeros((0, 0, len(self.places))))
        return Response(fields, rows, self.sensors.changes(grid, fields, member.unknowns))

    def misfits(self) -> Float[np.ndarray, "reads m"]:
        mosaic = self.position.grid.mosaic(self.position.coefficients)
        return self.sensors.misfits(mosaic, self.member) if self.sensors else np.zeros((0, 0))

    def constraints(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the conditions on unknown fields alone, which must all but hold, and their slopes."""
        assert self.fit
        residuals, slopes = [np.zeros(0)], [np.zeros((0, len(self.places)))]
        for block, weights in zip(self.position.grid.blocks, self.fit.system.weights.blocks, strict=True):
            if not weights.any():
                linear = block.linearise(self.position.coefficients, self.member)
                own = linear.by_unknowns.reshape(linear.residuals.size, -1)
                weight = (
                    _CONSTRAINT
                    / np.sqrt(len(own))
                    / (np.abs(own * sizes[self.places]).mean(axis=0).max() + 1e-300)
                )
                basis, triangle = np.linalg.qr(weight * own)
                residuals.append(basis.T @ (weight * linear.residuals.ravel()))
                slopes.append(triangle)
        return np.concatenate(residuals), np.concatenate(slopes)

    def allows(self, change: np.ndarray) -> bool:
        """Whether each positive unknown field keeps at least a fifth of its value everywhere."""
        unknowns, points = self.member.unknowns, self.position.grid.blocks[0].points
        for form in unknowns.forms:
            if form.positive and form.of:
                table, place = (
                    unknowns.table(form.name, (0,) * len(unknowns.axes), points),
                    unknowns.places[form.name],
                )
                if np.any((0.8 * self.member.vector + change[self.places])[place] @ table <= 0):
                    return False
        return True
