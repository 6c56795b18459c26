"""The facts of a problem, worked out once: what every method reads."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data.observations import Observations
from jaxpde.geometry.domain import Domain, check_name
from jaxpde.physics.at import REGION, Names, as_typed
from jaxpde.physics.coefficients import ByRegion, Range, Table, is_complex, parts_of
from jaxpde.physics.conditions import Residual
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.fields import IMAGINARY, Field, whole
from jaxpde.physics.readings import matched
from jaxpde.physics.terms import EQUATION, OBSERVATIONS, Joint, Pin, Readings, Seam, Term, joints
from jaxpde.physics.terms.lookups import Lookup, RegionNumber
from jaxpde.physics.terms.lumped import Lumping, OwnRow
from jaxpde.physics.terms.scope import Scope, split_up
from jaxpde.physics.terms.stating import Statement, restated
from jaxpde.physics.unknowns import Unknown
from jaxpde.validation import check_choice

Coefficient = ArrayLike | Unknown | Range | Table | ByRegion

_TAKEN_BY_AT = ("d", "laplacian", "normal")
_TAKEN_BY_CALLS = ("on", "points", "quantities", "with_error")


class ReshapedError(ValueError):
    """A recording holds for arrays of one shape, and a real coefficient stays real in it."""


@dataclass(frozen=True, eq=False)
class Formulation:
    """`stated` has the equation and then the conditions. It holds none of the user's functions.

    `fields` are the real parts of those `declared`.
    `unknowns` and `ranges` go by the names of their leaves, such as "k[chip]". `interfaces` has the pairs of
    regions that each `Interface` joins, and `noise` the stated deviation of each reading. `lumped` has
    the equation of each field of time alone.
    """

    domain: Domain
    declared: tuple[Field, ...]
    scope: Scope
    coefficients: Mapping[str, Any]
    unknowns: Mapping[str, Unknown]
    ranges: Mapping[str, Range]
    stated: tuple[Term, ...]
    interfaces: Mapping[str, list[tuple[str, ...]]]
    observations: Observations | None = None
    noise: np.ndarray | None = None
    lumped: Mapping[str, OwnRow] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        domain: Domain,
        regions: Mapping[str, Domain],
        fields: tuple[str | Field, ...],
        residual: Residual | Mapping[str, Residual],
        coefficients: Mapping[str, Coefficient],
        conditions: Mapping[str, Any],
    ) -> "Formulation":
        """`regions` are the disjoint parts of the domain. A lone plain name is complex if a term is."""
        declared = tuple(own if isinstance(own, Field) else Field(own) for own in fields)
        is_regional = (
            isinstance(residual, Mapping)
            or any(own.on for own in declared)
            or any(
                getattr(own, "region", None) or isinstance(getattr(own, "equal", None), Mapping)
                for own in conditions.values()
            )
        )
        facts = _of_coefficients(domain, regions, declared, coefficients, [REGION] * is_regional)
        if in_time := [own.name for own in declared if own.of]:
            lumping = Lumping(domain, facts["scope"], in_time, residual, conditions)
            statement, facts["lumped"] = lumping.statement, lumping.rows
        else:
            statement = Statement(domain, facts["scope"], residual, conditions)
        terms = statement.terms
        if fields == (declared[0].name,) and any(
            own.formula and any(own.formula.is_complex) for own in terms
        ):
            promoted = (Field(declared[0].name, complex=True),)
            return cls.of(domain, regions, promoted, residual, coefficients, conditions)
        made = cls(domain, declared, **facts, stated=terms, interfaces=statement.interfaces)
        made._check_terms()
        made._check_coefficients()
        return made

    def with_coefficients(self, /, **changes: Coefficient) -> "Formulation":
        changes = {as_typed(name, self.coefficients): value for name, value in changes.items()}
        for name in changes:
            check_choice("coefficient", name, self.coefficients)
        old, given = self.scope, {**self.coefficients, **changes}
        facts = _of_coefficients(self.domain, self.regions, self.declared, given, old.lookups)
        new = facts["scope"]
        if added := [whole(name) for name in new.lookups if name not in old.lookups]:
            raise ReshapedError(
                f"The coefficient {added[0]!r} is real, and cannot take a complex value. Make a new Problem."
            )
        if reshaped := [name for name in old.lookups if old.shape_of(name) != new.shape_of(name)]:
            raise ReshapedError(
                f"The coefficient {reshaped[0]!r} has the shape {old.shape_of(reshaped[0])}, and cannot take "
                f"one of {new.shape_of(reshaped[0])}. Make a new Problem for that."
            )
        member = replace(self, **facts)
        if (new.shapes, new.lookups, new.names) != (old.shapes, old.lookups, old.names):
            member = replace(member, stated=tuple(restated(term, new) for term in self.stated))
            member._check_terms()
        member._check_coefficients()
        return member

    def with_observations(self, observations: Any, uncertainty: Any = None) -> "Formulation":
        readings, noise = matched(observations, uncertainty, self.domain, self.scope)
        return replace(self, observations=readings, noise=noise)

    def member(self, values: Mapping[str, float]) -> "Formulation":
        """With these numbers in place of its ranges."""

        def fixed(name: str, given: Any) -> Any:
            if not isinstance(given, ByRegion):
                return values.get(name, given)
            return ByRegion({region: fixed(f"{name}[{region}]", given[region]) for region in self.regions})

        return self.with_coefficients(**{name: fixed(name, own) for name, own in self.coefficients.items()})

    @property
    def middle_member(self) -> "Formulation":
        return self.member({name: float(self.known[name]) for name in self.ranges}) if self.ranges else self

    def refuse_ranges(self, remedy: str) -> None:
        if self.ranges:
            raise ValueError(f"The coefficient {next(iter(self.ranges))!r} is a Range. {remedy}")

    @property
    def only_for_elements(self) -> str | None:
        return next(
            (f"Only elements take a field of time alone, as {name!r} is." for name in self.lumped), None
        )

    @property
    def names(self) -> Names:
        return self.scope.names

    @property
    def fields(self) -> tuple[str, ...]:
        return self.names.fields

    @property
    def regions(self) -> Mapping[str, Domain]:
        return self.scope.regions

    @property
    def known(self) -> dict[str, np.ndarray]:
        return self.scope.known

    @property
    def equation(self) -> Term:
        return self.stated[0]

    @property
    def terms(self) -> tuple[Term, ...]:
        """The stated ones, and then the readings if there are any."""
        if self.observations is None:
            return self.stated
        reads = tuple((name, ()) for name in self.observations if name not in self.domain.bounds)
        return (*self.stated, Readings(OBSERVATIONS, reads, len(reads)))

    @property
    def readings(self) -> int:
        return len(next(iter(self.observations.values()))) if self.observations else 0

    @property
    def periodic(self) -> tuple[str, ...]:
        return tuple(term.where[0] for term in self.stated if isinstance(term, Seam))

    @property
    def knots(self) -> dict[str, np.ndarray]:
        """For each coordinate that has any, the places where a table's slope may jump."""
        found: dict[str, Any] = {}
        for lookup in self.scope.lookups.values():
            for axis, knots in lookup.knots(self.known):
                name = self.names.coordinates[axis]
                found[name] = np.union1d(found.get(name, []), knots)
        return found

    @property
    def table_rows(self) -> list[tuple[dict[str, np.ndarray], np.ndarray]]:
        """Each table's points, by coordinate, and its values there."""
        real = _real_parts(self.coefficients).values()
        given = (own.values.values() if isinstance(own, ByRegion) else [own] for own in real)
        return [
            (
                {
                    as_typed(n, self.names.coordinates): c
                    for n, c in zip(own._coordinates, own._points.T, strict=True)
                },
                own._values,
            )
            for parts in given
            for own in parts
            if isinstance(own, Table)
        ]

    @cached_property
    def smooth_joints(self) -> tuple[Joint, ...]:
        """What joins the regions' own fields smoothly, where they meet with no Interface."""
        made = (joints.smooth_joint(self.equation, self.scope, sides) for sides in self._unjoined())
        return tuple(term for term in made if term.size)

    @property
    def identity(self) -> dict[str, Any]:
        """What a checkpoint or a cache knows it by."""
        from jaxpde.training.checkpoints import fingerprint

        return {
            "domain": str([shape.describe() for shape in (self.domain, *self.regions.values())]),
            "terms": [term.identity for term in self.terms],
            "coefficients": fingerprint(self.known),
            "unknowns": str(self.unknowns),
            "ranges": str(self.ranges),
            "observations": fingerprint([dict(self.observations or {}), self.noise]),
        }

    def __repr__(self) -> str:
        fields = ", ".join(self.names.declared)
        return f"Problem({fields} on {self.domain!r}, coefficients={dict(self.coefficients)})"

    def _unjoined(self) -> list[tuple[int, int]]:
        stated = [
            set(term.sides) for term in self.stated if isinstance(term, Joint) and not term.is_one_sided
        ]
        return [sides for sides in joints.meetings(self.scope) if set(sides) not in stated]

    def _check_terms(self) -> None:
        read = {name for term in self.stated if not isinstance(term, Seam) for name, _ in term.reads}
        if unread := [name for name in self.fields + self.names.unknown_fields if name not in read]:
            raise ValueError(
                f"Neither the residual nor a condition reads {whole(unread[0])!r}. Use it or remove it."
            )
        self._check_complex()
        for term in self.stated:
            if isinstance(term, Pin):  # which refuses a point outside the domain
                term.draw(self, 1, np.random.default_rng(0))

    def _check_complex(self) -> None:
        """A complex value is two equations, which a real field cannot meet."""
        for term in (term for term in self.stated if term.formula and any(term.formula.is_complex)):
            is_too_many = term is self.equation and term.size > len(self.fields)
            if is_too_many or all(name == whole(name) for name, _ in term.reads):
                real = [name for name, _ in term.reads if name == whole(name) and name in self.fields]
                if real:
                    raise ValueError(
                        f"{_title(term)} is complex where the field {real[0]!r} is real. Declare that as "
                        f'jp.Field("{real[0]}", complex=True), or take the real part, by .real or jnp.abs.'
                    )

    def _check_coefficients(self) -> None:
        for sides in self._unjoined():
            joints.check_no_jump(self.equation, self.scope, self.unknowns, sides)
        for seam in (term for term in self.stated if isinstance(term, Seam) and self.regions):
            (rows,) = seam.reach(self)
            for sides in set(zip(rows["region"], rows["other"], strict=True)):
                joints.check_no_jump(
                    self.equation, self.scope, self.unknowns, sides, (rows["point"][:64], seam.where)
                )
        lookups = self.scope.lookups
        tables = [
            name for name, lookup in lookups.items() if any(own.axes for own in (lookup, *lookup.parts))
        ]
        for term in self.stated:
            if used := [name for name in tables if term.formula and name in term.formula.coefficients]:
                for rows in term.reach(self):
                    self.scope.check_range(used, rows["point"], rows.get("region"), _title(term))


def _title(term: Term) -> str:
    return "The residual" if term.name == EQUATION else f"Condition {term.name!r}"


def _real_parts(given: Mapping[str, Coefficient], earlier: Collection[str] = ()) -> dict[str, Any]:
    """One that had an imaginary part among the `earlier` keeps it, so that its recordings still serve."""
    found: dict[str, Any] = {}
    for name, own in given.items():
        if not isinstance(name, str) or name != whole(name) or name == REGION:
            raise ValueError(f"A coefficient cannot be called {name!r}. Give it another name.")
        if is_complex(own) or name + IMAGINARY in earlier:
            found[name], found[name + IMAGINARY] = parts_of(own)
        else:
            found[name] = own
    return found


def _of_coefficients(
    domain: Domain,
    regions: Mapping[str, Domain],
    declared: tuple[Field, ...],
    given: Mapping[str, Coefficient],
    earlier: Collection[str] = (),
) -> dict[str, Any]:
    """The parts of a formulation that follow from its coefficients. It keeps the `earlier` lookups."""
    lookups, leaves = split_up(_real_parts(given, earlier), domain.coordinates, regions)
    if REGION in earlier:
        lookups[REGION] = RegionNumber(REGION, parts=(Lookup(REGION),) * len(regions))
    fields = tuple(own.name for own in declared)
    unknowns = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Unknown)}
    ranges = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Range)}
    for name, lookup in lookups.items():
        if any(own.name in ranges for own in (lookup, *lookup.parts)):
            _check_range_name(name, (*domain.coordinates, *fields))
    # A family is traced and checked as its middle member.
    leaves |= {name: np.asarray(own.from_unit(0.0)) for name, own in ranges.items()}
    known = {name: leaf for name, leaf in leaves.items() if name not in unknowns}
    names = Names(domain.coordinates, fields, tuple(name for name, own in unknowns.items() if own.of))
    _check_names(names, given)
    names = replace(names, fields=tuple(part for own in declared for part in own.parts))
    sought = tuple(name for name, own in unknowns.items() if not own.of)
    scope = Scope(names, regions, lookups, known, sought, _homes(declared, list(regions)))
    plain = scope.by_coefficient({name: leaf if leaf.ndim else float(leaf) for name, leaf in known.items()})
    coefficients = {
        name: plain[name] if type(lookups[name]) is Lookup and name in plain and name not in ranges else own
        for name, own in given.items()
    }
    return {"scope": scope, "coefficients": coefficients, "unknowns": unknowns, "ranges": ranges}


def _homes(declared: tuple[Field, ...], regions: list[str]) -> dict[str, tuple[int, ...]]:
    homes: dict[str, tuple[int, ...]] = {}
    for own in (own for own in declared if own.on):
        if not regions:
            raise ValueError(
                f'The field {own.name!r} is on a region. Add regions={{"a name": its shape, ...}}.'
            )
        for region in own.on or ():
            check_choice(f"region of the field {own.name!r}:", region, regions)
        if len(numbers := tuple(sorted(map(regions.index, own.on or ())))) < len(regions):
            homes |= dict.fromkeys(own.parts, numbers)
    return homes


def _check_range_name(name: str, taken: tuple[str, ...]) -> None:
    if not str(name).isidentifier() or as_typed(name, taken) in (*taken, *_TAKEN_BY_CALLS):
        raise ValueError(
            f"A Range is an argument of its family, so it cannot be called {name!r}. Use letters and digits, "
            f"and none of: {', '.join((*taken, *_TAKEN_BY_CALLS))}."
        )


def _check_names(names: Names, coefficients: Mapping[str, Any]) -> None:
    if not names.fields:
        raise ValueError('fields must name at least one field, as in fields=("u",).')
    everything = (
        names.coordinates + names.fields + tuple(n for n in names.unknown_fields if n in coefficients)
    )
    for name in everything:
        check_name("field", name)
    for name in everything:
        if name in _TAKEN_BY_AT:
            raise ValueError(f"The name {name!r} is taken by at.{name}(...). Choose another.")
        if everything.count(name) > 1 or as_typed(name, everything) != name:
            raise ValueError(f"The name {name!r} is used twice among coordinates, fields and unknown fields.")
    if NORMAL in names.coordinates:
        raise ValueError("A coordinate cannot be called 'n': at.u_n is the outward derivative.")
