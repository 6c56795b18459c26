"""Incompressible flow: between walls, or in a window for velocity readings to pin down."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from jaxtyping import Array

from jaxpde.equations.axes import COMPONENTS, axes_of, checked_axes, on_the_axis, weighted
from jaxpde.equations.loads import Function, Loads, check_apart
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import At
from jaxpde.physics.conditions import Condition, Integral
from jaxpde.physics.problem import Coefficient, Problem


def navier_stokes(domain: Domain, viscosity: Coefficient, advection: Coefficient = 1.0) -> Problem:
    """The velocity u, v and the pressure p over x, y and t, at unit density; or u, w and p over r, z and t.

    It has no conditions: give it readings by `with_observations`. Those of velocity alone fix the
    pressure up to a function of time.
    """

    def residual(at: At, c: Mapping[str, Array]) -> tuple[Array, ...]:
        carried_u, carried_v = at.u * at.u_x + at.v * at.u_y, at.u * at.v_x + at.v * at.v_y
        return (
            at.u_t + c["advection"] * carried_u + at.p_x - c["viscosity"] * at.laplacian("u"),
            at.v_t + c["advection"] * carried_v + at.p_y - c["viscosity"] * at.laplacian("v"),
            at.u_x + at.v_y,
        )

    def revolved(at: At, c: Mapping[str, Array]) -> tuple[Array, ...]:
        radial, axial, mass = _revolved(at, c["advection"], c["viscosity"])
        return at.r * at.u_t + radial, at.r * at.w_t + axial, mass

    coefficients = {"advection": advection, "viscosity": viscosity}
    if isinstance(domain, Domain) and on_the_axis(domain, domain.boundaries):
        return Problem(domain, ("u", "w", "p"), revolved, coefficients=coefficients)
    return Problem(domain, ("u", "v", "p"), residual, coefficients=coefficients)


def steady_flow(
    domain: Domain,
    viscosity: Coefficient,
    density: Coefficient = 1.0,
    *,
    inlets: Mapping[str, Any],
    outlets: str | Sequence[str] = (),
) -> Problem:
    """The velocity u, v and w along x, y and z, and the pressure p, of a fluid of one dynamic viscosity.

    A boundary that is not listed is a wall at rest. A density of zero gives Stokes flow. The
    coordinates r and z mean a flow about the axis z with no swirl, with u along r and w along z.

    Args:
        inlets: By boundary, the velocity as a vector or as a function of `at` and `c`. A moving wall is
            given in the same way.
        outlets: Where the fluid leaves freely, with viscosity * u_n = p * n. Without any, the mean
            pressure is zero.
    """
    axes = checked_axes(domain, "xy", "xyz", "rz")
    return _between_walls(domain, axes, viscosity, density, inlets, outlets, None)


def flow(
    domain: Domain,
    viscosity: Coefficient,
    density: Coefficient = 1.0,
    *,
    inlets: Mapping[str, Any],
    outlets: str | Sequence[str] = (),
    initial: Any = None,
) -> Problem:
    """The same as `steady_flow`, on a domain with the time t.

    Without an outlet, the pressure is zero at one place, which the report names.

    Args:
        initial: The first velocity, as a vector, a function of `at` and `c`, or a solution of
            `steady_flow`. By default the fluid is at rest.
    """
    axes = checked_axes(domain, "txy", "txyz", "rtz").replace(TIME, "")
    first = (0.0,) * len(axes) if initial is None else initial
    return _between_walls(domain, axes, viscosity, density, inlets, outlets, first)


def _between_walls(
    domain: Domain,
    axes: str,
    viscosity: Coefficient,
    density: Coefficient,
    inlets: Mapping[str, Any],
    outlets: str | Sequence[str],
    initial: Any,
) -> Problem:
    loads, evolves = Loads(domain, viscosity=viscosity, density=density), initial is not None
    velocity, conditions = [COMPONENTS[axis] for axis in axes], dict[str, Any]()

    def residual(at: At, c: Mapping[str, Array]) -> tuple[Any, ...]:
        *forces, mass = balances(at, c)
        gains = [weighted(at, c["density"] * at.d(field, TIME)) for field in velocity]
        return *map(operator.add, gains, forces), mass

    def balances(at: At, c: Mapping[str, Array]) -> tuple[Any, ...]:
        if axes == "rz":
            return _revolved(at, c["density"], c["viscosity"])
        momentum = [
            c["density"] * sum(at.d(COMPONENTS[along]) * at.d(field, along) for along in axes)
            + at.d("p", axis)
            - c["viscosity"] * at.laplacian(field)
            for field, axis in zip(velocity, axes, strict=True)
        ]
        return *momentum, sum(map(at.d, velocity, axes))

    def outflow(at: At, c: Mapping[str, Array]) -> list[Array]:
        return [weighted(at, c["viscosity"] * at.d(COMPONENTS[a], "n") - at.p * at.normal(a)) for a in axes]

    for edge, value in loads.on_edges("inlets", inlets):
        conditions[f"inlet {edge}"] = Condition(
            edge, partial(_moving, loads.vector(f"velocity_{edge}", value, axes))
        )
    exits = dict(loads.on_edges("outlets", dict.fromkeys([outlets] if isinstance(outlets, str) else outlets)))
    check_apart(inlets=inlets, outlets=exits)
    for edge in *inlets, *loads.free:
        loads.check_holdable(edge)
    if loads.axis:
        conditions["axis"] = Condition(loads.axis, lambda at, c: (at.u, c["viscosity"] * at.w_n))
    if loads.free:
        conditions["walls"] = Condition(loads.free, lambda at, c: tuple(map(at.d, velocity)))
    if exits:
        conditions["outlets"] = Condition([*exits], outflow)
    elif not evolves:
        conditions["level"] = Integral(lambda at, c: weighted(at, at.p))
    if evolves:
        conditions["initial"] = Condition("t_min", partial(_moving, loads.vector("initial", initial, axes)))
    equations = residual if evolves else balances
    return Problem(
        domain,
        (*velocity, "p"),
        equations,
        coefficients=loads.coefficients,
        conditions=conditions,
        regions={},
    )


def fluid_force(at: At, c: Mapping[str, Array]) -> tuple[Array, ...]:
    """The force of a flow on a unit of area of its boundary. Its integral is the drag and lift."""
    axes = axes_of(at)
    return tuple(
        at.p * at.normal(a)
        - c["viscosity"] * sum((at.d(COMPONENTS[a], b) + at.d(COMPONENTS[b], a)) * at.normal(b) for b in axes)
        for a in axes
    )


def _revolved(at: At, inertia: Array, viscosity: Array) -> tuple[Array, Array, Array]:
    """The steady balances of momentum along r and z, and of mass, on a ring: each has the factor r."""

    def momentum(axis: str) -> Array:
        field = COMPONENTS[axis]
        fluxes = {b: viscosity * at.d(field, b) - (at.p if b == axis else 0.0) for b in "rz"}
        carried = at.u * at.d(field, "r") + at.w * at.d(field, "z")
        return at.r * inertia * carried - sum(at.d(at.r * flux, b) for b, flux in fluxes.items())

    return momentum("r") + viscosity * at.u / at.r - at.p, momentum("z"), at.r * (at.u_r + at.w_z) + at.u


def _moving(velocity: Function, at: At, c: Any) -> list[Array]:
    return [at.d(COMPONENTS[axis]) - given for axis, given in zip(axes_of(at), velocity(at, c), strict=True)]
