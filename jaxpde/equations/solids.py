"""Small deformations of isotropic elastic solids."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpde.equations.loads import COMPONENTS, Function, Loads, axes_of, checked_axes
from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At
from jaxpde.physics.conditions import Condition, Interface
from jaxpde.physics.problem import Coefficient, Problem
from jaxpde.validation import check_choice, check_mapping


def elasticity(
    domain: Domain,
    young: Coefficient,
    poisson: Coefficient,
    *,
    displacements: Mapping[str, Mapping[str, Any]],
    tractions: Mapping[str, Any] | None = None,
    pressures: Mapping[str, Any] | None = None,
    body_force: Sequence[Any] | Function | None = None,
    plane: str | None = None,
    regions: Mapping[str, Domain] | None = None,
) -> Problem:
    """The displacements u, v and w along x, y and z, in div(stress) + body_force = 0.

    What is not listed is free of load, and regions are bonded. A displacement or a load may also be a
    function of `at` and `c`. The moduli are `c["E"]` and `c["nu"]`.

    Args:
        displacements: By boundary, the components that are held: `{"x_min": {"u": 0, "v": 0}}` is a
            clamp, and `{"x_min": {"u": 0}}` a roller or a plane of symmetry.
        tractions, pressures: By boundary, the force on a unit of area: a vector, or an inward pressure.
        plane: In two dimensions, "stress" (the default) for a thin plate or "strain" for a long body.
    """
    axes, loads = checked_axes(domain), Loads(domain, E=young, nu=poisson)
    fields, conditions = [COMPONENTS[axis] for axis in axes], dict[str, Any]()
    if isinstance(poisson, int | float) and not -1 < poisson < 0.5 + 1e-9 * (
        axes == "xy" and plane != "strain"
    ):
        raise ValueError(f"Poisson's ratio must lie between -1 and 0.5, not at {poisson}.")
    if axes == "xy":
        check_choice("plane", plane or "stress", ("stress", "strain"))
        loads.coefficients["plane_strain"] = float(plane == "strain")
    elif plane is not None:
        raise ValueError("plane applies to two dimensions, and the domain has three. Leave it out.")
    weight = loads.vector("body_force", [0.0] * len(axes) if body_force is None else body_force, axes)

    def residual(at: At, c: Mapping[str, Array]) -> tuple[Array, ...]:
        return tuple(
            sum(at.d(entry, axis) for entry, axis in zip(row, axes, strict=False)) + force
            for row, force in zip(_stress(at, c)[: len(axes)], weight(at, c), strict=True)
        )

    held: dict[str, dict[str, Function]] = {}
    forces: dict[str, list[Function]] = {}
    for edge, values in loads.on_edges("displacements", displacements):
        check_mapping(f"The displacements of {edge!r}", values, '{"u": 0, "v": 0}')
        for field in values:
            check_choice(f"displacement of {edge!r}:", field, fields)
        held[edge] = {field: loads.scalar(f"{field}_{edge}", value) for field, value in values.items()}
    for edge, value in loads.on_edges("tractions", tractions):
        forces[edge] = [loads.vector(f"traction_{edge}", value, axes)]
    for edge, value in loads.on_edges("pressures", pressures):
        forces.setdefault(edge, []).append(partial(_pressed, loads.scalar(f"pressure_{edge}", value)))
    for edge in held | forces:
        if edge in forces and len(held.get(edge, ())) == len(axes):
            raise ValueError(f"The boundary {edge!r} is both clamped and loaded. Keep one.")
        conditions[f"on {edge}"] = Condition(
            edge, partial(_supported, held.get(edge, {}), forces.get(edge, []))
        )
    if loads.free:
        conditions["unloaded"] = Condition(loads.free, traction)
    if regions or getattr(domain, "regions", None):
        conditions["bond"] = Interface(..., ..., lambda at, c: (*map(at.d, fields), *traction(at, c)))
    return Problem(
        domain, fields, residual, coefficients=loads.coefficients, conditions=conditions, regions=regions
    )


def stress(at: At, c: Mapping[str, Array]) -> Float[Array, "3 3"]:
    """The stress of an `elasticity` problem: `solution.evaluate(lambda at, c: stress(at, c)[0, 0], ...)`."""
    return jnp.array(_stress(at, c))


def traction(at: At, c: Mapping[str, Array]) -> tuple[Any, ...]:
    """The force on a unit of area of the solid's boundary. Its integral over a support is the reaction."""
    axes = axes_of(at)
    return tuple(
        sum(entry * at.normal(axis) for entry, axis in zip(row, axes, strict=False))
        for row in _stress(at, c)[: len(axes)]
    )


def von_mises(at: At, c: Mapping[str, Array]) -> Array:
    """The equivalent stress, to compare with a yield strength."""
    tensor = stress(at, c)
    return jnp.sqrt(1.5 * jnp.sum((tensor - jnp.trace(tensor) / 3 * jnp.eye(3)) ** 2))


def _stress(at: At, c: Mapping[str, Array]) -> list[list[Any]]:
    axes, confined = axes_of(at), c.get("plane_strain", 1.0)
    shear = c["E"] / (2 * (1 + c["nu"]))
    # A thin plate is free to change its thickness, which softens it.
    lame = 2 * shear * c["nu"] / (1 - (1 + confined) * c["nu"])
    swelling = lame * sum(at.d(COMPONENTS[axis], axis) for axis in axes)
    rows: list[list[Any]] = [[0.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, confined * swelling]]
    for i, a in enumerate(axes):
        for j, b in enumerate(axes):
            strained = shear * (at.d(COMPONENTS[a], b) + at.d(COMPONENTS[b], a))
            rows[i][j] = strained + swelling if i == j else strained
    return rows


def _pressed(pressure: Function, at: At, c: Any) -> list[Array]:
    return [-pressure(at, c) * at.normal(axis) for axis in axes_of(at)]


def _supported(held: Mapping[str, Function], forces: list[Function], at: At, c: Any) -> tuple[Array, ...]:
    fields = [COMPONENTS[axis] for axis in axes_of(at)]
    if len(held) == len(fields):
        return tuple(at.d(field) - held[field](at, c) for field in fields)
    parts = zip(fields, traction(at, c), *(force(at, c) for force in forces), strict=True)
    return tuple(at.d(f) - held[f](at, c) if f in held else own - sum(given) for f, own, *given in parts)
