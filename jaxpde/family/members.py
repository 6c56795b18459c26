"""The members that have been solved, each by patches from the nearest one before it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.patches import Cause, solve_by_patches
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.rebuilding import patchwork_of
from jaxpde.patches.repeating import Repeater
from jaxpde.patches.rounds.endings import Ending, out_of_time
from jaxpde.physics.formulation import Formulation
from jaxpde.solution import Report, Solution

# A member's value in each range, from -1 to 1.
Place = tuple[float, ...]

_TIGHTEST = 1e-13
# A member that stalls above this error has failed, rather than fallen short.
_FAILED = 0.05
_FIGURES = "errors", "asked", "unbounded"


@dataclass(frozen=True, eq=False)
class Solved:
    """`errors` are relative. They are within the tolerance `asked`, unless the member stalled."""

    mosaic: Mosaic
    errors: Float[np.ndarray, " fields"]
    asked: float
    unbounded: Bool[np.ndarray, " fields"]


@dataclass
class Members:
    """`tolerance` is for the members still to come. `shortfall` says why it cannot be tighter."""

    problem: Formulation
    tolerance: float
    deadline: float
    seed: int
    init: Solution | None = None
    flaw: str | None = None
    solved: dict[Place, Solved] = field(default_factory=dict)
    failed: Mosaic | None = None
    shortfall: str | None = None
    steps: int = 0

    def __post_init__(self) -> None:
        self.tolerance, self.repeater = max(self.tolerance, _TIGHTEST), Repeater(self.deadline)

    def values(self, place: Place) -> dict[str, float]:
        ranges = self.problem.ranges.items()
        return {name: float(own.from_unit(unit)) for (name, own), unit in zip(ranges, place, strict=True)}

    def problem_at(self, place: Place) -> Formulation:
        return self.problem.member(self.values(place))

    def describe(self, place: Place) -> str:
        return ", ".join(f"{name} = {value:.6g}" for name, value in self.values(place).items())

    def require(self, place: Place, in_full: bool) -> None:
        """Solve a member, unless that has been done well enough. Raises an `Ending` if it fails."""
        known = self.solved.get(place)
        if known and min(known.asked, known.errors.max()) <= self.tolerance:
            return
        if time.monotonic() > self.deadline:
            raise out_of_time()
        near = self._nearest(place)
        if (
            near
            and not in_full
            and (found := self.repeater.solve(self.problem_at(place), near.mosaic, self.tolerance))
        ):
            mosaic, errors, steps = found
            self.solved[place], self.steps = (
                Solved(mosaic, errors, self.tolerance, near.unbounded),
                self.steps + steps,
            )
            return
        self.solved[place] = self._solve(place, near)
        if near:
            self.repeater.note(near.mosaic, self.solved[place].mosaic)

    def tighten(self, factor: float) -> bool:
        """Whether a tighter tolerance can be tried."""
        if self.tolerance <= _TIGHTEST:
            self.shortfall = self.shortfall or "Rounding errors keep it from falling further."
        if not self.shortfall:
            self.tolerance = max(factor * self.tolerance, _TIGHTEST)
        return not self.shortfall

    def to_arrays(self) -> dict[str, Any]:
        """All members' boxes in one table, since a checkpoint is slow with many small arrays."""
        places, solved = list(self.solved), list(self.solved.values())
        return {
            "places": np.array(places),
            "mosaic": Mosaic.joined([each.mosaic for each in solved]).to_arrays(),
            "shapes": np.array([(len(each.mosaic.low), each.mosaic.degree) for each in solved]),
            **{name: np.array([getattr(each, name) for each in solved]) for name in _FIGURES},
        }

    def restore(self, arrays: Mapping[str, Any]) -> None:
        whole, ends = Mosaic.from_arrays(arrays["mosaic"]), np.cumsum(arrays["shapes"][:, 0])
        for number, (count, degree) in enumerate(arrays["shapes"].tolist()):
            mosaic = whole.select(np.arange(ends[number] - count, ends[number])).at_degree(degree)
            place = tuple(arrays["places"][number].tolist())
            self.solved[place] = Solved(mosaic, *(arrays[name][number] for name in _FIGURES))

    def _nearest(self, place: Place) -> Solved | None:
        if not (places := list(self.solved)):
            return None
        return self.solved[places[np.linalg.norm(np.subtract(places, place), axis=1).argmin()]]

    def _solve(self, place: Place, near: Solved | None) -> Solved:
        """From a neighbour, and afresh if that fails."""
        problem, asked, start = self.problem_at(place), self.tolerance, self.init
        if near:
            start = Solution.of(problem, patchwork_of(problem, near.mosaic), Report(True, "", {}, 0, 0.0))
        for init in dict.fromkeys([start, None]):
            (found,), cause = solve_by_patches(
                [problem], [init], asked, self.deadline, self.seed, flaws=[self.flaw]
            )
            self.steps += found.report.steps
            errors = np.array(list(found.report.error.values()))
            if errors.max() < _FAILED or cause in (Cause.TIME, Cause.MISSTATED):
                break
        assert isinstance(found.ansatz, Patchwork)
        remark = f"For the member with {self.describe(place)}: {found.report.reason}"
        if cause is Cause.TIME or not errors.max() < _FAILED:
            self.failed = found.ansatz.mosaic
            raise out_of_time() if cause is Cause.TIME else Ending(Cause.NO_SOLUTION, remark)
        if cause:
            self.shortfall, self.tolerance = remark, max(asked, 2 * errors.max())
        unbounded = np.array([f"{name!r} is unbounded" in found.report.reason for name in problem.fields])
        return Solved(found.ansatz.mosaic, errors, asked, unbounded)
