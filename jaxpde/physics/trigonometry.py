"""Sine and cosine as polynomials, which XLA vectorises. On a CPU its own take ten times as long."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxpde.training.machine import on_cpu

# Pi in two parts, the first with so few digits that its multiples are exact.
_PI_HEAD, _PI_TAIL = 3.140625, 9.676535897932384626e-4
# Taylor's series is exact to rounding on [-pi/2, pi/2] at these lengths.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(11)]


@jax.custom_jvp
def sine_and_cosine(x: Array) -> tuple[Array, Array]:
    if not on_cpu():
        return jnp.sin(x), jnp.cos(x)
    turns = jnp.floor(x / math.pi + 0.5)
    rest = (x - turns * _PI_HEAD) - turns * _PI_TAIL
    sign = 1 - 2 * (turns - 2 * jnp.floor(turns / 2))
    square = rest * rest
    # The barrier keeps XLA from computing the series again in each of their many uses.
    return jax.lax.optimization_barrier(
        (sign * rest * _horner(_SINE, square), sign * _horner(_COSINE, square))
    )


@sine_and_cosine.defjvp
def _derivative(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    sine, cosine = sine_and_cosine(*primals)
    return (sine, cosine), (cosine * tangents[0], -sine * tangents[0])


def _horner(coefficients: list[float], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
