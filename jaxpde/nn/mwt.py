"""The multiwavelet operator of Gupta et al., on Legendre polynomials."""

import itertools
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float
from numpy.polynomial import legendre

from jaxpde.nn.layers import Linear, adjacent, crop_to, from_blocks, pad_to, to_blocks
from jaxpde.nn.spectral import SpectralConv


class MWT(linen.Module):
    """Map (batch, *space, inputs) to (batch, *space, features) through `depth` multiwavelet blocks.

    Each point carries `width` polynomials of `order` coefficients per axis. `modes` is as in
    `SpectralConv`. Each axis is padded to a power of two.
    """

    features: int
    width: int
    modes: tuple[int, ...]
    order: int = 3
    depth: int = 3
    head: int = 128
    start_at_zero: bool = False

    @linen.compact
    def __call__(self, x: Array, embedding: Array | None = None) -> Array:
        """`embedding` is ignored: it is there so that every operator is called alike."""
        space = x.shape[1:-1]
        v = Linear(self.width * self.order ** len(space), name="lift")(jnp.moveaxis(x, 0, -2))
        v = pad_to(v, [max(1 << (size - 1).bit_length(), 2) for size in space])
        for block in range(self.depth):
            v = _Block(self.modes, self.order)(jax.nn.relu(v) if block else v)
        v = jax.nn.relu(Linear(self.head, name="hidden")(crop_to(v, space)))
        return jnp.moveaxis(Linear(self.features, start_at_zero=self.start_at_zero, name="output")(v), -2, 0)


def two_scale_matrix(order: int) -> Float[np.ndarray, "2*order 2*order"]:
    """From the coefficients on two half intervals to those on the whole, and then its details. Orthogonal."""

    def basis(x: np.ndarray) -> np.ndarray:
        return legendre.legvander(2 * x - 1, order - 1) * np.sqrt(2 * np.arange(order) + 1)

    nodes, weights = legendre.leggauss(order)
    x = (nodes + 1) / 2
    smooth = np.hstack([(basis((x + half) / 2).T * weights / 2) @ basis(x) for half in (0, 1)]) / np.sqrt(2)
    # Gram-Schmidt completes them with the first unit vectors.
    q, r = np.linalg.qr(np.vstack([smooth, np.eye(order, 2 * order)]).T)
    return (q * np.sign(np.diag(r))).T


class _Block(linen.Module):
    """Down to the coarsest level and up again, with the same three kernels at every level."""

    modes: tuple[int, ...]
    order: int

    @linen.compact
    def __call__(self, smooth: Float[Array, "*space batch channels"]) -> Array:
        dimensions, channels = smooth.ndim - 2, smooth.shape[-1]
        filters = _filters(self.order, dimensions).astype(smooth.dtype)
        size = filters.shape[-1]
        a, b, c = (_Kernel(self.modes, spectral=name == "a" or dimensions == 1, name=name) for name in "abc")
        levels = []
        while min(smooth.shape[:-2]) > 1:
            blocks = to_blocks(smooth)
            parts = jnp.einsum("...aci,paoi->p...co", blocks.reshape(*blocks.shape[:-1], -1, size), filters)
            smooth, detail = parts.reshape(2, *blocks.shape[:-2], channels)
            levels.append((c(detail), a(detail) + b(smooth)))

        mixed = size if dimensions == 1 else channels
        smooth = Linear(mixed, name="coarsest")(smooth.reshape(-1, mixed)).reshape(smooth.shape)
        for added, detail in reversed(levels):
            parts = jnp.stack([smooth + added, detail]).reshape(2, *detail.shape[:-1], -1, size)
            blocks = jnp.einsum("p...co,paoi->...aci", parts, filters)
            smooth = from_blocks(blocks.reshape(*blocks.shape[:-2], channels))
        return smooth


class _Kernel(linen.Module):
    modes: tuple[int, ...]
    spectral: bool

    @linen.compact
    def __call__(self, v: Array) -> Array:
        channels = v.shape[-1]
        if self.spectral:
            v = SpectralConv(channels, self.modes, batch_axis=-2)(v)
        else:
            v = Linear(channels)(adjacent(v))
        return v if len(self.modes) == 1 else Linear(channels)(jax.nn.relu(v))


def _filters(order: int, dimensions: int) -> Float[np.ndarray, "2 corners size size"]:
    """Smooth and detail filters for each corner of a block. As published, mixed details are dropped."""
    halves = two_scale_matrix(order).reshape(2, order, 2, order).swapaxes(1, 2)
    corners = list(itertools.product((0, 1), repeat=dimensions))
    return np.array([[reduce(np.kron, part[list(corner)]) for corner in corners] for part in halves])
