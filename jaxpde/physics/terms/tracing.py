"""A user's function of `at` and `c`, recorded once as a JAX program."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jaxtyping import Array, Float

from jaxpde.physics.at import At, Coefficients, Names, Read
from jaxpde.physics.conditions import Residual
from jaxpde.physics.terms.rows import Row


@dataclass(frozen=True)
class Formula:
    """`size` numbers at one point, from the fields' `reads` and the named `constants`."""

    reads: tuple[Read, ...]
    size: int
    constants: tuple[str, ...]
    digest: str
    programs: Mapping[str, ClosedJaxpr] = field(compare=False, repr=False)

    def __call__(self, values: Float[Array, " reads"], row: Row, constants: Mapping[str, Array]) -> Array:
        point = row["point"]
        arguments = values, point, row.get("normal", point), *(constants[name] for name in self.constants)
        return jaxpr_as_fun(self.programs[values.dtype.name])(*arguments)[0]


def trace(
    what: str, residual: Residual, names: Names, shapes: Mapping[str, tuple[int, ...]], on_edge: bool = False
) -> Formula:
    """Run a user's residual on abstract values, to learn what it reads and to record what it computes.

    The record is what training runs, so a variable that changes later cannot alter the problem.
    """
    reads: dict[Read, int] = {}
    constants = sorted(shapes)

    def run(values: Array, point: Array, normal: Array, *coefficients: Array) -> Array:
        def read(key: Read) -> Array:
            return values[min(reads.setdefault(key, len(reads)), len(values) - 1)]

        at = At(names, point, normal if on_edge else None, read)
        result = residual(at, Coefficients(dict(zip(constants, coefficients, strict=True)), names, at))
        return _as_vector(result, len(names.fields)).astype(values.dtype)

    def record(dtype: str, count: int) -> ClosedJaxpr:
        sizes = (count,), *[(len(names.coordinates),)] * 2, *(shapes[constant] for constant in constants)
        with jax.enable_x64(dtype == "float64"):
            return _explained(what, jax.make_jaxpr(run))(*(jax.ShapeDtypeStruct(s, dtype) for s in sizes))

    record("float64", 1)
    if not reads:
        raise ValueError(
            f"The {what} reads no field, so nothing can satisfy it. Use at.{names.fields[0]} in it."
        )
    programs = {dtype: record(dtype, len(reads)) for dtype in ("float64", "float32")}
    digest = hashlib.sha256(str(programs["float64"]).encode())
    for constant in _embedded_arrays(programs["float64"]):
        digest.update(np.asarray(constant).tobytes())
    size = programs["float64"].out_avals[0].shape[0]
    return Formula(tuple(reads), size, tuple(constants), digest.hexdigest()[:16], programs)


def _as_vector(result: Any, fields: int) -> Array:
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
                "scalar or a tuple of scalars; look up tabulated values there with jnp.interp."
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
