"""A solution's call as pure JAX."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpde.physics.at import as_typed
from jaxpde.physics.coefficients import is_traced
from jaxpde.solution.approximation import MARGIN, Approximation
from jaxpde.solution.grids import numbers
from jaxpde.validation import check_choice


def evaluate(
    approximation: Approximation, traced: Callable[..., Array], columns: Mapping[str, Array], *extras: Array
) -> dict[str, Array]:
    """`traced(points, *extras)` gives the fields at rows of points. Extras broadcast as coordinates do."""
    names = approximation.domain.coordinates
    given = {as_typed(name, names): values for name, values in columns.items()}
    for name in given:
        check_choice("coordinate", name, names)
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"The solution needs every coordinate, and {missing[0]!r} is missing.")
    shape = common_shape(given | dict(zip(["the ranges"], extras, strict=False)))
    if 0 in shape:
        return {field: jnp.zeros(shape, given[names[0]].dtype) for field in approximation.fields}
    flat = [jnp.broadcast_to(own, shape).ravel() for own in (*(given[name] for name in names), *extras)]
    inside = jnp.ones(len(flat[0]), bool)
    for (name, (low, high)), own in zip(approximation.domain.bounds.items(), flat, strict=False):
        if name not in approximation.ansatz.periodic:
            inside &= jnp.abs(own - float(low + high) / 2) <= (0.5 + MARGIN) * float(high - low)
    values = nan_unless(inside, traced(jnp.column_stack(flat[: len(names)]), *flat[len(names) :]))
    return {field: own.reshape(shape) for field, own in zip(approximation.fields, values.T, strict=True)}


def as_arrays(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: jnp.asarray(own, float) if is_traced(own) else numbers(name, own) for name, own in given.items()
    }


def nan_unless(holds: Bool[Array, " n"], values: Float[Array, "n fields"]) -> Array:
    """As a product, so that the gradients there are NaN too."""
    return values * jnp.where(holds, 1.0, jnp.nan)[:, None]


def common_shape(given: Mapping[str, Any]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(own.shape for own in given.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {own.shape}" for name, own in given.items())
        raise ValueError(
            f"The shapes {shapes} do not broadcast. For a grid, pass {next(iter(given))}[:, None]."
        ) from None
