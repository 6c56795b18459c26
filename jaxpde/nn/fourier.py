"""Truncated Fourier transforms, by FFT or by real matrix products.

Fields are (*space, batch, channels): with space first, each step of a spectral layer is a matrix
product on contiguous memory. A spectrum is real, (*kept, 2, batch, channels), with the real and the
imaginary part on the axis of length 2.
"""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

Method = Literal["auto", "fft", "matmul"]
METHODS = ("auto", "fft", "matmul")

# Per grid point, products cost in proportion to the modes kept, and an FFT about the same however
# many. `python -m benchmarks` times both on either side of this crossing.
_MOST_MODES_FOR_PRODUCTS = 128
_EXACT = jax.lax.Precision.HIGHEST  # a GPU would otherwise round the transform to 10 bits


def faster_method(kept: Sequence[np.ndarray]) -> Method:
    """Every axis but the last is transformed in complex numbers, so its modes count twice."""
    modes = 2 * sum(map(len, kept[:-1])) + len(kept[-1])
    return "matmul" if modes <= _MOST_MODES_FOR_PRODUCTS else "fft"


def wavenumbers(space: Sequence[int], modes: Sequence[int]) -> list[np.ndarray]:
    """Per axis, those that the grid holds of 0..m-1 (the last axis) or of 0..m-1, -m..-1 (the others)."""
    signed = [
        np.r_[0 : min(count, (size + 1) // 2), -min(count, size // 2) : 0]
        for size, count in zip(space[:-1], modes[:-1], strict=True)
    ]
    return [*signed, np.arange(min(modes[-1], space[-1] // 2 + 1))]


def transform(x: Array, kept: Sequence[np.ndarray], method: Method) -> Array:
    """The coefficients of `numpy.fft.rfftn` at the `kept` wavenumbers."""
    last = len(kept) - 1
    if method == "fft":
        z = jnp.fft.rfft(x, axis=last)[..., : len(kept[last]), :, :]
        for axis in range(last):
            z = jnp.take(jnp.fft.fft(z, axis=axis), kept[axis] % x.shape[axis], axis)
        return jnp.stack([z.real, z.imag], axis=-3)

    z = _along(_waves(kept[last], x.shape[last]).reshape(-1, x.shape[last]), x, last)
    z = z.reshape(*x.shape[:last], -1, 2, *x.shape[-2:])
    for axis in range(last):
        real, imaginary = _waves(kept[axis], x.shape[axis]).swapaxes(0, 1)
        both = _along(np.concatenate([real, imaginary]), z, axis)
        by_real, by_imaginary = jnp.split(both, 2, axis)
        z = by_real + times_i(by_imaginary)
    return z


def invert(z: Array, kept: Sequence[np.ndarray], space: Sequence[int], method: Method) -> Array:
    """`numpy.fft.irfftn` of a spectrum that is zero outside the `kept` wavenumbers."""
    last = len(kept) - 1
    own_conjugate = (2 * kept[last]) % space[last] == 0
    if method == "fft":
        z = jax.lax.complex(z[..., 0, :, :], z[..., 1, :, :])
        for axis in range(last):
            positive, negative = jnp.split(z, [int(np.sum(kept[axis] >= 0))], axis)
            gap = (*z.shape[:axis], space[axis] - len(kept[axis]), *z.shape[axis + 1 :])
            z = jnp.fft.ifft(jnp.concatenate([positive, jnp.zeros(gap, z.dtype), negative], axis), axis=axis)
        # FFT libraries disagree on what an imaginary part means at the mean and Nyquist modes.
        z = jnp.where(own_conjugate[:, None, None], z.real, z)
        return jnp.fft.irfft(z, space[last], axis=last)

    for axis in range(last):
        real, imaginary = _waves(kept[axis], space[axis]).swapaxes(0, 1) / space[axis]
        z = _along(np.concatenate([real, -imaginary]).T, jnp.concatenate([z, times_i(z)], axis), axis)
    weights = np.where(own_conjugate, 1, 2)[:, None, None] / space[last]
    matrix = (weights * _waves(kept[last], space[last])).reshape(-1, space[last]).T
    return _along(matrix, z.reshape(*z.shape[:last], -1, *z.shape[-2:]), last)


def times_i(z: Array) -> Array:
    return jnp.flip(z, -3) * np.array([-1, 1], z.dtype)[:, None, None]


def _waves(kept: np.ndarray, size: int) -> np.ndarray:
    """exp(-2 pi i k j / size) as (k, 2, j)."""
    angles = 2 * np.pi * (np.outer(kept, np.arange(size)) % size) / size
    return np.stack([np.cos(angles), -np.sin(angles)], axis=1)


def _along(matrix: np.ndarray, x: Array, axis: int) -> Array:
    """Multiply one axis of `x` by a matrix."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    left = jnp.broadcast_to(matrix.astype(x.dtype), (*before, *matrix.shape))
    y = jnp.matmul(left, x.reshape(*before, x.shape[axis], -1), precision=_EXACT)
    return y.reshape(*before, len(matrix), *after)
