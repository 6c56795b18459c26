"""The factorised Fourier neural operator of Tran et al., plain or personalised by an embedding."""

import math
from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.layers import Linear, Mixing
from jaxpde.nn.spectral import convolve, multiply_shared


class FFNO(linen.Module):
    """Map (batch, *space, inputs) to (batch, *space, features), with one Fourier filter per axis.

    `modes` counts the wavenumbers from 0 that each axis keeps. With `kernels` above 1 the first layer's
    filters are mixed. The rest is as in `FNO`.
    """

    features: int
    width: int
    modes: tuple[int, ...]
    depth: int = 6
    head: int = 128
    kernels: int = 1
    temperature: float = 10.0
    start_at_zero: bool = False

    def setup(self) -> None:
        self.lift = Linear(self.width)
        self.filters = [
            _AxisKernels(self.width, self.modes, 1 if layer else self.kernels, self.temperature)
            for layer in range(self.depth)
        ]
        self.expand = [Linear(2 * self.width) for _ in range(self.depth)]
        self.contract = [Linear(self.width) for _ in range(self.depth)]
        self.hidden = Linear(self.head)
        self.output = Linear(self.features, start_at_zero=self.start_at_zero)

    def mix(self, embedding: Float[Array, "batch d"] | None) -> list[Array]:
        """The weights that depend on the embedding, for calls that share it."""
        return self.filters[0](embedding)

    def __call__(
        self, x: Array, embedding: Array | None = None, *, mixed: Sequence[Array] | None = None
    ) -> Array:
        if x.ndim != len(self.modes) + 2:
            raise ValueError(
                f"modes={self.modes} needs {len(self.modes)} space axes, not the shape {x.shape}."
            )
        v = self.lift(jnp.moveaxis(x, 0, -2))
        for layer, filters in enumerate(self.filters):
            kernels = filters(embedding) if layer or mixed is None else mixed
            filtered = reduce(jnp.add, (filter_along(v, axis, kernel) for axis, kernel in enumerate(kernels)))
            change = self.contract[layer](jax.nn.relu(self.expand[layer](filtered)))
            v = v + change
        # As published, the head is linear and reads the last change alone.
        return jnp.moveaxis(self.output(self.hidden(change)), -2, 0)


class _AxisKernels(Mixing):
    """For each axis a kernel (modes, inputs, 2 * outputs), or when mixed (modes, batch, inputs, ...)."""

    width: int
    modes: tuple[int, ...]
    kernels: int
    temperature: float

    def setup(self) -> None:
        fans = self.width * (self.width + self.kernels) if self.kernels > 1 else 2 * self.width
        self.axes = [
            self.param(
                f"kernel_{axis}",
                linen.initializers.normal(1 / math.sqrt(fans * count)),
                (count, self.kernels, self.width, 2 * self.width),
            )
            for axis, count in enumerate(self.modes)
        ]
        if self.kernels > 1:
            self.set_up_attention(self.kernels)

    def __call__(self, embedding: Array | None) -> list[Array]:
        if self.kernels == 1:
            return [kernel[:, 0] for kernel in self.axes]
        weights = self.attention(embedding, self.temperature)
        return [jnp.einsum("bk,mkio->mbio", weights, kernel) for kernel in self.axes]


def filter_along(v: Float[Array, "*space batch channels"], axis: int, kernel: Array) -> Array:
    """Filter one axis, with the others folded into the batch."""

    def multiply_own(z: Array, own: Array) -> Array:
        by_sample = z.reshape(len(z), -1, *v.shape[-2:])
        return jnp.einsum("mrbi,mbio->mrbo", by_sample, own).reshape(*z.shape[:-1], -1)

    lines = jnp.moveaxis(v, axis, 0)
    multiply = multiply_shared if kernel.ndim == 3 else multiply_own
    filtered = convolve(lines.reshape(len(lines), -1, v.shape[-1]), kernel, multiply)
    return jnp.moveaxis(filtered.reshape(lines.shape), 0, axis)
