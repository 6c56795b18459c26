"""A solved family: a `Solution` that takes each range as one more argument."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from jaxpde.family.ansatz import Interpolant
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import Columns
from jaxpde.physics.at import as_typed
from jaxpde.physics.coefficients import ByRegion, Range, is_traced
from jaxpde.physics.conditions import Residual
from jaxpde.physics.fields import joined
from jaxpde.physics.formulation import Formulation
from jaxpde.solution import Solution, functions
from jaxpde.solution.grids import numbers
from jaxpde.solution.questions.peaks import Peak
from jaxpde.solution.sites import On
from jaxpde.solution.solution import Path, Quantities
from jaxpde.validation import as_path, check_choice

if TYPE_CHECKING:
    import xarray
    from matplotlib.animation import FuncAnimation
    from matplotlib.figure import Figure

# How many values of a range that is left out go in a figure of curves, one of maps, and a file.
_CURVES, _MAPS, _EXPORTED = 5, 3, 3
# From so many points, compiling takes less time than it saves. They then go in parts of one size.
_WORTH_COMPILING, _POINTS_AT_ONCE = 2**17, 2**15


class Family(Solution):
    """Call it as `family(x=xs, t=ts, nu=0.01)["u"]`. Every method takes the ranges as it takes coordinates.

    The ranges of a `ByRegion` are given as `k={"chip": 2.0}`, or as `k=2.0` if it has only one.
    """

    @property
    def ansatz(self) -> Interpolant:  # type: ignore[override]
        return self.approximation.ansatz  # type: ignore[return-value]

    @property
    def coefficients(self) -> dict[str, Any]:
        def merged(plain: Any, ranged: Any) -> Any:
            return plain | ranged if isinstance(ranged, dict) else ranged

        plain = self._member(self._middle).coefficients
        return plain | {
            n: merged(plain[n], own) for n, own in self.scope.by_coefficient(self._ranges).items()
        }

    def __call__(self, /, **arguments: ArrayLike) -> dict[str, np.ndarray]:
        parts = self.approximation.fields
        values = self._whole.approximation.at(self._fields_at, len(parts), self._complete(arguments))
        return joined(dict(zip(parts, values, strict=True)))

    def derivative(self, field: str, /, *directions: str, **arguments: ArrayLike) -> np.ndarray:
        """A derivative along coordinates or ranges: `family.derivative("u", "nu", x=xs, t=ts, nu=0.01)`."""
        named = [self._leaf(name) or name if isinstance(name, str) else name for name in directions]
        return self._whole.derivative(field, *named, **self._complete(arguments))

    def evaluate(self, quantity: Residual, region: str | None = None, /, **arguments: ArrayLike) -> Any:
        return self._whole.evaluate(quantity, region, **self._complete(arguments))

    def function(self, /, **arguments: ArrayLike) -> dict[str, Array]:
        return super().function(**self._complete(arguments))

    def integral(
        self, quantity: Residual, /, on: On = None, *, with_error: bool = False, **fixed: ArrayLike
    ) -> Any:
        return self._of_each(
            lambda member, rest: member.integral(quantity, on, with_error=with_error, **rest), fixed
        )

    def peak(self, quantity: Residual, /, on: On = None, **fixed: ArrayLike) -> Peak:
        return self._of_each(lambda member, rest: member.peak(quantity, on, **rest), fixed)

    def sensitivity(self, quantity: Residual, /, on: On = None, **fixed: ArrayLike) -> dict[str, Any]:
        member, rest = self._one(self._complete(fixed), "A sensitivity")
        return member.differentiate(quantity, on, rest, is_solved=False)

    def export(
        self, path: Path, /, points: int | None = None, quantities: Quantities = None, **arguments: ArrayLike
    ) -> None:
        """A range that is left out has its ends and its middle. A VTK file takes one value of each."""
        if as_path(path).suffix.lower() in (".vtu", ".pvd"):
            member, rest = self._one(self._complete(arguments), "A VTK file")
            return member.export(path, points, quantities, **rest)
        return self._whole.export(path, points, quantities, **self._spread(_EXPORTED) | self._flat(arguments))

    def to_xarray(
        self, /, points: int | None = None, quantities: Quantities = None, **arguments: ArrayLike
    ) -> "xarray.Dataset":
        return self._whole.to_xarray(points, quantities, **self._spread(_EXPORTED) | self._flat(arguments))

    def plot(
        self, path: Path | None = None, quantities: Quantities = None, /, **fixed: ArrayLike
    ) -> "Figure":
        """The first range that is left out gets a few values, and others their middle.

        If every coordinate is held, it is drawn along the ranges.
        """
        held = self._flat(fixed)
        free = [name for name in self._ranges if name not in held]
        if open_axes := len(self.domain.bounds) - len(held.keys() - self._ranges.keys()):
            spread = self._spread(_CURVES if open_axes == 1 else _MAPS)
            listed = free[:1] if all(np.size(values) == 1 for values in held.values()) else []
            held = {name: (spread if name in listed else self._middle)[name] for name in free} | held
        return self._whole.plot(path, quantities, **held)

    def animate(
        self, path: Path | None = None, quantities: Quantities = None, /, **fixed: ArrayLike
    ) -> "FuncAnimation":
        member, rest = self._one(self._complete(fixed), "An animation")
        return member.animate(path, quantities, **rest)

    def __repr__(self) -> str:
        ranges = "".join(f", {name}={own!r}" for name, own in self._ranges.items())
        return super().__repr__().replace(", converged=", f"{ranges}, converged=")

    @property
    def _ranges(self) -> Mapping[str, Range]:
        return self.ansatz.ranges

    @property
    def _middle(self) -> dict[str, float]:
        return {name: float(own.from_unit(0.0)) for name, own in self._ranges.items()}

    def _spread(self, count: int) -> dict[str, Any]:
        return {name: own.from_unit(np.linspace(-1, 1, count)) for name, own in self._ranges.items()}

    @cached_property
    def _whole(self) -> Solution:
        return self._as(
            self.formulation, domain=_Swept(self.domain, self._ranges), ranged=tuple(self._ranges)
        )

    def _as(self, formulation: Formulation | None, **changes: Any) -> Solution:
        approximation = replace(self.approximation, **changes)
        return Solution(
            approximation, self.report, self.standard_errors, self.history, formulation, self.adjoint
        )

    def _traced(self, columns: dict[str, Array]) -> dict[str, Array]:
        functions.common_shape(columns)
        values = jnp.broadcast_arrays(*(columns.pop(name) for name in self._ranges))
        table = jnp.column_stack([own.ravel() for own in values])
        inside = jnp.stack([own.holds(v) for own, v in zip(self._ranges.values(), values, strict=True)])
        members = jnp.arange(len(table), dtype=jnp.int32).reshape(values[0].shape)

        def traced(points: Array, members: Array) -> Array:
            found = self.ansatz.traced(points, table, members)
            return functions.nan_unless(inside.all(axis=0).ravel()[members], found)

        return functions.evaluate(self.approximation, traced, columns, members)

    def _fields_at(self, points: np.ndarray) -> np.ndarray:
        """At rows of the coordinates and then the ranges."""
        if len(points) < _WORTH_COMPILING or self.scope.homes:
            return self._whole.approximation.values(
                [(name, ()) for name in self.approximation.fields], points
            )
        coordinates, given = np.split(points, [len(self.domain.coordinates)], axis=1)
        found, is_one = [], np.all(given == given[0])
        with jax.enable_x64():
            for start in range(0, len(points), _POINTS_AT_ONCE):
                rows = np.minimum(np.arange(start, start + _POINTS_AT_ONCE), len(points) - 1)
                members = (given[:1], 0 * rows) if is_one else (given[rows], np.arange(len(rows)))
                found.append(np.asarray(self._compiled_ansatz(coordinates[rows], *members)))
        return np.concatenate(found)[: len(points)]

    @cached_property
    def _compiled_ansatz(self) -> Callable[..., Array]:
        return jax.jit(self.ansatz.traced)

    def _member(self, values: Mapping[str, float]) -> Solution:
        known = self.scope.known | {name: np.asarray(value, float) for name, value in values.items()}
        ansatz, problem = self.ansatz.member(values), self.formulation and self.formulation.member(values)
        return self._as(problem, ansatz=ansatz, scope=replace(self.scope, known=known))

    def nearest_member(self, known: Mapping[str, np.ndarray]) -> Solution:
        """The member that is nearest to a problem with these leaves."""
        shared = {name: own for name, own in self._ranges.items() if np.shape(known.get(name, [])) == ()}
        return self._member(
            self._middle | {n: float(known[n].clip(own.low, own.high)) for n, own in shared.items()}
        )

    def _leaf(self, keyword: str) -> str | None:
        """The one range that a name stands for, if there is one."""
        name = as_typed(keyword, [*self._ranges, *self.scope.lookups])
        parts = self.scope.lookups[name].parts if name in self.scope.lookups else ()
        found = [own for own in (name, *(part.name for part in parts)) if own in self._ranges]
        if len(found) > 1:
            raise ValueError(
                f"{name} has a Range in several regions. Give a dict by region, or use {', '.join(found)}."
            )
        return next(iter(found), None)

    def _flat(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Each argument by its coordinate's or range's own name. Values beyond a range are refused."""
        flat: dict[str, Any] = {}
        for keyword, given in arguments.items():
            if isinstance(by_region := given.values if isinstance(given, ByRegion) else given, Mapping):
                flat |= {f"{keyword}[{region}]": value for region, value in by_region.items()}
            else:
                flat[self._leaf(keyword) or keyword] = given
        names = [*self.domain.coordinates, *self._ranges]
        flat = {as_typed(name, names): given for name, given in flat.items()}
        for name, given in flat.items():
            check_choice("coordinate or range", name, names)
            if name in self._ranges and not is_traced(given):
                own, values = self._ranges[name], numbers(name, given)
                if not (holds := own.holds(values)).all():
                    raise ValueError(
                        f"{name} = {values[~holds][0]:.6g} lies outside the family's range, {own.low:.6g} to "
                        f"{own.high:.6g}. Solve again with a wider Range."
                    )
        return flat

    def _complete(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        flat = self._flat(arguments)
        for name, own in self._ranges.items():
            if name not in flat:
                raise ValueError(
                    f"The family needs a value of {name!r}, from {own.low:.6g} to {own.high:.6g}."
                )
        return flat

    def _one(self, flat: Mapping[str, Any], what: str) -> tuple[Solution, dict[str, Any]]:
        """The member that the arguments pick, and the rest of them."""
        values = {name: numbers(name, flat[name]) for name in self._ranges}
        if several := [name for name, own in values.items() if own.size != 1]:
            raise ValueError(f"{what} is of one member. Give one number for {several[0]}.")
        rest = {name: given for name, given in flat.items() if name not in values}
        return self._member({name: own.item() for name, own in values.items()}), rest

    def _of_each(self, find: Callable[[Solution, dict[str, Any]], Any], arguments: Mapping[str, Any]) -> Any:
        """What `find` gives for each member, in the shape to which the arguments broadcast."""
        given = {name: numbers(name, values) for name, values in self._complete(arguments).items()}
        if not any(given[name].ndim for name in self._ranges):
            return find(*self._one(given, ""))
        shape = functions.common_shape(given)
        if 0 in shape:
            raise ValueError("An argument has no values. Give a number, or a list of them.")
        columns = {name: np.broadcast_to(values, shape) for name, values in given.items()}
        found = [find(*self._one({n: own[at] for n, own in columns.items()}, "")) for at in np.ndindex(shape)]
        return jax.tree.map(lambda *parts: np.reshape(parts, shape), *found)


@dataclass(frozen=True)
class _Swept:
    """As much of a domain as grids and figures need, with the ranges as its last coordinates."""

    domain: Domain
    ranges: Mapping[str, Range]

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {**self.domain.bounds, **{name: (own.low, own.high) for name, own in self.ranges.items()}}

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(self.bounds)

    def contains(self, points: Columns, tolerance: float = 1e-9) -> np.ndarray:
        return self.domain.contains({name: points[name] for name in self.domain.coordinates}, tolerance)

    def __repr__(self) -> str:
        return repr(self.domain)
