"""A user's function of `at` and `c`, recorded once as a JAX program."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import compress, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, Float

from jaxpde.physics.at import At, Coefficients, Read
from jaxpde.physics.coefficients import refuse_traced
from jaxpde.physics.conditions import Residual
from jaxpde.physics.derivatives import Derivative
from jaxpde.physics.recorded.programs import detached, embedded_arrays, simplified
from jaxpde.physics.recorded.recording import Recording, record
from jaxpde.physics.terms.chain_rule import ChainRule, Reader
from jaxpde.physics.terms.rows import Row, column_of
from jaxpde.physics.terms.scope import Scope


@dataclass(frozen=True)
class Formula:
    """`size` numbers at one point, from the fields' `reads` and the named `constants`.

    Without reads it takes one value, and ignores it. It reads the `coefficients`.
    `differentiated` has each constant and direction that `at.d` acts on. The `program` of each precision has
    the chain rule applied, and the `recording` has not. Each of the user's values that `is_complex` is two
    of the numbers.
    """

    reads: tuple[Read, ...]
    size: int
    constants: tuple[str, ...]
    regional: bool
    digest: str
    coefficients: tuple[str, ...] = field(compare=False)
    differentiated: tuple[tuple[str, str], ...] = field(compare=False)
    program: Callable[[str], ClosedJaxpr] = field(compare=False, repr=False)
    recording: Recording = field(compare=False, repr=False)
    on_edge: bool = field(compare=False)
    is_complex: tuple[bool, ...] = field(compare=False)

    def __call__(self, values: Float[Array, " reads"], row: Row, constants: Mapping[str, Array]) -> Array:
        point, region = row["point"], [jnp.asarray(row["region"], values.dtype)] if self.regional else []
        own = (row.get(column_of(name), constants[name]) for name in self.constants)
        arguments = values, point, row.get("normal", point), *own
        return jaxpr_as_fun(self.program(values.dtype.name))(*arguments, *region)[0]

    def joined(self, numbers: Iterable[Any]) -> list[Any]:
        """The user's values, from the `size` numbers."""
        rest = iter(numbers)
        return [next(rest) + 1j * next(rest) if is_pair else next(rest) for is_pair in self.is_complex]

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
    replays, is_complex = isinstance(getattr(function, "__self__", function), Recording), list[bool]()

    def vector(at: At, c: Coefficients) -> Array:
        result = function(at, c)
        arrays = [result] if replays else _checked(result, len(scope.names.declared))
        is_complex[:] = [jnp.iscomplexobj(array) for array in arrays for _ in range(array.size)]
        return result if replays else _as_reals(arrays).astype(jnp.result_type(float))

    whole = _expanded(what, vector, scope, on_edge, "float64")
    digest = hashlib.sha256(str(whole.program).encode())
    for constant in embedded_arrays(whole.program):
        refuse_traced(constant)
        digest.update(np.asarray(constant).tobytes())
    if not isinstance(recording := function, Recording):
        recording = record(
            vector, scope.names, {name: scope.shape_of(name) for name in _order(scope)}, on_edge
        )

    @cache
    def program(dtype: str) -> ClosedJaxpr:
        own = whole if dtype == "float64" else _expanded(what, recording, scope, on_edge, dtype, whole.reads)
        with jax.enable_x64(dtype == "float64"):
            return detached(simplified(own.program))

    facts = (
        whole.program.out_avals[0].shape[0],
        tuple(sorted(scope.shapes)),
        bool(scope.regions),
        digest.hexdigest()[:16],
    )
    return Formula(
        whole.reads,
        *facts,
        whole.coefficients,
        whole.differentiated,
        program,
        recording,
        on_edge,
        tuple(is_complex),
    )


class _Expanded(NamedTuple):
    program: ClosedJaxpr
    reads: tuple[Read, ...]
    coefficients: tuple[str, ...]
    differentiated: tuple[tuple[str, str], ...]


def _expanded(
    what: str, function: Residual, scope: Scope, on_edge: bool, dtype: str, known: tuple[Read, ...] = ()
) -> _Expanded:
    """With its coefficients looked up, and the chain rule applied. It keeps the order of `known` reads."""
    names, constants = scope.names, sorted(scope.shapes)
    shapes = (
        [(len(names.coordinates),)] * 2
        + [scope.shapes[name] for name in constants]
        + [()] * bool(scope.regions)
    )
    arguments = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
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

        return function(at, Coefficients(_order(scope), look_up))

    def note(value: Array, directions: Derivative) -> Array:
        derived.append((len(derived), directions))
        return value

    def unexpanded(read: Reader, *others: Array) -> Array:
        return body(read, note, *others)

    def program(count: int, inner: Callable[..., Array]) -> ClosedJaxpr:
        def run(values: Array, *others: Array) -> Array:
            return inner(lambda key: values[min(reads.setdefault(key, len(reads)), count - 1)], *others)

        return detached(
            _explained(what, jax.make_jaxpr(run))(jax.ShapeDtypeStruct((count,), dtype), *arguments)
        )

    with jax.enable_x64(dtype == "float64"):
        inner: Any = unexpanded
        program(1, inner)
        differentiated: list[tuple[str, str]] = []
        if derived:
            inner = ChainRule(body, names, inputs := [*reads, *derived], arguments)
            for (_, directions), needs in zip(derived, inner.needs, strict=False):
                differentiated += product(compress(constants, needs[len(inputs) + 2 :]), directions)
            reads.clear()
            if not known:
                program(1, inner)
        reads = {key: number for number, key in enumerate(known or reads)}
        return _Expanded(program(max(len(reads), 1), inner), tuple(reads), tuple(used), tuple(differentiated))


def _order(scope: Scope) -> list[str]:
    return sorted(scope.lookups, key=lambda name: (name in scope.names.unknown_fields, name))


def as_vector(result: Any, fields: int) -> Array:
    """What a user's function returned, with the two parts of a complex value in turn."""
    return _as_reals(_checked(result, fields))


def _as_reals(arrays: list[Array]) -> Array:
    real = (jnp.stack([own.real, own.imag], axis=-1) if jnp.iscomplexobj(own) else own for own in arrays)
    return jnp.concatenate([array.ravel() for array in real])


def _checked(result: Any, fields: int) -> list[Array]:
    if result is None:
        raise ValueError("It returned None. Add a return statement.")
    parts = list(result) if isinstance(result, tuple | list) else [result]
    arrays = [jnp.asarray(part) for part in parts]
    for array in arrays:
        if array.dtype == bool:
            raise ValueError("It returned a comparison. Return what should be zero: at.u - 1, not at.u == 1.")
        if array.size != 1 and array.shape != (fields,):
            raise ValueError(
                f"It returned an array of shape {array.shape}. It is called at one point, and returns a "
                "scalar or a tuple of scalars; give tabulated values as a jp.Table."
            )
    return arrays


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
