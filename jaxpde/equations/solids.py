"""Small deformations of isotropic elastic solids."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Real
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpde.equations.axes import COMPONENTS, axes_of, checked_axes, is_radial, weighted
from jaxpde.equations.loads import Function, Loads, check_apart, is_function
from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At
from jaxpde.physics.coefficients import ByRegion
from jaxpde.physics.conditions import Condition, Interface
from jaxpde.physics.problem import Coefficient, Problem
from jaxpde.physics.terms.sources import Profile
from jaxpde.physics.unknowns import Unknown
from jaxpde.validation import check_choice, check_mapping

# Within this share of the largest radius, a stress takes its hoop strain u / r from the limit u_r. The
# quotient magnifies an error in u by the inverse of the share, and the limit errs by its square.
_CORE = 1e-4
# Each axis' row in a stress. That of a body of revolution has r, the hoop direction and z.
_INDEX = {"x": 0, "y": 1, "z": 2, "r": 0}


def elasticity(
    domain: Domain,
    young: Coefficient,
    poisson: Coefficient,
    *,
    displacements: Mapping[str, Mapping[str, Any]],
    tractions: Mapping[str, Any] | None = None,
    pressures: Mapping[str, Any] | None = None,
    body_force: Sequence[Any] | Function | None = None,
    expansion: Coefficient | None = None,
    temperature: Any = None,
    reference: Coefficient = 0.0,
    plane: str | None = None,
    regions: Mapping[str, Domain] | None = None,
) -> Problem:
    """The displacements u, v and w along x, y and z, in div(stress) + body_force = 0.

    What is not listed is free of load, and regions are bonded. A displacement or a load may also be a
    function of `at` and `c`. The moduli are `c["E"]` and `c["nu"]`. The coordinates r and z mean a body of
    revolution, with u along r and w along z, and r alone a cylinder.

    Args:
        displacements: By boundary, the components that are held: `{"x_min": {"u": 0, "v": 0}}` is a
            clamp, and `{"x_min": {"u": 0}}` a roller or a plane of symmetry.
        tractions, pressures: By boundary, the force on a unit of area: a vector, or an inward pressure.
        expansion, temperature: The strain for each degree, and the rise in temperature: a number, a `Table`,
            a function of the place and of `c`, or the `Solution` of a problem of heat.
        reference: What is taken from `temperature` to give the rise, as for a solution in kelvin.
        plane: "stress" for a thin plate or disk, or "strain" for a long body. In x and y the default is
            "stress", and in r alone it is "strain".
    """
    if (expansion is None) != (temperature is None) or (expansion is None and not _is_zero(reference)):
        raise ValueError("A thermal strain needs both expansion and temperature. Give both, or neither.")
    material = {"E": young, "nu": poisson}
    if expansion is not None:
        # As coefficients, so that `stress` can read them from the solution.
        thermal = {"expansion": expansion, "temperature": temperature, "reference": reference}
        material |= {name: _as_coefficient(name, own) for name, own in thermal.items()}
    return _solid(domain, material, displacements, tractions, pressures, body_force, plane, regions)


def vibration(
    domain: Domain,
    young: Coefficient,
    poisson: Coefficient,
    density: Coefficient,
    *,
    clamped: str | Sequence[str] = (),
    displacements: Mapping[str, Mapping[str, Any]] | None = None,
    plane: str | None = None,
    regions: Mapping[str, Domain] | None = None,
) -> Problem:
    """The free vibration of an elastic solid, for `jp.modes`. Its unknown is the "frequency", in hertz.

    What is not listed is free. Over r and z it has only the modes that are alike all round the axis, without
    torsion, and in a plane only those that stay in it.

    Args:
        clamped: The boundaries that do not move.
        displacements: By boundary, the components that are zero, as in `{"x_min": {"u": 0}}`.
    """
    fields = [COMPONENTS[axis] for axis in checked_axes(domain, "xy", "xyz", "rz", "r")]
    if isinstance(density, Real) and not float(density) > 0:
        raise ValueError(f"The density must be above zero, not {density}.")
    edges = [clamped] if isinstance(clamped, str) else clamped
    if not isinstance(edges, Collection) or isinstance(edges, Mapping):
        raise ValueError(f"clamped takes the name of a boundary, or a list of them, not {clamped!r}.")
    for edge in edges:
        check_choice("boundary in clamped:", edge, domain.boundaries)
    check_mapping("displacements", displacements := displacements or {}, '{"x_min": {"u": 0}}')
    check_apart(clamped=edges, displacements=displacements)

    def inertia(at: At, c: Mapping[str, Array]) -> list[Array]:
        return [(2 * jnp.pi * c["frequency"]) ** 2 * c["density"] * at.d(field) for field in fields]

    material = {"E": young, "nu": poisson, "density": density, "frequency": Unknown(1.0)}
    held = {edge: dict.fromkeys(fields, 0.0) for edge in edges} | dict(displacements)
    return _solid(domain, material, held, None, None, inertia, plane, regions)


def _solid(
    domain: Domain,
    material: Mapping[str, Any],
    displacements: Mapping[str, Mapping[str, Any]],
    tractions: Mapping[str, Any] | None,
    pressures: Mapping[str, Any] | None,
    body_force: Sequence[Any] | Function | None,
    plane: str | None,
    regions: Mapping[str, Domain] | None,
) -> Problem:
    axes, loads = checked_axes(domain, "xy", "xyz", "rz", "r"), Loads(domain, **material)
    poisson = material["nu"]
    fields, conditions = [COMPONENTS[axis] for axis in axes], dict[str, Any]()
    if "z" not in axes:
        check_choice("plane", plane := plane or ("strain" if axes == "r" else "stress"), ("stress", "strain"))
        loads.coefficients["plane_strain"] = float(plane == "strain")
    elif plane is not None:
        raise ValueError("plane says what happens along z, and the domain has that coordinate. Leave it out.")
    if isinstance(poisson, int | float) and not -1 < poisson < 0.5 + 1e-9 * (plane == "stress"):
        raise ValueError(f"Poisson's ratio must lie between -1 and 0.5, not at {poisson}.")
    if loads.reaches_axis:
        loads.coefficients["core_radius"] = _CORE * domain.bounds["r"][1]
    weight = loads.vector("body_force", [0.0] * len(axes) if body_force is None else body_force, axes)

    def residual(at: At, c: Mapping[str, Array]) -> tuple[Array, ...]:
        tensor = _fluxes(at, c)
        balances = [
            sum(at.d(tensor[_INDEX[a]][_INDEX[b]], b) for b in axes) + weighted(at, force)
            for a, force in zip(axes, weight(at, c), strict=True)
        ]
        if "r" in axes:  # the hoop stress pulls a ring inward
            balances[0] -= tensor[1][1] / at.r
        return tuple(balances)

    held: dict[str, dict[str, Function]] = {}
    forces: dict[str, list[Function]] = {}
    for edge, values in loads.on_edges("displacements", displacements, symmetry={"u": 0}):
        loads.check_holdable(edge)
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
        conditions["unloaded"] = Condition(loads.free, _outflux)
    if loads.axis:
        conditions["axis"] = Condition(loads.axis, _symmetric)
    if regions or getattr(domain, "regions", None):
        conditions["bond"] = Interface(..., ..., lambda at, c: (*map(at.d, fields), *_outflux(at, c)))
    return Problem(
        domain, fields, residual, coefficients=loads.coefficients, conditions=conditions, regions=regions
    )


def stress(at: At, c: Mapping[str, Array]) -> Float[Array, "3 3"]:
    """The stress of an `elasticity` problem: `solution.evaluate(lambda at, c: stress(at, c)[0, 0], ...)`.

    Its rows are x, y and z; or r, the hoop direction and z.
    """
    return jnp.array(_stress(at, c))


def traction(at: At, c: Mapping[str, Array]) -> tuple[Any, ...]:
    """The force on a unit of area of the solid's boundary. Its integral over a support is the reaction."""
    return _on_normal(at, axes_of(at), _stress(at, c))


def von_mises(at: At, c: Mapping[str, Array]) -> Array:
    """The equivalent stress, to compare with a yield strength."""
    tensor = stress(at, c)
    return jnp.sqrt(1.5 * jnp.sum((tensor - jnp.trace(tensor) / 3 * jnp.eye(3)) ** 2))


def _is_zero(value: Any) -> bool:
    return isinstance(value, Real) and value == 0


def _as_coefficient(name: str, value: Any) -> Any:
    if isinstance(value, ByRegion):
        return ByRegion({region: _as_coefficient(name, own) for region, own in value.values.items()})
    return Profile(name, value) if is_function(value) else value


def _stress(at: At, c: Mapping[str, Array]) -> list[list[Any]]:
    if not is_radial(at):
        return _hooke(at, c, at.d, _thermal_strain(c))
    core = c.get("core_radius", 0.0)
    return _hooke(at, c, at.d, _thermal_strain(c), (at.r * at.u + core**2 * at.u_r) / (at.r**2 + core**2))


def _fluxes(at: At, c: Mapping[str, Array]) -> list[list[Any]]:
    """The stress, times r where there is one. That needs no quotient, and so is finite on the axis."""
    thermal = None if (strain := _thermal_strain(c)) is None else weighted(at, strain)
    return _hooke(at, c, lambda *read: weighted(at, at.d(*read)), thermal, at.u if is_radial(at) else None)


def _thermal_strain(c: Mapping[str, Array]) -> Array | None:
    if not {"expansion", "temperature", "reference"} <= set(c):
        return None
    return c["expansion"] * (c["temperature"] - c["reference"])


def _hooke(
    at: At, c: Mapping[str, Array], slope: Callable[..., Any], thermal: Any, hoop: Any = None
) -> list[list[Any]]:
    axes, confined = axes_of(at), c.get("plane_strain", 1.0)
    shear = c["E"] / (2 * (1 + c["nu"]))
    # A thin plate is free to change its thickness, which softens it.
    lame = 2 * shear * c["nu"] / (1 - (1 + confined) * c["nu"])
    dilation = sum(slope(COMPONENTS[axis], axis) for axis in axes)
    swelling = lame * (dilation if hoop is None else dilation + hoop)
    if thermal is not None:
        swelling -= (2 * shear + (2 + confined) * lame) * thermal
    rows: list[list[Any]] = [[0.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, confined * swelling]]
    for a, b in product(axes, repeat=2):
        strained = shear * (slope(COMPONENTS[a], b) + slope(COMPONENTS[b], a))
        rows[_INDEX[a]][_INDEX[b]] = strained + swelling if a == b else strained
    if hoop is not None:
        rows[1][1] = 2 * shear * hoop + swelling
    return rows


def _on_normal(at: At, axes: str, tensor: list[list[Any]]) -> tuple[Any, ...]:
    return tuple(sum(tensor[_INDEX[a]][_INDEX[b]] * at.normal(b) for b in axes) for a in axes)


def _outflux(at: At, c: Mapping[str, Array]) -> tuple[Any, ...]:
    return _on_normal(at, axes_of(at), _fluxes(at, c))


def _symmetric(at: At, c: Any) -> tuple[Array, ...]:
    """On the axis nothing moves outward, and nothing is sheared."""
    return (at.u,) if axes_of(at) == "r" else (at.u, at.w_r + at.u_z)


def _pressed(pressure: Function, at: At, c: Any) -> list[Array]:
    return [-pressure(at, c) * at.normal(axis) for axis in axes_of(at)]


def _supported(held: Mapping[str, Function], forces: list[Function], at: At, c: Any) -> tuple[Array, ...]:
    fields = [COMPONENTS[axis] for axis in axes_of(at)]
    if len(held) == len(fields):
        return tuple(at.d(field) - held[field](at, c) for field in fields)
    parts = zip(fields, _outflux(at, c), *(force(at, c) for force in forces), strict=True)
    return tuple(
        at.d(f) - held[f](at, c) if f in held else own - weighted(at, sum(given)) for f, own, *given in parts
    )
