"""A posterior: a rod's diffusivity and heat loss from noisy readings, by NUTS through a family.

It needs blackjax. The readings are simulated from the closed form, with D = 0.1 and loss = 0.5.
"""

import blackjax
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxpde as jp

LOW, HIGH, NOISE = np.array([0.05, 0.0]), np.array([0.2, 1.0]), 0.01

problem = jp.Problem(
    domain=jp.Box(x=(0, 1), t=(0, 1)),
    fields=("T",),
    coefficients={"D": jp.Range(LOW[0], HIGH[0]), "loss": jp.Range(LOW[1], HIGH[1])},
    residual=lambda at, c: at.T_t - c["D"] * at.T_xx + c["loss"] * at.T,
    conditions={
        "start": jp.Condition(
            "t_min", lambda at, c: at.T - jnp.sin(np.pi * at.x) - jnp.sin(2 * np.pi * at.x)
        ),
        "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T),
    },
)

if __name__ == "__main__":
    x, t = np.array([[0.25], [0.75]]), np.linspace(0.05, 1, 20)
    readings = sum(np.sin(k * x) * np.exp(-(0.1 * k**2 + 0.5) * t) for k in (np.pi, 2 * np.pi))
    readings += NOISE * np.random.default_rng(0).standard_normal(readings.shape)
    family = jp.solve(problem, tolerance=1e-3)
    print(family.report)

    def in_range(free):
        """A family is NaN outside its ranges, so the sampler moves in their logits."""
        return LOW + (HIGH - LOW) * jax.nn.sigmoid(free)

    def log_posterior(free):
        D, loss = in_range(free)
        misfits = (family.function(x=x, t=t, D=D, loss=loss)["T"] - readings) / NOISE
        return -jnp.sum(misfits**2) / 2 + jnp.sum(jax.nn.log_sigmoid(free) + jax.nn.log_sigmoid(-free))

    warm_up, sampling = jax.random.split(jax.random.key(0))
    (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_posterior).run(
        warm_up, jnp.zeros(2), 300
    )
    step = blackjax.nuts(log_posterior, **tuned).step
    _, chain = jax.lax.scan(
        lambda s, key: (step(key, s)[0], s.position), state, jax.random.split(sampling, 2000)
    )
    D, loss = np.array(in_range(chain)).T
    print(f"D = {D.mean():.4f} +/- {D.std():.4f}, loss = {loss.mean():.3f} +/- {loss.std():.3f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    left.plot(t, readings.T, "k.", t, family(x=x, t=t, D=D.mean(), loss=loss.mean())["T"].T)
    left.set(xlabel="t", ylabel="T", title="Two sensors, and the mean's member")
    right.plot(D, loss, ".", markersize=2)
    right.plot(0.1, 0.5, "r*", markersize=12)
    right.set(xlabel="D", ylabel="loss", title="The posterior, and the true values")
    figure.savefig("posterior.png", dpi=100)
