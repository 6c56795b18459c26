"""A user's function as it was when its problem was made, with each `at.d(expression, axis)` kept whole."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array

from jaxpde.physics.at import At, Coefficients, Names, Read
from jaxpde.physics.derivatives import LAPLACIAN, Derivative
from jaxpde.physics.terms.programs import PRECISIONS, detached, only
from jaxpde.physics.terms.switches import Sources, Switch, find_switches


class Derived(NamedTuple):
    """The derivative of the function's expression `number`, counted in the order of its calls of `at.d`."""

    number: int
    directions: Derivative


class Axis(NamedTuple):
    """A coordinate of the point or, with `of_normal`, a component of the outward normal."""

    name: str
    of_normal: bool


# A plain name is a coefficient's.
Input = Axis | Read | Derived | str


@dataclass(frozen=True, eq=False)
class Recording:
    """Called as the function is. Coefficients are inputs, so it serves whatever they become.

    In each precision, the program takes the `inputs`, and gives the expressions and then the result.
    """

    inputs: tuple[Input, ...]
    programs: Mapping[str, ClosedJaxpr]
    _walks: dict[tuple[str, str], Any] = field(default_factory=dict)

    def __call__(self, at: At, c: Mapping[str, Array]) -> Array:
        return self._replay(self._outputs[jnp.result_type(float).name][-1], at, c)

    @property
    def switches(self) -> tuple[Switch, ...]:
        return self.watched("switches")

    def watched(self, kind: str) -> tuple[Switch, ...]:
        """Its "switches", "poles" or "ramps"."""
        with jax.enable_x64():
            return self._walked(kind)[0]

    def levels(self, at: At, c: Mapping[str, Array], kind: str = "switches") -> Array:
        """A function like the recorded one, which gives the level of each that is `watched`."""
        return self._replay(only(self._walked(kind)[1], 0), at, c)

    def expression(self, number: int, fetch: Callable[[Input], Array]) -> Array:
        """What stands in a call of `at.d`, or with -1 the result. Only the inputs that it needs are fetched."""
        return self._run(self._outputs[jnp.result_type(float).name][number], fetch)

    def needs(self, number: int) -> list[Input]:
        """The inputs of an `expression`."""
        return list(compress(self.inputs, self._outputs["float64"][number][1]))

    def _run(self, part: tuple[ClosedJaxpr, list[bool]], fetch: Callable[[Input], Array]) -> Array:
        program, needs = part
        triples = zip(self.inputs, needs, program.in_avals, strict=True)
        given = [
            jnp.asarray(fetch(key), own.dtype) if need else np.zeros(own.shape, own.dtype)
            for key, need, own in triples
        ]
        return jaxpr_as_fun(program)(*given)[0]

    def _replay(self, part: tuple[ClosedJaxpr, list[bool]], at: At, c: Mapping[str, Array]) -> Array:
        @cache
        def fetch(key: Input) -> Array:
            if isinstance(key, str):
                return c[key]
            if isinstance(key, Axis):
                return at.normal(key.name) if key.of_normal else getattr(at, key.name)
            if isinstance(key, Derived):
                return at.d(self.expression(key.number, fetch), *key.directions)
            return at.laplacian(key[0]) if key[1] == LAPLACIAN else at.d(key[0], *key[1])

        return self._run(part, fetch)

    @cached_property
    def _outputs(self) -> dict[str, list[tuple[ClosedJaxpr, list[bool]]]]:
        return {
            dtype: [only(program, number) for number in range(len(program.out_avals))]
            for dtype, program in self.programs.items()
        }

    def _walked(self, kind: str) -> tuple[tuple[Switch, ...], ClosedJaxpr]:
        if (key := (kind, jnp.result_type(float).name)) not in self._walks:
            self._walks[key] = find_switches(self.programs[key[1]], self._sources(), kind)
        return self._walks[key]

    def _sources(self) -> list[Sources]:
        sources: list[Sources] = []
        for key in self.inputs:
            if isinstance(key, Derived):  # which comes after all that its expression reads
                needs = self._outputs["float64"][key.number][1]
                sources.append(
                    Sources.of_all([own for own, need in zip(sources, needs, strict=False) if need])
                )
            elif isinstance(key, str):
                sources.append(Sources(coefficients=frozenset([key])))
            else:
                kind = "coordinates" if isinstance(key, Axis) else "fields"
                sources.append(Sources(**{kind: frozenset([key[0]])}))
        return sources


def record(
    function: Callable[[At, Coefficients], Array], names: Names, shapes: Mapping[str, Any], on_edge: bool
) -> Recording:
    """`shapes` has that of each coefficient. A first run finds the inputs, in the order of their use."""
    axes = [Axis(name, of_normal) for of_normal in (False, True) for name in names.coordinates]
    inputs: dict[Input, None] = dict.fromkeys(axes)

    def run(fetch: Callable[[Any], Array]) -> list[Array]:
        expressions: list[Array] = []

        def derive(value: Array, directions: Derivative) -> Array:
            expressions.append(value)
            return fetch(Derived(len(expressions) - 1, directions))

        point, normal = ([fetch(axis) for axis in axes if axis.of_normal == own] for own in (False, True))
        result = function(
            At(names, point, normal if on_edge else None, fetch, derive), Coefficients(shapes, fetch)
        )
        return [*expressions, result]

    def shape(key: Input) -> tuple[int, ...]:
        return shapes[key] if isinstance(key, str) else ()

    def noted(value: Array, key: Input) -> Array:
        inputs[key] = None
        return jnp.broadcast_to(value, shape(key))

    with jax.enable_x64():
        jax.eval_shape(lambda value: run(lambda key: noted(value, key)), jax.ShapeDtypeStruct((), "float64"))
    programs = {}
    for dtype in PRECISIONS:
        with jax.enable_x64(dtype == "float64"):
            arguments = [jax.ShapeDtypeStruct(shape(key), dtype) for key in inputs]
            flat = jax.make_jaxpr(lambda *values: run(dict(zip(inputs, values, strict=True)).__getitem__))
            programs[dtype] = detached(flat(*arguments))
    return Recording(tuple(inputs), programs)
