"""What the drivers need of a method as a whole: its first discretisation, its march, and its checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Couplings, Goal, Norms, Sizes, references
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.discretisation import Discretisation, SpareConditions, Weights
from jaxpde.drivers.history import History
from jaxpde.drivers.parameters import Parameters
from jaxpde.geometry.domain import Domain
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Finding, NotConverged

_LOOSEST = 0.3  # beyond this, a step's estimate says little of its error
_MARGIN = 1.5  # so that the next steps pass at an error that one step could not better


@dataclass(frozen=True)
class Guess:
    """Fields to start from, which any method may have made, on a domain that may be another."""

    ansatz: Ansatz
    domain: Domain

    def values(
        self, names: Sequence[str], points: Float[np.ndarray, "m d"], regions: np.ndarray | None = None
    ) -> Float[np.ndarray, "names m"]:
        """Beyond its own bounds it is held at the nearest value, and where it has none it is zero."""
        within = np.clip(points, *np.transpose(list(self.domain.bounds.values())))
        return np.nan_to_num(self.ansatz.values([(name, ()) for name in names], within, None, regions).T)


@dataclass(frozen=True)
class Outcome:
    """What a driver has found so far. `errors` are relative, and `findings` are remarks for the report.

    `noise` has the further relative error that the readings leave in each field, unknown ones included.
    """

    ansatz: Ansatz
    parameters: Parameters
    errors: Sizes
    findings: tuple[Finding, ...] = ()
    standard_errors: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)

    @property
    def worst(self) -> float:
        return float(self.errors.max())


class ShockFound(Exception):
    """A march must begin again, with a tolerance that a shock allows. It is raised with the place."""


class March(ABC):
    """How far one pass through time has got. A shallow copy must stay as it was when it was made.

    Attributes:
        goal: For each step. The driver changes it on the way.
        norms: Those of the fields, from `start` to `time`.
        squares: Each field's squared error, integrated over those times.
        couplings: The Jacobians', integrated over them too.
        inherited: The relative error that the latest step took over from the earlier ones.
        stalled: Why some step could not reach the goal.
        hurries: Whether it must reach the end before the deadline, at whatever accuracy.
    """

    def __init__(self, survey: Survey, goal: Goal) -> None:
        problem, zeros = survey.problem, np.zeros(len(survey.problem.fields))
        self.start = self.time = problem.domain.bounds[str(survey.time)][0]
        self.goal, self.norms, self.squares = goal, Norms(zeros, zeros), zeros
        self.couplings = np.zeros((problem.equation.size, len(zeros)))
        self.steps, self.inherited, self.hurries = 0, 0.0, False
        self.stalled: NotConverged | None = None

    @property
    def has_shocks(self) -> bool:
        return False

    @abstractmethod
    def advance(self) -> None:
        """Take one step, and `record` it."""

    @abstractmethod
    def ansatz(self) -> Ansatz:
        """It is NaN at the times that have not been reached."""

    @abstractmethod
    def to_arrays(self) -> dict[str, Any]:
        """For a checkpoint."""

    @abstractmethod
    def restore(self, arrays: Mapping[str, Any]) -> None:
        """Go on from there, with the goal and all that `record` has summed."""

    def record(self, end: float, norms: Norms, error: Sizes, couplings: Couplings) -> None:
        """A step up to `end`, with its own norms and the root mean square of its error, inherited or not."""
        length = end - self.time
        self.norms = self.norms.joined(norms, length / (end - self.start))
        self.squares, self.couplings = self.squares + length * error**2, self.couplings + length * couplings
        self.time, self.steps = end, self.steps + 1

    @property
    def absolute(self) -> Sizes:
        """The root mean square error over the times so far."""
        return np.sqrt(self.squares / (self.time - self.start))

    @property
    def references(self) -> Sizes:
        return references(self.norms, self.absolute, self.couplings)

    @property
    def goal_of_step(self) -> Goal:
        """A field that has settled needs no more digits than it had while it changed."""
        return Goal(self.goal.tolerance, np.maximum(self.goal.least, self.norms.variation))

    def loosen(self, error: float) -> None:
        self.goal = self.goal._replace(tolerance=max(min(_MARGIN * error, _LOOSEST), self.goal.tolerance))


@dataclass
class Scheme(ABC):
    """A method, set to one problem for one solve. The problem is `survey.problem`.

    `name`, such as "patches", is the report's method, the word for its cells and its checkpoints' stage.
    A field of `survey.free_levels` must be zero at `survey.anchor`.
    """

    name: ClassVar[str]

    survey: Survey
    budget: Budget
    history: History

    @staticmethod
    @contextmanager
    def context() -> Iterator[None]:
        """What all of its work runs in. A value that is not finite is noticed where it matters."""
        with jax.enable_x64(), np.errstate(all="ignore"):
            yield

    @classmethod
    def for_problem(cls, problem: Formulation) -> "type[Scheme]":
        """A method may have one scheme for steady problems and another for those in time."""
        return cls

    @abstractmethod
    def blank(self, parameters: Parameters) -> Ansatz:
        """Fields that are NaN everywhere, for a solve that stops before it has any."""

    @abstractmethod
    def size_of(self, ansatz: Any) -> tuple[int, int]:
        """The number of cells in one of the method's own, and their degree."""

    @abstractmethod
    def to_arrays(self, ansatz: Any) -> dict[str, Any]:
        """A nested dict of arrays for a checkpoint, without the keys "errors", "estimates" and "unknowns"."""

    @abstractmethod
    def from_arrays(self, arrays: Mapping[str, Any], parameters: Parameters) -> Ansatz: ...


class RefiningScheme(Scheme):
    """A method that solves on one mesh of the whole domain."""

    @abstractmethod
    def start(
        self, parameters: Parameters, goal: Goal, guess: Guess | None
    ) -> tuple[Discretisation, Weights]:
        """The first mesh, with the guess on it or else `survey.levels`.

        If the guess is the method's own, the mesh should be as fine as its. A solve resumes that way.
        """

    def is_own(self, ansatz: Ansatz) -> bool:
        """Whether `start` can take over its mesh."""
        return ansatz.kind == f"{self.name}.solution"


class MarchingScheme(Scheme):
    """A method that steps through time."""

    @abstractmethod
    def march(self, parameters: Parameters, goal: Goal, guess: Guess | None) -> March:
        """One at the first time. Only a problem that `survey.evolves` asks."""


class FixedMarch(Protocol):
    """A march's steps and mesh, on which the fields are a smooth function of the parameters."""

    tolerance: float

    def fields(self, parameters: Parameters) -> Any: ...

    def slopes(
        self, parameters: Parameters, values: np.ndarray, nudged: Callable[[int, float], Parameters]
    ) -> list[Any]:
        """The fields, and their derivative in each of the `values`. `nudged` adds an amount to one.

        Each has `alike(all, points, regions)`, which gives the values (fields, points, all) of them all.
        """


class ReplayingScheme(MarchingScheme):
    """A method that fits readings by marching again and again."""

    @abstractmethod
    def replay(self, march: Any, tolerance: float) -> FixedMarch:
        """Of one that has reached the end."""

    @abstractmethod
    def enriched(self, ansatz: Any) -> Ansatz:
        """With its estimated error taken out."""

    @abstractmethod
    def spare_conditions(self, parameters: Parameters) -> list[SpareConditions]: ...
