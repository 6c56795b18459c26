"""How a solution follows its unknown coefficients, for a fit to readings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.discretisation import Estimate, NewtonResult, SpareConditions
from jaxpde.elements.algebra.spaces import shapes
from jaxpde.elements.algebra.system import WeakResidual
from jaxpde.elements.weak.spare import spare_conditions
from jaxpde.solution.ansatz import Ansatz

# A central difference of the residual has ten digits if it moves the fields by this share of their size.
_STEP, _WITHIN = 1e-5, 30.0


@dataclass
class ElementResponse:
    discretisation: Any
    result: NewtonResult

    @cached_property
    def weights(self) -> Float[np.ndarray, "size m unknowns"]:
        result = self.result
        if not result.linear:
            self.result = replace(
                result,
                jacobian=self.discretisation.jacobian(replace(result.residual, weights=result.weights)),
            )
        return np.stack([self._slope(entry) for entry in range(len(result.parameters.vector))], axis=-1)

    def at(self, points: Float[np.ndarray, "m d"], regions: np.ndarray) -> np.ndarray:
        system = self.discretisation.system
        cells, places = system.mesh.locate(points, regions)
        return np.einsum(
            "pn,pnfk->fpk", shapes(places, system.degree)[0], self.weights[system.space.nodes[cells]]
        )

    def conditions(self, result: NewtonResult) -> list[SpareConditions]:
        form = self.discretisation.system.form
        return spare_conditions(form.spare, form.survey, result.parameters)

    def enriched(self) -> tuple[Ansatz, list[SpareConditions]]:
        """The last change of degree, carried on by the share of it that is thought to be left."""
        estimate, weights = self._estimate, self.result.weights
        change = weights - estimate.poorer
        share = estimate.absolute / (self.discretisation.system.rms(change) + 1e-300)
        richer = self.discretisation.ansatz(weights + np.minimum(share, 10) * change, self.result.parameters)
        return richer, self.conditions(self.result)

    def estimate(self, change: Float[np.ndarray, " unknowns"]) -> Estimate:
        shift = self.discretisation.system.rms(self.weights @ change)
        return replace(self._estimate, absolute=np.hypot(self._estimate.absolute, shift))

    @cached_property
    def _estimate(self) -> Any:
        return self.discretisation.estimate(self.result)

    def _slope(self, entry: int) -> np.ndarray:
        result, system = self.result, self.discretisation.system
        vector, sizes = result.parameters.vector, system.rms(result.weights)
        step = _STEP * (abs(vector[entry]) or 1.0)
        for _ in range(3):
            moved = (
                result.parameters.with_vector(vector + sign * step * (np.arange(len(vector)) == entry))
                for sign in (1, -1)
            )
            up, down = (system.residual(result.weights, own) for own in moved)
            parts = ((getattr(up, name) - getattr(down, name)) / 2 for name in ("vector", "misses", "totals"))
            change = result.jacobian.step(
                WeakResidual(result.weights, result.parameters, *parts), np.zeros(len(sizes))
            )
            reach = np.max(system.rms(change) / np.where(sizes > 0, sizes, np.inf)) / _STEP
            if not 0 < reach < 1 / _WITHIN:
                break
            step, last = step / reach, step
        else:
            step = last
        return change / step
