"""The derivatives of an integral in every coefficient, on a mesh that is refined until they settle."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jaxpde.drivers.budget import Budget
from jaxpde.physics.formulation import Formulation
from jaxpde.solution.findings import NotConverged
from jaxpde.solution.quantities import Quantity

Leaves = dict[str, np.ndarray]

# The two degrees must agree to this many times the solution's error. The higher is far better than that.
_AGREEMENT, _CLOSEST = 50.0, 1e-6
_MOST_ROUNDS = 12
# A derivative that is the small difference of its parts is measured against this share of them.
_SHARE_OF_PARTS = 0.1


class Derivatives(NamedTuple):
    """By an adjoint of a higher degree than the solution's, and by one of its own.

    `parts` has the size of the parts that each is summed from. Zeros will do.
    """

    high: Leaves
    low: Leaves
    parts: Leaves


class Adjoint(Protocol):
    """A method's adjoint problem, for one solution and one integral."""

    def derivatives(self) -> Derivatives:
        """On its present mesh."""

    def refine(self, direction: Mapping[str, np.ndarray]) -> bool:
        """Where the two degrees differ most for this change of the coefficients. False if it may not grow."""


def sensitivities(
    problem: Formulation,
    quantity: Quantity,
    error: float,
    adjoint: Callable[[Sequence[str], Budget], Adjoint],
) -> Leaves:
    """In each leaf that a user gave. `error` is the solution's, and `adjoint` takes the leaves' names."""
    wanted, budget = max(_AGREEMENT * error, _CLOSEST), Budget()
    formulas = [quantity.formula, *(term.formula for term in problem.terms if term.formula)]
    moving = {name for formula in formulas for name in formula.moving_jumps(problem.scope)}
    names = [name for name in problem.scope.given if name not in moving]
    try:
        with budget.guarding():
            found, gaps = _settled(adjoint(names, budget), wanted)
    except NotConverged as stop:
        raise budget.refusal(stop, "Take the sensitivity of a solution with a looser tolerance.") from None
    if rough := [name for name in names if not gaps[name] <= wanted]:
        warnings.warn(
            f"The sensitivity to {', '.join(map(repr, rough))} settled only to "
            f"{max(gaps[name] for name in rough):.0e} of its size. The quantity may be singular, as a "
            "flux is at a corner, or a table may be too fine or scattered for the mesh to follow.",
            stacklevel=6,
        )
    for name in [name for name in problem.scope.given if name in moving]:
        found[name] = np.full(problem.known[name].shape, np.nan)
        warnings.warn(
            f"The sensitivity to {name!r} is NaN: it moves the place of a switch, such as jnp.where, and a "
            "jump there has no derivative. Write a kink with jnp.maximum, and a step with jnp.tanh.",
            stacklevel=6,
        )
    return found


def _settled(adjoint: Adjoint, wanted: float) -> tuple[Leaves, dict[str, float]]:
    """The derivatives, and by what share of each the lower degree differs."""
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        high, low, parts = adjoint.derivatives()
        sizes = {n: np.linalg.norm(high[n]) + _SHARE_OF_PARTS * np.linalg.norm(parts[n]) for n in high}
        changes = {name: (high[name] - low[name]) / (sizes[name] + 1e-300) for name in high}
        gaps = {name: float(np.linalg.norm(own)) for name, own in changes.items()}
        rough = {name: changes[name] / sizes[name] for name in high if gaps[name] > wanted}
        if not (rough and rounds_left and adjoint.refine(rough)):
            break
    return high, gaps
