"""From your own equation to trajectories to a forecast, by a model that is never told the coefficients."""

import jax.numpy as jnp
import numpy as np

import jaxpde as jp

waves = np.arange(1, 4)
problem = jp.Problem(
    domain=jp.Box(x=(0, 2 * np.pi), t=(0, 2)),
    fields=("u",),
    coefficients={"speed": 0.0, "start": np.zeros((2, 3))},
    residual=lambda at, c: at.u_t + c["speed"] * at.u_x - 0.1 * at.u_xx - at.u + at.u**3,
    conditions={
        "start": jp.Condition(
            "t_min", lambda at, c: at.u - c["start"][0] @ jnp.sin(waves * at.x + c["start"][1])
        ),
        "ring": jp.Periodic("x"),
    },
)

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    starts = rng.uniform([[0], [0]], [[0.5], [2 * np.pi]], (126, 2, 3))
    runs = [problem.with_coefficients(speed=rng.uniform(-1, 1), start=start) for start in starts]
    data = jp.datasets.simulate(runs, points=32, frames=25, tolerance=1e-3, cache_dir="runs/own_forecast")
    recipe = jp.piano.Recipe(steps=1000, width=16, encoder_steps=300)
    model = jp.piano.fit(data[:120], method="network", window=5, invariant="spatiotemporal", recipe=recipe)
    forecast, truth = model.forecast(data[120:, :5], frames=20), data.values[120:, 5:]
    print(f"Relative L2 error on new runs: {jp.metrics.relative_l2(forecast, truth):.1%}")
    jp.plot.forecast(forecast[0, ..., 0], truth[0, ..., 0]).savefig("own_forecast.png", dpi=100)
