"""A user's function as it was when its problem was made, with each `at.d(expression, axis)` kept whole."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr
from jaxtyping import Array

from jaxpde.physics.at import At, Coefficients, Names, Read
from jaxpde.physics.derivatives import LAPLACIAN, Derivative
from jaxpde.physics.recorded.programs import PRECISIONS, detached, only
from jaxpde.physics.recorded.softening import softened
from jaxpde.physics.recorded.switches import Sources, Switch, find_switches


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
Fetch = Callable[[Input], Any]


@dataclass(frozen=True, eq=False)
class Recording:
    """Called as the function is. Coefficients are inputs, so it serves whatever they become.

    In each precision, the program takes the `inputs`, and gives the expressions and then the result.
    """

    inputs: tuple[Input, ...]
    programs: Mapping[str, ClosedJaxpr]
    _walks: dict[tuple[str, str], Any] = field(default_factory=dict)

    def __call__(self, at: At, c: Coefficients) -> Array:
        return self._replay(self._outputs[jnp.result_type(float).name][-1], at, c)

    @property
    def switches(self) -> tuple[Switch, ...]:
        return self.watched("switches")

    def watched(self, kind: str) -> tuple[Switch, ...]:
        """Its "switches", "poles" or "ramps"."""
        with jax.enable_x64():
            return self._walked(kind)[0]

    def levels(self, at: At, c: Coefficients, kind: str = "switches") -> Array:
        """A function like the recorded one, which gives the level of each that is `watched`."""
        return self._replay(only(self._walked(kind)[1], 0), at, c)

    def levels_from(self, fetch: Fetch, kind: str) -> Array:
        return self._run(only(self._walked(kind)[1], 0), fetch)

    def expression(self, number: int, fetch: Fetch, neighbours: Sequence[Fetch] = ()) -> Array:
        """What stands in a call of `at.d`, or with -1 the result. It fetches only what it needs.

        With `neighbours`, a switch is blurred over its change from here to them.
        """
        part = self._outputs[jnp.result_type(float).name][number]
        if not neighbours:
            return self._run(part, fetch)
        return softened(
            part[0], self._fetched(part, fetch), [self._fetched(part, own) for own in neighbours]
        )[0]

    def needs(self, number: int) -> list[Input]:
        """The inputs of an `expression`."""
        return list(compress(self.inputs, self._outputs["float64"][number][1]))

    def order(self, key: Input, but: str | None = None) -> int:
        """How many derivatives an input takes, counting those within it, and none along `but`."""
        if isinstance(key, str | Axis):
            return 0
        inner = self.needs(key.number) if isinstance(key, Derived) else []
        own = 2 if key[1] == LAPLACIAN else len(key[1]) - key[1].count(but)
        return own + max((self.order(each, but) for each in inner), default=0)

    def factors(self, number: int, varied: Collection[Input]) -> tuple[list[Input], tuple[Switch, ...]]:
        """The inputs that an expression's slopes in the `varied` ones read, and those slopes' switches."""

        def change(*values: Array) -> Array:
            given = dict(zip(self.inputs, values, strict=True))
            own = [given[key] for key in varied]

            def moved(own: list[Array]) -> Array:
                return self.expression(number, (given | dict(zip(varied, own, strict=True))).__getitem__)

            return jax.jvp(moved, (own,), ([np.ones(())] * len(own),))[1]

        with jax.enable_x64():
            program = jax.make_jaxpr(change)(*self.programs["float64"].in_avals)
            live, used = dce_jaxpr(program.jaxpr, True)
            pruned = ClosedJaxpr(live, program.consts)
            switches = find_switches(pruned, list(compress(self._sources(), used)), "switches")[0]
        return list(compress(self.inputs, used)), switches

    def is_linear(self, fields: Collection[str]) -> bool:
        """In these fields, but for a part that reads none of them."""
        if any(switch.sources.fields & {*fields} for switch in self.switches):
            return False
        return not self.in_front_of(fields) & {*self._reading(fields)}

    def in_front_of(self, fields: Collection[str]) -> set[Input]:
        """The inputs on which its slopes in those fields depend."""
        if (key := ("factors", " ".join(fields))) not in self._walks:
            numbers, varied = range(len(self._outputs["float64"])), self._reading(fields)
            self._walks[key] = {own for number in numbers for own in self.factors(number, varied)[0]}
        return self._walks[key]

    def _reading(self, fields: Collection[str]) -> list[Input]:
        return [key for key, own in zip(self.inputs, self._sources(), strict=True) if own.fields & {*fields}]

    def _run(self, part: tuple[ClosedJaxpr, list[bool]], fetch: Fetch) -> Array:
        return jaxpr_as_fun(part[0])(*self._fetched(part, fetch))[0]

    def _fetched(self, part: tuple[ClosedJaxpr, list[bool]], fetch: Fetch) -> list[Any]:
        return [
            jnp.asarray(fetch(key), own.dtype) if need else np.zeros(own.shape, own.dtype)
            for key, need, own in zip(self.inputs, part[1], part[0].in_avals, strict=True)
        ]

    def _replay(self, part: tuple[ClosedJaxpr, list[bool]], at: At, c: Coefficients) -> Array:
        @cache
        def fetch(key: Input) -> Array:
            if isinstance(key, str):
                return c.look_up(key)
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
