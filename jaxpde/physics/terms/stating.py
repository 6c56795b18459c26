"""From what a user states, an equation and conditions, to terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.physics.conditions import Condition, Integral, Interface, Periodic, Residual
from jaxpde.physics.terms.joints import meetings
from jaxpde.physics.terms.kinds import Boundary, Equation, Joint, Pin, Seam, Total
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.term import EQUATION, OBSERVATIONS, Term
from jaxpde.physics.terms.tracing import Formula, as_vector, trace
from jaxpde.validation import check_choice


class Statement:
    """The `terms`: the equation, and then the conditions."""

    def __init__(
        self, domain: Domain, scope: Scope, residual: Residual, conditions: Mapping[str, Any]
    ) -> None:
        self.domain, self.scope, self.conditions = domain, scope, conditions
        formula = self._trace("residual", residual)
        self.equation = Equation(EQUATION, formula.reads, formula.size, (), formula)
        self.terms = (
            self.equation,
            *(term for pair in conditions.items() for term in self._condition(*pair)),
        )

    def _condition(self, name: str, entry: Any) -> list[Term]:
        if not isinstance(name, str) or name in (EQUATION, OBSERVATIONS, "loss"):
            raise ValueError(f"A condition cannot be called {name!r}. Give it another name.")
        makers: dict[type, Any] = {
            Condition: self._local,
            Periodic: self._seam,
            Interface: self._joint,
            Integral: self._total,
        }
        make = next((make for kind, make in makers.items() if isinstance(entry, kind)), None)
        if make is None:
            raise ValueError(
                f"Condition {name!r} must be a jp.Condition, jp.Periodic, jp.Interface or jp.Integral, "
                f"not {entry!r}."
            )
        try:
            return list(make(name, entry))
        except ValueError as error:
            if f"condition {name!r}" in str(error):
                raise
            raise ValueError(f"Condition {name!r}: {error}") from None

    def _local(self, name: str, entry: Condition) -> Iterator[Term]:
        is_point = isinstance(entry.on, dict)
        for place in entry.on:
            if is_point:
                check_choice("coordinate", place, self.domain.coordinates)
            else:
                self.domain.check_boundary(place)
        formula = self._trace(f"condition {name!r}", entry.residual, on_edge=not is_point)
        if isinstance(entry.on, dict):
            yield Pin(name, formula.reads, formula.size, (), formula, tuple(entry.on.items()))
        else:
            yield Boundary(name, formula.reads, formula.size, tuple(entry.on), formula)

    def _seam(self, name: str, entry: Periodic) -> Iterator[Term]:
        """An equation of order k along the coordinate needs the derivatives below k to match."""
        coordinate, names = entry.coordinate, self.scope.names
        check_choice("coordinate", coordinate, self.domain.coordinates)
        if not {f"{coordinate}_min", f"{coordinate}_max"} <= set(self.domain.boundaries):
            raise ValueError(
                f"Periodic needs the two flat faces {coordinate}_min and {coordinate}_max of a Box."
            )
        reads = []
        for field in names.fields:
            orders = [names.order(d, coordinate) for read, d in self.equation.reads if read == field]
            reads += [(field, (coordinate,) * order) for order in range(max([1, *orders]))]
        yield Seam(name, tuple(reads), len(reads), (coordinate,))

    def _joint(self, name: str, entry: Interface) -> Iterator[Term]:
        regions, pairs, jump = list(self.scope.regions), self._pairs(entry), entry.jump
        formula = self._trace(f"condition {name!r}", entry.equal, on_edge=True)
        size, fields, is_complex = formula.size, len(self.scope.names.declared), formula.is_complex
        if jump:
            own = trace(f"jump of condition {name!r}", jump, self.scope, on_edge=True)
            if len(own.is_complex) != len(is_complex):
                raise ValueError(
                    f"It holds {len(is_complex)} values equal, and its jump has {len(own.is_complex)}. "
                    "Give 0 for none."
                )

            def both(at: Any, c: Any) -> tuple[Any, ...]:
                equal, jumps = ([*as_vector(function(at, c), fields)] for function in (entry.equal, jump))
                return *equal, *_parts(own.joined(jumps), is_complex)

            formula = self._trace(f"jump of condition {name!r}", both, on_edge=True)
        for first, second in pairs:
            label = f"{name} ({first}, {second})" if ... in (entry.first, entry.second) else name
            sides = regions.index(first), regions.index(second)
            yield Joint(label, 2 * formula.reads, size, (first, second), formula, sides)

    def _pairs(self, entry: Interface) -> list[tuple[str, str]]:
        regions, given = list(self.scope.regions), (entry.first, entry.second)
        if not regions:
            raise ValueError('An Interface joins regions. Add regions={"a name": its shape, ...}.')
        for region in {*given} - {...}:
            check_choice("region", region, regions)
        named = [{own.first, own.second} for own in self.conditions.values() if isinstance(own, Interface)]
        pairs = []
        for sides in meetings(self.scope):
            pair = regions[sides[0]], regions[sides[1]]
            ways = [
                way
                for way in (pair, pair[::-1])
                if all(a in (b, ...) for a, b in zip(given, way, strict=True))
            ]
            pairs += [] if ... in given and set(pair) in named else ways[:1]
        if not pairs and ... not in given:
            raise ValueError(f"The regions {entry.first!r} and {entry.second!r} share no edge.")
        return pairs

    def _total(self, name: str, entry: Integral) -> Iterator[Term]:
        where, regions, edges = tuple(entry.on or ()), set(self.scope.regions), set(self.domain.boundaries)
        for place in where:
            check_choice("boundary or region", place, [*self.domain.boundaries, *self.scope.regions])
        if regions & {*where} and edges & {*where}:
            raise ValueError(f"on={entry.on} names both a region and a boundary. Give only one kind.")
        formula = self._trace(f"condition {name!r}", entry.integrand, on_edge=bool(edges & {*where}))
        if np.size(entry.equals) not in (1, count := len(formula.is_complex)):
            raise ValueError(f"The integrand has {count} values, but equals has {np.size(entry.equals)}.")
        values = [own if own.imag else own.real for own in np.broadcast_to(entry.equals, count).tolist()]
        equals = tuple(_parts(values, formula.is_complex))
        yield Total(name, formula.reads, formula.size, where, formula, equals)

    def _trace(self, what: str, function: Residual, on_edge: bool = False) -> Formula:
        formula = trace(what, function, self.scope, on_edge)
        if not formula.reads:
            field = self.scope.names.declared[0]
            raise ValueError(f"The {what} reads no field, so nothing can satisfy it. Use at.{field} in it.")
        return formula


def _parts(values: Sequence[Any], is_complex: Sequence[bool]) -> Iterator[Any]:
    """Of values that are set against those of a formula, of which some are complex."""
    for value, is_pair in zip(values, is_complex, strict=True):
        if np.iscomplexobj(value) and not is_pair:
            raise ValueError("It sets a complex number against a real one. Take the real part, by .real.")
        yield from (value.real, value.imag) if is_pair else (value,)


def restated(term: Term, scope: Scope) -> Term:
    """The same term where its coefficients are looked up in another way."""
    if not term.formula:
        return term
    what = "residual" if term.name == EQUATION else f"condition {term.name!r}"
    formula = trace(what, term.formula.recording, scope, term.formula.on_edge)
    formula = replace(formula, is_complex=term.formula.is_complex)
    return replace(term, reads=formula.reads * (2 if isinstance(term, Joint) else 1), formula=formula)
