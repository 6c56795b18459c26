"""A term's rows, each with a multiplier, and the gradient of their weighted sum."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.drivers.adjoint import Leaves
from jaxpde.patches.layout.layout import Layout
from jaxpde.physics.scales import kernels
from jaxpde.physics.terms import Term

_CHUNK = 2048  # one size, so that it compiles once
# These small programs run only a few times.
_OPTIONS = {"xla_backend_optimization_level": 0}


@dataclass(frozen=True, eq=False)
class Weighted:
    """Points and normals are in the order of the layout's axes."""

    term: Term
    values: Float[np.ndarray, "reads m"]
    multipliers: Float[np.ndarray, "size m"]
    points: Float[np.ndarray, "m d"]
    normals: Float[np.ndarray, "m d"] | None
    regions: np.ndarray
    patches: np.ndarray

    def gradient(
        self, layout: Layout, constants: Mapping[str, Array], factors: np.ndarray | float = 1.0
    ) -> tuple[Float[np.ndarray, "reads m"], Leaves]:
        """In the values, and in the constants. `factors` scale the multipliers."""
        count, normals = len(self.points), self.points if self.normals is None else self.normals
        columns = [self.values.T, layout.to_problem(self.points), layout.to_problem(normals), self.regions]
        packed = np.column_stack([*columns, (self.multipliers * factors).T])
        packed = packed[np.minimum(np.arange(-(-count // _CHUNK) * _CHUNK), count - 1)]
        packed[count:, -self.term.size :] = 0
        slopes, leaves = [], {name: np.zeros(own.shape) for name, own in constants.items()}
        for chunk in packed.reshape(-1, _CHUNK, packed.shape[1]):
            in_values, in_constants = jax.device_get(_gradient(self.term, len(self.values), constants, chunk))
            slopes.append(in_values)
            for name, own in in_constants.items():
                leaves[name] += own
        return np.concatenate(slopes)[:count].T, leaves

    def sums(
        self, layout: Layout, constants: Mapping[str, Array], patches: int
    ) -> Float[np.ndarray, " patches"]:
        at = layout.term_points(self.points, self.normals, self.regions)
        residuals = kernels.linearise(
            self.term, constants, (), self.values, at.points, at.normals, at.regions
        )
        return np.bincount(self.patches, np.sum(residuals[:, 0] * self.multipliers, axis=0), patches)


@partial(jax.jit, static_argnums=(0, 1), compiler_options=_OPTIONS)
def _gradient(term: Term, reads: int, constants: dict[str, Array], packed: Array) -> tuple[Array, dict]:
    point, normal = jnp.split(packed[:, reads : -term.size - 1], 2, axis=1)
    rows = {"point": point, "normal": normal, "region": packed[:, -term.size - 1].astype(jnp.int32)}

    def total(values: Array, constants: dict[str, Array]) -> Array:
        return jnp.sum(
            jax.vmap(term.evaluate, (0, 0, None))(values, rows, constants) * packed[:, -term.size :]
        )

    return jax.grad(total, (0, 1))(packed[:, :reads], constants)
