"""A PDE with its domain, coefficients, conditions and observations."""

import copy
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data.observations import Observations, as_observations
from jaxpde.physics.at import Names
from jaxpde.physics.conditions import Condition, Periodic, Residual
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.domain import Domain
from jaxpde.physics.shapes import check_name
from jaxpde.physics.terms import EQUATION, OBSERVATIONS, Boundary, Equation, Readings, Seam, Term
from jaxpde.physics.terms.tracing import trace
from jaxpde.physics.unknowns import Unknown
from jaxpde.validation import check_choice

Coefficient = ArrayLike | Unknown

_TAKEN_BY_AT = ("d", "laplacian", "normal")
_TAKEN_BY_LOSS = (EQUATION, OBSERVATIONS, "loss")
# Positions are often rounded, so a sensor on a curved edge may seem to lie just outside.
_SENSOR_TOLERANCE = 1e-3


class Problem:
    """A PDE to solve. `residual(at, c)` is a scalar, or a tuple for a system, that is zero at a solution.

    `coefficients` are numbers, arrays or `Unknown`s. `observations` maps coordinate and field names to
    columns, with NaN for a missing reading. The functions are traced here, once: mistakes in them
    show at once, and they are never called again.
    """

    def __init__(
        self,
        domain: Domain,
        fields: str | Sequence[str],
        residual: Residual,
        *,
        coefficients: Mapping[str, Coefficient] | None = None,
        conditions: Mapping[str, Condition | Periodic] | None = None,
        observations: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise ValueError(
                f"domain must be a Box, Disk or Polygon, or a combination of them, not {domain!r}."
            )
        for what, given in ("coefficients", coefficients), ("conditions", conditions):
            if not isinstance(given, Mapping | None):
                raise ValueError(f"{what} must be a dict from names to {what}, not a {type(given).__name__}.")
        self.domain = domain
        self.fields = (fields,) if isinstance(fields, str) else tuple(() if fields is None else fields)
        self.residual = residual
        self.conditions = MappingProxyType(dict(conditions or {}))
        self.coefficients = _checked(coefficients or {}, domain)
        self._trace()
        self.observations = None if observations is None else self._matched(as_observations(observations))

    def with_coefficients(self, **changes: Coefficient) -> "Problem":
        """Another member of the family. It shares this one's compiled code."""
        for name in changes:
            check_choice("coefficient", name, self.coefficients)
        member = copy.copy(self)
        member.coefficients = _checked({**self.coefficients, **changes}, self.domain)
        if member._shapes() != self._shapes():
            member._trace()
        return member

    def with_observations(self, observations: Mapping[str, ArrayLike] | None) -> "Problem":
        """The same problem with other readings, or with none."""
        member = copy.copy(self)
        member.observations = None if observations is None else self._matched(as_observations(observations))
        return member

    @property
    def _unknowns(self) -> dict[str, Unknown]:
        return {name: value for name, value in self.coefficients.items() if isinstance(value, Unknown)}

    @property
    def _known(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(v) for name, v in self.coefficients.items() if not isinstance(v, Unknown)}

    @property
    def _readings(self) -> int:
        return len(next(iter(self.observations.values()))) if self.observations else 0

    @property
    def _periodic(self) -> tuple[str, ...]:
        return tuple(term.where[0] for term in self._traced if isinstance(term, Seam))

    @property
    def _terms(self) -> tuple[Term, ...]:
        if self.observations is None:
            return self._traced
        reads = tuple((name, ()) for name in self.observations if name not in self.domain.bounds)
        return (*self._traced, Readings(OBSERVATIONS, reads, len(reads)))

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each coefficient that is the same everywhere."""
        return {
            name: () if isinstance(value, Unknown) else np.shape(value)
            for name, value in self.coefficients.items()
            if not (isinstance(value, Unknown) and value.of)
        }

    def _trace(self) -> None:
        varying = tuple(name for name, unknown in self._unknowns.items() if unknown.of)
        self._names = Names(self.domain.coordinates, self.fields, varying)
        _check_names(self._names)
        formula = trace("residual", self.residual, self._names, self._shapes())
        equation = Equation(EQUATION, formula.reads, formula.size, (), formula)
        conditions = [self._condition_term(name, entry, equation) for name, entry in self.conditions.items()]
        self._traced = (equation, *conditions)
        read = {name for term in self._traced if not isinstance(term, Seam) for name, _ in term.reads}
        if unread := [name for name in self.fields + varying if name not in read]:
            raise ValueError(
                f"Neither the residual nor a condition reads {unread[0]!r}. Use it or remove it."
            )

    def _condition_term(self, name: str, entry: Condition | Periodic, equation: Term) -> Term:
        if not isinstance(name, str) or name in _TAKEN_BY_LOSS:
            raise ValueError(f"A condition cannot be called {name!r}. Give it another name.")
        if not isinstance(entry, Condition | Periodic):
            raise ValueError(f"Condition {name!r} must be a jp.Condition or jp.Periodic, not {entry!r}.")
        try:
            if isinstance(entry, Periodic):
                return self._seam_term(name, entry.coordinate, equation)
            for boundary in entry.on:
                self.domain.check_boundary(boundary)
        except ValueError as error:
            raise ValueError(f"Condition {name!r}: {error}") from None
        formula = trace(f"condition {name!r}", entry.residual, self._names, self._shapes(), on_edge=True)
        return Boundary(name, formula.reads, formula.size, tuple(entry.on), formula)

    def _seam_term(self, name: str, coordinate: str, equation: Term) -> Term:
        """An equation of order k along the coordinate needs the derivatives below k to match."""
        check_choice("coordinate", coordinate, self.domain.coordinates)
        if not {f"{coordinate}_min", f"{coordinate}_max"} <= set(self.domain.boundaries):
            raise ValueError(
                f"Periodic needs the two flat faces {coordinate}_min and {coordinate}_max of a Box."
            )
        reads = []
        for field in self.fields:
            orders = [self._names.order(d, coordinate) for read, d in equation.reads if read == field]
            reads += [(field, (coordinate,) * order) for order in range(max([1, *orders]))]
        return Seam(name, tuple(reads), len(reads), (coordinate,))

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


def _checked(coefficients: Mapping[str, Coefficient], domain: Domain) -> Mapping[str, Any]:
    checked: dict[str, Any] = {}
    for name, value in coefficients.items():
        if isinstance(value, Unknown):
            for coordinate in value.of:
                check_choice(f"coordinate in the Unknown {name!r}:", coordinate, domain.coordinates)
            checked[name] = value
            continue
        array = np.asarray(value)
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise ValueError(
                f"Coefficient {name!r} must be a finite number, an array of them or an Unknown, "
                f"not {value!r}. Write one that varies into the residual itself."
            )
        checked[name] = array.astype(float) if array.ndim else float(array)
    return MappingProxyType(checked)


def _check_names(names: Names) -> None:
    if not names.fields:
        raise ValueError('fields must name at least one field, as in fields=("u",).')
    everything = names.coordinates + names.fields + names.unknown_fields
    for name in everything:
        check_name("field", name)
        if name in _TAKEN_BY_AT:
            raise ValueError(f"The name {name!r} is taken by at.{name}(...). Choose another.")
        if everything.count(name) > 1:
            raise ValueError(f"The name {name!r} is used twice among coordinates, fields and unknown fields.")
    if NORMAL in names.coordinates:
        raise ValueError("A coordinate cannot be called 'n': at.u_n is the outward derivative.")
