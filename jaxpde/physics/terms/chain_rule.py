"""`at.d` of an expression, expanded by the chain rule into derivatives of the fields.

A first trace treats each such derivative as one more input, and records the expression. Differentiating
that record, and not the user's lambda, also reaches the values that the lambda took from outside.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun
from jaxtyping import Array

from jaxpde.physics.at import Names, Read
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL, Derivative
from jaxpde.physics.recorded.programs import detached, only

Reader = Callable[[Read], Array]
# `body(read, derive, point, normal, *others)`, where `derive(value, directions)` differentiates a scalar.
Body = Callable[..., Array]


class ChainRule:
    """The `body` as a function of the fields alone. Its `inputs` are reads, or (expression, directions)."""

    def __init__(self, body: Body, names: Names, inputs: Sequence[Any], arguments: Sequence[Any]) -> None:
        self.names, self.inputs = names, inputs

        def flat(values: list[Array], *arguments: Array) -> list[Array]:
            expressions: list[Array] = []

            def derive(value: Array, directions: Derivative) -> Array:
                expressions.append(value)
                return values[inputs.index((len(expressions) - 1, directions))]

            result = body(lambda read: values[inputs.index(read)], derive, *arguments)
            return [*expressions, result]

        scalar = jax.ShapeDtypeStruct((), arguments[0].dtype)
        whole = detached(jax.make_jaxpr(flat)([scalar] * len(inputs), *arguments))
        self.programs, self.needs = zip(*(only(whole, n) for n in range(len(whole.out_avals))), strict=True)

    def __call__(self, read: Reader, point: Array, normal: Array, *others: Array) -> Array:
        return self._derivative(-1, (), (normal, *others), read, point)

    def _derivative(
        self, output: int, directions: Derivative, fixed: tuple[Array, ...], read: Reader, point: Array
    ) -> Array:
        zero = jnp.zeros((), point.dtype)
        if not directions:
            values = [
                (
                    read(key)
                    if isinstance(key[0], str)
                    else self._derivative(key[0], key[1], fixed, read, point)
                )
                if needed
                else zero
                for key, needed in zip(self.inputs, self.needs[output], strict=False)
            ]
            return jaxpr_as_fun(self.programs[output])(*values, point, *fixed)[0]
        first, inner = directions[0], partial(self._derivative, output, directions[1:], fixed)
        heading = fixed[0] if first == NORMAL else np.equal(self.names.coordinates, first).astype(point.dtype)

        def moved(step: Array) -> Array:
            return inner(lambda key: read(key) + step * self._slope(read, key, first), point + step * heading)

        return jax.jvp(moved, (zero,), (zero + 1,))[1]

    def _slope(self, read: Reader, key: Read, direction: str) -> Any:
        field, derivative = key
        parts = [(c, c) for c in self.names.space] if derivative == LAPLACIAN else [derivative]
        return sum(read((field, tuple(sorted((*part, direction))))) for part in parts)
