"""Functions that hold in some regions only, made into one that holds everywhere, as methods need.

Outside its own regions a field has the equation that it is zero, and no other term reads it.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import REGION, At, Coefficients, altered
from jaxpde.physics.conditions import Residual
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.fields import whole
from jaxpde.physics.terms.joints import generic_slopes
from jaxpde.physics.terms.kinds import Equation
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.tracing import Formula, as_vector, trace
from jaxpde.validation import check_choice

# In the choice of a field's equation, a second derivative outweighs a rate, and that a value, in any units.
_FOR_DIFFUSION, _FOR_A_RATE = 1e5, 1e3


def within(scope: Scope, regions: Collection[int], function: Residual, flipped: bool = False) -> Residual:
    """Zero in the other regions. If it is `flipped`, the function sees the normal reversed."""

    def confined(at: At, c: Coefficients) -> Any:
        is_here = _is_in(c, regions)

        # Elsewhere these may be zero, and an infinite slope there would spoil a backward pass.
        def field(name: str, value: Array) -> Array:
            return jnp.where(is_here, value, 1.0) if name in scope.homes else value

        def coefficient(name: str) -> Array:
            return jnp.where(is_here, c.look_up(name), 1.0) if scope.lookups[name].parts else c.look_up(name)

        result = function(altered(at, field, flipped), Coefficients(c.parts, coefficient))
        return jax.tree.map(lambda value: jnp.where(is_here, value, 0.0), result)

    return confined


def equation_of(scope: Scope, residual: Residual | Mapping[str, Residual]) -> Residual:
    """With a row for each field, which is that field's equation in every region."""
    given = residual if isinstance(residual, Mapping) else dict.fromkeys(scope.regions, residual)
    functions, fields, rows = in_regions(scope, "residual", given, scope.regions), scope.names.fields, {}
    for number, (function, formula) in functions.items():
        region, present = list(scope.regions)[number], np.flatnonzero(scope.presence[number])
        if formula.size != len(present):
            names = ", ".join(dict.fromkeys(whole(fields[own]) for own in present)) or "none"
            raise ValueError(
                f"The residual of {region!r} has {len(formula.is_complex)} values, and needs one for each "
                f"field that exists there ({names}). A complex value is for a jp.Field with complex=True."
            )
        rows[number] = function, present[_fields_of_rows(scope, number, formula, present)]

    def equation(at: At, c: Coefficients) -> tuple[Array, ...]:
        found: list[Any] = [
            jnp.where(_is_in(c, scope.homes[name]), 0.0, at.d(name)) if name in scope.homes else 0.0
            for name in fields
        ]
        for number, (function, order) in rows.items():
            values = within(scope, [number], partial(_vector, scope, function))(at, c)
            for field, value in zip(order, values, strict=True):
                found[field] += value
        return tuple(found)

    return equation


def either_side(scope: Scope, what: str, given: Mapping[str, Residual], sides: Sequence[str]) -> Residual:
    """What an interface holds equal, from a function for each of its sides."""
    functions = in_regions(scope, what, given, sides)
    if len({len(formula.is_complex) for _, formula in functions.values()}) > 1:
        raise ValueError("Its two functions must give as many values as each other.")

    def equal(at: At, c: Coefficients) -> tuple[Array, ...]:
        each = [
            formula.joined(within(scope, [number], partial(_vector, scope, function))(at, c))
            for number, (function, formula) in functions.items()
        ]
        return tuple(map(sum, zip(*each, strict=True)))  # type: ignore[arg-type]

    return equal


def in_regions(
    scope: Scope, what: str, given: Mapping[str, Residual], regions: Collection[str]
) -> dict[int, tuple[Residual, Formula]]:
    """A function for each of these regions, by its number, that reads only what exists there."""
    if not scope.regions:
        raise ValueError(f'The {what} is given by region. Add regions={{"a name": its shape, ...}}.')
    for region in given:
        check_choice(f"region in the {what}:", region, regions)
    found = {}
    for region in regions:
        if not callable(function := given.get(region)):
            raise ValueError(f"The {what} needs a function of `at` and `c` for the region {region!r}.")
        number = list(scope.regions).index(region)
        found[number] = function, trace(f"{what} of {region!r}", function, scope, what != "residual")
        remedy = "Give each region a function of its own, as in {region: function}, that reads its fields."
        scope.check_present(found[number][1].reads, [number], f"The {what}", remedy)
    return found


def _is_in(c: Coefficients, regions: Collection[int]) -> Array:
    return reduce(or_, (c.look_up(REGION) == number for number in sorted(regions)))


def _vector(scope: Scope, function: Residual, at: At, c: Coefficients) -> list[Array]:
    return [*as_vector(function(at, c), len(scope.names.declared))]


def _fields_of_rows(scope: Scope, region: int, formula: Formula, present: np.ndarray) -> np.ndarray:
    """Users list a region's equations in any order. Each goes with the field that diffuses most in it."""
    from scipy.optimize import linear_sum_assignment

    if len(present) == 1:
        return np.zeros(1, int)
    points = list(scope.regions.values())[region].sample(16)
    term, constants = Equation("", formula.reads, formula.size, (), formula), dict.fromkeys(scope.sought, 1.0)
    slopes = generic_slopes(term, scope.known | constants, {"point": points, "region": np.full(16, region)})
    strengths, scores = np.zeros((2, formula.size, len(scope.names.fields)))
    for (name, along), sizes in zip(formula.reads, np.abs(slopes).mean(axis=0).T, strict=True):
        if name in scope.names.fields:
            field = scope.names.fields.index(name)
            if along == LAPLACIAN or (len(along) > 1 and len({*along}) == 1 and TIME not in along):
                strengths[:, field] += sizes
            elif {*along} <= {TIME}:
                scores[:, field] += (sizes > 0) * (_FOR_A_RATE if along else 1)
    scores = np.where(strengths > 0, _FOR_DIFFUSION + np.log(strengths + 1e-300), scores)
    return linear_sum_assignment(scores[:, present], maximize=True)[1]
