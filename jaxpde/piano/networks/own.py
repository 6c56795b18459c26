"""A user's Flax module as the backbone: its checks before training, and when a save is opened.

A save holds its weights and no code. So it also keeps some of the module's outputs, by which a module that
is passed to `jp.load` is known to be the same.
"""

import inspect
import re
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, traverse_util
from jaxtyping import Array

Shapes = tuple[tuple[int, ...], tuple[int, ...]]

_PROBED_VALUES, _PROBE_TOLERANCE = 256, 1e-3


class OwnModule:
    """Equal only for the very same module, since one with a list or an array among its fields has no hash."""

    def __init__(self, module: linen.Module) -> None:
        self.module = module

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnModule) and other.module is self.module

    def __hash__(self) -> int:
        return id(self.module)

    def __str__(self) -> str:
        """Its class and fields on one line, alike in every process."""
        text = re.sub(r"# attributes| at 0x\w+", "", repr(self.module))
        return re.sub(r"\s*\n\s*", ", ", re.sub(r"(?<=\()\s+|\s+(?=\))", "", text)).replace(" = ", "=")

    def network(self) -> linen.Module:
        return _Called(self.module)

    def check(self, shapes: Shapes, features: int) -> Any:
        """The shapes of its weights, if it maps inputs and embeddings of these `shapes` to `features`."""
        x, embedding = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)
        wanted, name = (*x.shape[:-1], features), type(self.module).__name__
        contract = (
            f"It is called with inputs (batch, *space, inputs) = {x.shape} and an embedding "
            f"{(len(x), embedding.shape[1] or 1)}, and must return (batch, *space, features) = {wanted}."
        )
        if embedding.size and not _takes_embedding(self.module):
            raise ValueError(f"The backbone {name} takes no embedding. {contract} Or set invariant=None.")
        try:
            output, weights = jax.eval_shape(self.network().init_with_output, jax.random.key(0), x, embedding)
            program = jax.make_jaxpr(self.network().apply)(weights, x, embedding).jaxpr
        except Exception as error:  # it is the user's code
            raise ValueError(
                f"The backbone {name} fails with {type(error).__name__}: {error}. {contract}"
            ) from error
        if getattr(output, "shape", None) != wanted or output.dtype != jnp.float32:
            found = (
                f"{output.dtype} {output.shape}" if hasattr(output, "shape") else f"a {type(output).__name__}"
            )
            raise ValueError(f"The backbone {name} returns {found}, and not the float32 {wanted}. {contract}")
        if set(weights) != {"params"}:
            raise ValueError(
                f"The backbone {name} has the collections {sorted(weights)}, and must have only params. "
                "In place of BatchNorm, use LayerNorm or GroupNorm."
            )
        for path, leaf in traverse_util.flatten_dict(weights["params"]["module"], sep="/").items():
            if getattr(leaf, "dtype", None) != jnp.float32:
                raise ValueError(
                    f"The parameter {path} of {name} is no array of float32. "
                    "Keep a complex one as its real and imaginary parts."
                )
        if embedding.size and not any(
            program.invars[-1] is read for step in program.eqns for read in step.invars
        ):
            warnings.warn(
                f"The backbone {name} never reads its embedding, so no forecast gains from that. "
                "Use it in the module, or set invariant=None.",
                stacklevel=4,
            )
        return weights

    def probe(self, weights: Any, shapes: Shapes) -> np.ndarray:
        """Some outputs for a fixed input."""
        inputs = [np.float32(np.sin(np.arange(np.prod(shape)) ** 1.5)).reshape(shape) for shape in shapes]
        with jax.default_matmul_precision("highest"):
            output = np.ravel(jax.jit(self.network().apply)(weights, *inputs))
        return output[np.linspace(0, output.size - 1, _PROBED_VALUES).astype(int)]

    def check_is(self, saved: str, weights: Any, probe: np.ndarray, shapes: Shapes, features: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            fits = jax.tree.map(np.shape, self.check(shapes, features)) == jax.tree.map(np.shape, weights)
        margin = _PROBE_TOLERANCE * np.nanmax(np.abs(probe))
        if not (fits and np.allclose(self.probe(weights, shapes), probe, 0, margin, equal_nan=True)):
            fault = "computes something else with the saved weights" if fits else "has other weights"
            raise ValueError(f"{self} {fault}. Pass the module as it was in training: {saved}.")


def check_is_module(what: str, module: Any) -> None:
    if isinstance(module, type) and issubclass(module, linen.Module):
        raise ValueError(f"{what} is the class {module.__name__}. Give an instance: {module.__name__}(...).")
    if not isinstance(module, linen.Module):
        raise ValueError(
            f"{what} must be a flax.linen.Module, not a {type(module).__name__}. "
            "flax.nnx.bridge.to_linen makes one of an NNX module's class."
        )


class _Called(linen.Module):
    """Where there is no embedding, a module gets one zero in its place: Flax's layers need an input."""

    module: linen.Module

    def __call__(self, x: Array, embedding: Array) -> Array:
        if not _takes_embedding(self.module):
            return self.module(x)
        return self.module(x, embedding if embedding.size else jnp.zeros((len(x), 1), x.dtype))


def _takes_embedding(module: linen.Module) -> bool:
    try:
        inspect.signature(module.__call__).bind("inputs", "embedding")  # type: ignore[operator]
    except TypeError:
        return False
    return True
