"""An equation of fourth order on a line, restated for elements with each curvature as a field of its own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from jaxtyping import Array

from jaxpde.elements.ansatz import ElementFields
from jaxpde.physics.at import At, Names
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.recorded.recording import Axis, Derived, Input, Recording
from jaxpde.physics.terms import Joint, Term
from jaxpde.physics.terms.tracing import trace


def as_second_order(problem: Formulation) -> Formulation:
    """Any other problem stays as it is."""
    names, equation = problem.names, problem.equation
    highest = {f for f, along in equation.reads if max(names.order(along, c) for c in names.coordinates) > 3}
    if not highest:
        return problem
    assert equation.formula
    if len(names.coordinates) > 1:
        raise ValueError(
            "Modes of fourth order are found only on a line. State a plate as two fields, the deflection and "
            "its Laplacian."
        )
    if any(own.jumps and own.sources.coordinates for own in equation.formula.recording.switches):
        raise ValueError(
            "In an equation of fourth order, modes take no jump by jnp.where. State the parts as regions, or "
            "the bending moment as a second field."
        )
    curvatures = {field: f"the curvature of {field}" for field in names.fields if field in highest}
    scope = replace(problem.scope, names=replace(names, fields=(*names.fields, *curvatures.values())))

    def restated(term: Term) -> Term:
        if not term.formula:
            return term
        function = partial(_replayed, term.formula.recording, names, curvatures, term is equation)
        formula = trace(term.name, function, scope, term.formula.on_edge)
        sides, size = 1 + isinstance(term, Joint), formula.size if term is equation else term.size
        return replace(term, reads=sides * formula.reads, size=size, formula=formula)

    return replace(problem, scope=scope, stated=tuple(map(restated, problem.stated)))


def without_curvatures(ansatz: Any, names: Names) -> ElementFields:
    count = len(names.fields)
    below = None if ansatz.below is None else ansatz.below[..., :count]
    return replace(ansatz, names=names, coefficients=ansatz.coefficients[..., :count], below=below)


def _replayed(
    recording: Recording, names: Names, curvatures: Mapping[str, str], is_equation: bool, at: At, c: Any
) -> tuple[Array, ...]:
    """A plain w_xx in the equation stays, so that an axial load's part of the shear is in its flux."""
    (axis,) = names.coordinates

    def fetch(keeps_second: bool, key: Input) -> Array:
        if isinstance(key, str):
            return c[key]
        if isinstance(key, Axis):
            return at.normal(axis) if key.of_normal else getattr(at, axis)
        if isinstance(key, Derived):
            return at.d(recording.expression(key.number, partial(fetch, False)), *key.directions)
        field, along = key
        order = names.order(along, axis) + (outward := along.count(NORMAL))
        if field in curvatures and order > 1 + keeps_second:
            field, order = curvatures[field], order - 2
        value = at.d(field, *[axis] * order)
        return at.normal(axis) * value if outward % 2 else value

    definitions = [at.d(field, axis, axis) - at.d(own) for field, own in curvatures.items() if is_equation]
    return *recording.expression(-1, partial(fetch, is_equation)), *definitions
