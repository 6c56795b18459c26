"""The matrices of a step. Its stages decouple into one for each eigenvalue of the tableau, most complex."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxpde.drivers.marching.radau import Tableau, mixed
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import linear
from jaxpde.elements.algebra.stabilisation import stabilisation
from jaxpde.elements.algebra.system import GalerkinJacobian, GalerkinSystem, Solver
from jaxpde.elements.stages.equations import StageResidual

# How far the shifts of a step may lie from the pencil's own: for a factor, and for a cycle made there.
_REACH_OF_FACTORS, _REACH_OF_CYCLES = 300.0, 3.0
# Steps whose lengths differ by less than this share have the same factors. Those of so many lengths are kept.
_SAME_LENGTH, _LENGTHS_KEPT = 1e-9, {1: 32, 2: 2, 3: 1}
# The least and the greatest share of its residual that an iterative solve leaves.
_SHARES, _ROUGHLY = (1e-7, 0.1), 1e-3


class StepMatrices:
    """The Jacobian at one instant, as a polynomial in the shift by which a change alters its own rate.

    `dissipation` is a matrix that is added to the equations while the pencil serves. It has the damping along
    the wind, which the Jacobian holds already, and any `viscosity`.
    """

    def __init__(
        self, system: GalerkinSystem, weights: np.ndarray, parameters: Parameters, viscosity: Any = None
    ) -> None:
        assert parameters.instant
        self.system, self.form, self.viscosity = system, system.form, viscosity
        self.weights, self.parameters = weights, parameters
        self.reference = GalerkinJacobian(system, weights, parameters)
        self.shifts = parameters.instant.shift * np.array([1.0, 0.0, 2.0])[: self.form.order + 1]
        others = [
            replace(parameters, instant=parameters.instant._replace(shift=own)) for own in self.shifts[1:]
        ]
        self.matrices = [
            self.reference.operator.full,
            *(system.assembler.assemble(weights, own, True)[1] for own in others),
        ]
        if self.is_direct:
            self.matrices = [
                own.tocsr() if viscosity is None else own.tocsr() + viscosity for own in self.matrices
            ]
        self._walls = [parameters, *others] if self.form.has_rates_in_conditions else []
        self._inverses: dict[float, list[Shifted]] = {}

    @property
    def is_direct(self) -> bool:
        return self.reference.solver >= Solver.FACTOR

    @cached_property
    def dissipation(self) -> Any:
        found, assembler = self.viscosity, self.system.assembler
        if self.form.has_wind:
            slopes = assembler.cell_slopes(self.weights, self.parameters)
            local = stabilisation(slopes, self.system.degree, self.form.pressures)
            for field in np.flatnonzero(local.any(axis=(0, 1, 2))):
                picked = sparse.diags_array(np.eye(self.form.fields)[field])
                own = sparse.kron(assembler.from_cells(local[..., field, None, None]), picked, "csr")
                found = own if found is None else found + own
        return found

    @cached_property
    def reduced(self) -> list[Any]:
        operator = self.reference.operator
        first = [operator.explicit] if self.viscosity is None else []
        return first + [operator.test @ (own @ operator.trial) for own in self.matrices[len(first) :]]

    def reaches(self, shift: float) -> bool:
        reach = _REACH_OF_FACTORS if self.is_direct else _REACH_OF_CYCLES
        return 1 / reach < shift / self.shifts[0] < reach

    def has_factors(self, length: float) -> bool:
        return any(abs(own / length - 1) < _SAME_LENGTH for own in self._inverses)

    def shares(self, shift: complex) -> np.ndarray:
        """Of each of its matrices, in that of this shift."""
        powers = np.arange(len(self.shifts))
        return (shift / self.shifts[0]) ** powers @ np.linalg.inv(
            (self.shifts[:, None] / self.shifts[0]) ** powers
        )

    def on_misses(self, shift: complex) -> Any:
        """The factor by which a fixed row's slope is smaller at that shift, as one that reads a rate has."""
        if not self._walls:
            return 1.0
        products = self.shares(shift) @ self._wall_slopes
        return np.divide(self._wall_slopes[0], products, np.ones_like(products), where=products != 0)

    def corrections(
        self, tableau: Tableau, length: float, residual: StageResidual, negligible: Any
    ) -> np.ndarray:
        """The changes (s, size, m) that cancel a residual, but for a `negligible` root mean square."""
        _, forth, back = tableau.decoupled
        parts = zip(self.shifted(tableau, length), *(mixed(forth, own) for own in residual), strict=True)
        return mixed(back, np.array([own.step(*rest, negligible) for own, *rest in parts])).real

    def shifted(self, tableau: Tableau, length: float) -> list["Shifted"]:
        key = next((own for own in self._inverses if abs(own / length - 1) < _SAME_LENGTH), None)
        if key is None:
            for old in list(self._inverses)[: 1 - _LENGTHS_KEPT[self.form.dimension] or None]:
                del self._inverses[old]
            shifts = tableau.decoupled[0] / (key := length)
            self._inverses[key] = [Shifted.of(self, own if own.imag else own.real) for own in shifts]
        return self._inverses[key]

    @cached_property
    def _wall_slopes(self) -> Float[np.ndarray, "shifts k"]:
        """Each fixed row's, along the direction that it has at the first shift."""
        each = [self.system.constraints.misses(self.weights, own)[1] for own in self._walls]
        return np.array(
            [
                np.concatenate(
                    [[], *(np.sum(a * b, axis=(2, 3)).ravel() for a, b in zip(own, each[0], strict=True))]
                )
                for own in each
            ]
        )


@dataclass(eq=False)
class Shifted:
    """A pencil's matrix at one shift, which is a sum of `matrices` in these `shares`."""

    reference: GalerkinJacobian
    matrices: list[Any]
    shares: np.ndarray
    on_misses: Any
    factor: linear.SparseFactor | None

    @classmethod
    def of(cls, pencil: StepMatrices, shift: complex) -> "Shifted":
        shares, factor = pencil.shares(shift), None
        if pencil.is_direct:
            matrix = sum(share * own for share, own in zip(shares, pencil.reduced, strict=True))
            # A field whose own equation has no rate of it leaves pivots that are far too small.
            pairing = pencil.form.pairing
            pivots = (
                bool(np.any((pairing.orders > 0) & (pairing.inertias == 0))) and pencil.form.dimension == 1
            )
            factor = pencil.reference.factor_of(matrix, pivots)
        return cls(pencil.reference, pencil.matrices, shares, pencil.on_misses(shift), factor)

    def step(self, vector: np.ndarray, misses: np.ndarray, totals: np.ndarray, negligible: Any) -> np.ndarray:
        reference, operator = self.reference, self.reference.operator
        if np.isrealobj(self.shares):
            vector, misses, totals = vector.real, misses.real, totals.real
        lifted = reference.reduction.lift @ (self.on_misses * misses)
        is_felt = np.any(
            np.abs(lifted).reshape(vector.shape).max(axis=0)
            > (0 if negligible is None else 1e-3 * negligible)
        )
        rest = vector.ravel() + (self._times(lifted) if is_felt else 0)
        totals = (totals + reference.rows @ lifted) / reference.row_sizes
        found = self._solved(-np.concatenate([operator.test @ rest, totals]), negligible)
        return reference.expanded(found) + lifted.reshape(vector.shape)

    def after_impulse(self, fields: np.ndarray) -> np.ndarray:
        """The response to what these fields store, which the first two matrices differ by."""
        own, (first, second, *_) = self.reference.residual, self.matrices
        stored = _by_parts(lambda part: first @ part - second @ part, fields.ravel()).reshape(fields.shape)
        assert own.parameters.instant
        return self.step(-stored / own.parameters.instant.shift, 0 * own.misses, 0 * own.totals, None)

    def _times(self, vector: np.ndarray) -> np.ndarray:
        each = zip(self.shares, self.matrices, strict=True)
        return sum(share * _by_parts(own.__matmul__, vector) for share, own in each)  # type: ignore[return-value]

    @cached_property
    def _bordered(self) -> tuple[linear.LinearMap, linear.LinearMap]:
        """The reduced matrix with its border, and its inverse or what stands in for that."""
        reference, operator = self.reference, self.reference.operator
        # Not this one's own method, since a circle would keep the factor in memory.
        times = replace(self, factor=None)._times
        return linear.bordered(
            lambda vector: operator.test @ times(operator.trial @ vector),
            self.factor or partial(_by_parts, reference.inverse),
            reference.rows @ operator.trial / reference.row_sizes[:, None],
            reference.columns,
        )

    def _solved(self, vector: np.ndarray, negligible: Any) -> np.ndarray:
        found = self._bordered[1](vector) if vector.any() else vector
        if self.factor or not vector.any():
            return found
        system, share = self.reference.system, _ROUGHLY
        if negligible is not None:
            share = np.min(negligible / (system.rms(np.abs(self.reference.expanded(found))) + 1e-300))
        if share > 1:
            return found
        tick = system.setup.budget.check_time
        return linear.krylov(*self._bordered, vector, np.clip(share, *_SHARES), False, tick)[0]


def _by_parts(function: Callable[[np.ndarray], np.ndarray], vector: np.ndarray) -> np.ndarray:
    """A real linear map of a vector that may be complex."""
    if np.isrealobj(vector):
        return function(vector)
    return function(np.ascontiguousarray(vector.real)) + 1j * function(np.ascontiguousarray(vector.imag))
