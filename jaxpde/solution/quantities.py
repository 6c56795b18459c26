"""A function of `at` and `c`, such as a heat flux or a stress, evaluated on a solution."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.conditions import Residual
from jaxpde.physics.terms.rows import Row, in_chunks
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.tracing import Formula, trace
from jaxpde.solution.ansatz import Ansatz


class Quantity:
    """Traced once, and then called at any points. With `on_edge` it may read the normal.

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

    def __call__(
        self, points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n size"]:
        if not len(points):
            return np.zeros((0, self.formula.size))
        whole, (points, given) = points, np.split(points, [len(self.scope.names.coordinates)], axis=1)
        regions = self.scope.locate(points) if regions is None else regions
        self.scope.check_range(self.formula.coefficients, points, regions, "The quantity")
        reads = self.formula.reads
        values = self.ansatz.values(reads, whole, normals, regions) if reads else np.zeros((len(points), 1))
        columns = {"point": points, "normal": normals, "region": regions}
        rows = {name: column for name, column in columns.items() if column is not None}
        with jax.enable_x64():
            leaves = {**self.scope.known, **self.ansatz.constants()}
            constants = jax.device_put({name: np.asarray(value, float) for name, value in leaves.items()})
            return in_chunks(
                partial(_evaluate, self.formula, constants),
                (values, rows, dict(zip(self.ranged, given.T, strict=True))),
            )


@partial(jax.jit, static_argnums=0)
def _evaluate(formula: Formula, constants: Mapping[str, Array], batch: tuple[Array, Row, Row]) -> Array:
    return jax.vmap(lambda values, row, own: formula(values, row, {**constants, **own}))(*batch)
