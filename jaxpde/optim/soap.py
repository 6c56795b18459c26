"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

_LARGEST_SIDE = 512


class Rotation(NamedTuple):
    """For the rows and for the columns of a matrix."""

    covariances: tuple[Array, Array]
    bases: tuple[Array, Array]


class SoapState(NamedTuple):
    step: Array
    means: list[Array]
    squares: list[Array]
    rotations: list[Rotation | None]


def scale_by_soap(
    b1: float = 0.95, b2: float = 0.99, eps: float = 1e-12, every: int = 40
) -> optax.GradientTransformation:
    """Leaves that are not matrices of moderate size get plain Adam. The bases follow after `every` steps."""

    def init(params: Any) -> SoapState:
        def rotation(leaf: Array) -> Rotation | None:
            if leaf.ndim != 2 or not 1 < min(leaf.shape) <= max(leaf.shape) <= _LARGEST_SIDE:
                return None
            rows, columns = (jnp.eye(side, dtype=leaf.dtype) for side in leaf.shape)
            return Rotation((0 * rows, 0 * columns), (rows, columns))

        leaves = jax.tree.leaves(params)
        zeros = list(map(jnp.zeros_like, leaves))
        return SoapState(jnp.zeros((), jnp.int32), zeros, zeros, list(map(rotation, leaves)))

    def update(updates: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        gradients, structure = jax.tree.flatten(updates)
        count = state.step + 1
        correction = jnp.sqrt(1 - b2**count) / (1 - b1**count)
        steps, means, squares, rotations = [], [], [], []
        for gradient, mean, square, rotation in zip(gradients, *state[1:], strict=True):
            if rotation:
                (rows, columns), (left, right) = rotation
                rows = b2 * rows + (1 - b2) * gradient @ gradient.T
                columns = b2 * columns + (1 - b2) * gradient.T @ gradient
                rotation, gradient = Rotation((rows, columns), (left, right)), left.T @ gradient @ right
            mean, square = b1 * mean + (1 - b1) * gradient, b2 * square + (1 - b2) * gradient**2
            step = correction.astype(mean.dtype) * mean / (jnp.sqrt(square) + eps)
            steps.append(left @ step @ right.T if rotation else step)
            means.append(mean)
            squares.append(square)
            rotations.append(rotation)
        state = SoapState(count, means, squares, rotations)
        due = (count % every == 0) | (count == 2)
        return jax.tree.unflatten(structure, steps), jax.lax.cond(due, _turned, lambda same: same, state)

    return optax.GradientTransformation(init, update)


def _turned(state: SoapState) -> SoapState:
    """With each basis one power iteration nearer its eigenvectors, and the moments carried into it."""
    means, squares, rotations = list(state.means), list(state.squares), list(state.rotations)
    for number, rotation in enumerate(rotations):
        if rotation:
            left, right = map(_refined, *rotation)
            rows, columns = left.T @ rotation.bases[0], rotation.bases[1].T @ right
            means[number] = rows @ means[number] @ columns
            squares[number] = rows**2 @ squares[number] @ columns**2
            rotations[number] = Rotation(rotation.covariances, (left, right))
    return SoapState(state.step, means, squares, rotations)


def _refined(covariance: Array, basis: Array) -> Array:
    # The shift keeps the basis as it is where there has been no gradient.
    images = covariance @ basis / (jnp.trace(covariance) + 1e-30) + 1e-9 * basis
    return jnp.linalg.qr(images[:, jnp.argsort(-jnp.sum(basis * images, axis=0))])[0]
