"""Gated layer-wise optimisation (GLO): layers join the training one after another."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxpde.validation import check_count

Gate = Callable[[Int[Array, ""]], Float[Array, " layers"]]


class GLOState(NamedTuple):
    step: Int[Array, ""]
    inner: optax.OptState


def linear_gate(layers: int, steps: int) -> Gate:
    """LeIn-PINN's Eq. 4: at step r, counted from 0, layer l is open if l <= floor(r * layers / steps)."""
    check_count("layers", layers)
    check_count("steps", steps)
    opens_at = [-(-layer * steps // layers) for layer in range(layers)]
    return lambda step: step >= jnp.array(opens_at)


def glo(
    optimizer: optax.GradientTransformation, layers: Sequence[str], gate: Gate
) -> optax.GradientTransformationExtraArgs:
    """Run `optimizer` on each layer only while its gate is open.

    `layers` are keys of the parameter tree, at any depth, from input to output; a leaf under none of
    them is always open. `gate(step)` gives a factor per layer on its update. At zero, the layer and its
    optimiser state stand still, so a late layer's Adam, and any schedule in it, starts afresh.
    """
    layers = list(layers)
    always_open = len(layers)
    shape = jax.eval_shape(lambda: jnp.asarray(gate(jnp.zeros((), int)))).shape
    if shape != (len(layers),):
        raise ValueError(
            f"The gate must give one value for each of the {len(layers)} layers, not shape {shape}."
        )

    def layer_of(path: tuple[Any, ...]) -> int:
        keys = [jax.tree_util.keystr((entry,), simple=True) for entry in path]
        return next((layers.index(key) for key in keys if key in layers), always_open)

    def labels(tree: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: layer_of(path), tree)

    def gated(layer: int) -> optax.GradientTransformationExtraArgs:
        """Both outcomes are computed, since a GPU would wait for the host at a branch."""
        inner = optax.with_extra_args_support(optimizer)

        def init(params: Any) -> optax.ConditionallyMaskState:
            return optax.ConditionallyMaskState(jnp.zeros((), jnp.int32), inner.init(params))

        def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
            opened = inner.update(updates, state.inner_state, params, **extra)
            closed = optax.tree.zeros_like(updates), state.inner_state
            updates, moments = optax.tree.where(extra["gates"][layer] != 0, opened, closed)
            return updates, optax.ConditionallyMaskState(state.step + 1, moments)

        return optax.GradientTransformationExtraArgs(init, update)

    by_layer = optax.partition({layer: gated(layer) for layer in range(always_open + 1)}, labels)

    def init(params: Any) -> GLOState:
        found = set(jax.tree.leaves(labels(params)))
        if absent := [name for index, name in enumerate(layers) if index not in found]:
            raise ValueError(f"The parameters have no layer {absent[0]!r}.")
        return GLOState(jnp.zeros((), jnp.int32), by_layer.init(params))

    def update(updates: Any, state: GLOState, params: Any = None, **extra: Any) -> tuple[Any, GLOState]:
        gates = jnp.append(jnp.asarray(gate(state.step), float), 1.0)
        updates, inner = by_layer.update(updates, state.inner, params, gates=gates, **extra)
        updates = jax.tree.map(lambda u, layer: u * gates[layer].astype(u.dtype), updates, labels(updates))
        return updates, GLOState(state.step + 1, inner)

    return optax.GradientTransformationExtraArgs(init, update)
