"""One training step of a PINN, on the path that `solve` runs."""

from functools import partial

import jax

import jaxpde as jp
from benchmarks.timing import Timing, compare
from jaxpde.pinn.descent import Descent
from jaxpde.pinn.initial import fresh_model
from jaxpde.pinn.rounds import LeastSquares, Stage
from jaxpde.pinn.run import Run
from jaxpde.training.loop import run_chunk

PROBLEM = jp.equations.helmholtz(a1=6, a2=6)
FUSED, NESTED = "Adam step, Helmholtz, fused", "Adam step, Helmholtz, nested jvp"
STEPS = 100


def adam_steps(fused: bool) -> partial:
    """The paper's network and points."""
    run = Run.begin(PROBLEM, jp.pinn.Recipe.paper(fused=fused), 0, None, False)
    with jax.enable_x64():
        algorithm = jax.device_put(Descent.of(PROBLEM, fresh_model(PROBLEM, run), run, STEPS))
    return partial(run_chunk, algorithm, algorithm.init(), jax.random.key(0), 0, STEPS, STEPS)


def gauss_newton_step(hidden: tuple[int, ...]) -> dict[str, Timing]:
    run = Run.begin(PROBLEM, jp.pinn.Recipe(hidden=hidden), 0, None, False)
    with jax.enable_x64():
        model = fresh_model(PROBLEM, run)
        algorithm, state = (
            jax.device_put(LeastSquares.of(PROBLEM, model)),
            Stage(PROBLEM, model, run, "").begin(),
        )
        call = partial(run_chunk, algorithm, state, jax.random.key(0), 0, 1, 1)
        return compare({f"Gauss-Newton step, Helmholtz, {model.size:,} weights": call})


def run() -> list[tuple[str, Timing]]:
    timings = compare({FUSED: adam_steps(True), NESTED: adam_steps(False)}, STEPS)
    return list((timings | gauss_newton_step((20, 14, 14)) | gauss_newton_step((28, 22, 22))).items())
