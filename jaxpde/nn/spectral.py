"""Spectral convolutions: with one kernel, and with kernels mixed by attention."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn import fourier
from jaxpde.nn.layers import Mixing, uniform
from jaxpde.validation import check_choice

Multiply = Callable[[Array, Array], Array]


class SpectralConv(linen.Module):
    """Multiply the lowest Fourier modes by a learned complex matrix each, and drop the others.

    `modes` has one count m per space axis. The last axis keeps wavenumbers 0 to m - 1 and every other
    -m to m - 1; those that a grid is too small to hold are left out. `method` is "fft", "matmul"
    (matrix products) or "auto", the faster for these modes. `batch_axis=-2` takes and returns
    (*space, batch, channels), which saves two transposes.
    """

    features: int
    modes: tuple[int, ...]
    method: fourier.Method = "auto"
    batch_axis: int = 0

    @linen.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", _kernel_init, _kernel_shape(self.modes, x.shape[-1], self.features))
        return _apply(self, x, kernel, multiply_shared)


class DyConv(Mixing):
    """A `SpectralConv` whose kernel is a mix of several, weighted by attention to an embedding.

    Call it with an `embedding`, or with the `mixed` kernels that `mix` made from it: the result is the
    same, and on a CPU the first is faster. Its input and output both have `features` channels.
    """

    features: int
    modes: tuple[int, ...]
    kernels: int = 4
    temperature: float = 10.0
    method: fourier.Method = "auto"
    batch_axis: int = 0

    def setup(self) -> None:
        *lead, inputs, outputs = _kernel_shape(self.modes, self.features, self.features)
        self.kernel = self.param("kernel", _kernel_init, (*lead, self.kernels, inputs, outputs))
        self.set_up_attention(self.kernels)

    def mix(self, embedding: Float[Array, "batch d"] | None) -> Array:
        """Each sample's own kernel, as (*modes, batch, inputs, 2 * features)."""
        return jnp.einsum("bk,...kio->...bio", self.attention(embedding, self.temperature), self.kernel)

    def __call__(self, x: Array, embedding: Array | None = None, *, mixed: Array | None = None) -> Array:
        if mixed is not None:
            return _apply(self, x, mixed, lambda z, own: jnp.einsum("...pbi,...bio->...pbo", z, own))
        weights = self.attention(embedding, self.temperature)

        # Weighting the input instead of the kernel never builds a kernel per sample, nor its gradient.
        def multiply(z: Array, kernels: Array) -> Array:
            weighted = (z[..., None, :] * weights[:, :, None]).reshape(*z.shape[:-1], -1)
            return multiply_shared(weighted, kernels.reshape(*kernels.shape[:-3], -1, kernels.shape[-1]))

        return _apply(self, x, self.kernel, multiply)


def _kernel_shape(modes: Sequence[int], inputs: int, outputs: int) -> tuple[int, ...]:
    """Real parts, then imaginary parts, along the last axis: optax mishandles complex leaves."""
    return (*(2 * count for count in modes[:-1]), modes[-1], inputs, 2 * outputs)


def _kernel_init(key: Array, shape: tuple[int, ...]) -> Array:
    return uniform(key, shape, 0.0, 2 / (shape[-2] * shape[-1]))


def multiply_shared(z: Array, kernel: Array) -> Array:
    return (z.reshape(*z.shape[:-3], -1, z.shape[-1]) @ kernel).reshape(*z.shape[:-1], -1)


def convolve(
    x: Float[Array, "*space batch channels"],
    kernel: Array,
    multiply: Multiply,
    method: fourier.Method = "auto",
) -> Array:
    """Filter `x` by a kernel whose leading axes are the modes. `multiply` applies it to a spectrum."""
    space = x.shape[:-2]
    modes = (*(count // 2 for count in kernel.shape[: len(space) - 1]), kernel.shape[len(space) - 1])
    kept = fourier.wavenumbers(space, modes)
    for axis, numbers in enumerate(kept):
        if len(numbers) < kernel.shape[axis]:
            kernel = jnp.take(kernel, numbers % kernel.shape[axis], axis)
    method = fourier.faster_method(kept) if method == "auto" else method
    by_real, by_imaginary = jnp.split(multiply(fourier.transform(x, kept, method), kernel), 2, axis=-1)
    return fourier.invert(by_real + fourier.times_i(by_imaginary), kept, space, method)


def _apply(layer: SpectralConv | DyConv, x: Array, kernel: Array, multiply: Multiply) -> Array:
    check_choice("method", layer.method, fourier.METHODS)
    if x.ndim != len(layer.modes) + 2:
        raise ValueError(
            f"modes={layer.modes} needs an input with a batch axis, {len(layer.modes)} space axes and a "
            f"channel axis, but its shape is {x.shape}."
        )
    x = jnp.moveaxis(x, layer.batch_axis, -2).astype(jnp.result_type(x, kernel))
    return jnp.moveaxis(convolve(x, kernel, multiply, layer.method), -2, layer.batch_axis)
