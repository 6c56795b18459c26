"""An integral whose derivatives are sought: its slopes in what it reads, and what its mesh must follow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.drivers.adjoint import Leaves
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.weak import kernels
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.mesh.refinement import cut
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms.tracing import Formula
from jaxpde.solution import Solution
from jaxpde.solution.ansatz import Ansatz, Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.questions.integrals import settled_samples
from jaxpde.solution.sites import Site

# A table with more knots along an axis than this, by dimension, is not followed by the mesh.
_MOST_KNOTS = {1: 8192, 2: 64, 3: 12}
_STIRRED = 1e-3  # in place of a coefficient of zero, to see the switches that it hides
# A coefficient whose doubling has this share of the greatest effect of any may have a mere rounding error.
_NEGLIGIBLE = 1e-4
_NODES_AT_ONCE = 2**12


@dataclass
class Sought:
    problem: Formulation
    solution: Solution
    quantity: Quantity
    sites: Callable[[Approximation], Sequence[Site]]

    @cached_property
    def fixed(self) -> Mapping[str, Any]:
        """The coordinates that are held, each with its value in a list."""
        return {name: [own] for name, own in self.sites(self.solution.approximation)[0].fixed.items()}

    @cached_property
    def stirred(self) -> Formulation | None:
        """The problem with the switches that a coefficient of zero may have kept out of the mesh."""
        scope = self.problem.scope
        zeros = {
            own.name: np.full(scope.known[own.name].shape, _STIRRED)
            for term in self.problem.stated
            if term.formula and any(map(term.formula.recording.watched, ("switches", "ramps")))
            for name in term.formula.coefficients
            for own in scope.lookups[name].parts or [scope.lookups[name]]
            if not scope.known[own.name].any()
        }
        return replace(self.problem, scope=replace(scope, known=scope.known | zeros)) if zeros else None

    def cut_at_knots(self, mesh: Mesh) -> Mesh:
        """Each entry of a table has its own kinks, and the adjoint has one where a coordinate is held."""
        for axis, name in enumerate(self.problem.names.space):
            knots = np.asarray(self.problem.knots.get(name, []))
            places = np.union1d(
                knots if len(knots) <= _MOST_KNOTS[mesh.dimension] else [], self.fixed.get(name, [])
            )
            mesh = cut(mesh, lambda points, _, axis=axis: points[:, axis], places).mesh  # type: ignore[misc]
        return mesh

    def slopes(
        self, ansatz: Ansatz, parameters: Parameters
    ) -> Iterator[tuple[Nodes, Float[np.ndarray, "n reads"], Leaves]]:
        """For some nodes at a time: the integral's in the reads there, and its own in the coefficients."""
        quantity = self.quantity.of(ansatz)
        for site in self.sites(replace(self.solution.approximation, ansatz=ansatz)):
            rule = settled_samples(quantity, site, self.solution.report.error)
            for start in range(0, len(rule.weights), _NODES_AT_ONCE):
                index = np.arange(start, start + _NODES_AT_ONCE)
                nodes, weights, *_ = rule.take(index.clip(max=len(rule.weights) - 1))
                columns = {"point": nodes.points, "normal": nodes.normals, "region": nodes.regions}
                rows = {name: column for name, column in columns.items() if column is not None}
                given = quantity.reads_at(nodes), parameters.constants, rows
                slopes, own = _gradient(quantity.formula, *given, weights * (index < len(rule.weights)))
                if not np.isfinite(slopes).all():
                    raise ValueError(
                        "The quantity has no finite slope in the fields. Look for a root or a norm of zero."
                    )
                yield nodes, np.asarray(slopes), own


def negligible_parts(problem: Formulation, derivatives: Leaves) -> Leaves:
    sizes = {name: np.linalg.norm(problem.known[name]) for name in derivatives}
    least = _NEGLIGIBLE * max(
        (sizes[name] * np.linalg.norm(own) for name, own in derivatives.items()), default=0
    )
    return {name: np.full(own.shape, least / (sizes[name] or np.inf)) for name, own in derivatives.items()}


@partial(jax.jit, static_argnums=0, compiler_options=kernels.OPTIONS)
def _gradient(formula: Formula, values: Array, constants: Any, rows: Any, weights: Array) -> Any:
    def total(values: Array, constants: Any) -> Array:
        return jnp.vdot(jax.vmap(formula, (0, 0, None))(values, rows, constants), weights)

    return jax.grad(total, (0, 1))(values, constants)
