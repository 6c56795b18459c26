"""From problems to judged solutions by patches, with checkpoints, progress and a deadline."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from jaxpde.patches.algebra.budget import Budget, OutOfMemory, OutOfTime
from jaxpde.patches.course import Course
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.report import solution_of
from jaxpde.patches.rounds.endings import Cause, Ending, out_of_memory, out_of_time
from jaxpde.patches.rows.grid import Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.warm import warmed
from jaxpde.physics.formulation import Formulation
from jaxpde.solution import Solution
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.interruptions import postponed

_SECONDS_BETWEEN_SAVES = 30.0
_SECONDS_BETWEEN_LINES = 5.0
_STAGE = "patches"


class Solved(NamedTuple):
    """`cause` is why they are not converged, or None if they are."""

    solutions: list[Solution]
    cause: Cause | None


@dataclass
class _Log:
    """The history of the rounds, and a line about them now and then."""

    progress: bool
    began: float = field(default_factory=time.monotonic)
    rounds: list[tuple[float, ...]] = field(default_factory=list)
    printed: float = 0.0

    def note(self, grid: Grid, steps: int, error: float) -> None:
        seconds = time.monotonic() - self.began
        self.rounds.append((error, len(grid), grid.degree, steps, seconds))
        if self.progress and seconds > self.printed + _SECONDS_BETWEEN_LINES:
            reached = f" up to {grid.plan.time} = {grid.high[:, -1].max():.4g}" if grid.plan.time else ""
            print(
                f"{seconds:.0f} s: {len(grid)} patches of degree {grid.degree}{reached}, error {error:.1e}",
                file=sys.stderr,
            )
            self.printed = seconds

    def history(self) -> dict[str, np.ndarray]:
        columns = np.array(self.rounds).reshape(-1, 5).T
        return dict(zip(("loss", "patches", "degree", "steps", "seconds"), columns, strict=True))


def solve_by_patches(
    problems: Sequence[Formulation],
    inits: Sequence[Solution | None],
    tolerance: float,
    deadline: float,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
    progress: bool = False,
    flaws: Sequence[str | None] = (),
) -> Solved:
    """Several problems are ones that share unknowns. `deadline` is a time on the monotonic clock.

    `flaws` say what is wrong with a problem as stated, so that no solution of it counts as converged.
    """
    log = _Log(progress)
    with on_the_host():
        members, guesses = zip(
            *(warmed(Member.first(Plan(p)), init) for p, init in zip(problems, inits, strict=True)),
            strict=True,
        )
        course = Course(list(members), list(guesses), tolerance, Budget(deadline), seed, log.note)

        def judged(ending: Ending | None) -> Solved:
            if flaw := next(filter(None, flaws), None):
                ending = Ending(Cause.MISSTATED, flaw)
            pairs = zip(course.contexts, course.so_far(), strict=True)
            seconds, history = time.monotonic() - log.began, log.history()
            solutions = [
                solution_of(c.survey, outcome, ending, tolerance, history, seconds) for c, outcome in pairs
            ]
            return Solved(
                solutions,
                ending.cause
                if ending
                else None
                if all(s.report.converged for s in solutions)
                else Cause.UNEXPLAINED,
            )

        def save(ending: Ending | None) -> None:
            if checkpoints and log.rounds:
                with postponed(enabled=True):
                    solutions = judged(ending).solutions
                    checkpoints.save_result(solutions if len(solutions) > 1 else solutions[0])
                    checkpoints.save_arrays(_STAGE, course.to_arrays())

        if checkpoints and (arrays := checkpoints.restore_arrays(_STAGE)):
            course.restore(arrays)
        ending: Ending | None = Ending(Cause.TIME, "The solve was stopped. Run the same again to resume it.")
        try:
            saved = time.monotonic()
            for _ in course.run():
                if time.monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                    save(ending)
                    saved = time.monotonic()
            ending = None
        except OutOfTime:
            ending = out_of_time()
        except OutOfMemory as error:
            if not log.rounds:
                raise ValueError(f"{error} Solve on a simpler part of the domain.") from None
            ending = out_of_memory(error)
        except Ending as stopped:
            ending = stopped.with_traceback(None)
        finally:
            save(ending)
        return judged(ending)


@contextmanager
def on_the_host() -> Iterator[None]:
    """The algebra is on small dense blocks, where a second thread or a GPU costs more than it gives.

    A value that is not finite is noticed where it matters, so NumPy need not warn of it.
    """
    cpu = jax.local_devices(backend="cpu")[0]
    with jax.enable_x64(), jax.default_device(cpu), threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        yield
