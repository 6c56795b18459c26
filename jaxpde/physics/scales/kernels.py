"""A term's residuals and their slopes, on a fixed number of points."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.terms import Equation, Term

# Optimising these small programs takes longer than it ever saves.
_OPTIONS = {"xla_backend_optimization_level": 1}


def linearise(
    term: Term,
    constants: Mapping[str, Any],
    sought: tuple[str, ...],
    values: Float[np.ndarray, "reads m"],
    points: Float[np.ndarray, "m d"],
    normals: Float[np.ndarray, "m d"] | None,
    regions: np.ndarray,
) -> Float[np.ndarray, "size 1+reads+sought m"]:
    """The residuals, then their slopes in each read, then in each of the constants `sought`."""
    count, dimension = points.shape
    chunk = 256 if dimension - (not isinstance(term, Equation)) < 2 else 2048
    packed = np.empty((-(-count // chunk) * chunk, len(values) + 2 * dimension + 1))
    packed[:count] = np.column_stack([values.T, points, points if normals is None else normals, regions])
    packed[count:] = packed[0]
    parts = [
        _linearise(term, sought, constants, piece) for piece in packed.reshape(-1, chunk, packed.shape[1])
    ]
    return np.concatenate([np.asarray(part) for part in parts], axis=2)[..., :count]


@partial(jax.jit, static_argnums=(0, 1), compiler_options=_OPTIONS)
def _linearise(term: Term, sought: tuple[str, ...], constants: dict[str, Array], packed: Array) -> Array:
    reads = len(term.reads)

    def one(row: Array) -> Array:
        point, normal = jnp.split(row[reads:-1], 2)
        place = {"point": point, "normal": normal, "region": row[-1].astype(jnp.int32)}

        def residuals(inputs: Array) -> tuple[Array, Array]:
            varied = {name: inputs[reads + number] for number, name in enumerate(sought)}
            result = term.evaluate(inputs[:reads], place, constants | varied)
            return result, result

        inputs = jnp.concatenate([row[:reads], *(constants[name][None] for name in sought)])
        slopes, result = jax.jacfwd(residuals, has_aux=True)(inputs)
        return jnp.concatenate([result[:, None], slopes], axis=1)

    return jax.vmap(one, out_axes=2)(packed)
