"""Heat conduction in solids."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from jaxtyping import Array

from jaxpde.equations.axes import weighted
from jaxpde.equations.loads import Function, Loads, check_apart
from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At
from jaxpde.physics.conditions import Condition, Interface
from jaxpde.physics.problem import Coefficient, Problem


def conduction(
    domain: Domain,
    conductivity: Coefficient,
    *,
    source: Any = 0.0,
    temperatures: Mapping[str, Any] | None = None,
    fluxes: Mapping[str, Any] | None = None,
    convection: Mapping[str, tuple[Any, Any]] | None = None,
    capacity: Coefficient | None = None,
    initial: Any = None,
    regions: Mapping[str, Domain] | None = None,
    contacts: Mapping[tuple[str, str], Any] | None = None,
) -> Problem:
    """The temperature T in capacity T_t = div(k grad T) + source. The conductivity is `c["k"]`.

    A boundary that is not listed is insulated. Any value but the conductivity and the capacity may also
    be a function of `at` and `c`. The coordinates r and z mean a body of revolution, and r alone a cylinder.

    Args:
        source: The heat released in a unit of volume.
        temperatures, fluxes: By boundary, the temperature, or the heat that enters a unit of area.
        convection: By boundary, the heat transfer coefficient and the temperature of the surroundings.
        capacity, initial: For a domain with t: density times specific heat, and the first temperature.
        contacts: The contact resistance of pairs of regions. Other pairs are in perfect contact.
    """
    evolves, space = "t" in domain.coordinates, [name for name in domain.coordinates if name != "t"]
    if [capacity is not None, initial is not None] != [evolves] * 2:
        raise ValueError("Give capacity and initial if the domain has the time t, and neither if it has not.")
    loads = Loads(domain, k=conductivity, **({"capacity": capacity} if evolves else {}))
    heating, conditions = loads.scalar("source", source), dict[str, Any]()

    def residual(at: At, c: Mapping[str, Array]) -> Array:
        conducted = sum(at.d(weighted(at, c["k"] * at.d("T", axis)), axis) for axis in space)
        gain = conducted + weighted(at, heating(at, c))
        return gain - weighted(at, c["capacity"] * at.T_t) if evolves else gain

    if evolves:
        conditions["initial"] = Condition("t_min", partial(_held, loads.scalar("initial", initial)))
    for edge, value in loads.on_edges("temperatures", temperatures):
        loads.check_holdable(edge)
        conditions[f"temperature on {edge}"] = Condition(
            edge, partial(_held, loads.scalar(f"T_{edge}", value))
        )
    gains: dict[str, list[Function]] = {}
    for edge, value in loads.on_edges("fluxes", fluxes, symmetry=0):
        gains[edge] = [loads.scalar(f"flux_{edge}", value)]
    for edge, pair in loads.on_edges("convection", convection):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"convection takes (coefficient, temperature) for {edge!r}, not {pair!r}.")
        film, ambient = loads.scalar(f"h_{edge}", pair[0]), loads.scalar(f"ambient_{edge}", pair[1])
        gains.setdefault(edge, []).append(partial(_convected, film, ambient))
    check_apart(temperatures=temperatures, fluxes=fluxes, convection=convection)
    conditions |= {f"flux on {edge}": Condition(edge, partial(_balanced, own)) for edge, own in gains.items()}
    if loads.free:
        conditions["insulated"] = Condition(loads.free, partial(_balanced, []))
    if loads.axis:
        conditions["axis"] = Condition(loads.axis, lambda at, c: c["k"] * at.T_n)
    for (first, second), value in (contacts or {}).items():
        drop = partial(_drop, loads.scalar(f"resistance_{first}_{second}", value))
        conditions[f"contact of {first} and {second}"] = Interface(first, second, _continuous, drop)
    if regions or getattr(domain, "regions", None):
        conditions["joint"] = Interface(..., ..., _continuous)
    return Problem(
        domain, "T", residual, coefficients=loads.coefficients, conditions=conditions, regions=regions
    )


def _held(value: Function, at: At, c: Any) -> Array:
    return at.T - value(at, c)


def _convected(film: Function, ambient: Function, at: At, c: Any) -> Array:
    return film(at, c) * (ambient(at, c) - at.T)


def _balanced(gains: list[Function], at: At, c: Any) -> Array:
    return weighted(at, c["k"] * at.T_n - sum(gain(at, c) for gain in gains))


def _continuous(at: At, c: Any) -> tuple[Array, Array]:
    return at.T, weighted(at, c["k"] * at.T_n)


def _drop(resistance: Function, at: At, c: Any) -> tuple[Array, float]:
    return resistance(at, c) * c["k"] * at.T_n, 0.0
