"""A function of `at` and `c`, such as a heat flux or a stress, evaluated on a solution."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.conditions import Residual
from jaxpde.physics.terms.rows import Row, in_chunks
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.tracing import Formula, trace
from jaxpde.solution.ansatz import Ansatz, Nodes, values_at


class Quantity:
    """Traced once, and then called at any points. With `on_edge` it may read the normal.

    It is NaN outside its `home`, if it has one: the regions in which all the fields that it reads exist.
    Points have a further column for each of the constants `ranged`.
    """

    def __init__(
        self,
        function: Residual,
        scope: Scope,
        ansatz: Ansatz,
        on_edge: bool = False,
        ranged: tuple[str, ...] = (),
    ) -> None:
        if not callable(function):
            raise ValueError(f"A quantity is a function such as `lambda at, c: at.u**2`, not {function!r}.")
        self.scope, self.ansatz, self.ranged = scope, ansatz, ranged
        self.formula = trace("quantity", function, scope, on_edge)
        self.home = scope.home_of(self.formula.reads)
        if self.home == ():
            raise ValueError(
                "The quantity reads fields that exist in no region together. Ask for each apart."
            )

    def __call__(
        self, points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n size"]:
        coordinates = points[:, : len(self.scope.names.coordinates)]
        return self.at(Nodes(points, normals, self.scope.locate(coordinates) if regions is None else regions))

    def at(self, nodes: Nodes) -> Float[np.ndarray, "n size"]:
        if not len(nodes.points):
            return np.zeros((0, self.formula.size))
        points = nodes.points[:, : len(self.scope.names.coordinates)]
        self.scope.check_range(self.formula.coefficients, points, nodes.regions, "The quantity")
        found = self.from_reads(self.reads_at(nodes), nodes)
        return np.where(np.isin(nodes.regions, self.home)[:, None], found, np.nan) if self.home else found  # type: ignore[arg-type]

    def reads_at(self, nodes: Nodes) -> Float[np.ndarray, "n reads"]:
        reads = self.formula.reads
        return values_at(self.ansatz, reads, nodes) if reads else np.zeros((len(nodes.points), 1))

    def from_reads(self, values: Float[np.ndarray, "n reads"], nodes: Nodes) -> Float[np.ndarray, "n size"]:
        points, given = np.split(nodes.points, [len(self.scope.names.coordinates)], axis=1)
        columns = {"point": points, "normal": nodes.normals, "region": nodes.regions}
        rows = {name: column for name, column in columns.items() if column is not None}
        with jax.enable_x64():
            leaves = {**self.scope.known, **self.ansatz.constants()}
            constants = jax.device_put({name: np.asarray(value, float) for name, value in leaves.items()})
            return in_chunks(
                partial(_evaluate, self.formula, constants),
                (values, rows, dict(zip(self.ranged, given.T, strict=True))),
            )

    def of(self, ansatz: Ansatz) -> "Quantity":
        """The same quantity of another function."""
        other = copy.copy(self)
        other.ansatz = ansatz
        return other


def parts_of(function: Residual) -> tuple[Residual, Residual]:
    """The real and the imaginary part of a complex quantity."""
    return (
        lambda at, c: jax.tree.map(jnp.real, function(at, c)),
        lambda at, c: jax.tree.map(jnp.imag, function(at, c)),
    )


@partial(jax.jit, static_argnums=0)
def _evaluate(formula: Formula, constants: Mapping[str, Array], batch: tuple[Array, Row, Row]) -> Array:
    return jax.vmap(lambda values, row, own: formula(values, row, {**constants, **own}))(*batch)
