"""Modes that grow, such as a wake's. A long step damps them while they are too small to show in its error."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Complex, Float

from jaxpde.drivers.accuracy import Sizes
from jaxpde.elements.stages.equations import Span
from jaxpde.elements.stages.integrator import RadauSteps
from jaxpde.elements.stages.pencil import StepMatrices

# As shares of the whole time: the shortest step that is looked at, and the time between looks.
_SHORTEST, _BETWEEN = 1 / 400, 1 / 12
_VECTORS = 40
# A rate is trusted if it is known to this share of its size.
_KNOWN = 0.05
# The steps over which a mode's errors add up, and the factor by which a limit eases if none grows any more.
_STEPS, _EASING = 10, 2.0


@dataclass(frozen=True)
class GrowthLimit:
    """The `longest` step, and the `time` and `length` of the step at which that was found."""

    longest: float = math.inf
    time: float = -math.inf
    length: float = 0.0

    def is_due(self, span: Span, whole: float) -> bool:
        is_new = span.length > 2 * self.length or span.begin > self.time + _BETWEEN * whole
        return is_new and (span.length > _SHORTEST * whole or self.longest < math.inf)

    def renewed(
        self, steps: RadauSteps, span: Span, seed: np.ndarray, sizes: Sizes, left: float, tolerance: float
    ) -> "GrowthLimit":
        """Such that each mode with time `left` to grow is followed to the tolerance of its own size."""
        longest, count = _EASING * self.longest, len(steps.tableau)
        if steps.pencil and steps.form.order == 1 and _may_grow(steps.pencil):
            rates = _rates(steps, span.length, seed, sizes)
            if len(rates := rates[rates.real * left > 1]):
                # Radau's relative error in a step of z radians is z**(2s) over this.
                divisor = math.perm(2 * count, count) * math.perm(2 * count - 1, count)
                longest = min(longest, (divisor * tolerance / _STEPS) ** (0.5 / count) / np.abs(rates).max())
        return GrowthLimit(longest, span.begin, span.length)


def _may_grow(pencil: StepMatrices) -> bool:
    """Whether the terms that read the fields' values alone can feed them anywhere."""
    instant = pencil.parameters.instant
    assert instant
    still = replace(pencil.parameters, instant=instant._replace(shift=0.0))
    moving = np.delete(np.arange(pencil.form.fields), pencil.form.pressures)
    slopes = pencil.system.assembler.cell_slopes(pencil.weights, still)[:, 0, :, 0][np.ix_(moving, moving)]
    return bool(np.linalg.eigvalsh(slopes.T + slopes.T.swapaxes(1, 2)).min() < -1e-9 * np.abs(slopes).max())


def _rates(
    steps: RadauSteps, length: float, seed: Float[np.ndarray, "size m"], sizes: Sizes
) -> Complex[np.ndarray, " k"]:
    """The Jacobian's eigenvalues near a shift of the step's, by Arnoldi's method with its factor."""
    pencil, system = steps.pencil, steps.system
    assert pencil
    number = steps.tableau.decoupled[0].imag.argmax()
    shifted, shift = (
        pencil.shifted(steps.tableau, length)[number],
        steps.tableau.decoupled[0][number] / length,
    )
    scales = np.sqrt(system.assembler.mass.diagonal())[:, None] / sizes
    counted = (scales * (pencil.form.pairing.orders > 0)).ravel() ** 2
    basis, matrix = np.zeros((_VECTORS + 1, seed.size), complex), np.zeros((_VECTORS + 1, _VECTORS), complex)
    vector = seed.ravel() + 0j
    for count in range(-1, _VECTORS):
        vector = shifted.after_impulse(vector.reshape(seed.shape)).ravel()
        for _ in range(2 * (count >= 0)):
            shares = np.conj(basis[: count + 1] @ np.conj(counted * vector))
            matrix[: count + 1, count] += shares
            vector = vector - shares @ basis[: count + 1]
        if not (size := np.sqrt(counted @ np.abs(vector) ** 2)) > 1e-10 * np.abs(matrix).max():
            size = 0.0
            break
        matrix[count + 1, count] = size * (count >= 0)
        basis[count + 1] = vector = vector / size
    if count < 0:
        return np.zeros(0, complex)
    values, vectors = np.linalg.eig(matrix[: count + 1, : count + 1])
    rates, doubts = shift - 1 / values, size * np.abs(vectors[-1]) / np.abs(values) ** 2
    return rates[doubts < np.minimum(_KNOWN * np.abs(rates), 10 * rates.real)]
