"""A PDE with its domain, coefficients, conditions and observations."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from numpy.typing import ArrayLike

from jaxpde.data.observations import Observations
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.regions import split
from jaxpde.physics.at import as_typed
from jaxpde.physics.conditions import Condition, Integral, Interface, Periodic, Residual
from jaxpde.physics.fields import Field
from jaxpde.physics.formulation import Coefficient, Formulation, ReshapedError


class Problem:
    """A PDE to solve. `residual(at, c)` is a scalar, or a tuple for a system, that is zero at a solution.

    `fields` are names or `Field`s. `residual` may be a dict with a function for each region.
    `coefficients` are numbers, arrays, `Unknown`s, `Range`s, `Table`s or `ByRegion`s. `regions` names parts
    of the domain by their shapes; where they overlap, the later one holds. `observations` maps coordinate and
    field names to columns, with NaN for a missing reading. `uncertainty` gives each observed field's standard
    deviation, as a number, a column or the name of a column.

    The functions are traced here, once: mistakes in them show at once, and a variable that they close over
    may change afterwards without changing the problem.
    """

    def __init__(
        self,
        domain: Domain,
        fields: str | Field | Sequence[str | Field],
        residual: Residual | Mapping[str, Residual],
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
        self.fields = (
            (fields,) if isinstance(fields, str | Field) else tuple(() if fields is None else fields)
        )
        self.residual = residual
        self.conditions = MappingProxyType(dict(conditions or {}))
        self.regions = MappingProxyType(dict(getattr(domain, "regions", {}) if regions is None else regions))
        parts = split(domain, self.regions) if self.regions else {}
        self._first = Formulation.of(
            domain, parts, self.fields, residual, coefficients or {}, self.conditions
        )
        self.formulation = self._first.with_observations(observations, uncertainty)

    @property
    def coefficients(self) -> Mapping[str, Any]:
        return MappingProxyType(self.formulation.coefficients)

    @property
    def observations(self) -> Observations | None:
        return self.formulation.observations

    def with_coefficients(self, **changes: Coefficient) -> "Problem":
        """Another member of the family. It shares this one's compiled code."""
        try:
            return self._with(self.formulation.with_coefficients(**changes))
        except ReshapedError:
            # Only the functions can take a complex value or another shape, if they still are what they were.
            if self._formulated(self._first.coefficients).stated != self._first.stated:
                raise
        typed = {as_typed(name, self.coefficients): value for name, value in changes.items()}
        made = self._formulated({**self.coefficients, **typed})
        if made.fields != self.formulation.fields:  # a field has become complex, and so must its readings
            return self._with(made.with_observations(self.observations))
        return self._with(replace(made, observations=self.observations, noise=self.formulation.noise))

    def with_observations(
        self, observations: Mapping[str, ArrayLike] | None, uncertainty: Mapping[str, ArrayLike] | None = None
    ) -> "Problem":
        """The same problem with other readings, or with none."""
        return self._with(self.formulation.with_observations(observations, uncertainty))

    def _formulated(self, coefficients: Mapping[str, Coefficient]) -> Formulation:
        parts = self._first.regions
        return Formulation.of(self.domain, parts, self.fields, self.residual, coefficients, self.conditions)

    def _with(self, formulation: Formulation) -> "Problem":
        member = copy.copy(self)
        member.formulation = formulation
        return member

    def __repr__(self) -> str:
        return repr(self.formulation)


def formulation_of(problem: Problem) -> Formulation:
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a jp.Problem, not a {type(problem).__name__}.")
    return problem.formulation
