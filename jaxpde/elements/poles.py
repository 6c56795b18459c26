"""The denominators of an equation that read a field. No step may take one through zero."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.integrands import SwitchLevel


@dataclass(frozen=True)
class Poles:
    """Each denominator, with the sign that it has all over the first fields."""

    signs: dict[SwitchLevel, float]

    @classmethod
    def of(cls, system: GalerkinSystem, weights: np.ndarray, parameters: Parameters) -> "Poles":
        function, fields = system.form.interior.equation.function, set(parameters.problem.fields)
        watched = enumerate(function.recording.watched("poles"))
        levels = [
            SwitchLevel(function, "poles", n)
            for n, own in watched
            if own.sources.fields & fields and not own.hidden
        ]
        found = {own: np.unique(np.sign(_values(own, system, weights, parameters))) for own in levels}
        return cls({own: signs[0] for own, signs in found.items() if len(signs) == 1 and abs(signs[0]) == 1})

    def clearances(
        self, system: GalerkinSystem, weights: np.ndarray, parameters: Parameters
    ) -> Float[np.ndarray, " cells"]:
        """A denominator's least value in each cell over its greatest, which is negative beyond a pole."""
        found = np.ones(len(system.mesh))
        for level, sign in self.signs.items():
            values = sign * _values(level, system, weights, parameters)
            found = np.minimum(found, values.min(axis=1) / np.abs(values).max(axis=1))
        return found


def _values(
    level: SwitchLevel, system: GalerkinSystem, weights: np.ndarray, parameters: Parameters
) -> np.ndarray:
    found, data = [], system.form.coefficients(parameters)
    for _, integrand, block in system.assembler.integrations:
        if integrand is system.form.interior:
            batch = block.batch(weights, parameters)
            values = kernels.evaluate(level, data, batch._replace(weights=np.ones_like(batch.weights)))[0]
            found.append(values.reshape(-1, block.count))
    return np.concatenate(found)
