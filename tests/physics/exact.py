"""A known function as an ansatz, to test what a problem or a solution computes with no solver."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from jaxpde.physics.derivatives import nested
from jaxpde.physics.scales.linearised import FieldScales
from jaxpde.solution.examination import examine


@dataclass
class Exact:
    """`function(*coordinates, region)` gives the fields."""

    names: Any
    function: Any
    unknowns = periodic = ()

    def values(self, reads, points, normals=None, regions=None):
        def one(point, normal, region):
            directions = dict(zip(self.names.coordinates, np.eye(len(point)), strict=True), n=normal)
            wanted = {derivative for _, derivative in reads}
            found = nested(
                lambda p: jnp.stack(self.function(*p, region)), point, wanted, directions, self.names.space
            )
            return jnp.stack([found[d][self.names.fields.index(name)] for name, d in reads])

        with jax.enable_x64():
            return np.asarray(jax.jit(jax.vmap(one))(points, normals, regions))

    def constants(self):
        return {}


def solution_of(problem, function):
    """With the relative residuals of every term in its report."""
    ansatz, half = (
        Exact(problem.formulation.names, function),
        np.ptp(list(problem.domain.bounds.values()), axis=1) / 2,
    )
    rows = {
        term: term.draw(problem.formulation, 32, np.random.default_rng(0))
        for term in problem.formulation.terms
    }
    with jax.enable_x64():
        found = examine(
            problem.formulation,
            ansatz,
            rows,
            FieldScales(ansatz.names, half, dict.fromkeys(problem.fields, 1e-12)),
        )
    return jp.Solution.of(problem.formulation, ansatz, jp.pinn.Report(True, "", found.residuals, 0, 0.0))
