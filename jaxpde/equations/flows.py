"""Incompressible flow in a window, for velocity readings to pin down."""

from collections.abc import Mapping

from jaxtyping import Array

from jaxpde.physics.at import At
from jaxpde.physics.domain import Domain
from jaxpde.physics.problem import Coefficient, Problem


def navier_stokes(domain: Domain, viscosity: Coefficient, advection: Coefficient = 1.0) -> Problem:
    """The velocity u, v and the pressure p over x, y and t, at unit density.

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

    coefficients = {"advection": advection, "viscosity": viscosity}
    return Problem(domain, ("u", "v", "p"), residual, coefficients=coefficients)
