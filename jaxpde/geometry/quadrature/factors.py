"""A domain as a product of factors in one, two or three coordinates."""

from typing import Protocol

from jaxpde.geometry.domain import EVERYWHERE, Box, Domain, Product
from jaxpde.geometry.quadrature.gauss import Floats, Orders, Rule
from jaxpde.geometry.quadrature.line import Extent, Line
from jaxpde.geometry.quadrature.plane import Plane
from jaxpde.geometry.quadrature.space import Space
from jaxpde.geometry.quadrature.tracing import trace


class Factor(Protocol):
    def is_full(self, low: Floats, high: Floats, sides: str) -> bool: ...

    def extent(self, low: Floats, high: Floats, sides: str) -> Extent: ...

    def volume(self, low: Floats, high: Floats, order: Orders, sides: str) -> Rule: ...

    def boundary(self, low: Floats, high: Floats, order: Orders) -> list[tuple[str, Rule]]: ...

    def flats(self) -> list[list[float]]: ...


def without(domain: Domain, coordinate: str) -> Domain | None:
    """The other factor of a domain that is a product with a range of `coordinate`; None if it is not one."""
    key = "without", coordinate
    if key not in domain._cache:
        rest = None
        if len(domain.bounds) > 1 and coordinate in domain.bounds and _caps(domain, coordinate) is not None:
            rest = domain._section(coordinate, sum(domain.bounds[coordinate]) / 2, 0.0)
        domain._cache[key] = rest
    return domain._cache[key]


def supports(domain: Domain) -> bool:
    """Whether there are rules for the domain: no more than three coordinates may be tied together."""
    return has_rules(domain) and all(
        isinstance(part, Line) or len(names) <= 3 for names, part in _parts(domain)
    )


def has_rules(domain: Domain) -> bool:
    """Whether all its shapes have surfaces that rules can follow, which a CAD solid has not."""
    return all(shape._has_rules for shape, _, _ in domain._shapes(domain.bounds))


def factors(domain: Domain) -> list[tuple[list[int], Factor]]:
    """Each factor, with the positions of its coordinates among the domain's."""
    if "factors" not in domain._cache:
        domain._cache["factors"] = [
            ([domain.coordinates.index(name) for name in names], _factor(part))
            for names, part in _parts(domain)
        ]
    return domain._cache["factors"]


def _factor(part: Domain | Line) -> Factor:
    if isinstance(part, Line):
        return part
    if not has_rules(part):
        raise ValueError(
            'Boxes cannot be cut by the surfaces of a CAD solid. Solve on it with method="elements".'
        )
    slack = list(part._slack.values())
    if len(slack) > 3:
        raise ValueError(
            f"The shape of the domain ties {', '.join(part.coordinates)} together, and exact quadrature "
            "follows at most three coordinates. Write it as a product with '*', or use a method that samples."
        )
    if len(slack) == 2:
        return Plane(trace(part, part.coordinates, slack), slack)
    return Line.of(part) if len(slack) == 1 else Space(part)


def _parts(domain: Domain) -> list[tuple[tuple[str, ...], Domain | Line]]:
    if isinstance(domain, Product):
        return _parts(domain.first) + _parts(domain.second)
    for coordinate in reversed(domain.coordinates):
        caps = _caps(domain, coordinate)
        if caps and len(caps[0]) == len(caps[1]) == 1:
            low, high = domain.bounds[coordinate]
            line = Line([(low, -1.0, caps[0].pop()), (high, 1.0, caps[1].pop())], domain._slack[coordinate])
            rest = domain._section(coordinate, (low + high) / 2, 0.0)
            if rest is not None:
                return [*([] if rest is EVERYWHERE else _parts(rest)), ((coordinate,), line)]
    return [(domain.coordinates, domain)]


def _caps(domain: Domain, coordinate: str) -> tuple[set[str], set[str]] | None:
    """The names of the two ends, if the domain is the same at every value of the coordinate."""
    (low, high), slack = domain._frame[coordinate], domain._slack[coordinate]
    caps: tuple[set[str], set[str]] = set(), set()
    for shape, _, sign in domain._shapes(domain.bounds):
        if coordinate not in shape.bounds:
            continue
        start, end = shape.bounds[coordinate]
        if end <= low + slack or start >= high - slack:
            continue
        if not isinstance(shape, Box) or start > low + slack or end < high - slack:
            return None
        if sign > 0:
            caps[0].add(shape._face(coordinate, "min"))
            caps[1].add(shape._face(coordinate, "max"))
    return caps
