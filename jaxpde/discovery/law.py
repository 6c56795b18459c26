"""A law that was found in data, as users read it and solve it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.discovery.terms import Symbols, in_latex
from jaxpde.validation import check_choice, check_mapping

if TYPE_CHECKING:
    from jaxpde.physics.problem import Problem

ByTerm = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Law:
    """What `discover` found. Print it. It is false if no field has a law.

    Attributes:
        coefficients: By field and then by term, in the data's units: a number, or an array by run if it
            differs among runs. A field that no short law fits is absent.
        standard_errors: Likewise. They are for noise, and not for a bias such as a coarse solver's.
        orders: Of each field's derivative in time, 1 or 2.
        unexplained: For each field that was sought, the share of that derivative which the best short law
            leaves beyond the noise.
        alternatives: For each field that has any, the other short laws that the data cannot tell from it.
    """

    coefficients: dict[str, ByTerm]
    standard_errors: dict[str, ByTerm]
    orders: dict[str, int]
    unexplained: dict[str, float]
    alternatives: dict[str, list[ByTerm]]
    symbols: Symbols

    def problem(
        self,
        domain: Any,
        *,
        run: int | None = None,
        coefficients: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> "Problem":
        """An ordinary `Problem` on a domain with t. `others` go to it, such as its `conditions`.

        Its coefficients are named as the terms are. A term in several equations is named as in "v: u_xx".

        Args:
            run: Whose coefficients to take, where they differ among runs.
            coefficients: Other values for some, any that the conditions read, and under its own name each
                field that the terms hold and that has no law.
        """
        import jax.numpy as jnp

        from jaxpde.physics.problem import Problem

        if not self:
            raise ValueError(f"There is no law to solve. {self}")
        check_mapping("coefficients", given := {} if coefficients is None else coefficients, '{"u_xx": 0.1}')
        symbols, uses = self.symbols, Counter(term for own in self.coefficients.values() for term in own)
        names = {
            (field, term): f"{field}: {term}" if uses[term] > 1 else term
            for field, own in self.coefficients.items()
            for term in own
        }
        values = {name: self.coefficients[field][term] for (field, term), name in names.items()}
        for name in (name for name, own in values.items() if np.ndim(own) and name not in given):
            if not isinstance(run, int | np.integer) or not 0 <= run < len(values[name]):
                raise ValueError(
                    f"{name} differs among the runs. Pass run=, from 0 to {len(values[name]) - 1}."
                )
            values[name] = float(values[name][run])
        reads = [read for term in uses for own in symbols.parsed(term) for read in symbols.read_by(own)]
        for field in {symbols.fields[number] for number, _ in reads} - self.coefficients.keys():
            if field not in given or field in values:
                remedy = (
                    "Find a law for it too"
                    if field in values
                    else f"Give it in coefficients={{{field!r}: ...}}"
                )
                raise ValueError(f"The terms hold {field}, which has no law. {remedy}.")
        for axis in "t", *(axis for _, own in reads for axis, n in zip(symbols.axes, own, strict=True) if n):
            check_choice("coordinate of the domain", axis, domain.coordinates)

        def residual(at: Any, c: Any) -> tuple[Any, ...]:
            def look_up(name: str) -> Any:
                if not (derivative := symbols.derivative(name)):
                    return getattr(at, name)
                field, along = symbols.fields[derivative[0]], name[len(symbols.fields[derivative[0]]) + 1 :]
                return at.d(field, *along) if field in self.coefficients else at.d(c[field], *along)

            def product(term: str) -> Any:
                return math.prod(symbols.value(own, look_up, jnp) for own in symbols.parsed(term))

            return tuple(
                at.d(field, *"t" * self.orders[field])
                - sum(c[names[field, term]] * product(term) for term in own)
                for field, own in self.coefficients.items()
            )

        return Problem(
            domain, tuple(self.coefficients), residual, coefficients=values | dict(given), **others
        )

    def __bool__(self) -> bool:
        return bool(self.coefficients)

    def __repr__(self) -> str:
        equations = [self._equation(field, own, str) for field, own in self.coefficients.items()]
        return "\n".join(equations + doubts(self))

    def _repr_latex_(self) -> str:
        lines = [
            "$$" + self._equation(field, own, lambda name: r"\," + in_latex(name, self.symbols)) + "$$"
            for field, own in self.coefficients.items()
        ]
        return "\n\n".join(lines + [line.replace("*", r"\*") for line in doubts(self)])

    def _equation(self, field: str, terms: ByTerm, shown: Callable[[str], str]) -> str:
        def number(value: float) -> str:
            digits, _, power = f"{value:.4g}".partition("e")
            return rf"{digits} \cdot 10^{{{int(power)}}}" if power and shown is not str else f"{value:.4g}"

        parts = [
            (f"({number(np.nanmin(own))} .. {number(np.nanmax(own))})" if np.ndim(own) else number(own))
            + f" {shown(term)}" * (term != "1")
            for term, own in terms.items()
        ]
        return f"{shown(field + '_' + 't' * self.orders[field])} = {' + '.join(parts).replace('+ -', '- ')}"


def doubts(law: Law) -> list[str]:
    """A sentence for each field that has no law, or several."""
    lines = [
        f"No short law fits {field}: the best leaves {share:.0%} of its rate of change unexplained."
        for field, share in law.unexplained.items()
        if field not in law.coefficients
    ]
    for field, others in law.alternatives.items():
        shown = ", or from ".join(law._equation(field, own, str) for own in others)
        lines.append(
            f"The data cannot tell the law of {field} apart from {shown}. Add runs from other starts."
        )
    return lines
