"""The values of a problem's coefficients, as rows are evaluated with them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxpde.patches.basis.unknowns import FIELD_DEGREES, Unknowns
from jaxpde.patches.layout.plan import Plan
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.terms import Term
from jaxpde.solution.ansatz import UnknownForm


@dataclass(frozen=True, eq=False)
class Member:
    """`diffusion` multiplies the equation's highest derivatives in space.

    Above one, the problem is milder.
    """

    plan: Plan
    unknowns: Unknowns
    vector: np.ndarray = field(repr=False)
    diffusion: float = 1.0

    @classmethod
    def first(cls, plan: Plan) -> "Member":
        sought = plan.problem.unknowns
        forms = tuple(UnknownForm(name, u.positive, tuple(u.of)) for name, u in sought.items())
        unknowns = Unknowns(
            forms, plan.axes, plan.low, plan.high, tuple(FIELD_DEGREES[len(f.of)] for f in forms)
        )
        return cls(plan, unknowns, unknowns.packed({name: unknown.guess for name, unknown in sought.items()}))

    def with_vector(self, vector: np.ndarray) -> "Member":
        return replace(self, vector=vector)

    def linearise(
        self,
        term: Term,
        values: np.ndarray,
        points: np.ndarray,
        normals: np.ndarray | None,
        regions: np.ndarray,
    ) -> np.ndarray:
        """As `kernels.linearise`."""
        if self.diffusion == 1 or term is not self.plan.equation:
            return self.plan.linearise(term, self.constants, values, points, normals, regions)
        factors = np.where(self.is_diffusive, self.diffusion, 1.0)[:, None]
        found = self.plan.linearise(term, self.constants, values * factors, points, normals, regions)
        found[:, 1 : 1 + len(factors)] *= factors
        return found

    @cached_property
    def constants(self) -> dict[str, Any]:
        values = self.plan.problem.known | self.unknowns.constants(self.vector)
        return jax.device_put({name: np.asarray(value) for name, value in values.items()})

    @cached_property
    def is_diffusive(self) -> np.ndarray:
        """For each read of the equation, whether it is its field's highest derivative in space, of
        order 2 or more.
        """
        reads = self.plan.equation.reads
        orders = [2 if d == LAPLACIAN else sum(name != self.plan.time for name in d) for _, d in reads]
        highest = {
            name: max(o for (other, _), o in zip(reads, orders, strict=True) if other == name)
            for name, _ in reads
        }
        return np.array([order == highest[name] >= 2 for (name, _), order in zip(reads, orders, strict=True)])
