"""Newton's method with a Jacobian for each stage, for a front across which the terms change a hundredfold.

One Jacobian for the whole step then fits none of the places that the front passes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import linalg

from jaxpde.drivers.accuracy import Sizes
from jaxpde.drivers.marching.radau import Iterate, mixed
from jaxpde.drivers.parameters import Instant
from jaxpde.elements.stages.equations import StageResidual, Step
from jaxpde.elements.stages.pencil import StepMatrices

_MOST_STEPS, _MOST_SEARCHES = 14, 8
# A search along a step ends where this share of the first slope is left.
_LEVEL = 0.3
# With the last Jacobians, an iteration goes on as long as each correction is at most this share of the last.
_CONTRACTION = 0.3


@dataclass
class StageNewton:
    """`pencil` lends its free directions and its viscosity."""

    step: Step
    pencil: StepMatrices
    residual: Callable[[np.ndarray], StageResidual]

    def __post_init__(self) -> None:
        self.operator, self.slopes = (
            self.pencil.reference.operator,
            self.step.tableau.slopes / self.step.span.length,
        )
        self.stores = self.step.form.stores
        # Its lower factor, with which the stages are solved in turn. The rest is nilpotent, and is iterated.
        self.lower = linalg.solve_triangular(_upper(self.slopes), self.slopes.T, trans="T").T

    def solve(self, now: np.ndarray, allowed: Callable[[np.ndarray], Sizes]) -> Iterate:
        lift, scales = self.pencil.reference.reduction.lift, allowed(now)
        for count in range(1, _MOST_STEPS + 1):
            residual = self.residual(now)
            if (lifted := (lift @ residual.misses.T).T.reshape(now.shape)).any():
                residual = self.residual(now := now + lifted)
            if not np.isfinite(residual.vector.sum()):
                break
            self._linearise(now)
            change = self._correction(residual)
            if not (size := _size(change, scales)) > 1:
                return Iterate(now + change, np.isfinite(size), count, size)
            share, residual = self._searched(now, change, residual)
            now = now + share * change
            while (
                share == 1
                and (later := _size(change := self._correction(residual), scales)) < _CONTRACTION * size
            ):
                if (size := later) <= 1:
                    return Iterate(now + change, True, count, size)
                residual = self.residual(now := now + change)
        return Iterate(now, False, _MOST_STEPS, np.inf)

    def _linearise(self, changes: np.ndarray) -> None:
        """What is stored has its rate from its values at the stages, so the chain rule must add nothing."""
        step, self.stiffness, self.mass, self.factors = self.step, [], [], []
        rates = step.rates(changes)[0][:, step.system.space.nodes] * (not self.stores)
        for stage, shift in enumerate(np.diag(self.lower)):
            weights = step.start.values[0] + changes[stage]
            instants = (Instant(step.times[stage], own, rates[stage]) for own in (0.0, shift))
            still, whole = (self._reduced(weights, own) for own in instants)
            self.stiffness.append(still)
            self.mass.append((whole - still) / shift)
            self.factors.append(self.pencil.reference.factor_of(whole, False))

    def _reduced(self, weights: np.ndarray, instant: Instant) -> Any:
        matrix = self.step.system.assembler.matrix(
            weights, replace(self.step.parameters, instant=instant)
        ).tocsr()
        matrix = matrix if self.pencil.viscosity is None else matrix + self.pencil.viscosity
        return self.operator.test @ (matrix @ self.operator.trial)

    def _correction(self, residual: StageResidual) -> Float[np.ndarray, "s size m"]:
        right = -(self.operator.test @ residual.vector.reshape(len(self.slopes), -1).T).T
        found, held = np.zeros((2, *right.shape))
        for _ in range(len(right) + 2):
            earlier = held.copy()
            for stage, factor in enumerate(self.factors):
                rates = (self.slopes - self.lower)[stage] @ earlier + self.lower[stage, :stage] @ held[:stage]
                found[stage] = factor(right[stage] - (rates if self.stores else self.mass[stage] @ rates))
                held[stage] = self.mass[stage] @ found[stage] if self.stores else found[stage]
        return (self.operator.trial @ found.T).T.reshape(residual.vector.shape)

    def _searched(
        self, now: np.ndarray, change: np.ndarray, first: StageResidual
    ) -> tuple[float, StageResidual]:
        """The share of the change after which the residual stops pushing along it, and that residual.

        In these weights the push falls steadily for a stored amount that rises with its field.
        """
        tableau = self.step.tableau
        along = mixed(np.linalg.inv(tableau.slopes).T * tableau.weights / tableau.nodes, change)
        start, (low, high), share = np.vdot(along, first.vector), (0.0, 1.0), 1.0
        for _ in range(_MOST_SEARCHES):
            found = self.residual(now + (tried := share) * change)
            slope = np.vdot(along, found.vector) / abs(start)
            if abs(slope) < _LEVEL or (share == 1 and slope < 0):
                break
            low, high = (share, high) if slope < 0 else (low, share)
            share = (low + high) / 2 if low else high / 4
        return tried, found


def _upper(matrix: np.ndarray) -> np.ndarray:
    """Its upper factor with a diagonal of one, by elimination without pivots."""
    found = matrix.copy()
    for row in range(len(found)):
        found[row] /= found[row, row]
        found[row + 1 :] -= np.outer(found[row + 1 :, row], found[row])
    return found


def _size(change: np.ndarray, scales: Sizes) -> float:
    return float(np.sqrt(np.mean((change / scales) ** 2, axis=(0, 1))).max())
