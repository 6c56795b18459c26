"""Fields of time alone, such as a tank's level, stated as fields of space too, as methods need.

Such a field has Laplace's equation, and no flux through any edge but the one that has its real equation.
Elements keep it the same everywhere, and so that equation holds in the mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import At, Coefficients
from jaxpde.physics.conditions import Condition, Interface, Periodic, Residual
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.terms.joints import generic_slopes
from jaxpde.physics.terms.kinds import Boundary, Pin
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.stating import Statement
from jaxpde.physics.terms.term import Term
from jaxpde.physics.terms.tracing import as_vector

# The factor on those made-up terms, so that their rounding errors never show beside the real equation.
_SLIGHT = 1e-12


class OwnRow(NamedTuple):
    """The condition that has a field's equation, and which of its numbers that is."""

    condition: str
    number: int


class _Row(NamedTuple):
    term: Term
    number: int
    reads: list[tuple[str, tuple[str, ...]]]

    @property
    def reads_gradient(self) -> bool:
        return any(set(along) - {TIME} for _, along in self.reads)

    def order(self, field: str) -> int:
        return max((along.count(TIME) for name, along in self.reads if name == field), default=-1)


@dataclass
class Lumping:
    """`statement` is what methods solve, and `rows` has each of the `fields`' equation in it."""

    domain: Domain
    scope: Scope
    fields: Sequence[str]
    residual: Residual | Mapping[str, Residual]
    conditions: Mapping[str, Any]

    def __post_init__(self) -> None:
        if TIME not in self.domain.bounds or not self.scope.names.space:
            raise ValueError(
                f'{self.fields[0]!r} is a field of="{TIME}", so the domain needs both time and space.'
            )
        residual, conditions = self._extended(self.residual, self._evenness), dict(self.conditions)
        for name, own in conditions.items():
            if isinstance(own, Interface):
                jump = own.jump and self._extended(own.jump, lambda at, field: (0.0, 0.0))
                conditions[name] = replace(own, equal=self._extended(own.equal, self._continuity), jump=jump)
        first = Statement(self.domain, self.scope, residual, conditions)
        if first.equation.size != len(self.scope.names.fields):
            raise ValueError(
                f"The residual needs a value for each field but {self.fields[0]!r}, whose equation is a "
                "jp.Condition on a boundary or at a point."
            )
        rows, self.rows = (
            [row for term in first.terms for row in self._rows(first, term)],
            dict[str, OwnRow](),
        )
        for field in self.fields:
            own = self._equation(
                field, [row for row in rows if OwnRow(row.term.name, row.number) not in self.rows.values()]
            )
            self.rows[field] = OwnRow(name := own.term.name, own.number)
            is_tied = any(
                {*row.term.where} & {*own.term.where} and row.order(field) == 0 and not row.reads_gradient
                for row in rows
            )
            # A field with this one's value on the edge lends the equation its flux, which conserves.
            if isinstance(own.term, Boundary) and not (is_tied and own.reads_gradient):
                conditions[name] = replace(
                    conditions[name], residual=partial(self._with_flux, conditions[name].residual, field, own)
                )
            if others := [edge for edge in self._edges if edge not in own.term.where]:
                conditions[f"{field} is even"] = Condition(others, partial(_flux, field))
        self.statement = Statement(self.domain, self.scope, residual, conditions)

    @property
    def _edges(self) -> list[str]:
        seams = [own.coordinate for own in self.conditions.values() if isinstance(own, Periodic)]
        ends = [f"{name}_{end}" for name in (TIME, *seams) for end in ("min", "max")]
        return [name for name in self.domain.boundaries if name not in ends]

    def _extended(self, given: Any, more: Any) -> Any:
        if isinstance(given, Mapping):
            return {region: self._extended(own, more) for region, own in given.items()}

        def function(at: At, c: Coefficients) -> tuple[Any, ...]:
            values = given(at, c)
            values = values if isinstance(values, tuple | list) or np.ndim(values) else [values]
            return *values, *(own for field in self.fields for own in more(at, field))

        return function if callable(given) else given

    def _evenness(self, at: At, field: str) -> tuple[Any, ...]:
        return (-_SLIGHT * at.laplacian(field),)

    def _continuity(self, at: At, field: str) -> tuple[Any, ...]:
        return at.d(field), _SLIGHT * at.d(field, NORMAL)

    def _with_flux(self, function: Residual, field: str, row: _Row, at: At, c: Coefficients) -> list[Any]:
        assert row.term.formula
        values = [*as_vector(function(at, c), len(self.scope.names.declared))]
        values[row.number] += _flux(field, at, c)
        return row.term.formula.joined(values)

    def _rows(self, statement: Statement, term: Term) -> list[_Row]:
        """Those that hold as time goes on."""
        is_local = isinstance(term, Pin) and {*dict(term.fixed)} == {*self.scope.names.space}
        if not (is_local or (isinstance(term, Boundary) and f"{TIME}_min" not in term.where)):
            return []
        constants = self.scope.known | dict.fromkeys(self.scope.sought, 1.0)
        points = term.draw(statement, 16, np.random.default_rng(0))  # type: ignore[arg-type]
        is_read: Any = generic_slopes(term, constants, points).any(axis=0)
        return [_Row(term, n, [term.reads[k] for k in np.flatnonzero(own)]) for n, own in enumerate(is_read)]

    def _equation(self, field: str, rows: list[_Row]) -> _Row:
        """The one with its highest rate or, with no rate, the last of the last condition that reads it."""
        if not (reading := [row for row in reversed(rows) if row.order(field) >= 0]):
            raise ValueError(
                f"{field!r} is a field of time alone, and has no equation. Give it one in a jp.Condition "
                f"on a boundary or at a point, such as at.{field}_t + at.{self.scope.names.declared[0]}_n."
            )
        best = max(reading, key=lambda row: row.order(field))
        return best if best.order(field) else [row for row in rows if row.term is best.term][-1]


def _flux(field: str, at: At, c: Coefficients) -> Any:
    return _SLIGHT * at.d(field, NORMAL)
