"""Heat conduction in solids."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

from jaxtyping import Array

from jaxpde.equations.axes import weighted
from jaxpde.equations.loads import Function, Loads, check_apart
from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At
from jaxpde.physics.conditions import Condition, Interface
from jaxpde.physics.problem import Coefficient, Problem

STEFAN_BOLTZMANN = 5.670374419e-8  # W/(m2 K4)


def conduction(
    domain: Domain,
    conductivity: Coefficient | Function,
    *,
    source: Any = 0.0,
    temperatures: Mapping[str, Any] | None = None,
    fluxes: Mapping[str, Any] | None = None,
    convection: Mapping[str, tuple[Any, Any]] | None = None,
    radiation: Mapping[str, tuple[Any, Any]] | None = None,
    capacity: Coefficient | Function | None = None,
    initial: Any = None,
    regions: Mapping[str, Domain] | None = None,
    contacts: Mapping[tuple[str, str], Any] | None = None,
) -> Problem:
    """The temperature T in capacity T_t = div(k grad T) + source.

    A boundary that is not listed is insulated. Any value may also be a function of `at` and `c`, as in
    `conductivity=lambda at, c: 15 + 0.01 * at.T`. A conductivity that is no function is `c["k"]`.
    The coordinates r and z mean a body of revolution, and r alone a cylinder.

    Args:
        source: The heat released in a unit of volume.
        temperatures, fluxes: By boundary, the temperature, or the heat that enters a unit of area.
        convection: By boundary, the heat transfer coefficient and the temperature of the surroundings.
        radiation: By boundary, the emissivity and the temperature of the surroundings. All temperatures must
            then be in kelvin, and the other units SI.
        capacity, initial: For a domain with t: density times specific heat, and the first temperature.
        contacts: The contact resistance of pairs of regions. Other pairs are in perfect contact.
    """
    evolves, space = "t" in domain.coordinates, [name for name in domain.coordinates if name != "t"]
    if [capacity is not None, initial is not None] != [evolves] * 2:
        raise ValueError("Give capacity and initial if the domain has the time t, and neither if it has not.")
    loads, conditions = Loads(domain), dict[str, Any]()
    k = loads.scalar("k", conductivity)
    storing = loads.scalar("capacity", capacity) if evolves else None
    heating = loads.scalar("source", source)

    def residual(at: At, c: Mapping[str, Array]) -> Array:
        conducted = sum(at.d(weighted(at, k(at, c) * at.d("T", axis)), axis) for axis in space)
        gain = conducted + weighted(at, heating(at, c))
        return gain - weighted(at, storing(at, c) * at.T_t) if storing else gain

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
        _check_pair("convection", "coefficient", edge, pair)
        film, ambient = loads.scalar(f"h_{edge}", pair[0]), loads.scalar(f"ambient_{edge}", pair[1])
        gains.setdefault(edge, []).append(partial(_convected, film, ambient))
    for edge, pair in loads.on_edges("radiation", radiation):
        _check_pair("radiation", "emissivity", edge, pair)
        _check_radiation(edge, *pair)
        surface = loads.scalar(f"emissivity_{edge}", pair[0]), loads.scalar(f"surroundings_{edge}", pair[1])
        gains.setdefault(edge, []).append(partial(_radiated, *surface))
    check_apart(temperatures=temperatures, fluxes=fluxes, convection=convection, radiation=radiation)
    conditions |= {
        f"flux on {edge}": Condition(edge, partial(_balanced, k, own)) for edge, own in gains.items()
    }
    if loads.free:
        conditions["insulated"] = Condition(loads.free, partial(_balanced, k, []))
    if loads.axis:
        conditions["axis"] = Condition(loads.axis, lambda at, c: k(at, c) * at.T_n)
    for (first, second), value in (contacts or {}).items():
        drop = partial(_drop, k, loads.scalar(f"resistance_{first}_{second}", value))
        conditions[f"contact of {first} and {second}"] = Interface(
            first, second, partial(_continuous, k), drop
        )
    if regions or getattr(domain, "regions", None):
        conditions["joint"] = Interface(..., ..., partial(_continuous, k))
    return Problem(
        domain, "T", residual, coefficients=loads.coefficients, conditions=conditions, regions=regions
    )


def _check_pair(what: str, first: str, edge: str, pair: Any) -> None:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{what} takes ({first}, temperature) for {edge!r}, not {pair!r}.")


def _check_radiation(edge: str, emissivity: Any, surroundings: Any) -> None:
    if isinstance(emissivity, Real) and not 0 <= float(emissivity) <= 1:
        raise ValueError(f"The emissivity of {edge!r} must lie between 0 and 1, not at {emissivity}.")
    if isinstance(surroundings, Real) and surroundings < 0:
        raise ValueError(f"Radiation needs kelvin, and the surroundings of {edge!r} are at {surroundings}.")


def _held(value: Function, at: At, c: Any) -> Array:
    return at.T - value(at, c)


def _convected(film: Function, ambient: Function, at: At, c: Any) -> Array:
    return film(at, c) * (ambient(at, c) - at.T)


def _radiated(emissivity: Function, surroundings: Function, at: At, c: Any) -> Array:
    return STEFAN_BOLTZMANN * emissivity(at, c) * (surroundings(at, c) ** 4 - at.T**4)


def _balanced(k: Function, gains: list[Function], at: At, c: Any) -> Array:
    return weighted(at, k(at, c) * at.T_n - sum(gain(at, c) for gain in gains))


def _continuous(k: Function, at: At, c: Any) -> tuple[Array, Array]:
    return at.T, weighted(at, k(at, c) * at.T_n)


def _drop(k: Function, resistance: Function, at: At, c: Any) -> tuple[Array, float]:
    return resistance(at, c) * k(at, c) * at.T_n, 0.0
