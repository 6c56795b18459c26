"""A solution's call as pure JAX."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpde.geometry.domain import Domain, is_box
from jaxpde.physics.at import as_typed
from jaxpde.physics.coefficients import is_traced
from jaxpde.solution.approximation import ROUNDINGS, Approximation
from jaxpde.solution.grids import numbers
from jaxpde.validation import check_choice

# The steps of float32 as shares of a coordinate's extent: beyond the first, numbers that still have their
# digits are computed with in float64; beyond the second, those that have lost them are refused.
_WORTH_KEEPING, _TOO_COARSE = 1e-6, 1e-4


def call(
    domain: Domain, compiled: Callable[[dict[str, Any]], dict[str, Array]], arguments: Mapping[str, Any]
) -> dict[str, Array]:
    """The result has JAX's own precision, and large coordinates are not rounded to it on the way."""
    given = {
        name: jnp.asarray(own, float) if is_traced(own) else numbers(name, own)
        for name, own in arguments.items()
    }
    if jnp.result_type(float) == np.float64:
        return compiled(given)
    steps = {
        keyword: float(np.spacing(np.float32(np.abs(ends).max())) / np.ptp(ends))
        for keyword in given
        if (ends := domain.bounds.get(as_typed(keyword, domain.coordinates)))
    }
    is_staged = any(map(is_traced, given.values()))
    for name, step in steps.items():
        if step > _TOO_COARSE and (is_staged or np.asarray(arguments[name]).dtype == np.float32):
            raise ValueError(
                f"So far from the origin, float32 rounds {name} to steps of {step:.1g} of the domain's "
                'extent. Call jax.config.update("jax_enable_x64", True), or move the domain to the origin.'
            )
    if is_staged or max(steps.values(), default=0) <= _WORTH_KEEPING:
        return compiled(given)
    with jax.enable_x64(), jax.core.eval_context():  # at once, even within a jit that is in float32
        return {name: own.astype(np.float32) for name, own in compiled(given).items()}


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
    points = jnp.column_stack(flat[: len(names)])
    values = nan_unless(_holds(approximation, points), traced(points, *flat[len(names) :]))
    found, scope = dict(zip(approximation.fields, values.T, strict=True)), approximation.scope
    for home in set(scope.homes.values()):
        # On the joint itself, an ansatz may take either side.
        others = [part for number, part in enumerate(scope.regions.values()) if number not in home]
        is_away = _on_host(partial(_in_any, others), points)
        found |= {
            name: jnp.where(is_away, jnp.nan, found[name]) for name in found if scope.homes.get(name) == home
        }
    return {field: own.reshape(shape) for field, own in found.items()}


def _in_any(parts: list[Domain], points: np.ndarray) -> np.ndarray:
    columns = dict(zip(parts[0].coordinates, points.T, strict=True))
    return np.any([part.contains(columns) for part in parts], axis=0)


def _holds(approximation: Approximation, points: Float[Array, "n d"]) -> Bool[Array, " n"]:
    """Only a box is tested in JAX. Any other shape is asked on the host."""
    if is_box(domain := approximation.domain):
        low, high = np.transpose(list(domain.bounds.values()))
        reach = np.where(
            np.isin(domain.coordinates, approximation.ansatz.periodic), np.inf, 0.5 + ROUNDINGS[0]
        )
        return (jnp.abs(points - (low + high) / 2) <= reach * (high - low)).all(axis=1)
    return _on_host(approximation.holds, points)


def _on_host(test: Callable[[np.ndarray], np.ndarray], points: Float[Array, "n d"]) -> Bool[Array, " n"]:
    def on_host(words: np.ndarray) -> np.ndarray:
        table = np.ascontiguousarray(words).view(points.dtype).astype(float)
        return test(table.reshape(-1, table.shape[-1])).reshape(table.shape[:-1])

    # As raw words, since a thread that runs the callback may not know that x64 is on, and would round them.
    words = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(points), np.uint32).reshape(len(points), -1)
    return jax.pure_callback(
        on_host, jax.ShapeDtypeStruct((len(points),), bool), words, vmap_method="expand_dims"
    )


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
