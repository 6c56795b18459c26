"""The stiffness and the mass of one degree, from the weak form at two values of the eigenvalue."""

from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxpde.drivers.modes.eigenpairs import Block, BlockMap
from jaxpde.drivers.modes.statement import DOMINANT, Eigenproblem
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import linear
from jaxpde.elements.algebra.assembly import MOST_TO_FACTOR
from jaxpde.elements.algebra.system import GalerkinSystem, check_factor_fits

# The first degree locks in a slender solid, and corrects nothing. So the second is factored up to this size.
_MOST_AT_SECOND_DEGREE = 50_000
# Of a matrix's products: the share by which it may miss being symmetric, or linear in the eigenvalue.
_ASYMMETRY, _NONLINEARITY = 1e-7, 1e-6


class ElementPencil:
    """On the directions that the conditions leave free, scaled to a stiffness with a diagonal of one."""

    def __init__(self, system: GalerkinSystem, statement: Eigenproblem) -> None:
        self.system, self.statement, form = system, statement, system.form
        self.reduction = system.constraints.reduction(self.held(0.0))
        is_pressure = np.tile(np.isin(range(form.fields), form.pressures), system.space.size)
        pressures = np.flatnonzero(is_pressure @ abs(self.reduction.test))
        rest = self._assembled(0.0)
        reduced = linear.ReducedMatrix(rest, self.reduction, pressures, False)
        self.trial, self.test, self.scales = reduced.trial, reduced.test, reduced.scales
        self.stiffness, self.shifts = sparse.csr_array(reduced.explicit), reduced.shifts
        mass = ((rest - self._assembled(DOMINANT)) / DOMINANT).tocsr()
        mass.eliminate_zeros()
        self.has_mass = np.isin(range(form.fields), mass.indices % form.fields)
        self.mass = sparse.csr_array(self.test @ (mass @ self.trial))
        self._needs_pivoting = bool(form.pressures) or form.has_clamps
        self._latest: tuple[float, linear.SparseFactor] | None = None

    @cached_property
    def lower(self) -> "ElementPencil":
        assert self.system.lower
        return ElementPencil(self.system.lower, self.statement)

    @cached_property
    def inner(self) -> Any:
        if self.is_symmetric and self.sign:
            return self.sign * self.mass
        whole = sparse.kron(self.system.assembler.mass, sparse.diags_array(1.0 * self.has_mass), "csr")
        return self.trial.T @ whole @ self.trial

    @cached_property
    def sign(self) -> int:
        signs = np.sign(self.mass.diagonal()[np.diff(self.mass.indptr) > 0])
        return int(signs[0]) if (signs == signs[0]).all() else 0

    @cached_property
    def is_symmetric(self) -> bool:
        vector = np.random.default_rng(0).normal(size=self.mass.shape[0])
        return all(_agree(own @ vector, own.T @ vector, _ASYMMETRY) for own in (self.stiffness, self.mass))

    @property
    def is_large(self) -> bool:
        most = {1: np.inf, 2: _MOST_AT_SECOND_DEGREE}.get(self.system.degree, MOST_TO_FACTOR)
        return self.system.mesh.dimension == 3 and self.mass.shape[0] > most and not self._needs_pivoting

    def inverse(self, shift: float) -> BlockMap:
        factor, matrix = self._factor(shift), self.stiffness - shift * self.mass
        if self.is_symmetric and not (self._needs_pivoting or factor.negative_pivots):
            return factor

        def refined(vectors: Block) -> Block:
            found = factor(vectors)
            return found + factor(vectors - matrix @ found)

        return refined

    def cycle(self, shift: float) -> BlockMap:
        if not self.is_large:
            return self._factor(shift)
        matrix = self.stiffness - shift * self.mass
        scales = np.abs(matrix.diagonal()) ** -0.5
        matrix.data *= np.repeat(scales, np.diff(matrix.indptr))
        matrix.data *= scales[matrix.indices]
        up = sparse.diags_array(1 / scales) @ self._lift
        coarse = linear.Coarse(self.lower.cycle(shift), up.T.tocsr(), up)
        cycle = linear.ChebyshevCycle(_Square(matrix), coarse)  # type: ignore[arg-type]
        return lambda vectors: scales[:, None] * cycle(scales[:, None] * vectors)

    def negative_pivots(self, shift: float) -> int | None:
        return None if self._needs_pivoting else self._factor(shift).negative_pivots

    def raised(self, vectors: Block) -> Block:
        return self._lift @ vectors

    def expanded(self, vectors: Block) -> Float[np.ndarray, "k size m"]:
        """As weights. A pressure whose level is free has a mean of zero."""
        system, form = self.system, self.system.form
        weights = (self.trial @ vectors).T.reshape(vectors.shape[1], -1, form.fields)
        if free := [field for field in form.pressures if field in form.survey.free_levels]:
            for own in weights:
                own[:, free] -= system.mesh.volumes @ system.means(own)[:, free] / system.mesh.volumes.sum()
        return weights

    def held(self, value: float) -> list[np.ndarray]:
        """The slopes of the conditions that fix values."""
        return self.system.constraints.misses(self._zeros, self._parameters(value))[1]

    def is_linear_at(self, value: float) -> bool:
        """Whether the weak form is K - value M there. On an edge it need not be, although the terms are."""
        vector = np.random.default_rng(0).normal(size=self.mass.shape[0])
        found = self.test @ (self._assembled(value) @ (self.trial @ vector))
        return _agree(found, self.stiffness @ vector - value * (self.mass @ vector), _NONLINEARITY)

    def is_singular_at(self, value: float) -> bool:
        matrix = self.stiffness - value * self.mass
        factor = linear.SparseFactor(matrix, self.shifts, pivots=True)
        vector = np.random.default_rng(0).normal(size=len(self.shifts)) * (self.shifts == 0)
        return not linear.refined(matrix.__matmul__, factor, vector)[1]

    @property
    def _zeros(self) -> np.ndarray:
        return np.zeros((self.system.space.size, self.system.form.fields))

    @cached_property
    def _lift(self) -> Any:
        space, fields = self.system.space, sparse.eye_array(self.system.form.fields)
        lift = sparse.kron(space.interpolation(self.lower.system.space), fields, "csr")
        unscaled = sparse.diags_array(1 / self.scales) @ self.reduction.restriction
        return sparse.csr_array(unscaled @ (lift @ self.lower.trial))

    def _parameters(self, value: float) -> Parameters:
        first = Parameters.first(self.system.form.problem)
        return first.with_vector(np.array([self.statement.rooted(value)]))

    def _assembled(self, value: float) -> Any:
        return self.system.assembler.matrix(self._zeros, self._parameters(value))

    def _factor(self, shift: float) -> linear.SparseFactor:
        if not self._latest or self._latest[0] != shift:
            self._latest = None
            check_factor_fits(self.system.setup.budget, len(self.shifts), self.system.mesh.dimension)
            matrix = self.stiffness - shift * self.mass
            self._latest = shift, linear.SparseFactor(matrix, self.shifts, self._needs_pivoting)
        return self._latest[1]


class _Square:
    """A sparse matrix with a length, as a cycle takes it."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __matmul__(self, vectors: Block) -> Block:
        return self.matrix @ vectors


def _agree(one: np.ndarray, other: np.ndarray, share: float) -> bool:
    return bool(np.linalg.norm(one - other) <= share * np.linalg.norm(one))
