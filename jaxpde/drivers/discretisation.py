"""What the drivers need of a mesh with a basis on it. `scheme.py` has what they need of the whole method.

Weights are a plain float64 array of any one shape, and the drivers only add them and scale them. Points have
the problem's coordinates, in their order. Everything runs in JAX's x64 mode, may raise `NotConverged`, and
should ask the scheme's `Budget` before and during long or large work.

A round of refinement is

    result = newton(discretisation, weights, ...)      # by residual, jacobian and norms
    estimate = discretisation.estimate(result)
    marks = discretisation.audit(...), or else discretisation.mark(result, estimate)
    discretisation, weights = discretisation.refined(result, estimate, marks)
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Couplings, Goal, Norms, Sizes
from jaxpde.drivers.parameters import Parameters
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Finding

Weights = np.ndarray
# What to refine. Only the discretisation that made them looks inside, and they are never None.
Marks = Any


class DiscreteResidual(Protocol):
    """The residual at some weights and parameters, with whatever a `Jacobian` there will need."""

    @property
    def flaw(self) -> Finding | None:
        """None if all is finite. Otherwise NOT_FINITE or NO_FINITE_SLOPE, with the `term` and the place."""


class Jacobian(Protocol):
    """The residual's matrix at some weights, ready to be solved with. It serves several Newton steps."""

    @property
    def couplings(self) -> Couplings:
        """They give a size to a field that has none of its own. `Survey.couplings` will do."""

    def step(self, residual: Any, negligible: Sizes) -> Weights:
        """The change that cancels a `DiscreteResidual`, which may be of other weights than the matrix.

        Three digits are enough, and so is an error whose root mean square in each field is `negligible`.
        """

    def norm(self, residual: Any) -> float:
        """A size of the residual that does not depend on the user's units. Damped steps must lower it."""

    def holds_at(self, residual: Any) -> bool:
        """Whether the matrix is the same at that residual's weights, as it is in a linear problem."""

    def is_stale(self, weights: Weights) -> bool:
        """Whether it should be made again there although its steps still shrink. False will do."""


@dataclass(frozen=True)
class NewtonResult:
    """`residual` is the last that was evaluated, at `weights - last_step`.

    `jacobian` may be some steps older, unless the problem is `linear`. `algebraic_error` bounds the root mean
    square of the change that more steps would make in each field.
    """

    discretisation: Any
    parameters: Parameters
    goal: Goal
    weights: Weights
    jacobian: Any
    residual: Any
    last_step: Weights
    algebraic_error: Sizes
    steps: int
    linear: bool


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """Of a result's error. A method subclasses it to keep what `mark` needs, but holds no matrix in it.

    Attributes:
        absolute: The root mean square of each field's error, with `result.algebraic_error` added.
        references: From `accuracy.references(norms, absolute, couplings, result.goal.least)`.
        norms: Those of the result's weights.
        place: Where most of the error comes from.
        findings: Remarks for the report, such as UNBOUNDED.
        drift: The relative error of the unknown constants, which a fit sets.
    """

    absolute: Sizes
    references: Sizes
    norms: Norms
    place: dict[str, float] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    drift: float = 0.0

    @property
    def errors(self) -> Sizes:
        return self.absolute / self.references

    @property
    def worst(self) -> float:
        return max(float(self.errors.max()), self.drift)

    @property
    def beside_level(self) -> float:
        """The worst error beside the whole field, level included, which is what rounding limits."""
        return max(float(np.max(self.absolute / np.maximum(self.references, self.norms.rms))), self.drift)


class SpareConditions(NamedTuple):
    """Conditions that the fields cannot meet by themselves, with their total slopes in the unknowns.

    The `strict` ones must all but hold. The others decide only what the readings cannot.
    """

    residual: Float[np.ndarray, " rows"]
    slopes: Float[np.ndarray, "rows unknowns"]
    strict: bool


class Response(Protocol):
    """How a result follows each entry of `parameters.vector`, when the fields go on solving their problem."""

    @property
    def weights(self) -> Float[np.ndarray, "*weights unknowns"]:
        """Minus the inverse Jacobian, times the residual's slopes in that vector."""

    def at(self, points: Float[np.ndarray, "m d"], regions: np.ndarray) -> np.ndarray:
        """The values (fields, m, unknowns) of those weights at the sensors."""

    def conditions(self, result: NewtonResult) -> list[SpareConditions]:
        """At this or a nearby result on the same discretisation. Most problems have none."""

    def enriched(self) -> tuple[Ansatz, list[SpareConditions]]:
        """The fields and the spare conditions as the richer space has them, at the same unknowns."""

    def estimate(self, change: Float[np.ndarray, " unknowns"]) -> Estimate:
        """Of the result's error, if the true fields are the richer ones plus `weights @ change`."""


class Discretisation(Protocol):
    """One mesh, with its basis, for one problem. It serves any `Parameters` of that problem."""

    @property
    def degree(self) -> int: ...

    def __len__(self) -> int:
        """The number of cells."""

    def residual(self, weights: Weights, parameters: Parameters) -> DiscreteResidual:
        """It does not raise where a value is not finite."""

    def jacobian(self, residual: Any, damping: float = 0.0) -> Jacobian:
        """At the weights of that residual.

        `damping`, from 1e-11 to 1e4, adds that share of the matrix's own size as a step in pseudo-time or
        Levenberg-Marquardt's does. It is used only after plain steps and more diffusion have both failed.
        """

    def norms(self, weights: Weights) -> Norms:
        """Of the fields, or of a change in them. It is called a few times in each Newton step."""

    def unresolved(self, weights: Weights) -> Sizes:
        """A cheap, low guess at the fields' error, far below which Newton need not go. Zeros will do."""

    def peclet(self, weights: Weights, parameters: Parameters) -> float:
        """Transport over diffusion across the domain. If it is high, a cold start begins with more diffusion.

        With zero, that is tried only once Newton's method has failed.
        """

    def estimate(self, result: NewtonResult) -> Estimate:
        """By solving for the error in a richer space."""

    def audit(self, result: NewtonResult, estimates: Sequence[Any], stalled: bool) -> Marks | None:
        """Look for what no estimate shows. It is called in every round, and the last estimate is this one's.

        Raise `NotConverged` if the problem has no solution or many. Return marks to force another round, as
        for a load that the mesh has missed, and None otherwise. Unless it does one of those, the loop ends
        here if the estimate is within `result.goal` or has `stalled`.
        """

    def mark(self, result: NewtonResult, estimate: Any) -> Marks:
        """What to refine, to bring an estimate that is too large towards `result.goal`."""

    def refined(
        self, result: NewtonResult, estimate: Any, marks: Marks
    ) -> "tuple[Discretisation, Weights] | None":
        """The next one, and the result's fields on it. None if it cannot be any finer."""

    def response(self, result: NewtonResult) -> Response:
        """Only a problem with unknowns asks for it."""

    def ansatz(self, weights: Weights, parameters: Parameters) -> Ansatz:
        """It is made in every round and at each step of a fit, so it should be cheap, and hold no matrix."""
