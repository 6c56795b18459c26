"""What in an equation reads a field and changes sign: a denominator, which no step may take through zero,
and a switch, whose front the mesh cannot follow.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.integrands import SwitchLevel

# A cell's quadrature points leave about this share of it unseen at each side.
_BESIDE = 0.1


@dataclass(frozen=True)
class Poles:
    """Each denominator, with the sign that it has all over the first fields."""

    signs: dict[SwitchLevel, float]

    @classmethod
    def of(cls, system: GalerkinSystem, weights: np.ndarray, parameters: Parameters) -> "Poles":
        levels = _levels(system, "poles")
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


def at_fronts(
    system: GalerkinSystem, weights: np.ndarray, parameters: Parameters
) -> Bool[np.ndarray, " cells"]:
    """The cells in or beside which a switch on a field flips."""
    found = np.zeros(len(system.mesh), bool)
    for level in _levels(system, "switches"):
        values = _values(level, system, weights, parameters)
        margin = _BESIDE * np.ptp(values, axis=1)
        found |= (values.min(axis=1) < margin) & (values.max(axis=1) > -margin)
    return found


def _levels(system: GalerkinSystem, kind: str) -> list[SwitchLevel]:
    function, fields = system.form.interior.equation.function, set(system.form.problem.fields)
    watched = enumerate(function.recording.watched(kind))
    return [
        SwitchLevel(function, kind, n) for n, own in watched if own.sources.fields & fields and not own.hidden
    ]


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
