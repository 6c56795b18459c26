"""Cox and Matthews' exponential Runge-Kutta scheme of fourth order, for a diagonal linear part."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

# Enough for float64 within the unit circle, and float32 takes half as many.
_SERIES_TERMS = 16

# The explicit part's rate of change, at a state and at a share of the step.
Rate = Callable[[Array, float], Array]


def etdrk4(linear: Array, size: Any) -> Callable[[Array, Array, Rate], Array]:
    """`step(w, first, rate)` for w_t = linear * w + rate(w), where `first` is the rate at the start."""
    z = linear * size
    p1, p2, p3 = phi(z)
    half, push = jnp.exp(z / 2), size / 2 * phi(z / 2)[0]
    shares = size * jnp.stack([p1 - 3 * p2 + 4 * p3, 2 * p2 - 4 * p3, 4 * p3 - p2])

    def step(w: Array, first: Array, rate: Rate) -> Array:
        halfway = half * w + push * first
        second = rate(halfway, 0.5)
        third = rate(half * w + push * second, 0.5)
        fourth = rate(half * halfway + push * (2 * third - first), 1.0)
        return half**2 * w + shares[0] * first + shares[1] * (second + third) + shares[2] * fourth

    return step


def phi(z: Array) -> tuple[Array, Array, Array]:
    """The sums over n of z^n / (n + k)! for k = 1, 2, 3. Near zero their closed forms cancel."""
    near = z.real**2 + z.imag**2 < 1
    far, small = jnp.where(near, -1, z), jnp.where(near, z, 0)
    p1 = (jnp.exp(far) - 1) / far
    p2 = (p1 - 1) / far
    s3 = jnp.zeros_like(z)
    for n in reversed(range(_SERIES_TERMS * z.real.dtype.itemsize // 8)):
        s3 = s3 * small + 1 / math.factorial(n + 3)
    s2 = 1 / 2 + small * s3
    return (
        jnp.where(near, 1 + small * s2, p1),
        jnp.where(near, s2, p2),
        jnp.where(near, s3, (p2 - 1 / 2) / far),
    )
