"""E4 in exponax, whose own Navier-Stokes stepper gets E4's force here."""

from collections.abc import Callable

import exponax
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.drivers import Entry
from benchmarks.works import Simulation


def simulate(work: Simulation) -> Entry:
    """Of fourth order and in float64, since float32 cannot reach our accuracy."""
    jax.config.update("jax_enable_x64", True)
    forcing = exponax.fft(jnp.asarray(work.force[None]))

    class Stirred(exponax.stepper.NavierStokesVorticity):
        def _build_nonlinear_fun(self, derivative_operator: jax.Array) -> Callable:
            convection = exponax.nonlin_fun.VorticityConvection2d(
                2, self.num_points, derivative_operator=derivative_operator, dealiasing_fraction=2 / 3
            )
            return lambda spectrum: forcing - convection(spectrum)  # its vorticity turns the other way

    def with_steps(steps: int) -> Callable[[], np.ndarray]:
        stepper = Stirred(
            2, 1.0, len(work.force), work.times[0] / steps, diffusivity=work.diffusivity, order=4
        )
        frames = jax.jit(jax.vmap(exponax.rollout(exponax.RepeatedStepper(stepper, steps), len(work.times))))
        return lambda: np.asarray(frames(jnp.asarray(work.starts[:, None])))[:, :, 0]

    call = work.coarsest(with_steps)
    jax.clear_caches()
    return Entry(call, lambda: {"error": work.error(call())}, len(work.starts))
