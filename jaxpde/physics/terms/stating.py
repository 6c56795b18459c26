"""From what a user states, an equation and conditions, to terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.physics.conditions import Condition, Integral, Interface, Periodic, Residual
from jaxpde.physics.terms.joints import meetings
from jaxpde.physics.terms.kinds import Boundary, Equation, Joint, Pin, Seam, Total
from jaxpde.physics.terms.regional import either_side, equation_of, within
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.term import EQUATION, OBSERVATIONS, Term
from jaxpde.physics.terms.tracing import Formula, as_vector, trace
from jaxpde.validation import check_choice


class Statement:
    """The `terms`: the equation, and then the conditions.

    `interfaces` has the pairs of regions that each condition joins, if it holds on such joints alone.
    """

    def __init__(
        self,
        domain: Domain,
        scope: Scope,
        residual: Residual | Mapping[str, Residual],
        conditions: Mapping[str, Any],
    ) -> None:
        self.domain, self.scope, self.conditions = domain, scope, conditions
        self.interfaces: dict[str, list[tuple[str, ...]]] = {}
        by_region = isinstance(residual, Mapping) or scope.homes
        formula = self._trace("residual", equation_of(scope, residual) if by_region else residual)  # type: ignore[arg-type]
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
        if entry.region is not None:
            check_choice("region", entry.region, self.scope.regions)
        if isinstance(entry.on, dict):
            yield self._pin(name, entry, entry.on)
            return
        inner = [own for own in entry.on if own in self.scope.regions and own not in self.domain.boundaries]
        for place in (outer := tuple(own for own in entry.on if own not in inner)):
            self.domain.check_boundary(place)
        formula = self._trace(f"condition {name!r}", entry.residual, on_edge=True)
        if outer:
            touched = {place: self._touching(place) for place in outer}
            own, regions = self._confined(name, entry.residual, formula, touched, entry.region)
            yield Boundary(name, own.reads, own.size, outer, own, regions)
        pairs = list(
            dict.fromkeys(pair for place in inner for pair in self._inner_edges(entry, formula, place))
        )
        for pair in pairs:
            yield self._one_sided(name, entry, pair, is_alone=not outer and len(pairs) == 1)
        if not outer:
            self.interfaces[name] = [*pairs]

    def _pin(self, name: str, entry: Condition, place: dict[str, float]) -> Term:
        for coordinate in place:
            check_choice("coordinate", coordinate, self.domain.coordinates)
        formula = self._trace(f"condition {name!r}", entry.residual)
        pin = Pin(name, formula.reads, formula.size, (), formula, tuple(place.items()))
        if not (self.scope.homes or entry.region):
            return pin
        touched = {str(place): pin.draw(self, 256, np.random.default_rng(0))["region"].tolist()}  # type: ignore[arg-type]
        return replace(pin, formula=self._confined(name, entry.residual, formula, touched, entry.region)[0])

    def _touching(self, place: str | None) -> list[int]:
        """The regions that have a share of a boundary, of a region or, with None, of the domain."""
        return [
            number
            for number, (name, part) in enumerate(self.scope.regions.items())
            if place is None
            or (place in part.boundaries if place in self.domain.boundaries else place == name)
        ]

    def _confined(
        self, name: str, function: Residual, formula: Formula, touched: Mapping[Any, list[int]], region: Any
    ) -> tuple[Formula, tuple[int, ...]]:
        """The formula where its fields exist, and those regions unless they are all that its places touch.

        Its fields must all exist in the same ones, or part of the condition would be dropped unseen.
        """
        scope, kept = self.scope, set[int]()
        for place, regions in touched.items() if scope.homes or region else ():
            if not (own := [number for number in regions if region in (None, list(scope.regions)[number])]):
                raise ValueError(f"The region {region!r} has no share of {place}.")
            if some := [n for n in own if any(n in scope.homes.get(read, own) for read, _ in formula.reads)]:
                remedy = "State each field apart, or say where it holds: by a Condition's region=, or on=."
            else:
                remedy = f"Leave out {place}."
            scope.check_present(formula.reads, some or own, "It", remedy)
            kept |= {*some}
        if not kept or all(kept >= {*regions} for regions in touched.values()):
            return formula, ()
        confined = within(scope, kept, function)
        return self._trace(f"condition {name!r}", confined, formula.on_edge), tuple(sorted(kept))

    def _inner_edges(self, entry: Condition, formula: Formula, place: str) -> list[tuple[str, str]]:
        """The joints of that region at which the condition's fields end: their side, and then the other."""
        regions, home = list(self.scope.regions), self.scope.home_of(formula.reads) or ()
        pairs = [
            (regions[own], regions[other])
            for sides in meetings(self.scope)
            for own, other in (sides, sides[::-1])
            if own in home and other not in home and entry.region in (None, regions[own])
        ]
        if not (found := [pair for pair in pairs if place in pair]):
            raise ValueError(
                f"{place!r} is a region, and the fields that the condition reads do not end at its edge. "
                "Fields that exist on both sides of it, or on one side each, are joined by a jp.Interface."
            )
        return found

    def _one_sided(self, name: str, entry: Condition, pair: tuple[str, str], is_alone: bool) -> Term:
        """All terms of a joint name its sides in one order: that of its Interface, or else the regions'."""
        regions, entries = list(self.scope.regions), self.conditions.values()
        stated = [own for each in entries if isinstance(each, Interface) for own in self._pairs(each)]
        where = next((own for own in stated if {*own} == {*pair}), tuple(sorted(pair, key=regions.index)))
        function = within(self.scope, [regions.index(pair[0])], entry.residual, flipped=where != pair)
        formula = self._trace(f"condition {name!r}", function, on_edge=True)
        label, sides = name if is_alone else f"{name} ({', '.join(pair)})", tuple(map(regions.index, where))
        return Joint(label, 2 * formula.reads, formula.size, where, formula, sides, True)  # type: ignore[arg-type]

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
        self.interfaces[name], what, equal = [*pairs], f"condition {name!r}", entry.equal
        if isinstance(equal, Mapping):
            equal = either_side(self.scope, what, equal, pairs[0])
        formula = self._trace(what, equal, on_edge=True)
        if equal is entry.equal:
            remedy = (
                "Give that field a Condition on the other region's name, or each side a function of its own."
            )
            self.scope.check_present(formula.reads, [regions.index(n) for n in sum(pairs, ())], "It", remedy)
        size, fields, is_complex = formula.size, len(self.scope.names.declared), formula.is_complex
        if jump:
            own = trace(f"jump of condition {name!r}", jump, self.scope, on_edge=True)
            firsts = [regions.index(first) for first, _ in pairs]
            self.scope.check_present(own.reads, firsts, "Its jump", "Name that field's region first.")
            if len(own.is_complex) != len(is_complex):
                raise ValueError(
                    f"It holds {len(is_complex)} values equal, and its jump has {len(own.is_complex)}. "
                    "Give 0 for none."
                )

            def both(at: Any, c: Any) -> tuple[Any, ...]:
                values, jumps = ([*as_vector(function(at, c), fields)] for function in (equal, jump))
                return *values, *_parts(own.joined(jumps), is_complex)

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
        touched = {place: self._touching(place) for place in where or [None]}  # type: ignore[list-item]
        formula = self._confined(name, entry.integrand, formula, touched, None)[0]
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
