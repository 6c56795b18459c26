"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

Matrices of one shape are stacked, and the other leaves are joined in one vector. That leaves far fewer
kernels to compile and to launch.
"""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array

Shape = tuple[int, ...]

TURN_EVERY, FIRST_TURN = 40, 2
_LARGEST_SIDE = 512


class Stack(NamedTuple):
    """Adam's moments of some matrices, then the covariances and the bases of their rows and columns."""

    mean: Any
    square: Any
    row_covariance: Any
    column_covariance: Any
    left: Any
    right: Any


@struct.dataclass
class SoapState:
    """`mean` and `square` are of the leaves that are in no stack. `shapes` are those of all leaves."""

    step: Any
    stacks: tuple[Stack, ...]
    mean: Any
    square: Any
    shapes: tuple[Shape, ...] = struct.field(pytree_node=False)

    def turned(self, library: Any = np) -> "SoapState":
        """With each basis one power iteration nearer its eigenvectors, and the moments carried into it."""
        stacks = tuple(_turned(Stack(*map(library.asarray, own)), library) for own in self.stacks)
        return SoapState(self.step, stacks, self.mean, self.square, self.shapes)

    def stored_leaves(self) -> list[np.ndarray]:
        """Checkpoints hold each weight's arrays apart: the means, the squares, and then the rotations."""
        state = jax.device_get(self)
        means, squares = (
            _unpacked(self.shapes, [getattr(own, name) for own in state.stacks], getattr(state, name))
            for name in ("mean", "square")
        )
        places = {
            at: (own, row)
            for own, ats in zip(state.stacks, _stacked(self.shapes), strict=True)
            for row, at in enumerate(ats)
        }
        rotations = [part[row] for _, (own, row) in sorted(places.items()) for part in own[2:]]
        return [state.step, *means, *squares, *rotations]

    def from_stored_leaves(self, leaves: list[np.ndarray]) -> "SoapState":
        count, numbers = len(self.shapes), _stacked(self.shapes)
        (means, mean), (squares, square) = (_packed(leaves[at : at + count], np) for at in (1, 1 + count))
        firsts = {at: 1 + 2 * count + 4 * n for n, at in enumerate(sorted(itertools.chain(*numbers)))}
        stacks = tuple(
            Stack(*moments, *(np.stack([leaves[firsts[at] + part] for at in ats]) for part in range(4)))
            for ats, *moments in zip(numbers, means, squares, strict=True)
        )
        return SoapState(leaves[0], stacks, mean, square, self.shapes)


def scale_by_soap(
    b1: float = 0.95, b2: float = 0.99, eps: float = 1e-12, every: int | None = TURN_EVERY
) -> optax.GradientTransformation:
    """Leaves that are not matrices of moderate size get plain Adam. The bases follow after `every` steps.

    With `every=None` the caller turns them, by the state's `turned`, and a step has no branch.
    """

    def init(params: Any) -> SoapState:
        blanks = [np.zeros(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(params)]
        matrices, rest = _packed(blanks, np)

        def stack(zeros: np.ndarray) -> Stack:
            left, right = (
                np.tile(np.eye(side, dtype=zeros.dtype), (len(zeros), 1, 1)) for side in zeros.shape[1:]
            )
            return Stack(zeros, zeros, 0 * left, 0 * right, left, right)

        shapes = tuple(leaf.shape for leaf in blanks)
        return SoapState(np.zeros((), np.int32), tuple(map(stack, matrices)), rest, rest, shapes)

    def update(updates: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        gradients, structure = jax.tree.flatten(updates)
        count = state.step + 1
        correction = jnp.sqrt(1 - b2**count) / (1 - b1**count)

        def adam(gradient: Array, mean: Array, square: Array) -> tuple[Array, Array, Array]:
            mean, square = b1 * mean + (1 - b1) * gradient, b2 * square + (1 - b2) * gradient**2
            return jnp.asarray(correction, mean.dtype) * mean / (jnp.sqrt(square) + eps), mean, square

        (matrices, rest), steps, stacks = _packed(gradients, jnp), [], []
        for gradient, (mean, square, rows, columns, left, right) in zip(matrices, state.stacks, strict=True):
            rows = b2 * rows + (1 - b2) * _product("gij,gkj->gik", gradient, gradient)
            columns = b2 * columns + (1 - b2) * _product("gji,gjk->gik", gradient, gradient)
            rotated = _product("gij,gjk->gik", _product("gji,gjk->gik", left, gradient), right)
            step, mean, square = adam(rotated, mean, square)
            steps.append(_product("gij,gkj->gik", _product("gij,gjk->gik", left, step), right))
            stacks.append(Stack(mean, square, rows, columns, left, right))
        step, mean, square = adam(rest, state.mean, state.square)
        state = SoapState(count, tuple(stacks), mean, square, state.shapes)
        if every is not None:
            due = (count % every == 0) | (count == FIRST_TURN)
            state = jax.lax.cond(due, lambda own: own.turned(jnp), lambda same: same, state)
        leaves = _unpacked(state.shapes, steps, step)
        typed = [own.astype(like.dtype) for own, like in zip(leaves, gradients, strict=True)]
        return jax.tree.unflatten(structure, typed), state

    return optax.GradientTransformation(init, update)


def _product(pattern: str, left: Array, right: Array) -> Array:
    """In full precision: rounded to a GPU's 10 bits, a rotation would leak large moments into small ones."""
    return jnp.einsum(pattern, left, right, precision="highest")


def _stacked(shapes: tuple[Shape, ...]) -> list[list[int]]:
    """The numbers of the leaves in each stack."""
    found: dict[Shape, list[int]] = {}
    for at, shape in enumerate(shapes):
        if len(shape) == 2 and 1 < min(shape) <= max(shape) <= _LARGEST_SIDE:
            found.setdefault(shape, []).append(at)
    return list(found.values())


def _packed(leaves: list[Any], library: Any) -> tuple[list[Any], Any]:
    numbers = _stacked(tuple(leaf.shape for leaf in leaves))
    rest = [leaf.ravel() for at, leaf in enumerate(leaves) if not any(at in ats for ats in numbers)]
    stacks = [library.stack([leaves[at] for at in ats]) for ats in numbers]
    return stacks, library.concatenate(rest or [np.zeros(0, np.float32)])


def _unpacked(shapes: tuple[Shape, ...], stacks: list[Any], rest: Any) -> list[Any]:
    leaves = {
        at: own[row] for own, ats in zip(stacks, _stacked(shapes), strict=True) for row, at in enumerate(ats)
    }
    end = 0
    for at, shape in enumerate(shapes):
        if at not in leaves:
            leaves[at], end = rest[end : end + math.prod(shape)].reshape(shape), end + math.prod(shape)
    return [leaves[at] for at in range(len(shapes))]


def _turned(stack: Stack, library: Any) -> Stack:
    def refined(covariance: Any, basis: Any) -> Any:
        # The shift keeps the basis as it is where there has been no gradient.
        images = covariance @ basis / (covariance.trace(0, 1, 2)[:, None, None] + 1e-30) + 1e-9 * basis
        order = library.argsort(-(basis * images).sum(axis=1, keepdims=True), stable=True)
        return library.linalg.qr(library.take_along_axis(images, order, axis=2))[0]

    with jax.default_matmul_precision("highest"):
        left, right = refined(stack.row_covariance, stack.left), refined(stack.column_covariance, stack.right)
        rows, columns = left.mT @ stack.left, stack.right.mT @ right
        mean, square = rows @ stack.mean @ columns, rows**2 @ stack.square @ columns**2
    return stack._replace(mean=mean, square=square, left=left, right=right)
