"""The steps of `jp.pinn.solve` and `learn_init`."""

import time
import warnings

import jax
import numpy as np

import jaxpde as jp
from benchmarks.drivers import Entry, Seconds, added_seconds, jaxpde_checks
from benchmarks.works import MODES, VISCOSITY, Meta, Pinn

# A monitor sees 50 steps of a solve, so this many lie between the first and the last.
_SHARE_MONITORED = 49 / 50


def adam(work: Pinn) -> Entry:
    steps = 10 * work.steps
    problem, recipe = _stated(work, steps=steps, standard_errors=False)

    def call() -> Seconds:
        stamps = []
        jp.pinn.solve(
            problem, recipe=recipe, monitor=lambda *_: stamps.append(time.perf_counter()), **_options()
        )
        return Seconds((stamps[-1] - stamps[-50]) / _SHARE_MONITORED)

    return Entry(call, lambda: jaxpde_checks.pinn(work, problem, recipe), steps)


def meta(work: Meta) -> Entry:
    tasks, options = (
        [{"a1": a, "a2": b} for a, b in work.tasks],
        {"inner_rate": work.inner_rate, "tasks_per_step": len(work.tasks)},
    )

    def learn(steps: int) -> None:
        problem, recipe = stated[steps]
        jp.pinn.learn_init(problem, tasks, recipe=recipe, **_options())

    counts = 6, 6 + 3 * work.steps
    stated = {steps: _stated(work.pinn, meta_steps=steps, **options) for steps in counts}
    return Entry(
        added_seconds(learn, *counts), lambda: jaxpde_checks.pinn(work.pinn, *stated[6], work), 3 * work.steps
    )


def _options() -> dict:
    warnings.simplefilter("ignore", UserWarning)  # so short a solve does not converge
    return {"progress": False, "devices": jax.local_device_count()}


def _stated(work: Pinn, **changes: object) -> tuple[jp.Problem, jp.pinn.Recipe]:
    problem = jp.equations.helmholtz(*MODES)
    if work.name == "wake":
        readings = dict(zip("txyuv", np.hstack(work.fitted).T, strict=True))
        domain = jp.Box(**dict(zip("txy", zip(work.low, work.high, strict=True), strict=True)))
        problem = jp.equations.navier_stokes(domain, VISCOSITY).with_observations(readings)
    sizes = {"hidden": work.widths[1:-1], "points": work.count, "boundary_points": work.count}
    return problem, jp.pinn.Recipe.paper(
        **sizes, learning_rate=work.rate, weights={"residual": work.weight}, **changes
    )
