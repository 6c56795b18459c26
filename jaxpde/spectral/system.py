"""A residual, read as an evolution: what is stepped, what follows from that, and which row decides what."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names, Read
from jaxpde.physics.fields import IMAGINARY, REAL, whole
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.recorded.recording import Axis, Derived, Fetch, Input, Recording
from jaxpde.physics.terms.lookups import Lookup
from jaxpde.physics.terms.tracing import Formula
from jaxpde.spectral.dependence import Dependence, Rows, dependences

# A field, and how often it is differentiated in time.
Variable = tuple[str, int]
Constants = Mapping[str, Array]
RESULT = -1


def variable_of(read: Read) -> Variable:
    return read[0], read[1].count(TIME)


@dataclass(frozen=True, eq=False)
class EvolutionSystem:
    """The `state` is stepped. Rows with no rate of change give the `auxiliary` fields, such as a potential.

    The other rows give the `unknowns`: the highest derivatives in time, and any pressure. The `constraints`
    on the state, which a pressure upholds, are imposed on its rate of change.
    """

    formula: Formula
    names: Names
    lookups: Mapping[str, Lookup]

    @staticmethod
    def of(problem: Formulation) -> "EvolutionSystem":
        """The members of a family share one, and with it their compiled code."""
        return _shared(problem.equation.formula, problem.names, tuple(problem.scope.lookups.items()))

    @property
    def recording(self) -> Recording:
        return self.formula.recording

    @cached_property
    def orders(self) -> dict[str, int]:
        """Each field's, in time."""
        read = list(map(variable_of, self._reads(self._stated[RESULT])))
        return {name: max((n for own, n in read if own == name), default=0) for name in self.names.fields}

    @cached_property
    def state(self) -> list[Variable]:
        return [(name, n) for name, order in self.orders.items() for n in range(order)]

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The places in the state of the two parts of each complex variable."""
        places = {own: number for number, own in enumerate(self.state)}
        parts = [((real, n), (whole(real) + IMAGINARY, n)) for real, n in self.state if real.endswith(REAL)]
        return [(places[a], places[b]) for a, b in parts if b in places and a not in self.constrained]

    @cached_property
    def auxiliary(self) -> list[Variable]:
        read = {own for row in self.still_rows for own in self._variables(row)}
        return [own for own in self.orders.items() if not own[1] and own in read]

    @cached_property
    def unknowns(self) -> list[Variable]:
        return [own for own in self.orders.items() if own not in self.auxiliary]

    @cached_property
    def still_rows(self) -> list[int]:
        return [row for row in range(self.formula.size) if not self._variables(row) & {*self._rates}]

    @cached_property
    def auxiliary_rows(self) -> list[int]:
        return [row for row in self.still_rows if self._variables(row) & {*self.auxiliary}]

    @cached_property
    def constraints(self) -> list[int]:
        return [row for row in self.still_rows if row not in self.auxiliary_rows]

    @cached_property
    def moving_rows(self) -> list[int]:
        return [row for row in range(self.formula.size) if row not in self.still_rows]

    @cached_property
    def constrained(self) -> list[Variable]:
        return [own for own in self.state if any(own in self._variables(row) for row in self.constraints)]

    @cached_property
    def free_levels(self) -> list[Variable]:
        """The fields that act by their derivatives in space alone."""
        return [own for own in self.orders.items() if not own[1] and (own[0], ()) not in self.formula.reads]

    @cached_property
    def dependences(self) -> list[Rows]:
        """Those of `expression`."""
        if not self._has_local_mass:
            return self._stated
        *inner, rows = self._stated
        rest = Dependence.of_all([rows[row] for row in self.moving_rows]).reads - {*self._rate_reads}
        solved = {
            row: Dependence(rest | {key}, rest)
            for row, key in zip(self.moving_rows, self._rate_reads, strict=True)
        }
        return [*inner, tuple(solved.get(row, own) for row, own in enumerate(rows))]

    def expression(self, number: int, fetch: Fetch) -> Array:
        """The rows of one of the recording's. Factors on the rates of change that vary are divided out."""
        if number != RESULT or not self._has_local_mass:
            return jnp.atleast_1d(self.recording.expression(number, fetch))

        def with_rates(rates: Array) -> Array:
            given = dict(zip(self._rate_reads, rates, strict=True))
            return self.recording.expression(RESULT, lambda key: given[key] if key in given else fetch(key))

        zero, moving = jnp.zeros(len(self._rates)), jnp.array(self.moving_rows)
        rows, mass = with_rates(zero), jax.jacfwd(with_rates)(zero)[moving]
        divided = rows[moving] / mass[0] if len(zero) == 1 else jnp.linalg.solve(mass, rows[moving])
        return rows.at[moving].set(jnp.array([fetch(key) for key in self._rate_reads]) + divided)

    def fetcher(self, constants: Constants, point: Mapping[str, Any], values: Mapping[Any, Any]) -> Fetch:
        """A recording's inputs at one point. Those of the fields are the `values`, or else zero."""

        def fetch(key: Input) -> Any:
            if isinstance(key, str):
                place = jnp.array([point[name] for name in self.names.coordinates])
                return self.lookups[key](constants.__getitem__, place, jnp.zeros(()))
            return point[key.name] if isinstance(key, Axis) else values.get(key, 0.0)

        return fetch

    def of_fields(self, keys: frozenset[Input]) -> list[Any]:
        """Those of these inputs that are made of the fields, in a fixed order."""
        return [key for key in self.recording.inputs if key in keys and not isinstance(key, str | Axis)]

    @cached_property
    def obstacle(self) -> str | None:
        """Why it cannot be stepped, if it cannot."""
        if any(isinstance(key, Derived) and TIME in key.directions for key in self.recording.inputs):
            return "It takes derivatives in time of the fields alone, and not of an expression."
        if self.formula.size != len(self.orders) or not self.state:
            return "It needs one equation for each field, and a derivative in time."
        if len(self.auxiliary_rows) != len(self.auxiliary) or len(self.moving_rows) != len(self._rates):
            return "It cannot tell which equation gives each field. Return a tuple, with one for each."
        rows = self._stated[RESULT]
        implicit = {*self.auxiliary} & self._local(self.auxiliary_rows)
        implicit |= {own for own in self._local(self.moving_rows) if own in self.unknowns and not own[1]}
        if implicit:
            name, _ = min(implicit)
            return f"{name!r} has no derivative in time, so it must enter linearly, with a uniform factor."
        if any(rows[row].local for row in self.constraints) or self._local(self.constraints):
            return "An equation with no derivative in time must be linear, with uniform factors."
        if any((name, n + 1) not in self._rates for name, n in self.constrained):
            return "It cannot constrain a field that is of second order in time."
        if self._has_local_mass and not self._is_mass_plain():
            return "Derivatives in time must enter linearly, and one such as u_xxt with a uniform factor."
        return None

    @cached_property
    def _stated(self) -> list[Rows]:
        return dependences(self.recording, lambda name: bool(self.lookups[name].axes))

    @cached_property
    def _rates(self) -> list[Variable]:
        return [own for own in self.orders.items() if own[1]]

    @cached_property
    def _rate_reads(self) -> list[Read]:
        return [(name, (TIME,) * order) for name, order in self._rates]

    @cached_property
    def _has_local_mass(self) -> bool:
        return bool(self._local(self.moving_rows) & {*self._rates})

    def _is_mass_plain(self) -> bool:
        """Whether the rates of change at a point follow from a linear system there."""
        plain, (*inner, _) = self._rate_reads, self._stated
        elsewhere = {*self._reads(self._stated[RESULT])} - {*plain} | {*self._reads(sum(inner, ()))}
        if self.constraints or {*map(variable_of, elsewhere)} & {*self._rates}:
            return False
        factors, _ = self.recording.factors(RESULT, plain)
        return not {*factors} & {*plain}

    def _reads(self, rows: Rows) -> Iterator[Read]:
        """Within any derivative of an expression too."""
        for key in self.of_fields(Dependence.of_all([Dependence(), *rows]).reads):
            yield from self._reads(self._stated[key.number]) if isinstance(key, Derived) else [key]

    def _variables(self, row: int) -> set[Variable]:
        return {*map(variable_of, self._reads((self._stated[RESULT][row],)))}

    def _local(self, rows: list[int], number: int = RESULT) -> set[Variable]:
        """What these rows do not just multiply, mode by mode."""
        found = set()
        for own in (self._stated[number][row] for row in rows):
            found |= {*map(variable_of, self._reads((Dependence(own.local),)))}
            for key in (key for key in own.reads if isinstance(key, Derived)):
                found |= self._local([0], key.number)
        return found


@lru_cache(maxsize=32)
def _shared(formula: Formula, names: Names, lookups: tuple[tuple[str, Lookup], ...]) -> EvolutionSystem:
    return EvolutionSystem(formula, names, dict(lookups))
