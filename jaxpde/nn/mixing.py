"""Attention from an embedding to a few kernels, for layers whose weights are a mix of them."""

import jax
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.layers import Linear, gelu


class Mixing(linen.Module):
    """The base of such a layer, whose `setup` must call `set_up_attention`."""

    @linen.nowrap
    def set_up_attention(self, kernels: int) -> None:
        self.hidden = [Linear(128), Linear(128)]
        self.logits = Linear(kernels)

    def attention(
        self, embedding: Float[Array, "batch d"] | None, temperature: float
    ) -> Float[Array, "batch kernels"]:
        if embedding is None:
            raise ValueError("With several kernels, a call needs an embedding, or what `mix` made from one.")
        for layer in self.hidden:
            embedding = gelu(layer(embedding))
        return jax.nn.softmax(self.logits(embedding) / temperature)
