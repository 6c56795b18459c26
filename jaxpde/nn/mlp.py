"""The multilayer perceptron behind every built-in PINN."""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn


class MLP(nn.Module):
    """Tanh layers of the `hidden` widths and a linear output, with Xavier weights.

    With `waves`, the first layer is sines and also feeds the output directly. Its frequencies along
    the `periodic` inputs are rounded to multiples of pi, so the output has period 2 in those exactly.

    The input is an array, or any object with `@`, `+`, `sin()` and `tanh()`: that is how derivatives
    travel through in one pass.
    """

    hidden: tuple[int, ...]
    outputs: int
    waves: bool = False
    periodic: tuple[int, ...] = ()

    @property
    def layer_names(self) -> tuple[str, ...]:
        """The keys of the parameters, from the input to the output."""
        return tuple(f"layer_{index}" for index in range(len(self.hidden) + 1))

    @nn.compact
    def __call__(self, x: Any) -> Any:
        first, *middle, last = self.layer_names
        x = _Affine(self.hidden[0], periodic=self.periodic if self.waves else (), name=first)(x)
        x = features = _apply("sin" if self.waves else "tanh", x)
        for name, width in zip(middle, self.hidden[1:], strict=True):
            x = _apply("tanh", _Affine(width, name=name)(x))
        return _Affine(self.outputs, name=last)(x, features if self.waves and middle else None)


class _Affine(nn.Module):
    width: int
    periodic: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, x: Any, shortcut: Any = None) -> Any:
        kernel = self.param("kernel", nn.initializers.xavier_normal(), (x.shape[-1], self.width), x.dtype)
        if self.periodic:
            rounded = jnp.array([[row in self.periodic] for row in range(len(kernel))])
            kernel = jnp.where(rounded, jnp.pi * jnp.round(kernel / jnp.pi), kernel)
        y = x @ kernel + self.param("bias", nn.initializers.zeros, (self.width,), x.dtype)
        if shortcut is None:
            return y
        return y + shortcut @ self.param(
            "shortcut", nn.initializers.zeros, (shortcut.shape[-1], self.width), x.dtype
        )


def _apply(function: str, x: Any) -> Any:
    return getattr(x, function)() if hasattr(x, function) else getattr(jnp, function)(x)
