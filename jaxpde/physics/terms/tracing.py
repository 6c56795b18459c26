"""A user's function of `at` and `c`, recorded once as a JAX program."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jaxtyping import Array, Float

from jaxpde.physics.at import At, Coefficients, Read
from jaxpde.physics.coefficients import refuse_traced
from jaxpde.physics.conditions import Residual
from jaxpde.physics.derivatives import Derivative
from jaxpde.physics.terms.chain_rule import ChainRule, Reader, detached
from jaxpde.physics.terms.rows import Row
from jaxpde.physics.terms.scope import Scope


@dataclass(frozen=True)
class Formula:
    """`size` numbers at one point, from the fields' `reads` and the named `constants`.

    Without reads it takes one value, and ignores it. It reads the `coefficients`.
    `differentiated` has each constant and direction that `at.d` acts on.
    """

    reads: tuple[Read, ...]
    size: int
    constants: tuple[str, ...]
    regional: bool
    digest: str
    coefficients: tuple[str, ...] = field(compare=False)
    differentiated: tuple[tuple[str, str], ...] = field(compare=False)
    programs: Mapping[str, ClosedJaxpr] = field(compare=False, repr=False)

    def __call__(self, values: Float[Array, " reads"], row: Row, constants: Mapping[str, Array]) -> Array:
        point, region = row["point"], [jnp.asarray(row["region"], values.dtype)] if self.regional else []
        arguments = values, point, row.get("normal", point), *(constants[name] for name in self.constants)
        return jaxpr_as_fun(self.programs[values.dtype.name])(*arguments, *region)[0]


def trace(what: str, function: Residual, scope: Scope, on_edge: bool = False) -> Formula:
    """Run a user's function on abstract values, to learn what it reads and to record what it computes.

    The record is what a solver runs, so a variable that changes later cannot alter the problem.
    """
    names, constants = scope.names, sorted(scope.shapes)
    shapes = (
        [(len(names.coordinates),)] * 2
        + [scope.shapes[name] for name in constants]
        + [()] * bool(scope.regions)
    )
    reads: dict[Read, int] = {}
    derived: list[tuple[int, Derivative]] = []
    used: dict[str, None] = {}

    def body(read: Reader, derive: Any, point: Array, normal: Array, *others: Array) -> Array:
        at, leaves = (
            At(names, point, normal if on_edge else None, read, derive),
            dict(zip(constants, others, strict=False)),
        )

        def look_up(name: str) -> Array:
            used[name] = None
            return scope.lookups[name](
                lambda leaf: leaves[leaf] if leaf in leaves else at.d(leaf), point, (point, *others)[-1]
            )

        order = sorted(scope.lookups, key=lambda name: (name in names.unknown_fields, name))
        return as_vector(function(at, Coefficients(order, look_up)), len(names.fields)).astype(point.dtype)

    def note(value: Array, directions: Derivative) -> Array:
        derived.append((len(derived), directions))
        return value

    def record(dtype: str, count: int, inner: Callable[..., Array]) -> ClosedJaxpr:
        def run(values: Array, *arguments: Array) -> Array:
            return inner(lambda key: values[min(reads.setdefault(key, len(reads)), count - 1)], *arguments)

        with jax.enable_x64(dtype == "float64"):
            arguments = (jax.ShapeDtypeStruct(s, dtype) for s in [(count,), *shapes])
            return detached(_explained(what, jax.make_jaxpr(run))(*arguments))

    inners: dict[str, Any] = dict.fromkeys(
        ("float64", "float32"), lambda read, *rest: body(read, note, *rest)
    )
    record("float64", 1, inners["float64"])
    differentiated: list[tuple[str, str]] = []
    if derived:
        inputs = [*reads, *derived]
        for dtype in inners:
            with jax.enable_x64(dtype == "float64"):
                inners[dtype] = ChainRule(
                    body, names, inputs, [jax.ShapeDtypeStruct(s, dtype) for s in shapes]
                )
        for (_, directions), needs in zip(derived, inners["float64"].needs, strict=False):
            differentiated += product(compress(constants, needs[len(inputs) + 2 :]), directions)
        reads.clear()
        record("float64", 1, inners["float64"])
    programs = {dtype: record(dtype, max(len(reads), 1), inner) for dtype, inner in inners.items()}
    digest = hashlib.sha256(str(programs["float64"]).encode())
    for constant in _embedded_arrays(programs["float64"]):
        refuse_traced(constant)
        digest.update(np.asarray(constant).tobytes())
    size = programs["float64"].out_avals[0].shape[0]
    parts = tuple(constants), bool(scope.regions), digest.hexdigest()[:16], tuple(used), tuple(differentiated)
    return Formula(tuple(reads), size, *parts, programs)


def as_vector(result: Any, fields: int) -> Array:
    if result is None:
        raise ValueError("It returned None. Add a return statement.")
    parts = list(result) if isinstance(result, tuple | list) else [result]
    arrays = [jnp.asarray(part) for part in parts]
    for array in arrays:
        if array.dtype == bool:
            raise ValueError("It returned a comparison. Return what should be zero: at.u - 1, not at.u == 1.")
        if jnp.iscomplexobj(array):
            raise ValueError("It is complex. Use one real field for each part, and return both parts.")
        if array.size != 1 and array.shape != (fields,):
            raise ValueError(
                f"It returned an array of shape {array.shape}. It is called at one point, and returns a "
                "scalar or a tuple of scalars; give tabulated values as a jp.Table."
            )
    return jnp.concatenate([array.ravel() for array in arrays])


def _explained(what: str, function: Callable[..., ClosedJaxpr]) -> Callable[..., ClosedJaxpr]:
    def call(*arguments: Any) -> ClosedJaxpr:
        try:
            return function(*arguments)
        except jax.errors.TracerBoolConversionError as error:
            raise ValueError(
                f"The {what} uses `if`, `and`, `or`, `min` or `max` on a value. "
                "Use jnp.where, `&`, `|`, jnp.minimum or jnp.maximum."
            ) from error
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise ValueError(
                f"The {what} passes a value to NumPy, math or float(). Use jax.numpy."
            ) from error
        except Exception as error:  # whatever a user's function raises is a fault in their input
            raise ValueError(f"The {what}, called as f(at, c), failed. {error}") from error

    return call


def _embedded_arrays(node: Any) -> Iterator[Any]:
    """The arrays that a program closes over, which its text leaves out."""
    if isinstance(node, ClosedJaxpr | Jaxpr):  # later versions of JAX have one class for both
        yield from getattr(node, "consts", ())
        for equation in node.eqns:
            yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
            yield from _embedded_arrays(tuple(equation.params.values()))
    elif isinstance(node, tuple):
        for item in node:
            yield from _embedded_arrays(item)
