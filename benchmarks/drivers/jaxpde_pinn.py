"""The steps of `solve` and `learn_init`, through the loop that they run."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxpde as jp
from benchmarks.drivers import Entry
from benchmarks.works import BETA, MODES, VISCOSITY, Meta, Pinn, Sprint
from experiments.timing import training
from jaxpde.pinn.gradient.descent import GradientDescent
from jaxpde.pinn.lein.meta import MetaDescent
from jaxpde.pinn.network.initial import fresh_model
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.rounds import LeastSquares, NewtonStage
from jaxpde.pinn.run import Run


def adam(work: Pinn, fused: bool = True) -> Entry:
    problem, run, model, rows = _set_up(work, fused=fused)
    with jax.enable_x64():
        descent = GradientDescent.of(problem, model, run, run.recipe.steps)
    loss = jax.value_and_grad(lambda params: descent.objective.loss(params, descent.known, rows)[0])
    call = training(descent, descent.init(), work.steps)
    return Entry(call, lambda: _figures(*jax.jit(loss)(descent.objective.model.params)), work.steps)


def meta(work: Meta) -> Entry:
    problem, run, model, rows = _set_up(work.pinn, inner_rate=work.inner_rate, tasks_per_step=len(work.tasks))
    with jax.enable_x64():
        descent = MetaDescent.of([problem.with_coefficients(a1=a, a2=b) for a, b in work.tasks], model, run)

    def loss(params: dict) -> jax.Array:
        def of_task(own: dict, known: dict, _: jax.Array) -> tuple:
            return descent.objective.loss(own, known, rows)

        return jp.optim.maml_loss(
            of_task, params, descent.known, jax.random.key(0), inner_rate=work.inner_rate
        )[0]

    def answer() -> dict[str, float]:
        return _figures(*jax.jit(jax.value_and_grad(loss))(descent.objective.model.params))

    return Entry(training(descent, descent.init(), work.steps), answer, work.steps)


def gauss_newton(work: Pinn) -> Entry:
    problem = jp.equations.helmholtz(*MODES)
    run = Run.begin(problem, jp.pinn.Recipe(hidden=work.widths[1:-1], points=work.count), 0)
    with jax.enable_x64():
        model = fresh_model(problem, run)
        call = training(
            LeastSquares.of(problem, model), NewtonStage(problem, model, run, "").begin(), 2, chunk=1
        )
    return Entry(jax.enable_x64()(call), lambda: {"weights": model.size}, 2)


def sprint(work: Sprint) -> Iterator[Callable]:
    """The default recipe, which cannot be watched, so it is timed to its own end."""
    problem = jp.equations.helmholtz(*MODES) if work.name == "helmholtz" else jp.equations.convection(BETA)
    solution = jp.pinn.solve(problem, seed=work.seed, progress=False)
    yield lambda points: solution(**dict(zip(problem.domain.coordinates, points.T, strict=True)))["u"]


def _set_up(work: Pinn, **changes: object) -> tuple[jp.Problem, Run, NetworkAnsatz, dict]:
    points, targets = work.fitted
    rows = {"residual": {"point": work.inside}}
    if work.name == "wake":
        readings = dict(zip("txyuv", np.hstack([points, targets]).T, strict=True))
        domain = jp.Box(**dict(zip("txy", zip(work.low, work.high, strict=True), strict=True)))
        problem = jp.equations.navier_stokes(domain, VISCOSITY).with_observations(readings)
        rows["observations"] = {"point": points, "target": targets, "seen": np.ones_like(targets)}
    else:
        problem, rows["walls"] = jp.equations.helmholtz(*MODES), {"point": points}
    sizes = {"hidden": work.widths[1:-1], "points": work.count, "boundary_points": work.count}
    run = Run.begin(problem, jp.pinn.Recipe.paper(**sizes, learning_rate=work.rate, **changes), 0)
    with jax.enable_x64():
        model = fresh_model(problem, run)
    layers = {f"layer_{i}": {"kernel": kernel, "bias": bias} for i, (kernel, bias) in enumerate(work.layers)}
    return (
        problem,
        run,
        model.with_params({**model.params, "network": layers}),
        jax.tree.map(jnp.asarray, rows),
    )


def _figures(loss: jax.Array, gradient: dict) -> dict[str, float]:
    return {"loss": float(loss), "gradient": float(optax.tree.norm(gradient))}
