"""Derivatives of a function at one point, by a fused forward pass or by nested forward mode.

A derivative is a sorted tuple of directions, such as `("t", "x", "x")`; `()` is the value itself.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations, compress, product
from math import comb
from operator import add, mul, not_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.trigonometry import sine_and_cosine

Derivative = tuple[str, ...]
Directions = Mapping[str, Float[Array, " d"]]

NORMAL = "n"
LAPLACIAN: Derivative = ("∇²",)


def nested(
    function: Callable[[Array], Array],
    point: Float[Array, " d"],
    wanted: Iterable[Derivative],
    directions: Directions,
    space: Sequence[str],
) -> dict[Derivative, Array]:
    """The general path: any function and order. The Laplacian sums over the directions in `space`.

    This is nested `jacfwd` restricted to the columns that are wanted, each of which is one `jvp`.
    """

    def along(inner: Callable[[Array], Array], name: str) -> Callable[[Array], Array]:
        return lambda p: jax.jvp(inner, (p,), (jnp.asarray(directions[name]),))[1]

    def evaluate(derivative: Derivative) -> Array:
        if derivative == LAPLACIAN:
            return reduce(add, (evaluate((name, name)) for name in space))
        return reduce(along, derivative, function)(point)

    # GPUs otherwise multiply float32 with 10 bits, which leaves little of a second derivative.
    with jax.default_matmul_precision("highest"):
        return {derivative: evaluate(derivative) for derivative in wanted}


def fused(
    function: Callable[["Jet"], "Jet"],
    point: Float[Array, "d *batch"],
    wanted: Iterable[Derivative],
    directions: Directions,
    space: Sequence[str],
) -> dict[Derivative, Array]:
    """The same as `nested`, in one pass, for a function built from the operations of `Jet`.

    Points may come as columns, and the directions then do too.
    """
    wanted = list(wanted)
    result = function(Jet.at(point, wanted, directions, space))
    value = result.parts[()]
    return {d: jnp.broadcast_to(result.parts.get(d, 0.0), value.shape) for d in wanted}


def adjoint(
    function: Callable[["Jet"], "Jet"],
    point: Float[Array, "d *batch"],
    wanted: Iterable[Derivative],
    directions: Directions,
    space: Sequence[str],
) -> dict[Derivative, Array]:
    """The same as `fused` for the slopes of one output, which a single backward pass gives together."""
    value, pull_back = jax.vjp(lambda p: function(Jet({(): p}, (), tuple(space))).parts[()], point)
    (gradient,) = pull_back(jnp.ones_like(value))
    return {d: (gradient * directions[d[0]]).sum(0, keepdims=True) if d else value for d in wanted}


def are_several_slopes(wanted: Iterable[Derivative]) -> bool:
    """Whether `adjoint` gives these, and sooner than `fused`."""
    derivatives = [d for d in wanted if d]
    return len(derivatives) > 1 and all(len(d) == 1 and d != LAPLACIAN for d in derivatives)


@dataclass(frozen=True)
class Jet:
    """A vector with the `carried` derivatives. One that is absent from `parts` is zero.

    The Laplacian travels as one vector, however many coordinates it sums over. A batch lies along a
    second axis: a CPU multiplies long rows much faster than rows as short as a layer.
    `library` is `jax.numpy`, or NumPy for a batch that is not worth compiling for.
    """

    parts: dict[Derivative, Any]
    carried: tuple[Derivative, ...]
    space: tuple[str, ...]
    library: Any = jnp

    @classmethod
    def at(
        cls,
        point: Any,
        wanted: Iterable[Derivative],
        directions: Mapping[str, Any],
        space: Sequence[str],
        library: Any = jnp,
    ) -> "Jet":
        """The point itself, carrying the `wanted` derivatives and those that they need."""
        carried = {part for d in wanted for size in range(1, len(d) + 1) for part in combinations(d, size)}
        if LAPLACIAN in carried:
            carried |= {(name,) for name in space}
        parts: dict[Derivative, Any] = {(): point}
        parts |= {d: directions[d[0]] for d in sorted(carried) if len(d) == 1 and d != LAPLACIAN}
        return cls(parts, tuple(sorted(carried)), tuple(space), library)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[()].shape[:1]

    @property
    def dtype(self) -> jnp.dtype:
        return self.parts[()].dtype

    def __matmul__(self, matrix: Array) -> "Jet":
        def times(part: Array) -> Any:
            factors = (part, matrix) if part.ndim == 1 else (matrix.T, part)
            return np.matmul(*factors) if self.library is np else jnp.matmul(*factors, precision="highest")

        return self._with({d: times(part) for d, part in self.parts.items()})

    def __mul__(self, factor: Array) -> "Jet":
        return self._with({d: part * self._aligned(factor) for d, part in self.parts.items()})

    def __add__(self, other: "Jet | Array") -> "Jet":
        added = other.parts if isinstance(other, Jet) else {(): self._aligned(other)}
        return self._with(
            self.parts | {d: self.parts[d] + p if d in self.parts else p for d, p in added.items()}
        )

    def tanh(self, differentiated: int = 0) -> "Jet":
        value = self.library.tanh(self.parts[()])

        @cache
        def derivative(order: int) -> Array:
            if order < 2:
                return 1 - value * value if order else value
            # Leibniz's rule on tanh' = 1 - tanh^2.
            lower = list(map(derivative, range(order)))
            n = order - 1
            counts = {k: comb(n, k) * (1 if 2 * k == n else 2) for k in range(n // 2 + 1)}
            return reduce(add, (-count * lower[k] * lower[n - k] for k, count in counts.items()))

        result = self._chain(lambda order: derivative(order + differentiated))
        derivative.cache_clear()  # it refers to itself, and would hold its arrays until a collection
        return result

    def sin(self, differentiated: int = 0) -> "Jet":
        x = self.parts[()]
        both: Any = (np.sin(x), np.cos(x)) if self.library is np else sine_and_cosine(x)

        def derivative(order: int) -> Array:
            turns, which = divmod(order + differentiated, 2)
            return -both[which] if turns % 2 else both[which]

        return self._chain(derivative)

    def exp(self) -> "Jet":
        value = self.library.exp(self.parts[()])
        return self._chain(lambda order: value)

    def pull_back(self, cotangents: Mapping[Derivative, Any]) -> dict[Derivative, Any]:
        """The transpose of the product with this jet, by Leibniz's rule.

        A change in f(z) is f'(z) times the change in z, so this is also the backward pass through f.
        """
        terms: dict[Derivative, list[Any]] = {}
        for target, cotangent in cotangents.items():
            for (own, other), count in _splits(target, self.space).items():
                if own in self.parts:
                    factor = self.parts[own] if count == 1 else count * self.parts[own]
                    terms.setdefault(other, []).append(factor * cotangent)
        return {d: reduce(add, parts) for d, parts in terms.items()}

    def _chain(self, derivative: Callable[[int], Array]) -> "Jet":
        """Faa di Bruno's formula, given the outer function's derivative of each order from zero."""
        derivative = cache(derivative)
        parts: dict[Derivative, Array] = {(): derivative(0)}
        for target in self.carried:
            groupings = _groupings(target)
            if target == LAPLACIAN:
                groupings = groupings + Counter(((name,), (name,)) for name in self.space)
            by_order: dict[int, list[Array]] = {}
            for groups, count in groupings.items():
                if all(group in self.parts for group in groups):
                    term = reduce(mul, (self.parts[group] for group in groups))
                    by_order.setdefault(len(groups), []).append(term if count == 1 else count * term)
            if by_order:
                parts[target] = reduce(
                    add, (derivative(k) * reduce(add, terms) for k, terms in by_order.items())
                )
        return self._with(parts)

    def _aligned(self, vector: Array) -> Array:
        return vector if self.parts[()].ndim == 1 else self.library.reshape(vector, (-1, 1))

    def _with(self, parts: dict[Derivative, Array]) -> "Jet":
        return Jet(parts, self.carried, self.space, self.library)


@cache
def _splits(derivative: Derivative, space: tuple[str, ...]) -> Counter[tuple[Derivative, Derivative]]:
    """How often each pair of derivatives of the two factors occurs in that of a product."""
    if derivative == LAPLACIAN:
        return Counter([((), LAPLACIAN), (LAPLACIAN, ()), *(((c,), (c,)) for c in 2 * space)])
    sides = product((False, True), repeat=len(derivative))
    return Counter(
        (tuple(compress(derivative, own)), tuple(compress(derivative, map(not_, own)))) for own in sides
    )


@cache
def _groupings(derivative: Derivative) -> Counter[tuple[Derivative, ...]]:
    """How often each product of lower derivatives occurs among the partitions of `derivative`."""
    return Counter(tuple(sorted(partition)) for partition in _partitions(derivative))


def _partitions(items: Derivative) -> Iterator[list[Derivative]]:
    if not items:
        yield []
        return
    for rest in _partitions(items[1:]):
        yield [items[:1], *rest]
        for i, group in enumerate(rest):
            yield [*rest[:i], items[:1] + group, *rest[i + 1 :]]
