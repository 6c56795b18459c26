"""The values of a problem's coefficients, as a residual is evaluated with them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxpde.drivers.unknowns import UnknownBasis
from jaxpde.physics.causality import swept_coordinate
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales import kernels
from jaxpde.physics.scales.survey import TermPoints
from jaxpde.physics.terms import Term


class Instant(NamedTuple):
    """One time, with the fields' `rates` there as the method holds them.

    In a Jacobian, a change in a field changes each of its derivatives in time by a further factor of `shift`.
    """

    time: float
    shift: float
    rates: Any


@dataclass(frozen=True, eq=False)
class Parameters:
    """`vector` has the unknowns, in the basis `unknowns`, whose axes are the problem's coordinates.

    `diffusion` multiplies the equation's highest derivatives in space. Above one, the problem is milder.
    """

    problem: Formulation
    unknowns: UnknownBasis
    vector: np.ndarray = field(repr=False)
    diffusion: float = 1.0
    instant: Instant | None = field(default=None, repr=False)

    @classmethod
    def first(cls, problem: Formulation) -> "Parameters":
        """With the unknowns at their guesses."""
        unknowns = UnknownBasis.of(problem, problem.domain.coordinates)
        return cls(problem, unknowns, unknowns.packed({n: own.guess for n, own in problem.unknowns.items()}))

    def with_vector(self, vector: np.ndarray) -> "Parameters":
        return replace(self, vector=vector)

    @cached_property
    def constants(self) -> dict[str, Any]:
        """What a term is evaluated with: the known coefficients, and the unknowns that are one number."""
        values = self.problem.known | self.unknowns.constants(self.vector)
        return jax.device_put({name: np.asarray(value) for name, value in values.items()})

    @cached_property
    def is_diffusive(self) -> np.ndarray:
        """For each read of the equation, whether it is its field's highest in space, of order 2 or more."""
        reads, time = self.problem.equation.reads, swept_coordinate(self.problem)
        orders = np.array([2 if d == LAPLACIAN else sum(name != time for name in d) for _, d in reads])
        highest = [orders[[other == name for other, _ in reads]].max() for name, _ in reads]
        return (orders == highest) & (orders >= 2)

    def linearise(self, term: Term, values: Float[np.ndarray, "reads m"], at: TermPoints) -> np.ndarray:
        """As `kernels.linearise`: the residuals, their slopes in the reads, and those in the constants."""
        is_milder = self.diffusion != 1 and term is self.problem.equation
        factors = np.where(self.is_diffusive, self.diffusion, 1.0)[:, None] if is_milder else 1.0
        sought = self.problem.scope.sought
        found = kernels.linearise(
            term, self.constants, sought, values * factors, at.points, at.normals, at.regions
        )
        if is_milder:
            found[:, 1 : 1 + len(values)] *= factors
        return found
