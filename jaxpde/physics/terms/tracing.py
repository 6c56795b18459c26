"""A user's function of `at` and `c`, recorded once as a JAX program."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, Float

from jaxpde.physics.at import At, Coefficients, Read
from jaxpde.physics.coefficients import refuse_traced
from jaxpde.physics.conditions import Residual
from jaxpde.physics.derivatives import Derivative
from jaxpde.physics.terms.chain_rule import ChainRule, Reader
from jaxpde.physics.terms.programs import PRECISIONS, detached, embedded_arrays
from jaxpde.physics.terms.recording import Recording, record
from jaxpde.physics.terms.rows import Row
from jaxpde.physics.terms.scope import Scope


@dataclass(frozen=True)
class Formula:
    """`size` numbers at one point, from the fields' `reads` and the named `constants`.

    Without reads it takes one value, and ignores it. It reads the `coefficients`.
    `differentiated` has each constant and direction that `at.d` acts on. The `programs` have the chain rule
    applied, and the `recording` has not.
    """

    reads: tuple[Read, ...]
    size: int
    constants: tuple[str, ...]
    regional: bool
    digest: str
    coefficients: tuple[str, ...] = field(compare=False)
    differentiated: tuple[tuple[str, str], ...] = field(compare=False)
    programs: Mapping[str, ClosedJaxpr] = field(compare=False, repr=False)
    recording: Recording = field(compare=False, repr=False)
    on_edge: bool = field(compare=False)

    def __call__(self, values: Float[Array, " reads"], row: Row, constants: Mapping[str, Array]) -> Array:
        point, region = row["point"], [jnp.asarray(row["region"], values.dtype)] if self.regional else []
        arguments = values, point, row.get("normal", point), *(constants[name] for name in self.constants)
        return jaxpr_as_fun(self.programs[values.dtype.name])(*arguments, *region)[0]

    def is_piecewise(self, scope: Scope) -> bool:
        """Whether it switches, or reads a table or a coefficient that differs among regions."""
        lookups = [scope.lookups[name] for name in self.coefficients]
        return bool(self.recording.switches) or any(own.axes or own.parts for own in lookups)

    def moving_jumps(self, scope: Scope) -> set[str]:
        """The leaves that decide where it jumps, which no derivative in them can see."""
        return {
            own.name
            for sources, jumps, *_ in self.recording.switches
            if jumps
            and (sources.coordinates or sources.fields or any(map(scope.varies, sources.coefficients)))
            for name in sources.coefficients
            for own in scope.lookups[name].parts or [scope.lookups[name]]
        }


def trace(what: str, function: Residual, scope: Scope, on_edge: bool = False) -> Formula:
    """Run a user's function on abstract values, to learn what it reads and to record what it computes.

    The record is what a solver runs, so a variable that changes later cannot alter the problem.
    """
    names, constants = scope.names, sorted(scope.shapes)
    replays = isinstance(getattr(function, "__self__", function), Recording)
    shapes = (
        [(len(names.coordinates),)] * 2
        + [scope.shapes[name] for name in constants]
        + [()] * bool(scope.regions)
    )
    reads: dict[Read, int] = {}
    derived: list[tuple[int, Derivative]] = []
    used: dict[str, None] = {}
    order = sorted(scope.lookups, key=lambda name: (name in names.unknown_fields, name))

    def vector(at: At, c: Coefficients) -> Array:
        result = function(at, c)
        return result if replays else as_vector(result, len(names.fields)).astype(jnp.result_type(float))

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

        return vector(at, Coefficients(order, look_up))

    def note(value: Array, directions: Derivative) -> Array:
        derived.append((len(derived), directions))
        return value

    def program(dtype: str, count: int, inner: Callable[..., Array]) -> ClosedJaxpr:
        def run(values: Array, *arguments: Array) -> Array:
            return inner(lambda key: values[min(reads.setdefault(key, len(reads)), count - 1)], *arguments)

        with jax.enable_x64(dtype == "float64"):
            arguments = (jax.ShapeDtypeStruct(s, dtype) for s in [(count,), *shapes])
            return detached(_explained(what, jax.make_jaxpr(run))(*arguments))

    inners: dict[str, Any] = dict.fromkeys(PRECISIONS, lambda read, *rest: body(read, note, *rest))
    program("float64", 1, inners["float64"])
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
        program("float64", 1, inners["float64"])
    programs = {dtype: program(dtype, max(len(reads), 1), inner) for dtype, inner in inners.items()}
    digest = hashlib.sha256(str(programs["float64"]).encode())
    for constant in embedded_arrays(programs["float64"]):
        refuse_traced(constant)
        digest.update(np.asarray(constant).tobytes())
    size = programs["float64"].out_avals[0].shape[0]
    parts = tuple(constants), bool(scope.regions), digest.hexdigest()[:16], tuple(used), tuple(differentiated)
    if not isinstance(recording := function, Recording):
        recording = record(vector, names, {name: scope.shape_of(name) for name in order}, on_edge)
    return Formula(tuple(reads), size, *parts, programs, recording, on_edge)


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
