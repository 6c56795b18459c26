"""Cox and Matthews' exponential Runge-Kutta scheme of fourth order, for a diagonal linear part."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

# Enough for float64 within the unit circle, and float32 takes half as many.
_SERIES_TERMS = 16
# The most that an explicit term may turn a wave in a step, in radians, for the scheme to be stable.
COURANT = 2.8

# The explicit part's rate of change, at a state and a time.
Rate = Callable[[Array, Any], Array]


def etdrk4(linear: Array, rate: Rate, size: Any) -> Callable[[Array, Any, Any], Array]:
    """`advance(w, time, count)` takes so many steps of w_t = linear * w + rate(w, t).

    A gradient needs `count` as a plain number.
    """
    z = linear * size / 2
    q1, q2, q3 = phi(z)
    half, push = jnp.exp(z), size / 2 * q1
    # The same sums for a whole step, which need no second exponential.
    p1, p2, p3 = (half + 1) * q1 / 2, (q1**2 + 2 * q2) / 4, (q1 * q2 + q2 + 2 * q3) / 8
    shares = [size * own for own in (p1 - 3 * p2 + 4 * p3, 2 * p2 - 4 * p3, 4 * p3 - p2)]

    def step(w: Array, time: Any) -> Array:
        first = rate(w, time)
        halfway = half * w + push * first
        second = rate(halfway, time + size / 2)
        third = rate(half * w + push * second, time + size / 2)
        fourth = rate(half * halfway + push * (2 * third - first), time + size)
        return half**2 * w + shares[0] * first + shares[1] * (second + third) + shares[2] * fourth

    def advance(w: Array, time: Any, count: Any) -> Array:
        first = jnp.zeros_like(count) if isinstance(count, jax.Array) else 0
        return jax.lax.fori_loop(first, count, lambda number, w: step(w, time + number * size), w)

    return advance


def phi(z: Array) -> tuple[Array, Array, Array]:
    """The sums over n of z^n / (n + k)! for k = 1, 2, 3. Near zero their closed forms cancel."""
    near = z.real**2 + z.imag**2 < 1
    inverse, small = 1 / jnp.where(near, -1, z), jnp.where(near, z, 0)
    p1 = (jnp.exp(z) - 1) * inverse
    p2 = (p1 - 1) * inverse
    s3 = jnp.zeros_like(z)
    for n in reversed(range(_SERIES_TERMS * z.real.dtype.itemsize // 8)):
        s3 = s3 * small + 1 / math.factorial(n + 3)
    s2 = 1 / 2 + small * s3
    return (
        jnp.where(near, 1 + small * s2, p1),
        jnp.where(near, s2, p2),
        jnp.where(near, s3, (p2 - 1 / 2) * inverse),
    )
