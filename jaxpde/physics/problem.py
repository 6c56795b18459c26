"""A PDE with its domain, coefficients, conditions and observations."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data.observations import Observations, as_observations
from jaxpde.geometry.domain import Domain, check_name
from jaxpde.geometry.regions import split
from jaxpde.physics.at import Names, as_typed
from jaxpde.physics.coefficients import ByRegion, Range, Table
from jaxpde.physics.conditions import Condition, Integral, Interface, Periodic, Residual
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.terms import (
    EQUATION,
    OBSERVATIONS,
    Joint,
    Pin,
    Readings,
    Seam,
    Term,
    joints,
)
from jaxpde.physics.terms.scope import Scope, split_up
from jaxpde.physics.terms.stating import Statement
from jaxpde.physics.unknowns import Unknown
from jaxpde.validation import check_choice, check_mapping, choices

Coefficient = ArrayLike | Unknown | Range | Table | ByRegion

_TAKEN_BY_AT = ("d", "laplacian", "normal")
_TAKEN_BY_CALLS = ("on", "points", "quantities")
# Positions are often rounded, so a sensor on a curved edge may seem to lie just outside.
_SENSOR_TOLERANCE = 1e-3


class Problem:
    """A PDE to solve. `residual(at, c)` is a scalar, or a tuple for a system, that is zero at a solution.

    `coefficients` are numbers, arrays, `Unknown`s, `Range`s, `Table`s or `ByRegion`s. `regions` names parts
    of the domain by their shapes; where they overlap, the later one holds. `observations` maps coordinate and
    field names to columns, with NaN for a missing reading. `uncertainty` gives each observed field's standard
    deviation, as a number, a column or the name of a column.

    The functions are traced here, once: mistakes in them show at once, and they are never called again.
    """

    def __init__(
        self,
        domain: Domain,
        fields: str | Sequence[str],
        residual: Residual,
        *,
        coefficients: Mapping[str, Coefficient] | None = None,
        conditions: Mapping[str, Condition | Periodic | Interface | Integral] | None = None,
        observations: Mapping[str, ArrayLike] | None = None,
        regions: Mapping[str, Domain] | None = None,
        uncertainty: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise ValueError(
                f"domain must be a Box, Disk or Polygon, or a combination of them, not {domain!r}."
            )
        for what, given in ("coefficients", coefficients), ("conditions", conditions), ("regions", regions):
            if not isinstance(given, Mapping | None):
                raise ValueError(f"{what} must be a dict from names to {what}, not a {type(given).__name__}.")
        self.domain = domain
        self.fields = (fields,) if isinstance(fields, str) else tuple(() if fields is None else fields)
        self.residual = residual
        self.conditions = MappingProxyType(dict(conditions or {}))
        self.regions = MappingProxyType(dict(getattr(domain, "regions", {}) if regions is None else regions))
        self._regions = split(domain, self.regions) if self.regions else {}
        self._set(coefficients or {})
        self._trace()
        self._check_coefficients()
        self._observe(observations, uncertainty)

    def with_coefficients(self, **changes: Coefficient) -> "Problem":
        """Another member of the family. It shares this one's compiled code."""
        changes = {as_typed(name, self.coefficients): value for name, value in changes.items()}
        for name in changes:
            check_choice("coefficient", name, self.coefficients)
        member = copy.copy(self)
        member._set({**self.coefficients, **changes})
        if (member._shapes(), member._scope.lookups, member._names) != (
            self._shapes(),
            self._scope.lookups,
            self._names,
        ):
            member._trace()
        member._check_coefficients()
        return member

    def with_observations(
        self, observations: Mapping[str, ArrayLike] | None, uncertainty: Mapping[str, ArrayLike] | None = None
    ) -> "Problem":
        """The same problem with other readings, or with none."""
        member = copy.copy(self)
        member._observe(observations, uncertainty)
        return member

    def _member(self, values: Mapping[str, float]) -> "Problem":
        """With these numbers in place of its ranges, by the names of their leaves."""

        def fixed(name: str, given: Any) -> Any:
            if not isinstance(given, ByRegion):
                return values.get(name, given)
            return ByRegion(
                {region: fixed(f"{name}[{region}]", given._in(region)) for region in self._regions}
            )

        return self.with_coefficients(
            **{name: fixed(name, given) for name, given in self.coefficients.items()}
        )

    @property
    def _middle_member(self) -> "Problem":
        return (
            self._member({name: float(self._known[name]) for name in self._ranges}) if self._ranges else self
        )

    def _refuse_ranges(self, remedy: str) -> None:
        if self._ranges:
            raise ValueError(f"The coefficient {next(iter(self._ranges))!r} is a Range. {remedy}")

    @property
    def _identity(self) -> dict[str, Any]:
        """What a checkpoint or a cache knows it by."""
        from jaxpde.training.checkpoints import fingerprint

        return {
            "domain": str([shape.describe() for shape in (self.domain, *self._regions.values())]),
            "terms": [term.identity for term in self._terms],
            "coefficients": fingerprint(self._known),
            "unknowns": str(self._unknowns),
            "ranges": str(self._ranges),
            "observations": fingerprint([dict(self.observations or {}), self._noise]),
        }

    @property
    def _readings(self) -> int:
        return len(next(iter(self.observations.values()))) if self.observations else 0

    @property
    def _periodic(self) -> tuple[str, ...]:
        return tuple(term.where[0] for term in self._traced if isinstance(term, Seam))

    @property
    def _knots(self) -> dict[str, np.ndarray]:
        """For each coordinate that has any, the places where a table's slope may jump."""
        found: dict[str, Any] = {}
        for axis, knots in (
            pair for lookup in self._scope.lookups.values() for pair in lookup.knots(self._known)
        ):
            found[self._names.coordinates[axis]] = np.union1d(
                found.get(self._names.coordinates[axis], []), knots
            )
        return found

    @property
    def _terms(self) -> tuple[Term, ...]:
        if self.observations is None:
            return self._traced
        reads = tuple((name, ()) for name in self.observations if name not in self.domain.bounds)
        return (*self._traced, Readings(OBSERVATIONS, reads, len(reads)))

    @cached_property
    def _smooth_joints(self) -> tuple[Joint, ...]:
        """What joins the regions' own fields smoothly, where they meet with no Interface."""
        made = (joints.smooth_joint(self._traced[0], self._scope, sides) for sides in self._unjoined())
        return tuple(term for term in made if term.size)

    def _unjoined(self) -> list[tuple[int, int]]:
        stated = [set(term.sides) for term in self._traced if isinstance(term, Joint)]
        return [sides for sides in joints.meetings(self._scope) if set(sides) not in stated]

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return self._scope.shapes

    def _set(self, coefficients: Mapping[str, Coefficient]) -> None:
        lookups, leaves = split_up(coefficients, self.domain.coordinates, self._regions)
        self._unknowns = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Unknown)}
        self._ranges = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Range)}
        for name in (
            name
            for name, lookup in lookups.items()
            for own in (lookup, *lookup.parts)
            if own.name in self._ranges
        ):
            _check_range_name(name, (*self.domain.coordinates, *self.fields))
        # A family is traced and checked as its middle member.
        leaves |= {name: np.asarray(own._from_unit(0.0)) for name, own in self._ranges.items()}
        self._known = {name: leaf for name, leaf in leaves.items() if name not in self._unknowns}
        varying = tuple(name for name, unknown in self._unknowns.items() if unknown.of)
        self._names = Names(self.domain.coordinates, self.fields, varying)
        sought = tuple(name for name in self._unknowns if name not in varying)
        self._scope = Scope(self._names, self._regions, lookups, self._known, sought)
        plain = {name: leaf if leaf.ndim else float(leaf) for name, leaf in self._known.items()}
        self.coefficients: Mapping[str, Any] = MappingProxyType(
            {
                name: v if isinstance(v, Unknown | Range | Table | ByRegion) else plain[name]
                for name, v in coefficients.items()
            }
        )

    def _trace(self) -> None:
        _check_names(self._names, self.coefficients)
        self._traced = Statement(self.domain, self._scope, self.residual, self.conditions).terms
        vars(self).pop("_smooth_joints", None)
        read = {name for term in self._traced if not isinstance(term, Seam) for name, _ in term.reads}
        if unread := [name for name in self.fields + self._names.unknown_fields if name not in read]:
            raise ValueError(
                f"Neither the residual nor a condition reads {unread[0]!r}. Use it or remove it."
            )
        for term in self._traced:
            if isinstance(term, Pin):  # which refuses a point outside the domain
                term.draw(self, 1, np.random.default_rng(0))

    def _check_coefficients(self) -> None:
        for sides in self._unjoined():
            joints.check_no_jump(self._traced[0], self._scope, self._unknowns, sides)
        for seam in (term for term in self._traced if isinstance(term, Seam) and self._regions):
            (rows,) = seam.reach(self)
            for sides in set(zip(rows["region"], rows["other"], strict=True)):
                joints.check_no_jump(
                    self._traced[0], self._scope, self._unknowns, sides, (rows["point"][:64], seam.where)
                )
        lookups = self._scope.lookups
        tables = [
            name for name, lookup in lookups.items() if any(own.axes for own in (lookup, *lookup.parts))
        ]
        for term in self._traced:
            if used := [name for name in tables if term.formula and name in term.formula.coefficients]:
                reader = "The residual" if term.name == EQUATION else f"Condition {term.name!r}"
                for rows in term.reach(self):
                    self._scope.check_range(used, rows["point"], rows.get("region"), reader)

    def _observe(self, observations: Any, uncertainty: Any) -> None:
        self.observations: Observations | None = None
        self._noise: np.ndarray | None = None
        if observations is not None:
            given = as_observations(observations)
            self.observations = self._matched(given)
            if uncertainty is not None:
                self._noise = _deviations(
                    uncertainty, given, self.observations, [name for name, _ in self._terms[-1].reads]
                )
        elif uncertainty is not None:
            raise ValueError("uncertainty describes the observations, and there are none. Pass both.")

    def _matched(self, observations: Observations) -> Observations:
        matched = observations.select(self.domain.coordinates, self.fields + self._names.unknown_fields)
        outside = np.flatnonzero(~self.domain.contains(matched, _SENSOR_TOLERANCE))
        if outside.size:
            place = ", ".join(f"{name} = {matched[name][outside[0]]:g}" for name in self.domain.coordinates)
            others = f" So do {outside.size - 1} more." if outside.size > 1 else ""
            raise ValueError(
                f"The sensor in {matched.locate(outside[0])} ({place}) lies outside the domain "
                f"{self.domain!r}.{others} Check its position and units."
            )
        return matched

    def __repr__(self) -> str:
        return f"Problem({', '.join(self.fields)} on {self.domain!r}, coefficients={dict(self.coefficients)})"


def _deviations(uncertainty: Any, given: Observations, used: Observations, fields: list[str]) -> np.ndarray:
    """The standard deviation of each reading in use, and NaN where there is no reading."""
    check_mapping("uncertainty", uncertainty, '{"T": 0.5}')
    for name in uncertainty:
        check_choice("observed field in uncertainty:", name, fields)
    columns = []
    for name in fields:
        if name not in uncertainty:
            raise ValueError(f"uncertainty has nothing for {name!r}. Give it for every observed field.")
        if isinstance(stated := uncertainty[name], str) and stated not in given:
            raise ValueError(f"No column holds the uncertainty {stated!r}. {choices(stated, given)}")
        column = np.ravel(given[stated] if isinstance(stated, str) else stated)
        if column.dtype.kind not in "iuf" or column.size not in (1, len(given._rows)):
            raise ValueError(
                f"The uncertainty of {name!r} must be a number, or one for each of {len(given._rows)} rows."
            )
        column = np.broadcast_to(column, given._rows.shape)[np.isin(given._rows, used._rows)]
        if (bad := np.flatnonzero(~np.isnan(used[name]) & ~((column > 0) & np.isfinite(column)))).size:
            raise ValueError(
                f"The uncertainty of {name!r} must be above zero, and is not in {used.locate(bad[0])}."
            )
        columns.append(np.where(np.isnan(used[name]), np.nan, column))
    return np.column_stack(columns)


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
